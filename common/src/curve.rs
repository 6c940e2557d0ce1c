//! Figures over the course of training.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Curve {
    pub names: Vec<String>,
    /// For each row, the updates and the training episodes done by its end.
    pub marks: Vec<(u64, u64)>,
    /// `[marks, names]`. Left out of JSON, since checkpoints keep it as a tensor.
    #[serde(skip)]
    pub values: Vec<f32>,
}

impl Curve {
    pub fn new(names: Vec<String>) -> Self {
        Self { names, ..Self::default() }
    }

    /// This curve's columns of a row with these names. A curve that an earlier build began may
    /// lack figures that have been added since.
    pub fn columns_of(&self, names: &[String], row: Vec<f64>) -> Vec<f64> {
        if self.names.len() == names.len() {
            return row;
        }
        let kept = names.iter().zip(row).filter(|(name, _)| self.names.contains(name));
        kept.map(|(_, value)| value).collect()
    }

    pub fn push(&mut self, mark: (u64, u64), values: &[f64]) {
        assert_eq!(values.len(), self.names.len());
        self.marks.push(mark);
        self.values.extend(values.iter().map(|&value| value as f32));
    }

    /// Folds `values` into the last row, which is then the mean of `count` sets of them.
    pub fn average_in(&mut self, mark: (u64, u64), values: &[f64], count: u64) {
        let last = self.marks.len() - 1;
        self.marks[last] = mark;
        for (mean, &value) in self.values[last * self.names.len()..].iter_mut().zip(values) {
            *mean += (value as f32 - *mean) / count as f32;
        }
    }

    pub fn latest(&self, name: &str) -> Option<f64> {
        let column = self.names.iter().position(|own| own == name)?;
        Some(self.rows().next_back()?.1[column].into())
    }

    pub fn rows(&self) -> impl DoubleEndedIterator<Item = ((u64, u64), &[f32])> {
        self.marks.iter().copied().zip(self.values.chunks_exact(self.names.len().max(1)))
    }
}
