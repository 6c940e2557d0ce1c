//! A policy that is played outside Brink, as one more method of a stored experiment.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};

use brink_common::keys::pick;
use brink_common::{BadInput, Episode, Purpose, RunId, RunSpec, Settings};
use brink_experiment::file::Draft;
use brink_experiment::{ALGORITHM_KEY, DIGEST_KEY, EVALUATION_EPISODES_KEY, EXTERNAL, Experiment};
use brink_experiment::{MethodPlan, Point, changes, check_label};
use brink_rl::Job;
use brink_rl::method::MethodKind;
use brink_store::{Artifacts, Claim, Planner, StoreError};
use sha2::{Digest, Sha256};

/// Messages name this as the source of the settings.
const ORIGIN: &str = "the experiment's scenario";

pub struct External<'a> {
    pub planner: Planner<'a>,
    /// An external method of this name is replaced.
    pub name: &'a str,
    /// The method whose scenario it is played in; by default, the scenario that most methods have.
    pub like: Option<&'a str>,
    /// Its own scenario keys, as `--set` takes them, which no sweep overrides.
    pub pinned: &'a [String],
}

/// The evaluation episodes of one seed at one sweep point.
pub struct Trial {
    /// The job's method is only a placeholder.
    pub job: Job,
    sweeps: Vec<String>,
}

/// One point at which the policy is evaluated, with the sweep that it belongs to, if any.
struct EvaluationPoint<'a> {
    sweep: Option<&'a String>,
    settings: Settings,
}

/// Keeps the settings that decide which episodes a run is evaluated on.
fn evaluation_settings(mut settings: Settings) -> Settings {
    settings.retain(|key, _| key.starts_with("scenario.") || key == EVALUATION_EPISODES_KEY);
    settings
}

impl External<'_> {
    /// Returns the trials to play, or why the results could not be stored.
    pub fn trials(&self) -> Result<Vec<Trial>, StoreError> {
        check_label(self.name).map_err(|reason| BadInput(format!("`name` {reason}")))?;
        let stored = self.planner.store.revision()?.stored;
        self.replaced_method_index(&stored.experiment)?;
        let run_index = self.planner.store.run_index()?;
        let mut experiment = run_index.shown(&stored).filtered(|row| !row.method.is_external());
        self.planner.check_builds(&experiment, &stored, &run_index, self.planner.choices.keep)?;
        experiment.add_new_keys(&|settings| self.planner.restore(settings).ok());

        let kind = self.planner.catalog.find(experiment.scenario_kind().unwrap_or_default());
        let kind = kind.map_err(|error| BadInput(format!("the folder's scenario: {error}")))?;
        let placeholder_algorithm = kind.fixed_policies.first().copied().unwrap_or("mappo");
        let mut trials = Vec::<Trial>::new();
        let mut trial_indices = HashMap::new();
        let mut seen_seeds = HashSet::new();
        let seeds: Vec<_> =
            experiment.rows().map(|row| row.seed).filter(|&seed| seen_seeds.insert(seed)).collect();
        for EvaluationPoint { sweep, settings } in self.evaluation_points(&experiment)? {
            let mut draft = Draft::from_scenario(&settings, ORIGIN);
            self.pinned.iter().try_for_each(|assignment| draft.set(assignment))?;
            let mut extra_settings = vec![(ALGORITHM_KEY, placeholder_algorithm.into(), ORIGIN)];
            extra_settings.extend(
                settings
                    .get(EVALUATION_EPISODES_KEY)
                    .map(|count| (EVALUATION_EPISODES_KEY, count.clone(), ORIGIN)),
            );
            // The datasets stay loaded for as long as this is held.
            let _datasets = self.planner.store.load_data(&settings)?;
            let settings = draft.job(self.planner.catalog, &extra_settings, 0)?.spec.settings;
            for &seed in &seeds {
                let job = self.planner.catalog.job(&RunSpec { settings: settings.clone(), seed });
                let job = job.map_err(|error| BadInput(error.to_string()))?;
                let trial_index = *trial_indices.entry(job.ids(&[seed])).or_insert_with(|| {
                    trials.push(Trial { job, sweeps: Vec::new() });
                    trials.len() - 1
                });
                let sweeps = &mut trials[trial_index].sweeps;
                sweeps.extend(sweep.filter(|name| !sweeps.contains(name)).cloned());
            }
        }
        Ok(trials)
    }

    /// Stores each trial's metrics, which have the shape `[episodes, metrics]`. The runs are
    /// complete before the experiment lists them, so `resume` never meets one that is unfinished,
    /// however this is cut short.
    pub fn record(&self, trials: &[Trial], metrics: &[Vec<f64>]) -> Result<(), StoreError> {
        for (Trial { job, .. }, trial_metrics) in trials.iter().zip(metrics) {
            for (index, row) in (0..).zip(trial_metrics.chunks(job.kind.figures.len())) {
                let episode = Episode { index, metrics: row.to_vec(), ..Episode::default() };
                job.check_episode(&episode, Purpose::Evaluation).map_err(BadInput)?;
            }
        }
        // A run's id must determine its result. No settings do so here, so the id includes a hash
        // of the metrics.
        let mut hasher =
            Sha256::new_with_prefix(self.name).chain_update(&self.planner.build.fingerprint);
        metrics.iter().flatten().for_each(|metric| hasher.update(metric.to_le_bytes()));
        let digest = hex::encode(&hasher.finalize()[..8]);

        let name = self.name.to_string();
        let mut method = MethodPlan { name, ..MethodPlan::default() };
        let mut point_indices = HashMap::new();
        for (Trial { job, sweeps }, trial_metrics) in trials.iter().zip(metrics) {
            let mut settings = evaluation_settings(job.spec.settings.clone());
            settings.insert(ALGORITHM_KEY.to_string(), EXTERNAL.into());
            settings.insert(DIGEST_KEY.to_string(), digest.as_str().into());
            if method.points.is_empty() {
                method.settings = settings.clone();
            }
            let changes = changes(&method.settings, &settings);
            let point_index = *point_indices.entry(changes.clone()).or_insert_with(|| {
                method.points.push(Point {
                    sweeps: sweeps.clone(),
                    changes,
                    effort: job.effort(),
                    runs: Vec::new(),
                });
                method.points.len() - 1
            });
            let spec = RunSpec { settings, seed: job.spec.seed };
            let id = RunId::all(&spec.settings, &[spec.seed]).remove(0);
            self.store_run(&id, &spec, job.kind.figures, trial_metrics)?;
            method.points[point_index].runs.push((spec.seed, id));
        }
        self.add_to_experiment(method)?;
        self.planner.store.refresh_results().map(drop)
    }

    fn store_run(
        &self,
        id: &RunId,
        spec: &RunSpec,
        metric_names: &[&str],
        metrics: &[f64],
    ) -> Result<(), StoreError> {
        let store = self.planner.store;
        let build = self.planner.build.for_run(&spec.settings);
        store.reopen_if_damaged(id)?;
        let claim = Claim { build: build.clone(), locked: false };
        let Some(attempt) = store.claim(id, claim)? else { return Ok(()) };
        let artifacts = Artifacts {
            task_latencies: None,
            spec,
            policies: None,
            metric_names,
            metrics,
            train_s: 0.0,
            builds: vec![build],
            devices: Vec::new(),
        };
        attempt.finish(artifacts).map(drop)
    }

    /// Adds the method in place of any external one of the same name, whose runs it deletes. The
    /// new runs count as unlisted, since no experiment file lists them.
    fn add_to_experiment(&self, mut method: MethodPlan) -> Result<(), StoreError> {
        let Planner { store, build, .. } = self.planner;
        loop {
            let latest = store.revision()?;
            let old = &latest.stored.experiment;
            let index = self.replaced_method_index(old)?;
            let mut stored =
                latest.stored.without(|row| row.method.name.eq_ignore_ascii_case(self.name));
            stored.experiment.sweeps.clone_from(&old.sweeps);
            method.files = old.methods.iter().flat_map(|other| other.files.clone()).collect();
            let ids: HashSet<&RunId> =
                method.points.iter().flat_map(|point| &point.runs).map(|(_, id)| id).collect();
            stored.unlisted.extend(ids.iter().copied().cloned());
            stored.experiment.methods.insert(index.unwrap_or(old.methods.len()), method.clone());
            if stored == latest.stored || store.add_revision(&latest.followed_by(stored, build))? {
                let earlier =
                    old.rows().filter(|row| row.method.name.eq_ignore_ascii_case(self.name));
                return earlier
                    .filter(|row| !ids.contains(row.id))
                    .try_for_each(|row| store.discard(row.id));
            }
        }
    }

    /// Returns the index of the external method that this one replaces, if there is one.
    fn replaced_method_index(&self, experiment: &Experiment) -> Result<Option<usize>, BadInput> {
        let methods = &experiment.methods;
        let index = methods.iter().position(|method| method.name.eq_ignore_ascii_case(self.name));
        if index.is_some_and(|index| !methods[index].is_external()) {
            let reason = "is taken by a method that Brink runs: give this one its own";
            return Err(BadInput(format!("`name` {:?} {reason}", self.name)));
        }
        Ok(index)
    }

    /// Returns each sweep's points, and then those that belong to no sweep.
    fn evaluation_points<'e>(
        &self,
        experiment: &'e Experiment,
    ) -> Result<Vec<EvaluationPoint<'e>>, BadInput> {
        let swept = experiment.swept_keys();
        let reference_method = self.reference_method(experiment)?;
        let settings_at = |method: &MethodPlan, point: &Point| {
            let mut settings = reference_method.settings.clone();
            settings.retain(|key, _| !swept.contains(&key.as_str()));
            let values = method.values_at(point, &swept).into_iter();
            settings.extend(values.map(|(key, value)| (key.to_string(), value.clone())));
            evaluation_settings(settings)
        };
        let mut points = Vec::new();
        for sweep in experiment.sweeps.keys().map(Some).chain([None]) {
            let is_in_sweep = |point: &&Point| {
                sweep.map_or(point.sweeps.is_empty(), |name| point.sweeps.contains(name))
            };
            let distinct_settings = |method: &MethodPlan| {
                let mut seen = HashSet::new();
                let all = method
                    .points
                    .iter()
                    .filter(is_in_sweep)
                    .map(|point| settings_at(method, point));
                all.filter(|settings| seen.insert(settings.clone())).collect::<Vec<_>>()
            };
            // A method that sets a swept key for itself has fewer points than the sweep.
            let methods = [reference_method].into_iter().chain(&experiment.methods);
            let longest_list =
                methods.map(distinct_settings).min_by_key(|list| Reverse(list.len()));
            points.extend(
                longest_list
                    .into_iter()
                    .flatten()
                    .map(|settings| EvaluationPoint { sweep, settings }),
            );
        }
        Ok(points)
    }

    /// Returns the method whose scenario the policy is played in.
    fn reference_method<'e>(&self, experiment: &'e Experiment) -> Result<&'e MethodPlan, BadInput> {
        let methods = &experiment.methods;
        let swept = experiment.swept_keys();
        if let Some(like) = self.like {
            let names: Vec<_> = methods.iter().map(|method| method.name.as_str()).collect();
            let index = pick(like, &names).map_err(|why| BadInput(format!("`like` {why}")))?;
            return Ok(&methods[index]);
        }
        let unswept = |method: &MethodPlan| {
            let mut settings = evaluation_settings(method.settings.clone());
            settings.retain(|key, _| !swept.contains(&key.as_str()));
            settings
        };
        let mut counts = HashMap::new();
        methods.iter().for_each(|method| *counts.entry(unswept(method)).or_insert(0) += 1);
        // An algorithm's own observation and action are not what a user's policy expects.
        let kind = self.planner.catalog.find(experiment.scenario_kind().unwrap_or_default()).ok();
        let has_own_scenario_keys = |method: &MethodPlan| {
            let name = method.settings[ALGORITHM_KEY].as_str();
            let algorithm = name.and_then(|name| self.planner.catalog.algorithm(name));
            algorithm.zip(kind).is_some_and(|(algorithm, kind)| {
                let keys =
                    self.planner.catalog.preset(kind, MethodKind::Learned(algorithm)).scenario;
                let is_in_effect = |key| method.settings.contains_key(&format!("scenario.{key}"));
                keys.iter().any(|(key, value)| *value != false && is_in_effect(key))
            })
        };
        let rank = |method: &&MethodPlan| {
            (has_own_scenario_keys(method), Reverse(counts[&unswept(method)]))
        };
        let most_common = methods.iter().min_by_key(rank);
        most_common.ok_or_else(|| BadInput("the folder holds no method to compare with".into()))
    }
}
