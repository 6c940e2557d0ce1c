//! How experiments share the learners' places for runs.

use std::time::Duration;

use crate::{ExperimentSummary, Lease};

/// A run keeps its place for at least this long.
const MIN_TURN: Duration = Duration::from_secs(10);
/// It also keeps it for so many times what its first update took, loading included. That bounds the
/// share of the time that goes into checkpoints and resuming.
const TURN_IN_FIRST_UPDATES: u32 = 20;

/// An experiment that can use a place.
struct Claimant<'a> {
    name: &'a str,
    runs_left: usize,
    runs_in_training: usize,
}

/// The claimants are in the order in which they have waited for a turn.
pub struct FairShares<'a>(Vec<Claimant<'a>>);

/// Returns the time from a run's start after which it may lose its place.
pub fn turn_length(time_to_first_update: Duration) -> Duration {
    MIN_TURN.max(TURN_IN_FIRST_UPDATES * time_to_first_update)
}

impl<'a> FairShares<'a> {
    /// `leases` are those of all learners.
    pub fn new(summaries: impl Iterator<Item = &'a ExperimentSummary>, leases: &[&Lease]) -> Self {
        let claimant = |summary: &'a ExperimentSummary| Claimant {
            name: &summary.name,
            runs_left: summary.left,
            runs_in_training: leases.iter().filter(|it| it.experiment == summary.name).count(),
        };
        Self(summaries.filter(|summary| summary.left > 0).map(claimant).collect())
    }

    /// Lists the experiments by their right to the next place: fewest runs in training first.
    pub fn order(&self) -> Vec<&'a str> {
        let mut claimants: Vec<_> = self.0.iter().collect();
        claimants.sort_by_key(|claimant| claimant.runs_in_training);
        claimants.into_iter().map(|claimant| claimant.name).collect()
    }

    pub fn record(&mut self, lease: &Lease) {
        if let Some(claimant) = self.0.iter_mut().find(|it| it.name == lease.experiment) {
            claimant.runs_in_training += 1;
        }
    }

    /// Returns the number of places that an experiment has, if it should give one up: another with
    /// runs waiting has none at all, or two fewer.
    pub fn excess_of(&self, name: &str) -> Option<usize> {
        let own = self.0.iter().find(|claimant| claimant.name == name)?.runs_in_training;
        let waiting =
            self.0.iter().filter(|it| it.name != name && it.runs_left > it.runs_in_training);
        let fewest = waiting.map(|claimant| claimant.runs_in_training).min()?;
        (fewest == 0 || own >= fewest + 2).then_some(own)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_place_moves_only_to_an_experiment_that_has_none_or_two_fewer() {
        let shares = |counts: [(usize, usize); 2]| {
            let claimant = |(name, (runs_left, runs_in_training))| Claimant {
                name,
                runs_left,
                runs_in_training,
            };
            FairShares(["a", "b"].into_iter().zip(counts).map(claimant).collect())
        };
        assert_eq!(shares([(9, 1), (9, 0)]).excess_of("a"), Some(1));
        assert_eq!(shares([(9, 3), (9, 1)]).excess_of("a"), Some(3));
        assert_eq!(shares([(9, 2), (9, 1)]).excess_of("a"), None);
        assert_eq!(shares([(9, 3), (1, 1)]).excess_of("a"), None);
        assert_eq!(shares([(9, 2), (9, 1)]).order(), ["b", "a"]);
    }
}
