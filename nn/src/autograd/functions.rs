//! Differentiable functions of one operand. [`Array`]'s methods of the same names define them.

use std::rc::Rc;

use super::Var;
use crate::array::Array;
use crate::backend::Backend;

impl<'n, B: Backend> Var<'n, B> {
    pub fn affine(&self, scale: f32, shift: f32) -> Self {
        let vjp = move |gradient| if scale == 1.0 { gradient } else { gradient * scale };
        self.derive(self.detach().affine(scale, shift), vjp)
    }

    pub fn square(&self) -> Self {
        let x = self.value.clone();
        self.derive(self.detach().square(), move |gradient| gradient * &*x * 2.0)
    }

    pub fn sqrt(&self) -> Self {
        self.derive_from_result(Array::sqrt, |gradient, y| gradient / y * 0.5)
    }

    pub fn exp(&self) -> Self {
        self.derive_from_result(Array::exp, |gradient, y| gradient * y)
    }

    pub fn tanh(&self) -> Self {
        self.derive_from_result(Array::tanh, |gradient, y| {
            gradient * &y.clone().square().affine(-1.0, 1.0)
        })
    }

    pub fn log_softmax(&self) -> Self {
        self.derive_from_result(Array::log_softmax, |gradient, log_probs| {
            let total = gradient.row_sums();
            gradient - &(log_probs.clone().exp() * &total)
        })
    }

    /// The gradient passes where the value is within the bounds, the bounds included.
    pub fn clamp(&self, low: f32, high: f32) -> Self {
        let x = self.value.clone();
        self.derive_from_result(
            |x| x.clamp(low, high),
            move |gradient, y| gradient * &y.clone().equal(&x),
        )
    }

    /// Takes the absolute value. At 0 the slope is 1.
    pub fn abs(&self) -> Self {
        let x = self.value.clone();
        self.derive_from_result(
            |x| (x.clone() * -1.0).max(&x),
            move |gradient, y| gradient * &y.clone().equal(&x).affine(2.0, -1.0),
        )
    }

    /// Computes x where that is positive, and eˣ − 1 elsewhere.
    pub fn elu(&self) -> Self {
        self.derive_from_result(
            |x| x.clone().clamp(f32::MIN, 0.0).exp().affine(1.0, -1.0).max(&x),
            |gradient, y| gradient * &y.clone().clamp(f32::MIN, 0.0).affine(1.0, 1.0),
        )
    }

    /// Has the given value, and the gradient of `self`. This is the straight-through estimator
    /// (Bengio et al. 2013).
    pub fn straight_through(&self, value: Array<B>) -> Self {
        self.derive(value, |same| same)
    }

    /// Records a function whose VJP is written in terms of its result.
    fn derive_from_result(
        &self,
        function: impl FnOnce(Array<B>) -> Array<B>,
        vjp: impl Fn(Array<B>, &Array<B>) -> Array<B> + 'n,
    ) -> Self {
        let result = Rc::new(function(self.detach()));
        self.derive(result.clone(), move |gradient| vjp(gradient, &result))
    }
}
