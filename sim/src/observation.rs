//! What agents and critics observe: the options that both scenarios offer.

use crate::choices;

choices! {
    pub enum Observation {
        Paper = "paper",
        Full = "full",
    }
}

choices! {
    pub enum CriticState {
        All = "all",
        Pooled = "pooled",
    }
}

/// Writes the mean of each column of `rows`.
pub(crate) fn mean_pool<'a>(rows: impl ExactSizeIterator<Item = &'a [f32]>, means: &mut [f32]) {
    let count = rows.len() as f32;
    means.fill(0.0);
    rows.for_each(|row| means.iter_mut().zip(row).for_each(|(sum, value)| *sum += value));
    means.iter_mut().for_each(|sum| *sum /= count);
}
