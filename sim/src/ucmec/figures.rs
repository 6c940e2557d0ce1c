//! Rewards and an episode's figures.

use super::keys::UcmecKeys;
use super::pricing::Pricer;
use crate::units::ratio;

pub const FIGURES: [&str; 9] = [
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

/// A task that the CPU split holds at its deadline must not miss it by rounding.
const DEADLINE_MARGIN: f64 = 1.0 + 1e-9;

/// Weights of the time left before the deadline.
const OWN_SLACK_WEIGHT: f64 = 0.6;
const TEAM_SLACK_WEIGHT: f64 = 0.8;

pub fn own_reward(keys: &UcmecKeys, delay_s: f64) -> f64 {
    OWN_SLACK_WEIGHT * (keys.deadline_s() - delay_s) - delay_s
}

pub fn team_reward(keys: &UcmecKeys, total_delay_s: f64) -> f64 {
    let mean_s = total_delay_s / keys.users as f64;
    TEAM_SLACK_WEIGHT * (keys.deadline_s() - mean_s) - mean_s
}

/// Sums over the slots played so far.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    reward: f64,
    delay_s: f64,
    uplink_s: f64,
    fronthaul_s: f64,
    /// Locally, and on an edge CPU.
    compute_s: [f64; 2],
    rate_bps: f64,
    tasks: usize,
    offloaded: usize,
    in_time: usize,
}

impl Tally {
    /// Adds the slot that was priced last.
    pub fn add(&mut self, keys: &UcmecKeys, pricer: &Pricer, total_delay_s: f64) {
        let (cap_s, latest_s) = (keys.delay_cap_s(), keys.deadline_s() * DEADLINE_MARGIN);
        self.reward += team_reward(keys, total_delay_s);
        self.delay_s += total_delay_s;
        self.rate_bps += pricer.uplink_bps.iter().sum::<f64>();
        // A user without a task has no delay.
        let outcomes = pricer.delays.iter().zip(&pricer.choices);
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

    /// In the order of [`FIGURES`].
    pub fn figures(&self) -> [f64; FIGURES.len()] {
        let mean = |sum| ratio(sum, self.tasks as f64);
        [
            1e3 * mean(self.delay_s),
            self.reward,
            1e3 * mean(self.uplink_s),
            1e3 * mean(self.fronthaul_s),
            1e3 * mean(self.compute_s[1]),
            1e3 * mean(self.compute_s[0]),
            ratio(self.rate_bps, self.offloaded as f64) / 1e6,
            mean(self.in_time as f64),
            mean(self.offloaded as f64),
        ]
    }
}
