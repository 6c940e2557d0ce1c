//! The results that a report is about: those of the chosen methods, at each of their points.

mod merge;
mod point;
mod reference;

use std::collections::{BTreeSet, HashMap};

use brink_common::keys::{Table, pick};
use brink_common::picture::Breakdown;
use brink_common::{BadInput, RunId};
use brink_experiment::{Catalog, EVALUATION_EPISODES_KEY, Experiment, Point, check_label};
use brink_store::{Build, RunIndex, StoreError};
use rayon::prelude::*;

pub use self::merge::merge_experiments;
use self::point::RunMetrics;
pub use self::point::{PointResults, ResultsContext, TRAIN_S};
use self::reference::ReferenceSelector;
use crate::draw::style::Style;
use crate::options::Options;

/// The mark after the label of a method whose runs come from builds that disagree.
pub const MIXED_MARK: char = '†';

/// All the data that a report is drawn from.
pub struct Study<'a> {
    pub experiment: &'a Experiment,
    pub options: &'a Options,
    pub surveys: &'a [RunIndex<'a>],
    /// The methods that are shown. There is at least one.
    pub methods: Vec<MethodResults<'a>>,
    /// The index in `methods` of the one that the others are compared with.
    baseline_index: usize,
    /// The keys that tell the experiment's rows apart.
    pub table_keys: Vec<&'a str>,
    pub breakdowns: &'static [Breakdown],
    /// The two metrics to plot against each other along a sweep, x first.
    pub tradeoff_metrics: Option<[&'static str; 2]>,
}

/// One method's results at all its points.
pub struct MethodResults<'a> {
    /// The method's name as the report shows it.
    pub label: String,
    pub style: Style,
    pub is_learned: bool,
    pub points: Vec<PointResults<'a>>,
    reference_index: usize,
}

impl<'a> MethodResults<'a> {
    /// Returns the point that represents the method outside sweeps.
    pub fn reference(&self) -> &PointResults<'a> {
        &self.points[self.reference_index]
    }

    /// Returns the label with the values that `keys` have at a point, as in `ippo (devices = 60)`.
    pub fn label_at(&self, results: &PointResults<'_>, keys: &[&str]) -> String {
        match results.describe_settings(keys.iter().copied()) {
            settings if settings.is_empty() => self.label.clone(),
            settings => format!("{} ({settings})", self.label),
        }
    }

    /// Returns the first cells of a row of data: the label, and the values of `keys` at a point.
    pub fn label_cells(&self, results: &PointResults<'_>, keys: &[&str]) -> Vec<String> {
        let values = keys.iter().map(|key| results.setting_text(key));
        std::iter::once(self.label.clone()).chain(values).collect()
    }

    /// Returns each build that worked on the method's finished runs, once.
    pub fn builds(&self) -> Vec<&Build> {
        let mut builds: Vec<&Build> = Vec::new();
        for build in self.points.iter().flat_map(|point| &point.runs).flat_map(|run| &run.builds) {
            if !builds.iter().any(|known| known.fingerprint == build.fingerprint) {
                builds.push(build);
            }
        }
        builds
    }
}

/// Returns whether any two of the builds would give some of these runs different results.
pub fn builds_disagree(builds: &[&Build]) -> bool {
    builds.iter().any(|first| builds.iter().any(|second| !first.agrees_with(second)))
}

impl<'a> Study<'a> {
    pub fn read(
        experiment: &'a Experiment,
        surveys: &'a [RunIndex<'a>],
        context: &'a ResultsContext<'a>,
        catalog: &Catalog,
    ) -> Result<Self, StoreError> {
        let options = context.options;
        let MethodSelection { shown, baseline_index } = MethodSelection::new(experiment, options)?;
        // A scenario that this program does not know is reported without its breakdowns.
        let kind = experiment.scenario_kind().and_then(|kind| catalog.find(kind).ok());
        let scenario = kind.and_then(|kind| (kind.build)(&Table::new()).ok());
        let reference_selector = ReferenceSelector::new(experiment, catalog, &options.at)?;

        let mut methods = Vec::new();
        for SelectedMethod { index, label } in shown {
            let plan = &experiment.methods[index];
            let read_point = |point: &'a Point| {
                let settings = plan.settings_at(point);
                let runs = point
                    .runs
                    .par_iter()
                    .map(|(seed, id)| RunMetrics::read(*seed, id, &settings, surveys, context));
                let runs = runs.filter_map(Result::transpose).collect::<Result<_, _>>()?;
                let failed_seeds =
                    point.runs.iter().filter(|(_, id)| has_failed(surveys, id)).count();
                Ok(PointResults { plan, point, runs, failed_seeds, context })
            };
            let points =
                plan.points.par_iter().map(read_point).collect::<Result<_, StoreError>>()?;
            let is_learned = plan.settings.contains_key("method.episodes");
            // The style follows the index in the experiment, so picking methods changes no colour.
            let style = Style::nth(index).dashed(!is_learned);
            let reference_index = reference_selector.point_index(plan);
            let mut method = MethodResults { label, style, is_learned, points, reference_index };
            if builds_disagree(&method.builds()) {
                method.label.extend([' ', MIXED_MARK]);
            }
            methods.push(method);
        }
        let breakdowns = scenario.as_ref().map_or(&[][..], |scenario| scenario.breakdowns());
        let is_main_metric = |name: &&str| experiment.main_metrics.iter().any(|main| main == name);
        let tradeoff_metrics = scenario
            .and_then(|scenario| scenario.trade())
            .filter(|metrics| metrics.iter().all(is_main_metric));
        let table_keys = experiment.table_keys(catalog);
        Ok(Self {
            experiment,
            options,
            surveys,
            methods,
            baseline_index,
            table_keys,
            breakdowns,
            tradeoff_metrics,
        })
    }

    /// Returns the method that differences are taken from.
    pub fn baseline(&self) -> &MethodResults<'a> {
        &self.methods[self.baseline_index]
    }

    /// Returns those of the table keys in which these points differ. A key that only some methods
    /// can have counts if it varies within one of them, since their names say the rest.
    pub fn differing_keys(&self, points: &[&PointResults<'_>]) -> Vec<&'a str> {
        let differs = |key: &&str| {
            let is_shared = key.starts_with("scenario.") || *key == EVALUATION_EPISODES_KEY;
            let mut first_values = HashMap::new();
            points.iter().any(|results| {
                let group = (!is_shared).then_some(&results.plan.name);
                let value = results.plan.value_at(results.point, key);
                *first_values.entry(group).or_insert(value) != value
            })
        };
        self.table_keys.iter().copied().filter(differs).collect()
    }

    pub fn main_metrics(&self) -> impl Iterator<Item = &'a str> + Clone + use<'a> {
        self.experiment.main_metrics.iter().map(String::as_str)
    }
}

/// Returns whether the run has failed in some folder and finished in none.
pub fn has_failed(surveys: &[RunIndex<'_>], id: &RunId) -> bool {
    surveys.iter().any(|run_index| run_index.has_failed(id))
        && !surveys.iter().any(|run_index| run_index.has_finished(id))
}

/// The methods that `--method`, `--label` and `--against` ask for.
struct MethodSelection {
    shown: Vec<SelectedMethod>,
    /// The index in `shown` of the method that the others are compared with.
    baseline_index: usize,
}

struct SelectedMethod {
    /// The method's index in the experiment.
    index: usize,
    label: String,
}

impl MethodSelection {
    fn new(experiment: &Experiment, options: &Options) -> Result<Self, BadInput> {
        let names: Vec<&str> = experiment.methods.iter().map(|method| &*method.name).collect();
        let find = |flag, name: &str| {
            let exact = names.iter().position(|known| *known == name);
            exact
                .map_or_else(|| pick(name, &names), Ok)
                .map_err(|reason| BadInput(format!("{flag} {reason}")))
        };
        let mut labels = names.clone();
        for setting in &options.labels {
            // Names and labels may both hold `=`.
            let mut splits =
                setting.match_indices('=').map(|(at, _)| (&setting[..at], &setting[at + 1..]));
            let split = splits.rfind(|(name, _)| names.contains(name)).or(setting.split_once('='));
            let malformed = || BadInput(format!("--label {setting:?}: write NAME=LABEL"));
            let (name, label) = split.ok_or_else(malformed)?;
            check_label(label).map_err(|reason| BadInput(format!("--label: a label {reason}")))?;
            labels[find("--label", name)?] = label;
        }
        let picked: Vec<usize> = match &options.methods[..] {
            [] => (0..names.len()).collect(),
            some => some.iter().map(|name| find("--method", name)).collect::<Result<_, _>>()?,
        };
        let mut seen = BTreeSet::new();
        if let Some(&duplicate) = picked.iter().find(|&&index| !seen.insert(labels[index])) {
            return Err(BadInput(format!("two methods would be shown as {:?}", labels[duplicate])));
        }
        let against = options.against.as_ref().map(|name| find("--against", name)).transpose()?;
        let baseline_index =
            picked.iter().position(|&index| against.is_none_or(|wanted| wanted == index));
        let baseline_index =
            baseline_index.ok_or(BadInput("--against must name a method that is shown".into()))?;
        let shown = picked
            .into_iter()
            .map(|index| SelectedMethod { index, label: labels[index].to_string() })
            .collect();
        Ok(Self { shown, baseline_index })
    }
}
