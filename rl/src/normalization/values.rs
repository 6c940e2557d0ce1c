//! The unit in which values are learned.

use std::ops::Range;

use brink_common::Trajectory;

use super::inverse_std;
use crate::method::{Learning, Reward};

/// On-policy, the statistics follow about the larger of so many updates and so many episodes. A
/// short memory lets the unit shrink once the penalties of early play are gone.
const MEMORY_UPDATES: u64 = 10;
const MEMORY_EPISODES: u64 = 100;

/// The mean and σ of a group's discounted returns. Its critics learn `(V − mean) / σ`, which is the
/// value of the rewards that [`Self::reward`] gives, so no loss needs to know of it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ValueScale {
    pub(super) mean: f32,
    pub(super) std: f32,
}

/// The return from one slot to the end of a life is `rewards + discount·V`.
#[derive(Clone, Copy)]
struct PartialReturn {
    rewards: f64,
    discount: f64,
}

impl ValueScale {
    pub const IDENTITY: Self = Self { mean: 0.0, std: 1.0 };

    /// Converts a reward after which the next value counts with this `discount`, which is 0 at a
    /// termination. Unlike a plain shift of the rewards, that leaves the best policy as it is.
    #[inline]
    pub fn reward(self, reward: f64, discount: f64) -> f64 {
        let centred = reward - (1.0 - discount) * f64::from(self.mean);
        centred * f64::from(inverse_std(self.mean, self.std))
    }

    /// A truncated return is completed with the mean itself, so no critic enters the statistics.
    pub(super) fn update(
        &mut self,
        learning: &Learning,
        members: Range<usize>,
        index: u64,
        fresh: &[Trajectory],
    ) {
        let returns = partial_returns(learning, members, fresh);
        if returns.is_empty() {
            return;
        }
        let schedule = &learning.schedule;
        let memory = match &learning.replay {
            Some(keys) => keys.replay_episodes,
            None => MEMORY_EPISODES.max(MEMORY_UPDATES * schedule.episodes_per_update),
        };
        let weight = fresh.len() as f64 / schedule.episodes_after(index + 1).min(memory) as f64;

        let total: f64 = returns.iter().map(|partial| partial.rewards).sum();
        let coverage: f64 = returns.iter().map(|partial| 1.0 - partial.discount).sum();
        // Undiscounted returns that never terminate have no mean.
        let batch_mean = if coverage > 0.0 { total / coverage } else { 0.0 };
        let mean = (1.0 - weight) * f64::from(self.mean) + weight * batch_mean;
        let deviations = returns.iter().map(|it| it.rewards - (1.0 - it.discount) * mean);
        let batch_variance = deviations.map(|x| x * x).sum::<f64>() / returns.len() as f64;
        let old_std = f64::from(self.std);
        let variance = (1.0 - weight) * old_std * old_std + weight * batch_variance;
        *self = Self { mean: mean as f32, std: variance.sqrt() as f32 };
    }
}

/// Returns one for each slot of each member's life, or of the team's if they earn its reward.
fn partial_returns(
    learning: &Learning,
    members: Range<usize>,
    trajectories: &[Trajectory],
) -> Vec<PartialReturn> {
    let gamma = learning.discount();
    let reward = learning.signals.reward;
    let mut returns = Vec::new();
    for trajectory in trajectories {
        let agents = match reward {
            Reward::Team => 0..1,
            Reward::Own => members.start..members.end.min(trajectory.agents),
        };
        for agent in agents {
            let life = reward.life(trajectory, agent);
            let mut rewards = 0.0;
            let mut discount = if life.terminated { 0.0 } else { 1.0 };
            for slot in life.slots.rev() {
                rewards = reward.in_slot(trajectory, slot)(agent) + gamma * rewards;
                discount *= gamma;
                returns.push(PartialReturn { rewards, discount });
            }
        }
    }
    returns
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn converted_rewards_add_up_to_the_standardised_return_however_long_the_life() {
        let scale = ValueScale { mean: 30.0, std: 4.0 };
        for rewards in [&[5.0][..], &[1.0, -2.0, 8.0]] {
            let mut plain = 0.0;
            let mut converted = 0.0;
            for (from_end, &reward) in rewards.iter().rev().enumerate() {
                let discount = if from_end == 0 { 0.0 } else { 0.9 };
                plain = reward + discount * plain;
                converted = scale.reward(reward, discount) + discount * converted;
            }
            assert!((converted - (plain - 30.0) / 4.0).abs() < 1e-12);
        }
    }
}
