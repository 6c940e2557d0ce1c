//! What a report says, section by section, before it is rendered to files.

mod constraints;
mod curves;
mod differences;
mod latency;
mod notes;
mod overview;
mod sweep_charts;
mod sweeps;
mod tradeoff;

pub use notes::{statistics_note, warnings};

use brink_common::counted;

use crate::draw::Canvas;
use crate::interval::{CentralStatistic, Interval};
use crate::options::{IntervalKind, Options};
use crate::study::{MethodResults, Study};
use crate::table::TextTable;
use crate::text::NumberFormat;

// These limit what is drawn and shown. The tables' CSV files hold everything.
pub const MAX_METHODS: usize = 28;
pub const MAX_SWEEPS: usize = 16;
const MAX_SEEDS: usize = 50;
const MAX_TABLE_ROWS: usize = 150;

#[derive(Default)]
pub struct Section {
    pub title: String,
    pub paragraphs: Vec<String>,
    pub exhibits: Vec<Exhibit>,
}

/// A figure or a table, with the numbers behind it.
pub struct Exhibit {
    /// The name of its files, before it is made safe and unique.
    pub name: String,
    pub title: String,
    pub caption: String,
    pub body: ExhibitBody,
    /// The contents of its CSV file. An exhibit with no rows here is left out of the report.
    pub data: TextTable,
}

pub enum ExhibitBody {
    Figure(Canvas),
    Table(TextTable),
}

/// Returns the sections that have something to show, in the page's order.
pub fn all(study: &Study<'_>) -> Vec<Section> {
    let mut sections = vec![
        overview::section(study),
        constraints::section(study),
        latency::section(study),
        differences::section(study),
        curves::section(study),
    ];
    let sweeps = study.experiment.sweeps.iter().take(MAX_SWEEPS);
    sections.extend(sweeps.map(|(name, keys)| sweeps::section(study, name, keys)));
    for section in &mut sections {
        section.exhibits.retain(|exhibit| !exhibit.data.rows.is_empty());
    }
    sections.retain(|section| !section.exhibits.is_empty());
    sections
}

fn drawn_methods<'s, 'a>(study: &'s Study<'a>) -> &'s [MethodResults<'a>] {
    &study.methods[..study.methods.len().min(MAX_METHODS)]
}

/// Makes an exhibit of a table. `shown` is for people, and is truncated if it is long.
fn table_exhibit(
    name: String,
    title: &str,
    mut caption: String,
    mut shown: TextTable,
    data: TextTable,
) -> Exhibit {
    if shown.rows.len() > MAX_TABLE_ROWS {
        let rows = shown.rows.len();
        caption += &format!(" The first {MAX_TABLE_ROWS} of {rows} rows; the CSV file has all.");
        shown.rows.truncate(MAX_TABLE_ROWS);
    }
    Exhibit { name, title: title.to_string(), caption, body: ExhibitBody::Table(shown), data }
}

/// Returns the text of a table's cell: the estimate, and on a second line its interval.
fn cell_text(interval: &Interval, format: impl Fn(f64) -> String) -> String {
    let range = interval.range.map(|[low, high]| format!("\n[{}, {}]", format(low), format(high)));
    format(interval.centre) + &range.unwrap_or_default()
}

/// Returns the text of a table's cell, which is empty if there is no estimate.
fn optional_cell_text(interval: Option<&Interval>, number_format: NumberFormat) -> String {
    let text = |interval| cell_text(interval, |value| number_format.format(value));
    interval.map(text).unwrap_or_default()
}

fn number_format_for<'i>(intervals: impl IntoIterator<Item = &'i Interval>) -> NumberFormat {
    NumberFormat::suited_to(intervals.into_iter().map(|interval| interval.centre))
}

/// The samples that an exhibit's intervals are computed over.
#[derive(Clone, Copy, PartialEq)]
enum SampleUnit {
    /// Seeds or episodes, as the user chose.
    AsChosen,
    Seeds,
    PairedDifferences,
}

/// Returns the sentence of a caption that names the statistic, its interval and the seed count.
fn interval_caption<'i>(
    options: &Options,
    sample_unit: SampleUnit,
    intervals: impl IntoIterator<Item = &'i Interval>,
) -> String {
    let seed_counts: Vec<usize> = intervals.into_iter().map(|interval| interval.seeds).collect();
    let min_seeds = seed_counts.iter().copied().min().unwrap_or(0);
    let max_seeds = seed_counts.iter().copied().max().unwrap_or(0);
    let seeds = if min_seeds == max_seeds {
        counted(max_seeds, "seed")
    } else {
        format!("{min_seeds} to {max_seeds} seeds")
    };
    if sample_unit == SampleUnit::AsChosen && options.spread == IntervalKind::Episodes {
        return format!("Mean and one standard deviation over the evaluation episodes of {seeds}.");
    }
    if max_seeds <= 1 {
        return "One seed, so no interval.".to_string();
    }
    let statistic =
        if options.centre == CentralStatistic::Mean { "Mean" } else { "Interquartile mean" };
    let is_bootstrap_alone =
        sample_unit != SampleUnit::PairedDifferences && options.spread == IntervalKind::Bootstrap;
    let kind = if is_bootstrap_alone { "percentile bootstrap " } else { "" };
    let caveat = if min_seeds == 1 { "; one seed gives none" } else { "" };
    format!("{statistic} over {seeds}, with 95% {kind}intervals{caveat}.")
}
