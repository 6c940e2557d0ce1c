//! The methods side by side: a table, bars, breakdowns and training time.

use brink_common::picture::Breakdown;
use brink_experiment::{EPISODES_KEY, changes};

use super::sweeps::{PointEstimates, points_table};
use super::{
    Exhibit, ExhibitBody, SampleUnit, Section, drawn_methods, interval_caption, number_format_for,
    optional_cell_text, table_exhibit,
};
use crate::draw::legend::LegendEntry;
use crate::draw::rows::{Mark, Row, RowChart, part_style};
use crate::study::{MethodResults, Study, TRAIN_S};
use crate::table::{TextTable, interval_row};
use crate::text::{NumberFormat, display_title};

pub fn section(study: &Study<'_>) -> Section {
    let references: Vec<_> = study.methods.iter().map(MethodResults::reference).collect();
    let keys = &study.differing_keys(&references);
    let mut exhibits = vec![summary_table(study, keys)];
    exhibits.extend(study.main_metrics().map(|metric| bar_figure(study, keys, metric)));
    exhibits.extend(
        study.breakdowns.iter().map(|breakdown| stacked_bar_figure(study, keys, breakdown)),
    );
    exhibits.push(bar_figure(study, keys, TRAIN_S));
    exhibits.push(other_points_table(study));
    Section {
        title: "Methods side by side".into(),
        paragraphs: settings_paragraphs(study),
        exhibits,
    }
}

/// Says at which settings the methods are compared, and which methods have other settings.
fn settings_paragraphs(study: &Study<'_>) -> Vec<String> {
    let (method_keys, shared_keys): (Vec<_>, Vec<_>) =
        study.experiment.swept_keys().into_iter().partition(|key| key.starts_with("method."));
    let first = study.methods[0].reference();
    let first_settings = first.plan.settings_at(first.point);
    let exceptions = drawn_methods(study).iter().filter_map(|method| {
        let reference = method.reference();
        let differences = changes(&first_settings, &reference.plan.settings_at(reference.point));
        let environment_keys = differences
            .keys()
            .map(String::as_str)
            .filter(|key| key.starts_with("scenario.") || *key == "evaluation.episodes");
        let varies = |key: &&str| {
            method.points.iter().any(|other| other.setting_text(key) != reference.setting_text(key))
        };
        let keys = environment_keys.chain(method_keys.iter().copied().filter(varies));
        let settings = reference.describe_settings(keys);
        (!settings.is_empty()).then(|| format!("{} has {settings}", method.label))
    });
    let exceptions = exceptions.collect::<Vec<_>>().join("; ");
    let shared_settings = first.describe_settings(shared_keys);
    let mut paragraphs = Vec::new();
    if !shared_settings.is_empty() {
        paragraphs.push(format!("Compared at {shared_settings}."));
    }
    if !exceptions.is_empty() {
        paragraphs.push(format!("With settings of their own: {exceptions}."));
    }
    paragraphs
}

/// Each of `keys` gets a column, as in the other exhibits here.
fn summary_table(study: &Study<'_>, keys: &[&str]) -> Exhibit {
    let finished: Vec<&MethodResults<'_>> =
        study.methods.iter().filter(|method| !method.reference().runs.is_empty()).collect();
    let mut data = TextTable::with_interval_columns([&["method"], keys, &["figure"]].concat());
    for method in &finished {
        let labels = method.label_cells(method.reference(), keys);
        for metric in study.experiment.metrics.iter().map(String::as_str).chain([TRAIN_S]) {
            if let Some(interval) = method.reference().interval(metric) {
                data.rows.push(interval_row(
                    labels.iter().map(String::as_str).chain([metric]),
                    &interval,
                ));
            }
        }
    }
    let mut shown = TextTable::new(["Method"]);
    shown.header.extend(keys.iter().map(|key| display_title(key)));
    shown.header.extend(["Seeds", "Training episodes"].map(String::from));
    shown.rows.extend(finished.iter().map(|method| {
        let reference = method.reference();
        let mut row = method.label_cells(reference, keys);
        row.extend([reference.seeds_text(), reference.setting_text(EPISODES_KEY)]);
        row
    }));
    let mut intervals = Vec::new();
    for metric in study.main_metrics() {
        let column: Vec<_> =
            finished.iter().map(|method| method.reference().interval(metric)).collect();
        let number_format = number_format_for(column.iter().flatten());
        shown.header.push(display_title(metric));
        for (row, interval) in shown.rows.iter_mut().zip(&column) {
            row.push(optional_cell_text(interval.as_ref(), number_format));
        }
        intervals.extend(column.into_iter().flatten());
    }
    let caption = interval_caption(study.options, SampleUnit::AsChosen, &intervals);
    table_exhibit("summary".into(), "Summary", caption, shown, data)
}

/// Tabulates the points that are neither compared here nor on a sweep, such as those of an earlier
/// training budget.
fn other_points_table(study: &Study<'_>) -> Exhibit {
    let metrics: Vec<&str> = study.main_metrics().collect();
    let mut points = Vec::new();
    for method in &study.methods {
        for results in &method.points {
            if results.point.sweeps.is_empty() && !std::ptr::eq(results, method.reference()) {
                points.push(PointEstimates::new(method, results, &metrics));
            }
        }
    }
    let mut exhibit = points_table(study, &study.table_keys, &metrics, &points);
    exhibit.name = "other-points".to_string();
    exhibit.title = "Runs with other settings".to_string();
    exhibit
}

fn bar_figure(study: &Study<'_>, keys: &[&str], metric: &str) -> Exhibit {
    let estimates: Vec<_> = drawn_methods(study)
        .iter()
        .filter_map(|method| Some((method, method.reference().interval(metric)?)))
        .collect();
    let intervals = || estimates.iter().map(|(_, interval)| interval);
    let number_format = number_format_for(intervals());
    let mut data = TextTable::with_interval_columns([&["method"], keys].concat());
    let mut chart =
        RowChart { title: display_title(metric), has_zero: true, ..RowChart::default() };
    for (method, interval) in &estimates {
        let mark = Mark::Bar(*interval, method.style);
        let value = number_format.format(interval.centre);
        chart.rows.push(Row { label: method.label_at(method.reference(), keys), mark, value });
        data.rows.push(interval_row(method.label_cells(method.reference(), keys), interval));
    }
    let caption = match metric {
        TRAIN_S => {
            interval_caption(study.options, SampleUnit::Seeds, intervals())
                + " Wall-clock time, which depends on what else the machine was doing."
        }
        _ => interval_caption(study.options, SampleUnit::AsChosen, intervals()),
    };
    let body = ExhibitBody::Figure(chart.draw());
    Exhibit { name: metric.to_string(), title: chart.title, caption, body, data }
}

fn stacked_bar_figure(study: &Study<'_>, keys: &[&str], breakdown: &Breakdown) -> Exhibit {
    let Breakdown { total, parts } = breakdown;
    let part_means = |method: &MethodResults<'_>| -> Option<Vec<f64>> {
        parts.iter().map(|(metric, _)| method.reference().mean(metric)).collect()
    };
    let stacks: Vec<_> = drawn_methods(study)
        .iter()
        .filter_map(|method| Some((method, part_means(method)?)))
        .collect();
    let number_format = NumberFormat::suited_to(stacks.iter().map(|(_, means)| means.iter().sum()));
    let legend = parts
        .iter()
        .enumerate()
        .map(|(index, (_, label))| LegendEntry::marker(label, part_style(index)))
        .collect();
    let mut chart = RowChart { title: display_title(total), has_zero: true, legend, rows: vec![] };
    let part_metrics: Vec<&str> = parts.iter().map(|(metric, _)| *metric).collect();
    let mut data = TextTable::new([&["method"], keys, &part_metrics].concat());
    for (method, means) in stacks {
        let label = method.label_at(method.reference(), keys);
        let value = number_format.format(means.iter().sum());
        let mut row = method.label_cells(method.reference(), keys);
        row.extend(means.iter().map(f64::to_string));
        data.rows.push(row);
        chart.rows.push(Row { label, mark: Mark::Stack(means), value });
    }
    Exhibit {
        name: format!("{total}-by-part"),
        title: format!("{}, by part", chart.title),
        caption: "Plain means over seeds, so that the parts add up.".into(),
        body: ExhibitBody::Figure(chart.draw()),
        data,
    }
}
