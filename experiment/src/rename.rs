//! Recognising the stored methods to which a file has given other names.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};

use crate::lineage::{Digest, IndexedPoint, index_points};
use crate::{Experiment, StoredExperiment};

type DigestsByMethod = HashMap<String, HashSet<Digest>>;

fn digests_by_method(
    experiment: &Experiment,
    digest_of: impl Fn(&IndexedPoint<'_>) -> Digest,
) -> DigestsByMethod {
    let mut digests = DigestsByMethod::new();
    for point in index_points(experiment) {
        digests.entry(point.method.name.clone()).or_default().insert(digest_of(&point));
    }
    digests
}

/// A stored method whose listed points all appear under a name that has none yet takes that name.
pub(crate) fn follow_exact_renames(stored: &mut StoredExperiment, file: &Experiment) {
    let new_points = digests_by_method(file, |point| point.settings);
    let listed_points = digests_by_method(&stored.listed(), |point| point.settings);
    let all_points = digests_by_method(&stored.experiment, |point| point.settings);
    let continues = |name: &String| {
        let both = all_points.get(name).zip(new_points.get(name));
        both.is_some_and(|(old, new)| !old.is_disjoint(new))
    };
    let mut free_names: Vec<&String> = file.methods.iter().map(|method| &method.name).collect();
    free_names.retain(|name| !continues(name));
    for method in stored.experiment.methods.iter_mut().filter(|method| !continues(&method.name)) {
        let points = listed_points.get(&method.name).unwrap_or(&all_points[&method.name]);
        if let Some(index) = free_names.iter().position(|name| points.is_subset(&new_points[*name]))
        {
            method.name.clone_from(free_names.remove(index));
        }
    }
}

/// Finds the renames that came with other edits: a stored method whose name has left the file goes
/// to the new name with which it shares the most lineages. Returns each old name by the new one.
pub(crate) fn likely_renames(stored: &Experiment, file: &Experiment) -> HashMap<String, String> {
    let names_only_in = |experiment: &Experiment, other: &Experiment| -> Vec<String> {
        let other_names: HashSet<_> = other.methods.iter().map(|method| &method.name).collect();
        let names = experiment.methods.iter().map(|method| &method.name);
        names.filter(|name| !other_names.contains(name)).cloned().collect()
    };
    let old_names = names_only_in(stored, file);
    let mut new_names = names_only_in(file, stored);
    let mut renames = HashMap::new();
    if old_names.is_empty() || new_names.is_empty() {
        return renames;
    }
    let old_lineages = digests_by_method(stored, |point| point.lineage);
    let new_lineages = digests_by_method(file, |point| point.lineage);
    for old_name in old_names {
        let overlap = |index: &usize| {
            old_lineages[&old_name].intersection(&new_lineages[&new_names[*index]]).count()
        };
        // `rev` makes ties go to the first in the file.
        let best = (0..new_names.len()).rev().max_by_key(overlap);
        if let Some(index) = best.filter(|index| overlap(index) > 0) {
            renames.insert(new_names.remove(index), old_name);
        }
    }
    renames
}

impl StoredExperiment {
    /// Applies what [`likely_renames`] has found.
    pub(crate) fn with_renames(&self, renames: &HashMap<String, String>) -> Cow<'_, Self> {
        let mut stored = Cow::Borrowed(self);
        for (new_name, old_name) in renames {
            let mut methods = stored.to_mut().experiment.methods.iter_mut();
            if let Some(method) = methods.find(|method| method.name == *old_name) {
                method.name.clone_from(new_name);
            }
        }
        stored
    }
}
