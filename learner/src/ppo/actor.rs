//! The actor's batch and its loss.

use brink_common::{Guidance, PolicyLayout};
use brink_nn::{Array, Backend};

use super::critic::Streams;
use super::heads::{Choices, ChoicesBuilder, Distributions, Pulls};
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
        let (inputs, places) = (layout.architecture.inputs, layout.places());
        let width = places.last().map_or(0, |place| place.action.end);
        let is_guided = streams.paths.iter().any(|path| !path.teacher_actions.is_empty());
        let decisions =
            streams.paths.iter().flat_map(|path| &path.active).filter(|&&is| is).count();
        let (mut executed, mut taught) =
            (ChoicesBuilder::new(&places), ChoicesBuilder::new(&places));
        let mut observations = Vec::with_capacity(decisions * inputs);
        let (mut old, mut gates, mut stream_rows) = (Vec::new(), Vec::new(), Vec::new());
        let mut rows = RowsBySlot::new(layout.networks);
        let mut add = |seen: &[f32], action: &[f32], lesson: Option<&[f32]>, log_p, stream_row| {
            observations.extend_from_slice(seen);
            executed.push(action);
            old.push(log_p);
            stream_rows.push(stream_row as u32);
            if is_guided {
                gates.push(f32::from(lesson.is_some()));
                taught.push(lesson.unwrap_or(action));
            }
            old.len() - 1
        };
        // Row 0 pads short minibatches with a share of 0, so it must exist even if nobody decided.
        add(&vec![0.0; inputs], &vec![0.0; width], None, 0.0, 0);
        for (episode, path) in streams.paths.iter().enumerate() {
            let mut lessons = path.teacher_actions.chunks_exact(path.agents * width);
            for (slot, guidance) in path.guidance.iter().enumerate() {
                let lesson = (*guidance != Guidance::NotAsked).then(|| lessons.next()).flatten();
                for agent in
                    (0..path.agents).filter(|agent| path.active[slot * path.agents + agent])
                {
                    let at = slot * path.agents + agent;
                    let row = add(
                        &path.observations[at * inputs..][..inputs],
                        &path.actions[at * width..][..width],
                        lesson.map(|lesson| &lesson[agent * width..][..width]),
                        path.log_probabilities[at],
                        streams.row(episode, slot, agent),
                    );
                    rows.add(layout.network_of(agent), row);
                }
                rows.end_slot();
            }
        }
        Self {
            len: old.len(),
            observations: backend.upload(observations, inputs),
            executed: executed.upload(backend),
            old_log_probabilities: backend.upload(old, 1),
            teacher: is_guided.then(|| (backend.upload(gates, 1), taught.upload(backend))),
            stream_rows: backend.upload_indices(stream_rows),
            rows,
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
