//! How well an episode's tasks were served: the late share, the slowest tasks and fairness.

use super::keys::NomaKeys;
use super::task_tracker::{TaskTracker, UnfinishedTask};
use crate::TaskLatencies;

/// The share of tasks that are slower than the 95th percentile.
const TAIL_SHARE: f64 = 0.05;
/// The percentile is at most this many times the oldest task's age, as when no task finishes.
const MAX_EXTRAPOLATION: f64 = 10.0;
/// Keeps rounding from deciding a tie, as between a deadline of 0.3 s and three slots of 0.1 s.
const TOLERANCE: f64 = 1e-9;

#[derive(Clone, Copy, Debug)]
pub struct ServiceMetrics {
    pub late_share: f64,
    pub latency_p95_s: f64,
    pub fairness: f64,
}

impl ServiceMetrics {
    /// Measures the tasks that arrived before this slot.
    pub fn measure(keys: &NomaKeys, tracker: &TaskTracker, slot: usize) -> Self {
        let survival = tracker.latencies(slot, keys.slot_s).survival();
        let late_share = survival.get(deadline_slots(keys)).or(survival.last());
        Self {
            late_share: late_share.copied().unwrap_or(0.0),
            latency_p95_s: p95_slots(&survival) * keys.slot_s,
            fairness: fairness(tracker, slot, &survival),
        }
    }
}

/// Returns the 95th percentile of the latencies. If the episode ended before that many tasks had
/// finished, the distribution is continued with an exponential tail (Brown et al. 1974).
fn p95_slots(survival: &[f64]) -> f64 {
    let observed = survival.partition_point(|&share| share > TAIL_SHARE + TOLERANCE);
    let Some(&last_share) = survival.last().filter(|_| observed == survival.len()) else {
        return observed as f64;
    };
    let oldest_age = (survival.len() - 1) as f64;
    let extrapolation = libm::log(TAIL_SHARE) / libm::log(last_share).min(-f64::MIN_POSITIVE);
    (oldest_age * extrapolation.min(MAX_EXTRAPOLATION)).ceil()
}

/// Counts the tasks that are late already, finished or not.
pub fn late_task_count(keys: &NomaKeys, latencies: &TaskLatencies) -> u64 {
    let deadline = deadline_slots(keys);
    let finished_late = latencies.finished.iter().skip(deadline + 1);
    finished_late.chain(latencies.unfinished.iter().skip(deadline)).sum()
}

/// Sums the squares of the tasks' latencies so far, in slots. It grows most in the slots in which old
/// tasks wait, and so stands in for a percentile, which moves in rare jumps.
pub fn squared_latency_sum(latencies: &TaskLatencies) -> f64 {
    let counts = latencies.finished.iter().zip(&latencies.unfinished).enumerate();
    counts
        .map(|(slots, (finished, unfinished))| {
            (slots * slots) as f64 * (finished + unfinished) as f64
        })
        .sum()
}

/// Returns the most slots that a task may take without being late.
fn deadline_slots(keys: &NomaKeys) -> usize {
    (keys.deadline_s / keys.slot_s * (1.0 + TOLERANCE)) as usize
}

/// Returns Jain's index of the mean latencies of the devices that had a task. An unfinished task
/// counts with its age and the time that tasks of that age have left on average.
fn fairness(tracker: &TaskTracker, slot: usize, survival: &[f64]) -> f64 {
    let mut tail_sums = survival.to_vec();
    for age in (1..tail_sums.len()).rev() {
        tail_sums[age - 1] += tail_sums[age];
    }
    let mut devices = tracker.device_totals.clone();
    for UnfinishedTask { device, age } in tracker.unfinished(slot) {
        devices[device].tasks += 1.0;
        devices[device].latency_slots += age as f64 + tail_sums[age] / survival[age];
    }
    devices.retain(|device| device.tasks > 0.0);
    if devices.is_empty() {
        return 1.0;
    }
    let means = || devices.iter().map(|device| device.latency_slots / device.tasks);
    let sum: f64 = means().sum();
    let sum_of_squares: f64 = means().map(|mean| mean * mean).sum();
    sum * sum / (devices.len() as f64 * sum_of_squares)
}
