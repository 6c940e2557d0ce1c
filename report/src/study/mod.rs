//! The results that a report is about: the chosen methods, each with a cell for each point.

mod cell;
mod merge;
mod reference;

use std::collections::BTreeSet;

use brink_common::keys::{Table, pick};
use brink_common::picture::Breakdown;
use brink_common::{BadInput, RunId};
use brink_experiment::{Catalog, Experiment, Point, check_label};
use brink_store::{Build, StoreError, Survey};
use rayon::prelude::*;

use self::cell::Run;
pub use self::cell::{Cell, Columns, TRAIN_S};
pub use self::merge::merged;
use self::reference::Reference;
use crate::draw::style::Style;
use crate::options::Options;

pub const MIXED_MARK: char = '†';

pub struct Study<'a> {
    pub experiment: &'a Experiment,
    pub options: &'a Options,
    pub surveys: &'a [Survey<'a>],
    /// Never empty.
    pub methods: Vec<Method<'a>>,
    against: usize,
    /// The keys that tell its rows apart.
    pub keys: Vec<&'a str>,
    pub breakdowns: &'static [Breakdown],
    pub trade: Option<[&'static str; 2]>,
}

pub struct Method<'a> {
    /// As the report shows it.
    pub label: String,
    pub style: Style,
    pub is_learned: bool,
    pub cells: Vec<Cell<'a>>,
    reference: usize,
}

impl<'a> Method<'a> {
    /// The cell that stands for it outside sweeps.
    pub fn reference(&self) -> &Cell<'a> {
        &self.cells[self.reference]
    }

    /// Each build that worked on its finished runs, once.
    pub fn builds(&self) -> Vec<&Build> {
        let mut builds: Vec<&Build> = Vec::new();
        for build in self.cells.iter().flat_map(|cell| &cell.runs).flat_map(|run| &run.builds) {
            if !builds.iter().any(|known| known.fingerprint == build.fingerprint) {
                builds.push(build);
            }
        }
        builds
    }
}

/// Whether any two of the builds would give some of these runs different results.
pub fn disagree(builds: &[&Build]) -> bool {
    builds.iter().any(|first| builds.iter().any(|second| !first.agrees_with(second)))
}

impl<'a> Study<'a> {
    pub fn read(
        experiment: &'a Experiment,
        surveys: &'a [Survey<'a>],
        columns: &'a Columns<'a>,
        catalog: &Catalog,
    ) -> Result<Self, StoreError> {
        let options = columns.options;
        let Choice { shown, against } = Choice::new(experiment, options)?;
        // A scenario that this program does not know is reported without its breakdowns.
        let kind = experiment.scenario_kind().and_then(|kind| catalog.find(kind).ok());
        let scenario = kind.and_then(|kind| (kind.build)(&Table::new()).ok());
        let reference = Reference::new(experiment, catalog, &options.at)?;

        let mut methods = Vec::new();
        for (index, label) in shown {
            let plan = &experiment.methods[index];
            let cell = |point: &'a Point| {
                let settings = plan.settings_at(point);
                let runs =
                    point.runs.par_iter().map(|run| Run::read(run, &settings, surveys, columns));
                let runs = runs.filter_map(Result::transpose).collect::<Result<_, _>>()?;
                let failed_seeds =
                    point.runs.iter().filter(|(_, id)| has_failed(surveys, id)).count();
                Ok(Cell { plan, point, runs, failed_seeds, columns })
            };
            let cells = plan.points.par_iter().map(cell).collect::<Result<_, StoreError>>()?;
            let is_learned = plan.settings.contains_key("method.episodes");
            // By its place in the experiment, so that picking methods changes no colour.
            let style = Style::nth(index).dashed(!is_learned);
            let reference = reference.point_of(plan);
            let mut method = Method { label, style, is_learned, cells, reference };
            if disagree(&method.builds()) {
                method.label.extend([' ', MIXED_MARK]);
            }
            methods.push(method);
        }
        let breakdowns = scenario.as_ref().map_or(&[][..], |scenario| scenario.breakdowns());
        let is_shown = |name: &&str| experiment.main_figures.iter().any(|main| main == name);
        let trade = scenario.and_then(|scenario| scenario.trade());
        let trade = trade.filter(|figures| figures.iter().all(is_shown));
        let keys = experiment.table_keys(catalog);
        Ok(Self { experiment, options, surveys, methods, against, keys, breakdowns, trade })
    }

    pub fn baseline(&self) -> &Method<'a> {
        &self.methods[self.against]
    }

    pub fn main_figures(&self) -> impl Iterator<Item = &'a str> + Clone + use<'a> {
        self.experiment.main_figures.iter().map(String::as_str)
    }
}

/// Whether the run has failed in some folder and finished in none.
pub fn has_failed(surveys: &[Survey<'_>], id: &RunId) -> bool {
    surveys.iter().any(|it| it.has_failed(id)) && !surveys.iter().any(|it| it.has_finished(id))
}

struct Choice {
    /// Indices into the experiment's methods, with labels.
    shown: Vec<(usize, String)>,
    /// An index into `shown`.
    against: usize,
}

impl Choice {
    fn new(experiment: &Experiment, options: &Options) -> Result<Self, BadInput> {
        let names: Vec<&str> = experiment.methods.iter().map(|method| &*method.name).collect();
        let find = |flag, name: &str| {
            let exact = names.iter().position(|known| *known == name);
            exact
                .map_or_else(|| pick(name, &names), Ok)
                .map_err(|why| BadInput(format!("{flag} {why}")))
        };
        let mut labels = names.clone();
        for setting in &options.labels {
            // Names and labels may both hold `=`.
            let mut splits =
                setting.match_indices('=').map(|(at, _)| (&setting[..at], &setting[at + 1..]));
            let split = splits.rfind(|(name, _)| names.contains(name)).or(setting.split_once('='));
            let malformed = || BadInput(format!("--label {setting:?}: write NAME=LABEL"));
            let (name, label) = split.ok_or_else(malformed)?;
            check_label(label).map_err(|why| BadInput(format!("--label: a label {why}")))?;
            labels[find("--label", name)?] = label;
        }
        let picked: Vec<usize> = match &options.methods[..] {
            [] => (0..names.len()).collect(),
            some => some.iter().map(|name| find("--method", name)).collect::<Result<_, _>>()?,
        };
        let mut seen = BTreeSet::new();
        if let Some(&twice) = picked.iter().find(|&&index| !seen.insert(labels[index])) {
            return Err(BadInput(format!("two methods would be shown as {:?}", labels[twice])));
        }
        let against = options.against.as_ref().map(|name| find("--against", name)).transpose()?;
        let against = picked.iter().position(|&index| against.is_none_or(|wanted| wanted == index));
        let against =
            against.ok_or(BadInput("--against must name a method that is shown".into()))?;
        let shown = picked.into_iter().map(|index| (index, labels[index].to_string())).collect();
        Ok(Self { shown, against })
    }
}
