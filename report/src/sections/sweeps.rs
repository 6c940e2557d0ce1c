//! A sweep's section: which points lie on the sweep, and its tables.

use std::collections::HashMap;

use rayon::prelude::*;

use super::differences::{Comparison, difference_table};
use super::{
    Exhibit, SampleUnit, Section, interval_caption, number_format_for, optional_cell_text,
    sweep_charts, table_exhibit, tradeoff,
};
use crate::interval::Interval;
use crate::study::{MethodResults, PointResults, Study, TRAIN_S};
use crate::table::{TextTable, interval_row};
use crate::text::display_title;

/// The results of every method along one sweep.
pub struct SweepResults<'s> {
    pub study: &'s Study<'s>,
    pub name: &'s str,
    pub keys: Vec<&'s str>,
    /// The keys that the sweep does not vary, and in which its points differ all the same.
    pub unswept_keys: Vec<&'s str>,
    /// The main metrics, then the training time.
    pub metrics: Vec<&'s str>,
    pub method_sweeps: Vec<MethodSweep<'s>>,
}

/// One method's part of a sweep.
pub struct MethodSweep<'s> {
    pub method: &'s MethodResults<'s>,
    /// The method's points on the sweep, finished or not. There is at least one.
    pub points: Vec<PointEstimates<'s>>,
    /// The keys that take more than one value here. The method pins or lacks the others.
    pub varied_keys: Vec<&'s str>,
}

/// A point's results with their intervals, which are computed once since a bootstrap is slow.
pub struct PointEstimates<'s> {
    pub method: &'s MethodResults<'s>,
    pub results: &'s PointResults<'s>,
    /// The interval of each metric, in the order given to [`Self::new`].
    pub intervals: Vec<Option<Interval>>,
}

impl<'s> PointEstimates<'s> {
    pub fn new(
        method: &'s MethodResults<'s>,
        results: &'s PointResults<'s>,
        metrics: &[&str],
    ) -> Self {
        let intervals = metrics.iter().map(|metric| results.interval(metric)).collect();
        Self { method, results, intervals }
    }

    pub fn setting_texts(&self, keys: &[&str]) -> Vec<String> {
        keys.iter().map(|key| self.results.setting_text(key)).collect()
    }
}

pub fn section<'s>(study: &'s Study<'s>, name: &'s String, keys: &'s [String]) -> Section {
    let keys: Vec<&str> = keys.iter().map(String::as_str).collect();
    let metrics: Vec<&str> = study.main_metrics().chain([TRAIN_S]).collect();
    let method_sweep = |method: &'s MethodResults<'s>| {
        let points: Vec<_> = method
            .points
            .par_iter()
            .filter(|results| results.point.sweeps.contains(name))
            .map(|results| PointEstimates::new(method, results, &metrics))
            .collect();
        let first = points.first()?.results;
        let varies = |key: &&str| {
            points.iter().any(|point| point.results.setting_text(key) != first.setting_text(key))
        };
        let varied_keys = keys.iter().copied().filter(varies).collect();
        Some(MethodSweep { method, points, varied_keys })
    };
    let method_sweeps: Vec<_> = study.methods.iter().filter_map(method_sweep).collect();
    let points = method_sweeps.iter().flat_map(|method_sweep| &method_sweep.points);
    let mut unswept_keys = study.differing_keys(&Vec::from_iter(points.map(|point| point.results)));
    unswept_keys.retain(|key| !keys.contains(key));
    let sweep = SweepResults { study, name, keys, unswept_keys, metrics, method_sweeps };
    let mut section = Section { title: format!("Sweep: {name}"), ..Section::default() };
    section.exhibits.extend(tradeoff::figure(&sweep));
    sweep_charts::add_figures(&sweep, &mut section);
    section.exhibits.push(sweep.value_table());
    section.exhibits.extend(sweep.difference_table());
    section
}

impl SweepResults<'_> {
    pub fn sample_unit(&self, metric_index: usize) -> SampleUnit {
        if self.metrics[metric_index] == TRAIN_S { SampleUnit::Seeds } else { SampleUnit::AsChosen }
    }

    /// Returns the keys that get a column in a table of the sweep's points.
    pub fn column_keys(&self) -> Vec<&str> {
        [&self.keys[..], &self.unswept_keys].concat()
    }

    /// Returns a method's label, with the settings that set all its points apart from the others'.
    pub fn display_name(&self, method_sweep: &MethodSweep<'_>) -> String {
        let is_pinned = |key: &&str| {
            !method_sweep.varied_keys.contains(key)
                && self.method_sweeps.iter().any(|other| other.varied_keys.contains(key))
        };
        let first = method_sweep.points[0].results;
        let is_constant = |key: &&str| {
            let mut points = method_sweep.points.iter();
            points.all(|point| point.results.setting_text(key) == first.setting_text(key))
        };
        let mut keys: Vec<&str> = self.keys.iter().copied().filter(is_pinned).collect();
        keys.extend(self.unswept_keys.iter().copied().filter(is_constant));
        method_sweep.method.label_at(first, &keys)
    }

    fn value_table(&self) -> Exhibit {
        let points = self.method_sweeps.iter().flat_map(|method_sweep| &method_sweep.points);
        Exhibit {
            name: self.name.to_string(),
            ..points_table(self.study, &self.column_keys(), &self.metrics, points)
        }
    }

    /// Tabulates the differences from the report's baseline, or from the sweep's first method if
    /// the baseline is not on this sweep.
    fn difference_table(&self) -> Option<Exhibit> {
        let is_baseline =
            |candidate: &&MethodSweep<'_>| candidate.method.label == self.study.baseline().label;
        let baseline =
            self.method_sweeps.iter().find(is_baseline).or(self.method_sweeps.first())?;
        let mut comparisons = Vec::new();
        for other in
            self.method_sweeps.iter().filter(|other| other.method.label != baseline.method.label)
        {
            // A method that does not vary a key is compared with the other at each of its values.
            let is_shared = |key: &&str| baseline.varied_keys.contains(key);
            let shared_keys: Vec<&str> =
                other.varied_keys.iter().copied().filter(is_shared).collect();
            let is_other_finer = other.varied_keys.len() >= baseline.varied_keys.len();
            let fine = if is_other_finer { other } else { baseline };
            let coarse = if is_other_finer { baseline } else { other };
            // If each varies a key that the other does not, their points cannot be matched.
            if coarse.varied_keys.len() > shared_keys.len() {
                continue;
            }
            let coarse_by_settings: HashMap<_, _> = coarse
                .points
                .iter()
                .map(|point| (point.setting_texts(&shared_keys), point.results))
                .collect();
            comparisons.extend(fine.points.iter().filter_map(|point| {
                let matching = *coarse_by_settings.get(&point.setting_texts(&shared_keys))?;
                let method_labels = vec![other.method.label.clone(), baseline.method.label.clone()];
                let results = if is_other_finer { point.results } else { matching };
                let unswept = self.unswept_keys.iter().map(|key| results.setting_text(key));
                Some(Comparison {
                    labels: [method_labels, point.setting_texts(&self.keys), unswept.collect()]
                        .concat(),
                    results,
                    baseline: if is_other_finer { matching } else { point.results },
                    is_shown: true,
                })
            }));
        }
        let name = format!("{}-differences", self.name);
        let label_columns = [&["method", "minus"], &self.column_keys()[..]].concat();
        Some(difference_table(self.study, name, &label_columns, &comparisons))
    }
}

/// Tabulates each point that has a result, with a column for each of `keys`. The caller names the
/// exhibit.
pub fn points_table<'p, 's: 'p>(
    study: &Study<'_>,
    keys: &[&str],
    metrics: &[&str],
    points: impl IntoIterator<Item = &'p PointEstimates<'s>>,
) -> Exhibit {
    let points: Vec<_> =
        points.into_iter().filter(|point| !point.results.runs.is_empty()).collect();
    let column =
        |index: usize| points.iter().filter_map(move |point| point.intervals[index].as_ref());
    let filled_columns: Vec<_> = (0..metrics.len())
        .filter(|&index| column(index).next().is_some())
        .map(|index| (index, number_format_for(column(index))))
        .collect();
    let label_columns = || ["method"].into_iter().chain(keys.iter().copied());
    let mut data = TextTable::with_interval_columns(label_columns().chain(["figure"]));
    let filled_metrics = filled_columns.iter().map(|&(index, _)| metrics[index]);
    let mut shown =
        TextTable::new(label_columns().chain(["seeds"]).chain(filled_metrics).map(display_title));
    for point in &points {
        let labels = point.method.label_cells(point.results, keys);
        let mut cells = [labels.clone(), vec![point.results.seeds_text()]].concat();
        for &(index, number_format) in &filled_columns {
            let labels = labels.iter().map(String::as_str).chain([metrics[index]]);
            let interval = point.intervals[index].as_ref();
            data.rows.extend(interval.map(|interval| interval_row(labels, interval)));
            cells.push(optional_cell_text(interval, number_format));
        }
        shown.rows.push(cells);
    }
    let caption = interval_caption(study.options, SampleUnit::AsChosen, column(0));
    table_exhibit(String::new(), "Every point", caption, shown, data)
}
