//! What a report reads of a run's tables, and the files that it writes.

use brink_common::RunId;

use crate::attempt::attempt_path;
use crate::{Store, StoreError, Survey};

/// Attempts in a row that may have left no curve before a run counts as having none.
const MOST_ATTEMPTS_SEARCHED: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RunTable {
    Training,
    Periodic,
    Evaluation,
}

impl RunTable {
    pub(crate) const fn file(self) -> &'static str {
        ["curve.csv", "periodic.csv", "evaluation.csv"][self as usize]
    }
}

impl Survey<'_> {
    /// Calls `on_row` with the numbers under `columns`, for each row of the run's latest such
    /// table. A run that has not written it yet has no rows.
    pub fn read_table(
        &self,
        (id, table): (&RunId, RunTable),
        columns: &[&str],
        mut on_row: impl FnMut(&[f64]),
    ) -> Result<(), StoreError> {
        for fence in self.fences(id).rev().take(MOST_ATTEMPTS_SEARCHED) {
            let path = attempt_path(id, fence, table.file());
            if let Some(bytes) = self.store.get(&path)? {
                let damaged = |why| StoreError::Damaged(format!("{path} is damaged ({why})"));
                return read_columns(&bytes, columns, &mut on_row).map_err(damaged);
            }
        }
        Ok(())
    }
}

fn read_columns(
    bytes: &[u8],
    columns: &[&str],
    on_row: &mut dyn FnMut(&[f64]),
) -> Result<(), Box<dyn std::error::Error>> {
    let mut reader = csv::Reader::from_reader(bytes);
    let header = reader.headers()?;
    let place = |name: &&str| header.iter().position(|h| h == *name).ok_or(format!("no {name}"));
    let places: Vec<usize> = columns.iter().map(place).collect::<Result<_, _>>()?;
    let (mut record, mut row) = (csv::StringRecord::new(), vec![0.0; places.len()]);
    while reader.read_record(&mut record)? {
        for (number, &place) in row.iter_mut().zip(&places) {
            *number = record[place].parse()?;
        }
        on_row(&row);
    }
    Ok(())
}

impl Store {
    /// Writes a file that can be made again, so without `fsync`, unless it is there already.
    pub fn publish(&self, path: &str, bytes: Vec<u8>) -> Result<(), StoreError> {
        match self.get(path)?.is_some_and(|stored| stored == bytes) {
            true => Ok(()),
            false => self.put_unsynced(path, bytes),
        }
    }

    pub fn unpublish(&self, path: &str) -> Result<(), StoreError> {
        self.delete(path)
    }
}
