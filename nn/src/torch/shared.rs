//! A tensor that threads may read at once.

use std::ops::{Deref, DerefMut};

use tch::Tensor;

pub struct Shared(Tensor);

// SAFETY: libtorch counts references atomically and lets threads read a tensor at once. `tch` leaves
// `Sync` out because a view made through `&Tensor` can be written to. This module writes only to
// tensors that it has just made, and to a network's or a table's own through `&mut` of it.
#[allow(unsafe_code)]
unsafe impl Sync for Shared {}

impl Shared {
    pub(super) fn new(tensor: Tensor) -> Self {
        Self(tensor)
    }
}

impl Deref for Shared {
    type Target = Tensor;

    fn deref(&self) -> &Tensor {
        &self.0
    }
}

impl DerefMut for Shared {
    fn deref_mut(&mut self) -> &mut Tensor {
        &mut self.0
    }
}
