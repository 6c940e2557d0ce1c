//! Saves and loads a session's checkpoints, each with the replay segments that it lists.

use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

use brink_common::{BadInput, Halt};
use brink_rl::StateDict;
use brink_rl::method::{Learning, PolicySelection};
use brink_rl::replay::ReplayBuffer;
use brink_rl::tensors::ReadError;
use brink_store::{CheckpointName, RunFiles, SegmentName, StoreError};

use crate::session::Abort;
use crate::{Session, Training, carry_on};

const STOP_POLL_INTERVAL: Duration = Duration::from_millis(50);

/// A checkpoint that is known to be whole.
pub(crate) struct SavedCheckpoint {
    pub name: CheckpointName,
    segments: Vec<SegmentName>,
}

/// The reason why a checkpoint cannot be loaded.
enum LoadError {
    /// An earlier attempt that is still awake has pruned it, after writing a newer one.
    Pruned,
    /// It is the last of an origin that did not keep its replay buffer.
    NoReplay,
    Unreadable {
        path: String,
        error: ReadError,
    },
    Store(StoreError),
}

impl From<StoreError> for LoadError {
    fn from(error: StoreError) -> Self {
        Self::Store(error)
    }
}

impl Session<'_> {
    /// Writes the segments that are new, then the checkpoint, then prunes.
    pub(crate) fn save_checkpoint(
        &self,
        training: &Training,
        previous: Option<&SavedCheckpoint>,
    ) -> Result<SavedCheckpoint, Abort> {
        let _saving = self.stop.saving();
        let Self { job, attempt, .. } = self;
        let replay = &training.replay;
        let buffered = replay.episodes();
        let is_reusable =
            |name: &&SegmentName| name.fence == attempt.fence && name.episodes.end > buffered.start;
        let earlier = previous.iter().flat_map(|saved| &saved.segments);
        let mut segments: Vec<_> = earlier.filter(is_reusable).cloned().collect();
        let stored_to = segments.last().map_or(0, |name| name.episodes.end);
        for episodes in replay.segments_from(stored_to, job) {
            let bytes = replay.to_segment(job, &attempt.id, episodes.clone());
            segments.push(attempt.write_segment(episodes, bytes)?);
        }
        let listed = segments.iter().map(|name| name.episodes.clone()).collect();
        let bytes = training.to_checkpoint(&attempt.id, listed)?;

        // A run that leaves no replay behind leaves no checkpoint that needs it either.
        let previous = previous.filter(|saved| saved.segments.is_empty() || !buffered.is_empty());
        let updates = training.history.updates;
        let name = attempt.write_checkpoint(updates, bytes, previous.map(|saved| saved.name))?;
        if job.learning().is_some_and(|learning| learning.replay.is_some()) {
            attempt.prune_segments(
                previous.iter().flat_map(|saved| &saved.segments).chain(&segments),
            )?;
        }
        Ok(SavedCheckpoint { name, segments })
    }

    /// Loads the run's newest checkpoint that is whole, or else an origin's, or else starts afresh.
    pub(crate) fn resume(
        &self,
        learning: &Learning,
    ) -> Result<(Training, Option<SavedCheckpoint>), Abort> {
        let is_trained =
            |training: &Training| training.history.updates == learning.schedule.updates();
        if let Some((training, saved)) =
            self.load_newest(learning, &self.attempt.files(), &|_| true)?
        {
            if is_trained(&training) {
                self.observer.notice("evaluating again");
            }
            return Ok((training, Some(saved)));
        }
        let mut obstacle = None;
        for origin in self.origins {
            let files = self.attempt.store().run_files(&origin.run)?;
            let is_shared = |updates| carry_on::is_shared(learning, origin, updates);
            let Some((mut training, _)) = self.load_newest(learning, &files, &is_shared)? else {
                obstacle.get_or_insert("no checkpoint of the earlier run is also one of this run");
                continue;
            };
            training.take_over(origin);
            if learning.policies.select == PolicySelection::Best && !training.history.is_best_exact
            {
                obstacle = Some(
                    "the earlier run's periodic evaluations cannot tell this run's best policy",
                );
                continue;
            }
            self.observer.notice(&match is_trained(&training) {
                true => format!("evaluating again, with the training of {}", origin.run),
                false => format!("carrying on from {}", origin.run),
            });
            return Ok((training, None));
        }
        if let Some(obstacle) = obstacle {
            self.observer.notice(&format!("training from the start, since {obstacle}"));
        }
        Ok((self.start(learning)?, None))
    }

    /// Wide layers take many seconds to initialise, so that is done on a thread that a stop
    /// abandons.
    fn start(&self, learning: &Learning) -> Result<Training, Abort> {
        let name = learning.policies.init_from.as_ref();
        let policy = name.map(|name| self.attempt.store().load_policy(name)).transpose()?;
        let job = self.job.clone();
        let (sender, receiver) = channel();
        std::thread::spawn(move || {
            let saved = job.learning().map(|learning| {
                StateDict::untrained(&job, learning, policy.as_ref().map(|it| &it.file.policy))
            });
            saved.map(|saved| sender.send(saved).is_ok())
        });
        loop {
            match receiver.recv_timeout(STOP_POLL_INTERVAL) {
                Ok(saved) => {
                    return Ok(Training::starting_from(&self.job, learning, self.device, &saved));
                }
                Err(RecvTimeoutError::Timeout) if self.stop.is_requested() => {
                    return Err(Halt::Stopped.into());
                }
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => {
                    return Err(Halt::Failed("its networks could not be initialised".into()).into());
                }
            }
        }
    }

    /// Loads the newest whole checkpoint among those whose count of updates `is_usable` holds for.
    fn load_newest(
        &self,
        learning: &Learning,
        files: &RunFiles<'_>,
        is_usable: &dyn Fn(u64) -> bool,
    ) -> Result<Option<(Training, SavedCheckpoint)>, StoreError> {
        for name in files.checkpoints()?.into_iter().filter(|name| is_usable(name.updates)) {
            match self.load(learning, files, name) {
                Ok(loaded) => return Ok(Some(loaded)),
                Err(LoadError::Pruned) => return self.load_newest(learning, files, is_usable),
                Err(LoadError::NoReplay) => {}
                Err(LoadError::Store(error)) => return Err(error),
                Err(LoadError::Unreadable { path, error: newer @ ReadError::Newer { .. } }) => {
                    return Err(BadInput(format!("{path} {newer}")).into());
                }
                Err(LoadError::Unreadable { path, error: damage }) => {
                    self.observer.notice(&format!("{path} {damage}; going back before it"));
                }
            }
        }
        Ok(None)
    }

    fn load(
        &self,
        learning: &Learning,
        files: &RunFiles<'_>,
        name: CheckpointName,
    ) -> Result<(Training, SavedCheckpoint), LoadError> {
        let job = &self.job;
        let bytes = files.read_checkpoint(name)?.ok_or(LoadError::Pruned)?;
        let unreadable =
            |error| LoadError::Unreadable { path: files.describe_checkpoint(name), error };
        let (mut training, listed) =
            Training::from_checkpoint(job, learning, files.id, self.device, &bytes)
                .map_err(unreadable)?;
        let segments: Vec<_> = listed
            .into_iter()
            .map(|episodes| SegmentName { fence: name.fence, episodes })
            .collect();
        for segment in &segments {
            let added = match files.read_segment(segment)? {
                Some(bytes) => {
                    training.replay.add_segment(job, files.id, &segment.episodes, &bytes)
                }
                // Segments are pruned after the checkpoints that list them.
                None if !files.checkpoints()?.contains(&name) => return Err(LoadError::Pruned),
                None => Err(ReadError::Missing),
            };
            added.map_err(|error| LoadError::Unreadable {
                path: files.describe_segment(segment),
                error,
            })?;
        }
        let updates = training.history.updates;
        // Release 0.1.0 left no replay with a last checkpoint, which only further updates need.
        let needs_no_replay = segments.is_empty() && updates == learning.schedule.updates();
        if training.replay.episodes() != ReplayBuffer::needed(learning, updates) && !needs_no_replay
        {
            if segments.is_empty() && *files.id != self.attempt.id {
                return Err(LoadError::NoReplay);
            }
            return Err(unreadable(ReadError::Damaged(
                "it lists other replay than it needs".into(),
            )));
        }
        Ok((training, SavedCheckpoint { name, segments }))
    }
}
