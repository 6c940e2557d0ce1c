//! A table in a CSV file: where its header is, which columns matter, and where a bad cell lies.

use csv::StringRecord;

use super::cells::{Mark, bare, word};

const DELIMITERS: [u8; 4] = *b",;\t|";
/// The header is among this many rows, and within this many bytes.
const TOP_ROWS: usize = 100;
const TOP_BYTES: usize = 1 << 20;

/// A row that may be the header.
pub struct Header(Vec<String>);

#[derive(Clone, Copy)]
pub struct Column {
    index: usize,
    /// Which of the names that were asked for it has.
    pub name: usize,
}

/// Why a row is not the header.
pub struct Lack {
    /// Columns that it does have: the row with the most is the one to complain of.
    pub found: usize,
    pub reason: String,
}

impl Header {
    /// The column with the earliest of `names` that any has.
    pub fn column<'a>(
        &self,
        names: impl IntoIterator<Item = &'a str>,
    ) -> Result<Option<Column>, Lack> {
        for (name, text) in names.into_iter().enumerate() {
            let wanted = word(text);
            let mut places = (0..self.0.len()).filter(|&index| self.0[index] == wanted);
            match (places.next(), places.next()) {
                (Some(index), None) => return Ok(Some(Column { index, name })),
                (Some(_), _) => {
                    return Err(Lack { found: usize::MAX, reason: format!("has `{text}` twice") });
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
    /// `None` while nothing has shown which it is.
    mark: Option<Mark>,
}

impl<'a> Sheet<'a> {
    /// The header is the first row, by any delimiter, in which `columns` finds what it needs.
    pub fn open<C>(
        text: &'a str,
        columns: impl Fn(&Header) -> Result<C, Lack>,
    ) -> Result<(Self, C), String> {
        let (top, mut nearest) = (&text[..text.floor_char_boundary(TOP_BYTES)], None);
        for delimiter in DELIMITERS {
            for header in reader(top, delimiter).into_records().take(TOP_ROWS).flatten() {
                match columns(&Header(header.iter().map(word).collect())) {
                    Ok(found) => return Ok((Self { text, delimiter, header, mark: None }, found)),
                    Err(Lack { found, reason }) => {
                        if nearest.as_ref().is_none_or(|(most, _, _)| found > *most) {
                            nearest = Some((found, header, reason));
                        }
                    }
                }
            }
        }
        Err(match nearest.filter(|_| !top.trim().is_empty()) {
            None => "is empty".to_string(),
            Some(_) if top.contains('\0') => "is not text: save it as CSV in UTF-8".to_string(),
            Some((_, row, reason)) => format!("row {}: the header {reason}", row_number(top, &row)),
        })
    }

    /// Takes the decimal mark from the first cell of `columns` that can be read in only one way.
    /// A reading beyond `largest` is none.
    pub fn settle_mark(&mut self, columns: &[Column], largest: f64) {
        let mut settled = None;
        let _ = self.each_row(|row| {
            for &column in columns {
                let fits =
                    |mark: Mark| mark.read(row.text(column)).is_some_and(|x| x.abs() <= largest);
                if let [point, comma] = Mark::BOTH.map(fits)
                    && point != comma
                {
                    settled = Some(Mark::BOTH[usize::from(comma)]);
                    return Err(String::new());
                }
            }
            Ok(())
        });
        self.mark = settled;
    }

    /// Visits the rows below the header, less empty ones, comments and repeats of the header.
    pub fn each_row(
        &self,
        mut visit: impl FnMut(&Row<'_>) -> Result<(), String>,
    ) -> Result<(), String> {
        let (mut reader, mut record) = (reader(self.text, self.delimiter), StringRecord::new());
        while reader.read_record(&mut record).map_err(|error| error.to_string())? {
            let mut filled = record.iter().map(bare).filter(|cell| !cell.is_empty());
            let is_remark =
                filled.next().is_none_or(|c| c.starts_with('#') && filled.next().is_none());
            let is_repeat = record.iter().map(bare).eq(self.header.iter().map(bare));
            if is_remark || is_repeat || offset(&record) <= offset(&self.header) {
                continue;
            }
            let (row, width) = (Row { sheet: self, record: &record }, self.header.len());
            if record.iter().skip(width).any(|cell| !bare(cell).is_empty()) {
                return Err(row.blame_row(format!(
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
        bare(self.record.get(column.index).unwrap_or_default())
    }

    pub fn number(&self, column: Column) -> Result<f64, String> {
        let (text, sheet) = (self.text(column), self.sheet);
        if let Some(number) = sheet.mark.and_then(|mark| mark.read(text)) {
            return Ok(number);
        }
        let reason = match (Mark::BOTH.map(|mark| mark.read(text)), sheet.mark) {
            ([None, None], _) => "is not a number".to_string(),
            (_, Some(_)) => "has another decimal mark than the numbers before it".to_string(),
            // Where commas part the cells, a point is a decimal point.
            ([Some(point), _], _) if sheet.delimiter == b',' && !text.contains(',') => {
                return Ok(point);
            }
            ([Some(point), Some(comma)], _) if point != comma => {
                format!(
                    "may mean {point} or {comma}: save the numbers without separators of \
                     thousands, and with other than three decimals"
                )
            }
            ([Some(number), _] | [_, Some(number)], _) => return Ok(number),
        };
        Err(self.blame(column, reason))
    }

    /// The number, converted. It must then lie within the bounds, which come with their unit.
    pub fn quantity(
        &self,
        column: Column,
        convert: impl Fn(f64) -> f64,
        ([low, high], unit): ([f64; 2], &str),
    ) -> Result<f64, String> {
        let value = convert(self.number(column)?);
        match (low..=high).contains(&value) {
            true => Ok(value),
            false => Err(self.blame(column, format!("is not between {low} and {high} {unit}"))),
        }
    }

    /// `reason` reads on from the cell's text.
    pub fn blame(&self, column: Column, reason: impl std::fmt::Display) -> String {
        let short = |text: &str| text.chars().take(40).collect::<String>();
        let (name, text) =
            (short(bare(&self.sheet.header[column.index])), short(self.text(column)));
        let cell = if text.is_empty() { "an empty cell".to_string() } else { format!("{text:?}") };
        let row = row_number(self.sheet.text, self.record);
        format!(
            "row {row}, column {} (`{}`): {cell} {reason}",
            column.index + 1,
            name.escape_debug()
        )
    }

    pub fn blame_row(&self, reason: impl std::fmt::Display) -> String {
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

/// The line on which the record begins, from 1. The reader's own count stops before empty lines.
fn row_number(text: &str, record: &StringRecord) -> usize {
    let (bytes, start) = (text.as_bytes(), offset(record));
    let breaks = bytes.iter().skip(start).take_while(|byte| b"\r\n".contains(byte)).count();
    let ends_line =
        |&at: &usize| bytes[at] == b'\n' || bytes[at] == b'\r' && bytes.get(at + 1) != Some(&b'\n');
    1 + (0..bytes.len().min(start + breaks)).filter(ends_line).count()
}
