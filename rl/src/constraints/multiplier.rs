//! Lagrange multipliers, which turn constraints into penalties on the reward (Tessler et al. 2019).
//!
//! Each follows its constraint's violation by proportional and integral control (Stooke et al. 2020).
//! The violation is that of the policy as it is evaluated, without exploration.

use brink_common::Trajectory;
use serde::{Deserialize, Serialize};

use super::Constraints;
use super::running::RunningMetric;

/// The policy aims this many σ of an episode's violation inside the limit. That is two standard
/// errors of a mean over 200 episodes, so that the limit also holds on the test episodes.
const MARGIN: f64 = 0.15;
/// The gains act on the logarithm of a weight, and so find its scale quickly.
const INTEGRAL_GAIN: f64 = 0.04;
const PROPORTIONAL_GAIN: f64 = 2.0;
/// Below this a weight moves in even steps, so that it can reach 0 and leave it.
const WEIGHT_OFFSET: f64 = 0.1;
/// A limit that cannot be met drives its weight to this, at which the reward hardly counts.
const MAX_WEIGHT: f64 = 100.0;
/// The violation's statistics follow about this many of the latest measurements.
const VIOLATION_MEMORY: f64 = 32.0;

/// A mean and a variance that take in one number at a time.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
struct RunningMoments {
    count: f64,
    mean: f64,
    variance: f64,
}

impl RunningMoments {
    /// Older numbers fade once there are more than `memory`.
    fn add(&mut self, value: f64, memory: f64) {
        self.count = memory.min(self.count + 1.0);
        let deviation = value - self.mean;
        self.mean += deviation / self.count;
        self.variance =
            (1.0 - 1.0 / self.count) * (self.variance + deviation * deviation / self.count);
    }
}

/// One constraint's multiplier. It is kept as a *weight* without a unit: at 1, a σ of the metric
/// counts as much as a σ of the return.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Multiplier {
    /// The integral term, as ln(1 + weight / `WEIGHT_OFFSET`).
    integral: f64,
    violations: RunningMoments,
    returns: RunningMoments,
    metrics: RunningMoments,
}

impl Multiplier {
    /// Returns λ, in units of reward for each unit of the metric.
    pub fn value(&self) -> f64 {
        let std_or_one = |moments: RunningMoments| match moments.variance.sqrt() {
            std if std > 1e-6 * moments.mean.abs() => std,
            _ => 1.0,
        };
        self.weight() * std_or_one(self.returns) / std_or_one(self.metrics)
    }

    fn weight(&self) -> f64 {
        let exponent = self.integral + PROPORTIONAL_GAIN * self.error(self.violations.mean);
        (WEIGHT_OFFSET * libm::expm1(exponent)).clamp(0.0, MAX_WEIGHT)
    }

    /// Scales a violation, margin included, to about ±1 where it is clear and less where it is noise.
    fn error(&self, violation: f64) -> f64 {
        let RunningMoments { mean, variance, .. } = self.violations;
        let scale = (mean * mean + variance).sqrt();
        let aimed = violation + MARGIN * variance.sqrt();
        if scale > 0.0 { aimed / scale } else { 0.0 }
    }

    fn follow(&mut self, violations: &[f64]) {
        if violations.is_empty() {
            return;
        }
        violations.iter().for_each(|&violation| self.violations.add(violation, VIOLATION_MEMORY));
        let mean = violations.iter().sum::<f64>() / violations.len() as f64;
        let max_integral = libm::log1p(MAX_WEIGHT / WEIGHT_OFFSET);
        self.integral = (self.integral + INTEGRAL_GAIN * self.error(mean)).clamp(0.0, max_integral);
    }
}

/// Moves the multipliers by an update's episodes, and then charges those episodes' rewards for them.
pub fn penalise(
    constraints: &Constraints,
    multipliers: &mut [Multiplier],
    trajectories: &mut [Trajectory],
) {
    if multipliers.is_empty() {
        return;
    }
    let mut metrics = Vec::new();
    for (column, multiplier) in multipliers.iter_mut().enumerate() {
        let metric = RunningMetric::new(trajectories, column);
        for trajectory in &*trajectories {
            let episode_return =
                (0..trajectory.slots).map(|slot| trajectory.team_reward(slot)).sum();
            multiplier.returns.add(episode_return, f64::INFINITY);
            multiplier.metrics.add(metric.total(trajectory, trajectory.slots), f64::INFINITY);
        }
        let violations = trajectories.iter().filter_map(|episode| episode.violations.get(column));
        multiplier.follow(&Vec::from_iter(violations.copied()));
        metrics.push(metric);
    }

    // Dividing by the total weight keeps the values at the scale that the critic has learned.
    let total_weight = 1.0 + multipliers.iter().map(Multiplier::weight).sum::<f64>();
    let prices = multipliers.iter().zip(&constraints.list);
    let prices: Vec<f64> =
        prices.map(|(multiplier, it)| it.bound.sign() * multiplier.value()).collect();
    for trajectory in trajectories {
        for slot in 0..trajectory.slots {
            let mut penalty = 0.0;
            for ((metric, multiplier), price) in metrics.iter().zip(&*multipliers).zip(&prices) {
                let term = metric.total(trajectory, slot + 1) - metric.total(trajectory, slot);
                // A constant for each episode changes no ranking, and keeps λ from shifting the values.
                penalty += price * (term - multiplier.metrics.mean / trajectory.slots as f64);
            }
            for reward in &mut trajectory.rewards[slot * trajectory.agents..][..trajectory.agents] {
                *reward = ((f64::from(*reward) - penalty) / total_weight) as f32;
            }
        }
    }
}
