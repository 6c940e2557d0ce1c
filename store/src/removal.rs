//! Deletes a run's files, for good or to start it afresh.

use std::collections::HashSet;

use brink_common::{BadInput, RunId};
use brink_experiment::Row;

use crate::attempt::{events_path_prefix, parse_attempt_path, run_folder};
use crate::records::encode;
use crate::run_index::{Record, state_folder};
use crate::{Build, Claim, RunState, Store, StoreError};

impl Store {
    /// Voids all that the run has done if a build that disagrees with `build` has had a part in it.
    /// The fence moves on, so a writer that is still at work on the run can change nothing.
    pub fn restart_if_stale(&self, run: Row<'_>, build: &Build) -> Result<(), StoreError> {
        let id = run.id;
        let settings = run.spec().settings;
        let run_index = self.survey_of(id)?;
        if !run_index.agreement(id, &settings, build)?.contains(&false) {
            return Ok(());
        }
        let claim = Claim { build: build.for_run(&settings), locked: false };
        let mut fence = run_index.attempts(id) + 1;
        while !self.create(&Record::Claim.path(id, fence), encode(&claim))? {
            fence += 1;
        }
        self.put(&Record::Restart.path(id, fence), encode(&()))?;
        let void_events = events_path_prefix(id, 0)..events_path_prefix(id, fence);
        let is_void = |path: &&String| {
            let record_fence = Record::parse(path).map(|path| path.fence);
            let file_fence = parse_attempt_path(id, path).map(|(fence, _)| fence);
            record_fence.or(file_fence).is_some_and(|written_under| written_under < fence)
                || void_events.contains(*path)
        };
        let paths = [self.list(&state_folder(id))?, self.list(&run_folder(id))?].concat();
        paths.iter().filter(is_void).try_for_each(|path| self.delete(path))
    }

    /// Deletes all that a run has stored. Nobody may be at work on it.
    pub fn discard(&self, id: &RunId) -> Result<(), StoreError> {
        // The outcome goes first and the claims last: cut short, this leaves an unfinished run
        // that still names the build of its checkpoints.
        let mut state = self.list(&state_folder(id))?;
        state.sort();
        let (claims, outcomes): (Vec<_>, Vec<_>) =
            state.into_iter().partition(|path| path.ends_with(Record::Claim.suffix()));
        let paths = [outcomes, self.list(&run_folder(id))?, claims].concat();
        paths.iter().try_for_each(|path| self.delete(path))?;
        // A folder has directories as well as objects, and those are now empty.
        for directory in self
            .directory
            .iter()
            .flat_map(|root| [run_folder(id), state_folder(id)].map(|path| root.join(path)))
        {
            let _ = std::fs::remove_dir_all(directory);
        }
        Ok(())
    }

    /// Takes the rows out of the experiment, and deletes the runs that no other row shares. The
    /// files go first, so a removal that is cut short can be repeated.
    pub fn remove(
        &self,
        is_removed: impl Fn(Row<'_>) -> bool,
        build: &Build,
    ) -> Result<(), StoreError> {
        loop {
            let latest = self.revision()?;
            let remaining = latest.stored.without(&is_removed);
            let shared: HashSet<_> = remaining.experiment.rows().map(|row| row.id).collect();
            let mut runs = latest.stored.experiment.runs();
            runs.retain(|run| !shared.contains(run.id));
            let keys = latest.stored.experiment.varied_keys();
            let busy_error = |run: &Row<'_>| {
                let label = run.label(&keys);
                BadInput(format!("{label} is being trained: stop or cancel that first"))
            };
            let run_index = self.run_index()?;
            for run in &runs {
                if matches!(run_index.state(run.id)?, RunState::Running(_)) {
                    return Err(busy_error(run).into());
                }
            }
            for run in &runs {
                let _lock = self.try_lock(run.id)?.ok_or_else(|| busy_error(run))?;
                self.discard(run.id)?;
            }
            if self.add_revision(&latest.followed_by(remaining, build))? {
                return Ok(());
            }
        }
    }
}
