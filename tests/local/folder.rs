//! A scratch folder to run `brink` in. The experiment is `x.toml`, and its output `out/x`.

#![allow(clippy::unwrap_used)]

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

use crate::process::Process;

/// A row of a CSV file, by column.
pub type CsvRow = BTreeMap<String, String>;

/// An experiment with small networks and a small cell, so that a run takes a fraction of a second.
pub const SMALL: &str = "seeds = [1]\n\
    [scenario]\ndevices = 8\n[evaluation]\nepisodes = 10\nperiodic_episodes = 3\n\
    [[method]]\nalgorithm = 'mr-mappo'\nepisodes = 40\nguidance_episodes = 20\n\
    actor_hidden = [16]\ncritic_hidden = [16]\n";

pub struct Folder(tempfile::TempDir);

/// The exit status and the output of a command that has ended.
pub struct CommandOutput {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Folder {
    pub fn with(experiment: &str) -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        folder.write("x.toml", experiment);
        folder
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: impl AsRef<Path>, contents: impl AsRef<[u8]>) {
        std::fs::write(self.path(name), contents).unwrap();
    }

    pub fn read(&self, name: impl AsRef<Path>) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    /// Prepares `brink` with the arguments in `line`, which is split at spaces.
    pub fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_brink"));
        command.args(line.split_whitespace()).current_dir(self.0.path());
        command
    }

    pub fn start(&self, line: &str) -> Process {
        Process::start(&mut self.command(line), self.0.path())
    }

    pub fn run(&self, line: &str) -> CommandOutput {
        CommandOutput::of(&mut self.command(line))
    }

    #[track_caller]
    pub fn ok(&self, line: &str) -> CommandOutput {
        let ran = self.run(line);
        assert_eq!(ran.code, 0, "brink {line}\n{}", ran.stderr);
        ran
    }

    #[track_caller]
    pub fn json(&self, line: &str) -> Value {
        serde_json::from_str(&self.ok(&format!("{line} --json")).stdout).unwrap()
    }

    /// Asserts exit status 2, and a reason of one line that holds `reason`.
    #[track_caller]
    pub fn refuses(&self, line: &str, reason: &str) {
        let CommandOutput { code, stdout, stderr } = self.run(line);
        assert_eq!((code, stdout.as_str(), stderr.lines().count()), (2, "", 1), "{line}: {stderr}");
        assert!(stderr.contains(reason), "{line}: {stderr}");
    }

    /// Works like [`Self::refuses`] for a command that first prints a listing, and returns that.
    #[track_caller]
    pub fn refuses_after_a_listing(&self, line: &str, reason: &str) -> String {
        let CommandOutput { code, stderr, .. } = self.run(line);
        assert!(code == 2 && stderr.lines().last().unwrap().contains(reason), "{line}: {stderr}");
        stderr
    }

    /// Returns the runs in `status --json`. There are none before the experiment is stored.
    pub fn runs(&self) -> Vec<Value> {
        let status = serde_json::from_str(&self.run("status out/x --json").stdout);
        status.map_or(vec![], |status: Value| status["runs"].as_array().unwrap().clone())
    }

    pub fn csv(&self, name: impl AsRef<Path>) -> Vec<CsvRow> {
        csv::Reader::from_path(self.path(name)).unwrap().deserialize().map(Result::unwrap).collect()
    }

    pub fn results(&self) -> Vec<CsvRow> {
        self.csv("out/x/results.csv")
    }

    /// Returns the files below `out` whose name starts with `prefix`, in order of path.
    pub fn files(&self, prefix: &str) -> Vec<PathBuf> {
        let entries = walkdir::WalkDir::new(self.path("out")).sort_by_file_name().into_iter();
        let files = entries.flatten().filter(|entry| entry.file_type().is_file());
        let named = files.filter(|entry| {
            let name = entry.file_name().to_string_lossy();
            name.starts_with(prefix) && !name.contains('#')
        });
        named.map(walkdir::DirEntry::into_path).collect()
    }

    pub fn contents(&self) -> Vec<(PathBuf, Vec<u8>)> {
        self.files("")
            .into_iter()
            .map(|path| (path.clone(), std::fs::read(path).unwrap()))
            .collect()
    }

    /// Returns all that must not depend on how the runs came about: metrics, weights and curves.
    pub fn outcome(&self) -> Vec<CsvRow> {
        let complete = |mut row: CsvRow| {
            row.remove("train_s");
            if let Some(policy) = row.remove("policy").filter(|policy| !policy.is_empty()) {
                for name in ["curve.csv", "periodic.csv", "evaluation.csv"] {
                    let path = Path::new("out/x").join(&policy).with_file_name(name);
                    row.insert(name.to_string(), self.read(path));
                }
            }
            row
        };
        let rows: Vec<_> = self.results().into_iter().map(complete).collect();
        assert!(!rows.is_empty());
        rows
    }
}

impl CommandOutput {
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let stdout = String::from_utf8(output.stdout).unwrap();
        let stderr = String::from_utf8(output.stderr).unwrap();
        Self { code: output.status.code().unwrap_or(-1), stdout, stderr }
    }
}

/// Trains an experiment on one thread with no interruption, and returns its outcome.
pub fn uninterrupted_outcome(experiment: &str) -> Vec<CsvRow> {
    let folder = Folder::with(experiment);
    folder.ok("train x.toml --threads 1");
    folder.outcome()
}

pub fn number(record: &CsvRow, name: &str) -> f64 {
    record[name].parse().unwrap()
}
