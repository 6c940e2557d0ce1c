//! Reading a run's tables for a report, and writing the report's files.

use brink_common::RunId;

use crate::attempt::attempt_path;
use crate::{RunIndex, Store, StoreError};

/// A run counts as having no table if this many of its latest attempts have left none.
const MAX_ATTEMPTS_SEARCHED: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RunTable {
    Training,
    Periodic,
    Evaluation,
    /// The distribution of the latencies of the final evaluation's tasks.
    Latency,
}

impl RunTable {
    pub(crate) const fn file(self) -> &'static str {
        match self {
            Self::Training => "curve.csv",
            Self::Periodic => "periodic.csv",
            Self::Evaluation => "evaluation.csv",
            Self::Latency => "latency.csv",
        }
    }
}

impl RunIndex<'_> {
    /// Calls `on_row` with the numbers under `columns`, for each row of the run's latest such
    /// table. A run that has not written it yet has no rows.
    pub fn read_table(
        &self,
        id: &RunId,
        table: RunTable,
        columns: &[&str],
        mut on_row: impl FnMut(&[f64]),
    ) -> Result<(), StoreError> {
        for fence in self.fences(id).rev().take(MAX_ATTEMPTS_SEARCHED) {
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
    let index_of =
        |name: &&str| header.iter().position(|column| column == *name).ok_or(format!("no {name}"));
    let column_indices: Vec<usize> = columns.iter().map(index_of).collect::<Result<_, _>>()?;
    let mut record = csv::StringRecord::new();
    let mut row = vec![0.0; column_indices.len()];
    while reader.read_record(&mut record)? {
        for (number, &index) in row.iter_mut().zip(&column_indices) {
            *number = record[index].parse()?;
        }
        on_row(&row);
    }
    Ok(())
}

impl Store {
    /// Writes a derived file unless it already has these bytes. It can be made again, so it is
    /// written without `fsync`.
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
