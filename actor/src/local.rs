//! Rollouts on this process's threads.

use std::panic::{AssertUnwindSafe, catch_unwind};

use brink_common::{Episode, Halt, Stop};
use brink_rl::{Assignment, Delivery, Rollouts};
use rayon::prelude::*;

use crate::Player;
use crate::batch::play_block;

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
        let play = |player: &mut Player<'_>, index| play_checked(player, assignment, index, stop);
        let indices: Vec<u64> = assignment.episodes.clone().collect();
        let played = indices.into_par_iter().map_init(|| Player::new(assignment), play);
        // Collected in two steps so that the failure reported is the first by index.
        played.collect::<Vec<_>>().into_iter().collect()
    }
}

/// Plays on the calling thread alone. A panic is a failure of the assignment.
pub fn play_in_turn(assignment: &Assignment, stop: &Stop) -> Result<Vec<Episode>, Halt> {
    let play = || {
        if assignment.job.scenario.batching().is_some() {
            return play_blocks(assignment, stop);
        }
        let player = &mut Player::new(assignment);
        assignment
            .episodes
            .clone()
            .map(|index| play_checked(player, assignment, index, stop))
            .collect()
    };
    catch_unwind(AssertUnwindSafe(play)).map_err(Halt::from_panic)?
}

fn play_blocks(assignment: &Assignment, stop: &Stop) -> Result<Vec<Episode>, Halt> {
    let Assignment { job, purpose, .. } = assignment;
    let mut episodes = Vec::new();
    for part in assignment.parts(1) {
        if stop.is_requested() {
            return Err(Halt::Stopped);
        }
        episodes.extend(play_block(assignment, &job.block_of(*purpose, part.start)));
    }
    episodes.iter().try_for_each(|it| job.check_episode(it, *purpose)).map_err(Halt::Failed)?;
    Ok(episodes)
}

fn play_checked(
    player: &mut Player<'_>,
    assignment: &Assignment,
    index: u64,
    stop: &Stop,
) -> Result<Episode, Halt> {
    if stop.is_requested() {
        return Err(Halt::Stopped);
    }
    let episode = player.play(index, None);
    assignment.job.check_episode(&episode, assignment.purpose).map_err(Halt::Failed)?;
    Ok(episode)
}
