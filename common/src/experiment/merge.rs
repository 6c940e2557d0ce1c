//! Growing a stored experiment: runs may be added, and those that exist never change meaning.

use std::collections::{HashMap, HashSet};

use brink_sim::keys::Value;

use super::{Experiment, MethodPlan, Point, changes};
use crate::{BadInput, RunId};

impl Experiment {
    /// `newer`, with the runs of this experiment that it no longer lists: another process may be
    /// at work on them. Refused if it gives a method another value for a key that is not swept.
    /// Runs for which `is_void` holds, such as failed ones, bind nothing and are not kept.
    pub fn grown_to(
        &self,
        newer: &Self,
        is_void: impl Fn(&RunId) -> bool,
    ) -> Result<Self, BadInput> {
        if self.name != newer.name {
            let (old, new) = (&self.name, &newer.name);
            return Err(BadInput(format!("it holds the experiment `{old}`, not `{new}`")));
        }
        let (old_kind, new_kind) = (self.scenario_kind(), newer.scenario_kind());
        if let Some((old, new)) = old_kind.zip(new_kind).filter(|(old, new)| old != new) {
            return Err(BadInput(format!("its `scenario.kind` is {old}, not {new}")));
        }
        let mut grown = newer.clone();
        grown.carry_over(self, |id| !is_void(id));
        if grown.rows().count() > newer.rows().count() {
            grown.notes.extend(self.notes.iter().cloned());
        }
        let all_swept = grown.swept_keys();
        for new in &newer.methods {
            let Some(old) = self.methods.iter().find(|old| old.name == new.name) else { continue };
            let binding =
                || old.points.iter().filter(|p| !p.runs.iter().all(|run| is_void(&run.1)));
            // A method's points agree on every key that is not swept, so one stands for all.
            compare((old, binding().next()), (new, new.points.first()), &all_swept)?;
            for (name, new_keys) in &newer.sweeps {
                let keys = new_keys.iter().chain(self.sweeps.get(name).into_iter().flatten());
                let is_on_it = |point: &&Point| point.sweeps.contains(name);
                compare(
                    (old, binding().find(is_on_it)),
                    (new, new.points.iter().find(is_on_it)),
                    &keys.map(String::as_str).collect::<Vec<_>>(),
                )?;
            }
        }
        Ok(grown)
    }

    /// Adds the rows of `older` that this experiment no longer lists and that `keep` holds for.
    fn carry_over(&mut self, older: &Self, keep: impl Fn(&RunId) -> bool) {
        for old in &older.methods {
            let index = self.methods.iter().position(|method| method.name == old.name);
            let mut method = match index {
                Some(index) => self.methods.remove(index),
                None => MethodPlan { points: Vec::new(), ..old.clone() },
            };
            method.carry_over(old, &keep);
            if !method.points.is_empty() {
                self.methods.insert(index.unwrap_or(self.methods.len()), method);
            }
        }
        let points = self.methods.iter().flat_map(|method| &method.points);
        let in_use: HashSet<&String> = points.flat_map(|point| &point.sweeps).collect();
        for (name, old_keys) in older.sweeps.iter().filter(|(name, _)| in_use.contains(name)) {
            let keys = self.sweeps.entry(name.clone()).or_default();
            keys.extend(old_keys.iter().cloned());
            keys.sort();
            keys.dedup();
        }
    }
}

impl MethodPlan {
    fn carry_over(&mut self, old: &Self, keep: impl Fn(&RunId) -> bool) {
        self.files = old.files.clone().into_iter().chain(std::mem::take(&mut self.files)).collect();
        let listed: HashSet<RunId> =
            self.points.iter().flat_map(|point| &point.runs).map(|run| run.1.clone()).collect();
        let places: HashMap<_, _> =
            self.points.iter().enumerate().map(|(index, p)| (p.changes.clone(), index)).collect();
        for point in &old.points {
            let dropped = point.runs.iter().filter(|(_, id)| !listed.contains(id) && keep(id));
            let runs: Vec<_> = dropped.cloned().collect();
            if runs.is_empty() {
                continue;
            }
            let changes = changes(&self.settings, &old.settings_at(point));
            match places.get(&changes) {
                Some(&index) => self.points[index].runs.extend(runs),
                None => self.points.push(Point { changes, runs, ..point.clone() }),
            }
        }
    }
}

fn compare(
    (old, old_point): (&MethodPlan, Option<&Point>),
    (new, new_point): (&MethodPlan, Option<&Point>),
    swept: &[&str],
) -> Result<(), BadInput> {
    let Some((old_point, new_point)) = old_point.zip(new_point) else { return Ok(()) };
    let before = old.settings_at(old_point);
    let mut changed = changes(&before, &new.settings_at(new_point));
    changed.retain(|key, _| !swept.contains(&key.as_str()));
    let Some((key, now)) = changed.remove_entry("method.algorithm").or(changed.pop_first()) else {
        return Ok(());
    };
    let show = |value: &Value| if value.is_null() { "unset".into() } else { value.to_string() };
    let (was, now) = (show(before.get(&key).unwrap_or_default()), show(&now));
    Err(BadInput(format!(
        "its runs of `{}` have `{key}` = {was}, and now it is {now}; sweep that key, give the \
         method another name, or start afresh elsewhere",
        old.name
    )))
}
