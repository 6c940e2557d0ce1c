//! The segments of a replay buffer. A checkpoint lists only segments of its own attempt, so an
//! earlier attempt that wakes up cannot prune what a later one needs.

use std::collections::HashSet;
use std::ops::Range;

use bytes::Bytes;

use crate::{Attempt, StoreError};

const PREFIX: &str = "replay-";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SegmentName {
    pub fence: u32,
    pub episodes: Range<u64>,
}

impl Attempt {
    pub fn write_segment(
        &self,
        episodes: Range<u64>,
        bytes: Vec<u8>,
    ) -> Result<SegmentName, StoreError> {
        let name = SegmentName { fence: self.fence, episodes };
        self.store.put(&self.segment_path(&name), bytes)?;
        Ok(name)
    }

    pub fn read_segment(&self, name: &SegmentName) -> Result<Option<Bytes>, StoreError> {
        self.store.get(&self.segment_path(name))
    }

    pub fn describe_segment(&self, name: &SegmentName) -> String {
        self.store.describe(&self.segment_path(name))
    }

    /// Deletes the segments of this attempt and earlier ones, except those `listed`.
    pub fn prune_segments<'a>(
        &self,
        listed: impl IntoIterator<Item = &'a SegmentName>,
    ) -> Result<(), StoreError> {
        let kept: HashSet<_> = listed.into_iter().map(|name| self.segment_path(name)).collect();
        let is_ours = |(fence, file): (u32, &str)| fence <= self.fence && file.starts_with(PREFIX);
        (self.objects()?.iter())
            .filter(|path| self.parse(path).is_some_and(is_ours) && !kept.contains(*path))
            .try_for_each(|path| self.store.delete(path))
    }

    fn segment_path(&self, name: &SegmentName) -> String {
        let Range { start, end } = name.episodes;
        self.path_under(name.fence, &format!("{PREFIX}{start:010}-{end:010}.safetensors"))
    }
}
