//! A back end's array, with the arithmetic that losses are written in.

use std::ops::{Add, Div, Mul, Range, Sub};

use crate::backend::{Backend, Binary, Unary};

/// Rows by columns of `f32`. Operations that take `self` reuse its memory; their right-hand side
/// may be a single column, which then stands for all.
pub struct Array<B: Backend>(pub(crate) B::Data);

impl<B: Backend> Array<B> {
    pub fn row_count(&self) -> usize {
        B::shape(&self.0).0
    }

    pub fn column_count(&self) -> usize {
        B::shape(&self.0).1
    }

    /// Row-major. On a GPU this waits for the device.
    pub fn download(&self) -> Vec<f32> {
        B::download(&self.0)
    }

    /// The rows that `indices[part]` names.
    pub fn gather(&self, indices: &B::Indices, part: Range<usize>) -> Self {
        Self(B::gather(&self.0, indices, part))
    }

    pub fn rows(&self, rows: Range<usize>) -> Self {
        Self(B::rows(&self.0, rows))
    }

    pub fn columns(&self, columns: Range<usize>) -> Self {
        Self(B::columns(&self.0, columns))
    }

    /// The same numbers in rows of another length.
    pub fn reshape(self, columns: usize) -> Self {
        Self(B::reshape(self.0, columns))
    }

    pub fn side_by_side<'a>(parts: impl IntoIterator<Item = &'a Self>) -> Self {
        Self(B::side_by_side(&parts.into_iter().map(|part| &part.0).collect::<Vec<_>>()))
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

    /// Along each row, from its end: `y[t] = x[t] + factor·y[t + 1]`.
    pub fn discounted_sums(self, factor: f32) -> Self {
        self.unary(Unary::DiscountedSums { factor })
    }

    /// `scale·x + shift`
    pub fn affine(self, scale: f32, shift: f32) -> Self {
        self.unary(Unary::Affine { scale, shift })
    }

    pub fn clamp(self, low: f32, high: f32) -> Self {
        self.unary(Unary::Clamp { low, high })
    }

    /// Of each row.
    pub fn log_softmax(self) -> Self {
        self.unary(Unary::LogSoftmax)
    }

    pub fn min(self, other: &Self) -> Self {
        self.binary(Binary::Min, other)
    }

    pub fn max(self, other: &Self) -> Self {
        self.binary(Binary::Max, other)
    }

    /// 1 where `self ≤ other`, else 0.
    pub fn at_most(self, other: &Self) -> Self {
        self.binary(Binary::AtMost, other)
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
