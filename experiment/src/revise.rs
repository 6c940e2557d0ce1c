//! Taking an edited file into a folder. No stored run changes its meaning, and none is lost.

use std::collections::{BTreeMap, HashMap, HashSet};

use brink_common::keys::Value;
use brink_common::{BadInput, RunId, Settings};
use brink_rl::Job;

use crate::conflict::Conflict;
use crate::lineage::Digest;
use crate::{Completion, EPISODES_KEY, Experiment, MethodPlan, Origin, Point, StoredExperiment};
use crate::{Submission, changes, lineage, unswept_changes};

/// Earlier runs whose checkpoints a new run may try.
const MOST_ORIGINS: usize = 3;

pub struct Reviser<'a> {
    /// [`Job::restore`], once the data that the settings name has been loaded.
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

/// A method's point, with the digests that it is looked up by.
struct Indexed<'a> {
    method: &'a MethodPlan,
    point: &'a Point,
    settings: Digest,
    lineage: Digest,
}

fn indexed(experiment: &Experiment) -> Vec<Indexed<'_>> {
    let index = |(method, point)| {
        let settings = MethodPlan::settings_at(method, point);
        let lineage = Digest::of_lineage(&settings);
        Indexed { method, point, settings: Digest::of_settings(&settings), lineage }
    };
    experiment.points().map(index).collect()
}

impl Reviser<'_> {
    pub fn revise(
        &self,
        stored: Option<&StoredExperiment>,
        file: &Submission,
    ) -> Result<Revised, BadInput> {
        let Some(stored) = stored else {
            let stored = StoredExperiment::new(file.experiment.clone());
            return Ok(Revised { stored, notes: excuse_inert_settings(file, &[])? });
        };
        check_same_experiment(&stored.experiment, &file.experiment)?;
        let mut stored = stored.clone();
        stored.experiment.add_new_keys(&|settings| (self.restore)(settings).ok());
        follow_renames(&mut stored, &file.experiment);

        let mut notes = Vec::new();
        let mut listed = match self.keep {
            true => self.with_stored_defaults(&stored, file, &mut notes)?,
            false => file.experiment.clone(),
        };
        let old_points = indexed(&stored.experiment);
        adopt_stored_ids(&mut listed, &old_points);
        let new_points = indexed(&listed);
        let known: HashSet<Digest> = old_points.iter().map(|old| old.settings).collect();
        let held: Vec<_> = new_points.iter().filter(|new| known.contains(&new.settings)).collect();
        notes.extend(excuse_inert_settings(file, &held)?);

        let mut replaced = stored.replaced.clone();
        let edit = Edit::new(&stored, file, &listed, &new_points, &known);
        for old in &old_points {
            replaced.extend(self.replacements(&edit, old)?);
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

    /// Those of a stored point's runs that give way to the file, each with its successor.
    fn replacements(
        &self,
        edit: &Edit<'_>,
        old: &Indexed<'_>,
    ) -> Result<Vec<(RunId, Option<RunId>)>, BadInput> {
        let name = old.method.name.as_str();
        let Some(method) = edit.listed.methods.iter().find(|method| method.name == name) else {
            return Ok(Vec::new());
        };
        if edit.points.contains(&(name, old.settings)) {
            return Ok(Vec::new());
        }
        let settings = old.method.settings_at(old.point);
        let stored = &edit.stored.experiment;
        let mut changed = unswept_changes(stored, &settings, old.point, edit.listed, method);
        let may_carry_on =
            !changed.is_empty() && changed.keys().all(|key| lineage::may_change(key));
        changed.retain(|key, _| may_carry_on || !lineage::may_change(key));
        let is_given = |key: &str| edit.file.is_given(name, key);
        let conflict = |key| Conflict {
            method: name,
            key,
            was: settings.get(key).unwrap_or(&Value::Null),
            now: &changed[key],
            is_given: is_given(key),
        };
        let runs = old.point.runs.iter().filter(|(_, id)| !edit.stored.replaced.contains_key(id));
        let has = |wanted| runs.clone().any(|(_, id)| (self.completion)(id) == wanted);
        let has_result = has(Completion::Finished);
        let has_work = has_result || has(Completion::Begun);

        if !may_carry_on {
            let Some(key) = Conflict::main_key(&changed, is_given) else { return Ok(Vec::new()) };
            // Going back to settings that an earlier `--rerun` replaced needs the flag again.
            if self.reruns(method) {
                return Ok(runs.map(|(_, id)| (id.clone(), None)).collect());
            }
            // An edit may leave unfinished runs behind, but a new default must not do so unasked.
            let binds = if is_given(key) { has_result } else { has_work };
            return if binds { Err(conflict(key).changed_setting()) } else { Ok(Vec::new()) };
        }

        let mut successors = edit.lineages.get(&(name, old.lineage)).into_iter().flatten();
        let is_successor = |new: &&&Indexed<'_>| {
            let differing = changes(&settings, &new.method.settings_at(new.point));
            differing.keys().all(|key| changed.contains_key(key))
        };
        let Some(new) = successors.find(is_successor) else { return Ok(Vec::new()) };
        let new_ids: HashMap<u64, &RunId> =
            new.point.runs.iter().map(|(seed, id)| (*seed, id)).collect();
        let succeed =
            |(seed, id): &(u64, RunId)| Some((id.clone(), Some((*new_ids.get(seed)?).clone())));
        let replacements: Vec<_> = runs.clone().filter_map(succeed).collect();
        let is_settled = self.reruns(method) || edit.known.contains(&new.settings);
        if let Some(episodes) = changed.get(EPISODES_KEY).filter(|_| has_work && !is_settled) {
            if episodes.as_u64() < settings[EPISODES_KEY].as_u64() {
                if has_result {
                    return Err(conflict(EPISODES_KEY).changed_setting());
                }
            } else if !replacements.is_empty() {
                let job = (self.restore)(&new.method.settings_at(new.point)).map_err(BadInput)?;
                if let Some(dependence) = job.learning().and_then(|it| it.dependence_on_budget()) {
                    return Err(conflict(EPISODES_KEY).fixed_budget(dependence));
                }
            }
        }
        Ok(replacements)
    }

    /// For each run that is new to the folder, the stored runs of its lineage and seed. They are
    /// settled here, so that what a run starts from does not depend on when it is trained.
    fn find_origins(
        &self,
        old_points: &[Indexed<'_>],
        new_points: &[Indexed<'_>],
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
                let wanted = row.episodes();
                earlier
                    .sort_by_key(|old| (old.episodes() > wanted, old.episodes().abs_diff(wanted)));
                let settings = row.spec().settings;
                let nearest = earlier.iter().take(MOST_ORIGINS).map(|old| Origin {
                    run: old.id.clone(),
                    changes: changes(&settings, &old.spec().settings),
                });
                origins.insert(row.id.clone(), nearest.collect());
            }
        }
        origins
    }
}

/// The file and the folder, with the file's points indexed.
struct Edit<'a> {
    stored: &'a StoredExperiment,
    file: &'a Submission,
    listed: &'a Experiment,
    /// The settings of all stored points.
    known: &'a HashSet<Digest>,
    /// The file's points, by method and settings, and by method and lineage.
    points: HashSet<(&'a str, Digest)>,
    lineages: HashMap<(&'a str, Digest), Vec<&'a Indexed<'a>>>,
}

impl<'a> Edit<'a> {
    fn new(
        stored: &'a StoredExperiment,
        file: &'a Submission,
        listed: &'a Experiment,
        new_points: &'a [Indexed<'a>],
        known: &'a HashSet<Digest>,
    ) -> Self {
        let mut points = HashSet::new();
        let mut lineages = HashMap::<_, Vec<_>>::new();
        for new in new_points {
            points.insert((new.method.name.as_str(), new.settings));
            lineages.entry((new.method.name.as_str(), new.lineage)).or_default().push(new);
        }
        Self { stored, file, listed, known, points, lineages }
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

/// A setting without effect is refused, unless the folder already has runs with it: those must stay
/// usable, so it is only named. `held` are the file's points that the folder has.
fn excuse_inert_settings(
    file: &Submission,
    held: &[&Indexed<'_>],
) -> Result<Vec<String>, BadInput> {
    let mut notes = Vec::new();
    for setting in &file.inert_settings {
        let has_it = |new: &&Indexed<'_>| {
            new.method.value_at(new.point, &setting.key) == setting.value.as_ref()
        };
        if !held.iter().any(has_it) {
            return Err(BadInput(setting.message.clone()));
        }
        notes.push(setting.message.clone());
    }
    Ok(notes)
}

/// A stored method whose listed points all appear under a name that has none yet takes that name.
fn follow_renames(stored: &mut StoredExperiment, file: &Experiment) {
    let points_by_method = |experiment: &Experiment| {
        let mut points = HashMap::<String, HashSet<Digest>>::new();
        for Indexed { method, settings, .. } in indexed(experiment) {
            points.entry(method.name.clone()).or_default().insert(settings);
        }
        points
    };
    let new_points = points_by_method(file);
    let listed_points = points_by_method(&stored.listed());
    let all_points = points_by_method(&stored.experiment);
    let continues = |name: &String| {
        let both = all_points.get(name).zip(new_points.get(name));
        both.is_some_and(|(old, new)| !old.is_disjoint(new))
    };
    let mut free_names: Vec<&String> = file.methods.iter().map(|method| &method.name).collect();
    free_names.retain(|name| !continues(name));
    for method in stored.experiment.methods.iter_mut().filter(|method| !continues(&method.name)) {
        let points = listed_points.get(&method.name).unwrap_or(&all_points[&method.name]);
        if let Some(place) = free_names.iter().position(|name| points.is_subset(&new_points[*name]))
        {
            method.name.clone_from(free_names.remove(place));
        }
    }
}

/// A run that the folder has keeps its id, however this build would hash its settings.
fn adopt_stored_ids(listed: &mut Experiment, old_points: &[Indexed<'_>]) {
    let mut stored_ids = HashMap::new();
    for old in old_points {
        stored_ids.extend(old.point.runs.iter().map(|(seed, id)| ((old.settings, *seed), id)));
    }
    let digests: Vec<Digest> = indexed(listed).iter().map(|new| new.settings).collect();
    let points = listed.methods.iter_mut().flat_map(|method| &mut method.points);
    for (point, digest) in points.zip(digests) {
        for (seed, id) in &mut point.runs {
            if let Some(stored_id) = stored_ids.get(&(digest, *seed)) {
                id.clone_from(stored_id);
            }
        }
    }
}

/// The file's rows, then the stored rows whose runs it lists under no name.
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
