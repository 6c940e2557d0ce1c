//! Merges the experiments of several folders into one.

use brink_common::{BadInput, RunSpec, Settings};
use brink_experiment::{Catalog, Experiment, MethodComparison, MethodPlan};
use brink_store::{RunIndex, Store, StoreError};

/// Merges the rows that the folders show. Methods of one name become one, unless they differ in a
/// key that is not swept: then the later one is named after its folder's position in the list.
pub fn merge_experiments(
    stores: &[Store],
    surveys: &[RunIndex<'_>],
    catalog: &Catalog,
) -> Result<Experiment, StoreError> {
    let first = stores.first().ok_or(BadInput("no folder was given".into()))?;
    let mut merged = surveys[0].shown(&first.revision()?.stored);
    if stores.len() > 1 {
        add_new_keys(&mut merged, first, catalog);
    }
    for ((store, run_index), folder_number) in stores.iter().zip(surveys).zip(1..).skip(1) {
        let mut other = run_index.shown(&store.revision()?.stored);
        if let Some((ours, theirs)) =
            merged.scenario_kind().zip(other.scenario_kind()).filter(|(a, b)| a != b)
        {
            let first = first.location();
            let second = store.location();
            let reason = format!("{first} is of the {ours} scenario and {second} of {theirs}");
            return Err(BadInput(format!("{reason}; report on each by itself")).into());
        }
        add_new_keys(&mut other, store, catalog);
        for index in 0..other.methods.len() {
            while has_name_conflict(&merged, &other, &other.methods[index], catalog) {
                other.methods[index].name += &format!(" (folder {folder_number})");
            }
        }
        merged.join(other);
    }
    Ok(merged)
}

/// Gives the settings the keys that they lack. Folders from different releases would otherwise
/// differ in every key that was added between them.
fn add_new_keys(experiment: &mut Experiment, store: &Store, catalog: &Catalog) {
    experiment.add_new_keys(&|settings: &Settings| {
        let _data = store.load_data(settings).ok()?;
        catalog.restore(&RunSpec { settings: settings.clone(), seed: 0 }).ok()
    });
}

/// Returns whether `merged` has a method of the same name that differs in a key that is not swept.
fn has_name_conflict(
    merged: &Experiment,
    other: &Experiment,
    method: &MethodPlan,
    catalog: &Catalog,
) -> bool {
    let restore = |settings: &Settings| {
        let spec = RunSpec { settings: settings.clone(), seed: 0 };
        catalog.restore(&spec).map_err(|error| error.to_string())
    };
    let comparison = MethodComparison::new(merged, other, method, &restore);
    let mut namesakes = merged.methods.iter().filter(|known| known.name == method.name);
    namesakes.any(|known| !comparison.unswept_changes(&known.settings, &known.points[0]).is_empty())
}
