//! One row by a matrix, which is all that a network of one agent's own does in a rollout.
//!
//! `gemm` keeps this product's sums in memory and visits every weight. Here they stay in registers,
//! and zeros are passed over, as most of a one-hot observation is. Each sum is the same chain.

use super::vector::vectorised;

/// The number of inputs that are searched for zeros at a time.
const CHUNK: usize = 256;

/// `target = row · matrix`, where `matrix` is row-major with rows of `stride` numbers.
pub(super) fn multiply_row(target: &mut [f32], row: &[f32], matrix: &[f32], stride: usize) {
    target.fill(0.0);
    for (row, matrix) in row.chunks(CHUNK).zip(matrix.chunks(CHUNK * stride)) {
        // This has no branch, since which inputs are zero is as good as random.
        let mut nonzero = [0u8; CHUNK];
        let mut count = 0;
        for (index, &value) in row.iter().enumerate() {
            nonzero[count % CHUNK] = index as u8;
            count += usize::from(value != 0.0);
        }
        let terms = Terms { row, nonzero: &nonzero[..count], matrix, stride };
        let target = &mut *target;
        vectorised!({
            let done = terms.add::<64>(target, 0);
            let done = terms.add::<16>(target, done);
            terms.add::<1>(target, done);
        });
    }
}

#[derive(Clone, Copy)]
struct Terms<'a> {
    row: &'a [f32],
    nonzero: &'a [u8],
    matrix: &'a [f32],
    stride: usize,
}

impl Terms<'_> {
    /// Adds to as many whole strips of `WIDTH` sums as follow `first`, and returns where they end.
    #[inline(always)]
    fn add<const WIDTH: usize>(self, target: &mut [f32], mut first: usize) -> usize {
        for strip in target[first..].as_chunks_mut::<WIDTH>().0 {
            let mut sums = *strip;
            for &index in self.nonzero {
                let value = self.row[usize::from(index)];
                let start = usize::from(index) * self.stride;
                for (sum, weight) in sums.iter_mut().zip(&self.matrix[start + first..][..WIDTH]) {
                    *sum = value.mul_add(*weight, *sum);
                }
            }
            *strip = sums;
            first += WIDTH;
        }
        first
    }
}
