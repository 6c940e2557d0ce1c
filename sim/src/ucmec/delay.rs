//! The delays of a joint action. Calculating them leaves the world unchanged, so that a step, the
//! master and the search all use the same arithmetic.

use super::ACTION_SIZE;
use super::cpu_allocation::{CpuTask, allocate_speeds};
use super::fronthaul::FronthaulScratch;
use super::keys::UcmecKeys;
use super::world::World;

/// One task's delay, before the cap.
#[derive(Clone, Copy, Debug, Default)]
pub struct Delay {
    pub uplink_s: f64,
    pub fronthaul_s: f64,
    pub compute_s: f64,
}

impl Delay {
    pub fn uncapped_s(&self) -> f64 {
        self.uplink_s + self.fronthaul_s + self.compute_s
    }

    pub fn capped_s(&self, cap_s: f64) -> f64 {
        self.uncapped_s().min(cap_s)
    }
}

/// Calculates delays, in buffers that it keeps between calls. Every list but `cpu_tasks` runs over
/// users. The three stages are separate because the uplink depends only on the powers, and the
/// fronthaul only on the choices.
#[derive(Debug)]
pub struct DelayCalculator {
    /// Where each task runs: 0 is local, and `k` is CPU `k`.
    pub choices: Vec<usize>,
    pub levels: Vec<usize>,
    /// The transmit powers, which are 0 for local users.
    pub powers_w: Vec<f64>,
    pub uplink_bps: Vec<f64>,
    pub delays: Vec<Delay>,
    fronthaul_bps: Vec<f64>,
    scratch: FronthaulScratch,
    /// The tasks on each CPU.
    cpu_tasks: Vec<Vec<CpuTask>>,
}

impl DelayCalculator {
    pub fn new(keys: &UcmecKeys) -> Self {
        Self {
            choices: vec![0; keys.users],
            levels: vec![0; keys.users],
            powers_w: vec![0.0; keys.users],
            uplink_bps: vec![0.0; keys.users],
            delays: vec![Delay::default(); keys.users],
            fronthaul_bps: vec![f64::INFINITY; keys.users],
            scratch: FronthaulScratch::default(),
            cpu_tasks: vec![Vec::new(); keys.cpus()],
        }
    }

    /// The total delay of `actions`.
    pub fn total_delay(&mut self, world: &World, actions: &[f32]) -> f64 {
        let keys = &*world.keys;
        for (user, &[choice, level]) in actions.as_chunks::<ACTION_SIZE>().0.iter().enumerate() {
            let level = (level as usize).min(keys.power_levels.len() - 1);
            let choice = (choice as usize).min(keys.cpus());
            let can_send = world.is_open(choice) && !world.tasks[user].is_none();
            self.set_action(keys, user, if can_send { choice } else { 0 }, level);
        }
        self.total_delay_of_choices(world)
    }

    pub fn set_action(&mut self, keys: &UcmecKeys, user: usize, choice: usize, level: usize) {
        self.choices[user] = choice;
        self.levels[user] = level;
        self.powers_w[user] = keys.power_w(level) * f64::from(choice > 0);
    }

    pub fn total_delay_of_choices(&mut self, world: &World) -> f64 {
        self.calculate_uplink_rates(world);
        self.calculate_fronthaul_rates(world);
        self.calculate_delays(world)
    }

    pub fn calculate_uplink_rates(&mut self, world: &World) {
        world.network.uplink.rates(&self.powers_w, &mut self.uplink_bps);
    }

    pub fn calculate_fronthaul_rates(&mut self, world: &World) {
        if let Some(fronthaul) = &world.network.fronthaul {
            fronthaul.rates(&self.choices, &mut self.scratch, &mut self.fronthaul_bps);
        }
    }

    /// Allocates the CPUs, given the uplink and fronthaul rates, and returns the total delay.
    pub fn calculate_delays(&mut self, world: &World) -> f64 {
        let layout = &world.network.layout;
        let deadline_s = world.keys.deadline_s();
        let cap_s = world.keys.delay_cap_s();
        self.cpu_tasks.iter_mut().for_each(Vec::clear);
        for (user, (task, delay)) in world.tasks.iter().zip(&mut self.delays).enumerate() {
            *delay = Delay::default();
            if let Some(cpu) = self.choices[user].checked_sub(1) {
                delay.uplink_s = task.bits / self.uplink_bps[user];
                delay.fronthaul_s = task.bits / self.fronthaul_bps[user];
                let slack_s = deadline_s - (delay.uplink_s + delay.fronthaul_s);
                self.cpu_tasks[cpu].push(CpuTask::new(user, task.work(), slack_s));
            } else {
                delay.compute_s = task.work() / (layout.local_cpu_ghz[user] * 1e9);
            }
        }
        for (cpu_tasks, ghz) in self.cpu_tasks.iter().zip(&layout.edge_cpu_ghz) {
            for (cpu_task, speed) in cpu_tasks.iter().zip(allocate_speeds(ghz * 1e9, cpu_tasks)) {
                self.delays[cpu_task.user].compute_s = world.tasks[cpu_task.user].work() / speed;
            }
        }
        self.delays.iter().map(|delay| delay.capped_s(cap_s)).sum()
    }
}
