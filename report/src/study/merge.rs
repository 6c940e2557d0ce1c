//! Several folders' experiments as one.

use brink_common::{BadInput, RunSpec, Settings};
use brink_experiment::{Catalog, Experiment, MethodPlan, unswept_changes};
use brink_store::{Store, StoreError, Survey};

/// The rows that the folders show. Methods of one name become one, unless they differ in a key that
/// nobody sweeps: then the later is named after its folder's place in the list.
pub fn merged(
    stores: &[Store],
    surveys: &[Survey<'_>],
    catalog: &Catalog,
) -> Result<Experiment, StoreError> {
    let first = stores.first().ok_or(BadInput("no folder was given".into()))?;
    let mut all = surveys[0].shown(&first.revision()?.stored);
    if stores.len() > 1 {
        add_new_keys(&mut all, first, catalog);
    }
    for ((store, survey), place) in stores.iter().zip(surveys).zip(1..).skip(1) {
        let mut other = survey.shown(&store.revision()?.stored);
        if let Some((ours, theirs)) =
            all.scenario_kind().zip(other.scenario_kind()).filter(|(a, b)| a != b)
        {
            let (first, second) = (first.location(), store.location());
            let reason = format!("{first} is of the {ours} scenario and {second} of {theirs}");
            return Err(BadInput(format!("{reason}; report on each by itself")).into());
        }
        add_new_keys(&mut other, store, catalog);
        for index in 0..other.methods.len() {
            while has_other_namesake(&all, &other, &other.methods[index]) {
                other.methods[index].name += &format!(" (folder {place})");
            }
        }
        all.join(other);
    }
    Ok(all)
}

/// Folders from different releases would otherwise differ in every key that was added between them.
fn add_new_keys(experiment: &mut Experiment, store: &Store, catalog: &Catalog) {
    experiment.add_new_keys(&|settings: &Settings| {
        let _data = store.load_data(settings).ok()?;
        catalog.restore(&RunSpec { settings: settings.clone(), seed: 0 }).ok()
    });
}

fn has_other_namesake(all: &Experiment, other: &Experiment, method: &MethodPlan) -> bool {
    all.methods.iter().filter(|known| known.name == method.name).any(|known| {
        !unswept_changes(all, &known.settings, &known.points[0], other, method).is_empty()
    })
}
