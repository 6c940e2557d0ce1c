//! The results of one method at one point, over its finished seeds.

use std::collections::HashMap;

use brink_common::{RunId, Settings};
use brink_experiment::constraints::{Constraint, Verdict};
use brink_experiment::{MethodPlan, Point, meet_same_episodes, shown_key};
use brink_store::{Build, RunIndex, RunTable, StoreError};
use statrs::statistics::Statistics;

use crate::interval::{Interval, Samples};
use crate::options::{IntervalKind, Options};
use crate::{LimitSummary, seeds_text};

/// The training time, which is treated as one more metric. A fixed policy lacks it.
pub const TRAIN_S: &str = "train_s";

/// What the results of every point share.
pub struct ResultsContext<'a> {
    /// The names of the scenario's metrics.
    pub metric_names: Vec<&'a str>,
    pub options: &'a Options,
    /// The scenario's keys in which two points may differ and still be paired by seed.
    pub design_keys: Vec<&'static str>,
}

/// The metrics of one finished run.
pub struct RunMetrics {
    seed: u64,
    /// The mean of each metric over the evaluation's episodes, in the order of `metric_names`. It
    /// is NaN for a metric that another build did not record.
    means: Vec<f64>,
    train_s: f64,
    /// The variance of each metric over those episodes. It is empty unless the report shows it.
    variances: Vec<f64>,
    pub builds: Vec<Build>,
    /// There is one for each of the run's constraints.
    verdicts: Vec<Option<Verdict>>,
}

/// The finished runs of one method at one point.
pub struct PointResults<'a> {
    pub plan: &'a MethodPlan,
    pub point: &'a Point,
    pub runs: Vec<RunMetrics>,
    pub failed_seeds: usize,
    pub context: &'a ResultsContext<'a>,
}

impl RunMetrics {
    /// Reads the run from the first folder in which it has finished.
    pub fn read(
        seed: u64,
        id: &RunId,
        settings: &Settings,
        surveys: &[RunIndex<'_>],
        context: &ResultsContext<'_>,
    ) -> Result<Option<Self>, StoreError> {
        let Some(run_index) = surveys.iter().find(|run_index| run_index.has_finished(id)) else {
            return Ok(None);
        };
        let Some(result) = run_index.result(id)? else { return Ok(None) };
        let names = &context.metric_names;
        let mut variances = Vec::new();
        if context.options.spread == IntervalKind::Episodes {
            // A run of an earlier build may lack a metric.
            let recorded: Vec<&str> =
                names.iter().copied().filter(|&name| result.metrics.contains_key(name)).collect();
            let mut episodes = Vec::new();
            let keep = |row: &[f64]| episodes.extend_from_slice(row);
            run_index.read_table(id, RunTable::Evaluation, &recorded, keep)?;
            let variance = |name| {
                let index = recorded.iter().position(|recorded| recorded == name)?;
                Some(episodes.iter().skip(index).step_by(recorded.len()).population_variance())
            };
            variances.extend(names.iter().map(|name| variance(name).unwrap_or(f64::NAN)));
        }
        let constraints = Constraint::all_in(settings);
        let verdicts = constraints.iter().map(|constraint| result.verdict_on(constraint)).collect();
        let mean = |name: &&str| result.metrics.get(*name).copied().unwrap_or(f64::NAN);
        let means = names.iter().map(mean).collect();
        let train_s = if result.policy.is_some() { result.train_s } else { f64::NAN };
        let builds = result.builds.into_iter().map(|build| build.upgraded(settings)).collect();
        Ok(Some(Self { seed, means, train_s, variances, builds, verdicts }))
    }
}

impl PointResults<'_> {
    fn metric_index(&self, metric: &str) -> Option<usize> {
        self.context.metric_names.iter().position(|name| *name == metric)
    }

    /// Returns each finished seed with its value of the metric, which is NaN if it has none.
    fn values_by_seed(&self, metric: &str) -> impl Iterator<Item = (u64, f64)> {
        let metric_index = self.metric_index(metric);
        let is_training_time = metric == TRAIN_S;
        let value = move |run: &RunMetrics| match metric_index {
            Some(index) => run.means[index],
            None if is_training_time => run.train_s,
            None => f64::NAN,
        };
        self.runs.iter().map(move |run| (run.seed, value(run)))
    }

    pub fn limits(&self) -> Vec<LimitSummary> {
        let summary = |(index, constraint): (usize, &Constraint)| {
            LimitSummary::new(constraint, self.runs.iter().filter_map(|run| run.verdicts[index]))
        };
        self.plan.constraints_at(self.point).iter().enumerate().filter_map(summary).collect()
    }

    /// Returns the metric's plain mean over seeds, if that is finite.
    pub fn mean(&self, metric: &str) -> Option<f64> {
        let mean = self.values_by_seed(metric).map(|(_, value)| value).mean();
        mean.is_finite().then_some(mean)
    }

    /// Returns the metric's estimate, with the kind of interval that the user chose.
    pub fn interval(&self, metric: &str) -> Option<Interval> {
        let options = self.context.options;
        let values = self.values_by_seed(metric).map(|(_, value)| value);
        let Some(index) =
            self.metric_index(metric).filter(|_| options.spread == IntervalKind::Episodes)
        else {
            return options.interval_over_seeds(values);
        };
        // Every seed has equally many episodes, so the total variance is the mean variance within
        // seeds plus the variance between them. The last factor is Bessel's correction.
        let within_seeds = self.runs.iter().map(|run| run.variances[index]).mean();
        let episodes =
            (self.integer_setting("evaluation.episodes")? * self.runs.len() as u64) as f64;
        let variance = (within_seeds + values.population_variance()) * episodes / (episodes - 1.0);
        let centre = self.mean(metric)?;
        let std_dev = variance.sqrt();
        let range = std_dev.is_finite().then_some([centre - std_dev, centre + std_dev]);
        Some(Interval { centre, range, seeds: self.runs.len() })
    }

    pub fn seeds_text(&self) -> String {
        seeds_text(self.runs.len(), self.failed_seeds)
    }

    /// Returns whether the two were evaluated on the same episodes, as pairing by seed requires.
    pub fn pairs_with(&self, other: &Self) -> bool {
        let ours = self.plan.settings_at(self.point);
        let theirs = other.plan.settings_at(other.point);
        meet_same_episodes(&ours, &theirs, &self.context.design_keys)
    }

    /// Returns this point's metric minus the other's, over the seeds that both have finished. The
    /// caller must have checked [`Self::pairs_with`].
    pub fn paired_difference(&self, other: &Self, metric: &str) -> Option<Interval> {
        let theirs: HashMap<u64, f64> = other.values_by_seed(metric).collect();
        let differences =
            self.values_by_seed(metric).filter_map(|(seed, ours)| Some(ours - theirs.get(&seed)?));
        Some(Samples::new(differences, self.context.options.centre)?.conservative_interval())
    }

    pub fn integer_setting(&self, key: &str) -> Option<u64> {
        self.plan.value_at(self.point, key)?.as_u64()
    }

    pub fn numeric_setting(&self, key: &str) -> Option<f64> {
        self.plan.value_at(self.point, key)?.as_f64()
    }

    pub fn setting_text(&self, key: &str) -> String {
        self.plan.text_at(self.point, key)
    }

    /// Lists those of `keys` that the method has, such as `devices = 30, receiver = sic`.
    pub fn describe_settings<'k>(&self, keys: impl IntoIterator<Item = &'k str>) -> String {
        let present = keys.into_iter().filter(|key| self.plan.value_at(self.point, key).is_some());
        let setting =
            |key| format!("{} = {}", shown_key(key), self.setting_text(key).replace('"', ""));
        present.map(setting).collect::<Vec<_>>().join(", ")
    }
}
