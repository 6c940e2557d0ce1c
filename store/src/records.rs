//! The small JSON objects that say where a run stands.

use std::collections::BTreeMap;
use std::time::{SystemTime, UNIX_EPOCH};

use brink_common::BadInput;
use brink_rl::constraints::{Constraint, Verdict};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::{Build, Store, StoreError};

/// The format version of every JSON record and of the folder's layout.
const FORMAT_VERSION: u32 = 2;
/// The last field of a record, from format 2 on. It covers all the text before it.
const CHECKSUM_FIELD: &str = ",\"crc32c\":";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Claim {
    pub build: Build,
    /// Whether the writer holds the run's OS lock, which then tells if it is alive.
    pub locked: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RunResult {
    /// Each metric's mean over the evaluation's episodes, and that of each constraint's limit.
    #[serde(rename = "figures")]
    pub metrics: BTreeMap<String, f64>,
    /// Each metric's mean over the selected policy's periodic evaluation, if there was one.
    #[serde(default)]
    pub validation: BTreeMap<String, f32>,
    /// The seconds spent on the updates that count and on their episodes.
    pub train_s: f64,
    /// The path of the policy's file, relative to the experiment's folder.
    pub policy: Option<String>,
    pub weights_sha256: Option<String>,
    /// The size in bytes of each policy file and of `evaluation.csv`, by its name, which shows a
    /// truncated copy without reading it. Release 0.1.0 recorded none.
    #[serde(default)]
    pub file_sizes: BTreeMap<String, u64>,
    /// Each build that worked on the run and behaved unlike the one before, in order.
    pub builds: Vec<Build>,
    /// The devices that computed its updates. A run repeats bit for bit on other machines only if
    /// this is `cpu` alone.
    pub devices: Vec<String>,
}

impl RunResult {
    /// Says whether a limit held on the test episodes.
    pub fn verdict_on(&self, constraint: &Constraint) -> Option<Verdict> {
        constraint.verdict(|name| self.metrics.get(name).copied())
    }

    pub fn is_mixed(&self) -> bool {
        self.builds.len() > 1
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Failure {
    pub cause: String,
}

/// A record with its format version and the time at which it was written.
#[derive(Serialize, Deserialize)]
pub(crate) struct Stamped<T> {
    format: u32,
    pub written_unix_s: u64,
    pub record: T,
}

impl<T> Stamped<T> {
    pub fn has_checksum(&self) -> bool {
        self.format >= 2
    }
}

pub(crate) fn unix_seconds() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |time| time.as_secs())
}

/// Serialises a record as JSON, with its checksum as the last field.
pub(crate) fn encode(record: &impl Serialize) -> Vec<u8> {
    let stamped = Stamped { format: FORMAT_VERSION, written_unix_s: unix_seconds(), record };
    let mut text = serde_json::to_string(&stamped).expect("a record is plain data");
    // The closing brace comes back after the checksum.
    text.pop();
    let checksum = crc32c::crc32c(text.as_bytes());
    (text + &format!("{CHECKSUM_FIELD}{checksum}}}")).into_bytes()
}

fn matches_checksum(bytes: &[u8], checksum: u32) -> bool {
    let ending = format!("{CHECKSUM_FIELD}{checksum}}}");
    let covered = bytes.trim_ascii_end().strip_suffix(ending.as_bytes());
    covered.is_some_and(|covered| crc32c::crc32c(covered) == checksum)
}

impl Store {
    pub(crate) fn read<T: DeserializeOwned>(
        &self,
        path: &str,
    ) -> Result<Option<Stamped<T>>, StoreError> {
        let Some(bytes) = self.get(path)? else { return Ok(None) };
        #[derive(Deserialize)]
        struct Envelope {
            format: u32,
            crc32c: Option<u32>,
        }
        let unreadable = |error: serde_json::Error| self.damaged(path, &error.to_string());
        let Envelope { format, crc32c } = serde_json::from_slice(&bytes).map_err(unreadable)?;
        if crc32c.map_or(format == FORMAT_VERSION, |checksum| !matches_checksum(&bytes, checksum)) {
            return Err(self.damaged(path, "its checksum does not match"));
        }
        if format > FORMAT_VERSION {
            let reason =
                format!("is in format {format}, and this Brink reads up to {FORMAT_VERSION}");
            return Err(BadInput(format!("{} {reason}: upgrade Brink", self.describe(path))).into());
        }
        Ok(Some(serde_json::from_slice(&bytes).map_err(unreadable)?))
    }

    pub(crate) fn damaged(&self, path: &str, reason: &str) -> StoreError {
        StoreError::Damaged(format!("{} is damaged ({reason})", self.describe(path)))
    }
}
