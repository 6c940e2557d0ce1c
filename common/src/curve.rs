//! Metrics over the course of training.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct LearningCurve {
    pub names: Vec<String>,
    /// For each row, this has the updates and the training episodes done by its end.
    pub marks: Vec<(u64, u64)>,
    /// The values have the shape `[marks, names]`. They are left out of JSON, since checkpoints
    /// keep them as a tensor.
    #[serde(skip)]
    pub values: Vec<f32>,
}

impl LearningCurve {
    pub fn new(names: Vec<String>) -> Self {
        Self { names, ..Self::default() }
    }

    /// Selects this curve's columns from a row with these names. A curve lacks any metric that a
    /// user's scenario has gained since the run began.
    pub fn select_columns(&self, names: &[String], row: Vec<f64>) -> Vec<f64> {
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

    /// Makes each row the mean of `updates_per_row` updates, as if they had been recorded so. That
    /// is exact for a curve that had a row for each update.
    pub fn downsample(&mut self, updates_per_row: u64) {
        let mut regrouped = Self::new(self.names.clone());
        let mut last_group = None;
        let mut count = 0;
        for (mark, values) in self.rows() {
            let values: Vec<f64> = values.iter().copied().map(f64::from).collect();
            let (updates, _) = mark;
            let group = Some(updates.saturating_sub(1) / updates_per_row);
            count = if group == last_group { count + 1 } else { 1 };
            last_group = group;
            match count {
                1 => regrouped.push(mark, &values),
                _ => regrouped.average_in(mark, &values, count),
            }
        }
        *self = regrouped;
    }

    /// Keeps the rows whose count of updates `keep` holds for.
    pub fn retain(&mut self, keep: impl Fn(u64) -> bool) {
        let rows = self.rows().filter(|&((updates, _), _)| keep(updates));
        let (marks, values): (Vec<_>, Vec<_>) = rows.unzip();
        self.values = values.concat();
        self.marks = marks;
    }

    pub fn named(&self, row: &[f32]) -> BTreeMap<String, f32> {
        self.names.iter().cloned().zip(row.iter().copied()).collect()
    }

    /// Returns the last row by metric, or an empty map if there is no row.
    pub fn last_row(&self) -> BTreeMap<String, f32> {
        self.rows().next_back().map(|(_, row)| self.named(row)).unwrap_or_default()
    }

    pub fn latest(&self, name: &str) -> Option<f64> {
        let column = self.names.iter().position(|own| own == name)?;
        let (_, last_row) = self.rows().next_back()?;
        Some(last_row[column].into())
    }

    pub fn rows(&self) -> impl DoubleEndedIterator<Item = ((u64, u64), &[f32])> {
        self.marks.iter().copied().zip(self.values.chunks_exact(self.names.len().max(1)))
    }
}
