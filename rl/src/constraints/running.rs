//! Splits an episode's metric among its slots, so that an action is charged for what follows it.

use brink_common::Trajectory;

/// A sum has about half its final value half-way through an episode, and a mean about all of it.
const MIN_HALFWAY_SHARE_OF_MEAN: f64 = 0.75;

/// Turns an environment's readings, `[slots + 1, constraints]` from before the first slot on, into
/// [`Trajectory::running_metrics`], which end at `final_values`.
pub fn running_metrics(readings: &[f32], final_values: &[f64]) -> Vec<f32> {
    let width = final_values.len();
    let mut running = vec![0.0; readings.len() - width];
    let slots = running.len() / width.max(1);
    for (column, &final_value) in final_values.iter().enumerate() {
        let mut known = 0.0;
        let or_last_known = |&reading: &f32| {
            known = if reading.is_finite() { reading.into() } else { known };
            known
        };
        let readings: Vec<f64> =
            readings[column..].iter().step_by(width).map(or_last_known).collect();
        // An environment that gives its metric only at the end leaves no slot to blame more than
        // another. Until then it may repeat an earlier episode's, which must not count.
        let is_informative = readings[..slots].iter().any(|&reading| reading != readings[0]);
        let scale = if readings[slots] == 0.0 { 1.0 } else { final_value / readings[slots] };
        for slot in 1..=slots {
            let value = match is_informative && slot < slots {
                true => scale * readings[slot],
                false => final_value * slot as f64 / slots as f64,
            };
            running[(slot - 1) * width + column] = value as f32;
        }
    }
    running
}

/// One constraint's column of the running metrics of an update's episodes.
pub(super) struct RunningMetric {
    column: usize,
    /// Whether it is a mean over the slots so far, which early slots move more than late ones.
    is_mean: bool,
}

impl RunningMetric {
    pub fn new(trajectories: &[Trajectory], column: usize) -> Self {
        let as_sum = Self { column, is_mean: false };
        let magnitude_at = |divisor: usize| -> f64 {
            let totals =
                trajectories.iter().map(|episode| as_sum.total(episode, episode.slots / divisor));
            totals.map(f64::abs).sum()
        };
        Self { column, is_mean: magnitude_at(2) > MIN_HALFWAY_SHARE_OF_MEAN * magnitude_at(1) }
    }

    /// Returns the part of the episode's metric that its first `slots` slots account for.
    pub fn total(&self, trajectory: &Trajectory, slots: usize) -> f64 {
        let Some(row) = slots.checked_sub(1) else { return 0.0 };
        let width = trajectory.running_metrics.len() / trajectory.slots;
        let value = f64::from(trajectory.running_metrics[row * width + self.column]);
        if self.is_mean { value * slots as f64 / trajectory.slots as f64 } else { value }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns what each slot is charged.
    fn charges(readings: &[f32], final_value: f64) -> Vec<f64> {
        let running_metrics = running_metrics(readings, &[final_value]);
        let slots = running_metrics.len();
        let episodes = [Trajectory { slots, running_metrics, ..Trajectory::default() }];
        let metric = RunningMetric::new(&episodes, 0);
        let total = |slots| metric.total(&episodes[0], slots);
        (0..slots).map(|slot| total(slot + 1) - total(slot)).collect()
    }

    #[test]
    fn a_sum_a_mean_and_a_numerator_charge_each_slot_for_its_own_term() {
        // The slots' terms are 2, 4, 0 and 6.
        assert_eq!(charges(&[0.0, 2.0, 6.0, 6.0, 12.0], 12.0), [2.0, 4.0, 0.0, 6.0]);
        assert_eq!(charges(&[f32::NAN, 2.0, 3.0, 2.0, 3.0], 3.0), [0.5, 1.0, 0.0, 1.5]);
        assert_eq!(charges(&[0.0, 2.0, 6.0, 6.0, 12.0], 3.0), [0.5, 1.0, 0.0, 1.5]);
    }

    #[test]
    fn a_metric_that_is_known_only_at_the_end_is_spread_evenly() {
        for earlier in [f32::NAN, 0.0, 77.0] {
            assert_eq!(charges(&[earlier, earlier, earlier, earlier, 8.0], 8.0), [2.0; 4]);
        }
    }
}
