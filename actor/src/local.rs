//! Rollouts on this process's threads.

use brink_common::{Assignment, Delivery, Episode, Halt, Rollouts, Stop};
use rayon::prelude::*;

use crate::Player;

/// Plays an order when it is collected, on the current `rayon` pool.
#[derive(Clone, Copy, Debug, Default)]
pub struct LocalRollouts;

struct Deferred(Assignment);

impl Rollouts for LocalRollouts {
    fn order(&self, assignment: Assignment) -> Box<dyn Delivery> {
        Box::new(Deferred(assignment))
    }
}

impl Delivery for Deferred {
    fn collect(self: Box<Self>, stop: &Stop) -> Result<Vec<Episode>, Halt> {
        let Self(assignment) = &*self;
        let play = |player: &mut Player<'_>, index| {
            if stop.is_requested() {
                return Err(Halt::Stopped);
            }
            let episode = player.play(index, None);
            episode.check(&assignment.job, assignment.purpose).map_err(Halt::Failed)?;
            Ok(episode)
        };
        let indices: Vec<u64> = assignment.episodes.clone().collect();
        let played = indices.into_par_iter().map_init(|| Player::new(assignment), play);
        // Collected in two steps so that the failure reported is the first by index.
        played.collect::<Vec<_>>().into_iter().collect()
    }
}
