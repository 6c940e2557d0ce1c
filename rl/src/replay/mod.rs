//! What off-policy algorithms build on: the replay buffer, batches from it, and the loop of
//! gradient steps.

mod batch;
mod buffer;
mod critic_rows;
mod decisions;
mod rows;

use brink_common::Halt;
use brink_common::random::Rng;
use brink_nn::{Array, Backend, Var};

use crate::{Model, Update};
pub use batch::{ReplayBatch, Transition};
pub use buffer::ReplayBuffer;
pub use critic_rows::{CriticRows, joint_critic};
pub use decisions::{ReplayDecisions, Successors};
pub(crate) use rows::ReplayRows;
pub use rows::RowId;

/// The names of the metrics that [`minimise_td_error`] returns.
pub const TD_METRICS: &[&str] = &["td_loss", "q_value"];

/// Calls `step` on `steps_per_update` batches, counting each in the model's steps first. It returns
/// the means of the metrics, of which `step` gives one row.
pub fn gradient_steps<B: Backend>(
    model: &mut Model<B>,
    update: &Update<'_, B>,
    mut step: impl FnMut(&mut Model<B>, &ReplayBatch<'_, B>, &mut Rng) -> Array<B>,
) -> Result<Vec<f64>, Halt> {
    let keys = update.learning.replay.as_ref().expect("the algorithm's needs include replay");
    let rng = &mut update.rng();
    let mut totals: Option<Array<B>> = None;
    for _ in 0..keys.steps_per_update {
        if update.stop.is_overdue() {
            return Err(Halt::Stopped);
        }
        model.steps += 1;
        let batch = ReplayBatch::sample(update, keys, rng);
        let metrics = step(model, &batch, rng);
        totals = Some(totals.iter().fold(metrics, |metrics, totals| metrics + totals));
    }
    let totals = totals.map(|totals| totals.download()).unwrap_or_default();
    Ok(totals.into_iter().map(|total| f64::from(total) / keys.steps_per_update as f64).collect())
}

/// Averages rows of metrics, of which there is at least one.
pub(crate) fn mean_metrics<B: Backend>(rows: Vec<Array<B>>) -> Array<B> {
    let weight = 1.0 / rows.len() as f32;
    rows.into_iter().reduce(|sum, row| sum + &row).expect("there is a row") * weight
}

/// Runs the backward pass of the mean of (Q − y)², and returns that loss and the mean of Q.
pub fn minimise_td_error<B: Backend>(
    backend: &B,
    q_values: Var<'_, B>,
    targets: &Array<B>,
    weights: &Array<B>,
) -> Array<B> {
    let mean_q_value = (q_values.detach() * weights).sum();
    let loss = (q_values - targets).square().weighted_sum(weights);
    let metrics = Array::concat([loss.value(), &mean_q_value]);
    loss.backward(backend);
    metrics
}
