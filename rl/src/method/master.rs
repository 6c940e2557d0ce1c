//! When the scenario's master is asked during training, and what becomes of its action.

use brink_common::keys::{KeyError, Table, any, if_set, within};
use brink_common::{ScenarioKind, choices, keys};

use super::{Schedule, read_own};

choices! {
    pub enum MasterRole {
        Refiner = "refiner",
        Teacher = "teacher",
    }
}

keys! {
    pub struct GuidanceKeys {
        /// Episodes over which the chance of asking the master falls to zero.
        guidance_episodes: u64 = 600, within(0, 1_000_000_000);
        /// The same as a share of `episodes`, in place of `guidance_episodes`.
        guidance_share: Option<f64> = None, if_set(within(0.0, 1.0));
        /// A "refiner"'s choice is executed and cloned; a "teacher"'s is only cloned.
        master_role: MasterRole = MasterRole::Refiner, any;
        /// Chance of asking the master in a slot, at the start.
        guidance_probability: f64 = 1.0, within(0.0, 1.0);
        /// Weight of the loss that clones the master's action.
        cloning_weight: f64 = 1.0, within(0.0, 1e6);
        /// What the master weighs against the policy's action.
        candidates: Option<Vec<String>> = None, any;
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct GuidanceSchedule {
    pub keys: GuidanceKeys,
    /// These are ascending indices into the scenario's candidates.
    pub candidates: Vec<usize>,
    /// The number of episodes over which the guidance fades.
    horizon: f64,
}

impl GuidanceSchedule {
    /// Returns β, the chance of asking the master in each slot of a training episode, from 0.
    pub fn probability(&self, episode: u64) -> f64 {
        let remaining = 1.0 - (episode + 1) as f64 / self.horizon.max(1.0);
        self.keys.guidance_probability * remaining.max(0.0)
    }

    pub(super) fn read(
        table: &Table,
        kind: &ScenarioKind,
        schedule: &Schedule,
    ) -> Result<Self, KeyError> {
        let mut keys: GuidanceKeys = read_own(table)?;
        let candidates = (kind.candidates_named(keys.candidates.as_deref()))
            .map_err(|why| KeyError::new("candidates", format!("has an entry that {why}")))?;
        keys.candidates = Some(candidates.iter().map(|&it| kind.candidates[it].into()).collect());
        let by_share = keys.guidance_share.map(|share| share * schedule.episodes as f64);
        Ok(Self { horizon: by_share.unwrap_or(keys.guidance_episodes as f64), keys, candidates })
    }
}
