//! One group's decisions in a batch from replay, as rows for the group's networks.

use std::collections::BTreeMap;

use brink_nn::{Array, Backend, Ensemble, Var};

use super::rows::{Field, RowId};
use super::{ReplayBatch, Transition};
use crate::distribution::{ActionDistribution, Actions, HeadActions};
use crate::method::ReplayKeys;
use crate::packing::{PackedSequences, Sequence, sequence_inputs};
use crate::{ActorLayout, HeadColumns};

/// A row for each of a group's active agents in each transition, in equal blocks for the group's
/// networks. Methods that return an array give zeros where a row pads a short block.
pub struct ReplayDecisions<'a, B: Backend> {
    batch: &'a ReplayBatch<'a, B>,
    pub group: usize,
    layout: &'a ActorLayout,
    rows: Vec<Option<Row<'a>>>,
    count: usize,
}

#[derive(Clone, Copy)]
struct Row<'a> {
    id: RowId<'a>,
    /// Its index in `[transitions, the group's agents]`.
    joint_index: usize,
}

/// What follows each decision, up to the agent's next. The idle slots between count toward the first.
pub struct Successors<'a, B: Backend> {
    /// The discounted sum of the rewards over those slots, in the unit of the values.
    pub rewards: Array<B>,
    /// The factor on the next decision's value, which is 0 if the agent's life has terminated.
    pub discounts: Array<B>,
    pub decisions: ReplayDecisions<'a, B>,
}

impl<'a, B: Backend> ReplayDecisions<'a, B> {
    pub(super) fn new(batch: &'a ReplayBatch<'a, B>, group: usize) -> Self {
        let layout = &batch.update.layout.actors[group];
        let members = batch.update.job.env_spec.members(group);
        let capacity = batch.transitions.len() * members.len() / layout.networks;
        let mut blocks: Vec<_> =
            (0..layout.networks).map(|_| Vec::with_capacity(capacity)).collect();
        for (index, &transition) in batch.transitions.iter().enumerate() {
            for (member, agent) in members.clone().enumerate() {
                if transition.is_active(agent) {
                    let joint_index = index * members.len() + member;
                    let row = Row { id: RowId { transition, agent }, joint_index };
                    blocks[layout.network_of(member)].push(Some(row));
                }
            }
        }
        let count = blocks.iter().map(Vec::len).sum();
        let block_rows = blocks.iter().map(Vec::len).fold(1, usize::max);
        blocks.iter_mut().for_each(|block| block.resize(block_rows, None));
        let rows = if blocks.len() == 1 { blocks.remove(0) } else { blocks.concat() };
        Self { batch, group, layout, rows, count }
    }

    pub fn keys(&self) -> &'a ReplayKeys {
        self.batch.keys()
    }

    /// Counts the numbers that the networks output for all decisions.
    pub fn output_count(&self) -> usize {
        self.count * self.layout.architecture.outputs
    }

    /// Runs the group's networks as one node of a loss. The outputs of a row that pads mean nothing.
    pub fn forward<'n>(&self, networks: &'n mut Ensemble<B>) -> Var<'n, B> {
        let (inputs, sources) = self.inputs(networks);
        self.pick_outputs(networks.forward(inputs), sources)
    }

    /// Does the same as [`Self::forward`], without a gradient.
    pub fn predict(&self, networks: &Ensemble<B>) -> Array<B> {
        let (inputs, sources) = self.inputs(networks);
        self.pick_outputs(networks.predict(&inputs).into(), sources).into_value()
    }

    /// Returns the distribution that the networks' outputs describe, under the action masks.
    pub fn policy<'n>(&self, outputs: &Var<'n, B>) -> ActionDistribution<'n, B> {
        let mask_width = self.batch.update.job.env_spec.groups[self.group].mask();
        let masks = (mask_width > 0).then(|| self.gather(Field::Mask, mask_width));
        ActionDistribution::new(self.layout, outputs, masks.as_ref())
    }

    /// Returns the actions that were executed, with continuous ones clamped to [−1, 1].
    pub fn actions(&self) -> Actions<B> {
        let encoded = self.gather(Field::Action, self.layout.action_outputs());
        let stride = self.batch.update.job.env_spec.action();
        let head = |HeadColumns { head, output, .. }: HeadColumns| {
            let is_used = |id: RowId<'a>| {
                f32::from(head.is_used(id.row_in(&id.transition.trajectory.actions, stride)))
            };
            let is_used = head.used_when.map(|_| self.column(is_used));
            HeadActions { values: encoded.columns(output), is_used }
        };
        Actions { heads: self.layout.head_columns().into_iter().map(head).collect() }
    }

    pub fn column(&self, value: impl Fn(RowId<'a>) -> f32) -> Array<B> {
        let values = self.rows.iter().map(|row| row.map_or(0.0, |row| value(row.id)));
        self.batch.update.backend.upload(values.collect(), 1)
    }

    /// Returns each row's weight in a mean over the decisions.
    pub fn weights(&self) -> Array<B> {
        self.column(|_| 1.0 / self.count as f32)
    }

    /// Turns `[rows, width]` into `[transitions, the group's agents · width]`, with zeros for the
    /// idle.
    pub fn join<'n>(&self, actions: &Var<'n, B>) -> Var<'n, B> {
        let agents = self.batch.update.job.env_spec.groups[self.group].agents;
        let mut sources = vec![None; self.batch.transitions.len() * agents];
        for (row, index) in self.rows.iter().zip(0..) {
            if let Some(row) = row {
                sources[row.joint_index] = Some(index);
            }
        }
        let joint = actions.gather_distinct(self.batch.update.backend, &sources);
        joint.reshape(agents * actions.value().column_count())
    }

    pub fn successors(&self) -> Successors<'a, B> {
        let ReplayKeys { gamma, reward_scale, .. } = *self.keys();
        let reward_kind = self.batch.update.learning.signals.reward;
        let scale = self.batch.update.statistics.value_scale(self.group);
        let mut rewards = vec![0.0; self.rows.len()];
        let mut discounts = rewards.clone();
        let mut rows = self.rows.clone();
        for (index, row) in rows.iter_mut().enumerate() {
            let Some(Row { id: RowId { transition, agent }, .. }) = row else { continue };
            let life = transition.trajectory.life(*agent);
            let mut reward = 0.0;
            let mut discount = 1.0;
            loop {
                reward +=
                    discount * reward_kind.in_slot(transition.trajectory, transition.slot)(*agent);
                discount *= gamma;
                *transition = transition.next();
                if transition.slot == life.slots.end || transition.is_active(*agent) {
                    break;
                }
            }
            let is_terminal = life.terminated && transition.slot == life.slots.end;
            let discount = if is_terminal { 0.0 } else { discount };
            rewards[index] = (reward_scale * scale.reward(reward, discount)) as f32;
            discounts[index] = discount as f32;
        }
        let backend = self.batch.update.backend;
        Successors {
            rewards: backend.upload(rewards, 1),
            discounts: backend.upload(discounts, 1),
            decisions: Self { rows, ..*self },
        }
    }

    /// Returns the networks' inputs and, if those are sequences, the step that each row is.
    fn inputs(&self, networks: &Ensemble<B>) -> (Array<B>, Option<Vec<Option<u32>>>) {
        if !networks.architecture().is_recurrent {
            return (self.encode(self.rows.iter().map(|row| row.map(|row| row.id))), None);
        }
        // An agent's rows in one window are consecutive decisions of its own.
        let mut rows_by_sequence = BTreeMap::<_, Vec<_>>::new();
        for (index, row) in self.rows.iter().enumerate() {
            if let Some(Row { id, .. }) = *row {
                rows_by_sequence
                    .entry((id.transition.window, id.agent))
                    .or_default()
                    .push((index, id));
            }
        }
        let first_agent = self.batch.update.job.env_spec.members(self.group).start;
        let mut sequences = Vec::new();
        let mut prefixes = Vec::new();
        for rows in rows_by_sequence.values() {
            let RowId { transition, agent } = rows[0].1;
            let network = self.layout.network_of(agent - first_agent);
            let earlier = (0..transition.slot).map(|slot| Transition { slot, ..transition });
            let earlier = earlier.filter(|transition| transition.is_active(agent));
            let steps = earlier.map(|transition| RowId { transition, agent }).collect();
            prefixes.push(Sequence { network, steps });
            sequences.push(Sequence { network, steps: rows.iter().map(|&(_, id)| id).collect() });
        }

        // Each sequence begins in the state that these weights reach over the decisions before it.
        let backend = self.batch.update.backend;
        let prefixes = PackedSequences::new(self.layout.networks, &prefixes);
        let states = prefixes.states(backend, networks, self.encode(prefixes.rows.iter().copied()));
        let sequences = PackedSequences::new(self.layout.networks, &sequences);
        let mut sources = vec![None; self.rows.len()];
        for (sequence, rows) in rows_by_sequence.values().enumerate() {
            for (step, &(index, _)) in rows.iter().enumerate() {
                sources[index] = Some(sequences.row(sequence, step));
            }
        }
        let steps = self.encode(sequences.rows.iter().copied());
        (sequence_inputs(&prefixes.final_states(backend, states), steps), Some(sources))
    }

    fn pick_outputs<'n>(
        &self,
        outputs: Var<'n, B>,
        sources: Option<Vec<Option<u32>>>,
    ) -> Var<'n, B> {
        let Some(sources) = sources else { return outputs };
        let by_step = outputs.reshape(self.layout.architecture.width());
        by_step.gather_distinct(self.batch.update.backend, &sources)
    }

    fn encode(&self, ids: impl ExactSizeIterator<Item = Option<RowId<'a>>> + Clone) -> Array<B> {
        let update = self.batch.update;
        let width = self.layout.observation_width();
        let observations =
            update.replay_rows.gather(Field::Observation, ids.len(), ids.clone(), width);
        let first_agent = update.job.env_spec.members(self.group).start;
        let members = ids.map(|id| id.map_or(0, |id| id.agent - first_agent));
        update.encoder(self.group).encode_all(update.backend, observations, members)
    }

    fn gather(&self, field: Field, width: usize) -> Array<B> {
        let ids = self.rows.iter().map(|row| row.map(|row| row.id));
        self.batch.update.replay_rows.gather(field, self.rows.len(), ids, width)
    }
}
