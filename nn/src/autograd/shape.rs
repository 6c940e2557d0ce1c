//! Differentiable operations that change an array's shape: sums, slices and joins.

use std::cell::Cell;
use std::ops::Range;
use std::rc::Rc;

use super::{NodeRef, Var};
use crate::array::Array;
use crate::backend::Backend;

impl<'n, B: Backend> Var<'n, B> {
    /// Returns `[rows, 1]`.
    pub fn row_sums(&self) -> Self {
        match self.value.column_count() {
            1 => self.clone(),
            columns => self.derive(self.value.row_sums(), move |gradient| gradient.expand(columns)),
        }
    }

    /// Returns `[1, 1]`, the sum of all the numbers, each times the weight of its row. With weights
    /// that add up to 1, and are 0 on padding, that is a mean over a batch.
    pub fn weighted_sum(&self, weights: &Array<B>) -> Self {
        let rows = weights.row_count();
        let weights = weights.clone();
        let row_sums = self.row_sums();
        let total = (row_sums.detach() * &weights).sum();
        row_sums
            .derive(total, move |gradient| (weights.clone().reshape(rows) * &gradient).reshape(1))
    }

    /// Returns the same numbers in rows of another length.
    pub fn reshape(&self, columns: usize) -> Self {
        let own_columns = self.value.column_count();
        self.derive(self.detach().reshape(columns), move |gradient| gradient.reshape(own_columns))
    }

    /// Cuts the columns into consecutive parts of these widths, which must cover them all.
    pub fn split(&self, widths: &[usize]) -> Vec<Self> {
        assert_eq!(widths.iter().sum::<usize>(), self.value.column_count());
        if widths.len() == 1 {
            return vec![self.clone()];
        }
        let values = consecutive(widths.iter().copied()).map(|range| self.value.columns(range));
        let values: Vec<_> = values.map(Rc::new).collect();
        let Some(parent) = self.node.clone() else {
            return values.into_iter().map(|value| Self { value, node: None }).collect();
        };

        // Each part leaves its gradient in a slot, and one shallower node joins them all at once.
        let slots: Rc<[Cell<Option<Array<B>>>]> = values.iter().map(|_| Cell::new(None)).collect();
        let filled_slots = slots.clone();
        let parts = values.clone();
        let join = NodeRef::new(parent.depth() + 1, move |_, queue| {
            let gradients = filled_slots
                .iter()
                .zip(&parts)
                .map(|(slot, part)| slot.take().unwrap_or_else(|| Array::clone(part) * 0.0));
            queue.add(&parent, Array::concat(&gradients.collect::<Vec<_>>()));
        });
        let part = |(index, value): (usize, _)| {
            let slots = slots.clone();
            let join = join.clone();
            let node = NodeRef::new(join.depth() + 1, move |gradient, queue| {
                slots[index].set(gradient);
                queue.schedule(&join);
            });
            Self { value, node: Some(node) }
        };
        values.into_iter().enumerate().map(part).collect()
    }

    /// Joins arrays with the same number of rows from left to right.
    pub fn concat(parts: &[Self]) -> Self {
        if let [only] = parts {
            return only.clone();
        }
        let value = Array::concat(parts.iter().map(Self::value));
        let ranges = consecutive(parts.iter().map(|part| part.value.column_count()));
        let parents = parts.iter().zip(ranges);
        let parents: Vec<_> =
            parents.filter_map(|(part, columns)| Some((part.node.clone()?, columns))).collect();
        let depth = parents.iter().map(|(parent, _)| parent.depth() + 1).max();
        let node = depth.map(|depth| {
            NodeRef::with_vjp(depth, move |gradient, queue| {
                for (parent, columns) in &parents {
                    queue.add(parent, gradient.columns(columns.clone()));
                }
            })
        });
        Self { value: value.into(), node }
    }

    /// Returns an array with a row for each of `sources`: the row of that index, or zeros for
    /// `None`. No row may be named twice, so that the gradient needs no sum in an open order.
    pub fn gather_distinct(&self, backend: &B, sources: &[Option<u32>]) -> Self {
        let value = gather_or_zeros(backend, &self.value, sources);
        if !self.requires_grad() {
            return value.into();
        }
        let mut destinations = vec![None; self.value.row_count()];
        for (&source, destination) in sources.iter().zip(0..) {
            let earlier = source.and_then(|row| destinations[row as usize].replace(destination));
            assert!(earlier.is_none(), "a row is named twice");
        }
        let backend = backend.clone();
        self.derive(value, move |gradient| gather_or_zeros(&backend, &gradient, &destinations))
    }
}

fn gather_or_zeros<B: Backend>(backend: &B, array: &Array<B>, rows: &[Option<u32>]) -> Array<B> {
    let indices = backend.upload_indices(rows.iter().map(|row| row.unwrap_or(0)).collect());
    let is_present = rows.iter().map(|row| f32::from(row.is_some())).collect();
    array.gather(&indices, 0..rows.len()) * &backend.upload(is_present, 1)
}

fn consecutive(widths: impl Iterator<Item = usize>) -> impl Iterator<Item = Range<usize>> {
    widths.scan(0, |end, width| {
        *end += width;
        Some(*end - width..*end)
    })
}
