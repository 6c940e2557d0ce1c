//! A task as a learner sends it to an actor.

use std::ops::Range;

use brink_common::{Purpose, RunId, RunSpec};
use bytes::Bytes;

use crate::wire;

/// A range of one run's episodes for an actor to play.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Task {
    pub id: u64,
    pub run: RunId,
    /// The run's settings, from [`Self::encode_spec`]. They stay encoded, since an actor decodes
    /// them only once a run.
    pub spec: Bytes,
    pub purpose: Purpose,
    pub episodes: Range<u64>,
    /// The hash of the weights to play with, which is empty for a fixed policy.
    pub weights_sha256: String,
    /// The W3C trace context of the learner's span.
    pub traceparent: String,
    /// The JSON of what an environment in Python must be like. It is empty for any other.
    pub requirement: Bytes,
}

impl Task {
    pub fn encode_spec(spec: &RunSpec) -> Bytes {
        serde_json::to_vec(spec).expect("settings are plain JSON").into()
    }

    pub fn decode_spec(&self) -> Result<RunSpec, String> {
        serde_json::from_slice(&self.spec).map_err(|error| format!("unreadable settings: {error}"))
    }
}

impl From<Task> for wire::Task {
    fn from(task: Task) -> Self {
        let purpose = match task.purpose {
            Purpose::Training => wire::Purpose::Training,
            Purpose::Validation => wire::Purpose::Validation,
            Purpose::Evaluation => wire::Purpose::Evaluation,
        };
        Self {
            id: task.id,
            run: task.run.to_string(),
            spec: task.spec,
            purpose: purpose.into(),
            first_episode: task.episodes.start,
            episodes: task.episodes.end - task.episodes.start,
            weights_sha256: task.weights_sha256,
            traceparent: task.traceparent,
            requirement: task.requirement,
        }
    }
}

impl TryFrom<wire::Task> for Task {
    type Error = String;

    fn try_from(task: wire::Task) -> Result<Self, String> {
        let purpose = match task.purpose() {
            wire::Purpose::Training => Purpose::Training,
            wire::Purpose::Validation => Purpose::Validation,
            wire::Purpose::Evaluation => Purpose::Evaluation,
            wire::Purpose::Unspecified => return Err("a task has no purpose".to_string()),
        };
        Ok(Self {
            id: task.id,
            run: task.run.try_into()?,
            spec: task.spec,
            purpose,
            episodes: task.first_episode..task.first_episode.saturating_add(task.episodes),
            weights_sha256: task.weights_sha256,
            traceparent: task.traceparent,
            requirement: task.requirement,
        })
    }
}
