//! Learning curves, with the fixed policies as horizontal lines.

use std::collections::BTreeMap;

use brink_common::RunId;
use brink_store::{RunTable, StoreError};
use rayon::prelude::*;

use super::{
    Exhibit, ExhibitBody, MAX_SEEDS, SampleUnit, Section, drawn_methods, interval_caption,
};
use crate::draw::lines::{self, Series, SeriesPoint, XAxis};
use crate::study::{MethodResults, Study};
use crate::table::{TextTable, interval_row};
use crate::text::display_title;

/// A curve is averaged over this many equal windows of its method's episodes.
const WINDOWS: u64 = 60;
/// The index of the episode count among the columns that are read. The metrics follow it.
const EPISODES_COLUMN: usize = 0;

/// The rows of a run's table that fall in one window.
struct Window {
    row_count: f64,
    column_sums: Vec<f64>,
}

/// One run's curve, by the index of the window.
type WindowedCurve = BTreeMap<u64, Window>;

/// One of the two tables that curves are drawn from, with the words for its figures.
struct CurveSource {
    table: RunTable,
    file_prefix: &'static str,
    title_suffix: &'static str,
    caption: String,
}

pub fn section(study: &Study<'_>) -> Section {
    let mut section = Section { title: "Learning curves".into(), ..Section::default() };
    let training = CurveSource {
        table: RunTable::Training,
        file_prefix: "training",
        title_suffix: "in training",
        caption: format!("Episodes played with exploration and any master, in {WINDOWS} windows."),
    };
    let periodic = CurveSource {
        table: RunTable::Periodic,
        file_prefix: "periodic",
        title_suffix: "in periodic evaluation",
        caption: "The policy alone, on episodes that it never trains on.".to_string(),
    };
    add_figures(study, &training, &mut section);
    add_figures(study, &periodic, &mut section);
    section
}

/// Returns the figure of a column that only the training curves of these methods have.
pub fn training_figure(
    study: &Study<'_>,
    methods: &[&MethodResults<'_>],
    column: &str,
    caption: &str,
) -> Option<Exhibit> {
    let source = CurveSource {
        table: RunTable::Training,
        file_prefix: "training",
        title_suffix: "in training",
        caption: caption.to_string(),
    };
    let series_of = |method: &&MethodResults<'_>| {
        // The learning curves' section names any file that cannot be read.
        let curves = read_curves(study, method, source.table, &["episodes", column], &mut None);
        method_series(study, method, &curves, EPISODES_COLUMN + 1, column)
    };
    let series: Vec<_> =
        methods.iter().map(series_of).filter(|series| !series.points.is_empty()).collect();
    curve_figure(study, &source, column, &series)
}

/// Reads the curve of each of a method's seeds, and leaves out those that cannot be read.
fn read_curves(
    study: &Study<'_>,
    method: &MethodResults<'_>,
    table: RunTable,
    columns: &[&str],
    last_error: &mut Option<StoreError>,
) -> Vec<WindowedCurve> {
    let results = method.reference();
    let Some(episodes) = results.integer_setting("method.episodes") else { return vec![] };
    let runs = results.point.runs.par_iter().take(MAX_SEEDS);
    let curves: Vec<_> =
        runs.map(|(_, id)| read_curve(study, id, table, columns, episodes)).collect();
    curves
        .into_iter()
        .filter_map(|curve| curve.map_err(|error| *last_error = Some(error)).ok())
        .collect()
}

/// Adds a figure for the headline metric and one for the reward.
fn add_figures(study: &Study<'_>, source: &CurveSource, section: &mut Section) {
    let mut columns = vec!["episodes", study.experiment.headline(), "reward"];
    columns.dedup();
    let mut last_error = None;
    let mut read = |method| read_curves(study, method, source.table, &columns, &mut last_error);
    let curves_by_method: Vec<_> =
        drawn_methods(study).iter().map(|method| (method, read(method))).collect();
    section.paragraphs.extend(last_error.map(|error| format!("A curve is left out: {error}.")));
    for (column, metric) in columns.iter().enumerate().skip(EPISODES_COLUMN + 1) {
        let series: Vec<_> = curves_by_method
            .iter()
            .map(|(method, curves)| method_series(study, method, curves, column, metric))
            .filter(|series| !series.points.is_empty())
            .collect();
        section.exhibits.extend(curve_figure(study, source, metric, &series));
    }
}

/// Returns the figure of one metric, or `None` if no method has a curve of it.
fn curve_figure(
    study: &Study<'_>,
    source: &CurveSource,
    metric: &str,
    series: &[Series],
) -> Option<Exhibit> {
    let points = || series.iter().flat_map(|series| &series.points);
    if points().all(|point| point.x.is_none()) {
        return None;
    }
    let mut data = TextTable::with_interval_columns(["method", "episodes"]);
    for Series { label, points, .. } in series {
        let row = |point: &SeriesPoint| interval_row([label.clone(), point.x_text()], &point.y);
        data.rows.extend(points.iter().map(row));
    }
    let learned_intervals = points().filter(|point| point.x.is_some()).map(|point| &point.y);
    let statistic = interval_caption(study.options, SampleUnit::Seeds, learned_intervals);
    let has_fixed_policies = points().any(|point| point.x.is_none());
    let levels = if has_fixed_policies { " Dashed levels are fixed policies." } else { "" };
    Some(Exhibit {
        name: format!("{}-{metric}", source.file_prefix),
        title: format!("{} {}", display_title(metric), source.title_suffix),
        caption: format!("{} {statistic}{levels}", source.caption),
        body: ExhibitBody::Figure(lines::chart(series, &XAxis::Episodes, &display_title(metric))),
        data,
    })
}

/// Reads a run's curve from the folder in which it finished, or else from one in which it started.
fn read_curve(
    study: &Study<'_>,
    id: &RunId,
    table: RunTable,
    columns: &[&str],
    total_episodes: u64,
) -> Result<WindowedCurve, StoreError> {
    let mut curve = WindowedCurve::new();
    let finished = study.surveys.iter().find(|run_index| run_index.has_finished(id));
    let started = study.surveys.iter().find(|run_index| run_index.attempts(id) > 0);
    if let Some(run_index) = finished.or(started) {
        run_index.read_table(id, table, columns, |row| {
            let episodes = row[EPISODES_COLUMN] as u64;
            let index = episodes.saturating_mul(WINDOWS).div_ceil(total_episodes.max(1));
            let empty = || Window { row_count: 0.0, column_sums: vec![0.0; row.len()] };
            let window = curve.entry(index).or_insert_with(empty);
            window.row_count += 1.0;
            window.column_sums.iter_mut().zip(row).for_each(|(sum, value)| *sum += value);
        })?;
    }
    Ok(curve)
}

/// Returns a learned method's curve over seeds, or a fixed policy's horizontal line.
fn method_series(
    study: &Study<'_>,
    method: &MethodResults<'_>,
    curves: &[WindowedCurve],
    column: usize,
    metric: &str,
) -> Series {
    let point_in_window = |index| {
        let windows = curves.iter().filter_map(|curve| curve.get(&index));
        let means = |column: usize| {
            windows.clone().map(move |window| window.column_sums[column] / window.row_count)
        };
        let x = means(EPISODES_COLUMN).reduce(f64::max);
        Some(SeriesPoint { x, y: study.options.interval_over_seeds(means(column))? })
    };
    let points = if method.is_learned {
        (0..=WINDOWS).filter_map(point_in_window).collect()
    } else {
        Vec::from_iter(method.reference().interval(metric).map(|y| SeriesPoint { x: None, y }))
    };
    Series { label: method.label.clone(), style: method.style, points }
}
