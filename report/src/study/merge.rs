//! Several folders' experiments as one.

use std::collections::HashMap;

use brink_common::BadInput;
use brink_common::experiment::{Experiment, MethodPlan, Point, changes};
use brink_store::{Store, StoreError};

/// Methods of one name become one, unless they differ in a key that nobody sweeps: then the later
/// is named after its folder's place in the list.
pub fn merged(stores: &[Store]) -> Result<Experiment, StoreError> {
    let (first, others) = stores.split_first().ok_or(BadInput("no folder was given".into()))?;
    let mut all = first.revision()?.experiment;
    for (store, place) in others.iter().zip(2..) {
        let mut other = store.revision()?.experiment;
        let [ours, theirs] = [&all, &other].map(|e| e.scenario_kind().unwrap_or_default());
        if ours != theirs {
            let (first, second) = (first.location(), store.location());
            let reason = format!("{first} is of the {ours} scenario and {second} of {theirs}");
            return Err(BadInput(format!("{reason}; report on each by itself")).into());
        }
        let methods = std::mem::take(&mut other.methods);
        other.name.clone_from(&all.name);
        let mut joining = Vec::new();
        for method in methods {
            other.methods = vec![method];
            while all.grown_to(&other, |_| false).is_err() {
                other.methods[0].name += &format!(" (folder {place})");
            }
            joining.append(&mut other.methods);
        }
        for method in joining {
            match all.methods.iter_mut().find(|known| known.name == method.name) {
                Some(known) => join(known, &method),
                None => all.methods.push(method),
            }
        }
        all.notes.append(&mut other.notes);
        for (name, keys) in other.sweeps {
            add_missing(all.sweeps.entry(name).or_default(), &keys, |a, b| a == b);
        }
    }
    Ok(all)
}

fn join(method: &mut MethodPlan, other: &MethodPlan) {
    method.files.extend(other.files.clone());
    let places: HashMap<_, _> = method.points.iter().map(|p| p.changes.clone()).zip(0..).collect();
    for point in &other.points {
        let changes = changes(&method.settings, &other.settings_at(point));
        match places.get(&changes).map(|&place: &usize| &mut method.points[place]) {
            Some(known) => {
                add_missing(&mut known.sweeps, &point.sweeps, |a, b| a == b);
                add_missing(&mut known.runs, &point.runs, |a, b| a.0 == b.0);
            }
            None => method.points.push(Point { changes, ..point.clone() }),
        }
    }
}

fn add_missing<T: Clone>(items: &mut Vec<T>, more: &[T], is_same: impl Fn(&T, &T) -> bool) {
    let missing = more.iter().filter(|new| !items.iter().any(|old| is_same(old, new)));
    items.extend(missing.cloned().collect::<Vec<_>>());
}
