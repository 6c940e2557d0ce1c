//! An episode's metrics.

use super::cost::DelayEnergy;
use super::service::ServiceMetrics;
use crate::units::ratio_or_zero;

pub const METRIC_NAMES: [&str; 19] = [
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
    "late_share",
    "latency_p95_s",
    "fairness",
];

/// The sums over device-slots of one kind, local or offloaded.
#[derive(Clone, Copy, Debug, Default)]
pub struct DelayEnergySum {
    count: usize,
    sum: DelayEnergy,
}

impl DelayEnergySum {
    pub fn add(&mut self, delay_energy: &DelayEnergy) {
        self.count += 1;
        self.sum.uplink_s += delay_energy.uplink_s;
        self.sum.uplink_j += delay_energy.uplink_j;
        self.sum.compute_s += delay_energy.compute_s;
        self.sum.compute_j += delay_energy.compute_j;
    }
}

/// The sums over the slots played so far.
#[derive(Clone, Copy, Debug, Default)]
pub struct EpisodeTotals {
    pub cost: f64,
    pub reward: f64,
    pub local: DelayEnergySum,
    pub offloaded: DelayEnergySum,
    pub arrived: usize,
    /// The sum of the shares of tasks that were admitted.
    pub admitted_shares: f64,
    /// The time spent by tasks in a queue or on the server.
    pub waited_s: f64,
    pub battery_spent_j: f64,
    /// The energy spent by batteries and servers.
    pub spent_energy_j: f64,
    pub latency_cost: f64,
}

impl EpisodeTotals {
    /// Adds a task of which this share was admitted. The part that stays on the device counts as
    /// local, and so does the delay by which it outlasts the other part.
    pub fn add_admitted(&mut self, delay_energy: &DelayEnergy, share: f64) {
        self.offloaded.add(delay_energy);
        self.admitted_shares += share;
        self.local.sum.compute_s += delay_energy.delay_s() - delay_energy.delay_without_kept_s();
        self.local.sum.compute_j += delay_energy.kept_j;
    }

    /// Returns the numerator of a metric that is a ratio of these sums, and otherwise `None`.
    pub fn numerator_of(&self, metric: &str) -> Option<f64> {
        let local = self.local.sum;
        let offloaded = self.offloaded.sum;
        match metric {
            "delay_s" => Some(offloaded.delay_s() + local.delay_s()),
            "uplink_delay_s" => Some(offloaded.uplink_s),
            "edge_delay_s" => Some(offloaded.compute_s),
            "local_delay_s" => Some(local.compute_s),
            "offload_share" => Some(self.admitted_shares),
            "latency_s" => Some(self.waited_s),
            _ => None,
        }
    }

    /// The metrics, in the order of [`METRIC_NAMES`].
    pub fn metrics(&self, completed: u64, service: ServiceMetrics) -> [f64; METRIC_NAMES.len()] {
        let local = self.local.sum;
        let offloaded = self.offloaded.sum;
        let mean = |sum| ratio_or_zero(sum, (self.local.count + self.offloaded.count) as f64);
        let per_task = |sum| ratio_or_zero(sum, self.arrived as f64);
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
            mean(self.admitted_shares),
            per_task(self.waited_s),
            per_task(completed as f64),
            self.battery_spent_j,
            self.spent_energy_j,
            self.latency_cost,
            service.late_share,
            service.latency_p95_s,
            service.fairness,
        ]
    }
}
