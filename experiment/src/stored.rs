//! Every run that a folder has been asked for, and which of them are trained and shown.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use brink_common::{RunId, Settings};
use brink_rl::Job;
use serde::{Deserialize, Serialize};

use crate::{ALGORITHM_KEY, DIGEST_KEY, Experiment, MethodPlan, Point, Row, lineage};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StoredExperiment {
    /// All the rows, those of the latest file first.
    pub experiment: Experiment,
    /// The runs that the latest file does not list. Nobody trains them until they return.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub unlisted: BTreeSet<RunId>,
    /// Unlisted runs that have given way: to the run that carries them on, or else to `--rerun`.
    /// Their files stay, so going back to their settings costs nothing.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub replaced: BTreeMap<RunId, Option<RunId>>,
    /// For a run that may start from another's checkpoint: those others, the most promising first.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub origins: BTreeMap<RunId, Vec<Origin>>,
}

/// An earlier run with the same seed, whose training another run may carry on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Origin {
    pub run: RunId,
    /// How its settings differ from those of the run that carries it on.
    pub changes: Settings,
}

/// How far a run has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Completion {
    Waiting,
    Begun,
    Failed,
    Finished,
}

impl StoredExperiment {
    pub fn new(experiment: Experiment) -> Self {
        let (unlisted, replaced, origins) = Default::default();
        Self { experiment, unlisted, replaced, origins }
    }

    pub fn is_listed(&self, id: &RunId) -> bool {
        !self.unlisted.contains(id)
    }

    /// The runs to train.
    pub fn listed(&self) -> Experiment {
        self.experiment.filtered(|row| self.is_listed(row.id) && !row.method.is_external())
    }

    /// The rows of every table: the listed ones, and the finished ones that nothing replaces. A
    /// failed run stays while another seed of its point does, or the survivors would look too good.
    pub fn shown(&self, completion: impl Fn(&RunId) -> Completion) -> Experiment {
        let stands = |id: &RunId| self.is_listed(id) || completion(id) == Completion::Finished;
        // No chain of successors is longer than the map, unless the revision is damaged.
        let is_replaced = |id: &RunId| {
            let next = |id: &&RunId| self.replaced.get(*id)?.as_ref();
            let mut successors = std::iter::successors(next(&id), next).take(self.replaced.len());
            self.replaced.get(id) == Some(&None) || successors.any(stands)
        };
        let mut shown = HashSet::new();
        for (_, point) in self.experiment.points() {
            let ids = point.runs.iter().map(|(_, id)| id).filter(|id| !is_replaced(id));
            if ids.clone().any(stands) {
                shown.extend(ids.filter(|id| stands(id) || completion(id) == Completion::Failed));
            }
        }
        let mut experiment = self.experiment.filtered(|row| shown.contains(row.id));
        self.take_strays_off_sweeps(&mut experiment);
        experiment
    }

    /// A point that was left behind with another budget or evaluation is no longer comparable with
    /// the rest of its sweep.
    fn take_strays_off_sweeps(&self, shown: &mut Experiment) {
        let swept: Vec<String> = shown.swept_keys().into_iter().map(String::from).collect();
        for point in shown.methods.iter_mut().flat_map(|method| &mut method.points) {
            let strays = |key: &String| lineage::may_change(key) && !swept.contains(key);
            if point.changes.keys().any(strays)
                && !point.runs.iter().any(|run| self.is_listed(&run.1))
            {
                point.sweeps.clear();
            }
        }
    }

    pub fn origins_of(&self, id: &RunId) -> &[Origin] {
        self.origins.get(id).map_or(&[], Vec::as_slice)
    }

    /// Without the rows that `is_removed` holds for.
    #[must_use]
    pub fn without(&self, is_removed: impl Fn(Row<'_>) -> bool) -> Self {
        let experiment = self.experiment.filtered(|row| !is_removed(row));
        let mut stored = Self { experiment, ..self.clone() };
        stored.forget_missing_runs();
        stored
    }

    pub(crate) fn forget_missing_runs(&mut self) {
        let ids: HashSet<&RunId> = self.experiment.rows().map(|row| row.id).collect();
        self.unlisted.retain(|id| ids.contains(id));
        self.replaced.retain(|id, successor| {
            self.unlisted.contains(id) && successor.as_ref().is_none_or(|id| ids.contains(id))
        });
        self.origins.retain(|id, origins| {
            origins.retain(|origin| ids.contains(&origin.run));
            ids.contains(id) && !origins.is_empty()
        });
    }
}

impl Experiment {
    /// Gives its runs the keys that have been declared since they were stored. Their ids stay.
    /// `restore` is [`Job::restore`], and settings that it refuses are left as they are.
    pub fn add_new_keys(&mut self, restore: &dyn Fn(&Settings) -> Option<Job>) {
        for method in &mut self.methods {
            let complete = |settings| method.with_new_keys(settings, restore);
            if complete(method.settings.clone()) == method.settings {
                continue;
            }
            let mut completed = method.without_points();
            for point in &method.points {
                completed.push_point(&complete(method.settings_at(point)), Point::clone(point));
            }
            *method = completed;
        }
    }
}

impl MethodPlan {
    fn with_new_keys(
        &self,
        stored: Settings,
        restore: &dyn Fn(&Settings) -> Option<Job>,
    ) -> Settings {
        let mut playable = stored.clone();
        if self.is_external() {
            // Only the scenario of an outside policy can gain keys, and any algorithm resolves that.
            playable.remove(DIGEST_KEY);
            playable.insert(ALGORITHM_KEY.to_string(), "mappo".into());
        }
        let mut settings = restore(&playable).map(|job| job.spec.settings).unwrap_or_default();
        settings.retain(|key, _| !self.is_external() || key.starts_with("scenario."));
        settings.extend(stored);
        settings
    }
}
