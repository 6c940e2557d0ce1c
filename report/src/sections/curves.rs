//! Learning curves, with the fixed policies as levels.

use std::collections::BTreeMap;

use brink_common::RunId;
use brink_store::{RunTable, StoreError};
use rayon::prelude::*;

use super::{Body, Exhibit, Over, Section, basis, drawn};
use crate::draw::lines::{self, Across, Series};
use crate::sheet::{Sheet, numbers};
use crate::study::{Method, Study};
use crate::words::title;

/// A curve is averaged over this many equal stretches of its method's episodes.
const WINDOWS: u64 = 60;
const MOST_SEEDS: usize = 50;

/// By window: the rows in it, and the sums of their episodes and of each figure.
type Windows = BTreeMap<u64, (f64, Vec<f64>)>;

pub fn section(study: &Study<'_>) -> Section {
    let mut section = Section { title: "Learning curves".into(), ..Section::default() };
    let mut columns = vec!["episodes", study.experiment.headline(), "reward"];
    columns.dedup();
    for (table, name, heading, caption) in [
        (
            RunTable::Training,
            "training",
            "in training",
            format!("Episodes played with exploration and any master, in {WINDOWS} windows."),
        ),
        (
            RunTable::Periodic,
            "periodic",
            "in periodic evaluation",
            "The policy alone, on episodes that it never trains on.".to_string(),
        ),
    ] {
        let mut damage = None;
        let mut read = |method: &Method<'_>| -> Vec<Windows> {
            let cell = method.reference();
            let Some(episodes) = cell.count("method.episodes") else { return vec![] };
            let runs = cell.point.runs.par_iter().take(MOST_SEEDS);
            let runs = runs.map(|(_, id)| windows(study, (id, table), &columns, episodes));
            let runs = runs.collect::<Vec<_>>().into_iter();
            runs.filter_map(|run| run.map_err(|error| damage = Some(error)).ok()).collect()
        };
        let curves: Vec<_> = drawn(study).iter().map(|method| (method, read(method))).collect();
        section.paragraphs.extend(damage.map(|error| format!("A curve is left out: {error}.")));
        for (column, figure) in columns.iter().enumerate().skip(1) {
            let series = curves.iter().map(|(m, runs)| series(study, m, runs, (column, figure)));
            let series: Vec<_> = series.filter(|series| !series.points.is_empty()).collect();
            let points = || series.iter().flat_map(|series| &series.points);
            if points().all(|(episodes, _)| episodes.is_none()) {
                continue;
            }
            let mut data = Sheet::of_intervals(["method", "episodes"]);
            for Series { label, points, .. } in &series {
                data.rows.extend(points.iter().map(|(episodes, interval)| {
                    let episodes = episodes.map(|x| x.to_string()).unwrap_or_default();
                    numbers([label.clone(), episodes], interval)
                }));
            }
            let learned = points().filter_map(|(episodes, interval)| episodes.map(|_| interval));
            let has_levels = points().any(|(episodes, _)| episodes.is_none());
            let levels = if has_levels { " Dashed levels are fixed policies." } else { "" };
            section.exhibits.push(Exhibit {
                name: format!("{name}-{figure}"),
                title: format!("{} {heading}", title(figure)),
                caption: format!(
                    "{caption} {}{levels}",
                    basis(study.options, Over::Seeds, learned)
                ),
                body: Body::Figure(lines::chart(&series, &Across::Episodes, &title(figure))),
                data,
            });
        }
    }
    section
}

fn windows(
    study: &Study<'_>,
    table @ (id, _): (&RunId, RunTable),
    columns: &[&str],
    episodes: u64,
) -> Result<Windows, StoreError> {
    let mut windows = Windows::new();
    let finished = study.surveys.iter().find(|survey| survey.has_finished(id));
    if let Some(survey) = finished.or(study.surveys.iter().find(|s| s.attempts(id) > 0)) {
        survey.read_table(table, columns, |row| {
            let window = (row[0] as u64).saturating_mul(WINDOWS).div_ceil(episodes.max(1));
            let (rows, sums) = windows.entry(window).or_insert_with(|| (0.0, vec![0.0; row.len()]));
            *rows += 1.0;
            sums.iter_mut().zip(row).for_each(|(sum, value)| *sum += value);
        })?;
    }
    Ok(windows)
}

fn series(
    study: &Study<'_>,
    method: &Method<'_>,
    runs: &[Windows],
    (column, figure): (usize, &str),
) -> Series {
    let point = |window| {
        let reached = runs.iter().filter_map(|run| run.get(&window));
        let means = |column: usize| reached.clone().map(move |(rows, sums)| sums[column] / rows);
        Some((means(0).reduce(f64::max), study.options.over_seeds(means(column))?))
    };
    let points = match method.is_learned {
        true => (0..=WINDOWS).filter_map(point).collect(),
        false => {
            method.reference().interval(figure).map(|level| (None, level)).into_iter().collect()
        }
    };
    Series { label: method.label.clone(), style: method.style, points }
}
