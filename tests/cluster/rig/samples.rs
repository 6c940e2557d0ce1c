//! `tests/samples/VERSION` holds folders that release VERSION stored. Never regenerate one.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;

const RELEASE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/samples/0.1.0");

/// Those that need no Python.
pub const SAMPLES: [&str; 4] = ["noma", "ucmec", "own-data", "cluster"];

/// Copies the folders, their experiment files and their data.
pub fn copy_samples(target: &Path) {
    std::fs::create_dir_all(target).unwrap();
    assert!(
        Command::new("cp")
            .arg("-R")
            .arg(format!("{RELEASE}/."))
            .arg(target)
            .status()
            .unwrap()
            .success()
    );
}

/// Asserts that the table has every row that the release itself gets when nothing interrupts it.
#[track_caller]
pub fn assert_results_of_the_release(sample: &str, results: &Path) {
    let read = |path: &Path| -> Vec<BTreeMap<String, String>> {
        csv::Reader::from_path(path).unwrap().deserialize().map(Result::unwrap).collect()
    };
    let found = read(results);
    let expected = read(&Path::new(RELEASE).join(format!("expected/{sample}.csv")));
    assert!(expected.len() >= 4);
    for row in expected {
        let same_run = found.iter().find(|found| found["run"] == row["run"]);
        let same_run = same_run.unwrap_or_else(|| panic!("{sample} lacks {}", row["run"]));
        for (column, value) in
            row.iter().filter(|(column, _)| !["train_s", "policy"].contains(&&column[..]))
        {
            assert_eq!(same_run[column], *value, "{column} of {}", row["run"]);
        }
    }
}
