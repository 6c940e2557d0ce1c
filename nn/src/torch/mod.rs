//! The libtorch back end, for the CPU or a CUDA GPU. It does not use libtorch's autograd, which
//! stays an independent check. A whole stack of networks is one batched product.
//!
//! Nothing here waits for a GPU except downloads.

mod context;
mod inference;
mod network;
mod recurrent;
mod shared;
mod stream;

use std::ops::Range;
use std::sync::{Mutex, MutexGuard, PoisonError};

use tch::kind::Element;
use tch::{Device, Kind, Tensor};

use crate::array::Array;
use crate::backend::{Backend, Binary, Unary};
use crate::ensemble::TrainingState;
use crate::native::Native;
pub use context::Precision;
pub(crate) use inference::GpuWeights;
use shared::Shared;
pub use stream::{Stream, Transfers};

/// A device that has been seen to work. When libtorch fails, for want of memory above all, the
/// call panics: see [`Torch::cause_in`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Torch {
    device: Device,
    precision: Precision,
}

/// libtorch's failures are panics, and they leave nothing half changed behind these locks.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn slice(tensor: &Tensor, dimension: i64, range: Range<usize>) -> Tensor {
    tensor.narrow(dimension, range.start as i64, range.len() as i64)
}

impl Torch {
    fn matrix(self, values: &[f32], columns: usize) -> Tensor {
        let shape = [values.len() / columns, columns].map(|size| size as i64);
        self.send(values).view(shape)
    }

    /// A copy from ordinary memory would wait for all that the GPU has queued, so the numbers go by
    /// way of pinned memory, which libtorch holds on to until they have arrived.
    fn send<T: Element>(self, values: &[T]) -> Tensor {
        Stream::count(|transfers| {
            transfers.uploads += 1;
            transfers.uploaded_numbers += values.len();
        });
        if !self.is_cuda() {
            return Tensor::from_slice(values);
        }
        let length = [values.len() as i64];
        #[allow(unsafe_code)]
        // SAFETY: the tensor covers exactly `values`, is only read, and is dropped before they are.
        let borrowed = unsafe {
            Tensor::from_blob(values.as_ptr().cast(), &length, &[1], T::KIND, Device::Cpu)
        };
        // `pin_memory` does the same, but warns of the device that `tch` always passes to it.
        let pinned = borrowed.internal_pin_memory(self.device);
        let non_blocking = true;
        let copy = false;
        pinned.to_device_(self.device, T::KIND, non_blocking, copy)
    }
}

/// An array's tensor is never written to again, so copies and slices of it are free views.
impl Backend for Torch {
    type Data = Shared;
    type Indices = Shared;
    type Network = network::BatchedNetworks;

    const UPLOADS_ARE_FREE: bool = false;

    fn shard_size(&self, networks: usize) -> usize {
        networks
    }

    fn network(&self, state: TrainingState) -> Self::Network {
        network::BatchedNetworks::new(*self, &state)
    }

    /// On a GPU both jobs feed the caller's stream, and their work on the host overlaps.
    fn join<A: Send, B: Send>(
        &self,
        first: impl FnOnce() -> A + Send,
        second: impl FnOnce() -> B + Send,
    ) -> (A, B) {
        let stream = Stream::current(*self);
        Native.join(|| stream.enter(first), || stream.enter(second))
    }

    fn map<T: Send, R: Send>(&self, items: Vec<T>, job: impl Fn(T) -> R + Send + Sync) -> Vec<R> {
        let stream = Stream::current(*self);
        Native.map(items, |item| stream.enter(|| job(item)))
    }

    fn upload(&self, values: Vec<f32>, columns: usize) -> Array<Self> {
        Array(Shared::new(self.matrix(&values, columns)))
    }

    fn upload_indices(&self, indices: Vec<u32>) -> Shared {
        // An index past 2³¹ would turn negative, which `index_select` refuses.
        Shared::new(self.send::<i32>(bytemuck::cast_slice(&indices)))
    }

    fn download(data: &Shared) -> Vec<f32> {
        Stream::count(|transfers| transfers.downloads += 1);
        let mut values = vec![0.0; data.numel()];
        data.copy_data(&mut values, data.numel());
        values
    }

    fn zeros(&self, rows: usize, columns: usize) -> Shared {
        Shared::new(Tensor::zeros([rows as i64, columns as i64], (Kind::Float, self.device)))
    }

    fn overwrite(data: &mut Shared, first_row: usize, rows: &Shared) {
        let (count, _) = Self::shape(rows);
        slice(data, 0, first_row..first_row + count).copy_(rows);
    }

    fn shape(data: &Shared) -> (usize, usize) {
        let (rows, columns) = data.size2().expect("arrays are matrices");
        (rows as usize, columns as usize)
    }

    fn copy(data: &Shared) -> Shared {
        Shared::new(data.shallow_clone())
    }

    fn gather(data: &Shared, indices: &Shared, part: Range<usize>) -> Shared {
        Shared::new(data.index_select(0, &slice(indices, 0, part)))
    }

    fn rows(data: &Shared, rows: Range<usize>) -> Shared {
        Shared::new(slice(data, 0, rows))
    }

    fn columns(data: &Shared, columns: Range<usize>) -> Shared {
        Shared::new(slice(data, 1, columns))
    }

    fn expand(data: &Shared, columns: usize) -> Shared {
        Shared::new(data.expand([-1, columns as i64], false))
    }

    fn reshape(data: Shared, columns: usize) -> Shared {
        Shared::new(data.reshape([-1, columns as i64]))
    }

    fn concat(parts: &[&Shared]) -> Shared {
        Shared::new(Tensor::cat(&parts.iter().map(|part| &***part).collect::<Vec<_>>(), 1))
    }

    fn unary(data: Shared, operation: Unary) -> Shared {
        Shared::new(match operation {
            Unary::Tanh => data.tanh(),
            Unary::Exp => data.exp(),
            Unary::Square => data.g_mul(&data),
            Unary::Sqrt => data.sqrt(),
            Unary::Affine { scale, shift: 0.0 } => data.g_mul_scalar(f64::from(scale)),
            Unary::Affine { scale: 1.0, shift } => data.g_add_scalar(f64::from(shift)),
            Unary::Affine { scale, shift } => {
                data.g_mul_scalar(f64::from(scale)).g_add_scalar_(f64::from(shift))
            }
            Unary::Clamp { low, high } => data.clamp(f64::from(low), f64::from(high)),
            Unary::LogSoftmax => data.log_softmax(1, Kind::Float),
            Unary::DiscountedSums { factor } => discounted_sums(&data, factor.into()),
        })
    }

    fn binary(left: Shared, operation: Binary, right: &Shared) -> Shared {
        Shared::new(match operation {
            Binary::Add => left.g_add(right),
            Binary::Subtract => left.g_sub(right),
            Binary::Multiply => left.g_mul(right),
            Binary::Divide => left.g_div(right),
            Binary::Min => left.minimum(right),
            Binary::Max => left.maximum(right),
            Binary::LessOrEqual => left.le_tensor(right).to_kind(Kind::Float),
            Binary::Equal => left.eq_tensor(right).to_kind(Kind::Float),
        })
    }

    fn row_sums(data: &Shared) -> Shared {
        Shared::new(data.sum_dim_intlist(1, true, Kind::Float))
    }

    fn sum(data: &Shared) -> Shared {
        Shared::new(data.sum(Kind::Float).view([1, 1]))
    }
}

/// Each round doubles the terms that every sum has, so a row of n takes log₂ n rounds, not n.
fn discounted_sums(terms: &Tensor, mut factor: f64) -> Tensor {
    let (_, length) = terms.size2().expect("arrays are matrices");
    let mut sums = terms.shallow_clone();
    let mut reach = 1;
    while reach < length {
        let later = sums.narrow(1, reach, length - reach).g_mul_scalar(factor);
        sums = sums.g_add(&later.constant_pad_nd([0, reach]));
        reach *= 2;
        factor *= factor;
    }
    sums
}
