//! A lineage is the settings that train the same weights, update by update. Its runs differ only in
//! how long they train and how they are evaluated, so one can start from another's checkpoint.

use brink_common::Settings;
use sha2::{Digest as _, Sha256};

use crate::EPISODES_KEY;

/// Stands for some settings in a map, which would otherwise hold kilobytes for each sweep point.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Digest([u8; 32]);

/// Whether runs of one lineage may differ in this key.
pub(crate) fn may_change(key: &str) -> bool {
    [EPISODES_KEY, "method.select", "method.select_by"].contains(&key)
        || key.starts_with("evaluation.")
}

impl Digest {
    pub fn of_settings(settings: &Settings) -> Self {
        Self::of(settings, |_| true)
    }

    pub fn of_lineage(settings: &Settings) -> Self {
        Self::of(settings, |key| !may_change(key))
    }

    fn of(settings: &Settings, counts: impl Fn(&str) -> bool) -> Self {
        let entries: Vec<_> = settings.iter().filter(|(key, _)| counts(key)).collect();
        Self(Sha256::digest(serde_json::to_vec(&entries).expect("settings are plain JSON")).into())
    }
}
