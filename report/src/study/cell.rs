//! One method at one point, over its finished seeds.

use std::collections::HashMap;

use brink_common::{RunId, Settings};
use brink_experiment::{MethodPlan, Point, meet_same_episodes, shown_key};
use brink_store::{Build, RunTable, StoreError, Survey};
use statrs::statistics::Statistics;

use crate::interval::{Interval, Samples};
use crate::options::{Options, Spread};
use crate::seeds_text;

/// Stands beside the scenario's figures as one more; a fixed policy lacks it.
pub const TRAIN_S: &str = "train_s";

/// What every cell shares.
pub struct Columns<'a> {
    /// The scenario's figures.
    pub names: Vec<&'a str>,
    pub options: &'a Options,
    /// The scenario's keys in which the two cells of a pair may differ.
    pub design_keys: Vec<&'static str>,
}

pub struct Run {
    seed: u64,
    /// By column; NaN for a figure that another build did not record.
    figures: Vec<f64>,
    train_s: f64,
    /// By column, over the evaluation's episodes. Read only when that spread is shown.
    variances: Vec<f64>,
    pub builds: Vec<Build>,
}

pub struct Cell<'a> {
    pub plan: &'a MethodPlan,
    pub point: &'a Point,
    pub runs: Vec<Run>,
    pub failed_seeds: usize,
    pub columns: &'a Columns<'a>,
}

impl Run {
    /// From the first folder in which it has finished.
    pub fn read(
        (seed, id): &(u64, RunId),
        settings: &Settings,
        surveys: &[Survey<'_>],
        columns: &Columns<'_>,
    ) -> Result<Option<Self>, StoreError> {
        let Some(survey) = surveys.iter().find(|s| s.has_finished(id)) else { return Ok(None) };
        let Some(result) = survey.result(id)? else { return Ok(None) };
        let names = &columns.names;
        let mut variances = Vec::new();
        if columns.options.spread == Spread::Episodes {
            let mut episodes = Vec::new();
            let keep = |row: &[f64]| episodes.extend_from_slice(row);
            survey.read_table((id, RunTable::Evaluation), names, keep)?;
            let column = |index| episodes.iter().skip(index).step_by(names.len());
            variances.extend((0..names.len()).map(|index| column(index).population_variance()));
        }
        let figure = |name: &&str| result.figures.get(*name).copied().unwrap_or(f64::NAN);
        let figures = names.iter().map(figure).collect();
        let train_s = if result.policy.is_some() { result.train_s } else { f64::NAN };
        let builds = result.builds.into_iter().map(|build| build.upgraded(settings)).collect();
        Ok(Some(Self { seed: *seed, figures, train_s, variances, builds }))
    }
}

impl Cell<'_> {
    fn column(&self, figure: &str) -> Option<usize> {
        self.columns.names.iter().position(|name| *name == figure)
    }

    /// By seed.
    fn values(&self, figure: &str) -> impl Iterator<Item = (u64, f64)> {
        let column = self.column(figure);
        let otherwise = if figure == TRAIN_S { 1.0 } else { f64::NAN };
        let value = move |run: &Run| column.map_or(otherwise * run.train_s, |c| run.figures[c]);
        self.runs.iter().map(move |run| (run.seed, value(run)))
    }

    pub fn mean(&self, figure: &str) -> Option<f64> {
        Some(self.values(figure).map(|(_, value)| value).mean()).filter(|mean| mean.is_finite())
    }

    pub fn interval(&self, figure: &str) -> Option<Interval> {
        let (options, values) = (self.columns.options, self.values(figure).map(|(_, v)| v));
        let Some(column) = self.column(figure).filter(|_| options.spread == Spread::Episodes)
        else {
            return options.over_seeds(values);
        };
        // Every seed has as many episodes, so the variance is that within plus that between.
        let within = self.runs.iter().map(|run| run.variances[column]).mean();
        let episodes = (self.count("evaluation.episodes")? * self.runs.len() as u64) as f64;
        let variance = (within + values.population_variance()) * episodes / (episodes - 1.0);
        let (centre, half) = (self.mean(figure)?, variance.sqrt());
        let range = half.is_finite().then_some([centre - half, centre + half]);
        Some(Interval { centre, range, seeds: self.runs.len() })
    }

    pub fn seeds_text(&self) -> String {
        seeds_text(self.runs.len(), self.failed_seeds)
    }

    /// Whether the two were evaluated on the same episodes, without which their seeds form no pairs.
    pub fn pairs_with(&self, other: &Self) -> bool {
        let [ours, theirs] = [self, other].map(|cell| cell.plan.settings_at(cell.point));
        meet_same_episodes(&ours, &theirs, &self.columns.design_keys)
    }

    /// Seed by seed, over the seeds that both have finished. The two must pair with each other.
    pub fn minus(&self, other: &Self, figure: &str) -> Option<Interval> {
        let theirs: HashMap<u64, f64> = other.values(figure).collect();
        let paired = self.values(figure).filter_map(|(seed, ours)| Some(ours - theirs.get(&seed)?));
        Some(Samples::new(paired, self.columns.options.centre)?.cautious())
    }

    pub fn count(&self, key: &str) -> Option<u64> {
        self.plan.value_at(self.point, key)?.as_u64()
    }

    pub fn number(&self, key: &str) -> Option<f64> {
        self.plan.value_at(self.point, key)?.as_f64()
    }

    pub fn text(&self, key: &str) -> String {
        self.plan.text_at(self.point, key)
    }

    /// Such as `devices = 30, receiver = sic`, of those of `keys` that the method has.
    pub fn describe<'k>(&self, keys: impl IntoIterator<Item = &'k str>) -> String {
        let held = keys.into_iter().filter(|key| self.plan.value_at(self.point, key).is_some());
        let setting = |key| format!("{} = {}", shown_key(key), self.text(key).replace('"', ""));
        held.map(setting).collect::<Vec<_>>().join(", ")
    }
}
