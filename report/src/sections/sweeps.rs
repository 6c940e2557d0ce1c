//! A sweep: which cells lie on it, and its tables.

use std::collections::HashMap;

use rayon::prelude::*;

use super::differences::{Pair, paired_table};
use super::{Exhibit, Over, Section, basis, cell_text, digits_for, sweep_charts, table, trade};
use crate::interval::Interval;
use crate::sheet::{Sheet, numbers};
use crate::study::{Cell, Method, Study, TRAIN_S};
use crate::words::title;

pub struct Sweep<'s> {
    pub study: &'s Study<'s>,
    pub name: &'s str,
    pub keys: Vec<&'s str>,
    /// The main figures, then the training time.
    pub figures: Vec<&'s str>,
    pub tracks: Vec<Track<'s>>,
}

/// One method's part of a sweep.
pub struct Track<'s> {
    pub method: &'s Method<'s>,
    /// Finished or not.
    pub stops: Vec<Stop<'s>>,
    /// The keys that take more than one value here. The method pins or lacks the others.
    pub varied: Vec<&'s str>,
}

pub struct Stop<'s> {
    pub cell: &'s Cell<'s>,
    /// By [`Sweep::figures`].
    pub intervals: Vec<Option<Interval>>,
}

impl Stop<'_> {
    pub fn texts(&self, keys: &[&str]) -> Vec<String> {
        keys.iter().map(|key| self.cell.text(key)).collect()
    }
}

pub fn section<'s>(study: &'s Study<'s>, name: &'s String, keys: &'s [String]) -> Section {
    let keys: Vec<&str> = keys.iter().map(String::as_str).collect();
    let figures: Vec<&str> = study.main_figures().chain([TRAIN_S]).collect();
    let track = |method: &'s Method<'s>| {
        let cells = method.cells.par_iter().filter(|cell| cell.point.sweeps.contains(name));
        let stop = |cell: &'s Cell<'s>| Stop {
            cell,
            intervals: figures.iter().map(|figure| cell.interval(figure)).collect(),
        };
        let stops: Vec<_> = cells.map(stop).collect();
        let first = stops.first()?.cell;
        let varies = |key: &&str| stops.iter().any(|stop| stop.cell.text(key) != first.text(key));
        Some(Track { method, varied: keys.iter().copied().filter(varies).collect(), stops })
    };
    let tracks: Vec<_> = study.methods.iter().filter_map(track).collect();
    let sweep = Sweep { study, name, keys, figures, tracks };
    let mut section = Section { title: format!("Sweep: {name}"), ..Section::default() };
    section.exhibits.extend(trade::exhibit(&sweep));
    sweep_charts::add(&sweep, &mut section);
    section.exhibits.push(sweep.values());
    section.exhibits.extend(sweep.differences());
    section
}

impl Sweep<'_> {
    pub fn over(&self, column: usize) -> Over {
        if self.figures[column] == TRAIN_S { Over::Seeds } else { Over::Chosen }
    }

    fn values(&self) -> Exhibit {
        let stops =
            self.tracks.iter().flat_map(|t| t.stops.iter().map(move |stop| (t.method, stop)));
        let stops: Vec<_> = stops.collect();
        Exhibit {
            name: self.name.to_string(),
            ..points_table(self.study, &self.keys, &self.figures, &stops)
        }
    }

    /// From the report's baseline, or from the first method here if that is not on this sweep.
    fn differences(&self) -> Option<Exhibit> {
        let is_baseline = |track: &&Track<'_>| track.method.label == self.study.baseline().label;
        let baseline = self.tracks.iter().find(is_baseline).or(self.tracks.first())?;
        let mut pairs = Vec::new();
        for track in self.tracks.iter().filter(|t| t.method.label != baseline.method.label) {
            // A method that does not follow a key is compared with the other at each of its values.
            let is_shared = |key: &&str| baseline.varied.contains(key);
            let shared: Vec<&str> = track.varied.iter().copied().filter(is_shared).collect();
            let is_finer = track.varied.len() >= baseline.varied.len();
            let (fine, coarse) = if is_finer { (track, baseline) } else { (baseline, track) };
            if coarse.varied.len() > shared.len() {
                continue;
            }
            let places: HashMap<_, _> =
                coarse.stops.iter().map(|stop| (stop.texts(&shared), stop.cell)).collect();
            pairs.extend(fine.stops.iter().filter_map(|stop| {
                let other = *places.get(&stop.texts(&shared))?;
                let labels = [track, baseline].map(|track| track.method.label.clone());
                Some(Pair {
                    names: [labels.to_vec(), stop.texts(&self.keys)].concat(),
                    cells: if is_finer { [stop.cell, other] } else { [other, stop.cell] },
                    is_shown: true,
                })
            }));
        }
        let names = [&["method", "minus"], &self.keys[..]].concat();
        Some(paired_table(self.study, format!("{}-differences", self.name), &names, &pairs))
    }
}

/// A row for each point that has a result, with a column for each of `keys`. It has no name yet.
pub fn points_table(
    study: &Study<'_>,
    keys: &[&str],
    figures: &[&str],
    stops: &[(&Method<'_>, &Stop<'_>)],
) -> Exhibit {
    let stops: Vec<_> = stops.iter().filter(|(_, stop)| !stop.cell.runs.is_empty()).collect();
    let column = |i: usize| stops.iter().filter_map(move |(_, stop)| stop.intervals[i].as_ref());
    let columns = (0..figures.len()).filter(|&index| column(index).next().is_some());
    let columns: Vec<_> = columns.map(|index| (index, digits_for(column(index)))).collect();
    let names = || ["method"].into_iter().chain(keys.iter().copied());
    let mut data = Sheet::of_intervals(names().chain(["figure"]));
    let titles = columns.iter().map(|&(index, _)| figures[index]);
    let mut shown = Sheet::new(names().chain(["seeds"]).chain(titles).map(title));
    for (method, stop) in &stops {
        let names = [vec![method.label.clone()], stop.texts(keys)].concat();
        let mut cells = [names.clone(), vec![stop.cell.seeds_text()]].concat();
        for &(index, digits) in &columns {
            let names = names.iter().map(String::as_str).chain([figures[index]]);
            let interval = stop.intervals[index];
            data.rows.extend(interval.map(|interval| numbers(names, &interval)));
            cells.push(interval.map(|i| cell_text(&i, |v| digits.show(v))).unwrap_or_default());
        }
        shown.rows.push(cells);
    }
    let caption = basis(study.options, Over::Chosen, column(0));
    table(String::new(), "Every point", caption, shown, data)
}
