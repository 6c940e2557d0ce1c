//! The running mean and standard deviation of each feature of a vector.

use brink_nn::{Array, Backend};

use super::inverse_std;
use crate::tensors::{ReadError, Tensors};

/// Maps a feature to `clamp((x − mean) / σ)`. One that has not varied yet, as before the first
/// update, becomes 0.
#[derive(Clone, Debug, PartialEq)]
pub struct Normalizer {
    /// These are each feature's mean, each feature's σ, and the number of rows seen. They are the
    /// whole state, in the precision of a checkpoint, so that resuming changes no bit. A variance
    /// would overflow that precision in units such as hertz cubed.
    numbers: Vec<f32>,
    scales: Vec<f32>,
}

impl Normalizer {
    /// A normalised feature is kept within this many standard deviations.
    pub const CLIP: f32 = 10.0;

    pub(crate) fn new(width: usize) -> Self {
        Self::from_numbers(vec![0.0; Self::number_count(width)])
    }

    pub(crate) fn number_count(width: usize) -> usize {
        2 * width + 1
    }

    pub(crate) fn from_numbers(numbers: Vec<f32>) -> Self {
        let (means, stds) = numbers.split_at(numbers.len() / 2);
        let scales = means.iter().zip(stds).map(|(&mean, &std)| inverse_std(mean, std)).collect();
        Self { numbers, scales }
    }

    pub(crate) fn numbers(&self) -> &[f32] {
        &self.numbers
    }

    pub fn means(&self) -> &[f32] {
        &self.numbers[..self.scales.len()]
    }

    /// Returns the factor on each centred feature.
    pub fn scales(&self) -> &[f32] {
        &self.scales
    }

    /// Normalises the first features of a row, as many as it has statistics for.
    #[inline]
    pub fn apply(&self, row: &mut [f32]) {
        for (feature, (mean, scale)) in row.iter_mut().zip(self.means().iter().zip(&self.scales)) {
            *feature = ((*feature - mean) * scale).clamp(-Self::CLIP, Self::CLIP);
        }
    }

    /// Does what [`Self::apply`] does, to rows that are on a back end already.
    pub fn apply_to<B: Backend>(&self, backend: &B, rows: Array<B>) -> Array<B> {
        let count = rows.row_count();
        let first_row = backend.upload_indices(vec![0; count]);
        let repeated =
            |row: &[f32]| backend.upload(row.to_vec(), row.len()).gather(&first_row, 0..count);
        ((rows - &repeated(self.means())) * &repeated(&self.scales)).clamp(-Self::CLIP, Self::CLIP)
    }

    /// Merges in the moments of a batch (Chan et al. 1979). It goes through the rows twice, so that
    /// a large mean costs the variance no precision.
    pub(crate) fn update<'a, I: Iterator<Item = &'a [f32]>>(&mut self, rows: impl Fn() -> I) {
        let width = self.scales.len();
        let mut count = 0.0;
        let mut means = vec![0.0; width];
        for row in rows() {
            count += 1.0;
            means.iter_mut().zip(row).for_each(|(sum, &feature)| *sum += f64::from(feature));
        }
        if count == 0.0 {
            return;
        }
        means.iter_mut().for_each(|sum| *sum /= count);
        let mut squares = vec![0.0; width];
        for row in rows() {
            for ((sum, mean), &feature) in squares.iter_mut().zip(&means).zip(row) {
                let deviation = f64::from(feature) - mean;
                *sum += deviation * deviation;
            }
        }

        let mut numbers = std::mem::take(&mut self.numbers);
        let total = f64::from(numbers[2 * width]) + count;
        let weight = count / total;
        for feature in 0..width {
            let old_mean = f64::from(numbers[feature]);
            let old_std = f64::from(numbers[width + feature]);
            let shift = means[feature] - old_mean;
            let old_part = (1.0 - weight) * (old_std * old_std + weight * shift * shift);
            numbers[feature] = (old_mean + weight * shift) as f32;
            numbers[width + feature] = (old_part + squares[feature] / total).sqrt() as f32;
        }
        numbers[2 * width] = total as f32;
        *self = Self::from_numbers(numbers);
    }

    pub(crate) fn write(&self, tensors: &mut Tensors, name: &str) {
        let mut rest = &self.numbers[..];
        for (part, length) in parts(name, self.scales.len()) {
            let values = rest.split_off(..length).expect("the parts cover the numbers");
            tensors.insert(part, vec![length], values.to_vec());
        }
    }

    /// Reads back what [`Self::write`] wrote.
    pub(crate) fn read(tensors: &Tensors, name: &str, width: usize) -> Result<Self, ReadError> {
        let mut numbers = Vec::new();
        for (part, length) in parts(name, width) {
            numbers.extend(tensors.get(&part, &[length])?);
        }
        Ok(Self::from_numbers(numbers))
    }
}

/// Returns the name and length of each tensor in a file.
fn parts(name: &str, width: usize) -> [(String, usize); 3] {
    [("mean", width), ("std", width), ("count", 1)]
        .map(|(part, length)| (format!("{name}.{part}"), length))
}

#[cfg(test)]
mod tests {
    use brink_common::random::Rng;
    use brink_nn::Native;

    use super::*;

    #[test]
    fn batches_of_any_scale_come_out_standardised_and_constants_as_zero() {
        let mut rng = Rng::new(&[1]);
        // The mean drifts, so the variance between batches counts too.
        let row = |index| {
            let x = (f64::from(index) / 100.0 + rng.normal()) as f32;
            [x, 1e30 * x, 1e-30 * x, 1e4 + x, 0.1]
        };
        let mut rows: Vec<_> = (0..900).map(row).collect();
        let mut normalizer = Normalizer::new(5);
        for batch in [&rows[..1], &rows[1..1], &rows[1..300], &rows[300..]] {
            normalizer.update(|| batch.iter().map(|row| &row[..]));
        }
        let on_backend = normalizer.apply_to(&Native, Native.upload(rows.concat(), 5));
        rows.iter_mut().for_each(|row| normalizer.apply(row));
        assert_eq!(on_backend.download(), rows.concat());
        for feature in 0..4 {
            let values = || rows.iter().map(|row| row[feature]);
            assert!(values().sum::<f32>().abs() / 900.0 < 1e-3);
            assert!((values().map(|x| x * x).sum::<f32>() / 900.0 - 1.0).abs() < 1e-3);
        }
        let mut outlier = [1e6, 0.0, 0.0, 0.0, 7.0];
        normalizer.apply(&mut outlier);
        assert_eq!([outlier[0], outlier[3], outlier[4]], [10.0, -10.0, 0.0]);
    }
}
