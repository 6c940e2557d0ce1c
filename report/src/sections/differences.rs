//! Differences between methods, paired by seed, since one seed's runs meet the same episodes.

use rayon::prelude::*;

use super::{
    Exhibit, ExhibitBody, SampleUnit, Section, cell_text, drawn_methods, interval_caption,
    number_format_for, table_exhibit,
};
use crate::draw::legend::LegendEntry;
use crate::draw::rows::{Mark, Row, RowChart};
use crate::draw::style::{GREY, Style};
use crate::interval::Interval;
use crate::study::{MethodResults, PointResults, Study};
use crate::table::{INTERVAL_COLUMNS, TextTable, interval_row};
use crate::text::{display_name, display_title};

/// One row of a table of differences: `results` minus `baseline`.
pub struct Comparison<'s> {
    /// The row's first cells, which say what is compared.
    pub labels: Vec<String>,
    pub results: &'s PointResults<'s>,
    pub baseline: &'s PointResults<'s>,
    /// Whether the row is in the table that people read, and not only in the CSV file.
    pub is_shown: bool,
}

pub fn section(study: &Study<'_>) -> Section {
    let baseline = study.baseline();
    let others = || drawn_methods(study).iter().filter(|method| method.label != baseline.label);
    let mut exhibits: Vec<_> =
        study.main_metrics().map(|metric| difference_figure(study, others(), metric)).collect();
    let mut comparisons = Vec::new();
    for against in [baseline].into_iter().chain(others()) {
        let methods = drawn_methods(study).iter().filter(|method| method.label != against.label);
        comparisons.extend(methods.map(|method| Comparison {
            labels: vec![method.label.clone(), against.label.clone()],
            results: method.reference(),
            baseline: against.reference(),
            is_shown: against.label == baseline.label,
        }));
    }
    let mut table =
        difference_table(study, "differences".into(), &["method", "minus"], &comparisons);
    table.caption += " The CSV file has every pair of methods.";
    exhibits.push(table);
    let paragraph = format!(
        "Each method minus {}, seed by seed. Where the interval spans zero, these seeds do not \
         tell the two apart.",
        baseline.label
    );
    Section { title: "Paired differences".into(), paragraphs: vec![paragraph], exhibits }
}

fn verdict(difference: &Interval) -> &'static str {
    match difference.spans_zero() {
        Some(false) => "excludes zero",
        Some(true) => "spans zero",
        None => "no interval",
    }
}

fn data_table(label_columns: &[&str]) -> TextTable {
    let header = label_columns.iter().copied().chain(["figure"]).chain(INTERVAL_COLUMNS);
    TextTable::new(header.chain(["verdict"]))
}

fn data_row(labels: &[String], metric: &str, difference: &Interval) -> Vec<String> {
    let mut row = interval_row(labels.iter().map(String::as_str).chain([metric]), difference);
    row.push(verdict(difference).to_string());
    row
}

/// Draws each method's difference from the baseline as a dot, hollow if its interval spans zero.
fn difference_figure<'s>(
    study: &'s Study<'s>,
    methods: impl Iterator<Item = &'s MethodResults<'s>>,
    metric: &str,
) -> Exhibit {
    let baseline = study.baseline();
    let differences: Vec<_> = methods
        .filter(|method| method.reference().pairs_with(baseline.reference()))
        .filter_map(|method| {
            Some((method, method.reference().paired_difference(baseline.reference(), metric)?))
        })
        .collect();
    let intervals = || differences.iter().map(|(_, interval)| interval);
    let number_format = number_format_for(intervals());
    let mut data = data_table(&["method", "minus"]);
    let title = format!("{} minus that of {}", display_title(metric), baseline.label);
    let mut chart = RowChart { title, has_zero: true, ..RowChart::default() };
    for (method, difference) in &differences {
        let style = |colour| match difference.spans_zero() {
            Some(spans_zero) => Style::dot(colour, spans_zero),
            None => Style::triangle(colour),
        };
        let mark = Mark::Dot(*difference, style(method.style.colour));
        let value = number_format.format_signed(difference.centre);
        chart.rows.push(Row { label: method.label.clone(), mark, value });
        let legend_entry = LegendEntry::marker(verdict(difference), style(GREY));
        if !chart.legend.contains(&legend_entry) {
            chart.legend.push(legend_entry);
        }
        let labels = [method.label.clone(), baseline.label.clone()];
        data.rows.push(data_row(&labels, metric, difference));
    }
    chart.legend.sort_by(|a, b| a.label.cmp(&b.label));
    Exhibit {
        name: format!("difference-{metric}"),
        title: format!("Difference in {}", display_name(metric)),
        caption: interval_caption(study.options, SampleUnit::PairedDifferences, intervals()),
        body: ExhibitBody::Figure(chart.draw()),
        data,
    }
}

/// Tabulates the differences in every main metric. `label_columns` head [`Comparison::labels`].
pub fn difference_table(
    study: &Study<'_>,
    name: String,
    label_columns: &[&str],
    comparisons: &[Comparison<'_>],
) -> Exhibit {
    let differences_of = |Comparison { results, baseline, .. }: &Comparison<'_>| -> Vec<_> {
        let is_paired = results.pairs_with(baseline);
        let difference =
            |metric| if is_paired { results.paired_difference(baseline, metric) } else { None };
        study.main_metrics().map(difference).collect()
    };
    let differences: Vec<_> = comparisons.par_iter().map(differences_of).collect();
    let column = |index: usize| differences.iter().filter_map(move |row| row[index].as_ref());
    let number_formats: Vec<_> =
        (0..study.main_metrics().count()).map(|index| number_format_for(column(index))).collect();
    let mut data = data_table(label_columns);
    let mut shown = TextTable::new(
        label_columns.iter().copied().chain(study.main_metrics()).map(display_title),
    );
    for (comparison, row) in comparisons.iter().zip(&differences) {
        let mut cells = comparison.labels.clone();
        for ((metric, difference), number_format) in
            study.main_metrics().zip(row).zip(&number_formats)
        {
            let Some(difference) = difference else {
                cells.push(String::new());
                continue;
            };
            data.rows.push(data_row(&comparison.labels, metric, difference));
            let text = cell_text(difference, |value| number_format.format_signed(value));
            let spans_zero = difference.spans_zero() == Some(true);
            cells.push(if spans_zero { text.replace('\n', " n.s.\n") } else { text });
        }
        if comparison.is_shown && row.iter().any(Option::is_some) {
            shown.rows.push(cells);
        }
    }
    let intervals = differences.iter().flatten().flatten();
    let statistic = interval_caption(study.options, SampleUnit::PairedDifferences, intervals);
    let caption = format!("{statistic} n.s.: the interval spans zero.");
    table_exhibit(name, "Paired differences", caption, shown, data)
}
