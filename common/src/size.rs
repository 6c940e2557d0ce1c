//! How large a job is: roughly, to order runs, and against the limits, to refuse it.

use brink_sim::keys::KeyError;

use crate::Job;
use crate::method::{Family, Learning};

/// Numbers in the trajectories that a run holds at once, and in its replay buffer (4 GiB each).
const MOST_TRAJECTORY_NUMBERS: f64 = (1u64 << 30) as f64;
/// Numbers that the rows of a minibatch have on their way through the networks (32 GiB).
const MOST_ACTIVATIONS: f64 = (1u64 << 33) as f64;
/// Rows that one update's steps visit.
const MOST_ROW_VISITS: f64 = (1u64 << 30) as f64;
const MOST_PARAMETERS: f64 = (1u64 << 27) as f64;

/// A size, its limit, what it counts, and the two keys most to blame.
type Limit = (f64, f64, &'static str, [&'static str; 2]);

impl Job {
    /// A rough count of operations, good for putting long runs first.
    pub fn effort(&self) -> f64 {
        const PER_DECISION: f64 = 5e3;
        let decisions = (self.shapes.agents * self.shapes.slots) as f64;
        let training = self.learning().map_or(0.0, |learning @ Learning { schedule, .. }| {
            let row = self.policy_layout(learning).architecture.parameters() as f64;
            let [actors, critics] = self.parameters(learning);
            let (played, adam) = (decisions * schedule.episodes as f64, 50.0 * (actors + critics));
            let learned = match &learning.family {
                Family::Ppo(ppo) => {
                    let steps = (schedule.updates() * ppo.minibatches as u64) as f64;
                    ppo.epochs as f64 * (6.0 * row * played + adam * steps)
                }
                Family::OffPolicy(method) => {
                    let slot = 10.0 * (row * self.shapes.agents as f64 + critics);
                    let steps = (schedule.updates() * method.keys.steps_per_update) as f64;
                    steps * (slot * method.keys.batch_slots as f64 + adam)
                }
            };
            learned + PER_DECISION * played
        });
        training + PER_DECISION * decisions * self.evaluation.episodes as f64
    }

    pub(crate) fn check_size(&self) -> Result<(), KeyError> {
        let limits = self.learning().map_or(Vec::new(), |learning| self.limits(learning));
        match limits.into_iter().find(|(size, limit, ..)| size > limit) {
            Some((size, limit, what, [key, related])) => {
                let reason = format!(
                    "is too large for this scenario: {size:.1e} {what}, and the limit is {limit:.1e}"
                );
                Err(KeyError::new(key, reason).related_to(&[related]))
            }
            None => Ok(()),
        }
    }

    /// Of all actors, and of all critics.
    fn parameters(&self, learning: &Learning) -> [f64; 2] {
        let actor = self.policy_layout(learning);
        [(actor.architecture, actor.networks), self.critic_layout(learning)]
            .map(|(architecture, networks)| architecture.parameters() as f64 * networks as f64)
    }

    fn limits(&self, learning: &Learning) -> Vec<Limit> {
        const PER_UPDATE: &str = "episodes_per_update";
        let (Learning { schedule, networks, .. }, shapes) = (learning, &self.shapes);
        let (episodes, numbers) =
            (schedule.episodes_after(1) as f64, self.trajectory_numbers() as f64);
        let held = episodes * (schedule.policy_lag + 1) as f64 * numbers;
        let [actors, critics] = self.parameters(learning);
        let mut limits = vec![
            (held, MOST_TRAJECTORY_NUMBERS, "numbers of trajectories", [PER_UPDATE, "policy_lag"]),
            (actors, MOST_PARAMETERS, "actor parameters", ["actor_hidden", "actor"]),
            (critics, MOST_PARAMETERS, "critic parameters", ["critic_hidden", "actor"]),
        ];
        let hidden = networks.actor_hidden.iter().sum::<usize>();
        let ((units, size_key), (visits, visit_keys)) = match &learning.family {
            Family::Ppo(ppo) => {
                let rows = episodes * (shapes.slots * shapes.agents) as f64;
                let units = hidden as f64 * rows / ppo.minibatches as f64;
                ((units, PER_UPDATE), (rows * ppo.epochs as f64, ["epochs", PER_UPDATE]))
            }
            Family::OffPolicy(method) => {
                let (keys, (critic, critics)) = (&method.keys, self.critic_layout(learning));
                let kept = keys.replay_episodes.min(schedule.episodes) as f64 * numbers;
                let blamed = ["replay_episodes", "episodes"];
                limits.push((kept, MOST_TRAJECTORY_NUMBERS, "numbers of replay", blamed));
                let per_slot = shapes.agents * (shapes.observation + hidden)
                    + critics * (critic.inputs + critic.hidden.iter().sum::<usize>());
                let units = per_slot as f64 * keys.batch_slots as f64;
                let visits =
                    (keys.batch_slots * shapes.agents) as f64 * keys.steps_per_update as f64;
                ((units, "batch_slots"), (visits, ["steps_per_update", "batch_slots"]))
            }
        };
        limits.push((
            units,
            MOST_ACTIVATIONS,
            "activations a minibatch",
            [size_key, "actor_hidden"],
        ));
        limits.push((visits, MOST_ROW_VISITS, "rows an update", visit_keys));
        limits
    }
}
