//! The distribution of the tasks' latencies, in a scenario that follows its tasks.

use brink_store::RunTable;

use super::sweeps::{PointEstimates, points_table};
use super::{
    Exhibit, ExhibitBody, MAX_SEEDS, SampleUnit, Section, drawn_methods, interval_caption,
};
use crate::draw::cdf;
use crate::draw::lines::{Series, SeriesPoint};
use crate::study::{MethodResults, Study};
use crate::table::{TextTable, interval_row};

const METRICS: [&str; 4] = ["latency_s", "latency_p95_s", "late_share", "fairness"];
/// A longer curve is thinned to about this many points.
const MAX_POINTS: usize = 200;

/// One row of a run's `latency.csv`.
#[derive(Clone, Copy)]
struct CdfPoint {
    latency_s: f64,
    cdf: f64,
}

pub fn section(study: &Study<'_>) -> Section {
    let series: Vec<_> =
        drawn_methods(study).iter().filter_map(|method| series(study, method)).collect();
    let mut exhibits = Vec::new();
    if !series.is_empty() {
        exhibits.extend(service_table(study));
        exhibits.push(cdf_figure(study, &series));
    }
    Section { title: "Task latency".into(), exhibits, ..Section::default() }
}

/// Returns `None` for a user's model that has none of these metrics.
fn service_table(study: &Study<'_>) -> Option<Exhibit> {
    let is_measured = |metric: &&str| study.experiment.metrics.iter().any(|name| name == metric);
    let metrics: Vec<_> = METRICS.into_iter().filter(is_measured).collect();
    if metrics.is_empty() {
        return None;
    }
    let references: Vec<_> = study.methods.iter().map(MethodResults::reference).collect();
    let estimates =
        |method| PointEstimates::new(method, MethodResults::reference(method), &metrics);
    let points: Vec<_> = study.methods.iter().map(estimates).collect();
    let table = points_table(study, &study.differing_keys(&references), &metrics, &points);
    let title = "Latency, late tasks and fairness".into();
    Some(Exhibit { name: "task-latency".into(), title, ..table })
}

fn cdf_figure(study: &Study<'_>, series: &[Series]) -> Exhibit {
    let mut data = TextTable::with_interval_columns(["method", "latency_s"]);
    for Series { label, points, .. } in series {
        data.rows.extend(
            points.iter().map(|point| interval_row([label.clone(), point.x_text()], &point.y)),
        );
    }
    let intervals = series.iter().flat_map(|series| &series.points).map(|point| &point.y);
    let caption = format!(
        "The share of the test episodes' tasks that finish within a time of their arrival. It is the \
         Kaplan–Meier estimate, so tasks that are unfinished at the end keep it below 1. {}",
        interval_caption(study.options, SampleUnit::Seeds, intervals)
    );
    let body = ExhibitBody::Figure(cdf::chart(series, "Latency (s)", "Share of tasks finished"));
    Exhibit { name: "latency-cdf".into(), title: "Latency CDF".into(), caption, body, data }
}

/// Returns a method's distribution over its seeds, if they have stored one.
fn series(study: &Study<'_>, method: &MethodResults<'_>) -> Option<Series> {
    let read = |id| {
        let run_index = study.surveys.iter().find(|run_index| run_index.has_finished(id))?;
        let mut curve = Vec::new();
        let keep = |row: &[f64]| curve.push(CdfPoint { latency_s: row[0], cdf: row[1] });
        run_index.read_table(id, RunTable::Latency, &["latency_s", "cdf"], keep).ok()?;
        Some(curve).filter(|curve| !curve.is_empty())
    };
    let runs = method.reference().point.runs.iter().take(MAX_SEEDS);
    let curves: Vec<Vec<CdfPoint>> = runs.filter_map(|(_, id)| read(id)).collect();
    let longest = curves.iter().max_by_key(|curve| curve.len())?;
    let point = |index: usize| {
        // A seed's curve is level beyond its slowest task.
        let shares = curves.iter().map(|curve| curve[index.min(curve.len() - 1)].cdf);
        Some(SeriesPoint {
            x: Some(longest[index].latency_s),
            y: study.options.interval_over_seeds(shares)?,
        })
    };
    let indices = (0..longest.len()).step_by(longest.len().div_ceil(MAX_POINTS));
    let points: Vec<_> = indices.filter_map(point).collect();
    (!points.is_empty()).then(|| Series {
        label: method.label.clone(),
        style: method.style,
        points,
    })
}
