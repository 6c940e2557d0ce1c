//! What the users and the central critic see: this slot's tasks and the last slot's outcome.

use super::keys::UcmecKeys;
use super::pricing::Pricer;
use super::world::{BITS_PER_KB, World};
use crate::environment::{Stance, View};
use crate::units::encode;

/// A user's task size, its cycles a bit, and the user's last delay.
const SCALARS: usize = 3;

/// An action as one-hot choice, then one-hot level.
fn one_hot_width(keys: &UcmecKeys) -> usize {
    1 + keys.cpus() + keys.power_levels.len()
}

pub fn observation_width(keys: &UcmecKeys, stance: Stance) -> usize {
    match stance {
        Stance::Independent => SCALARS + one_hot_width(keys),
        Stance::Cooperative => SCALARS + keys.users * one_hot_width(keys) + 1,
    }
}

pub fn state_width(keys: &UcmecKeys) -> usize {
    keys.users * observation_width(keys, Stance::Independent) + 1
}

/// The last slot, ready to be observed. All zero in an episode's first slot.
#[derive(Debug, Default)]
pub struct Recollection {
    /// `[user, one-hot action]`
    actions: Vec<f32>,
    delays: Vec<f32>,
    mean_delay: f32,
}

impl Recollection {
    pub fn forget(&mut self, keys: &UcmecKeys) {
        self.actions.clear();
        self.actions.resize(keys.users * one_hot_width(keys), 0.0);
        self.delays.clear();
        self.delays.resize(keys.users, 0.0);
        self.mean_delay = 0.0;
    }

    /// Remembers the slot that was priced last.
    pub fn remember(&mut self, keys: &UcmecKeys, pricer: &Pricer, total_delay_s: f64) {
        // One half at the deadline, and below 1 however long the delay.
        let (deadline_s, cap_s) = (keys.deadline_s(), keys.delay_cap_s());
        let squash = |delay_s: f64| (delay_s / (delay_s + deadline_s)) as f32;
        self.mean_delay = squash(total_delay_s / keys.users as f64);
        self.actions.fill(0.0);
        for (user, action) in self.actions.chunks_exact_mut(one_hot_width(keys)).enumerate() {
            action[pricer.choices[user]] = 1.0;
            action[1 + keys.cpus() + pricer.levels[user]] = f32::from(pricer.choices[user] > 0);
            self.delays[user] = squash(pricer.delays[user].capped_s(cap_s));
        }
    }

    pub fn observe(&self, world: &World, stance: Stance, view: View<'_>) {
        let keys = &*world.keys;
        let (one_hot, own_width) =
            (one_hot_width(keys), observation_width(keys, Stance::Independent));
        let bits = keys.task_size_kb.map(|kb| kb * BITS_PER_KB);
        let rows = view.observations.chunks_exact_mut(observation_width(keys, stance));
        let mut state_rows = view.state.chunks_exact_mut(own_width);
        for (user, (row, task)) in rows.zip(&world.tasks).enumerate() {
            let (before, rest) = self.actions.split_at(user * one_hot);
            let (action, after) = rest.split_at(one_hot);
            let (own, others) = row.split_at_mut(own_width);
            let density = encode(task.cycles_per_bit, keys.cycles_per_bit);
            own[..SCALARS].copy_from_slice(&[encode(task.bits, bits), density, self.delays[user]]);
            own[SCALARS..].copy_from_slice(action);
            if let Some((mean_delay, actions)) = others.split_last_mut() {
                actions[..before.len()].copy_from_slice(before);
                actions[before.len()..].copy_from_slice(after);
                *mean_delay = self.mean_delay;
            }
            if let Some(state_row) = state_rows.next() {
                state_row.copy_from_slice(own);
            }
        }
        state_rows.into_remainder().fill(self.mean_delay);
        view.active.fill(true);
    }
}
