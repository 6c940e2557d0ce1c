//! The actor's batch and its loss.

use brink_nn::{Array, Backend};
use brink_rl::PolicyLayout;

use super::critic::Streams;
use super::decisions::{Decision, Decisions};
use super::heads::{Choices, Distributions, Pulls};
use super::minibatches::{Loss, Minibatch, RowsBySlot};

/// Keeps the ratio finite when the master executes an action that the policy found very unlikely.
const LOG_RATIO_LIMIT: f32 = 20.0;

/// A row for each decision: idle agents have none.
pub(super) struct ActorBatch<B: Backend> {
    pub len: usize,
    observations: Array<B>,
    executed: Choices<B>,
    old_log_probabilities: Array<B>,
    /// The gate z and the master's choices, if it was asked at all.
    teacher: Option<(Array<B>, Choices<B>)>,
    /// Each decision's row in the critic's batch.
    pub stream_rows: B::Indices,
    pub rows: RowsBySlot,
}

impl<B: Backend> ActorBatch<B> {
    pub fn new(backend: &B, layout: &PolicyLayout, streams: &Streams<'_>) -> Self {
        let inputs = layout.architecture.inputs;
        let places = layout.places();
        let decisions = Decisions::new(streams.paths, layout);
        let observations =
            decisions.table(inputs, |decision, row| row.copy_from_slice(decision.observation()));
        let teacher = decisions.is_guided().then(|| {
            let gates = decisions.column(|decision| f32::from(decision.teacher_action().is_some()));
            let choices = Choices::new(backend, &places, &decisions, |decision| {
                decision.teacher_action().unwrap_or_else(|| decision.action())
            });
            (backend.upload(gates, 1), choices)
        });
        let stream_rows = decisions.column(|decision| {
            streams.row(decision.episode(), decision.slot(), decision.agent()) as u32
        });
        Self {
            len: decisions.len(),
            observations: backend.upload(observations, inputs),
            executed: Choices::new(backend, &places, &decisions, Decision::action),
            old_log_probabilities: backend.upload(decisions.column(Decision::log_probability), 1),
            teacher,
            stream_rows: backend.upload_indices(stream_rows),
            rows: decisions.rows_by_slot(layout),
        }
    }
}

/// The mean over decisions of −min(ρ·Â, clip(ρ)·Â) + z·λ_BC·cloning − λ_H·entropy.
pub(super) struct ActorLoss<'a, B: Backend> {
    pub batch: &'a ActorBatch<B>,
    pub advantages: Array<B>,
    pub clip: f32,
    pub entropy_weight: f32,
    pub cloning_weight: f32,
}

impl<B: Backend> Loss<B> for ActorLoss<'_, B> {
    fn inputs(&self) -> &Array<B> {
        &self.batch.observations
    }

    fn gradient(
        &self,
        minibatch: &Minibatch<'_, B>,
        outputs: Array<B>,
        with_figures: bool,
    ) -> (Array<B>, Option<Vec<Array<B>>>) {
        let (batch, shares) = (self.batch, &minibatch.shares);
        let policy = Distributions::new(&outputs, batch.executed.of(minibatch));
        let advantages = minibatch.of(&self.advantages);

        // ρ = π(a | o) / π_old(a | o)
        let unlimited = policy.log_probability() - &minibatch.of(&batch.old_log_probabilities);
        let log_ratio = unlimited.clone().clamp(-LOG_RATIO_LIMIT, LOG_RATIO_LIMIT);
        let ratio = log_ratio.clone().exp();
        let clipped_ratio = ratio.clone().clamp(1.0 - self.clip, 1.0 + self.clip);
        let surrogate = ratio.clone() * &advantages;
        let clipped = clipped_ratio.clone() * &advantages;

        // ∂(ρ·Â)/∂log π = ρ·Â, wherever neither the clip nor the limit holds it.
        let is_free = surrogate.clone().at_most(&clipped) * &unlimited.at_most(&log_ratio);
        let lesson = (batch.teacher.as_ref())
            .map(|(gates, choices)| (minibatch.of(gates), choices.of(minibatch)));
        let by_outputs = policy.gradient(&Pulls {
            by_log_probability: is_free * &surrogate * shares * -1.0,
            by_entropy: shares.clone() * -self.entropy_weight,
            by_cloning: (lesson.as_ref())
                .map(|(gates, choices)| (gates.clone() * shares * self.cloning_weight, choices)),
        });

        let figures = with_figures.then(|| {
            let cloning = match lesson {
                Some((gates, choices)) => policy.cloning_loss(&choices) * &gates,
                None => shares.clone() * 0.0,
            };
            // The estimator (ρ − 1) − log ρ, which is never negative.
            let divergence = ratio.clone().affine(1.0, -1.0) - &log_ratio;
            let is_unclipped =
                ratio.clone().at_most(&clipped_ratio) * &clipped_ratio.at_most(&ratio);
            let policy_loss = surrogate.min(&clipped) * -1.0;
            vec![policy_loss, cloning, policy.entropy(), divergence, is_unclipped.affine(-1.0, 1.0)]
        });
        (by_outputs, figures)
    }
}
