//! The trace of tasks: a row for each arrival.

use std::collections::HashMap;
use std::fmt::{Display, Write};
use std::ops::Range;

use brink_sim::data::{Arrival, Clock, Tasks};
use chrono::{DateTime, FixedOffset, NaiveDateTime};

use super::cells::id;
use super::sheet::{Column, Header, Lack, Row, Sheet};

pub const MOST_TASKS: usize = 5_000_000;
const MOST_USERS: usize = 200_000;
/// Whole numbers up to here are exact as `f64`. In microseconds since 1970 it is the year 2255.
const LATEST: f64 = 9e15;
/// The years 1982 to 2064, as a spreadsheet writes a date that has lost its format.
const SPREADSHEET_DAYS: Range<u64> = 30_000..60_000;
const SIZES: ([f64; 2], &str) = ([1e-6, 1e5], "MB");
const WORK: ([f64; 2], &str) = ([1e-12, 1e9], "Gcycles");

/// A column's name is a stem and then a unit.
struct Quantity<U: 'static> {
    stems: &'static [&'static str],
    units: &'static [(&'static str, U)],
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
/// With the microseconds in each unit.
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
/// With how many of each unit make a megabyte.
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
/// With how many of each unit make a gigacycle, and whether that is for each megabyte.
const EFFORT: Quantity<(f64, bool)> = Quantity {
    stems: &["work", "cpu", "workload", "intensity", "density", ""],
    units: &[
        ("gcycles", (1.0, false)),
        ("mcycles", (1e3, false)),
        ("cycles", (1e9, false)),
        ("gcycles_per_mb", (1.0, true)),
        ("gcycles/mb", (1.0, true)),
        ("cycles_per_bit", (125.0, true)),
        ("cycles/bit", (125.0, true)),
    ],
};

impl<U: Copy> Quantity<U> {
    fn find(&self, header: &Header) -> Result<Option<(Column, U)>, Lack> {
        let name = |stem| self.units.iter().map(move |(unit, _)| format!("{stem}_{unit}"));
        let names: Vec<_> = self.stems.iter().flat_map(name).collect();
        let column = header.column(names.iter().map(|name| name.trim_matches('_')))?;
        Ok(column.map(|column| (column, self.unit_of(column).1)))
    }

    fn unit_of(&self, column: Column) -> (&str, U) {
        self.units[column.name % self.units.len()]
    }
}

struct Columns {
    clock: Clock,
    time: (Column, f64),
    user: Option<Column>,
    size: (Column, f64),
    work: Option<(Column, (f64, bool))>,
}

fn columns(header: &Header) -> Result<Columns, Lack> {
    let [slot, user] = [SLOT, USER].map(|names| header.column(names.iter().copied()));
    let (slot, user, work) = (slot?, user?, EFFORT.find(header)?);
    let clock = if slot.is_some() { Clock::Slots } else { Clock::Microseconds };
    let (time, size) =
        (slot.map(|column| (column, 1.0)).or(TIME.find(header)?), SIZE.find(header)?);
    let has_bare_work = work.is_none() && header.column(["work", "workload"])?.is_some();
    let reason = match (time, size) {
        (Some(time), Some(size)) if !has_bare_work => {
            return Ok(Columns { clock, time, user, size, work });
        }
        (Some(_), Some(_)) => "must give the work's unit, as in `work_gcycles` or `cycles_per_bit`",
        (Some(_), None) => {
            "must have a size with its unit: `size_mb`, `size_kb`, `size_bytes` or `size_bits`"
        }
        (None, Some(_)) => "must have `slot`, `time_s` or `time_ms`",
        (None, None) => "must have `slot` or `time_s`, and a size such as `size_mb`",
    };
    let found = usize::from(time.is_some()) + usize::from(size.is_some());
    Err(Lack { found, reason: reason.to_string() })
}

/// Microseconds since 1970, of a date that begins with its year. One without a zone is in UTC.
fn date(text: &str) -> Option<f64> {
    let text = text.replace('/', "-").replacen(' ', "T", 1);
    let zoned = text.parse::<DateTime<FixedOffset>>().map(|time| time.naive_utc());
    let time = (zoned.or_else(|_| text.parse()))
        .or_else(|_| NaiveDateTime::parse_from_str(&text, "%Y-%m-%dT%H:%M"));
    Some(time.ok()?.and_utc().timestamp_micros() as f64)
}

fn time(row: &Row<'_>, clock: Clock, (column, ticks): (Column, f64)) -> Result<u64, String> {
    let text = row.text(column);
    let time = match clock {
        Clock::Slots => row.number(column)?,
        Clock::Microseconds if text.contains([':', '/']) => date(text)
            .filter(|time| (0.0..=LATEST).contains(time))
            .ok_or_else(|| row.blame(column, "is not a time such as 2024-03-01 14:30:05"))?,
        Clock::Microseconds => (row.number(column)? * ticks).round(),
    };
    match time {
        ..0.0 => Err(row.blame(column, "is before 0")),
        LATEST.. => {
            Err(row.blame(column, "is too late; if in milliseconds, name the column `time_ms`"))
        }
        _ if time.fract() != 0.0 => Err(row.blame(column, "is not a whole slot")),
        _ => Ok(time as u64),
    }
}

/// Numbers users as they come, and at the end in the order of their ids.
#[derive(Default)]
struct Users {
    /// By the id's spelling in the file, and by its one spelling.
    spelt: HashMap<String, u32>,
    known: HashMap<String, u32>,
}

impl Users {
    fn number(&mut self, text: &str) -> Result<u32, String> {
        if let Some(&number) = self.spelt.get(text) {
            return Ok(number);
        }
        if self.spelt.len() == MOST_USERS {
            return Err(format!("is past the limit of {MOST_USERS} users"));
        }
        let next = self.known.len() as u32;
        let number = *self.known.entry(id(text)?).or_insert(next);
        self.spelt.insert(text.to_string(), number);
        Ok(number)
    }

    fn renumber(self, arrivals: &mut [Arrival]) -> Vec<String> {
        let mut users: Vec<_> = self.known.into_iter().collect();
        users.sort_by_cached_key(|(id, _)| {
            let stem = id.trim_end_matches(|c: char| c.is_ascii_digit());
            (stem.to_string(), id.len(), id.clone())
        });
        let mut places = vec![0; users.len().max(1)];
        users.iter().zip(0..).for_each(|((_, number), place)| places[*number as usize] = place);
        arrivals.iter_mut().for_each(|arrival| arrival.user = places[arrival.user as usize]);
        users.into_iter().map(|(id, _)| id).collect()
    }
}

pub fn read(text: &str) -> Result<Tasks, String> {
    let (mut sheet, Columns { clock, time: when, user, size, work }) = Sheet::open(text, columns)?;
    let numeric = [Some(when.0), Some(size.0), work.map(|(column, _)| column)];
    sheet.settle_mark(&Vec::from_iter(numeric.into_iter().flatten()), f64::MAX);
    let (mut users, mut arrivals) = (Users::default(), Vec::new());
    sheet.each_row(|row| {
        if arrivals.len() == MOST_TASKS {
            return Err(row.blame_row(format!("is past the limit of {MOST_TASKS} tasks")));
        }
        let time = time(row, clock, when)?;
        let user = user.map_or(Ok(0), |column| {
            users.number(row.text(column)).map_err(|reason| row.blame(column, reason))
        })?;
        let size_mb = row.quantity(size.0, |number| number / size.1, SIZES)?;
        let work_gcycles = work.map_or(Ok(0.0), |(column, (units, is_per_mb))| {
            let megabytes = if is_per_mb { size_mb } else { 1.0 };
            row.quantity(column, |number| number / units * megabytes, WORK)
        })?;
        arrivals.push(Arrival { time, user, size_mb, work_gcycles });
        Ok(())
    })?;
    if arrivals.is_empty() {
        return Err("has no row below its header".to_string());
    }
    let has_no_unit = clock == Clock::Microseconds && TIME.unit_of(when.0).0.is_empty();
    if has_no_unit
        && arrivals.iter().all(|arrival| SPREADSHEET_DAYS.contains(&(arrival.time / 1_000_000)))
    {
        return Err(
            "has times that may be a spreadsheet's days: format them as 2024-03-01 14:30:05, \
                    or name the column `time_s` if they are seconds"
                .to_string(),
        );
    }
    let user_ids = users.renumber(&mut arrivals);
    Ok(Tasks::new(clock, user_ids, arrivals))
}

pub fn write(tasks: &Tasks, to: &mut csv::Writer<Vec<u8>>) -> csv::Result<()> {
    let mut text = String::new();
    let has = [true, !tasks.user_ids.is_empty(), true, tasks.has_work()];
    let mut write_row = |cells: [&dyn Display; 4]| {
        for (cell, _) in cells.into_iter().zip(has).filter(|(_, is_there)| *is_there) {
            text.clear();
            write!(text, "{cell}").expect("a string takes any text");
            to.write_field(&text)?;
        }
        to.write_record(None::<&[u8]>)
    };
    let time = if tasks.clock == Clock::Slots { "slot" } else { "time_us" };
    write_row([&time, &"user", &"size_mb", &"work_gcycles"])?;
    tasks.arrivals.iter().try_for_each(|task| {
        let user = tasks.user_ids.get(task.user as usize).map_or("", String::as_str);
        write_row([&task.time, &user, &task.size_mb, &task.work_gcycles])
    })
}
