//! A policy that is played outside Brink, as one more method of a stored experiment.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};

use brink_common::experiment::{Experiment, MethodPlan, Point, changes, check_label};
use brink_common::file::Draft;
use brink_common::method::{ALGORITHMS, Choice};
use brink_common::{BadInput, Episode, Job, Purpose, RunSpec, Settings};
use brink_sim::Catalog;
use brink_sim::keys::pick;
use brink_store::{Artifacts, Build, Claim, Plan, Revision, Store, StoreError};
use sha2::{Digest, Sha256};

use super::OtherBuilds;

const ALGORITHM_KEY: &str = "method.algorithm";
const EPISODES_KEY: &str = "evaluation.episodes";
/// For messages.
const ORIGIN: &str = "the experiment's scenario";
const ALGORITHM: &str = "external";

pub(super) fn is_external(method: &MethodPlan) -> bool {
    method.settings.get(ALGORITHM_KEY).is_some_and(|name| name == ALGORITHM)
}

pub struct External<'a> {
    pub catalog: &'a Catalog,
    pub store: &'a Store,
    pub build: &'a Build,
    pub other_builds: &'a OtherBuilds,
    /// An external method of this name is replaced.
    pub name: &'a str,
    /// The method whose scenario it is played in; by default, the scenario that most methods have.
    pub like: Option<&'a str>,
    /// Scenario keys of its own, as `--set` takes them, which no sweep moves.
    pub pinned: &'a [String],
}

/// The evaluation episodes of one seed at one sweep point.
pub struct Trial {
    /// Its method means nothing.
    pub job: Job,
    sweeps: Vec<String>,
}

/// The settings that decide which episodes a run is evaluated on.
fn world_of(mut settings: Settings) -> Settings {
    settings.retain(|key, _| key.starts_with("scenario.") || key == EPISODES_KEY);
    settings
}

impl External<'_> {
    /// What is to be played, or why the results could not be stored.
    pub fn trials(&self) -> Result<Vec<Trial>, StoreError> {
        check_label(self.name).map_err(|reason| BadInput(format!("`name` {reason}")))?;
        let (mut experiment, _) = self.without_namesake(self.store.revision()?.experiment)?;
        experiment.methods.retain(|method| !is_external(method));
        self.other_builds.stale_runs(&experiment, &self.store.survey()?, self.build)?;

        let kind = self.catalog.find(experiment.scenario_kind().unwrap_or_default());
        let kind = kind.map_err(|error| BadInput(format!("the folder's scenario: {error}")))?;
        let stand_in = kind.fixed_policies.first().copied().unwrap_or("mappo");
        let (mut trials, mut places) = (Vec::<Trial>::new(), HashMap::new());
        let (mut seen, mut seeds) = (HashSet::new(), Vec::new());
        seeds.extend(experiment.rows().map(|row| row.seed).filter(|&seed| seen.insert(seed)));
        for (sweep, settings) in self.points(&experiment)? {
            let mut draft = Draft::from_scenario(&settings, ORIGIN);
            self.pinned.iter().try_for_each(|assignment| draft.set(assignment))?;
            let mut more = vec![(ALGORITHM_KEY, stand_in.into(), ORIGIN)];
            more.extend(
                settings.get(EPISODES_KEY).map(|count| (EPISODES_KEY, count.clone(), ORIGIN)),
            );
            let _data = self.store.load_data(&RunSpec { settings, seed: 0 })?;
            let settings = draft.job(self.catalog, &more, 0)?.spec.settings;
            for &seed in &seeds {
                let job = Job::new(self.catalog, &RunSpec { settings: settings.clone(), seed });
                let job = job.map_err(|error| BadInput(error.to_string()))?;
                let place = *places.entry(job.spec.id()).or_insert_with(|| {
                    trials.push(Trial { job, sweeps: Vec::new() });
                    trials.len() - 1
                });
                let sweeps = &mut trials[place].sweeps;
                sweeps.extend(sweep.filter(|name| !sweeps.contains(name)).cloned());
            }
        }
        Ok(trials)
    }

    /// Stores each trial's `[episodes, figures]`. The runs are whole before the experiment lists
    /// them, so `resume` never meets one that is unfinished, however this is cut short.
    pub fn record(&self, trials: &[Trial], figures: &[Vec<f64>]) -> Result<(), StoreError> {
        for (Trial { job, .. }, figures) in trials.iter().zip(figures) {
            for (index, figures) in (0..).zip(figures.chunks(job.kind.figures.len())) {
                let episode = Episode { index, figures: figures.to_vec(), trajectory: None };
                episode.check(job, Purpose::Evaluation).map_err(BadInput)?;
            }
        }
        // A run's id stands for its result, and here no settings determine that.
        let mut hasher = Sha256::new_with_prefix(self.name).chain_update(&self.build.fingerprint);
        figures.iter().flatten().for_each(|figure| hasher.update(figure.to_le_bytes()));
        let digest = hex::encode(&hasher.finalize()[..8]);

        let name = self.name.to_string();
        let mut method = MethodPlan { name, ..MethodPlan::default() };
        let mut places = HashMap::new();
        for (Trial { job, sweeps }, figures) in trials.iter().zip(figures) {
            let mut settings = world_of(job.spec.settings.clone());
            settings.insert(ALGORITHM_KEY.to_string(), ALGORITHM.into());
            settings.insert("method.digest".to_string(), digest.as_str().into());
            if method.points.is_empty() {
                method.settings = settings.clone();
            }
            let changes = changes(&method.settings, &settings);
            let place = *places.entry(changes.clone()).or_insert_with(|| {
                let (sweeps, effort) = (sweeps.clone(), job.effort());
                method.points.push(Point { sweeps, changes, effort, runs: Vec::new() });
                method.points.len() - 1
            });
            let spec = RunSpec { settings, seed: job.spec.seed };
            method.points[place].runs.push((spec.seed, spec.id()));
            self.store_run(&spec, job.kind.figures, figures)?;
        }
        self.enlist(method)?;
        self.store.refresh_results().map(drop)
    }

    fn store_run(&self, spec: &RunSpec, names: &[&str], figures: &[f64]) -> Result<(), StoreError> {
        let claim = Claim { build: self.build.clone(), locked: false };
        let Some(attempt) = self.store.claim(&spec.id(), claim)? else { return Ok(()) };
        let (builds, devices) = (vec![self.build.clone()], Vec::new());
        let (figure_names, policy, train_s) = (names, None, 0.0);
        let artifacts = Artifacts { spec, policy, figure_names, figures, train_s, builds, devices };
        attempt.finish(artifacts).map(drop)
    }

    fn enlist(&self, mut method: MethodPlan) -> Result<(), StoreError> {
        let latest = self.store.revision()?;
        let (mut experiment, place) = self.without_namesake(latest.experiment.clone())?;
        method.files = experiment.methods.iter().flat_map(|other| other.files.clone()).collect();
        experiment.methods.insert(place, method);
        if experiment == latest.experiment {
            return Ok(());
        }
        let (number, build) = (latest.number + 1, self.build.clone());
        let next = Revision { number, build, experiment: experiment.clone() };
        let adopted = self.store.adopt(Plan::New(next), &experiment)?.experiment;
        let listed: HashSet<_> = adopted.rows().map(|row| row.id).collect();
        let mut replaced = latest.experiment.rows().filter(|row| !listed.contains(row.id));
        replaced.try_for_each(|row| self.store.discard(row.id))
    }

    /// Also returns where this method belongs among the others.
    fn without_namesake(
        &self,
        mut experiment: Experiment,
    ) -> Result<(Experiment, usize), BadInput> {
        let methods = &mut experiment.methods;
        let place = methods.iter().position(|method| method.name.eq_ignore_ascii_case(self.name));
        if place.is_some_and(|place| !is_external(&methods.remove(place))) {
            let reason = "is taken by a method that Brink runs: give this one its own";
            return Err(BadInput(format!("`name` {:?} {reason}", self.name)));
        }
        let place = place.unwrap_or(methods.len());
        Ok((experiment, place))
    }

    /// Each sweep's points, and those of no sweep.
    fn points<'e>(
        &self,
        experiment: &'e Experiment,
    ) -> Result<Vec<(Option<&'e String>, Settings)>, BadInput> {
        let swept = experiment.swept_keys();
        let model = self.model(experiment)?;
        let world_at = |method: &MethodPlan, point: &Point| {
            let mut settings = model.settings.clone();
            settings.retain(|key, _| !swept.contains(&key.as_str()));
            let values = method.values_at(point, &swept).into_iter();
            settings.extend(values.map(|(key, value)| (key.to_string(), value.clone())));
            world_of(settings)
        };
        let mut points = Vec::new();
        for sweep in experiment.sweeps.keys().map(Some).chain([None]) {
            let is_on_it = |point: &&Point| {
                sweep.map_or(point.sweeps.is_empty(), |s| point.sweeps.contains(s))
            };
            let worlds = |method: &MethodPlan| {
                let mut seen = HashSet::new();
                let all = method.points.iter().filter(is_on_it).map(|p| world_at(method, p));
                all.filter(|world| seen.insert(world.clone())).collect::<Vec<_>>()
            };
            // A method that sets a swept key for itself has fewer points than the sweep.
            let methods = [model].into_iter().chain(&experiment.methods);
            let fullest = methods.map(worlds).min_by_key(|worlds| Reverse(worlds.len()));
            points.extend(fullest.into_iter().flatten().map(|world| (sweep, world)));
        }
        Ok(points)
    }

    fn model<'e>(&self, experiment: &'e Experiment) -> Result<&'e MethodPlan, BadInput> {
        let (methods, swept) = (&experiment.methods, experiment.swept_keys());
        if let Some(like) = self.like {
            let names: Vec<_> = methods.iter().map(|method| method.name.as_str()).collect();
            let place = pick(like, &names).map_err(|why| BadInput(format!("`like` {why}")))?;
            return Ok(&methods[place]);
        }
        let unswept = |method: &MethodPlan| {
            let mut world = world_of(method.settings.clone());
            world.retain(|key, _| !swept.contains(&key.as_str()));
            world
        };
        let mut votes = HashMap::new();
        methods.iter().for_each(|method| *votes.entry(unswept(method)).or_insert(0) += 1);
        // An algorithm's own observation and action are not what a user's policy expects.
        let kind = self.catalog.find(experiment.scenario_kind().unwrap_or_default()).ok();
        let has_own_view = |method: &MethodPlan| {
            let algorithm = ALGORITHMS.iter().find(|a| method.settings[ALGORITHM_KEY] == a.name);
            algorithm
                .zip(kind)
                .is_some_and(|(a, kind)| !Choice::Learned(a).scenario_keys(kind).is_empty())
        };
        let rank = |method: &&MethodPlan| (has_own_view(method), Reverse(votes[&unswept(method)]));
        let commonest = methods.iter().min_by_key(rank);
        commonest.ok_or_else(|| BadInput("the folder holds no method to compare with".into()))
    }
}
