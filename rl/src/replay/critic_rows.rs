//! The rows of critics that value a state and all agents' actions.

use brink_common::EnvSpec;
use brink_nn::{Array, Backend, Var};

use super::{ReplayBatch, Transition, minimise_td_error};
use crate::method::{Learning, Reward};
use crate::{CriticLayout, Model, Update};

/// A block of rows for each critic, with a row for each of a batch's transitions. One critic values
/// the team's reward, or else each agent has one for its own.
pub struct CriticRows<'a, B: Backend> {
    batch: &'a ReplayBatch<'a, B>,
    /// This has the group of each critic's agent.
    groups: Vec<usize>,
}

/// One critic's transition, which lies within the life that the critic values.
#[derive(Clone, Copy)]
struct CriticRow<'a> {
    transition: Transition<'a>,
    critic: usize,
    /// The factor on the next value, which is 0 if the life terminates here.
    discount: f64,
}

/// Counts the critics that the key `reward` calls for.
fn critic_count(env_spec: &EnvSpec, learning: &Learning) -> usize {
    if learning.signals.reward == Reward::Team { 1 } else { env_spec.agents() }
}

/// Describes a stack of critics that see the state and every agent's encoded action.
pub fn joint_critic(name: &str, env_spec: &EnvSpec, learning: &Learning) -> CriticLayout {
    let actors = learning.policy_layout(env_spec).actors;
    let groups = env_spec.groups.iter().zip(&actors);
    let actions: usize = groups.map(|(group, actor)| group.agents * actor.action_outputs()).sum();
    CriticLayout {
        name: name.to_string(),
        inputs: env_spec.state + actions,
        outputs: 1,
        networks: critic_count(env_spec, learning),
        is_recurrent: false,
    }
}

impl<'a, B: Backend> CriticRows<'a, B> {
    pub fn new(batch: &'a ReplayBatch<'a, B>) -> Self {
        let env_spec = &batch.update.job.env_spec;
        let critics = critic_count(env_spec, batch.update.learning);
        Self { batch, groups: env_spec.agent_groups().take(critics).collect() }
    }

    pub fn critics(&self) -> usize {
        self.groups.len()
    }

    /// Gives each critic the same rows.
    pub fn repeat<'n>(&self, rows: Var<'n, B>) -> Var<'n, B> {
        if self.critics() == 1 {
            return rows;
        }
        let columns = rows.value().column_count();
        let flat = rows.reshape(rows.value().row_count() * columns);
        Var::concat(&vec![flat; self.critics()]).reshape(columns)
    }

    /// Returns each row's weight in its critic's mean.
    pub fn weights(&self) -> Array<B> {
        self.column(|_| 1.0 / self.batch.transitions.len() as f64)
    }

    /// Returns the rewards in the unit of the values.
    pub fn rewards(&self) -> Array<B> {
        let update = self.batch.update;
        self.column(|CriticRow { transition, critic, discount }| {
            let Transition { trajectory, slot, .. } = transition;
            let reward = update.learning.signals.reward.in_slot(trajectory, slot)(critic);
            let scale = update.statistics.value_scale(self.groups[critic]);
            self.batch.keys().reward_scale * scale.reward(reward, discount)
        })
    }

    pub fn discounts(&self) -> Array<B> {
        self.column(|row| row.discount)
    }

    /// Returns the critics' inputs for the actions that were executed in `states`.
    pub fn executed_inputs(&self, states: &Array<B>) -> Array<B> {
        self.repeat(Array::concat([states, &self.batch.joint_actions()]).into()).into_value()
    }

    /// Takes one step of every stack of critics toward `targets`, and returns the first's metrics.
    pub fn train(&self, model: &mut Model<B>, inputs: &Array<B>, targets: &Array<B>) -> Array<B> {
        let Update { backend, learning, .. } = self.batch.update;
        let keys = &learning.networks;
        let step = keys.adam(keys.critic_learning_rate).step(model.steps);
        let weights = self.weights();
        let mut metrics = backend.map(model.critics.iter_mut().collect(), |critic| {
            let metrics = minimise_td_error(*backend, critic.forward(inputs), targets, &weights);
            critic.step(step);
            metrics
        });
        metrics.swap_remove(0) * (self.critics() as f32).recip()
    }

    /// Returns the least of the target critics' values. `parts` are the states, and then each group's
    /// joint action.
    pub fn least_target_values(&self, model: &Model<B>, parts: &[Var<'_, B>]) -> Array<B> {
        let inputs = self.repeat(Var::concat(parts));
        let values = model.target_critics.iter().map(|critic| critic.predict(inputs.value()));
        values.reduce(|least, values| least.min(&values)).expect("there is a critic")
    }

    /// Turns `[transitions, agents]` into a column, as the agents' rewards are: each critic has its
    /// agent's number, or the team's critic has their mean.
    pub fn per_critic(&self, by_agent: &Array<B>) -> Array<B> {
        let agents = by_agent.column_count();
        if self.critics() == 1 {
            return by_agent.row_sums() * (agents as f32).recip();
        }
        Array::concat_rows((0..agents).map(|agent| by_agent.columns(agent..agent + 1)).collect())
    }

    /// Takes inputs that hold new actions after the state, and gives each critic those of the agents
    /// that it serves, beside the other agents' `executed` actions.
    pub fn with_own_actions<'n>(&self, inputs: Var<'n, B>, executed: Array<B>) -> Var<'n, B> {
        if self.critics() == 1 {
            return inputs;
        }
        let update = self.batch.update;
        let columns = inputs.value().column_count();
        let mut is_own = vec![0.0; self.critics() * columns];
        let mut start = update.job.env_spec.state;
        for (row, &group) in is_own.chunks_exact_mut(columns).zip(&self.groups) {
            let width = update.layout.actors[group].action_outputs();
            row[start..start + width].fill(1.0);
            start += width;
        }
        let block_rows = self.batch.transitions.len();
        let rows = self.critics() * block_rows;
        let critics = (0..rows).map(|row| (row / block_rows) as u32).collect();
        let critics = update.backend.upload_indices(critics);
        let is_own = update.backend.upload(is_own, columns).gather(&critics, 0..rows);
        let is_other = is_own.clone().affine(-1.0, 1.0);
        self.repeat(inputs) * is_own + executed * &is_other
    }

    /// Makes a column that is 0 outside the life that a critic values.
    fn column(&self, value: impl Fn(CriticRow<'a>) -> f64) -> Array<B> {
        let reward = self.batch.update.learning.signals.reward;
        let mut values = Vec::with_capacity(self.critics() * self.batch.transitions.len());
        for critic in 0..self.critics() {
            values.extend(self.batch.transitions.iter().map(|&transition| {
                let Transition { trajectory, slot, .. } = transition;
                let life = reward.life(trajectory, critic);
                if critic >= trajectory.agents || !life.slots.contains(&slot) {
                    return 0.0;
                }
                let is_terminal = life.terminated && slot + 1 == life.slots.end;
                let discount = if is_terminal { 0.0 } else { self.batch.keys().gamma };
                value(CriticRow { transition, critic, discount }) as f32
            }));
        }
        self.batch.update.backend.upload(values, 1)
    }
}
