//! The keys of the methods that learn from replay, and how those explore.

use brink_common::keys;
use brink_common::keys::{KeyError, Table, within};

use super::{Schedule, read_own};

fn both_within(low: f64, high: f64) -> impl Fn(&[f64; 2]) -> Result<(), String> {
    move |ends| ends.iter().try_for_each(within(low, high))
}

keys! {
    pub struct ReplayKeys {
        /// Discount γ.
        gamma: f64 = 0.9, within(0.0, 1.0);
        /// Factor on rewards before they are learned from.
        reward_scale: f64 = 1.0, within(1e-9, 1e9);
        /// The newest episodes that the replay buffer keeps.
        replay_episodes: u64 = 1000, within(1, 100_000);
        /// Gradient steps in each update.
        steps_per_update: u64 = 8, within(1, 1_000_000);
        /// Slots that each step draws from the buffer, with all their agents. With `memory`
        /// the default is 256.
        batch_slots: usize = 64, within(1, 1_000_000);
        /// τ: the share of the way that a target network moves toward its own in one move.
        target_rate: f64 = 0.01, within(1e-9, 1.0);
        /// Share of the episodes, at the start, that are played at random.
        warmup_share: f64 = 0.05, within(0.0, 1.0);
        /// Share of the episodes over which exploration goes from its first value to its last.
        exploration_share: f64 = 0.5, within(0.0, 1.0);
        /// σ of the noise on continuous actions: first and last.
        action_noise: [f64; 2] = [0.5, 0.2], both_within(0.0, 10.0);
        /// Chance that a categorical head chooses at random: first and last.
        epsilon: [f64; 2] = [0.5, 0.05], both_within(0.0, 1.0);
    }
}

/// The way in which one training episode departs from the policy's greedy actions.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Exploration {
    /// The σ of the noise on a continuous action, or `None` for a uniformly random action.
    pub noise: Option<f64>,
    /// The probability that a categorical head chooses uniformly.
    pub epsilon: f64,
    /// Whether it otherwise samples the softmax of its outputs, or takes the largest.
    pub samples: bool,
}

impl Exploration {
    /// This is a plain sample of a squashed policy, which has its own σ and ignores that of `noise`.
    pub const BY_THE_POLICY: Self = Self { noise: Some(1.0), epsilon: 0.0, samples: true };
}

impl ReplayKeys {
    pub(super) fn read_for(table: &Table, schedule: &Schedule) -> Result<Self, KeyError> {
        let keys: Self = read_own(table)?;
        let episodes_per_update = schedule.episodes_after(1);
        if keys.replay_episodes < episodes_per_update {
            let reason = format!("must hold an update's {episodes_per_update} episodes at least");
            return Err(
                KeyError::new("replay_episodes", reason).related_to(&["episodes_per_update"])
            );
        }
        Ok(keys)
    }

    /// Counts the gradient steps of the updates that begin in the warm-up.
    pub fn warmup_steps(&self, schedule: &Schedule) -> u64 {
        self.warmup_episodes(schedule).div_ceil(schedule.episodes_per_update)
            * self.steps_per_update
    }

    fn warmup_episodes(&self, schedule: &Schedule) -> u64 {
        (self.warmup_share * schedule.episodes as f64).round() as u64
    }

    /// Returns the exploration of a training episode, counted from 0. It is uniform during the
    /// warm-up, and then follows a linear schedule.
    pub(super) fn exploration(
        &self,
        schedule: &Schedule,
        episode: u64,
        samples: bool,
    ) -> Exploration {
        if episode < self.warmup_episodes(schedule) {
            return Exploration { noise: None, epsilon: 1.0, samples };
        }
        let decay_episodes = self.exploration_share * schedule.episodes as f64;
        let progress =
            if (episode as f64) < decay_episodes { episode as f64 / decay_episodes } else { 1.0 };
        let interpolate = |[first, last]: [f64; 2]| first + (last - first) * progress;
        Exploration {
            noise: Some(interpolate(self.action_noise)),
            epsilon: interpolate(self.epsilon),
            samples,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn exploration_keeps_its_course_at_any_budget() {
        let keys =
            ReplayKeys { action_noise: [1.0, 0.5], epsilon: [0.5, 0.0], ..Default::default() };
        for scale in [1, 30] {
            let schedule = Schedule { episodes: 100 * scale, ..Schedule::default() };
            let explorations =
                [4, 25, 50, 99].map(|episode| keys.exploration(&schedule, episode * scale, false));
            assert_eq!(
                explorations.map(|exploration| exploration.noise),
                [None, Some(0.75), Some(0.5), Some(0.5)]
            );
            assert_eq!(explorations.map(|exploration| exploration.epsilon), [1.0, 0.25, 0.0, 0.0]);
        }
    }
}
