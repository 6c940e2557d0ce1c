//! A sweep's figures: lines along a numeric key, or else a row for each setting.

use std::collections::HashSet;

use super::sweeps::{MethodSweep, PointEstimates, SweepResults};
use super::{Exhibit, ExhibitBody, MAX_METHODS, Section, interval_caption, number_format_for};
use crate::draw::lines::{self, Series, SeriesPoint, XAxis};
use crate::draw::rows::{Mark, Row, RowChart};
use crate::table::{TextTable, interval_row};
use crate::text::{display_name, display_title};

/// The most settings of the other keys that each get a line chart.
const MAX_PANELS: usize = 4;
const MAX_ROWS: usize = 48;
const MAX_POINTS: usize = 500;

/// One line chart's slice of a sweep: one key along the x axis, and the others held fixed.
struct Panel<'a> {
    x_key: &'a str,
    fixed_keys: &'a [&'a str],
    /// A point that has the fixed keys' values.
    fixed_at: &'a PointEstimates<'a>,
}

pub fn add_figures(sweep: &SweepResults<'_>, section: &mut Section) {
    let drawn = &sweep.method_sweeps[..sweep.method_sweeps.len().min(MAX_METHODS)];
    // The method with the most points decides the layout. `rev` makes ties go to the first.
    let Some(fullest) = drawn.iter().rev().max_by_key(|method_sweep| method_sweep.points.len())
    else {
        return;
    };
    let value_count = |key: &&str| {
        let values = fullest.points.iter().map(|point| point.results.setting_text(key));
        values.collect::<HashSet<_>>().len()
    };
    let is_numeric = |key: &&str| {
        fullest.points.iter().all(|point| point.results.numeric_setting(key).is_some())
    };
    let x_key =
        fullest.varied_keys.iter().copied().filter(is_numeric).rev().max_by_key(value_count);
    // A search over one method's keys reads best as one list.
    let is_search =
        drawn.len() == 1 && fullest.varied_keys.len() > 1 && fullest.points.len() <= MAX_ROWS;
    let Some(x_key) = x_key.filter(|_| !is_search) else {
        let max_settings = (MAX_ROWS / drawn.len()).max(2);
        let settings =
            subsample(fullest.points.iter().collect(), max_settings, &mut section.paragraphs);
        for metric_index in 0..sweep.metrics.len() {
            section.exhibits.push(dot_figure(sweep, drawn, &settings, metric_index));
        }
        return;
    };
    let fixed_keys: Vec<&str> =
        fullest.varied_keys.iter().copied().filter(|key| *key != x_key).collect();
    let mut seen = HashSet::new();
    let panel_points = fullest
        .points
        .iter()
        .filter(|point| seen.insert(point.setting_texts(&fixed_keys)))
        .collect();
    let panel_points = subsample(panel_points, MAX_PANELS, &mut section.paragraphs);
    for metric_index in 0..sweep.metrics.len() {
        for &fixed_at in &panel_points {
            let panel = Panel { x_key, fixed_keys: &fixed_keys, fixed_at };
            section.exhibits.push(line_figure(sweep, drawn, &panel, metric_index));
        }
    }
}

/// Keeps at most `limit` of the items, evenly spaced from the first to the last, and adds a note if
/// it drops any.
fn subsample<T: Copy>(items: Vec<T>, limit: usize, notes: &mut Vec<String>) -> Vec<T> {
    let count = items.len();
    if count <= limit {
        return items;
    }
    notes.push(format!("Drawn at {limit} of {count} settings; the table's CSV file has them all."));
    (0..limit).map(|index| items[index * (count - 1) / (limit - 1)]).collect()
}

impl<'s> MethodSweep<'s> {
    /// Returns the method's points that agree with `target` on those of `keys` that it varies.
    fn points_matching(
        &self,
        keys: &[&str],
        target: &PointEstimates<'_>,
    ) -> Vec<&PointEstimates<'s>> {
        let keys: Vec<&str> =
            keys.iter().copied().filter(|key| self.varied_keys.contains(key)).collect();
        let wanted = target.setting_texts(&keys);
        self.points.iter().filter(|point| point.setting_texts(&keys) == wanted).collect()
    }
}

fn line_figure(
    sweep: &SweepResults<'_>,
    method_sweeps: &[MethodSweep<'_>],
    panel: &Panel<'_>,
    metric_index: usize,
) -> Exhibit {
    let &Panel { x_key, fixed_keys, fixed_at } = panel;
    let mut series = Vec::new();
    let mut data =
        TextTable::with_interval_columns([&["method", x_key], &sweep.unswept_keys[..]].concat());
    for method_sweep in method_sweeps {
        let method = method_sweep.method;
        let varies_x = method_sweep.varied_keys.contains(&x_key);
        let x_of =
            |point: &PointEstimates<'_>| point.results.numeric_setting(x_key).filter(|_| varies_x);
        let mut estimates = method_sweep.points_matching(fixed_keys, fixed_at);
        estimates.sort_by(|a, b| x_of(a).unwrap_or(0.0).total_cmp(&x_of(b).unwrap_or(0.0)));
        let mut points = Vec::new();
        for estimate in estimates {
            let Some(y) = estimate.intervals[metric_index] else { continue };
            let point = SeriesPoint { x: x_of(estimate), y };
            let mut labels = vec![method.label.clone(), point.x_text()];
            labels.extend(estimate.setting_texts(&sweep.unswept_keys));
            data.rows.push(interval_row(labels, &y));
            points.push(point);
        }
        if !points.is_empty() {
            let points = subsample(points, MAX_POINTS, &mut Vec::new());
            series.push(Series {
                label: sweep.display_name(method_sweep),
                style: method.style,
                points,
            });
        }
    }
    let metric = sweep.metrics[metric_index];
    let settings = fixed_at.results.describe_settings(fixed_keys.iter().copied());
    let suffix = if settings.is_empty() { settings } else { format!(", at {settings}") };
    let intervals = series.iter().flat_map(|series| &series.points).map(|point| &point.y);
    let x_title = display_title(x_key) + &suffix;
    let y_title = display_title(metric);
    Exhibit {
        name: format!("{}-{metric}-{}", sweep.name, fixed_at.setting_texts(fixed_keys).join("-")),
        title: format!("{y_title} against {}{suffix}", display_name(x_key)),
        caption: interval_caption(sweep.study.options, sweep.sample_unit(metric_index), intervals),
        body: ExhibitBody::Figure(lines::chart(&series, &XAxis::SweptKey(&x_title), &y_title)),
        data,
    }
}

/// Draws a row with a dot for each method at each of the `settings`.
fn dot_figure(
    sweep: &SweepResults<'_>,
    method_sweeps: &[MethodSweep<'_>],
    settings: &[&PointEstimates<'_>],
    metric_index: usize,
) -> Exhibit {
    let metric = sweep.metrics[metric_index];
    let keys = &sweep.keys;
    let intervals = || {
        let points = method_sweeps.iter().flat_map(|method_sweep| &method_sweep.points);
        points.filter_map(|point| point.intervals[metric_index].as_ref())
    };
    let number_format = number_format_for(intervals());
    let column_keys = sweep.column_keys();
    let mut data = TextTable::with_interval_columns([&["method"], &column_keys[..]].concat());
    let mut chart = RowChart { title: display_title(metric), ..RowChart::default() };
    let heading = |label| Row { label, mark: Mark::Heading, value: String::new() };
    let key_names: Vec<_> = keys.iter().map(|key| display_name(key)).collect();
    if let [only] = method_sweeps {
        chart.rows.push(heading(format!("{}: {}", only.method.label, key_names.join(" / "))));
    }
    for setting in settings {
        // The heading waits for the first row under it, so a setting with no result has none.
        let mut pending_heading = (method_sweeps.len() > 1)
            .then(|| heading(setting.results.describe_settings(keys.iter().copied())));
        for method_sweep in method_sweeps {
            let method = method_sweep.method;
            let Some(&point) = method_sweep.points_matching(keys, setting).first() else {
                continue;
            };
            let Some(interval) = point.intervals[metric_index] else { continue };
            let label = match method_sweeps {
                [_] => point.setting_texts(keys).join(" / ").replace('"', ""),
                _ => sweep.display_name(method_sweep),
            };
            let mark = Mark::Dot(interval, method.style);
            let value = number_format.format(interval.centre);
            chart.rows.extend(pending_heading.take());
            chart.rows.push(Row { label, mark, value });
            data.rows
                .push(interval_row(method.label_cells(point.results, &column_keys), &interval));
        }
    }
    Exhibit {
        name: format!("{}-{metric}", sweep.name),
        title: format!("{} by {}", display_title(metric), key_names.join(" and ")),
        caption: interval_caption(
            sweep.study.options,
            sweep.sample_unit(metric_index),
            intervals(),
        ),
        body: ExhibitBody::Figure(chart.draw()),
        data,
    }
}
