//! Servers that fail and recover. Each is a two-state Markov chain that starts in its stationary
//! distribution.

use crate::keys::{InertKey, KeyError};
use crate::random::Rng;

#[derive(Clone, Copy, Debug)]
pub(crate) struct OutageModel {
    /// The long-run fraction of slots in which a server is down.
    pub share: f64,
    /// The mean length of an outage.
    pub mean_slots: f64,
}

impl OutageModel {
    pub fn inert_keys(self) -> Vec<InertKey> {
        let keys = ["outage_slots", "mask_outages"];
        InertKey::when(self.share == 0.0, &keys, "outage_share", "without outages")
    }

    /// A server is up for at least a slot between outages, which bounds their share.
    pub fn check(self) -> Result<(), KeyError> {
        let max_share = self.mean_slots / (self.mean_slots + 1.0);
        if self.share <= max_share {
            return Ok(());
        }
        let reason = format!("can be at most {max_share:.3} unless `outage_slots` is raised");
        Err(KeyError::new("outage_share", reason).related_to(&["outage_slots"]))
    }
}

#[derive(Debug, Default)]
pub(crate) struct Outages {
    /// Whether each server is up.
    pub is_up: Vec<bool>,
    /// A generator for each server, or none if servers never fail.
    rngs: Vec<Rng>,
}

impl Outages {
    pub fn reset(&mut self, model: OutageModel, servers: usize, seed: u64, stream: u64) {
        self.is_up.clear();
        self.is_up.resize(servers, true);
        self.rngs.clear();
        if model.share > 0.0 {
            self.rngs.extend((0..servers as u64).map(|index| Rng::new(&[seed, stream, index])));
        }
        for (is_up, rng) in self.is_up.iter_mut().zip(&mut self.rngs) {
            *is_up = rng.unit() >= model.share;
        }
    }

    pub fn next_slot(&mut self, model: OutageModel) {
        for (is_up, rng) in self.is_up.iter_mut().zip(&mut self.rngs) {
            let recovery_probability = 1.0 / model.mean_slots;
            let failure_probability = recovery_probability * model.share / (1.0 - model.share);
            *is_up ^= rng.unit() < if *is_up { failure_probability } else { recovery_probability };
        }
    }

    /// Forbids every agent the servers that are down. Each row of `masks` has `width` flags, and
    /// begins with one for computing locally and then one for each server.
    pub fn write_action_masks(&self, masks: &mut [bool], width: usize) {
        for mask in masks.chunks_exact_mut(width) {
            mask[1..=self.is_up.len()].copy_from_slice(&self.is_up);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn outages_have_the_share_and_the_length_asked_for() {
        let model = OutageModel { share: 0.2, mean_slots: 4.0 };
        let mut outages = Outages::default();
        outages.reset(model, 20_000, 1, 0);
        let mut down = 0.0;
        let mut ended = 0.0;
        for _ in 0..20 {
            let before = outages.is_up.clone();
            let down_now = before.iter().filter(|is_up| !**is_up).count() as f64;
            assert!((down_now / 20_000.0 - 0.2).abs() < 0.01, "{down_now}");
            outages.next_slot(model);
            down += down_now;
            ended +=
                before.iter().zip(&outages.is_up).filter(|(was, is)| !**was && **is).count() as f64;
        }
        assert!((down / ended - 4.0).abs() < 0.1, "{down} / {ended}");
    }
}
