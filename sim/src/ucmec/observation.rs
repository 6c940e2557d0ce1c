//! What the users and the central critic see: this slot's tasks and the last slot's outcome.

use super::delay::DelayCalculator;
use super::keys::UcmecKeys;
use super::world::{BITS_PER_KB, World};
use crate::legend::{Curve, Input};
use crate::observation::{CriticState, Observation, mean_pool};
use crate::units::{encode, ratio_or_zero};
use crate::{Stance, View};

/// The number of scalar features: a user's task size, its cycles a bit, and the user's last delay.
const SCALAR_FEATURES: usize = 3;

/// The width of an encoded action: a one-hot choice, then a one-hot power level.
fn one_hot_width(keys: &UcmecKeys) -> usize {
    1 + keys.cpus() + keys.power_levels.len()
}

/// Whether a row goes on, after the user's own numbers, with the others' last actions and the last
/// mean delay. A full observation does without, so that it fits any number of users.
fn sees_others(keys: &UcmecKeys, stance: Stance) -> bool {
    stance == Stance::Cooperative && keys.observation == Observation::Paper
}

fn action_inputs(keys: &UcmecKeys, prefix: &str) -> Vec<Input> {
    let choices = (0..=keys.cpus()).map(|choice| format!("{prefix}last_choice_is_{choice}"));
    let levels = (0..keys.power_levels.len()).map(|level| format!("{prefix}last_level_is_{level}"));
    choices.chain(levels).map(|name| Input::new(name, "", Curve::Linear, 1.0)).collect()
}

/// A feature for a delay, which is one half at the deadline and below 1 however long the delay.
fn delay_input(keys: &UcmecKeys, name: impl Into<String>) -> Input {
    Input::new(name, "s", Curve::Squash { half: keys.deadline_s() }, 1.0)
}

/// What a user sees of itself and of the CPUs.
fn own_inputs(keys: &UcmecKeys) -> Vec<Input> {
    let min_max_scaled = |name, unit, [low, high]: [f64; 2]| Input {
        shift: -1.0 - low * ratio_or_zero(2.0, high - low),
        ..Input::new(name, unit, Curve::Linear, ratio_or_zero(2.0, high - low))
    };
    let mut inputs = vec![
        min_max_scaled("size_bits", "bit", keys.task_size_kb.map(|kb| kb * BITS_PER_KB)),
        min_max_scaled("cycles_per_bit", "cycles/bit", keys.cycles_per_bit),
        delay_input(keys, "last_delay_s"),
    ];
    inputs.extend(action_inputs(keys, ""));
    if keys.outage_share > 0.0 {
        let up = |cpu| Input::new(format!("cpu_up_{cpu}"), "", Curve::Linear, 1.0);
        inputs.extend((1..=keys.cpus()).map(up));
    }
    if keys.observation == Observation::Full {
        // `fraction` is how much of the deadline such a time typically takes.
        let time = |name: &str, fraction: f64| {
            let half = fraction * keys.deadline_s();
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

pub fn observation_width(keys: &UcmecKeys, stance: Stance) -> usize {
    let own_width = own_inputs(keys).len();
    let others = (keys.users - 1) * one_hot_width(keys) + 1;
    if sees_others(keys, stance) { own_width + others } else { own_width }
}

/// The width of the critic's state: users' own features, then the last mean delay.
pub fn state_width(keys: &UcmecKeys) -> usize {
    let rows = if keys.critic_state == CriticState::All { keys.users } else { 1 };
    rows * own_inputs(keys).len() + 1
}

/// Where a user sent its task, and the square root of that task's cycles.
#[derive(Clone, Copy, Debug, Default)]
struct SentTask {
    choice: usize,
    sqrt_work: f64,
}

/// The previous step's actions and delays, encoded for the next observation. All are zero in an
/// episode's first slot.
#[derive(Debug)]
pub struct PreviousStep {
    own_inputs: Vec<Input>,
    /// The actions, as `[user, one-hot action]`.
    actions: Vec<f32>,
    delays: Vec<f32>,
    mean_delay: f32,
    /// Each user's task.
    sent: Vec<SentTask>,
    /// A CPU broadcasts the sum of `sqrt_work` over its tasks. This has it for each choice.
    loads: Vec<f64>,
}

impl PreviousStep {
    pub fn new(keys: &UcmecKeys) -> Self {
        Self {
            own_inputs: own_inputs(keys),
            actions: vec![0.0; keys.users * one_hot_width(keys)],
            delays: vec![0.0; keys.users],
            mean_delay: 0.0,
            sent: vec![SentTask::default(); keys.users],
            loads: vec![0.0; 1 + keys.cpus()],
        }
    }

    pub fn clear(&mut self) {
        self.actions.fill(0.0);
        self.delays.fill(0.0);
        self.mean_delay = 0.0;
        self.sent.fill(SentTask::default());
        self.loads.fill(0.0);
    }

    /// Records the slot whose delays were calculated last.
    pub fn record(&mut self, world: &World, calculator: &DelayCalculator, total_delay_s: f64) {
        let keys = &*world.keys;
        let delay = &self.own_inputs[SCALAR_FEATURES - 1];
        self.mean_delay = delay.observe(total_delay_s / keys.users as f64);
        self.actions.fill(0.0);
        for (user, action) in self.actions.chunks_exact_mut(one_hot_width(keys)).enumerate() {
            action[calculator.choices[user]] = 1.0;
            action[1 + keys.cpus() + calculator.levels[user]] =
                f32::from(calculator.choices[user] > 0);
            self.delays[user] = delay.observe(calculator.delays[user].capped_s(keys.delay_cap_s()));
        }
        if keys.observation == Observation::Full {
            self.loads.fill(0.0);
            for ((sent, &choice), task) in
                self.sent.iter_mut().zip(&calculator.choices).zip(&world.tasks)
            {
                *sent = SentTask { choice, sqrt_work: task.work().sqrt() };
                self.loads[choice] += sent.sqrt_work;
            }
        }
    }

    /// The width of the view's rows says whether users also see the others, so one environment
    /// serves the observations of either stance.
    pub fn observe(&self, world: &World, view: View<'_>) {
        let keys = &*world.keys;
        let one_hot = one_hot_width(keys);
        let own_width = self.own_inputs.len();
        let width = view.observations.len() / keys.users;
        let bits = keys.task_size_kb.map(|kb| kb * BITS_PER_KB);
        for (user, row) in view.observations.chunks_exact_mut(width).enumerate() {
            let (before, rest) = self.actions.split_at(user * one_hot);
            let (action, after) = rest.split_at(one_hot);
            let (own_features, others) = row.split_at_mut(own_width);
            let task = world.tasks[user];
            let cycles_per_bit = encode(task.cycles_per_bit, keys.cycles_per_bit);
            own_features[..SCALAR_FEATURES].copy_from_slice(&[
                encode(task.bits, bits),
                cycles_per_bit,
                self.delays[user],
            ]);
            own_features[SCALAR_FEATURES..][..one_hot].copy_from_slice(action);
            self.write_extra_features(world, user, &mut own_features[SCALAR_FEATURES + one_hot..]);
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
                    for (state_row, row) in state.chunks_exact_mut(own_width).zip(rows) {
                        state_row.copy_from_slice(row);
                    }
                }
                CriticState::Pooled => mean_pool(rows, state),
            }
        }
        for (is_active, task) in view.active.iter_mut().zip(&world.tasks) {
            *is_active = !task.is_none();
        }
    }

    /// Writes the features that outages and the full observation add, in the order of
    /// [`own_inputs`].
    fn write_extra_features(&self, world: &World, user: usize, features: &mut [f32]) {
        let inputs = &self.own_inputs[self.own_inputs.len() - features.len()..];
        let mut unwritten = features.iter_mut().zip(inputs);
        let mut write = |quantities: &[f64]| {
            for (&quantity, (feature, input)) in quantities.iter().zip(&mut unwritten) {
                *feature = input.observe(quantity);
            }
        };
        if world.keys.outage_share > 0.0 {
            world.outages.is_up.iter().for_each(|&is_up| write(&[is_up.into()]));
        }
        let Some(quality) = world.network.qualities.get(user) else { return };
        let task = world.tasks[user];
        let layout = &world.network.layout;
        let sent = self.sent[user];
        let sqrt_work = task.work().sqrt();
        let [alone_s, crowded_s] = quality.uplink_bps.map(|rate| task.bits / rate);
        let local_s = task.work() / (layout.local_cpu_ghz[user] * 1e9);
        write(&[local_s, alone_s, crowded_s, quality.uplink_harm]);
        for (choice, (route, ghz)) in (1..).zip(quality.routes.iter().zip(&layout.edge_cpu_ghz)) {
            let others =
                self.loads[choice] - if choice == sent.choice { sent.sqrt_work } else { 0.0 };
            let [alone_s, crowded_s] = route.fronthaul_bps.map(|rate| task.bits / rate);
            let seconds_per_sqrt_work = sqrt_work / (ghz * 1e9);
            write(&[
                sqrt_work * seconds_per_sqrt_work,
                others * seconds_per_sqrt_work,
                alone_s,
                crowded_s,
                route.noise_rise,
            ]);
        }
    }
}
