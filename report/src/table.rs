//! A table of text, written as CSV, LaTeX or HTML.

use crate::interval::Interval;
use crate::text::{escape_latex, escape_xml};

#[derive(Default)]
pub struct TextTable {
    pub header: Vec<String>,
    pub rows: Vec<Vec<String>>,
}

/// The columns that [`interval_row`] fills.
pub const INTERVAL_COLUMNS: [&str; 4] = ["seeds", "value", "low", "high"];

/// Returns a row of data: the cells that say what is measured, then the interval in full precision.
pub fn interval_row<T: Into<String>>(
    cells: impl IntoIterator<Item = T>,
    interval: &Interval,
) -> Vec<String> {
    let [low, high] =
        interval.range.map(|range| range.map(|bound| bound.to_string())).unwrap_or_default();
    let numbers = [interval.seeds.to_string(), interval.centre.to_string(), low, high];
    cells.into_iter().map(Into::into).chain(numbers).collect()
}

impl TextTable {
    pub fn new<T: Into<String>>(header: impl IntoIterator<Item = T>) -> Self {
        Self { header: header.into_iter().map(Into::into).collect(), rows: Vec::new() }
    }

    /// Starts a table for rows made by [`interval_row`].
    pub fn with_interval_columns<'a>(header: impl IntoIterator<Item = &'a str>) -> Self {
        Self::new(header.into_iter().chain(INTERVAL_COLUMNS))
    }

    /// Writes CSV. No cell needs escaping as a spreadsheet formula, since names and labels that
    /// start like one are refused when they are given.
    pub fn to_csv(&self) -> Vec<u8> {
        let mut writer = csv::Writer::from_writer(Vec::new());
        for row in std::iter::once(&self.header).chain(&self.rows) {
            writer.write_record(row).expect("rows as long as the header");
        }
        writer.into_inner().expect("written to memory")
    }

    /// Writes a `tabular` that needs no package.
    pub fn to_latex(&self) -> String {
        let line = |row: &Vec<String>| {
            let cells: Vec<_> =
                row.iter().map(|cell| escape_latex(&cell.replace('\n', " "))).collect();
            cells.join(" & ") + " \\\\\n"
        };
        format!(
            "\\begin{{tabular}}{{l{}}}\n\\hline\n{}\\hline\n{}\\hline\n\\end{{tabular}}\n",
            "r".repeat(self.header.len() - 1),
            line(&self.header),
            self.rows.iter().map(line).collect::<String>()
        )
    }

    /// Writes HTML. A cell's second line, which is its interval, is set smaller.
    pub fn to_html(&self) -> String {
        let line = |tag: &str, row: &Vec<String>| {
            let cell = |text: &String| match text.split_once('\n') {
                Some((first, second)) => {
                    format!(
                        "<{tag}>{} <small>{}</small></{tag}>",
                        escape_xml(first),
                        escape_xml(second)
                    )
                }
                None => format!("<{tag}>{}</{tag}>", escape_xml(text)),
            };
            format!("<tr>{}</tr>\n", row.iter().map(cell).collect::<String>())
        };
        let body: String = self.rows.iter().map(|row| line("td", row)).collect();
        format!(
            "<table>\n<thead>{}</thead>\n<tbody>\n{body}</tbody></table>",
            line("th", &self.header)
        )
    }
}
