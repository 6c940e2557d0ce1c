//! The delays that a joint action brings. Changes no state, so that a step, the master and the
//! search all use the same arithmetic.

use super::ACTION;
use super::fronthaul::Traffic;
use super::keys::UcmecKeys;
use super::split::{Job, speeds};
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

/// Every list but `jobs` runs over users. The three stages are apart because the uplink depends
/// only on the powers, and the fronthaul only on the choices.
#[derive(Debug)]
pub struct Pricer {
    /// 0 is local, `k` is CPU `k`.
    pub choices: Vec<usize>,
    pub levels: Vec<usize>,
    /// 0 for a local user.
    pub powers_w: Vec<f64>,
    pub uplink_bps: Vec<f64>,
    pub delays: Vec<Delay>,
    fronthaul_bps: Vec<f64>,
    traffic: Traffic,
    /// By CPU.
    jobs: Vec<Vec<Job>>,
}

impl Pricer {
    pub fn new(keys: &UcmecKeys) -> Self {
        Self {
            choices: vec![0; keys.users],
            levels: vec![0; keys.users],
            powers_w: vec![0.0; keys.users],
            uplink_bps: vec![0.0; keys.users],
            delays: vec![Delay::default(); keys.users],
            fronthaul_bps: vec![f64::INFINITY; keys.users],
            traffic: Traffic::default(),
            jobs: vec![Vec::new(); keys.cpus()],
        }
    }

    /// The total delay of `actions`.
    pub fn price(&mut self, world: &World, actions: &[f32]) -> f64 {
        let keys = &*world.keys;
        for (user, &[choice, level]) in actions.as_chunks::<ACTION>().0.iter().enumerate() {
            let level = (level as usize).min(keys.power_levels.len() - 1);
            let choice = (choice as usize).min(keys.cpus());
            let can_send = world.is_open(choice) && !world.tasks[user].is_none();
            self.choose(keys, user, if can_send { choice } else { 0 }, level);
        }
        self.price_choices(world)
    }

    pub fn choose(&mut self, keys: &UcmecKeys, user: usize, choice: usize, level: usize) {
        self.choices[user] = choice;
        self.levels[user] = level;
        self.powers_w[user] = keys.power_w(level) * f64::from(choice > 0);
    }

    pub fn price_choices(&mut self, world: &World) -> f64 {
        self.transmit(world);
        self.relay(world);
        self.compute(world)
    }

    pub fn transmit(&mut self, world: &World) {
        world.network.uplink.rates(&self.powers_w, &mut self.uplink_bps);
    }

    pub fn relay(&mut self, world: &World) {
        if let Some(fronthaul) = &world.network.fronthaul {
            fronthaul.rates(&self.choices, &mut self.traffic, &mut self.fronthaul_bps);
        }
    }

    /// Splits the CPUs, given both kinds of rate, and returns the total delay.
    pub fn compute(&mut self, world: &World) -> f64 {
        let layout = &world.network.layout;
        let (deadline_s, cap_s) = (world.keys.deadline_s(), world.keys.delay_cap_s());
        self.jobs.iter_mut().for_each(Vec::clear);
        for (user, (task, delay)) in world.tasks.iter().zip(&mut self.delays).enumerate() {
            *delay = Delay::default();
            if let Some(cpu) = self.choices[user].checked_sub(1) {
                delay.uplink_s = task.bits / self.uplink_bps[user];
                delay.fronthaul_s = task.bits / self.fronthaul_bps[user];
                let slack_s = deadline_s - (delay.uplink_s + delay.fronthaul_s);
                self.jobs[cpu].push(Job::new(user, task.work(), slack_s));
            } else {
                delay.compute_s = task.work() / (layout.local_cpu_ghz[user] * 1e9);
            }
        }
        for (jobs, ghz) in self.jobs.iter().zip(&layout.edge_cpu_ghz) {
            for (job, speed) in jobs.iter().zip(speeds(ghz * 1e9, jobs)) {
                self.delays[job.user].compute_s = world.tasks[job.user].work() / speed;
            }
        }
        self.delays.iter().map(|delay| delay.capped_s(cap_s)).sum()
    }
}
