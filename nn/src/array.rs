//! A back end's array and its arithmetic. [`crate::Var`] adds gradients to it.

use std::ops::{Add, Div, Mul, Range, Sub};

use crate::backend::{Backend, Binary, Unary};

/// A matrix of `f32`. Operations that take `self` reuse its memory. Their right-hand side may be a
/// single column, which is then broadcast.
pub struct Array<B: Backend>(pub(crate) B::Data);

impl<B: Backend> Array<B> {
    pub fn row_count(&self) -> usize {
        B::shape(&self.0).0
    }

    pub fn column_count(&self) -> usize {
        B::shape(&self.0).1
    }

    /// Returns the numbers in row-major order. On a GPU this waits for the device.
    pub fn download(&self) -> Vec<f32> {
        B::download(&self.0)
    }

    /// Returns the rows that `indices[part]` names.
    pub fn gather(&self, indices: &B::Indices, part: Range<usize>) -> Self {
        Self(B::gather(&self.0, indices, part))
    }

    pub fn rows(&self, rows: Range<usize>) -> Self {
        Self(B::rows(&self.0, rows))
    }

    pub fn columns(&self, columns: Range<usize>) -> Self {
        Self(B::columns(&self.0, columns))
    }

    /// Repeats a single column.
    pub fn expand(&self, columns: usize) -> Self {
        Self(B::expand(&self.0, columns))
    }

    /// Returns the same numbers in rows of another length.
    pub fn reshape(self, columns: usize) -> Self {
        Self(B::reshape(self.0, columns))
    }

    /// Joins arrays with the same number of rows from left to right.
    pub fn concat<'a>(parts: impl IntoIterator<Item = &'a Self>) -> Self {
        Self(B::concat(&parts.into_iter().map(|part| &part.0).collect::<Vec<_>>()))
    }

    /// Joins arrays with the same number of columns from top to bottom.
    pub fn concat_rows(mut parts: Vec<Self>) -> Self {
        if parts.len() == 1 {
            return parts.remove(0);
        }
        let columns = parts[0].column_count();
        let flatten = |part: Self| {
            let numbers = part.row_count() * columns;
            part.reshape(numbers)
        };
        let flattened: Vec<_> = parts.into_iter().map(flatten).collect();
        Self::concat(&flattened).reshape(columns)
    }

    pub fn row_sums(&self) -> Self {
        Self(B::row_sums(&self.0))
    }

    pub fn sum(&self) -> Self {
        Self(B::sum(&self.0))
    }

    pub fn tanh(self) -> Self {
        self.unary(Unary::Tanh)
    }

    pub fn exp(self) -> Self {
        self.unary(Unary::Exp)
    }

    pub fn square(self) -> Self {
        self.unary(Unary::Square)
    }

    pub fn sqrt(self) -> Self {
        self.unary(Unary::Sqrt)
    }

    /// Sums along each row from its end: `y[t] = x[t] + factor·y[t + 1]`.
    pub fn discounted_sums(self, factor: f32) -> Self {
        self.unary(Unary::DiscountedSums { factor })
    }

    /// Computes `scale·x + shift`.
    pub fn affine(self, scale: f32, shift: f32) -> Self {
        self.unary(Unary::Affine { scale, shift })
    }

    pub fn clamp(self, low: f32, high: f32) -> Self {
        self.unary(Unary::Clamp { low, high })
    }

    /// Takes the log-softmax of each row.
    pub fn log_softmax(self) -> Self {
        self.unary(Unary::LogSoftmax)
    }

    pub fn min(self, other: &Self) -> Self {
        self.binary(Binary::Min, other)
    }

    pub fn max(self, other: &Self) -> Self {
        self.binary(Binary::Max, other)
    }

    /// Gives 1 where `self ≤ other`, and 0 elsewhere.
    pub fn le(self, other: &Self) -> Self {
        self.binary(Binary::LessOrEqual, other)
    }

    /// Gives 1 where `self = other`, and 0 elsewhere.
    pub fn equal(self, other: &Self) -> Self {
        self.binary(Binary::Equal, other)
    }

    /// Gives a one-hot row at each row's largest number. Equal numbers share the 1.
    pub fn argmax_one_hot(self) -> Self {
        let column = |index| self.columns(index..index + 1);
        let others = (1..self.column_count()).map(column);
        let largest = others.fold(column(0), |largest, other| largest.max(&other));
        let is_largest = self.equal(&largest);
        let ties = is_largest.row_sums();
        is_largest / &ties
    }

    fn unary(self, operation: Unary) -> Self {
        Self(B::unary(self.0, operation))
    }

    fn binary(self, operation: Binary, other: &Self) -> Self {
        Self(B::binary(self.0, operation, &other.0))
    }
}

impl<B: Backend> Clone for Array<B> {
    fn clone(&self) -> Self {
        Self(B::copy(&self.0))
    }
}

macro_rules! operator {
    ($trait:ident, $method:ident, $operation:ident) => {
        impl<B: Backend> $trait<&Self> for Array<B> {
            type Output = Self;

            fn $method(self, other: &Self) -> Self {
                self.binary(Binary::$operation, other)
            }
        }
    };
}

operator!(Add, add, Add);
operator!(Sub, sub, Subtract);
operator!(Mul, mul, Multiply);
operator!(Div, div, Divide);

impl<B: Backend> Mul<f32> for Array<B> {
    type Output = Self;

    fn mul(self, scale: f32) -> Self {
        self.affine(scale, 0.0)
    }
}
