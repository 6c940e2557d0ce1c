//! HAPPO's sequential update (Kuba et al. 2022). The losses and the critic are PPO's.
//!
//! The actors take turns in a random order. Each weighs its advantages by the product of the
//! probability ratios of those before it, so it improves on their new policies and not their old.
//!
//! That product has a mean of 1 in expectation. On the very samples that the ratios were raised on,
//! it grows exponentially with the number of agents, so it is divided by its mean.

use brink_common::Halt;
use brink_nn::{Adam, Array, Backend, Ensemble, Var};

use crate::Update;
use crate::on_policy::{ActorBatch, Decision, Loss, Minibatch, Minibatches, TrainingRows};

/// Does what [`Minibatches::minimise`] does, one network after another. `loss_fn` is also given
/// the weighted advantages of the network's group.
pub(super) fn minimise_in_turn<'a, B: Backend>(
    update: &Update<'a, B>,
    minibatches: &Minibatches<'a, B>,
    actors: &mut [Ensemble<B>],
    batches: &'a [ActorBatch<'a, B>],
    advantages: &[Array<B>],
    adam: Adam,
    loss_fn: impl Fn(usize, &Minibatch<'_, B>, Var<'static, B>, &Array<B>) -> Loss<B> + Sync,
) -> Result<Vec<f64>, Halt> {
    let backend = update.backend;
    let steps = minibatches.adam_steps(adam);
    let training_rows = |(stack, batch)| TrainingRows::new(update, stack, batch);
    let rows: Vec<_> = actors.iter().zip(batches).map(training_rows).collect();

    // Slots are numbered through all episodes, and every agent's ratio in one counts for the rest.
    let mut first_slots = vec![0];
    for (episode, trajectory) in update.trajectories.iter().enumerate() {
        first_slots.push(first_slots[episode] + trajectory.slots);
    }
    let slot_of = |it: Decision<'_>| (first_slots[it.episode()] + it.slot()) as u32;
    let slots: Vec<_> = batches.iter().map(|it| it.decisions().column(slot_of)).collect();
    let slot_indices: Vec<_> = slots.iter().map(|it| backend.upload_indices(it.clone())).collect();
    let mut log_factors = vec![0.0; first_slots[update.trajectories.len()]];

    let networks_of = |group: usize| (0..actors[group].networks()).map(move |it| (group, it));
    let mut order: Vec<_> = (0..actors.len()).flat_map(networks_of).collect();
    minibatches.rng.clone().shuffle(&mut order);
    let mut totals = Vec::new();
    for &(group, network) in &order {
        let batch = &batches[group];
        // The exponentials of a log-softmax have a sum of 1, and cannot overflow.
        let slot_count = log_factors.len();
        let shares = backend.upload(log_factors.clone(), slot_count).log_softmax().exp();
        let factors = (shares * slot_count as f32).reshape(1);
        let factors = factors.gather(&slot_indices[group], 0..slots[group].len());
        let weighted = factors * &advantages[group];
        let shard = &mut actors[group].shards[network..=network];
        totals.push(minibatches.train(shard, &rows[group], &steps, |minibatch, outputs| {
            loss_fn(group, minibatch, outputs, &weighted)
        })?);

        let log_ratios = minibatches.evaluate(&shard[0], &rows[group], |all, outputs| {
            let log_probs = batch.policy(all, &outputs).log_prob(&batch.actions(all));
            log_probs.into_value() - &batch.old_log_probs(all)
        });
        for (row, log_ratio) in log_ratios {
            log_factors[slots[group][row] as usize] += log_ratio;
        }
    }
    Ok(minibatches.mean_metrics(totals, order.len()))
}
