//! A lineage is the settings that train the same weights, update by update. Its runs differ only in
//! how long they train and how they are evaluated, so one can start from another's checkpoint.

use brink_common::Settings;
use sha2::{Digest as _, Sha256};

use crate::{EPISODES_KEY, Experiment, MethodPlan, Point};

/// A hash that stands for some settings in a map, which would otherwise hold kilobytes for each
/// sweep point.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Digest([u8; 32]);

/// A method's point, with the digests that it is looked up by.
pub(crate) struct IndexedPoint<'a> {
    pub method: &'a MethodPlan,
    pub point: &'a Point,
    pub settings: Digest,
    pub lineage: Digest,
}

/// Returns whether runs of one lineage may differ in this key.
pub(crate) fn may_change(key: &str) -> bool {
    [EPISODES_KEY, "method.select", "method.select_by"].contains(&key)
        || key.starts_with("evaluation.")
}

pub(crate) fn index_points(experiment: &Experiment) -> Vec<IndexedPoint<'_>> {
    experiment.points().map(|(method, point)| IndexedPoint::new(method, point)).collect()
}

impl<'a> IndexedPoint<'a> {
    fn new(method: &'a MethodPlan, point: &'a Point) -> Self {
        let settings = method.settings_at(point);
        let lineage = Digest::of_lineage(&settings);
        Self { method, point, settings: Digest::of(&settings, |_| true), lineage }
    }
}

impl Digest {
    pub fn of_lineage(settings: &Settings) -> Self {
        Self::of(settings, |key| !may_change(key))
    }

    fn of(settings: &Settings, is_included: impl Fn(&str) -> bool) -> Self {
        let entries: Vec<_> = settings.iter().filter(|(key, _)| is_included(key)).collect();
        Self(Sha256::digest(serde_json::to_vec(&entries).expect("settings are plain JSON")).into())
    }
}
