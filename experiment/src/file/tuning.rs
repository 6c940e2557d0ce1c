//! A search that gives every learned method of a file the same number of trials.
//!
//! Every trial trains on one seed. The best tenth and the file's own settings then train on two
//! more, since the best of many single runs is mostly a lucky one.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use brink_common::keys::{KeyError, Table, Value};
use brink_common::{BadInput, RunId, RunSpec};
use brink_rl::Job;
use brink_rl::method::Score;
use serde::Serialize;

use super::ranges::Ranges;
use super::trials::{SearchSpace, alternative_to};
use super::{Block, Draft, SourcedValue};
use crate::{Catalog, EPISODES_KEY, MethodPlan, Submission, TUNING_KEY};

pub const MAX_TRIALS: usize = 5000;
/// Tuning seeds start here, far from any that people choose. Those in the file are passed over.
const FIRST_SEED: u64 = 1_000_000_001;
const SEEDS_OF_FINALISTS: usize = 3;
const TRIALS_PER_FINALIST: usize = 10;
/// These would change the budget or the task, which must be the same in every trial.
const UNTUNABLE_KEYS: [&str; 5] = ["episodes", "at_most", "at_least", "select_by", "init_from"];

/// The mean of each metric over the evaluation of each finished run.
pub type RunMeans = HashMap<RunId, BTreeMap<String, f64>>;

#[derive(Debug, thiserror::Error)]
#[error("`{0}` has no trial that finished on all its seeds: `brink status` gives the causes")]
pub struct NoFinishedTrial(String);

pub struct Search {
    /// The user's file, with the flags' keys moved into its methods.
    file: Draft,
    name: String,
    methods: Vec<SearchedMethod>,
    seeds: Vec<u64>,
    /// Every trial on every seed, as a method of its own. They are in the order of `methods`.
    all_trials: Submission,
}

struct SearchedMethod {
    name: String,
    /// Its index among the file's methods.
    index: usize,
    /// Its name with the values at which its swept keys are held.
    point: String,
    job: Job,
    /// The keys that each trial changes.
    trials: Vec<Table>,
}

/// What a search has found.
#[derive(Serialize)]
pub struct Tuning {
    pub methods: Vec<TunedMethod>,
    /// The text of `tuned.toml`.
    #[serde(skip)]
    pub file: String,
}

#[derive(Serialize)]
pub struct TunedMethod {
    pub method: String,
    /// Its name with the values at which its swept keys were held.
    pub point: String,
    pub searched_keys: BTreeSet<String>,
    pub episodes: u64,
    /// The best trial, counted from 1. The first has the file's own settings.
    pub trial: usize,
    pub failed_trials: usize,
    pub metric: &'static str,
    /// The metric's means over the tuning seeds, with the file's settings and with the best.
    pub untuned: Option<f64>,
    pub tuned: Option<f64>,
    pub limits_held: bool,
    /// The keys that the best trial changes.
    pub settings: Table,
}

impl Search {
    /// Checks the file and draws `trials` settings for each learned method, at one point of any sweeps.
    pub fn new(draft: &Draft, catalog: &Catalog, trials: usize) -> Result<Self, BadInput> {
        if !(1..=MAX_TRIALS).contains(&trials) {
            return Err(BadInput(format!(
                "`trials` must be between 1 and {MAX_TRIALS}, not {trials}"
            )));
        }
        let whole = draft.resolve(catalog)?;
        let final_seeds: BTreeSet<u64> = whole.rows().map(|row| row.seed).collect();
        let unused_seeds = (FIRST_SEED..).filter(|seed| !final_seeds.contains(seed));
        let seeds: Vec<u64> = unused_seeds.take(SEEDS_OF_FINALISTS).collect();

        let placed = draft.place_methods(&whole, catalog);
        let blocks = placed.iter().map(|method| method.block.clone()).collect();
        let file = Draft { methods: blocks, method_overrides: Block::default(), ..draft.clone() };
        let trial_blocks = placed.iter().map(|method| method.trial_block.clone()).collect();
        let at_point = draft.with_only(trial_blocks).resolve(catalog)?;

        let mut methods = Vec::new();
        let mut used_ranges = BTreeSet::new();
        for (index, (plan, method)) in at_point.methods.iter().zip(&placed).enumerate() {
            let spec = RunSpec { settings: plan.settings.clone(), seed: 0 };
            let job = catalog.restore(&spec).map_err(|error| BadInput(error.to_string()))?;
            let swept = Vec::from_iter(
                method.swept_keys.iter().filter_map(|key| key.strip_prefix("method.")),
            );
            let set_keys =
                method.block.keys.keys().map(String::as_str).chain(swept.iter().copied());
            let space =
                SearchSpace { catalog, job, set_keys: set_keys.map(String::from).collect() };
            let is_open = |key: &str| space.has_key(key) && !swept.contains(&key);
            let mut ranges = draft.ranges.clone();
            ranges.retain(|key, _| is_open(key));
            used_ranges.extend(ranges.keys().cloned());
            let own_ranges = &draft.method_ranges[index];
            check_ranges(own_ranges, is_open, catalog)?;
            ranges.extend(own_ranges.clone());
            if space.job.learning().is_some() {
                let trials = space.draw_trials(ranges, trials)?;
                methods.push(SearchedMethod {
                    name: plan.name.clone(),
                    index,
                    point: plan.label_at(
                        &plan.points[0],
                        &Vec::from_iter(method.swept_keys.iter().map(String::as_str)),
                    ),
                    job: space.job,
                    trials,
                });
            }
        }
        if methods.is_empty() {
            return Err(BadInput(format!(
                "{}: it has no learned method to tune",
                draft.top.origin
            )));
        }
        check_ranges(&draft.ranges, |key| used_ranges.contains(key), catalog)?;

        let name = whole.name;
        let mut trial_blocks = Vec::new();
        for method in &methods {
            for (number, changes) in (1..).zip(&method.trials) {
                let mut block = placed[method.index].trial_block.with_changes(changes);
                block.insert("name", format!("{} #{number}", method.name));
                trial_blocks.push(block);
            }
        }
        let mut trial_draft = draft.with_only(trial_blocks);
        trial_draft.top.insert("name", format!("{name}-tuning"));
        trial_draft.top.insert("seeds", seeds.clone());
        trial_draft.top.insert(TUNING_KEY, true);
        let all_trials = trial_draft.submission(catalog)?;
        Ok(Self { file, name, methods, seeds, all_trials })
    }

    /// Returns the name of the experiment that holds the trials.
    pub fn name(&self) -> &str {
        &self.all_trials.experiment.name
    }

    /// Replaces each of the file's methods among `names` by the names of its trials.
    pub fn trial_names(&self, names: &[String]) -> Vec<String> {
        let of_name = |name: &String| match self
            .methods_with_plans()
            .find(|(method, _)| method.name == *name)
        {
            Some((_, plans)) => plans.iter().map(|plan| plan.name.clone()).collect(),
            None => vec![name.clone()],
        };
        names.iter().flat_map(of_name).collect()
    }

    /// Runs both rounds. `train` must finish or fail every run of the experiment that it is given, and
    /// return the means of those runs alone.
    pub fn run<E: From<NoFinishedTrial>>(
        &self,
        mut train: impl FnMut(Submission) -> Result<RunMeans, E>,
    ) -> Result<Tuning, E> {
        let first_round = train(self.round(&BTreeSet::new()))?;
        let mut finalists = BTreeSet::new();
        for (method, plans) in self.methods_with_plans() {
            let best = method.ranking(plans, &first_round, 1).into_iter();
            let chosen = best.take(plans.len().div_ceil(TRIALS_PER_FINALIST)).chain([0]);
            finalists.extend(chosen.map(|trial| plans[trial].name.as_str()));
        }
        let means = train(self.round(&finalists))?;

        let mut file = self.file.clone();
        file.top.insert("name", format!("{}-tuned", self.name));
        let mut tuned = Vec::new();
        for (method, plans) in self.methods_with_plans() {
            let Some(&best) = method.ranking(plans, &means, SEEDS_OF_FINALISTS).first() else {
                return Err(NoFinishedTrial(method.name.clone()).into());
            };
            let metric = method.job.criterion().metric;
            let mean_in = |trial: usize| mean_of(&plans[trial], &means, SEEDS_OF_FINALISTS, metric);
            let score = method.score(&plans[best], &means, SEEDS_OF_FINALISTS);
            tuned.push(TunedMethod {
                method: method.name.clone(),
                point: method.point.clone(),
                searched_keys: method.trials.iter().flat_map(Table::keys).cloned().collect(),
                episodes: method.job.spec.settings[EPISODES_KEY].as_u64().unwrap_or_default(),
                trial: best + 1,
                failed_trials: plans.len() - method.ranking(plans, &means, 1).len(),
                metric,
                untuned: mean_in(0),
                tuned: mean_in(best),
                limits_held: score.is_some_and(|score| score.violation == 0.0),
                settings: method.trials[best].clone(),
            });
            file.methods[method.index] =
                file.methods[method.index].with_changes(&method.trials[best]);
        }
        let trials = self.methods[0].trials.len();
        let header = format!(
            "# Each learned method has the settings that did best in `brink tune --trials {trials}`.\n"
        );
        Ok(Tuning { methods: tuned, file: header + &file.into_toml() })
    }

    /// Returns the runs of every trial on the first seed, and of the finalists on all seeds.
    fn round(&self, finalists: &BTreeSet<&str>) -> Submission {
        let is_run = |row: crate::Row<'_>| {
            row.seed == self.seeds[0] || finalists.contains(&*row.method.name)
        };
        let experiment = self.all_trials.experiment.filtered(is_run);
        Submission { experiment, ..self.all_trials.clone() }
    }

    fn methods_with_plans(&self) -> impl Iterator<Item = (&SearchedMethod, &[MethodPlan])> {
        let plans = self.all_trials.experiment.methods.chunks(self.methods[0].trials.len());
        self.methods.iter().zip(plans)
    }
}

impl SearchedMethod {
    /// Lists the trials that have finished on their first `seeds` seeds, the best first.
    fn ranking(&self, plans: &[MethodPlan], means: &RunMeans, seeds: usize) -> Vec<usize> {
        let with_score = |(trial, plan)| Some((self.score(plan, means, seeds)?, trial));
        let mut scored: Vec<_> = plans.iter().enumerate().filter_map(with_score).collect();
        scored.sort_by(|first, second| first.partial_cmp(second).expect("metrics are finite"));
        scored.into_iter().map(|(_, trial)| trial).collect()
    }

    fn score(&self, plan: &MethodPlan, means: &RunMeans, seeds: usize) -> Option<Score> {
        self.job.score(|metric| mean_of(plan, means, seeds, metric))
    }
}

/// Returns a metric's mean over a trial's first `seeds` seeds, if they have all finished.
fn mean_of(plan: &MethodPlan, means: &RunMeans, seeds: usize, metric: &str) -> Option<f64> {
    let values = plan.points[0].runs[..seeds].iter().map(|(_, id)| means.get(id)?.get(metric));
    Some(values.sum::<Option<f64>>()? / seeds as f64)
}

/// Refuses a range of a key that may not be tuned, or that `applies` to no method.
fn check_ranges(
    ranges: &Ranges,
    applies: impl Fn(&str) -> bool,
    catalog: &Catalog,
) -> Result<(), BadInput> {
    let known = catalog.method_keys();
    for (key, range) in ranges {
        let reason = match key.as_str() {
            key if UNTUNABLE_KEYS.contains(&key) => {
                "cannot be tuned, since all trials must share it".into()
            }
            key if applies(key) => continue,
            key if known.contains(&key) => {
                "has no effect on the methods that it is given for, or a sweep sets it".into()
            }
            key => KeyError::unknown(key, &known).reason,
        };
        let here =
            SourcedValue { value: Value::Null, origin: range.origin.clone().unwrap_or_default() };
        return Err(here.error_at(&format!("tune.{key}"), reason));
    }
    Ok(())
}

impl Block {
    pub(super) fn insert(&mut self, key: &str, value: impl Into<Value>) {
        let given =
            SourcedValue { value: value.into(), origin: format!("{} (tuning)", self.origin) };
        self.keys.insert(key.to_string(), given);
    }

    fn with_changes(&self, changes: &Table) -> Self {
        let mut block = self.clone();
        for (key, value) in changes {
            block.keys.retain(|own, _| Some(own.as_str()) != alternative_to(key));
            block.insert(key, value.clone());
        }
        block
    }
}
