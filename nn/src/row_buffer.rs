//! Rows that stay on a device and are overwritten in place, as a replay buffer's are.

use crate::array::Array;
use crate::backend::Backend;

/// Unlike an [`Array`] it is written to, so it hands out only copies of its rows.
pub struct RowBuffer<B: Backend>(B::Data);

impl<B: Backend> RowBuffer<B> {
    pub fn zeros(backend: &B, rows: usize, columns: usize) -> Self {
        Self(backend.zeros(rows, columns))
    }

    /// Overwrites the rows from `first_row` on.
    pub fn write(&mut self, first_row: usize, rows: &Array<B>) {
        B::overwrite(&mut self.0, first_row, &rows.0);
    }

    pub fn gather(&self, backend: &B, indices: Vec<u32>) -> Array<B> {
        let count = indices.len();
        Array(B::gather(&self.0, &backend.upload_indices(indices), 0..count))
    }
}
