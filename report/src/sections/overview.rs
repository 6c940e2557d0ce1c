//! The methods side by side: a table, bars, breakdowns and training time.

use brink_common::picture::Breakdown;
use brink_experiment::{EPISODES_KEY, changes};

use super::sweeps::{Stop, points_table};
use super::{Body, Exhibit, Over, Section, basis, cell_text, digits_for, drawn, table};
use crate::draw::rows::{Mark, Row, Rows, part_style};
use crate::sheet::{Sheet, numbers};
use crate::study::{Cell, Method, Study, TRAIN_S};
use crate::words::{Digits, title};

pub fn section(study: &Study<'_>) -> Section {
    let mut exhibits = vec![summary(study)];
    exhibits.extend(study.main_figures().map(|figure| bars(study, figure)));
    exhibits.extend(study.breakdowns.iter().map(|breakdown| stacks(study, breakdown)));
    exhibits.push(bars(study, TRAIN_S));
    exhibits.push(other_points(study));
    Section { title: "Methods side by side".into(), paragraphs: settings(study), exhibits }
}

/// Where the comparison is made, and which methods stand somewhere else.
fn settings(study: &Study<'_>) -> Vec<String> {
    let (own, shared): (Vec<_>, Vec<_>) =
        study.experiment.swept_keys().into_iter().partition(|key| key.starts_with("method."));
    let first = study.methods[0].reference();
    let first_settings = first.plan.settings_at(first.point);
    let apart = drawn(study).iter().filter_map(|method| {
        let cell = method.reference();
        let differing = changes(&first_settings, &cell.plan.settings_at(cell.point));
        let differing = differing.keys().map(String::as_str);
        let world = differing.filter(|k| k.starts_with("scenario.") || *k == "evaluation.episodes");
        let varies = |key: &&str| method.cells.iter().any(|c| c.text(key) != cell.text(key));
        let text = cell.describe(world.chain(own.iter().copied().filter(varies)));
        (!text.is_empty()).then(|| format!("{} has {text}", method.label))
    });
    let (at, apart) = (first.describe(shared), apart.collect::<Vec<_>>().join("; "));
    let sentences = [("Compared at", at), ("With settings of their own:", apart)].into_iter();
    sentences.filter(|(_, rest)| !rest.is_empty()).map(|(a, b)| format!("{a} {b}.")).collect()
}

fn summary(study: &Study<'_>) -> Exhibit {
    let finished = study.methods.iter().filter(|method| !method.reference().runs.is_empty());
    let finished: Vec<&Method<'_>> = finished.collect();
    let mut data = Sheet::of_intervals(["method", "figure"]);
    for method in &finished {
        for figure in study.experiment.figures.iter().map(String::as_str).chain([TRAIN_S]) {
            let interval = method.reference().interval(figure);
            data.rows.extend(interval.map(|i| numbers([&*method.label, figure], &i)));
        }
    }
    let differs = |key: &&str| {
        finished
            .iter()
            .any(|method| method.reference().text(key) != finished[0].reference().text(key))
    };
    let keys: Vec<&str> = study
        .keys
        .iter()
        .copied()
        .filter(|key| !key.starts_with("method."))
        .filter(differs)
        .collect();
    let mut shown = Sheet::new(["Method"]);
    shown.header.extend(keys.iter().map(|key| title(key)));
    shown.header.extend(["Seeds", "Training episodes"].map(String::from));
    shown.rows.extend(finished.iter().map(|method| {
        let cell = method.reference();
        let mut row = vec![method.label.clone()];
        row.extend(keys.iter().map(|key| cell.text(key)));
        row.extend([cell.seeds_text(), cell.text(EPISODES_KEY)]);
        row
    }));
    let mut all = Vec::new();
    for figure in study.main_figures() {
        let column: Vec<_> = finished.iter().map(|m| m.reference().interval(figure)).collect();
        let digits = digits_for(column.iter().flatten());
        shown.header.push(title(figure));
        for (row, interval) in shown.rows.iter_mut().zip(&column) {
            row.push(interval.map(|i| cell_text(&i, |v| digits.show(v))).unwrap_or_default());
        }
        all.extend(column.into_iter().flatten());
    }
    table("summary".into(), "Summary", basis(study.options, Over::Chosen, &all), shown, data)
}

/// The points that are neither compared here nor on a sweep, such as those of an earlier budget.
fn other_points(study: &Study<'_>) -> Exhibit {
    let cells = study.methods.iter().flat_map(|method| {
        let is_other = |cell: &&Cell<'_>| {
            cell.point.sweeps.is_empty() && !std::ptr::eq(*cell, method.reference())
        };
        method.cells.iter().filter(is_other).map(move |cell| (method, cell))
    });
    let figures: Vec<&str> = study.main_figures().collect();
    let intervals = |cell: &Cell<'_>| figures.iter().map(|figure| cell.interval(figure)).collect();
    let stops: Vec<_> =
        cells.map(|(method, cell)| (method, Stop { cell, intervals: intervals(cell) })).collect();
    let stops: Vec<_> = stops.iter().map(|(method, stop)| (*method, stop)).collect();
    let mut exhibit = points_table(study, &study.keys, &figures, &stops);
    exhibit.name = "other-points".to_string();
    exhibit.title = "Runs with other settings".to_string();
    exhibit
}

fn bars(study: &Study<'_>, figure: &str) -> Exhibit {
    let known = drawn(study).iter().filter_map(|m| Some((m, m.reference().interval(figure)?)));
    let known: Vec<_> = known.collect();
    let intervals = || known.iter().map(|(_, interval)| interval);
    let (digits, mut data) = (digits_for(intervals()), Sheet::of_intervals(["method"]));
    let mut chart = Rows { title: title(figure), has_zero: true, ..Rows::default() };
    for (method, interval) in &known {
        let (mark, value) = (Mark::Bar(*interval, method.style), digits.show(interval.centre));
        chart.rows.push(Row { label: method.label.clone(), mark, value });
        data.rows.push(numbers([&method.label], interval));
    }
    let caption = match figure {
        TRAIN_S => {
            basis(study.options, Over::Seeds, intervals())
                + " Wall-clock time, which depends on what else the machine was doing."
        }
        _ => basis(study.options, Over::Chosen, intervals()),
    };
    let body = Body::Figure(chart.chart());
    Exhibit { name: figure.to_string(), title: chart.title, caption, body, data }
}

fn stacks(study: &Study<'_>, Breakdown { total, parts }: &Breakdown) -> Exhibit {
    let means = |method: &Method<'_>| -> Option<Vec<f64>> {
        parts.iter().map(|(figure, _)| method.reference().mean(figure)).collect()
    };
    let known: Vec<_> = drawn(study).iter().filter_map(|m| Some((m, means(m)?))).collect();
    let digits = Digits::to_suit(known.iter().map(|(_, means)| means.iter().sum()));
    let legend = parts.iter().enumerate().map(|(index, (_, word))| (*word, part_style(index)));
    let mut chart =
        Rows { title: title(total), has_zero: true, legend: legend.collect(), rows: vec![] };
    let mut data = Sheet::new(["method"].into_iter().chain(parts.iter().map(|(name, _)| *name)));
    for (method, means) in known {
        let (label, value) = (method.label.clone(), digits.show(means.iter().sum()));
        data.rows
            .push([label.clone()].into_iter().chain(means.iter().map(f64::to_string)).collect());
        chart.rows.push(Row { label, mark: Mark::Stack(means), value });
    }
    Exhibit {
        name: format!("{total}-by-part"),
        title: format!("{}, by part", chart.title),
        caption: "Plain means over seeds, so that the parts add up.".into(),
        body: Body::Figure(chart.chart()),
        data,
    }
}
