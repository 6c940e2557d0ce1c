//! Differentiable operations of two operands. The right one is a [`Var`], an [`Array`] or a
//! reference to either, and may be a single column that is broadcast.

use std::ops::{Add, Div, Mul, Neg, Sub};

use super::{NodeRef, Var};
use crate::array::Array;
use crate::backend::Backend;

impl<'n, B: Backend> Var<'n, B> {
    /// Takes the smaller number. At a tie the gradient goes to `self`.
    pub fn min(&self, other: impl Into<Self>) -> Self {
        let other = other.into();
        self.selection(self.detach().min(other.value()), other)
    }

    /// Takes the larger number. At a tie the gradient goes to `self`.
    pub fn max(&self, other: impl Into<Self>) -> Self {
        let other = other.into();
        self.selection(self.detach().max(other.value()), other)
    }

    /// Records that each number of `result` was taken from `self` or from `other`.
    fn selection(&self, result: Array<B>, other: Self) -> Self {
        let is_own = self.detach().equal(&result);
        let is_other = is_own.clone().affine(-1.0, 1.0);
        let own_vjp = move |gradient| gradient * &is_own;
        let other_vjp = move |gradient| gradient * &is_other;
        Self::from_operands(result, self.node.clone(), other, own_vjp, other_vjp)
    }

    /// Records an operation of two operands. Both VJPs give an array of the result's shape.
    fn from_operands(
        value: Array<B>,
        left: Option<NodeRef<'n, B>>,
        right: Self,
        left_vjp: impl Fn(Array<B>) -> Array<B> + 'n,
        right_vjp: impl Fn(Array<B>) -> Array<B> + 'n,
    ) -> Self {
        let Some(right_node) = right.node else { return Self::from_parent(value, left, left_vjp) };
        let is_broadcast = right.value.column_count() < value.column_count();
        let right_vjp = move |gradient| match is_broadcast {
            true => right_vjp(gradient).row_sums(),
            false => right_vjp(gradient),
        };
        let Some(left) = left else { return Self::from_parent(value, Some(right_node), right_vjp) };
        let depth = 1 + left.depth().max(right_node.depth());
        let node = NodeRef::with_vjp(depth, move |gradient, queue| {
            queue.add(&left, left_vjp(gradient.clone()));
            queue.add(&right_node, right_vjp(gradient));
        });
        Self { value: value.into(), node: Some(node) }
    }
}

impl<'n, B: Backend, R: Into<Var<'n, B>>> Add<R> for Var<'n, B> {
    type Output = Self;

    fn add(self, right: R) -> Self {
        let right = right.into();
        let (left, node) = self.into_parts();
        Self::from_operands(left + right.value(), node, right, |same| same, |same| same)
    }
}

impl<'n, B: Backend, R: Into<Var<'n, B>>> Sub<R> for Var<'n, B> {
    type Output = Self;

    #[expect(clippy::suspicious_arithmetic_impl, reason = "the products are in the gradient")]
    fn sub(self, right: R) -> Self {
        let right = right.into();
        let (left, node) = self.into_parts();
        Self::from_operands(left - right.value(), node, right, |same| same, |same| same * -1.0)
    }
}

impl<'n, B: Backend, R: Into<Var<'n, B>>> Mul<R> for Var<'n, B> {
    type Output = Self;

    fn mul(self, right: R) -> Self {
        let right = right.into();
        // Only the right operand's gradient needs the left, whose memory is otherwise reused.
        let saved_left = right.requires_grad().then(|| self.value.clone());
        let saved_right = right.value.clone();
        let (left, node) = self.into_parts();
        let left_vjp = move |gradient| gradient * &*saved_right;
        let right_vjp = move |gradient| gradient * saved_left.as_deref().expect("it was saved");
        Self::from_operands(left * right.value(), node, right, left_vjp, right_vjp)
    }
}

impl<'n, B: Backend, R: Into<Var<'n, B>>> Div<R> for Var<'n, B> {
    type Output = Self;

    #[expect(clippy::suspicious_arithmetic_impl, reason = "the products are in the gradient")]
    fn div(self, right: R) -> Self {
        let right = right.into();
        let (left, node) = self.into_parts();
        let quotient = left / right.value();
        let slope = right.requires_grad().then(|| quotient.clone() * -1.0 / right.value());
        let saved_right = right.value.clone();
        let left_vjp = move |gradient| gradient / &*saved_right;
        let right_vjp = move |gradient| gradient * slope.as_ref().expect("it was saved");
        Self::from_operands(quotient, node, right, left_vjp, right_vjp)
    }
}

macro_rules! by_reference {
    ($($trait:ident::$method:ident),+) => {$(
        impl<'n, B: Backend, R: Into<Var<'n, B>>> $trait<R> for &Var<'n, B> {
            type Output = Var<'n, B>;

            fn $method(self, right: R) -> Var<'n, B> {
                self.clone().$method(right)
            }
        }
    )+};
}

by_reference!(Add::add, Sub::sub, Mul::mul, Div::div);

impl<'n, B: Backend> Mul<Var<'n, B>> for f32 {
    type Output = Var<'n, B>;

    fn mul(self, var: Var<'n, B>) -> Var<'n, B> {
        let (value, node) = var.into_parts();
        Var::from_parent(value * self, node, move |gradient| gradient * self)
    }
}

impl<B: Backend> Neg for Var<'_, B> {
    type Output = Self;

    fn neg(self) -> Self {
        -1.0 * self
    }
}
