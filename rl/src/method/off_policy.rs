//! The keys of the methods that learn from replay, and how those explore.

use brink_common::keys;
use brink_common::keys::{KeyError, Keys, Table, any, within};

use super::{Rule, Schedule, only};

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
        /// Slots that each step draws from the buffer, with all their agents.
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

keys! {
    pub struct DdpgKeys {
        /// Weight of the mean square of the actor's outputs, which keeps them from saturating.
        output_penalty: f64 = 1e-3, within(0.0, 1e6);
        /// Temperature of the Gumbel-softmax.
        temperature: f64 = 1.0, within(1e-3, 1e3);
    }
}

keys! {
    pub struct Td3Keys {
        /// Steps of the critics for each step of the actor and move of the targets.
        actor_delay: u64 = 2, within(1, 1000);
        /// σ of the noise on the target actor's continuous actions.
        target_noise: f64 = 0.2, within(0.0, 10.0);
        /// Bound on that noise.
        target_noise_clip: f64 = 0.5, within(0.0, 10.0);
    }
}

keys! {
    pub struct DqnKeys {
        /// Whether the learning network picks the action that the target network values.
        double_q: bool = true, any;
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct OffPolicy {
    pub keys: ReplayKeys,
    pub values: Values,
}

/// The kind of network that learns the action values.
#[derive(Clone, Debug, PartialEq)]
pub enum Values {
    /// A centralised critic sees the state and the joint action, as in MADDPG (Lowe et al. 2017).
    /// With [`Td3Keys`] it has a twin, as in TD3 (Fujimoto et al. 2018).
    Central(DdpgKeys, Option<Td3Keys>),
    /// Each agent has a Q-network, which is also its policy, as in independent Q-learning.
    Own(DqnKeys),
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

impl OffPolicy {
    pub(super) fn read(rule: Rule, table: &Table, schedule: &Schedule) -> Result<Self, KeyError> {
        let keys: ReplayKeys = only(table)?;
        let episodes_per_update = schedule.episodes_after(1);
        if keys.replay_episodes < episodes_per_update {
            let reason = format!("must hold an update's {episodes_per_update} episodes at least");
            return Err(
                KeyError::new("replay_episodes", reason).related_to(&["episodes_per_update"])
            );
        }
        let values = match rule {
            Rule::Dqn => Values::Own(only(table)?),
            _ => {
                Values::Central(only(table)?, (rule == Rule::Td3).then(|| only(table)).transpose()?)
            }
        };
        Ok(Self { keys, values })
    }

    pub(super) fn table(&self) -> Table {
        let mut table = self.keys.table();
        match &self.values {
            Values::Central(ddpg, td3) => {
                table.extend(ddpg.table().into_iter().chain(td3.iter().flat_map(Keys::table)));
            }
            Values::Own(dqn) => table.extend(dqn.table()),
        }
        table
    }

    pub fn critics(&self) -> usize {
        match &self.values {
            Values::Central(_, td3) => 1 + usize::from(td3.is_some()),
            Values::Own(_) => 0,
        }
    }

    pub fn warmup_episodes(&self, schedule: &Schedule) -> u64 {
        (self.keys.warmup_share * schedule.episodes as f64).round() as u64
    }

    /// Returns the exploration of a training episode, counted from 0. It is uniform during the
    /// warm-up, and then follows a linear schedule.
    pub fn exploration(&self, schedule: &Schedule, episode: u64) -> Exploration {
        let samples = matches!(self.values, Values::Central(..));
        if episode < self.warmup_episodes(schedule) {
            return Exploration { noise: None, epsilon: 1.0, samples };
        }
        let decay_episodes = self.keys.exploration_share * schedule.episodes as f64;
        let progress =
            if (episode as f64) < decay_episodes { episode as f64 / decay_episodes } else { 1.0 };
        let interpolate = |[first, last]: [f64; 2]| first + (last - first) * progress;
        Exploration {
            noise: Some(interpolate(self.keys.action_noise)),
            epsilon: interpolate(self.keys.epsilon),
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
        let method = OffPolicy { keys, values: Values::Own(DqnKeys::default()) };
        for scale in [1, 30] {
            let schedule = Schedule { episodes: 100 * scale, ..Schedule::default() };
            let explorations =
                [4, 25, 50, 99].map(|episode| method.exploration(&schedule, episode * scale));
            assert_eq!(
                explorations.map(|exploration| exploration.noise),
                [None, Some(0.75), Some(0.5), Some(0.5)]
            );
            assert_eq!(explorations.map(|exploration| exploration.epsilon), [1.0, 0.25, 0.0, 0.0]);
        }
    }
}
