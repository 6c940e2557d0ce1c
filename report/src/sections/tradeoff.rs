//! How a sweep trades one metric against another, such as latency against energy.

use super::sweeps::{PointEstimates, SweepResults};
use super::{Exhibit, ExhibitBody, MAX_METHODS, SampleUnit, interval_caption};
use crate::draw::tradeoff::{self, TradeoffPoint, TradeoffSeries};
use crate::table::{TextTable, interval_row};
use crate::text::{display_name, display_title};

/// A method with more points than this is left out, since its line would be unreadable.
const MAX_POINTS: usize = 40;

/// Returns the figure, if the scenario names a trade-off and the sweep has exactly one key.
pub fn figure(sweep: &SweepResults<'_>) -> Option<Exhibit> {
    let [x_metric, y_metric] = sweep.study.tradeoff_metrics?;
    let &[key] = &sweep.keys[..] else { return None };
    let column_keys = sweep.column_keys();
    let mut data =
        TextTable::with_interval_columns([&["method"], &column_keys[..], &["figure"]].concat());
    let mut all_series = Vec::new();
    for method_sweep in sweep.method_sweeps.iter().take(MAX_METHODS) {
        if method_sweep.points.len() > MAX_POINTS {
            continue;
        }
        let mut points: Vec<_> = method_sweep.points.iter().collect();
        let key_value =
            |point: &PointEstimates<'_>| point.results.numeric_setting(key).unwrap_or(0.0);
        points.sort_by(|a, b| key_value(a).total_cmp(&key_value(b)));
        let method = method_sweep.method;
        let mut series = TradeoffSeries {
            label: sweep.display_name(method_sweep),
            style: method.style,
            points: vec![],
        };
        for results in points.into_iter().map(|point| point.results) {
            let Some(x) = results.interval(x_metric) else { continue };
            let Some(y) = results.interval(y_metric) else { continue };
            let labels = method.label_cells(results, &column_keys);
            let labels_with = |metric| labels.iter().map(String::as_str).chain([metric]);
            data.rows.push(interval_row(labels_with(x_metric), &x));
            data.rows.push(interval_row(labels_with(y_metric), &y));
            series.points.push(TradeoffPoint { x, y });
        }
        if !series.points.is_empty() {
            all_series.push(series);
        }
    }
    if all_series.is_empty() {
        return None;
    }
    let points = all_series.iter().flat_map(|series| &series.points);
    let intervals = points.flat_map(|point| [&point.x, &point.y]);
    let x_title = display_title(x_metric);
    let y_title = display_title(y_metric);
    Some(Exhibit {
        name: format!("{}-trade", sweep.name),
        title: format!(
            "{y_title} against {}, as {} changes",
            display_name(x_metric),
            display_name(key)
        ),
        caption: interval_caption(sweep.study.options, SampleUnit::AsChosen, intervals),
        body: ExhibitBody::Figure(tradeoff::chart(&all_series, &x_title, &y_title)),
        data,
    })
}
