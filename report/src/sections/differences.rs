//! Differences between methods, paired by seed: one seed's runs meet the same episodes.

use rayon::prelude::*;

use super::{Body, Exhibit, Over, Section, basis, cell_text, digits_for, drawn, table};
use crate::draw::rows::{Mark, Row, Rows};
use crate::draw::style::{GREY, Style};
use crate::interval::Interval;
use crate::sheet::{INTERVAL, Sheet, numbers};
use crate::study::{Cell, Method, Study};
use crate::words::{phrase, title};

/// A method's cell and the one taken from it, after the columns that name them.
pub struct Pair<'s> {
    pub names: Vec<String>,
    pub cells: [&'s Cell<'s>; 2],
    /// Whether it is in the table that people read, and not only in the data.
    pub is_shown: bool,
}

pub fn section(study: &Study<'_>) -> Section {
    let baseline = study.baseline();
    let others = || drawn(study).iter().filter(|method| method.label != baseline.label);
    let figures = study.main_figures().map(|figure| dots(study, others(), figure));
    let mut exhibits: Vec<_> = figures.collect();
    let mut pairs = Vec::new();
    for against in [baseline].into_iter().chain(others()) {
        pairs.extend(drawn(study).iter().filter(|m| m.label != against.label).map(|method| Pair {
            names: vec![method.label.clone(), against.label.clone()],
            cells: [method.reference(), against.reference()],
            is_shown: against.label == baseline.label,
        }));
    }
    let mut all = paired_table(study, "differences".into(), &["method", "minus"], &pairs);
    all.caption += " The CSV file has every pair of methods.";
    exhibits.push(all);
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

fn data_sheet(names: &[&str]) -> Sheet {
    Sheet::new(names.iter().copied().chain(["figure"]).chain(INTERVAL).chain(["verdict"]))
}

fn data_row(names: &[String], figure: &str, difference: &Interval) -> Vec<String> {
    let mut row = numbers(names.iter().map(String::as_str).chain([figure]), difference);
    row.push(verdict(difference).to_string());
    row
}

fn dots<'s>(
    study: &'s Study<'s>,
    methods: impl Iterator<Item = &'s Method<'s>>,
    figure: &str,
) -> Exhibit {
    let baseline = study.baseline();
    let methods = methods.filter(|method| method.reference().pairs_with(baseline.reference()));
    let known =
        methods.filter_map(|m| Some((m, m.reference().minus(baseline.reference(), figure)?)));
    let known: Vec<_> = known.collect();
    let intervals = || known.iter().map(|(_, interval)| interval);
    let (digits, mut data) = (digits_for(intervals()), data_sheet(&["method", "minus"]));
    let axis = format!("{} minus that of {}", title(figure), baseline.label);
    let mut chart = Rows { title: axis, has_zero: true, ..Rows::default() };
    for (method, difference) in &known {
        let style = |colour| match difference.spans_zero() {
            Some(spans_zero) => Style::dot(colour, spans_zero),
            None => Style::triangle(colour),
        };
        let mark = Mark::Dot(*difference, style(method.style.colour));
        let value = digits.signed(difference.centre);
        chart.rows.push(Row { label: method.label.clone(), mark, value });
        let key = (verdict(difference), style(GREY));
        chart.legend.extend(Some(key).filter(|key| !chart.legend.contains(key)));
        data.rows.push(data_row(
            &[&method.label, &baseline.label].map(String::clone),
            figure,
            difference,
        ));
    }
    chart.legend.sort_by_key(|(verdict, _)| *verdict);
    Exhibit {
        name: format!("difference-{figure}"),
        title: format!("Difference in {}", phrase(figure)),
        caption: basis(study.options, Over::Pairs, intervals()),
        body: Body::Figure(chart.chart()),
        data,
    }
}

/// `names` head the columns of [`Pair::names`].
pub fn paired_table(
    study: &Study<'_>,
    name: String,
    names: &[&str],
    pairs: &[Pair<'_>],
) -> Exhibit {
    let differences = |Pair { cells: [ours, theirs], .. }: &Pair<'_>| -> Vec<_> {
        let is_pair = ours.pairs_with(theirs);
        study.main_figures().map(|figure| is_pair.then(|| ours.minus(theirs, figure))?).collect()
    };
    let differences: Vec<_> = pairs.par_iter().map(differences).collect();
    let column = |index: usize| differences.iter().filter_map(move |row| row[index].as_ref());
    let digits: Vec<_> = (0..study.main_figures().count()).map(|i| digits_for(column(i))).collect();
    let mut data = data_sheet(names);
    let mut shown = Sheet::new(names.iter().copied().chain(study.main_figures()).map(title));
    for (pair, row) in pairs.iter().zip(&differences) {
        let mut cells = pair.names.clone();
        for ((figure, difference), digits) in study.main_figures().zip(row).zip(&digits) {
            data.rows.extend(difference.map(|d| data_row(&pair.names, figure, &d)));
            cells.push(difference.map_or(String::new(), |difference| {
                let text = cell_text(&difference, |value| digits.signed(value));
                let spans_zero = difference.spans_zero() == Some(true);
                if spans_zero { text.replace('\n', " n.s.\n") } else { text }
            }));
        }
        if pair.is_shown && row.iter().any(Option::is_some) {
            shown.rows.push(cells);
        }
    }
    let basis = basis(study.options, Over::Pairs, differences.iter().flatten().flatten());
    let caption = format!("{basis} n.s.: the interval spans zero.");
    table(name, "Paired differences", caption, shown, data)
}
