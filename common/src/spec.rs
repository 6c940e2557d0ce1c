//! A run as plain data: all that its result depends on.

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::keys::{Table, Value};

/// A run's values by dotted key: `scenario.devices`, `method.episodes`, `evaluation.episodes`.
pub type Settings = Table;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RunSpec {
    pub settings: Settings,
    pub seed: u64,
}

/// A run's id is `algorithm-seed-hash`. It has only letters, digits and hyphens, so it is safe in
/// paths and keys.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct RunId(String);

impl RunSpec {
    pub fn text(&self, key: &str) -> Option<&str> {
        self.settings.get(key).and_then(Value::as_str)
    }

    /// Returns an experiment file that holds just this run.
    pub fn to_toml(&self) -> String {
        let mut file = format!("seeds = [{}]\n", self.seed);
        for (header, name) in
            [("[scenario]", "scenario"), ("[[method]]", "method"), ("[evaluation]", "evaluation")]
        {
            file += &format!("\n{header}\n{}", toml_lines(&section(&self.settings, name)));
        }
        file
    }
}

impl RunId {
    /// Returns an id for each seed, from exactly these settings. `Job::ids` says which
    /// settings belong to a job.
    pub fn all(settings: &Settings, seeds: &[u64]) -> Vec<Self> {
        let algorithm = settings.get("method.algorithm").and_then(Value::as_str).unwrap_or("run");
        let label = algorithm.replace(|c: char| !c.is_ascii_alphanumeric(), "-");
        let json = serde_json::to_vec(settings).expect("settings are plain JSON");
        let hasher = Sha256::new_with_prefix(json);
        let id = |seed: &u64| {
            let hash = hasher.clone().chain_update(seed.to_le_bytes()).finalize();
            Self(format!("{label}-{seed}-{}", hex::encode(&hash[..8])))
        };
        seeds.iter().map(id).collect()
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl TryFrom<String> for RunId {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let is_safe = text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
        match is_safe && (1..=128).contains(&text.len()) {
            true => Ok(Self(text)),
            false => Err(format!("{text:?} is not a run's id")),
        }
    }
}

impl std::fmt::Display for RunId {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.pad(&self.0)
    }
}

/// Writes each key as a line of TOML. A table stays on its line, so that it can follow any header.
pub fn toml_lines(keys: &Table) -> String {
    let line = |(key, value): (&String, &Value)| {
        let is_bare = key.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
        let key = if is_bare { key.clone() } else { Value::from(key.as_str()).to_string() };
        format!("{key} = {}\n", toml::Value::try_from(value).expect("settings hold no null"))
    };
    keys.iter().map(line).collect()
}

/// Returns the keys under `name.`, without that prefix.
pub fn section(settings: &Settings, name: &str) -> Table {
    let strip_section = |(key, value): (&String, &Value)| {
        Some((key.strip_prefix(name)?.strip_prefix('.')?.to_string(), value.clone()))
    };
    settings.iter().filter_map(strip_section).collect()
}
