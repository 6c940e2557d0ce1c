//! What one group's actors train on in an on-policy update.

use brink_nn::{Array, Backend, Var};

use super::{Batch, CriticBatch, Decision, Decisions, History, Minibatch, RowsBySlot};
use crate::distribution::{ActionDistribution, Actions};
use crate::{ActorLayout, Update};

/// Arrays with a row for each of a group's [`Decisions`]. Methods that take a minibatch return its
/// rows alone.
pub struct ActorBatch<'a, B: Backend> {
    backend: &'a B,
    group: usize,
    layout: &'a ActorLayout,
    decisions: Decisions<'a>,
    observations: Array<B>,
    masks: Option<Array<B>>,
    actions: Actions<B>,
    old_log_probs: Array<B>,
    teacher_actions: Option<Actions<B>>,
    rows: RowsBySlot,
}

impl<'a, B: Backend> ActorBatch<'a, B> {
    /// Returns a batch for each group.
    pub fn all(update: &Update<'a, B>) -> Vec<Self> {
        (0..update.layout.actors.len()).map(|group| Self::new(update, group)).collect()
    }

    fn new(update: &Update<'a, B>, group: usize) -> Self {
        let backend = update.backend;
        let env_spec = &update.job.env_spec;
        let layout = &update.layout.actors[group];
        let decisions = Decisions::new(update.trajectories, env_spec, group);
        let inputs = layout.architecture.inputs;
        let encoder = update.encoder(group);
        let first_agent = env_spec.members(group).start;
        let observations = decisions.table(inputs, |decision, row| {
            encoder.encode(decision.observation(), decision.agent() - first_agent, row);
        });
        let mask_width = env_spec.groups[group].mask();
        let masks = (mask_width > 0).then(|| {
            let masks = decisions.table(mask_width, |decision, row| {
                row.iter_mut().zip(decision.action_mask()).for_each(|(x, &flag)| *x = flag.into());
            });
            backend.upload(masks, mask_width)
        });
        let teacher_actions = decisions.is_guided().then(|| {
            let mut actions = decisions.actions(backend, layout, Decision::teacher_action);
            // No head counts in a slot in which the master was not asked.
            let gate = decisions.column(|it| f32::from(it.teacher_action().is_some()));
            let gate = backend.upload(gate, 1);
            for head in &mut actions.heads {
                head.is_used.get_or_insert_with(|| gate.clone());
            }
            actions
        });
        Self {
            backend,
            group,
            layout,
            observations: backend.upload(observations, inputs),
            masks,
            actions: decisions.actions(backend, layout, |it| Some(it.action())),
            old_log_probs: backend.upload(decisions.column(Decision::log_prob), 1),
            teacher_actions,
            rows: decisions.rows_by_slot(layout),
            decisions,
        }
    }

    pub fn decisions(&self) -> &Decisions<'a> {
        &self.decisions
    }

    /// Makes a column of the batch, with a value for each decision.
    pub fn column(&self, value: impl Fn(Decision<'_>) -> f32 + Sync) -> Array<B> {
        self.backend.upload(self.decisions.column(value), 1)
    }

    /// Makes the column of each decision's advantage.
    pub fn advantages(&self, critic_batches: &[CriticBatch<B>]) -> Array<B> {
        // A central critic's one batch serves every group.
        let batch = &critic_batches[self.group.min(critic_batches.len() - 1)];
        let sequences = &batch.sequences;
        let rows = self.decisions.column(|it| sequences.row(it.episode(), it.slot(), it.agent()));
        batch.advantages.gather(&self.backend.upload_indices(rows), 0..self.decisions.row_count())
    }

    /// Returns the distribution that the actors' outputs describe, under the action masks.
    pub fn policy<'n>(
        &self,
        minibatch: &Minibatch<'_, B>,
        outputs: &Var<'n, B>,
    ) -> ActionDistribution<'n, B> {
        let masks = self.masks.as_ref().map(|masks| minibatch.gather(masks));
        ActionDistribution::new(self.layout, outputs, masks.as_ref())
    }

    /// Returns the actions that were executed.
    pub fn actions(&self, minibatch: &Minibatch<'_, B>) -> Actions<B> {
        self.actions.map(|array| minibatch.gather(array))
    }

    /// Returns the executed actions' log-probabilities under the policy that played.
    pub fn old_log_probs(&self, minibatch: &Minibatch<'_, B>) -> Array<B> {
        minibatch.gather(&self.old_log_probs)
    }

    /// Returns the master's actions, unless it was never asked in this update.
    pub fn teacher_actions(&self, minibatch: &Minibatch<'_, B>) -> Option<Actions<B>> {
        self.teacher_actions.as_ref().map(|actions| actions.map(|array| minibatch.gather(array)))
    }
}

impl<B: Backend> Batch<B> for ActorBatch<'_, B> {
    fn inputs(&self) -> &Array<B> {
        &self.observations
    }

    fn rows(&self) -> &RowsBySlot {
        &self.rows
    }

    fn histories(&self) -> Vec<History> {
        self.decisions.histories(self.layout)
    }
}
