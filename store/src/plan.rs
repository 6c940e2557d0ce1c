//! What `train`, `resume` and `submit` do to a folder before any run starts.

use std::collections::BTreeSet;

use brink_common::keys::pick;
use brink_common::{BadInput, RunId, RunSpec, Settings, counted};
use brink_experiment::{Catalog, Experiment, PYTHON_KIND, Reviser, StoredExperiment, Submission};
use brink_rl::Job;
use serde::{Deserialize, Serialize};

use crate::results::RESULTS;
use crate::{Build, Revision, RunIndex, Store, StoreError};

/// At most this many damaged runs are named one by one.
const MAX_NAMED_RUNS: usize = 10;

/// What the user wants done with stored runs that another build or other defaults made.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Choices {
    /// The methods to train again.
    pub rerun: Vec<String>,
    /// Whether to keep other builds' runs, and the stored values of unset keys.
    pub keep: bool,
    /// The advice on how to choose between builds, for a caller that has no flags.
    #[serde(skip)]
    pub advice: Option<&'static str>,
}

pub struct Planner<'a> {
    pub store: &'a Store,
    pub catalog: &'a Catalog,
    pub build: &'a Build,
    pub choices: &'a Choices,
}

pub struct Plan {
    pub revision: Revision,
    /// This is false if the folder has this revision already.
    pub is_new: bool,
    /// The runs that the file lists, or without one those that the folder does.
    pub requested: Experiment,
    /// The runs that another build made, and that are to start afresh.
    pub stale: BTreeSet<RunId>,
    /// The finished runs that are damaged, and are to be reopened.
    pub damaged: BTreeSet<RunId>,
    /// What the user should know, a line each.
    pub notes: Vec<String>,
}

impl Planner<'_> {
    /// Stores the plan's revision, planning anew whenever another writer comes first.
    pub fn adopt(&self, file: Option<&Submission>) -> Result<Plan, StoreError> {
        loop {
            let plan = self.plan(file)?;
            if let Some(file) = file {
                self.store.store_data(&file.experiment)?;
                self.store.store_policies(file)?;
            }
            if !plan.is_new || self.store.add_revision(&plan.revision)? {
                return Ok(plan);
            }
        }
    }

    /// Makes the plan and writes nothing. Without a file, the plan is to carry on with what the
    /// folder lists.
    pub fn plan(&self, file: Option<&Submission>) -> Result<Plan, StoreError> {
        let latest = match file {
            Some(_) => self.latest_revision()?,
            None => Some(self.store.revision()?),
        };
        let old = latest.as_ref().map(|latest| &latest.stored);
        let run_index = self.store.run_index()?;
        let rerun = self.methods_to_rerun(file, old)?;
        let (mut stored, mut notes) = match (file, old) {
            (None, Some(old)) => (old.clone(), Vec::new()),
            (file, old) => {
                let reviser = Reviser {
                    restore: &|settings| self.restore(settings),
                    completion: &|id| run_index.completion(id),
                    keep: self.choices.keep,
                    rerun: &rerun,
                };
                let revised = reviser.revise(old, file.expect("there is a file or a revision"));
                let revised = revised.map_err(|refusal| match old {
                    Some(_) => self.refusal(&refusal.0),
                    None => refusal,
                })?;
                (revised.stored, revised.notes)
            }
        };
        let requested = stored.listed();
        let stale = self.take_stale_runs(&mut stored, &run_index, &rerun)?;
        let damaged = self.find_damage(&requested, &run_index, &stale, &mut notes)?;
        // Nothing is mixed by leaving a finished experiment as it is.
        let is_idle = file.is_none() && requested.rows().all(|row| run_index.has_finished(row.id));
        let may_keep = self.choices.keep || !rerun.is_empty() || (is_idle && damaged.is_empty());
        let kept = run_index.shown(&stored).filtered(|row| !stale.contains(row.id));
        notes.extend(self.check_builds(&kept, &stored, &run_index, may_keep)?);
        if !stale.is_empty() {
            notes.push(format!("to be deleted and trained again: {}", counted(stale.len(), "run")));
        }
        let (revision, is_new) = match latest {
            Some(latest) if latest.stored == stored => (latest, false),
            Some(latest) => (latest.followed_by(stored, self.build), true),
            None => (Revision { number: 1, build: self.build.clone(), stored }, true),
        };
        Ok(Plan { revision, is_new, requested, stale, damaged, notes })
    }

    /// Refuses rows that another build worked on last, unless they may be kept: then it says so.
    pub fn check_builds(
        &self,
        rows: &Experiment,
        stored: &StoredExperiment,
        run_index: &RunIndex<'_>,
        may_keep: bool,
    ) -> Result<Option<String>, StoreError> {
        let mut count = 0;
        let mut methods = BTreeSet::new();
        for (method, point) in rows.points() {
            let settings = method.settings_at(point);
            for (_, id) in &point.runs {
                let mut last_build_agrees = run_index.agreement(id, &settings, self.build)?.pop();
                // A run that has not begun would take over the work of its origins.
                for origin in stored.origins_of(id) {
                    last_build_agrees = last_build_agrees
                        .or(run_index.agreement(&origin.run, &settings, self.build)?.pop());
                }
                if last_build_agrees == Some(false) {
                    count += 1;
                    methods.insert(method.name.as_str());
                }
            }
        }
        let methods = Vec::from_iter(methods).join(", ");
        let found = format!("another build of Brink made {} of {methods}", counted(count, "run"));
        let flags = "pass --rerun METHOD to train them again, or --keep to use them";
        let found = match rows.scenario_kind() == Some(PYTHON_KIND) {
            true => format!("{found}, or else the environment has changed"),
            false => found,
        };
        match count {
            0 => Ok(None),
            _ if may_keep => Ok(Some(format!("{found}; keeping them"))),
            _ => Err(BadInput(format!("{found}; {}", self.choices.advice.unwrap_or(flags))).into()),
        }
    }

    fn latest_revision(&self) -> Result<Option<Revision>, StoreError> {
        // Whoever wrote results has written a revision before them, so the order of reads matters.
        let has_results = self.store.exists(RESULTS)?;
        match self.store.latest_revision()? {
            None if has_results => {
                Err(self.refusal(&format!("it holds a {RESULTS} that is not Brink's")).into())
            }
            latest => Ok(latest),
        }
    }

    fn refusal(&self, reason: &str) -> BadInput {
        BadInput(format!("cannot use {}: {reason}", self.store.location()))
    }

    /// Calls [`Catalog::restore`] with the data that the settings name loaded.
    pub fn restore(&self, settings: &Settings) -> Result<Job, String> {
        let _data = self.store.load_data(settings).map_err(|error| error.to_string())?;
        let spec = RunSpec { settings: settings.clone(), seed: 0 };
        self.catalog.restore(&spec).map_err(|error| error.to_string())
    }

    fn methods_to_rerun<'m>(
        &self,
        file: Option<&'m Submission>,
        stored: Option<&'m StoredExperiment>,
    ) -> Result<Vec<&'m str>, BadInput> {
        let experiments =
            [file.map(|file| &file.experiment), stored.map(|stored| &stored.experiment)];
        let mut methods: Vec<_> =
            experiments.into_iter().flatten().flat_map(|experiment| &experiment.methods).collect();
        let mut seen = BTreeSet::new();
        methods.retain(|method| seen.insert(&method.name));
        let names: Vec<&str> = methods.iter().map(|method| method.name.as_str()).collect();
        let find = |name: &String| {
            let index =
                pick(name, &names).map_err(|reason| BadInput(format!("--rerun {reason}")))?;
            match methods[index].is_external() {
                true => Err(BadInput(format!(
                    "`{name}` is not Brink's to run: call brink.evaluate() again"
                ))),
                false => Ok(names[index]),
            }
        };
        self.choices.rerun.iter().map(find).collect()
    }

    /// Returns the shown runs of these methods that another build has had a part in. It lists them
    /// so that `resume` finishes them, and no run of these methods starts from such a run any more.
    fn take_stale_runs(
        &self,
        stored: &mut StoredExperiment,
        run_index: &RunIndex<'_>,
        methods: &[&str],
    ) -> Result<BTreeSet<RunId>, StoreError> {
        let mut stale = BTreeSet::new();
        if methods.is_empty() {
            return Ok(stale);
        }
        let shown = run_index.shown(stored);
        for row in shown.rows().filter(|row| methods.contains(&row.method.name.as_str())) {
            let settings = row.spec().settings;
            let is_stale = |id| {
                Ok::<_, StoreError>(
                    run_index.agreement(id, &settings, self.build)?.contains(&false),
                )
            };
            if is_stale(row.id)? {
                stale.insert(row.id.clone());
                stored.unlisted.remove(row.id);
                stored.replaced.remove(row.id);
            }
            let origins = stored.origins_of(row.id).to_vec();
            let verdicts = origins.iter().map(|origin| is_stale(&origin.run));
            if verdicts.collect::<Result<Vec<_>, _>>()?.contains(&true) {
                stored.origins.remove(row.id);
            }
        }
        Ok(stale)
    }

    /// Returns the listed runs that are damaged. A result that another build made is not given up
    /// for lost files, since this build would not give it back.
    fn find_damage(
        &self,
        requested: &Experiment,
        run_index: &RunIndex<'_>,
        stale: &BTreeSet<RunId>,
        notes: &mut Vec<String>,
    ) -> Result<BTreeSet<RunId>, StoreError> {
        let keys = requested.varied_keys();
        let mut damaged = BTreeSet::new();
        for run in requested.runs().into_iter().filter(|run| !stale.contains(run.id)) {
            let Some(damage) = run_index.damage(run.id)? else { continue };
            let agreement = run_index.agreement(run.id, &run.spec().settings, self.build)?;
            if agreement.contains(&false) && run_index.result(run.id)?.is_some() {
                continue;
            }
            damaged.insert(run.id.clone());
            if damaged.len() <= MAX_NAMED_RUNS {
                notes.push(format!("{}: {damage}; training it again", run.label(&keys)));
            }
        }
        if let Some(more @ 1..) = damaged.len().checked_sub(MAX_NAMED_RUNS) {
            notes.push(format!("and {} like those", counted(more, "more run")));
        }
        Ok(damaged)
    }
}
