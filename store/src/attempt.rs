//! One writer's attempt at a run. It writes only under its own fence, and never deletes the files
//! of a later attempt.

use std::collections::BTreeMap;

use brink_common::{LearningCurve, Progress, RunId, RunSpec, TaskLatencies};
use brink_experiment::PolicyFile;
use brink_rl::{Job, Policy};

use crate::records::{Claim, Failure, RunResult, encode};
use crate::run_index::Record;
use crate::{Build, RunFiles, RunTable, Store, StoreError, tables, tensorboard};

const TRAINING_CURVE_FILE: &str = RunTable::Training.file();
const PERIODIC_CURVE_FILE: &str = RunTable::Periodic.file();
const SELECTED_POLICY_FILE: &str = "policy.safetensors";
const LAST_POLICY_FILE: &str = "policy-last.safetensors";
const BEST_POLICY_FILE: &str = "policy-best.safetensors";
const EVENTS_FILE_PREFIX: &str = "events.out.tfevents.";

#[derive(Clone, Debug)]
pub struct Attempt {
    pub(crate) store: Store,
    pub id: RunId,
    /// The fencing token, counted from 1. A later attempt's is higher.
    pub fence: u32,
    /// Attempts before this one have been voided by a restart.
    pub(crate) first_fence: u32,
    pub build: Build,
}

/// The outputs of a finished run.
pub struct Artifacts<'a> {
    pub spec: &'a RunSpec,
    /// This is `None` for a fixed policy.
    pub policies: Option<TrainedPolicies<'a>>,
    pub metric_names: &'a [&'a str],
    /// The metrics of the final evaluation, with the shape `[episodes, metrics]`.
    pub metrics: &'a [f64],
    /// The tasks of the final evaluation, in a scenario that follows them.
    pub task_latencies: Option<&'a TaskLatencies>,
    pub train_s: f64,
    pub builds: Vec<Build>,
    pub devices: Vec<String>,
}

pub struct TrainedPolicies<'a> {
    pub job: &'a Job,
    /// The policy that was evaluated, which is either `last` or `best`.
    pub selected: &'a Policy,
    pub last: &'a Policy,
    pub best: Option<&'a Policy>,
    /// The metrics of the selected policy's periodic evaluation.
    pub validation: BTreeMap<String, f32>,
}

pub(crate) fn run_folder(id: &RunId) -> String {
    format!("runs/{id}")
}

pub(crate) fn attempt_path(id: &RunId, fence: u32, name: &str) -> String {
    format!("{}/attempt-{fence}/{name}", run_folder(id))
}

/// Returns the fence and the name that [`attempt_path`] was given.
pub(crate) fn parse_attempt_path<'a>(id: &RunId, path: &'a str) -> Option<(u32, &'a str)> {
    let rest = path.strip_prefix(&run_folder(id))?.strip_prefix("/attempt-")?;
    let (fence, name) = rest.split_once('/')?;
    Some((fence.parse().ok()?, name))
}

/// Returns the path prefix of an attempt's TensorBoard files. They sort by fence.
pub(crate) fn events_path_prefix(id: &RunId, fence: u32) -> String {
    format!("{}/{EVENTS_FILE_PREFIX}{fence:06}.", run_folder(id))
}

impl Store {
    /// Takes the run over from whoever had it. Returns `None` if it has finished, or if another
    /// writer claimed it at the same moment.
    pub fn claim(&self, id: &RunId, claim: Claim) -> Result<Option<Attempt>, StoreError> {
        let run_index = self.survey_of(id)?;
        let fence = run_index.attempts(id) + 1;
        let won = !run_index.has_finished(id)
            && self.create(&Record::Claim.path(id, fence), encode(&claim))?;
        if won && fence > 1 {
            self.remove_partial_files(&run_folder(id));
        }
        let first_fence = *run_index.fences(id).start();
        Ok(won.then(|| Attempt {
            store: self.clone(),
            id: id.clone(),
            fence,
            first_fence,
            build: claim.build,
        }))
    }

    /// Counts the latest consecutive attempts that broke off without leaving a checkpoint. The
    /// run's first `forgiven` attempts do not count.
    pub fn attempts_without_checkpoint(
        &self,
        id: &RunId,
        forgiven: u32,
    ) -> Result<u32, StoreError> {
        let files = self.run_files(id)?;
        let latest = *files.fences.end();
        let checkpointed = files.checkpoints()?.first().map_or(0, |name| name.fence);
        let last_excused_fence = checkpointed.max(forgiven).max(files.fences.start() - 1);
        for fence in (last_excused_fence + 1..=latest).rev() {
            match self.read::<Progress>(&Record::Progress.path(id, fence)) {
                Ok(Some(progress)) if progress.record.stopped => return Ok(latest - fence),
                Err(error @ StoreError::Unavailable(_)) => return Err(error),
                _ => {}
            }
        }
        Ok(latest.saturating_sub(last_excused_fence))
    }
}

impl Attempt {
    pub fn store(&self) -> &Store {
        &self.store
    }

    /// Returns a reader of what this attempt and the earlier ones have written.
    pub fn files(&self) -> RunFiles<'_> {
        RunFiles { store: &self.store, id: &self.id, fences: self.first_fence..=self.fence }
    }

    pub fn report(&self, progress: &Progress) -> Result<(), StoreError> {
        self.store.put_unsynced(&Record::Progress.path(&self.id, self.fence), encode(progress))
    }

    pub fn fail(&self, cause: &str) -> Result<(), StoreError> {
        self.end(Record::Failure, encode(&Failure { cause: cause.to_string() }))
    }

    /// Writes the curves so far, in place of this attempt's earlier ones.
    pub fn write_curves(
        &self,
        training: &LearningCurve,
        periodic: &LearningCurve,
    ) -> Result<(), StoreError> {
        self.store.put(&self.path(TRAINING_CURVE_FILE), tables::curve(training))?;
        self.store.put(&self.path(PERIODIC_CURVE_FILE), tables::curve(periodic))?;
        // TensorBoard reads a folder's files in order of name, and does not reread one.
        let updates = training.marks.last().map_or(0, |&(updates, _)| updates);
        let own_prefix = events_path_prefix(&self.id, self.fence);
        let events = format!("{own_prefix}{updates:010}");
        let tagged_curves = [("train", training), ("evaluation", periodic)];
        self.store.put(&events, tensorboard::events(&tagged_curves))?;
        self.delete_where(|path| path.starts_with(&own_prefix) && path != events)
    }

    /// The result is written last, so a run that has one has all its files.
    pub fn finish(&self, artifacts: Artifacts<'_>) -> Result<RunResult, StoreError> {
        let Artifacts {
            spec,
            policies,
            metric_names,
            metrics,
            task_latencies,
            train_s,
            builds,
            devices,
        } = artifacts;
        self.store.put(&self.path("config.toml"), spec.to_toml().into_bytes())?;
        let mut file_sizes = BTreeMap::new();
        let mut put_file = |name: &str, bytes: Vec<u8>| {
            file_sizes.insert(name.to_string(), bytes.len() as u64);
            self.store.put(&self.path(name), bytes)
        };
        put_file(RunTable::Evaluation.file(), tables::episode_metrics(metric_names, metrics))?;
        if let Some(latencies) = task_latencies {
            put_file(RunTable::Latency.file(), tables::task_latencies(latencies))?;
        }
        if let Some(TrainedPolicies { job, selected, last, best, .. }) = policies {
            for (name, policy) in [
                (SELECTED_POLICY_FILE, Some(selected)),
                (LAST_POLICY_FILE, Some(last)),
                (BEST_POLICY_FILE, best),
            ] {
                let Some(policy) = policy else { continue };
                put_file(name, PolicyFile::to_bytes(policy, job))?;
            }
        }
        let means = brink_common::mean_rows(metrics.chunks(metric_names.len()));
        let result = RunResult {
            metrics: metric_names.iter().map(|name| name.to_string()).zip(means).collect(),
            train_s,
            policy: policies.as_ref().map(|_| self.path(SELECTED_POLICY_FILE)),
            weights_sha256: policies.as_ref().map(|trained| trained.selected.sha256().to_string()),
            file_sizes,
            validation: policies.map(|trained| trained.validation).unwrap_or_default(),
            builds,
            devices,
        };
        self.end(Record::Result, encode(&result))?;
        // Earlier attempts' curves are deleted no sooner than this, since one that is still running
        // might have finished first.
        let earlier_events =
            events_path_prefix(&self.id, 0)..events_path_prefix(&self.id, self.fence);
        let is_old_curve = |(fence, name): (u32, &str)| {
            fence < self.fence && [TRAINING_CURVE_FILE, PERIODIC_CURVE_FILE].contains(&name)
        };
        self.delete_where(|path| {
            earlier_events.contains(&path.to_string())
                || parse_attempt_path(&self.id, path).is_some_and(is_old_curve)
        })?;
        Ok(result)
    }

    /// Writes the attempt's final record, which takes the place of its progress.
    fn end(&self, record: Record, bytes: Vec<u8>) -> Result<(), StoreError> {
        self.store.put(&record.path(&self.id, self.fence), bytes)?;
        self.store.delete(&Record::Progress.path(&self.id, self.fence))
    }

    fn delete_where(&self, is_outdated: impl Fn(&str) -> bool) -> Result<(), StoreError> {
        (self.files().paths()?)
            .into_iter()
            .filter(|path| is_outdated(path))
            .try_for_each(|path| self.store.delete(&path))
    }

    fn path(&self, name: &str) -> String {
        attempt_path(&self.id, self.fence, name)
    }
}
