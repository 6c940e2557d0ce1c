//! The numbers that the textbook losses are written in, and the two ways to differentiate them.

use std::ops::{Add, Div, Mul, Sub};

pub trait Scalar:
    Clone
    + From<f64>
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
{
    fn value(&self) -> f64;
    fn exp(self) -> Self;
    fn ln(self) -> Self;
    fn tanh(self) -> Self;

    /// Returns the gradient of `loss` at `point`.
    fn gradient(point: &[f64], loss: impl Fn(&[Self]) -> Self) -> Vec<f64>;

    fn square(self) -> Self {
        self.clone() * self
    }

    fn smaller(self, other: Self) -> Self {
        if other.value() < self.value() { other } else { self }
    }

    fn larger(self, other: Self) -> Self {
        if other.value() > self.value() { other } else { self }
    }

    fn clipped(self, low: f64, high: f64) -> Self {
        self.larger(low.into()).smaller(high.into())
    }
}

pub fn sum<S: Scalar>(terms: impl IntoIterator<Item = S>) -> S {
    terms.into_iter().fold(0.0.into(), Add::add)
}

/// The mean of nothing is 0.
pub fn mean<S: Scalar>(terms: impl IntoIterator<Item = S>) -> S {
    let terms: Vec<_> = terms.into_iter().collect();
    let count = terms.len().max(1) as f64;
    sum(terms) / count.into()
}

/// Double precision, differentiated by central differences.
impl Scalar for f64 {
    fn value(&self) -> f64 {
        *self
    }

    fn exp(self) -> Self {
        libm::exp(self)
    }

    fn ln(self) -> Self {
        libm::log(self)
    }

    fn tanh(self) -> Self {
        libm::tanh(self)
    }

    fn gradient(point: &[f64], loss: impl Fn(&[Self]) -> Self) -> Vec<f64> {
        const STEP: f64 = 1e-7;
        let loss_at = |index: usize, shift: f64| {
            let mut moved = point.to_vec();
            moved[index] += shift;
            loss(&moved)
        };
        (0..point.len()).map(|it| (loss_at(it, STEP) - loss_at(it, -STEP)) / (2.0 * STEP)).collect()
    }
}
