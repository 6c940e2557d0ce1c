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
///
/// A run that the release had finished must be the same to the bit. One that this build has trained
/// on may differ by rounding, since it sums gradients in another order.
#[track_caller]
pub fn assert_results_of_the_release(sample: &str, results: &Path) {
    let read = |path: &Path| -> Vec<BTreeMap<String, String>> {
        csv::Reader::from_path(path).unwrap().deserialize().map(Result::unwrap).collect()
    };
    let found = read(results);
    let finished = read(&Path::new(RELEASE).join(format!("{sample}/results.csv")));
    let expected = read(&Path::new(RELEASE).join(format!("expected/{sample}.csv")));
    assert!(expected.len() >= 4 && finished.len() < expected.len());
    for row in expected {
        let run = &row["run"];
        let same_run = found.iter().find(|found| found["run"] == *run);
        let same_run = same_run.unwrap_or_else(|| panic!("{sample} lacks {run}"));
        let is_exact = row["policy"].is_empty() || finished.iter().any(|it| it["run"] == *run);
        for (column, value) in &row {
            let found = &same_run[column];
            match (column.as_str(), value.parse::<f64>()) {
                ("train_s" | "policy" | "mixed", _) => {}
                ("weights_sha256", _) if !is_exact => {}
                (_, Ok(value)) if !is_exact => {
                    let error = (found.parse::<f64>().unwrap() - value).abs();
                    assert!(error <= 1e-5 * value.abs(), "{column} of {run}: {found}, not {value}");
                }
                _ => assert_eq!(found, value, "{column} of {run}"),
            }
        }
    }
}
