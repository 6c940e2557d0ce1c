//! Keys that name data files: each path is replaced by the name of the file's dataset.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use brink_common::BadInput;
use brink_common::keys::Value;

use super::{Block, Draft, SourcedValue};
use crate::data::{DataKind, Dataset};
use crate::{InitialPolicy, data};

impl SourcedValue {
    /// Returns its text, or a sweep's list of texts, each with its origin. Empty text unsets a key,
    /// so it is left out.
    pub(super) fn texts(&mut self) -> impl Iterator<Item = (&str, &mut String)> {
        let values = match &mut self.value {
            Value::Array(values) => &mut values[..],
            value => std::slice::from_mut(value),
        };
        let origin = self.origin.as_str();
        values.iter_mut().filter_map(move |value| match value {
            Value::String(text) if !text.is_empty() => Some((origin, text)),
            _ => None,
        })
    }
}

/// One value of a key that names a data file.
struct DataReference<'a> {
    key: &'a String,
    sort: DataKind,
    origin: &'a str,
    /// The file's path, or the name of a stored dataset.
    text: &'a mut String,
}

impl Block {
    fn data_references(&mut self) -> impl Iterator<Item = DataReference<'_>> {
        self.keys.iter_mut().flat_map(|(key, given)| {
            let sort = DataKind::of_key(key);
            given.texts().filter_map(move |(origin, text)| {
                Some(DataReference { key, sort: sort?, origin, text })
            })
        })
    }
}

impl Draft {
    fn blocks(&mut self) -> impl Iterator<Item = &mut Block> {
        std::iter::once(&mut self.top).chain(&mut self.methods).chain(&mut self.sweeps)
    }

    fn data_references(&mut self) -> impl Iterator<Item = DataReference<'_>> {
        let has_data_keys = !self.is_python();
        self.blocks().filter(move |_| has_data_keys).flat_map(Block::data_references)
    }

    /// Takes the paths so far to be relative to `file`, unlike those of later flags.
    pub(super) fn resolve_paths_against(&mut self, file: &str) {
        let folder = folder_of(file);
        self.change_paths(|path| folder.join(path));
        self.folder = folder;
    }

    /// Changes the path of each data file and policy.
    pub(super) fn change_paths(&mut self, change: impl Fn(&Path) -> PathBuf) {
        let change = |text: &mut String| *text = change(Path::new(text)).display().to_string();
        for DataReference { text, .. } in self.data_references() {
            if DataKind::of_name(text).is_none() {
                change(text);
            }
        }
        for (_, text) in self.blocks().flat_map(Block::policy_texts) {
            if !InitialPolicy::is_name(text) {
                change(text);
            }
        }
    }

    /// Returns a copy with each data file's path replaced by its dataset's name. Each file is read
    /// once.
    pub(super) fn with_data_loaded(&self) -> Result<Self, BadInput> {
        let mut draft = self.clone();
        let mut datasets = HashMap::<_, Arc<Dataset>>::new();
        let mut keys_set_by_data = Vec::new();
        for DataReference { key, sort, origin, text } in draft.data_references() {
            let dataset = if DataKind::of_name(text).is_some() {
                let missing = |reason| BadInput(format!("{origin}: `{key}` {reason}"));
                data::find_near(text, &self.folder).map_err(missing)?
            } else if let Some(dataset) = datasets.get(&(key, text.clone())) {
                dataset.clone()
            } else {
                let refuse = |why| BadInput(format!("{origin}: {} {why}", text.escape_debug()));
                let dataset = data::read_file(sort, Path::new(text)).map_err(refuse)?;
                datasets.insert((key, text.clone()), dataset.clone());
                dataset
            };
            if !self.top.is_inherited(origin) {
                keys_set_by_data
                    .extend(dataset.content.decides().iter().map(|key| format!("scenario.{key}")));
            }
            text.clone_from(&dataset.name);
        }
        // Where the user gives new data, its values replace those inherited from a stored run.
        draft.top.keys.retain(|key, given| {
            !self.top.is_inherited(&given.origin) || !keys_set_by_data.contains(key)
        });
        Ok(draft)
    }
}

pub(super) fn folder_of(file: &str) -> PathBuf {
    Path::new(file).parent().map(Path::to_path_buf).unwrap_or_default()
}
