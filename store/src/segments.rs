//! The segments of a replay buffer. A checkpoint lists only segments of its own attempt, so an
//! earlier attempt that wakes up cannot prune what a later one needs.

use std::collections::HashSet;
use std::ops::Range;

use bytes::Bytes;

use crate::attempt::{attempt_path, parse_attempt_path};
use crate::{Attempt, RunFiles, StoreError};

const PREFIX: &str = "replay-";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SegmentName {
    pub fence: u32,
    pub episodes: Range<u64>,
}

impl RunFiles<'_> {
    pub fn read_segment(&self, name: &SegmentName) -> Result<Option<Bytes>, StoreError> {
        self.store.get(&self.segment_path(name))
    }

    pub fn describe_segment(&self, name: &SegmentName) -> String {
        self.store.describe(&self.segment_path(name))
    }

    fn segment_path(&self, name: &SegmentName) -> String {
        let Range { start, end } = name.episodes;
        attempt_path(self.id, name.fence, &format!("{PREFIX}{start:010}-{end:010}.safetensors"))
    }
}

impl Attempt {
    pub fn write_segment(
        &self,
        episodes: Range<u64>,
        bytes: Vec<u8>,
    ) -> Result<SegmentName, StoreError> {
        let name = SegmentName { fence: self.fence, episodes };
        self.store.put(&self.files().segment_path(&name), bytes)?;
        Ok(name)
    }

    /// Deletes the segments of this attempt and earlier ones, except those `listed`.
    pub fn prune_segments<'a>(
        &self,
        listed: impl IntoIterator<Item = &'a SegmentName>,
    ) -> Result<(), StoreError> {
        let files = self.files();
        let kept: HashSet<_> = listed.into_iter().map(|name| files.segment_path(name)).collect();
        let is_prunable =
            |(fence, file): (u32, &str)| fence <= self.fence && file.starts_with(PREFIX);
        (files.paths()?.iter())
            .filter(|path| parse_attempt_path(&self.id, path).is_some_and(is_prunable))
            .filter(|path| !kept.contains(*path))
            .try_for_each(|path| self.store.delete(path))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Build, Claim, Store};

    #[test]
    fn an_attempt_prunes_its_own_and_earlier_segments_and_no_later_ones() {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::open(folder.path().to_str().unwrap()).unwrap();
        let id = "run".to_string().try_into().unwrap();
        let build = Build::default();
        let attempts = [(); 3].map(|()| {
            store.claim(&id, Claim { build: build.clone(), locked: false }).unwrap().unwrap()
        });
        let write = |attempt: &Attempt| {
            [0..2, 2..4].map(|episodes| attempt.write_segment(episodes, vec![1]).unwrap())
        };
        let names: Vec<_> = attempts.iter().flat_map(write).collect();
        attempts[1].prune_segments([&names[1], &names[3]]).unwrap();
        let is_left = |name| attempts[2].files().read_segment(name).unwrap().is_some();
        assert!(names.iter().map(is_left).eq([false, true, false, true, true, true]));
    }
}
