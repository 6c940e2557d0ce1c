//! An episode's figures.

use super::pricing::Charge;
use crate::units::ratio;

pub const FIGURES: [&str; 16] = [
    "cost",
    "reward",
    "delay_s",
    "uplink_delay_s",
    "edge_delay_s",
    "local_delay_s",
    "energy_j",
    "uplink_energy_j",
    "edge_energy_j",
    "local_energy_j",
    "offload_share",
    "latency_s",
    "completed_share",
    "battery_spent_j",
    "spent_energy_j",
    "latency_cost",
];

/// Sums over device-slots of one kind, local or offloaded.
#[derive(Clone, Copy, Debug, Default)]
pub struct Charges {
    count: usize,
    sum: Charge,
}

impl Charges {
    pub fn add(&mut self, charge: &Charge) {
        self.count += 1;
        self.sum.uplink_s += charge.uplink_s;
        self.sum.uplink_j += charge.uplink_j;
        self.sum.compute_s += charge.compute_s;
        self.sum.compute_j += charge.compute_j;
    }
}

/// Sums over the slots played so far.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    pub cost: f64,
    pub reward: f64,
    pub local: Charges,
    pub offloaded: Charges,
    pub arrived: usize,
    pub completed: usize,
    /// Time spent by tasks in a queue or on the server.
    pub waited_s: f64,
    pub battery_spent_j: f64,
    /// By batteries and servers.
    pub spent_energy_j: f64,
    pub latency_cost: f64,
}

impl Tally {
    /// In the order of [`FIGURES`].
    pub fn figures(&self) -> [f64; FIGURES.len()] {
        let (local, offloaded) = (self.local.sum, self.offloaded.sum);
        let mean = |sum| ratio(sum, (self.local.count + self.offloaded.count) as f64);
        let per_task = |sum| ratio(sum, self.arrived as f64);
        [
            self.cost,
            self.reward,
            mean(offloaded.delay_s() + local.delay_s()),
            mean(offloaded.uplink_s),
            mean(offloaded.compute_s),
            mean(local.compute_s),
            offloaded.energy_j() + local.energy_j(),
            offloaded.uplink_j,
            offloaded.compute_j,
            local.compute_j,
            mean(self.offloaded.count as f64),
            per_task(self.waited_s),
            per_task(self.completed as f64),
            self.battery_spent_j,
            self.spent_energy_j,
            self.latency_cost,
        ]
    }
}
