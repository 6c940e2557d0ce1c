//! A policy that is played outside Brink, as one more method of a stored experiment.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};

use brink_common::experiment::{ALGORITHM_KEY, DIGEST_KEY, EVALUATION_EPISODES_KEY, EXTERNAL};
use brink_common::experiment::{Experiment, MethodPlan, Point, changes, check_label};
use brink_common::file::Draft;
use brink_common::method::{ALGORITHMS, Choice};
use brink_common::{BadInput, Episode, Job, Purpose, RunId, RunSpec, Settings};
use brink_sim::keys::pick;
use brink_store::{Artifacts, Claim, Planner, StoreError};
use sha2::{Digest, Sha256};

/// For messages.
const ORIGIN: &str = "the experiment's scenario";

pub struct External<'a> {
    pub planner: Planner<'a>,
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
    settings.retain(|key, _| key.starts_with("scenario.") || key == EVALUATION_EPISODES_KEY);
    settings
}

impl External<'_> {
    /// What is to be played, or why the results could not be stored.
    pub fn trials(&self) -> Result<Vec<Trial>, StoreError> {
        check_label(self.name).map_err(|reason| BadInput(format!("`name` {reason}")))?;
        let stored = self.planner.store.revision()?.stored;
        self.namesake(&stored.experiment)?;
        let survey = self.planner.store.survey()?;
        let mut experiment = survey.shown(&stored).filtered(|row| !row.method.is_external());
        self.planner.check_builds(&experiment, &stored, &survey, self.planner.choices.keep)?;
        experiment.add_new_keys(&|settings| self.planner.restore(settings).ok());

        let kind = self.planner.catalog.find(experiment.scenario_kind().unwrap_or_default());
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
                settings
                    .get(EVALUATION_EPISODES_KEY)
                    .map(|count| (EVALUATION_EPISODES_KEY, count.clone(), ORIGIN)),
            );
            let _data = self.planner.store.load_data(&settings)?;
            let settings = draft.job(self.planner.catalog, &more, 0)?.spec.settings;
            for &seed in &seeds {
                let job =
                    Job::new(self.planner.catalog, &RunSpec { settings: settings.clone(), seed });
                let job = job.map_err(|error| BadInput(error.to_string()))?;
                let place = *places.entry(job.ids(&[seed])).or_insert_with(|| {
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
        let mut hasher =
            Sha256::new_with_prefix(self.name).chain_update(&self.planner.build.fingerprint);
        figures.iter().flatten().for_each(|figure| hasher.update(figure.to_le_bytes()));
        let digest = hex::encode(&hasher.finalize()[..8]);

        let name = self.name.to_string();
        let mut method = MethodPlan { name, ..MethodPlan::default() };
        let mut places = HashMap::new();
        for (Trial { job, sweeps }, figures) in trials.iter().zip(figures) {
            let mut settings = world_of(job.spec.settings.clone());
            settings.insert(ALGORITHM_KEY.to_string(), EXTERNAL.into());
            settings.insert(DIGEST_KEY.to_string(), digest.as_str().into());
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
            let id = RunId::all(&spec.settings, &[spec.seed]).remove(0);
            self.store_run(&id, &spec, job.kind.figures, figures)?;
            method.points[place].runs.push((spec.seed, id));
        }
        self.enlist(method)?;
        self.planner.store.refresh_results().map(drop)
    }

    fn store_run(
        &self,
        id: &RunId,
        spec: &RunSpec,
        figure_names: &[&str],
        figures: &[f64],
    ) -> Result<(), StoreError> {
        let store = self.planner.store;
        let build = self.planner.build.for_run(&spec.settings);
        store.reopen_if_damaged(id)?;
        let claim = Claim { build: build.clone(), locked: false };
        let Some(attempt) = store.claim(id, claim)? else { return Ok(()) };
        let artifacts = Artifacts {
            spec,
            policies: None,
            figure_names,
            figures,
            train_s: 0.0,
            builds: vec![build],
            devices: Vec::new(),
        };
        attempt.finish(artifacts).map(drop)
    }

    /// Puts the method in its namesake's place, and deletes the runs of that. No file lists its runs.
    fn enlist(&self, mut method: MethodPlan) -> Result<(), StoreError> {
        let Planner { store, build, .. } = self.planner;
        loop {
            let latest = store.revision()?;
            let old = &latest.stored.experiment;
            let place = self.namesake(old)?;
            let mut stored =
                latest.stored.without(|row| row.method.name.eq_ignore_ascii_case(self.name));
            stored.experiment.sweeps.clone_from(&old.sweeps);
            method.files = old.methods.iter().flat_map(|other| other.files.clone()).collect();
            let ids: HashSet<&RunId> =
                method.points.iter().flat_map(|point| &point.runs).map(|(_, id)| id).collect();
            stored.unlisted.extend(ids.iter().copied().cloned());
            stored.experiment.methods.insert(place.unwrap_or(old.methods.len()), method.clone());
            if stored == latest.stored || store.add_revision(&latest.followed_by(stored, build))? {
                let earlier =
                    old.rows().filter(|row| row.method.name.eq_ignore_ascii_case(self.name));
                return earlier
                    .filter(|row| !ids.contains(row.id))
                    .try_for_each(|row| store.discard(row.id));
            }
        }
    }

    /// The place of the external method that this one replaces, if there is one.
    fn namesake(&self, experiment: &Experiment) -> Result<Option<usize>, BadInput> {
        let methods = &experiment.methods;
        let place = methods.iter().position(|method| method.name.eq_ignore_ascii_case(self.name));
        if place.is_some_and(|place| !methods[place].is_external()) {
            let reason = "is taken by a method that Brink runs: give this one its own";
            return Err(BadInput(format!("`name` {:?} {reason}", self.name)));
        }
        Ok(place)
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
        let kind = self.planner.catalog.find(experiment.scenario_kind().unwrap_or_default()).ok();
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
