//! One writer's turn at a run. It writes only under its own fence, and deletes only below it.

use brink_common::{Curve, Job, Policy, PolicyFile, Progress, RunId, RunSpec};

use crate::records::{Build, Claim, Failure, RunResult, encode};
use crate::survey::{Record, state_folder};
use crate::{RunTable, Store, StoreError, tables, tensorboard};

const CURVE: &str = RunTable::Training.file();
const PERIODIC: &str = RunTable::Periodic.file();
const EVENTS: &str = "events.out.tfevents.";

#[derive(Clone, Debug)]
pub struct Attempt {
    pub(crate) store: Store,
    pub id: RunId,
    /// From 1; a later attempt's is higher.
    pub fence: u32,
    pub build: Build,
}

/// What a finished run leaves.
pub struct Artifacts<'a> {
    pub spec: &'a RunSpec,
    /// With the job that trained it.
    pub policy: Option<(&'a Policy, &'a Job)>,
    pub figure_names: &'a [&'a str],
    /// `[episodes, figure_names]`
    pub figures: &'a [f64],
    pub train_s: f64,
    pub builds: Vec<Build>,
    pub devices: Vec<String>,
}

pub(crate) fn run_folder(id: &RunId) -> String {
    format!("runs/{id}")
}

impl Store {
    /// Takes the run over from whoever had it. `None` if it has finished, or if another writer
    /// claimed it at the same moment.
    pub fn claim(&self, id: &RunId, claim: Claim) -> Result<Option<Attempt>, StoreError> {
        let survey = self.survey_of(id)?;
        let fence = survey.attempts(id) + 1;
        let won = !survey.has_finished(id)
            && self.create(&Record::Claim.path(id, fence), encode(&claim))?;
        if won && fence > 1 {
            self.sweep(&run_folder(id));
        }
        Ok(won.then(|| Attempt { store: self.clone(), id: id.clone(), fence, build: claim.build }))
    }

    /// The latest attempts in a row, after the first `forgiven`, that broke off without leaving
    /// a checkpoint.
    pub fn fruitless_attempts(&self, id: &RunId, forgiven: u32) -> Result<u32, StoreError> {
        let survey = self.survey_of(id)?;
        let Some(build) = survey.builds(id)?.pop() else { return Ok(0) };
        let latest =
            Attempt { store: self.clone(), id: id.clone(), fence: survey.attempts(id), build };
        let fruitful = latest.checkpoints()?.first().map_or(0, |name| name.fence).max(forgiven);
        for fence in (fruitful + 1..=latest.fence).rev() {
            match self.read::<Progress>(&Record::Progress.path(id, fence)) {
                Ok(Some(progress)) if progress.record.stopped => return Ok(latest.fence - fence),
                Err(error @ StoreError::Unavailable(_)) => return Err(error),
                _ => {}
            }
        }
        Ok(latest.fence.saturating_sub(fruitful))
    }

    /// Deletes all that a run has stored. The caller holds its lock.
    pub fn discard(&self, id: &RunId) -> Result<(), StoreError> {
        // The outcome goes first and the claims last: cut short, this leaves an unfinished run
        // that still names the build of its checkpoints.
        let mut state = self.list(&state_folder(id))?;
        state.sort();
        let (claims, outcomes): (Vec<_>, Vec<_>) =
            state.into_iter().partition(|path| path.ends_with(Record::Claim.suffix()));
        let paths = [outcomes, self.list(&run_folder(id))?, claims].concat();
        paths.iter().try_for_each(|path| self.delete(path))
    }
}

impl Attempt {
    pub fn report(&self, progress: &Progress) -> Result<(), StoreError> {
        self.store.put_unsynced(&Record::Progress.path(&self.id, self.fence), encode(progress))
    }

    pub fn fail(&self, cause: &str) -> Result<(), StoreError> {
        self.end(Record::Failure, encode(&Failure { cause: cause.to_string() }))
    }

    /// Writes the curves so far, in place of this attempt's earlier ones.
    pub fn write_curves(&self, training: &Curve, periodic: &Curve) -> Result<(), StoreError> {
        self.store.put(&self.path(CURVE), tables::curve(training))?;
        self.store.put(&self.path(PERIODIC), tables::curve(periodic))?;
        // TensorBoard reads a folder's files in order of name, and does not reread one.
        let updates = training.marks.last().map_or(0, |&(updates, _)| updates);
        let own = self.events_under(self.fence);
        let events = format!("{own}{updates:010}");
        let tagged = [("train", training), ("evaluation", periodic)];
        self.store.put(&events, tensorboard::events(&tagged))?;
        self.delete_where(|path| path.starts_with(&own) && path != events)
    }

    /// The result is written last, so a run that has one has all its files.
    pub fn finish(&self, artifacts: Artifacts<'_>) -> Result<RunResult, StoreError> {
        let Artifacts { spec, policy, figure_names, figures, train_s, builds, devices } = artifacts;
        self.store.put(&self.path("config.toml"), spec.to_toml().into_bytes())?;
        let evaluation = self.path(RunTable::Evaluation.file());
        self.store.put(&evaluation, tables::episodes(figure_names, figures))?;
        let policy_path = self.path("policy.safetensors");
        if let Some((policy, job)) = policy {
            self.store.put(&policy_path, PolicyFile::to_bytes(policy, job))?;
        }
        let means = brink_common::mean_rows(figures.chunks(figure_names.len()));
        let result = RunResult {
            figures: figure_names.iter().map(|name| name.to_string()).zip(means).collect(),
            train_s,
            policy: policy.map(|_| policy_path),
            weights_sha256: policy.map(|(policy, _)| policy.sha256().to_string()),
            builds,
            devices,
        };
        self.end(Record::Result, encode(&result))?;
        // Not sooner: an earlier attempt that is still awake might have finished first.
        let earlier_events = self.events_under(0)..self.events_under(self.fence);
        let is_old_curve =
            |(fence, name): (u32, &str)| fence < self.fence && [CURVE, PERIODIC].contains(&name);
        self.delete_where(|path| {
            earlier_events.contains(&path.to_string()) || self.parse(path).is_some_and(is_old_curve)
        })?;
        Ok(result)
    }

    fn end(&self, record: Record, bytes: Vec<u8>) -> Result<(), StoreError> {
        self.store.put(&record.path(&self.id, self.fence), bytes)?;
        self.store.delete(&Record::Progress.path(&self.id, self.fence))
    }

    fn delete_where(&self, is_outdated: impl Fn(&str) -> bool) -> Result<(), StoreError> {
        self.objects()?
            .into_iter()
            .filter(|path| is_outdated(path))
            .try_for_each(|path| self.store.delete(&path))
    }

    fn events_under(&self, fence: u32) -> String {
        format!("{}/{EVENTS}{fence:06}.", run_folder(&self.id))
    }

    pub(crate) fn objects(&self) -> Result<Vec<String>, StoreError> {
        self.store.list(&run_folder(&self.id))
    }

    fn path(&self, name: &str) -> String {
        self.path_under(self.fence, name)
    }

    pub(crate) fn path_under(&self, fence: u32, name: &str) -> String {
        format!("{}/attempt-{fence}/{name}", run_folder(&self.id))
    }

    /// The reverse of [`Self::path_under`].
    pub(crate) fn parse<'a>(&self, path: &'a str) -> Option<(u32, &'a str)> {
        let rest = path.strip_prefix(&run_folder(&self.id))?.strip_prefix("/attempt-")?;
        let (fence, name) = rest.split_once('/')?;
        Some((fence.parse().ok()?, name))
    }
}
