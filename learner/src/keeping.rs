//! A session's checkpoints in the store, each with the replay segments that it lists.

use brink_common::BadInput;
use brink_common::method::Learning;
use brink_common::tensors::ReadError;
use brink_store::{CheckpointName, SegmentName, StoreError};

use crate::replay::Replay;
use crate::session::Break;
use crate::{Session, Training};

/// A checkpoint that is known to be whole.
pub(crate) struct Kept {
    pub name: CheckpointName,
    segments: Vec<SegmentName>,
}

enum Unusable {
    /// An earlier attempt that is still awake has pruned it, after writing a newer one.
    Pruned,
    /// The file at fault, and its fault.
    Unreadable(String, ReadError),
    Store(StoreError),
}

impl From<StoreError> for Unusable {
    fn from(error: StoreError) -> Self {
        Self::Store(error)
    }
}

impl Session<'_> {
    /// Writes the segments that are new, then the checkpoint, then prunes.
    pub(crate) fn keep(&self, training: &Training, previous: Option<&Kept>) -> Result<Kept, Break> {
        let (Self { job, attempt, .. }, replay) = (self, &training.replay);
        let held = replay.episodes();
        let is_reusable =
            |name: &&SegmentName| name.fence == attempt.fence && name.episodes.end > held.start;
        let earlier = previous.iter().flat_map(|kept| &kept.segments);
        let mut segments: Vec<_> = earlier.filter(is_reusable).cloned().collect();
        let stored_to = segments.last().map_or(0, |name| name.episodes.end);
        for episodes in replay.segments_from(stored_to, job) {
            let bytes = replay.to_segment(job, &attempt.id, episodes.clone());
            segments.push(attempt.write_segment(episodes, bytes)?);
        }
        let listed = segments.iter().map(|name| name.episodes.clone()).collect();
        let bytes = training.to_checkpoint(&attempt.id, listed)?;

        // A trained run leaves no replay behind, and so no checkpoint that needs it.
        let previous = previous.filter(|kept| kept.segments.is_empty() || !held.is_empty());
        let updates = training.history.updates;
        let name = attempt.write_checkpoint(updates, bytes, previous.map(|kept| kept.name))?;
        if job.learning().and_then(Learning::off_policy).is_some() {
            attempt
                .prune_segments(previous.iter().flat_map(|kept| &kept.segments).chain(&segments))?;
        }
        Ok(Kept { name, segments })
    }

    /// From the newest checkpoint that is whole, or else from the start.
    pub(crate) fn resume(
        &self,
        learning: &Learning,
    ) -> Result<(Training, Option<Kept>), StoreError> {
        for name in self.attempt.checkpoints()? {
            match self.load(learning, name) {
                Ok((training, kept)) => return Ok((training, Some(kept))),
                Err(Unusable::Pruned) => return self.resume(learning),
                Err(Unusable::Store(error)) => return Err(error),
                Err(Unusable::Unreadable(path, newer @ ReadError::Newer { .. })) => {
                    return Err(BadInput(format!("{path} {newer}")).into());
                }
                Err(Unusable::Unreadable(path, damage)) => {
                    self.observer.notice(&format!("{path} {damage}; going back before it"));
                }
            }
        }
        Ok((Training::new(&self.job, learning, self.device), None))
    }

    fn load(
        &self,
        learning: &Learning,
        name: CheckpointName,
    ) -> Result<(Training, Kept), Unusable> {
        let Self { job, attempt, device, .. } = self;
        let bytes = attempt.read_checkpoint(name)?.ok_or(Unusable::Pruned)?;
        let unreadable = |fault| Unusable::Unreadable(attempt.describe_checkpoint(name), fault);
        let (mut training, listed) =
            Training::from_checkpoint((job, learning), &attempt.id, *device, &bytes)
                .map_err(unreadable)?;
        let segments: Vec<_> = listed
            .into_iter()
            .map(|episodes| SegmentName { fence: name.fence, episodes })
            .collect();
        for segment in &segments {
            let added = match attempt.read_segment(segment)? {
                Some(bytes) => {
                    training.replay.add_segment((job, &attempt.id), &segment.episodes, &bytes)
                }
                // Segments are pruned after the checkpoints that list them.
                None if !attempt.checkpoints()?.contains(&name) => return Err(Unusable::Pruned),
                None => Err(ReadError::Missing),
            };
            added
                .map_err(|fault| Unusable::Unreadable(attempt.describe_segment(segment), fault))?;
        }
        if training.replay.episodes() != Replay::needed(learning, training.history.updates) {
            return Err(unreadable(ReadError::Damaged(
                "it lists other replay than it needs".into(),
            )));
        }
        Ok((training, Kept { name, segments }))
    }
}
