//! How far an attempt at a run has come, as the store and Redis both hold it.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Progress {
    /// The number of episodes trained on, or for a fixed policy evaluated.
    pub episodes_done: u64,
    pub episodes: u64,
    /// The update that this attempt started from.
    pub resumed_at: u64,
    /// The headline metric of the latest periodic evaluation, or else of the training episodes.
    #[serde(rename = "figure")]
    pub metric: Option<f64>,
    pub seconds_left: Option<f64>,
    /// Whether more than one build has trained it.
    pub mixed: bool,
    /// Whether the attempt has ended on request.
    pub stopped: bool,
}
