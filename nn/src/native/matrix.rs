//! The native array: a row-major matrix and its element-wise and row operations.

use std::ops::Range;

use rayon::prelude::*;

use super::elementary::{exp_all, tanh_all};
use super::vector::vectorised;
use crate::backend::{Binary, Unary};
use crate::buffer::Buffer;

#[derive(Clone)]
pub struct Matrix {
    pub(super) values: Buffer,
    pub(super) columns: usize,
}

/// Compiles `$body` once for each small `$width`: losses work on rows of a few numbers, where a
/// loop of unknown length costs more than the arithmetic.
macro_rules! unrolled {
    ($width:ident = $value:expr, $body:expr) => {
        unrolled!($width = $value, $body, [1, 2, 3, 4, 5, 6])
    };
    ($width:ident = $value:expr, $body:expr, [$($small:literal),+]) => {
        match $value {
            $($small => {
                let $width: usize = $small;
                $body
            })+
            $width => $body,
        }
    };
}

impl Matrix {
    pub(super) fn scratch(rows: usize, columns: usize) -> Self {
        Self { values: Buffer::scratch(rows * columns), columns }
    }

    pub(super) fn row_count(&self) -> usize {
        self.values.len() / self.columns
    }

    pub(super) fn rows(&self, rows: Range<usize>) -> &[f32] {
        &self.values[rows.start * self.columns..rows.end * self.columns]
    }

    pub(super) fn chunks(&self, rows: usize) -> rayon::slice::Chunks<'_, f32> {
        self.values.par_chunks(rows * self.columns)
    }

    pub(super) fn chunks_mut(&mut self, rows: usize) -> rayon::slice::ChunksMut<'_, f32> {
        self.values.par_chunks_mut(rows * self.columns)
    }

    pub(super) fn gather(&self, indices: &[u32]) -> Self {
        let mut result = Self::scratch(indices.len(), self.columns);
        let values = &self.values[..];
        unrolled!(
            width = self.columns,
            for (row, &index) in result.values.chunks_exact_mut(width).zip(indices) {
                row.copy_from_slice(&values[index as usize * width..][..width]);
            }
        );
        result
    }

    pub(super) fn columns(&self, columns: Range<usize>) -> Self {
        let mut result = Self::scratch(self.row_count(), columns.len());
        let rows = self.values.chunks_exact(self.columns);
        unrolled!(
            width = columns.len(),
            for (part, row) in result.values.chunks_exact_mut(width).zip(rows) {
                part.copy_from_slice(&row[columns.start..][..width]);
            }
        );
        result
    }

    pub(super) fn expand(&self, columns: usize) -> Self {
        assert_eq!(self.columns, 1);
        let mut result = Self::scratch(self.row_count(), columns);
        unrolled!(
            width = columns,
            for (row, &value) in result.values.chunks_exact_mut(width).zip(self.values.iter()) {
                row.fill(value);
            }
        );
        result
    }

    pub(super) fn concat(parts: &[&Self]) -> Self {
        let columns = parts.iter().map(|part| part.columns).sum();
        let mut result = Self::scratch(parts[0].row_count(), columns);
        let mut start = 0;
        for part in parts {
            assert_eq!(part.row_count(), result.row_count());
            let rows = result.values.chunks_exact_mut(columns);
            unrolled!(
                width = part.columns,
                for (row, values) in rows.zip(part.values.chunks_exact(width)) {
                    row[start..][..width].copy_from_slice(values);
                }
            );
            start += part.columns;
        }
        result
    }

    pub(super) fn row_sums(&self) -> Self {
        let mut result = Self::scratch(self.row_count(), 1);
        unrolled!(
            width = self.columns,
            for (sum, row) in result.values.iter_mut().zip(self.values.chunks_exact(width)) {
                *sum = row.iter().copied().map(f64::from).sum::<f64>() as f32;
            }
        );
        result
    }

    pub(super) fn unary(mut self, operation: Unary) -> Self {
        let values = &mut self.values[..];
        match operation {
            Unary::Tanh => tanh_all(values),
            Unary::Exp => exp_all(values),
            Unary::Square => map(values, |x| x * x),
            Unary::Sqrt => map(values, f32::sqrt),
            Unary::Affine { scale, shift } => map(values, move |x| x * scale + shift),
            Unary::Clamp { low, high } => map(values, move |x| x.clamp(low, high)),
            Unary::LogSoftmax => return self.log_softmax(),
            Unary::DiscountedSums { factor } => return self.discounted_sums(factor),
        }
        self
    }

    pub(super) fn binary(self, operation: Binary, right: &Self) -> Self {
        match operation {
            Binary::Add => self.zip(right, |a, b| a + b),
            Binary::Subtract => self.zip(right, |a, b| a - b),
            Binary::Multiply => self.zip(right, |a, b| a * b),
            Binary::Divide => self.zip(right, |a, b| a / b),
            // Adding 0 keeps these from compiling to masked stores, which are slow on AMD's cores.
            Binary::Min => self.zip(right, |a, b| 0.0 + if b < a { b } else { a }),
            Binary::Max => self.zip(right, |a, b| 0.0 + if b > a { b } else { a }),
            Binary::LessOrEqual => self.zip(right, |a, b| f32::from(a <= b)),
            Binary::Equal => self.zip(right, |a, b| f32::from(a == b)),
        }
    }

    fn discounted_sums(mut self, factor: f32) -> Self {
        for row in self.values.chunks_exact_mut(self.columns) {
            for index in (1..row.len()).rev() {
                row[index - 1] += factor * row[index];
            }
        }
        self
    }

    fn log_softmax(mut self) -> Self {
        unrolled!(
            width = self.columns,
            for row in self.values.chunks_exact_mut(width) {
                let largest = row.iter().fold(row[0], |a, &b| if b > a { b } else { a });
                row.iter_mut().for_each(|logit| *logit -= largest);
            }
        );
        let mut totals = self.clone().unary(Unary::Exp).row_sums();
        totals.values.iter_mut().for_each(|total| *total = libm::logf(*total));
        self.binary(Binary::Subtract, &totals)
    }

    fn zip(mut self, right: &Self, function: impl Fn(f32, f32) -> f32) -> Self {
        let left = &mut self.values[..];
        let others = &right.values[..];
        if right.columns == self.columns {
            assert_eq!(left.len(), others.len());
            vectorised!(for (value, other) in left.iter_mut().zip(others) {
                *value = function(*value, *other);
            });
        } else {
            assert!(right.columns == 1 && left.len() == others.len() * self.columns);
            unrolled!(
                width = self.columns,
                for (row, other) in left.chunks_exact_mut(width).zip(others) {
                    row.iter_mut().for_each(|value| *value = function(*value, *other));
                }
            );
        }
        self
    }
}

fn map(values: &mut [f32], function: impl Fn(f32) -> f32) {
    vectorised!(for value in values {
        *value = function(*value);
    });
}
