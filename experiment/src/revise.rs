//! Merges an edited file into a folder. No stored run changes its meaning, and none is lost.

use std::collections::{BTreeMap, HashMap, HashSet};

use brink_common::keys::Value;
use brink_common::{BadInput, RunId, Settings};
use brink_rl::Job;

use crate::conflict::{Conflict, MethodComparison};
use crate::lineage::{Digest, IndexedPoint, index_points};
use crate::rename::{follow_exact_renames, likely_renames};
use crate::{Completion, EPISODES_KEY, Experiment, MethodPlan, Origin, StoredExperiment};
use crate::{Submission, changes, lineage};

/// A new run tries the checkpoints of at most this many earlier runs.
const MAX_ORIGINS: usize = 3;

pub struct Reviser<'a> {
    /// This is [`crate::Catalog::restore`], with the data that the settings name loaded first.
    pub restore: &'a dyn Fn(&Settings) -> Result<Job, String>,
    pub completion: &'a dyn Fn(&RunId) -> Completion,
    /// Whether unset keys take the stored runs' values.
    pub keep: bool,
    /// The methods for which the file wins over stored runs that it contradicts.
    pub rerun: &'a [&'a str],
}

pub struct Revised {
    pub stored: StoredExperiment,
    /// What the user should know, a line each.
    pub notes: Vec<String>,
}

/// The reason why a file cannot be merged into a folder.
struct Refusal {
    reason: BadInput,
    /// The method whose stored runs the file contradicts, if that is the reason.
    method: Option<String>,
}

impl From<BadInput> for Refusal {
    fn from(reason: BadInput) -> Self {
        Self { reason, method: None }
    }
}

/// Each run that gives way, with the run that carries it on, if any.
type Replacements = BTreeMap<RunId, Option<RunId>>;

impl Reviser<'_> {
    pub fn revise(
        &self,
        stored: Option<&StoredExperiment>,
        file: &Submission,
    ) -> Result<Revised, BadInput> {
        let Some(stored) = stored else {
            let stored = StoredExperiment::new(file.experiment.clone());
            return Ok(Revised { stored, notes: excuse_inert_settings(file, &[], &[])? });
        };
        check_same_experiment(&stored.experiment, &file.experiment)?;
        let mut stored = stored.clone();
        stored.experiment.add_new_keys(&|settings| (self.restore)(settings).ok());
        follow_exact_renames(&mut stored, &file.experiment);

        // Another name is also how a user keeps old results beside settings that contradict them,
        // so a likely rename that leads to a conflict is taken to be a new method after all.
        let mut renames = likely_renames(&stored.experiment, &file.experiment);
        loop {
            match self.merge(&stored.with_renames(&renames), file) {
                Ok(revised) => return Ok(revised),
                Err(Refusal { reason, method }) => {
                    method.and_then(|new_name| renames.remove(&new_name)).ok_or(reason)?;
                }
            }
        }
    }

    /// Merges the file into a stored experiment whose methods already have the file's names.
    fn merge(&self, stored: &StoredExperiment, file: &Submission) -> Result<Revised, Refusal> {
        let mut notes = Vec::new();
        let mut listed = match self.keep {
            true => self.with_stored_defaults(stored, file, &mut notes)?,
            false => file.experiment.clone(),
        };
        let old_points = index_points(&stored.experiment);
        adopt_stored_ids(&mut listed, &old_points);
        let new_points = index_points(&listed);
        notes.extend(excuse_inert_settings(file, &old_points, &new_points)?);

        let mut replaced = stored.replaced.clone();
        let edit = Edit::new(self, stored, file, &listed, &old_points, &new_points);
        for old in &old_points {
            let refusal = |reason| Refusal { reason, method: Some(old.method.name.clone()) };
            replaced.extend(self.replacements(&edit, old).map_err(refusal)?);
        }
        let mut origins = stored.origins.clone();
        origins.extend(self.find_origins(&old_points, &new_points));

        let listed_ids: HashSet<&RunId> = listed.rows().map(|row| row.id).collect();
        let old_ids = stored.experiment.rows().map(|row| row.id);
        let unlisted = old_ids.filter(|id| !listed_ids.contains(id)).cloned().collect();
        let experiment = with_unlisted_rows(&listed, &stored.experiment, &listed_ids);
        let mut stored = StoredExperiment { experiment, unlisted, replaced, origins };
        stored.forget_missing_runs();
        Ok(Revised { stored, notes })
    }

    pub(crate) fn reruns(&self, method: &MethodPlan) -> bool {
        self.rerun.contains(&method.name.as_str())
    }

    /// Returns those of a stored point's runs that give way to the file, or refuses the file if it
    /// contradicts them.
    fn replacements(
        &self,
        edit: &Edit<'_>,
        old: &IndexedPoint<'_>,
    ) -> Result<Replacements, BadInput> {
        let name = old.method.name.as_str();
        let Some(comparison) = edit.comparisons.get(name) else { return Ok(Replacements::new()) };
        if edit.listed_points.contains(&(name, old.settings)) {
            return Ok(Replacements::new());
        }
        let settings = old.method.settings_at(old.point);
        let mut changed = comparison.unswept_changes(&settings, old.point);
        let is_same_lineage =
            !changed.is_empty() && changed.keys().all(|key| lineage::may_change(key));
        changed.retain(|key, _| is_same_lineage || !lineage::may_change(key));
        let is_given = |key: &str| edit.file.is_given(name, key);
        let conflict = |key| Conflict {
            method: name,
            key,
            stored_value: settings.get(key).unwrap_or(&Value::Null),
            new_value: &changed[key],
            is_given: is_given(key),
        };
        let runs = old.point.runs.iter().filter(|(_, id)| !edit.stored.replaced.contains_key(id));
        let has_run = |wanted| runs.clone().any(|(_, id)| (self.completion)(id) == wanted);
        let has_result = has_run(Completion::Finished);
        let has_work = has_result || has_run(Completion::Begun);
        let is_rerun = self.reruns(comparison.method);

        if !is_same_lineage {
            let Some(key) = Conflict::main_key(&changed, is_given) else {
                return Ok(Replacements::new());
            };
            // Going back to settings that an earlier `--rerun` replaced needs the flag again.
            if is_rerun {
                return Ok(runs.map(|(_, id)| (id.clone(), None)).collect());
            }
            // An edit may leave unfinished runs behind, but a new default must not do so unasked.
            let is_refused = if is_given(key) { has_result } else { has_work };
            return match is_refused {
                true => Err(conflict(key).changed_setting()),
                false => Ok(Replacements::new()),
            };
        }

        let mut candidates = edit.listed_lineages.get(&(name, old.lineage)).into_iter().flatten();
        let successor = candidates.find(|new| {
            let differing = changes(&settings, &new.method.settings_at(new.point));
            differing.keys().all(|key| changed.contains_key(key))
        });
        let Some(new) = successor else { return Ok(Replacements::new()) };
        let new_ids: HashMap<u64, &RunId> =
            new.point.runs.iter().map(|(seed, id)| (*seed, id)).collect();
        let replacements: Replacements = runs
            .filter_map(|(seed, id)| Some((id.clone(), Some((*new_ids.get(seed)?).clone()))))
            .collect();
        let is_settled = is_rerun || edit.stored_settings.contains(&new.settings);
        if let Some(episodes) = changed.get(EPISODES_KEY).filter(|_| has_work && !is_settled) {
            if episodes.as_u64() < settings[EPISODES_KEY].as_u64() {
                if has_result {
                    return Err(conflict(EPISODES_KEY).changed_setting());
                }
            } else if !replacements.is_empty() {
                let job = (self.restore)(&new.method.settings_at(new.point)).map_err(BadInput)?;
                let dependence =
                    job.learning().and_then(|learning| learning.dependence_on_budget());
                if let Some(dependence) = dependence {
                    return Err(conflict(EPISODES_KEY).fixed_budget(dependence));
                }
            }
        }
        Ok(replacements)
    }

    /// Finds, for each run that is new to the folder, the stored runs of its lineage and seed. They
    /// are settled here, so that what a run starts from does not depend on when it is trained.
    fn find_origins(
        &self,
        old_points: &[IndexedPoint<'_>],
        new_points: &[IndexedPoint<'_>],
    ) -> BTreeMap<RunId, Vec<Origin>> {
        let mut stored_ids = HashSet::new();
        let mut begun = HashMap::<(Digest, u64), Vec<_>>::new();
        for old in old_points {
            for row in old.method.rows(old.point).filter(|row| stored_ids.insert(row.id)) {
                let is_learned = row.method.settings.contains_key(EPISODES_KEY);
                if is_learned && (self.completion)(row.id) != Completion::Waiting {
                    begun.entry((old.lineage, row.seed)).or_default().push(row);
                }
            }
        }
        let mut origins = BTreeMap::new();
        for new in new_points {
            for row in new.method.rows(new.point).filter(|row| !stored_ids.contains(row.id)) {
                let Some(earlier) = begun.get_mut(&(new.lineage, row.seed)) else { continue };
                // The longest run within the budget comes first, and those beyond it come last.
                let budget = row.episodes();
                earlier
                    .sort_by_key(|old| (old.episodes() > budget, old.episodes().abs_diff(budget)));
                let settings = row.spec().settings;
                let nearest = earlier.iter().take(MAX_ORIGINS).map(|old| Origin {
                    run: old.id.clone(),
                    changes: changes(&settings, &old.spec().settings),
                });
                origins.insert(row.id.clone(), nearest.collect());
            }
        }
        origins
    }
}

/// The file and the folder, with the indices that comparing them needs.
struct Edit<'a> {
    stored: &'a StoredExperiment,
    file: &'a Submission,
    /// The settings of all stored points.
    stored_settings: HashSet<Digest>,
    /// The file's methods, by name.
    comparisons: HashMap<&'a str, MethodComparison<'a>>,
    /// The method's name and the settings of each of the file's points.
    listed_points: HashSet<(&'a str, Digest)>,
    /// The file's points, by their method's name and their lineage.
    listed_lineages: HashMap<(&'a str, Digest), Vec<&'a IndexedPoint<'a>>>,
}

impl<'a> Edit<'a> {
    fn new(
        reviser: &Reviser<'a>,
        stored: &'a StoredExperiment,
        file: &'a Submission,
        listed: &'a Experiment,
        old_points: &[IndexedPoint<'_>],
        new_points: &'a [IndexedPoint<'a>],
    ) -> Self {
        let stored_settings = old_points.iter().map(|old| old.settings).collect();
        let mut comparisons = HashMap::new();
        for method in &listed.methods {
            let comparison =
                MethodComparison::new(&stored.experiment, listed, method, reviser.restore);
            comparisons.insert(method.name.as_str(), comparison);
        }
        let mut listed_points = HashSet::new();
        let mut listed_lineages = HashMap::<_, Vec<_>>::new();
        for new in new_points {
            let name = new.method.name.as_str();
            listed_points.insert((name, new.settings));
            listed_lineages.entry((name, new.lineage)).or_default().push(new);
        }
        Self { stored, file, stored_settings, comparisons, listed_points, listed_lineages }
    }
}

fn check_same_experiment(stored: &Experiment, file: &Experiment) -> Result<(), BadInput> {
    if stored.name != file.name {
        return Err(BadInput(format!(
            "it holds the experiment `{}`, not `{}`",
            stored.name, file.name
        )));
    }
    match stored.scenario_kind().zip(file.scenario_kind()) {
        Some((old, new)) if old != new => {
            Err(BadInput(format!("its `scenario.kind` is {old}, not {new}")))
        }
        _ => Ok(()),
    }
}

/// Refuses a setting without effect, unless a run's own `config.toml` has it or a stored point of
/// one of the file's lineages does. Those must stay usable, so it returns a note on each instead.
fn excuse_inert_settings(
    file: &Submission,
    old_points: &[IndexedPoint<'_>],
    new_points: &[IndexedPoint<'_>],
) -> Result<Vec<String>, BadInput> {
    let lineages: HashSet<Digest> = new_points.iter().map(|new| new.lineage).collect();
    let mut notes = Vec::new();
    for setting in &file.inert_settings {
        let has_setting = |old: &IndexedPoint<'_>| {
            lineages.contains(&old.lineage)
                && old.method.value_at(old.point, &setting.key) == setting.value.as_ref()
        };
        if !setting.is_from_stored_run && !old_points.iter().any(has_setting) {
            return Err(BadInput(setting.message.clone()));
        }
        notes.push(setting.message.clone());
    }
    Ok(notes)
}

/// A run that the folder has keeps its id, however this build would hash its settings.
fn adopt_stored_ids(listed: &mut Experiment, old_points: &[IndexedPoint<'_>]) {
    let mut stored_ids = HashMap::new();
    for old in old_points {
        stored_ids.extend(old.point.runs.iter().map(|(seed, id)| ((old.settings, *seed), id)));
    }
    let digests: Vec<Digest> = index_points(listed).iter().map(|new| new.settings).collect();
    let points = listed.methods.iter_mut().flat_map(|method| &mut method.points);
    for (point, digest) in points.zip(digests) {
        for (seed, id) in &mut point.runs {
            if let Some(stored_id) = stored_ids.get(&(digest, *seed)) {
                id.clone_from(stored_id);
            }
        }
    }
}

/// Returns the file's rows, and after them the stored rows whose runs it lists under no name.
fn with_unlisted_rows(
    listed: &Experiment,
    stored: &Experiment,
    listed_ids: &HashSet<&RunId>,
) -> Experiment {
    let unlisted = stored.filtered(|row| !listed_ids.contains(row.id));
    let mut all = listed.clone();
    if !unlisted.methods.is_empty() {
        all.join(unlisted);
    }
    all
}
