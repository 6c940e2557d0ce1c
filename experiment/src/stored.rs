//! Every run that a folder has been asked for, and which of them are trained and shown.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use brink_common::{RunId, Settings};
use brink_rl::Job;
use serde::{Deserialize, Serialize};

use crate::lineage::Digest;
use crate::{ALGORITHM_KEY, DIGEST_KEY, EPISODES_KEY, Experiment, MethodPlan, Point, Row, lineage};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StoredExperiment {
    /// This has all the rows, and those of the latest file come first.
    pub experiment: Experiment,
    /// The runs that the latest file does not list. Nobody trains them until they return.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub unlisted: BTreeSet<RunId>,
    /// The unlisted runs that have given way, each with the run that carries it on, or with `None`
    /// after `--rerun`. Their files stay, so going back to their settings costs nothing.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub replaced: BTreeMap<RunId, Option<RunId>>,
    /// The earlier runs from whose checkpoints a run may start, with the most promising first.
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
        Self {
            experiment,
            unlisted: BTreeSet::new(),
            replaced: BTreeMap::new(),
            origins: BTreeMap::new(),
        }
    }

    pub fn is_listed(&self, id: &RunId) -> bool {
        !self.unlisted.contains(id)
    }

    /// Returns the runs to train.
    pub fn listed(&self) -> Experiment {
        self.experiment.filtered(|row| self.is_listed(row.id) && !row.method.is_external())
    }

    /// Returns the rows of every table: the listed ones, and the finished ones that nothing
    /// replaces. A failed run stays while another seed of its point or of a successor point does,
    /// or the survivors would look too good.
    pub fn shown(&self, completion: impl Fn(&RunId) -> Completion) -> Experiment {
        let stands = |id: &RunId| self.is_listed(id) || completion(id) == Completion::Finished;
        let is_replaced = |id: &RunId| {
            self.replaced.get(id) == Some(&None) || self.successors(id).flatten().any(stands)
        };
        let has_failed = |id: &RunId| completion(id) == Completion::Failed;
        let mut shown_ids = HashSet::new();
        for (_, point) in self.experiment.points() {
            let ids = point.runs.iter().map(|(_, id)| id).filter(|id| !is_replaced(id));
            if ids.clone().any(stands) {
                shown_ids.extend(ids.filter(|id| stands(id) || has_failed(id)));
            }
        }
        let mut shown = self.experiment.filtered(|row| shown_ids.contains(row.id));
        let is_unlisted_failure =
            |row: &Row<'_>| !self.is_listed(row.id) && has_failed(row.id) && !is_replaced(row.id);
        count_at_successor_points(self.experiment.rows().filter(is_unlisted_failure), &mut shown);
        self.take_strays_off_sweeps(&mut shown);
        shown
    }

    /// Returns the run that replaces this one, then the run that replaces that, and so on. The
    /// chain ends with `None` if its last run gave way to `--rerun`.
    fn successors(&self, id: &RunId) -> impl Iterator<Item = Option<&RunId>> + use<'_> {
        let successor_of = |id: &RunId| self.replaced.get(id).map(Option::as_ref);
        // No chain is longer than the map, unless the revision is damaged.
        std::iter::successors(successor_of(id), move |id| successor_of((*id)?))
            .take(self.replaced.len())
    }

    /// A point that was left behind with another budget or evaluation is no longer comparable with
    /// the rest of its sweep.
    fn take_strays_off_sweeps(&self, shown: &mut Experiment) {
        let swept: Vec<String> = shown.swept_keys().into_iter().map(String::from).collect();
        for point in shown.methods.iter_mut().flat_map(|method| &mut method.points) {
            let is_stray = |key: &String| lineage::may_change(key) && !swept.contains(key);
            if point.changes.keys().any(is_stray)
                && !point.runs.iter().any(|(_, id)| self.is_listed(id))
            {
                point.sweeps.clear();
            }
        }
    }

    pub fn origins_of(&self, id: &RunId) -> &[Origin] {
        self.origins.get(id).map_or(&[], Vec::as_slice)
    }

    /// Returns a copy without the rows that `is_removed` holds for.
    #[must_use]
    pub fn without(&self, is_removed: impl Fn(Row<'_>) -> bool) -> Self {
        let experiment = self.experiment.filtered(|row| !is_removed(row));
        let mut stored = Self { experiment, ..self.clone() };
        stored.forget_missing_runs();
        stored
    }

    /// Drops every mention of runs that have no row. A run whose successor is gone passes to the
    /// next in the chain, and is shown again only if there is none.
    pub(crate) fn forget_missing_runs(&mut self) {
        let ids: HashSet<&RunId> = self.experiment.rows().map(|row| row.id).collect();
        self.unlisted.retain(|id| ids.contains(id));
        let with_successor = |id: &RunId| {
            let successor = self.successors(id).find(|next| next.is_none_or(|id| ids.contains(id)));
            Some((id.clone(), successor?.cloned()))
        };
        let still_unlisted = self.replaced.keys().filter(|id| self.unlisted.contains(id));
        self.replaced = still_unlisted.filter_map(with_successor).collect();
        self.origins.retain(|id, origins| {
            origins.retain(|origin| ids.contains(&origin.run));
            ids.contains(id) && !origins.is_empty()
        });
    }
}

/// Adds each failed run to the points of its method and lineage that lack its seed and train at
/// least as long. They make the same updates, so that seed would fail there too.
fn count_at_successor_points<'a>(failures: impl Iterator<Item = Row<'a>>, shown: &mut Experiment) {
    let mut failures_by_method = HashMap::<&str, HashMap<Digest, Vec<Row<'_>>>>::new();
    for row in failures {
        let by_lineage = failures_by_method.entry(&row.method.name).or_default();
        by_lineage.entry(Digest::of_lineage(&row.spec().settings)).or_default().push(row);
    }
    let budget =
        |method: &MethodPlan, point: &Point| method.value_at(point, EPISODES_KEY)?.as_u64();
    for method in &mut shown.methods {
        let Some(by_lineage) = failures_by_method.get(method.name.as_str()) else { continue };
        for index in 0..method.points.len() {
            let point = &method.points[index];
            let lineage = Digest::of_lineage(&method.settings_at(point));
            let Some(failures) = by_lineage.get(&lineage) else { continue };
            let mut seeds: HashSet<u64> = point.runs.iter().map(|&(seed, _)| seed).collect();
            let inherited: Vec<_> = failures
                .iter()
                .filter(|row| budget(row.method, row.point) <= budget(method, point))
                .filter(|row| seeds.insert(row.seed))
                .map(|row| (row.seed, row.id.clone()))
                .collect();
            method.points[index].runs.extend(inherited);
        }
    }
}

impl Experiment {
    /// Gives its runs the keys that have been declared since they were stored. Their ids stay.
    /// `restore` is [`crate::Catalog::restore`], and settings that it refuses are left as they are.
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
            // Only the scenario of an outside policy can gain keys, and any algorithm resolves
            // that.
            playable.remove(DIGEST_KEY);
            playable.insert(ALGORITHM_KEY.to_string(), "mappo".into());
        }
        let mut settings = restore(&playable).map(|job| job.spec.settings).unwrap_or_default();
        settings.retain(|key, _| !self.is_external() || key.starts_with("scenario."));
        settings.extend(stored);
        settings
    }
}
