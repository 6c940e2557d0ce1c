//! Estimates of a job's size, which order the runs and refuse a job that is too large.

use brink_common::keys::KeyError;

use crate::Job;
use crate::method::{Learning, Reward};
use crate::model::{Stack, Stacks};
use crate::on_policy::Passes;

/// The limit on the numbers in the trajectories that a run holds at once, and separately on those
/// in its replay buffer (4 GiB each).
const MAX_TRAJECTORY_NUMBERS: f64 = (1u64 << 30) as f64;
/// The limit on the activations of one minibatch (32 GiB).
const MAX_ACTIVATIONS: f64 = (1u64 << 33) as f64;
/// The limit on the rows that one update's steps visit.
const MAX_ROW_VISITS: f64 = (1u64 << 30) as f64;
const MAX_PARAMETERS: f64 = (1u64 << 27) as f64;

/// A mixer's outputs outnumber its units, and its loss holds about so many arrays of their size.
const OUTPUT_COPIES: usize = 8;

/// One measure of a job's size, with its limit.
struct SizeCheck {
    size: f64,
    limit: f64,
    /// What the size counts, as the error words it.
    unit: &'static str,
    /// The two keys that the size depends on most. The error names the first.
    key: &'static str,
    related_key: &'static str,
}

fn parameter_count(stacks: &[Stack]) -> f64 {
    stacks.iter().map(|stack| stack.architecture.parameters() as f64 * stack.networks as f64).sum()
}

/// Counts the slots that a recurrent network is run through in a step from replay, to reach the
/// states in which its windows begin.
fn earlier_slots(learning: &Learning, episode_slots: usize) -> f64 {
    let Some(keys) = learning.replay.as_ref().filter(|_| learning.memory.is_recurrent()) else {
        return 0.0;
    };
    let window_slots = learning.memory.window_slots().min(episode_slots);
    (keys.batch_slots.div_ceil(window_slots) * (episode_slots - window_slots)) as f64
}

impl Job {
    /// Returns a rough count of operations, which is good enough for putting long runs first.
    pub fn effort(&self) -> f64 {
        const COST_PER_DECISION: f64 = 5e3;
        let env_spec = &self.env_spec;
        let decisions = (env_spec.agents() * env_spec.slots) as f64;
        let training = self.learning().map_or(0.0, |learning @ Learning { schedule, .. }| {
            let Stacks { actors, critics, .. } = Stacks::new(env_spec, learning);
            let sizes = actors.iter().map(|stack| stack.architecture.parameters());
            let actor_size = sizes.fold(0, usize::max) as f64;
            let critic_size = parameter_count(&critics);
            let training_decisions = decisions * schedule.episodes as f64;
            let adam_step_cost = 50.0 * (parameter_count(&actors) + critic_size);
            let update_cost = match &learning.replay {
                None => {
                    let Passes { epochs, minibatches } = learning.algorithm.passes();
                    let steps = (schedule.updates() * minibatches as u64) as f64;
                    epochs as f64 * (6.0 * actor_size * training_decisions + adam_step_cost * steps)
                }
                Some(keys) => {
                    let slot_cost = 10.0 * (actor_size * env_spec.agents() as f64 + critic_size);
                    let steps = (schedule.updates() * keys.steps_per_update) as f64;
                    let slots =
                        keys.batch_slots as f64 + 0.5 * earlier_slots(learning, env_spec.slots);
                    steps * (slot_cost * slots + adam_step_cost)
                }
            };
            update_cost + COST_PER_DECISION * training_decisions
        });
        training + COST_PER_DECISION * decisions * self.evaluation.episodes as f64
    }

    pub(crate) fn check_size(&self) -> Result<(), KeyError> {
        let checks = self.learning().map_or(Vec::new(), |learning| self.size_checks(learning));
        match checks.into_iter().find(|check| check.size > check.limit) {
            Some(SizeCheck { size, limit, unit, key, related_key }) => {
                let reason = format!(
                    "is too large for this scenario: {size:.1e} {unit}, and the limit is {limit:.1e}"
                );
                Err(KeyError::new(key, reason).related_to(&[related_key]))
            }
            None => Ok(()),
        }
    }

    /// Lists the checks in order. The first that fails is the one reported.
    fn size_checks(&self, learning: &Learning) -> Vec<SizeCheck> {
        let Learning { schedule, networks, .. } = learning;
        let env_spec = &self.env_spec;
        let agents = env_spec.agents();
        let episodes_per_update = schedule.episodes_after(1) as f64;
        let trajectory_size = self.trajectory_numbers() as f64;
        let Stacks { actors, critics, .. } = Stacks::new(env_spec, learning);
        let mut checks = vec![
            SizeCheck {
                size: episodes_per_update * (schedule.policy_lag + 1) as f64 * trajectory_size,
                limit: MAX_TRAJECTORY_NUMBERS,
                unit: "numbers of trajectories",
                key: "episodes_per_update",
                related_key: "policy_lag",
            },
            SizeCheck {
                size: parameter_count(&actors),
                limit: MAX_PARAMETERS,
                unit: "actor parameters",
                key: "actor_hidden",
                related_key: "actor",
            },
            SizeCheck {
                size: parameter_count(&critics),
                limit: MAX_PARAMETERS,
                unit: "critic parameters",
                key: "critic_hidden",
                related_key: "actor",
            },
        ];
        let activations_check = |size, key| SizeCheck {
            size,
            limit: MAX_ACTIVATIONS,
            unit: "activations a minibatch",
            key,
            related_key: "actor_hidden",
        };
        let row_visits_check = |size, key, related_key| SizeCheck {
            size,
            limit: MAX_ROW_VISITS,
            unit: "rows an update",
            key,
            related_key,
        };
        // Besides its state, a GRU keeps three gates and one weighted sum for each unit.
        let gru_units = 4 * actors[0].architecture.state_size();
        let hidden_units = networks.actor_hidden.iter().sum::<usize>() + gru_units;
        match &learning.replay {
            None => {
                let Passes { epochs, minibatches } = learning.algorithm.passes();
                let rows = episodes_per_update * (env_spec.slots * agents) as f64;
                let windows = env_spec.slots.div_ceil(learning.memory.window_slots()) as f64;
                let minibatches = (minibatches as f64).min(episodes_per_update * windows);
                let activations = hidden_units as f64 * rows / minibatches;
                let row_visits = rows * epochs as f64;
                checks.push(activations_check(activations, "episodes_per_update"));
                checks.push(row_visits_check(row_visits, "epochs", "episodes_per_update"));
                if learning.signals.reward == Reward::Own {
                    // Each agent's critic has its own copy of the state.
                    checks.push(SizeCheck {
                        size: rows * self.state_width() as f64,
                        limit: MAX_TRAJECTORY_NUMBERS,
                        unit: "numbers of states for the agents' own critics",
                        key: "episodes_per_update",
                        related_key: "reward",
                    });
                }
            }
            Some(keys) => {
                checks.push(SizeCheck {
                    size: keys.replay_episodes.min(schedule.episodes) as f64 * trajectory_size,
                    limit: MAX_TRAJECTORY_NUMBERS,
                    unit: "numbers of replay",
                    key: "replay_episodes",
                    related_key: "episodes",
                });
                let critic_units = networks.critic_hidden.iter().sum::<usize>();
                let per_critic = critics.iter().map(|Stack { networks, architecture, .. }| {
                    networks
                        * (architecture.inputs
                            + critic_units
                            + OUTPUT_COPIES * architecture.outputs)
                });
                let per_slot =
                    agents * (env_spec.observation() + hidden_units) + per_critic.sum::<usize>();
                let activations = per_slot as f64 * keys.batch_slots as f64;
                let row_visits = (keys.batch_slots * agents) as f64 * keys.steps_per_update as f64;
                checks.push(activations_check(activations, "batch_slots"));
                checks.push(row_visits_check(row_visits, "steps_per_update", "batch_slots"));
                let earlier_rows = earlier_slots(learning, env_spec.slots) * agents as f64;
                let earlier_visits = earlier_rows * keys.steps_per_update as f64;
                for (size, limit, unit) in [
                    (earlier_rows * hidden_units as f64, MAX_ACTIVATIONS, "activations a step"),
                    (earlier_visits, MAX_ROW_VISITS, "rows an update"),
                ] {
                    let related_key = "sequence_length";
                    checks.push(SizeCheck { size, limit, unit, key: "batch_slots", related_key });
                }
            }
        }
        checks
    }
}
