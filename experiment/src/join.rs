//! Merges the rows of two experiments.

use std::collections::{HashMap, HashSet};

use crate::{Experiment, MethodPlan, Point, changes};

impl Experiment {
    /// Adds the other's rows, to the methods of the same name where there are any.
    pub fn join(&mut self, other: Self) {
        for method in other.methods {
            match self.methods.iter_mut().find(|known| known.name == method.name) {
                Some(known) => known.join(&method),
                None => self.methods.push(method),
            }
        }
        self.notes.extend(other.notes);
        for (name, keys) in other.sweeps {
            let known = self.sweeps.entry(name).or_default();
            known.extend(keys);
            known.sort();
            known.dedup();
        }
    }
}

impl MethodPlan {
    /// Adds the other's points, and its seeds and sweeps at the points that both have.
    fn join(&mut self, other: &Self) {
        self.files =
            other.files.clone().into_iter().chain(std::mem::take(&mut self.files)).collect();
        let point_indices: HashMap<_, _> =
            self.points.iter().map(|point| point.changes.clone()).zip(0..).collect();
        for point in &other.points {
            let changes = changes(&self.settings, &other.settings_at(point));
            let Some(&index) = point_indices.get(&changes) else {
                self.points.push(Point { changes, ..point.clone() });
                continue;
            };
            let known: &mut Point = &mut self.points[index];
            let seeds: HashSet<u64> = known.runs.iter().map(|&(seed, _)| seed).collect();
            known.runs.extend(point.runs.iter().filter(|(seed, _)| !seeds.contains(seed)).cloned());
            let sweeps = point.sweeps.iter().filter(|sweep| !known.sweeps.contains(sweep));
            known.sweeps.extend(Vec::from_iter(sweeps.cloned()));
        }
    }
}
