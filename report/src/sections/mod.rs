//! What a report says, section by section, before it takes the form of files.

mod curves;
mod differences;
mod notes;
mod overview;
mod sweep_charts;
mod sweeps;
mod trade;

pub use notes::{method_note, warnings};

use brink_common::counted;

use crate::draw::Canvas;
use crate::interval::{Centre, Interval};
use crate::options::{Options, Spread};
use crate::sheet::Sheet;
use crate::study::{Method, Study};
use crate::words::Digits;

/// Limits on what is drawn and shown. The tables' CSV files hold everything.
pub const MOST_METHODS: usize = 28;
pub const MOST_SWEEPS: usize = 16;
const MOST_TABLE_ROWS: usize = 150;

#[derive(Default)]
pub struct Section {
    pub title: String,
    pub paragraphs: Vec<String>,
    pub exhibits: Vec<Exhibit>,
}

pub struct Exhibit {
    /// Of its files, before it is made safe and unique.
    pub name: String,
    pub title: String,
    pub caption: String,
    pub body: Body,
    pub data: Sheet,
}

pub enum Body {
    Figure(Canvas),
    Table(Sheet),
}

pub fn all(study: &Study<'_>) -> Vec<Section> {
    let mut sections =
        vec![overview::section(study), differences::section(study), curves::section(study)];
    let sweeps = study.experiment.sweeps.iter().take(MOST_SWEEPS);
    sections.extend(sweeps.map(|(name, keys)| sweeps::section(study, name, keys)));
    for section in &mut sections {
        section.exhibits.retain(|exhibit| !exhibit.data.rows.is_empty());
    }
    sections.retain(|section| !section.exhibits.is_empty());
    sections
}

fn drawn<'s, 'a>(study: &'s Study<'a>) -> &'s [Method<'a>] {
    &study.methods[..study.methods.len().min(MOST_METHODS)]
}

fn table(name: String, title: &str, mut caption: String, mut shown: Sheet, data: Sheet) -> Exhibit {
    if shown.rows.len() > MOST_TABLE_ROWS {
        let rows = shown.rows.len();
        caption += &format!(" The first {MOST_TABLE_ROWS} of {rows} rows; the CSV file has all.");
        shown.rows.truncate(MOST_TABLE_ROWS);
    }
    Exhibit { name, title: title.to_string(), caption, body: Body::Table(shown), data }
}

/// A table's cell: the centre, and under it the interval.
fn cell_text(interval: &Interval, show: impl Fn(f64) -> String) -> String {
    let range = interval.range.map(|[low, high]| format!("\n[{}, {}]", show(low), show(high)));
    show(interval.centre) + &range.unwrap_or_default()
}

fn digits_for<'i>(intervals: impl IntoIterator<Item = &'i Interval>) -> Digits {
    Digits::to_suit(intervals.into_iter().map(|interval| interval.centre))
}

/// What the intervals in an exhibit are of.
#[derive(Clone, Copy, PartialEq)]
enum Over {
    /// Seeds or episodes, as the user chose.
    Chosen,
    Seeds,
    Pairs,
}

/// The sentence of a caption that says what is shown, and of how many seeds.
fn basis<'i>(
    options: &Options,
    over: Over,
    intervals: impl IntoIterator<Item = &'i Interval>,
) -> String {
    let counts = intervals.into_iter().map(|interval| (interval.seeds, interval.seeds));
    let (least, most) = counts.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1))).unwrap_or_default();
    let seeds =
        if least == most { counted(most, "seed") } else { format!("{least} to {most} seeds") };
    if over == Over::Chosen && options.spread == Spread::Episodes {
        return format!("Mean and one standard deviation over the evaluation episodes of {seeds}.");
    }
    if most <= 1 {
        return "One seed, so no interval.".to_string();
    }
    let centre = if options.centre == Centre::Mean { "Mean" } else { "Interquartile mean" };
    let is_bare = over != Over::Pairs && options.spread == Spread::Bootstrap;
    let kind = if is_bare { "percentile bootstrap " } else { "" };
    let lone = if least == 1 { "; one seed gives none" } else { "" };
    format!("{centre} over {seeds}, with 95% {kind}intervals{lone}.")
}
