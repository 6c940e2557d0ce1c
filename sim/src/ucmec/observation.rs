//! What the users and the central critic see: this slot's tasks and the last slot's outcome.

use super::keys::UcmecKeys;
use super::pricing::Pricer;
use super::world::{BITS_PER_KB, World};
use crate::environment::{Stance, View};
use crate::legend::{Curve, Input};
use crate::sight::{CriticState, Observation, pool};
use crate::units::{encode, ratio};

/// A user's task size, its cycles a bit, and the user's last delay.
const SCALARS: usize = 3;

/// An action as one-hot choice, then one-hot level.
fn one_hot_width(keys: &UcmecKeys) -> usize {
    1 + keys.cpus() + keys.power_levels.len()
}

/// Whether a row goes on, after the user's own numbers, with the others' last actions and the last
/// mean delay. A full observation does without, so that it fits any number of users.
fn sees_others(keys: &UcmecKeys, stance: Stance) -> bool {
    stance == Stance::Cooperative && keys.observation == Observation::Paper
}

fn action_inputs(keys: &UcmecKeys, whose: &str) -> Vec<Input> {
    let choices = (0..=keys.cpus()).map(|choice| format!("{whose}last_choice_is_{choice}"));
    let levels = (0..keys.power_levels.len()).map(|level| format!("{whose}last_level_is_{level}"));
    choices.chain(levels).map(|name| Input::new(name, "", Curve::Linear, 1.0)).collect()
}

/// One half at the deadline, and below 1 however long the delay.
fn delay_input(keys: &UcmecKeys, name: impl Into<String>) -> Input {
    Input::new(name, "s", Curve::Squash { half: keys.deadline_s() }, 1.0)
}

/// What a user sees of itself and of the CPUs.
fn own_inputs(keys: &UcmecKeys) -> Vec<Input> {
    let over = |name, unit, [low, high]: [f64; 2]| Input {
        shift: -1.0 - low * ratio(2.0, high - low),
        ..Input::new(name, unit, Curve::Linear, ratio(2.0, high - low))
    };
    let mut inputs = vec![
        over("size_bits", "bit", keys.task_size_kb.map(|kb| kb * BITS_PER_KB)),
        over("cycles_per_bit", "cycles/bit", keys.cycles_per_bit),
        delay_input(keys, "last_delay_s"),
    ];
    inputs.extend(action_inputs(keys, ""));
    if keys.outage_share > 0.0 {
        let up = |cpu| Input::new(format!("cpu_up_{cpu}"), "", Curve::Linear, 1.0);
        inputs.extend((1..=keys.cpus()).map(up));
    }
    if keys.observation == Observation::Full {
        // `share` is how much of the deadline such a time typically takes.
        let time = |name: &str, share: f64| {
            let half = share * keys.deadline_s();
            Input::new(name, "s", Curve::Squash { half }, 5.0).around(0.5)
        };
        inputs.extend([
            time("local_time_s", 1.0),
            time("uplink_alone_s", 0.1),
            time("uplink_crowded_s", 0.2),
            Input::new("uplink_harm", "", Curve::Squash { half: 0.5 }, 3.0).around(0.5),
        ]);
        for cpu in 1..=keys.cpus() {
            inputs.extend([
                time(&format!("compute_alone_s_{cpu}"), 0.3),
                time(&format!("compute_added_s_{cpu}"), 0.5),
                time(&format!("fronthaul_alone_s_{cpu}"), 0.1),
                time(&format!("fronthaul_crowded_s_{cpu}"), 0.3),
                Input::new(format!("noise_rise_{cpu}"), "", Curve::Decibel, 0.08).around(40.0),
            ]);
        }
    }
    inputs
}

pub fn inputs(keys: &UcmecKeys, stance: Stance) -> Vec<Input> {
    let mut inputs = own_inputs(keys);
    if sees_others(keys, stance) {
        inputs.extend(
            (1..keys.users).flat_map(|other| action_inputs(keys, &format!("other_{other}_"))),
        );
        inputs.push(delay_input(keys, "last_mean_delay_s"));
    }
    inputs
}

/// Of an observation, and of the critic's state.
pub fn widths(keys: &UcmecKeys, stance: Stance) -> (usize, usize) {
    let own = own_inputs(keys).len();
    let others = (keys.users - 1) * one_hot_width(keys) + 1;
    let rows = if keys.critic_state == CriticState::All { keys.users } else { 1 };
    (if sees_others(keys, stance) { own + others } else { own }, rows * own + 1)
}

/// The last slot, ready to be observed. All zero in an episode's first slot.
#[derive(Debug)]
pub struct Recollection {
    own_inputs: Vec<Input>,
    /// `[user, one-hot action]`
    actions: Vec<f32>,
    delays: Vec<f32>,
    mean_delay: f32,
    /// By user: its choice and the root of its task's cycles.
    sent: Vec<(usize, f64)>,
    /// By choice: the sum of those roots, which a CPU broadcasts.
    loads: Vec<f64>,
}

impl Recollection {
    pub fn new(keys: &UcmecKeys) -> Self {
        Self {
            own_inputs: own_inputs(keys),
            actions: vec![0.0; keys.users * one_hot_width(keys)],
            delays: vec![0.0; keys.users],
            mean_delay: 0.0,
            sent: vec![(0, 0.0); keys.users],
            loads: vec![0.0; 1 + keys.cpus()],
        }
    }

    pub fn forget(&mut self) {
        self.actions.fill(0.0);
        self.delays.fill(0.0);
        self.mean_delay = 0.0;
        self.sent.fill((0, 0.0));
        self.loads.fill(0.0);
    }

    /// Remembers the slot that was priced last.
    pub fn remember(&mut self, world: &World, pricer: &Pricer, total_delay_s: f64) {
        let (keys, delay) = (&*world.keys, &self.own_inputs[SCALARS - 1]);
        self.mean_delay = delay.observe(total_delay_s / keys.users as f64);
        self.actions.fill(0.0);
        for (user, action) in self.actions.chunks_exact_mut(one_hot_width(keys)).enumerate() {
            action[pricer.choices[user]] = 1.0;
            action[1 + keys.cpus() + pricer.levels[user]] = f32::from(pricer.choices[user] > 0);
            self.delays[user] = delay.observe(pricer.delays[user].capped_s(keys.delay_cap_s()));
        }
        if keys.observation == Observation::Full {
            self.loads.fill(0.0);
            for ((sent, &choice), task) in
                self.sent.iter_mut().zip(&pricer.choices).zip(&world.tasks)
            {
                *sent = (choice, task.work().sqrt());
                self.loads[choice] += sent.1;
            }
        }
    }

    pub fn observe(&self, world: &World, view: View<'_>) {
        let keys = &*world.keys;
        let (one_hot, own_width) = (one_hot_width(keys), self.own_inputs.len());
        let (width, bits) =
            (view.observations.len() / keys.users, keys.task_size_kb.map(|kb| kb * BITS_PER_KB));
        for (user, row) in view.observations.chunks_exact_mut(width).enumerate() {
            let (before, rest) = self.actions.split_at(user * one_hot);
            let (action, after) = rest.split_at(one_hot);
            let ((own, others), task) = (row.split_at_mut(own_width), world.tasks[user]);
            let density = encode(task.cycles_per_bit, keys.cycles_per_bit);
            own[..SCALARS].copy_from_slice(&[encode(task.bits, bits), density, self.delays[user]]);
            own[SCALARS..][..one_hot].copy_from_slice(action);
            self.write_additions(world, user, &mut own[SCALARS + one_hot..]);
            if let Some((mean_delay, actions)) = others.split_last_mut() {
                actions[..before.len()].copy_from_slice(before);
                actions[before.len()..].copy_from_slice(after);
                *mean_delay = self.mean_delay;
            }
        }
        if let Some((mean_delay, state)) = view.state.split_last_mut() {
            *mean_delay = self.mean_delay;
            let rows = view.observations.chunks_exact(width).map(|row| &row[..own_width]);
            match keys.critic_state {
                CriticState::All => {
                    state
                        .chunks_exact_mut(own_width)
                        .zip(rows)
                        .for_each(|(to, own)| to.copy_from_slice(own));
                }
                CriticState::Pooled => pool(rows, state),
            }
        }
        view.active.iter_mut().zip(&world.tasks).for_each(|(is, task)| *is = !task.is_none());
    }

    /// What outages and the full observation add, in the order of [`own_inputs`].
    fn write_additions(&self, world: &World, user: usize, numbers: &mut [f32]) {
        let inputs = &self.own_inputs[self.own_inputs.len() - numbers.len()..];
        let mut places = numbers.iter_mut().zip(inputs);
        let mut show = |quantities: &[f64]| {
            for (&quantity, (number, input)) in quantities.iter().zip(&mut places) {
                *number = input.observe(quantity);
            }
        };
        if world.keys.outage_share > 0.0 {
            world.outages.is_up.iter().for_each(|&is_up| show(&[is_up.into()]));
        }
        let Some(quality) = world.network.qualities.get(user) else { return };
        let (task, layout) = (world.tasks[user], &world.network.layout);
        let ((last_choice, last_root), root) = (self.sent[user], task.work().sqrt());
        let [alone_s, crowded_s] = quality.uplink_bps.map(|rate| task.bits / rate);
        let local_s = task.work() / (layout.local_cpu_ghz[user] * 1e9);
        show(&[local_s, alone_s, crowded_s, quality.uplink_harm]);
        for (choice, (route, ghz)) in (1..).zip(quality.routes.iter().zip(&layout.edge_cpu_ghz)) {
            let others = self.loads[choice] - if choice == last_choice { last_root } else { 0.0 };
            let [alone_s, crowded_s] = route.fronthaul_bps.map(|rate| task.bits / rate);
            let per_root_s = root / (ghz * 1e9);
            show(&[root * per_root_s, others * per_root_s, alone_s, crowded_s, route.noise_rise]);
        }
    }
}
