//! Summaries of each method at each sweep point, over its finished seeds.

use brink_experiment::{Experiment, MethodPlan, Point};
use brink_store::{RunIndex, RunResult, StoreError};

use crate::LimitSummary;
use crate::statistics::Estimate;

/// The results of one method at one sweep point.
pub struct Summary<'a> {
    pub method: &'a MethodPlan,
    pub point: &'a Point,
    /// The result of each finished seed. There is at least one.
    pub results: Vec<RunResult>,
}

impl Summary<'_> {
    /// Returns the metric's mean over seeds, or `None` if a run lacks it, as one that was kept from
    /// another build may.
    pub fn metric(&self, name: &str) -> Option<Estimate> {
        let samples = self.results.iter().map(|result| result.metrics.get(name).copied());
        samples.collect::<Option<Vec<_>>>().map(|samples| Estimate::of(&samples))
    }

    pub fn limits(&self) -> Vec<LimitSummary> {
        let constraints = self.method.constraints_at(self.point);
        let summary = |constraint| {
            let verdicts = self.results.iter().filter_map(|result| result.verdict_on(constraint));
            LimitSummary::new(constraint, verdicts)
        };
        constraints.iter().filter_map(summary).collect()
    }

    pub fn mean_train_s(&self) -> f64 {
        self.results.iter().map(|result| result.train_s).sum::<f64>() / self.results.len() as f64
    }

    /// Returns whether builds that compute different things worked on any one of the runs.
    pub fn is_mixed(&self) -> bool {
        self.results.iter().any(RunResult::is_mixed)
    }
}

/// Says how many seeds a mean is over. Failed seeds are counted too, since leaving them out
/// flatters the mean.
pub fn seeds_text(finished: usize, failed: usize) -> String {
    match failed {
        0 => finished.to_string(),
        _ => format!("{finished} ({failed} failed)"),
    }
}

/// Summarises every point that has a result. Results are read lazily, so memory does not grow with
/// the experiment.
pub fn summarise<'a>(
    experiment: &'a Experiment,
    run_index: &'a RunIndex<'_>,
) -> impl Iterator<Item = Result<Summary<'a>, StoreError>> {
    let summary = |(method, point): (&'a MethodPlan, &'a Point)| {
        let results = point.runs.iter().filter_map(|(_, id)| run_index.result(id).transpose());
        let results: Vec<_> = results.collect::<Result<_, _>>()?;
        Ok((!results.is_empty()).then_some(Summary { method, point, results }))
    };
    experiment.points().map(summary).filter_map(Result::transpose)
}
