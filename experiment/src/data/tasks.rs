//! The trace of tasks: a row for each arrival.

use std::collections::HashMap;
use std::fmt::{Display, Write};
use std::ops::Range;

use brink_sim::data::{Arrival, Clock, Tasks};
use chrono::{DateTime, FixedOffset, NaiveDateTime};

use super::cells::canonical_id;
use super::sheet::{Bounds, Column, Header, HeaderMismatch, Row, Sheet};

pub const MAX_TASKS: usize = 5_000_000;
const MAX_USERS: usize = 200_000;
/// Whole numbers up to here are exact as `f64`. In microseconds since 1970 it is the year 2255.
const MAX_TIME: f64 = 9e15;
/// The years 1982 to 2064, as a spreadsheet writes a date that has lost its format.
const SPREADSHEET_DAYS: Range<u64> = 30_000..60_000;
const SIZE_BOUNDS: Bounds = Bounds { low: 1e-6, high: 1e5, unit: "MB" };
const WORK_BOUNDS: Bounds = Bounds { low: 1e-12, high: 1e9, unit: "Gcycles" };

/// The names that a quantity's column may have: a stem and then a unit.
struct Quantity<U: 'static> {
    stems: &'static [&'static str],
    units: &'static [(&'static str, U)],
}

/// The column of a [`Quantity`], with what converts from the unit in its name.
#[derive(Clone, Copy)]
struct QuantityColumn<U> {
    column: Column,
    unit: U,
}

#[derive(Clone, Copy)]
struct WorkUnit {
    /// The number of these units that make a gigacycle.
    per_gcycle: f64,
    /// Whether the work is given for each megabyte, rather than for the whole task.
    is_per_mb: bool,
}

impl WorkUnit {
    const fn per_task(per_gcycle: f64) -> Self {
        Self { per_gcycle, is_per_mb: false }
    }

    const fn per_mb(per_gcycle: f64) -> Self {
        Self { per_gcycle, is_per_mb: true }
    }
}

const SLOT: &[&str] = &["slot", "time_slot", "arrival_slot", "slot_index", "step", "time_step"];
const USER: &[&str] = &[
    "user",
    "user_id",
    "device",
    "device_id",
    "ue",
    "ue_id",
    "client",
    "client_id",
    "node",
    "node_id",
];
/// Each unit comes with its length in microseconds.
const TIME: Quantity<f64> = Quantity {
    stems: &["arrival_time", "arrival", "time", "timestamp", "datetime", "submit_time", "t"],
    units: &[
        ("s", 1e6),
        ("sec", 1e6),
        ("seconds", 1e6),
        ("ms", 1e3),
        ("us", 1.0),
        ("µs", 1.0),
        ("", 1e6),
    ],
};
/// Each unit comes with how many of it make a megabyte.
const SIZE: Quantity<f64> = Quantity {
    stems: &["size", "task_size", "data_size", "input_size", "data", "input", ""],
    units: &[
        ("mb", 1.0),
        ("kb", 1e3),
        ("gb", 1e-3),
        ("bytes", 1e6),
        ("mib", 1e6 / 1_048_576.0),
        ("kib", 1e6 / 1024.0),
        ("bits", 8e6),
        ("kbit", 8e3),
        ("kbits", 8e3),
        ("mbit", 8.0),
        ("mbits", 8.0),
    ],
};
const WORK: Quantity<WorkUnit> = Quantity {
    stems: &["work", "cpu", "workload", "intensity", "density", ""],
    units: &[
        ("gcycles", WorkUnit::per_task(1.0)),
        ("mcycles", WorkUnit::per_task(1e3)),
        ("cycles", WorkUnit::per_task(1e9)),
        ("gcycles_per_mb", WorkUnit::per_mb(1.0)),
        ("gcycles/mb", WorkUnit::per_mb(1.0)),
        ("cycles_per_bit", WorkUnit::per_mb(125.0)),
        ("cycles/bit", WorkUnit::per_mb(125.0)),
    ],
};

impl<U: Copy> Quantity<U> {
    fn find(&self, header: &Header) -> Result<Option<QuantityColumn<U>>, HeaderMismatch> {
        let name = |stem| self.units.iter().map(move |(unit, _)| format!("{stem}_{unit}"));
        let names: Vec<_> = self.stems.iter().flat_map(name).collect();
        let column = header.column(names.iter().map(|name| name.trim_matches('_')))?;
        Ok(column.map(|column| {
            let (_, unit) = self.unit_of(column);
            QuantityColumn { column, unit }
        }))
    }

    fn unit_of(&self, column: Column) -> (&str, U) {
        self.units[column.alias_index % self.units.len()]
    }
}

struct Columns {
    clock: Clock,
    time: QuantityColumn<f64>,
    user: Option<Column>,
    size: QuantityColumn<f64>,
    work: Option<QuantityColumn<WorkUnit>>,
}

fn find_columns(header: &Header) -> Result<Columns, HeaderMismatch> {
    let slot = header.column(SLOT.iter().copied())?;
    let user = header.column(USER.iter().copied())?;
    let work = WORK.find(header)?;
    let clock = if slot.is_some() { Clock::Slots } else { Clock::Microseconds };
    let time = slot.map(|column| QuantityColumn { column, unit: 1.0 }).or(TIME.find(header)?);
    let size = SIZE.find(header)?;
    let has_unitless_work = work.is_none() && header.column(["work", "workload"])?.is_some();
    let reason = match (time, size) {
        (Some(time), Some(size)) if !has_unitless_work => {
            return Ok(Columns { clock, time, user, size, work });
        }
        (Some(_), Some(_)) => "must give the work's unit, as in `work_gcycles` or `cycles_per_bit`",
        (Some(_), None) => {
            "must have a size with its unit: `size_mb`, `size_kb`, `size_bytes` or `size_bits`"
        }
        (None, Some(_)) => "must have `slot`, `time_s` or `time_ms`",
        (None, None) => "must have `slot` or `time_s`, and a size such as `size_mb`",
    };
    let columns_found = usize::from(time.is_some()) + usize::from(size.is_some());
    Err(HeaderMismatch { columns_found, reason: reason.to_string() })
}

/// Parses a date that begins with its year to microseconds since 1970. The default zone is UTC.
fn parse_date(text: &str) -> Option<f64> {
    let text = text.replace('/', "-").replacen(' ', "T", 1);
    let zoned = text.parse::<DateTime<FixedOffset>>().map(|time| time.naive_utc());
    let time = (zoned.or_else(|_| text.parse()))
        .or_else(|_| NaiveDateTime::parse_from_str(&text, "%Y-%m-%dT%H:%M"));
    Some(time.ok()?.and_utc().timestamp_micros() as f64)
}

fn read_time(row: &Row<'_>, columns: &Columns) -> Result<u64, String> {
    let QuantityColumn { column, unit: microseconds_per_unit } = columns.time;
    let text = row.text(column);
    let time = match columns.clock {
        Clock::Slots => row.number(column)?,
        Clock::Microseconds if text.contains([':', '/']) => parse_date(text)
            .filter(|time| (0.0..=MAX_TIME).contains(time))
            .ok_or_else(|| row.cell_error(column, "is not a time such as 2024-03-01 14:30:05"))?,
        Clock::Microseconds => (row.number(column)? * microseconds_per_unit).round(),
    };
    match time {
        ..0.0 => Err(row.cell_error(column, "is before 0")),
        MAX_TIME.. => {
            Err(row
                .cell_error(column, "is too late; if in milliseconds, name the column `time_ms`"))
        }
        _ if time.fract() != 0.0 => Err(row.cell_error(column, "is not a whole slot")),
        _ => Ok(time as u64),
    }
}

/// Numbers the users as they first appear, and at the end renumbers them in the order of their ids.
#[derive(Default)]
struct UserIndex {
    /// Each user's index by the id as the file spells it, so that a spelling is checked only once.
    by_spelling: HashMap<String, u32>,
    by_canonical_id: HashMap<String, u32>,
}

impl UserIndex {
    fn index_of(&mut self, text: &str) -> Result<u32, String> {
        if let Some(&index) = self.by_spelling.get(text) {
            return Ok(index);
        }
        if self.by_spelling.len() == MAX_USERS {
            return Err(format!("is past the limit of {MAX_USERS} users"));
        }
        let next = self.by_canonical_id.len() as u32;
        let index = *self.by_canonical_id.entry(canonical_id(text)?).or_insert(next);
        self.by_spelling.insert(text.to_string(), index);
        Ok(index)
    }

    /// Returns the ids in natural order, `ue2` before `ue10`, and renumbers the arrivals to match.
    fn renumber(self, arrivals: &mut [Arrival]) -> Vec<String> {
        let mut users: Vec<_> = self.by_canonical_id.into_iter().collect();
        users.sort_by_cached_key(|(id, _)| {
            let stem = id.trim_end_matches(|c: char| c.is_ascii_digit());
            (stem.to_string(), id.len(), id.clone())
        });
        let mut sorted_indices = vec![0; users.len().max(1)];
        for ((_, index), sorted_index) in users.iter().zip(0..) {
            sorted_indices[*index as usize] = sorted_index;
        }
        for arrival in arrivals {
            arrival.user = sorted_indices[arrival.user as usize];
        }
        users.into_iter().map(|(id, _)| id).collect()
    }
}

pub fn read(text: &str) -> Result<Tasks, String> {
    let (mut sheet, columns) = Sheet::open(text, find_columns)?;
    let Columns { clock, user, size, work, .. } = columns;
    let mut numeric_columns = vec![columns.time.column, size.column];
    numeric_columns.extend(work.map(|work| work.column));
    sheet.detect_decimal_mark(&numeric_columns, f64::MAX);
    let mut user_index = UserIndex::default();
    let mut arrivals = Vec::new();
    sheet.for_each_row(|row| {
        if arrivals.len() == MAX_TASKS {
            return Err(row.row_error(format!("is past the limit of {MAX_TASKS} tasks")));
        }
        let time = read_time(row, &columns)?;
        let user = user.map_or(Ok(0), |column| {
            user_index.index_of(row.text(column)).map_err(|reason| row.cell_error(column, reason))
        })?;
        let size_mb = row.quantity(size.column, |number| number / size.unit, SIZE_BOUNDS)?;
        let work_gcycles = work.map_or(Ok(0.0), |QuantityColumn { column, unit }| {
            let megabytes = if unit.is_per_mb { size_mb } else { 1.0 };
            row.quantity(column, |number| number / unit.per_gcycle * megabytes, WORK_BOUNDS)
        })?;
        arrivals.push(Arrival { time, user, size_mb, work_gcycles });
        Ok(())
    })?;
    if arrivals.is_empty() {
        return Err("has no row below its header".to_string());
    }
    let (time_unit, _) = TIME.unit_of(columns.time.column);
    let has_no_unit = clock == Clock::Microseconds && time_unit.is_empty();
    if has_no_unit
        && arrivals.iter().all(|arrival| SPREADSHEET_DAYS.contains(&(arrival.time / 1_000_000)))
    {
        return Err(
            "has times that may be a spreadsheet's days: format them as 2024-03-01 14:30:05, \
                    or name the column `time_s` if they are seconds"
                .to_string(),
        );
    }
    let user_ids = user_index.renumber(&mut arrivals);
    Ok(Tasks::new(clock, user_ids, arrivals))
}

pub fn write(tasks: &Tasks, writer: &mut csv::Writer<Vec<u8>>) -> csv::Result<()> {
    let mut text = String::new();
    let has_column = [true, !tasks.user_ids.is_empty(), true, tasks.has_work()];
    let mut write_row = |cells: [&dyn Display; 4]| {
        for (cell, _) in cells.into_iter().zip(has_column).filter(|(_, is_there)| *is_there) {
            text.clear();
            write!(text, "{cell}").expect("a string takes any text");
            writer.write_field(&text)?;
        }
        writer.write_record(None::<&[u8]>)
    };
    let time = if tasks.clock == Clock::Slots { "slot" } else { "time_us" };
    write_row([&time, &"user", &"size_mb", &"work_gcycles"])?;
    tasks.arrivals.iter().try_for_each(|task| {
        let user = tasks.user_ids.get(task.user as usize).map_or("", String::as_str);
        write_row([&task.time, &user, &task.size_mb, &task.work_gcycles])
    })
}
