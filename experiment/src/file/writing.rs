//! Writes a draft back as an experiment file.

use std::path::Path;

use brink_common::keys::Table;
use brink_common::{section, toml_lines};

use super::Draft;

impl Draft {
    /// Returns a file that means the same in any folder. It leaves out the flags' method keys and the
    /// ranges of a search.
    pub(super) fn into_toml(mut self) -> String {
        let absolute =
            |path: &Path| std::path::absolute(Path::new(".").join(path)).unwrap_or(path.into());
        self.change_paths(absolute);
        let settings = self.top.settings();
        let mut top: Table =
            settings.clone().into_iter().filter(|(key, _)| !key.contains('.')).collect();
        if self.is_python() {
            top.insert(
                "import_from".to_string(),
                absolute(&self.import_folder).to_string_lossy().into(),
            );
        }
        let mut tables = vec![("[scenario]", section(&settings, "scenario"))];
        tables.extend(self.methods.iter().map(|method| ("[[method]]", method.settings())));
        tables.extend(self.sweeps.iter().map(|sweep| ("[[sweep]]", sweep.settings())));
        tables.push(("[evaluation]", section(&settings, "evaluation")));
        let mut file = toml_lines(&top);
        for (header, mut keys) in tables.into_iter().filter(|(_, keys)| !keys.is_empty()) {
            let leading =
                ["name", "algorithm"].into_iter().filter_map(|key| keys.remove_entry(key));
            file += &format!("\n{header}\n{}", toml_lines(&leading.collect()));
            file += &toml_lines(&keys);
        }
        file
    }
}
