//! Matrix products whose bits do not depend on the CPU.
//!
//! `gemm` sums each element as one chain of multiply-adds, the same at any vector width,
//! except in two cases that this module keeps from it: sums longer than [`DEPTH`], which it cuts to
//! fit the cache, and small products of rows by rows, which it sums across a vector register.

use pulp::{Simd, WithSimd};
use wide::f32x4;

use super::row::multiply_row;
use super::vector::dot_in_lanes;
use crate::buffer::Buffer;

pub(crate) const DEPTH: usize = 512;
/// `gemm` sums across a register up to this many results.
const FEW_RESULTS: usize = 256;
/// With a side this short, dot products beat transposing the other operand.
const THIN: usize = 8;

/// A borrowed matrix with any strides.
#[derive(Clone, Copy)]
pub(super) struct Operand<'a> {
    values: &'a [f32],
    rows: usize,
    columns: usize,
    row_stride: usize,
    column_stride: usize,
}

impl<'a> Operand<'a> {
    /// Row-major.
    pub fn new(values: &'a [f32], columns: usize) -> Self {
        let rows = values.len() / columns;
        Self { values, rows, columns, row_stride: columns, column_stride: 1 }
    }

    pub fn first_columns(self, columns: usize) -> Self {
        assert!(columns <= self.columns);
        Self { columns, ..self }
    }

    pub fn transposed(self) -> Self {
        let Self { values, rows, columns, row_stride, column_stride } = self;
        Self {
            values,
            rows: columns,
            columns: rows,
            row_stride: column_stride,
            column_stride: row_stride,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Write {
    Set,
    Add,
}

/// Whether a product of rows by rows, with a result of this shape, is taken as dot products.
pub(crate) fn sums_in_lanes(rows: usize, columns: usize) -> bool {
    rows.min(columns) <= THIN || rows * columns <= FEW_RESULTS
}

/// Writes `a · b` to the first columns of `target`'s rows, of which there is at least one.
pub(super) fn multiply(target: &mut [f32], write: Write, a: Operand<'_>, b: Operand<'_>) {
    let rows = a.rows;
    let depth = a.columns;
    let columns = b.columns;
    let stride = target.len() / rows;
    assert!(depth == b.rows && depth > 0 && columns <= stride);
    let rows_by_rows = a.column_stride == 1 && b.row_stride == 1;
    if rows_by_rows && sums_in_lanes(rows, columns) {
        return pulp::Arch::new().dispatch(Dots { target, write, a, b });
    }
    if b.column_stride != 1 {
        // `gemm` would do this too, but one number at a time.
        let row_major = transpose(b.values, b.column_stride);
        return multiply(target, write, a, Operand::new(&row_major, columns));
    }
    if rows == 1 && write == Write::Set && a.column_stride == 1 && depth > 2 {
        return multiply_row(&mut target[..columns], &a.values[..depth], b.values, b.row_stride);
    }
    for start in (0..depth).step_by(DEPTH) {
        let a_part = &a.values[start * a.column_stride..];
        let b_part = &b.values[start * b.row_stride..];
        #[allow(unsafe_code)]
        // SAFETY: an `Operand`'s rows and columns lie within its slice by construction, the
        // assertion above fits the product in `target`, and a `&mut` cannot overlap the operands.
        unsafe {
            gemm::gemm(
                rows,
                columns,
                DEPTH.min(depth - start),
                target.as_mut_ptr(),
                1,
                stride as isize,
                write == Write::Add || start > 0,
                a_part.as_ptr(),
                a.column_stride as isize,
                a.row_stride as isize,
                b_part.as_ptr(),
                b.column_stride as isize,
                b.row_stride as isize,
                1.0,
                1.0,
                false,
                false,
                false,
                gemm::Parallelism::None,
            );
        }
    }
}

pub(super) fn transpose(values: &[f32], columns: usize) -> Buffer {
    // Sixteen rows at a time, so that each cache line is read and written whole.
    const BAND: usize = 16;
    let rows = values.len() / columns;
    let mut result = Buffer::scratch(values.len());
    let tiled_rows = rows / BAND * BAND;
    let tiled_columns = columns / 4 * 4;
    let out = &mut result[..];
    for (band, lines) in values.chunks_exact(BAND * columns).enumerate() {
        let lines: [&[[f32; 4]]; BAND] =
            std::array::from_fn(|line| &lines[line * columns..].as_chunks().0[..columns / 4]);
        for (tile, strip) in (0..columns / 4).zip(out.chunks_exact_mut(4 * rows)) {
            let mut turned = [[f32x4::ZERO; 4]; 4];
            for (part, turned) in turned.iter_mut().enumerate() {
                let load = |line: usize| f32x4::from_array(lines[4 * part + line][tile]);
                *turned = f32x4::transpose([load(0), load(1), load(2), load(3)]);
            }
            for line in 0..4 {
                let whole = [turned[0][line], turned[1][line], turned[2][line], turned[3][line]];
                strip[line * rows + band * BAND..][..BAND]
                    .copy_from_slice(bytemuck::cast_slice(&whole));
            }
        }
    }
    for row in 0..rows {
        for column in if row < tiled_rows { tiled_columns } else { 0 }..columns {
            out[column * rows + row] = values[row * columns + column];
        }
    }
    result
}

struct Dots<'a> {
    target: &'a mut [f32],
    write: Write,
    a: Operand<'a>,
    b: Operand<'a>,
}

impl WithSimd for Dots<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let Self { target, write, a, b } = self;
        let stride = target.len() / a.rows;
        for column in 0..b.columns {
            let right = &b.values[column * b.column_stride..][..b.rows];
            for row in 0..a.rows {
                let left = &a.values[row * a.row_stride..][..b.rows];
                let sum = dot_in_lanes::<16, S>(simd, left, right);
                let cell = &mut target[row * stride + column];
                *cell = if write == Write::Add { *cell + sum } else { sum };
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use brink_common::random::Rng;

    use super::*;

    /// The order of summation that `multiply` promises, in plain scalar code.
    fn expected(a: Operand<'_>, b: Operand<'_>, row: usize, column: usize) -> f32 {
        let left: Vec<f32> =
            (0..a.columns).map(|k| a.values[row * a.row_stride + k * a.column_stride]).collect();
        let right: Vec<f32> =
            (0..b.rows).map(|k| b.values[k * b.row_stride + column * b.column_stride]).collect();
        let few = a.rows.min(b.columns) <= THIN || a.rows * b.columns <= FEW_RESULTS;
        if few && a.column_stride == 1 && b.row_stride == 1 {
            return dot_in_lanes::<16, _>(pulp::Scalar, &left, &right);
        }
        if left.len() <= 2 {
            return left.iter().zip(&right).map(|(a, b)| a * b).sum();
        }
        let chain = |from: f32, (a, b): (&[f32], &[f32])| {
            a.iter().zip(b).fold(from, |sum, (a, b)| a.mul_add(*b, sum))
        };
        let chunks = left.chunks(DEPTH).zip(right.chunks(DEPTH));
        chunks.fold(0.0, |sum, chunk| sum + chain(0.0, chunk))
    }

    #[test]
    fn one_row_is_one_chain_however_long_and_sparse() {
        let mut rng = Rng::new(&[2]);
        for (depth, columns) in [(94, 64), (256, 83), (931, 147)] {
            let row: Vec<f32> = (0..depth).map(|_| rng.normal().max(0.0) as f32).collect();
            let matrix: Vec<f32> = (0..depth * columns).map(|_| rng.normal() as f32).collect();
            let mut product = vec![f32::NAN; columns];
            multiply(
                &mut product,
                Write::Set,
                Operand::new(&row, depth),
                Operand::new(&matrix, columns),
            );
            for (column, found) in product.into_iter().enumerate() {
                let terms = row.iter().zip(matrix[column..].iter().step_by(columns));
                assert_eq!(found, terms.fold(0.0, |sum, (a, b)| a.mul_add(*b, sum)));
            }
        }
    }

    #[test]
    fn every_shape_and_layout_sums_in_the_promised_order() {
        let mut rng = Rng::new(&[1]);
        let sides = [1, 2, 3, 5, 9, 16, 17, 63, 64, 65, 128, 190, 257];
        for case in 0..600 {
            let [rows, mut depth, columns] = [(); 3].map(|()| sides[rng.below(sides.len())]);
            if case % 10 == 0 && rows.min(columns) > 1 {
                depth = 515 + rng.below(500);
            }
            let [a, b] = [rows * depth, depth * columns]
                .map(|len| (0..len).map(|_| rng.normal() as f32).collect::<Vec<_>>());
            let layout = |values, rows, columns, transposed| match transposed {
                true => Operand::new(values, rows).transposed(),
                false => Operand::new(values, columns),
            };
            let a = layout(&a, rows, depth, case % 3 == 1);
            let b = layout(&b, depth, columns, case % 3 == 2);
            let mut product = vec![f32::NAN; rows * columns];
            multiply(&mut product, Write::Set, a, b);
            for _ in 0..40 {
                let row = rng.below(rows);
                let column = rng.below(columns);
                let found = product[row * columns + column];
                let wanted = expected(a, b, row, column);
                assert_eq!(found, wanted, "case {case}: {rows}×{depth}×{columns}");
            }
        }
    }
}
