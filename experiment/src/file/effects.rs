//! Finding the settings that have no effect on any of the runs that they reach.

use std::collections::BTreeMap;

use brink_common::keys::InertKey;
use brink_common::{BadInput, section};
use brink_rl::{Job, read_scenario};

use super::{Block, Draft};
use crate::{Catalog, InertSetting, short_key};

/// What one line or flag does, from the least effect to the most.
enum Effect {
    /// No run has the key, since their actions are of the other sort.
    Foreign(BadInput),
    Inert(InertSetting),
    /// It counts in some run, or it only spells out the default.
    Accepted,
}

/// The effect of each line and flag so far.
pub(super) struct Effects {
    /// The effects by where a key was set, and then by the key.
    by_place: BTreeMap<(String, String), Effect>,
    is_stored_run: bool,
}

impl Effects {
    pub fn new(draft: &Draft) -> Self {
        Self { by_place: BTreeMap::new(), is_stored_run: draft.is_stored_run }
    }

    /// The block's job, without the method keys that do not apply at this sweep point.
    pub fn job(&mut self, block: &Block, catalog: &Catalog) -> Result<Job, BadInput> {
        let (foreign, job) = match block.job(catalog, 0) {
            Ok(job) => (Vec::new(), job),
            Err(refusal) => {
                let foreign = foreign_keys(block, catalog).ok_or(refusal)?;
                let job = block.without(&foreign).job(catalog, 0)?;
                (foreign, job)
            }
        };
        let inert_keys = job.inert_keys();
        for (key, given) in &block.keys {
            let place = (given.origin.clone(), key.clone());
            if matches!(self.by_place.get(&place), Some(Effect::Accepted)) {
                continue;
            }
            if foreign.contains(&key.as_str()) {
                let algorithm = job.spec.text("method.algorithm").unwrap_or_default();
                let reason = format!("has no effect on {algorithm} here: remove it");
                self.by_place.entry(place).or_insert(Effect::Foreign(given.error_at(key, reason)));
                continue;
            }
            // Every point has a default for the key, so a run that lacks it is no evidence.
            if key.starts_with("evaluation.") && !job.spec.settings.contains_key(key) {
                continue;
            }
            let inert = inert_keys.iter().find(|inert| inert.key == *key);
            let inert =
                inert.and_then(|inert| complaint(block, &job, inert, catalog, self.is_stored_run));
            // A sweep that spells out the default among other values excuses none of them.
            match inert {
                Some(setting) => drop(self.by_place.insert(place, Effect::Inert(setting))),
                None if inert_keys.iter().any(|inert| inert.key == *key) => {}
                None => drop(self.by_place.insert(place, Effect::Accepted)),
            }
        }
        Ok(job)
    }

    /// Refuses a key that no run has. Whether an inert one is refused depends on the folder.
    pub fn into_inert_settings(self) -> Result<Vec<InertSetting>, BadInput> {
        let inert = self.by_place.into_values().filter_map(|effect| match effect {
            Effect::Foreign(refusal) => Some(Err(refusal)),
            Effect::Inert(setting) => Some(Ok(setting)),
            Effect::Accepted => None,
        });
        inert.collect()
    }
}

/// The keys that the algorithm declares and that this scenario's actions leave it no use for.
fn foreign_keys<'a>(block: &'a Block, catalog: &Catalog) -> Option<Vec<&'a str>> {
    let settings = block.settings();
    let kind = catalog.kind_in(&settings).ok()?;
    let method_kind = catalog.method_kind_in(&settings, kind).ok()?;
    let scenario =
        read_scenario(kind, catalog.preset(kind, method_kind).scenario, &settings).ok()?;
    let stance = method_kind.stance(&section(&settings, "method")).ok()?;
    let heeded = method_kind.keys(&scenario.env_spec(stance));
    let declared = method_kind.declared_keys();
    let is_foreign = |key: &&str| {
        let name = short_key(key);
        key.starts_with("method.")
            && declared.iter().any(|declared| declared.name == name)
            && !heeded.contains(&name)
    };
    Some(block.keys.keys().map(String::as_str).filter(is_foreign).collect())
}

/// `None` if the user cannot have expected an effect: the value is the default, or a flag has just
/// switched off something that the file configures.
fn complaint(
    block: &Block,
    job: &Job,
    inert: &InertKey,
    catalog: &Catalog,
    is_stored_run: bool,
) -> Option<InertSetting> {
    let InertKey { key, cause, reason } = inert;
    let given = &block.keys[key];
    if !given.is_from_flag() && block.keys.get(cause).is_some_and(|cause| cause.is_from_flag()) {
        return None;
    }
    let value = job.spec.settings.get(key);
    let is_default = match value {
        Some(_) => block.without(&[key]).job(catalog, 0).is_ok_and(|plain| plain.spec == job.spec),
        // The scenario leaves such a key out of the resolved settings.
        None => (job.kind.keys)().iter().any(|declared| {
            let is_same_number =
                declared.default.as_f64().is_some_and(|it| Some(it) == given.value.as_f64());
            declared.name == short_key(key) && (is_same_number || declared.default == given.value)
        }),
    };
    let message = given.error_at(key, format!("has no effect {reason}")).to_string();
    let is_from_stored_run = is_stored_run && !given.is_from_flag();
    (!is_default).then(|| InertSetting {
        key: key.clone(),
        value: value.cloned(),
        message,
        is_from_stored_run,
    })
}
