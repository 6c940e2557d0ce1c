//! A table in a CSV file: where its header is, which columns matter, and where a bad cell lies.

use csv::StringRecord;

use super::cells::{DecimalMark, normalise_name, trim_cell};

const DELIMITERS: [u8; 4] = *b",;\t|";
/// The header is among this many rows, and within this many bytes.
const HEADER_SEARCH_ROWS: usize = 100;
const HEADER_SEARCH_BYTES: usize = 1 << 20;

/// A row that may be the header, with its names normalised.
pub struct Header(Vec<String>);

#[derive(Clone, Copy)]
pub struct Column {
    index: usize,
    /// The position of its name among the aliases that were looked for.
    pub alias_index: usize,
}

/// The range that a quantity must lie in, ends included.
#[derive(Clone, Copy)]
pub struct Bounds {
    pub low: f64,
    pub high: f64,
    pub unit: &'static str,
}

/// The reason why a row is not the header.
pub struct HeaderMismatch {
    /// The number of wanted columns that it has. The row with the most is the one reported.
    pub columns_found: usize,
    pub reason: String,
}

impl Header {
    /// Finds the column with one of these names. An earlier alias wins over a later one.
    pub fn column<'a>(
        &self,
        aliases: impl IntoIterator<Item = &'a str>,
    ) -> Result<Option<Column>, HeaderMismatch> {
        for (alias_index, alias) in aliases.into_iter().enumerate() {
            let wanted = normalise_name(alias);
            let mut matches = (0..self.0.len()).filter(|&index| self.0[index] == wanted);
            match (matches.next(), matches.next()) {
                (Some(index), None) => return Ok(Some(Column { index, alias_index })),
                (Some(_), _) => {
                    let reason = format!("has `{alias}` twice");
                    return Err(HeaderMismatch { columns_found: usize::MAX, reason });
                }
                _ => {}
            }
        }
        Ok(None)
    }
}

pub struct Sheet<'a> {
    text: &'a str,
    delimiter: u8,
    header: StringRecord,
    /// This is `None` while no cell has shown which mark the file uses.
    decimal_mark: Option<DecimalMark>,
}

impl<'a> Sheet<'a> {
    /// The header is the first row, by any delimiter, in which `find_columns` succeeds.
    pub fn open<C>(
        text: &'a str,
        find_columns: impl Fn(&Header) -> Result<C, HeaderMismatch>,
    ) -> Result<(Self, C), String> {
        struct Candidate {
            record: StringRecord,
            mismatch: HeaderMismatch,
        }
        let top = &text[..text.floor_char_boundary(HEADER_SEARCH_BYTES)];
        let mut closest: Option<Candidate> = None;
        for delimiter in DELIMITERS {
            for header in reader(top, delimiter).into_records().take(HEADER_SEARCH_ROWS).flatten() {
                match find_columns(&Header(header.iter().map(normalise_name).collect())) {
                    Ok(columns) => {
                        return Ok((Self { text, delimiter, header, decimal_mark: None }, columns));
                    }
                    Err(mismatch) => {
                        let most_found = closest.as_ref().map(|best| best.mismatch.columns_found);
                        if most_found.is_none_or(|most| mismatch.columns_found > most) {
                            closest = Some(Candidate { record: header, mismatch });
                        }
                    }
                }
            }
        }
        Err(match closest.filter(|_| !top.trim().is_empty()) {
            None => "is empty".to_string(),
            Some(_) if top.contains('\0') => "is not text: save it as CSV in UTF-8".to_string(),
            Some(Candidate { record, mismatch }) => {
                format!("row {}: the header {}", row_number(top, &record), mismatch.reason)
            }
        })
    }

    /// Takes the decimal mark from the first cell of `columns` that can be read in only one way.
    /// A reading whose magnitude exceeds `max_magnitude` does not count.
    pub fn detect_decimal_mark(&mut self, columns: &[Column], max_magnitude: f64) {
        let mut detected = None;
        // A malformed row is reported later, when the rows are read.
        let _ = self.for_each_row(|row| {
            for &column in columns {
                let is_readable = |mark: DecimalMark| {
                    mark.parse(row.text(column)).is_some_and(|number| number.abs() <= max_magnitude)
                };
                let is_point = is_readable(DecimalMark::Point);
                let is_comma = is_readable(DecimalMark::Comma);
                if is_point != is_comma {
                    detected = Some(if is_comma { DecimalMark::Comma } else { DecimalMark::Point });
                    // The error only ends the search.
                    return Err(String::new());
                }
            }
            Ok(())
        });
        self.decimal_mark = detected;
    }

    /// Visits the rows below the header, except empty ones, comments and repeats of the header.
    pub fn for_each_row(
        &self,
        mut visit: impl FnMut(&Row<'_>) -> Result<(), String>,
    ) -> Result<(), String> {
        let mut reader = reader(self.text, self.delimiter);
        let mut record = StringRecord::new();
        while reader.read_record(&mut record).map_err(|error| error.to_string())? {
            let mut filled_cells = record.iter().map(trim_cell).filter(|cell| !cell.is_empty());
            let is_blank_or_comment = filled_cells
                .next()
                .is_none_or(|c| c.starts_with('#') && filled_cells.next().is_none());
            let is_repeated_header =
                record.iter().map(trim_cell).eq(self.header.iter().map(trim_cell));
            if is_blank_or_comment || is_repeated_header || offset(&record) <= offset(&self.header)
            {
                continue;
            }
            let row = Row { sheet: self, record: &record };
            let width = self.header.len();
            if record.iter().skip(width).any(|cell| !trim_cell(cell).is_empty()) {
                return Err(row.row_error(format!(
                    "has {} cells, and the header has {width}; put a cell that holds {:?} in quotes",
                    record.len(),
                    char::from(self.delimiter),
                )));
            }
            visit(&row)?;
        }
        Ok(())
    }
}

pub struct Row<'a> {
    sheet: &'a Sheet<'a>,
    record: &'a StringRecord,
}

impl Row<'_> {
    pub fn text(&self, column: Column) -> &str {
        trim_cell(self.record.get(column.index).unwrap_or_default())
    }

    pub fn number(&self, column: Column) -> Result<f64, String> {
        let text = self.text(column);
        let sheet = self.sheet;
        if let Some(number) = sheet.decimal_mark.and_then(|mark| mark.parse(text)) {
            return Ok(number);
        }
        let with_point = DecimalMark::Point.parse(text);
        let with_comma = DecimalMark::Comma.parse(text);
        let reason = match (with_point, with_comma) {
            (None, None) => "is not a number".to_string(),
            _ if sheet.decimal_mark.is_some() => {
                "has another decimal mark than the numbers before it".to_string()
            }
            // Where commas separate the cells, a point is a decimal point.
            (Some(point), _) if sheet.delimiter == b',' && !text.contains(',') => {
                return Ok(point);
            }
            (Some(point), Some(comma)) if point != comma => {
                format!(
                    "may mean {point} or {comma}: save the numbers without separators of \
                     thousands, and with other than three decimals"
                )
            }
            (Some(number), _) | (_, Some(number)) => return Ok(number),
        };
        Err(self.cell_error(column, reason))
    }

    /// Reads a number, converts it to the unit of `bounds`, and checks it against them.
    pub fn quantity(
        &self,
        column: Column,
        convert: impl Fn(f64) -> f64,
        bounds: Bounds,
    ) -> Result<f64, String> {
        let Bounds { low, high, unit } = bounds;
        let value = convert(self.number(column)?);
        match (low..=high).contains(&value) {
            true => Ok(value),
            false => {
                Err(self.cell_error(column, format!("is not between {low} and {high} {unit}")))
            }
        }
    }

    /// Returns a message that locates the cell. `reason` is worded to follow the cell's text.
    pub fn cell_error(&self, column: Column, reason: impl std::fmt::Display) -> String {
        let truncate = |text: &str| text.chars().take(40).collect::<String>();
        let name = truncate(trim_cell(&self.sheet.header[column.index]));
        let text = truncate(self.text(column));
        let cell = if text.is_empty() { "an empty cell".to_string() } else { format!("{text:?}") };
        let row = row_number(self.sheet.text, self.record);
        format!(
            "row {row}, column {} (`{}`): {cell} {reason}",
            column.index + 1,
            name.escape_debug()
        )
    }

    pub fn row_error(&self, reason: impl std::fmt::Display) -> String {
        format!("row {} {reason}", row_number(self.sheet.text, self.record))
    }
}

fn reader(text: &str, delimiter: u8) -> csv::Reader<&[u8]> {
    let mut builder = csv::ReaderBuilder::new();
    builder.delimiter(delimiter).has_headers(false).flexible(true).from_reader(text.as_bytes())
}

fn offset(record: &StringRecord) -> usize {
    record.position().map_or(0, |position| position.byte() as usize)
}

/// Returns the line on which the record begins, counted from 1. The reader's own position lies
/// before any empty lines that precede the record.
fn row_number(text: &str, record: &StringRecord) -> usize {
    let bytes = text.as_bytes();
    let start = offset(record);
    let breaks = bytes.iter().skip(start).take_while(|byte| b"\r\n".contains(byte)).count();
    let ends_line =
        |&at: &usize| bytes[at] == b'\n' || bytes[at] == b'\r' && bytes.get(at + 1) != Some(&b'\n');
    1 + (0..bytes.len().min(start + breaks)).filter(ends_line).count()
}
