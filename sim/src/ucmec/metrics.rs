//! Rewards and an episode's metrics.

use super::delay::DelayCalculator;
use super::keys::UcmecKeys;
use crate::units::ratio_or_zero;

pub const METRIC_NAMES: [&str; 9] = [
    "delay_ms",
    "reward",
    "uplink_delay_ms",
    "fronthaul_delay_ms",
    "edge_delay_ms",
    "local_delay_ms",
    "rate_mbps",
    "deadline_share",
    "offload_share",
];

/// A task that the CPU allocation holds at its deadline must not miss it by rounding.
const DEADLINE_MARGIN: f64 = 1.0 + 1e-9;

/// The weights, in an agent's and in the team's reward, of the time left before the deadline.
const AGENT_SLACK_WEIGHT: f64 = 0.6;
const TEAM_SLACK_WEIGHT: f64 = 0.8;

pub fn agent_reward(keys: &UcmecKeys, delay_s: f64) -> f64 {
    AGENT_SLACK_WEIGHT * (keys.deadline_s() - delay_s) - delay_s
}

pub fn team_reward(keys: &UcmecKeys, total_delay_s: f64) -> f64 {
    let mean_s = total_delay_s / keys.users as f64;
    TEAM_SLACK_WEIGHT * (keys.deadline_s() - mean_s) - mean_s
}

/// The sums over the slots played so far.
#[derive(Clone, Copy, Debug, Default)]
pub struct EpisodeTotals {
    reward: f64,
    delay_s: f64,
    uplink_s: f64,
    fronthaul_s: f64,
    /// The computing time locally, and on an edge CPU. Indexing by the choice saves a branch.
    compute_s: [f64; 2],
    rate_bps: f64,
    tasks: usize,
    offloaded: usize,
    in_time: usize,
}

impl EpisodeTotals {
    /// Adds the slot whose delays were calculated last.
    pub fn add(&mut self, keys: &UcmecKeys, calculator: &DelayCalculator, total_delay_s: f64) {
        let cap_s = keys.delay_cap_s();
        let latest_s = keys.deadline_s() * DEADLINE_MARGIN;
        self.reward += team_reward(keys, total_delay_s);
        self.delay_s += total_delay_s;
        self.rate_bps += calculator.uplink_bps.iter().sum::<f64>();
        // A user without a task has no delay.
        let outcomes = calculator.delays.iter().zip(&calculator.choices);
        for (delay, &choice) in outcomes.filter(|(delay, _)| delay.uncapped_s() > 0.0) {
            self.tasks += 1;
            let scale = delay.capped_s(cap_s) / delay.uncapped_s();
            self.uplink_s += scale * delay.uplink_s;
            self.fronthaul_s += scale * delay.fronthaul_s;
            self.compute_s[choice.min(1)] += scale * delay.compute_s;
            self.offloaded += choice.min(1);
            self.in_time += usize::from(delay.uncapped_s() <= latest_s);
        }
    }

    /// The metrics, in the order of [`METRIC_NAMES`].
    pub fn metrics(&self) -> [f64; METRIC_NAMES.len()] {
        let mean = |sum| ratio_or_zero(sum, self.tasks as f64);
        [
            1e3 * mean(self.delay_s),
            self.reward,
            1e3 * mean(self.uplink_s),
            1e3 * mean(self.fronthaul_s),
            1e3 * mean(self.compute_s[1]),
            1e3 * mean(self.compute_s[0]),
            ratio_or_zero(self.rate_bps, self.offloaded as f64) / 1e6,
            mean(self.in_time as f64),
            mean(self.offloaded as f64),
        ]
    }
}
