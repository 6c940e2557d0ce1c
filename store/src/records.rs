//! The small JSON objects that say where a run stands.

use std::collections::BTreeMap;
use std::time::{SystemTime, UNIX_EPOCH};

use brink_common::BadInput;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::{Store, StoreError};

/// Of every JSON record and of the folder's layout.
const FORMAT: u32 = 1;

/// The program that did some work.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Build {
    pub version: String,
    /// Equal fingerprints give equal bits.
    pub fingerprint: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Claim {
    pub build: Build,
    /// Whether the writer holds the run's OS lock, which then tells if it is alive.
    pub locked: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RunResult {
    /// Means over the evaluation's episodes.
    pub figures: BTreeMap<String, f64>,
    /// Seconds spent on the updates that count and on their episodes.
    pub train_s: f64,
    /// Relative to the experiment's folder.
    pub policy: Option<String>,
    pub weights_sha256: Option<String>,
    /// Every build that worked on the run, in order. More than one makes it mixed.
    pub builds: Vec<Build>,
    /// Where its updates were computed. Only with `cpu` alone does it repeat bit for bit anywhere.
    pub devices: Vec<String>,
}

impl RunResult {
    pub fn is_mixed(&self) -> bool {
        self.builds.len() > 1
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Failure {
    pub cause: String,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Stamped<T> {
    format: u32,
    pub written_unix_s: u64,
    pub record: T,
}

pub(crate) fn unix_seconds() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |time| time.as_secs())
}

pub(crate) fn encode(record: &impl Serialize) -> Vec<u8> {
    let stamped = Stamped { format: FORMAT, written_unix_s: unix_seconds(), record };
    serde_json::to_vec(&stamped).expect("a record is plain data")
}

impl Store {
    pub(crate) fn read<T: DeserializeOwned>(
        &self,
        path: &str,
    ) -> Result<Option<Stamped<T>>, StoreError> {
        let Some(bytes) = self.get(path)? else { return Ok(None) };
        let refuse = |reason| BadInput(format!("{} {reason}", self.describe(path)));
        let damaged = |error| refuse(format!("is damaged ({error}): restore or delete it"));
        #[derive(Deserialize)]
        struct Version {
            format: u32,
        }
        let Version { format } = serde_json::from_slice(&bytes).map_err(damaged)?;
        if format > FORMAT {
            let reason = format!("is in format {format}, and this Brink reads up to {FORMAT}");
            return Err(refuse(reason + ": upgrade Brink").into());
        }
        Ok(Some(serde_json::from_slice(&bytes).map_err(damaged)?))
    }
}
