//! Arrays, reverse-mode differentiation, dense and recurrent networks and Adam, behind a small back-end
//! interface, so that each algorithm is written once for the CPU and the GPU.

mod adam;
mod architecture;
mod array;
mod autograd;
mod backend;
mod buffer;
mod ensemble;
mod init;
mod native;
mod row_buffer;
#[cfg(feature = "torch")]
mod torch;
mod weights;

pub use adam::{Adam, AdamStep};
pub use architecture::{Activation, Architecture, GRU_SUMS, TensorSpec};
pub use array::Array;
pub use autograd::{Var, gradient};
pub use backend::{Backend, Binary, Network, Part, Unary};
pub use ensemble::{Ensemble, Shard, TrainingState};
pub use native::{Native, all_finite, exp_all, tanh_all};
pub use row_buffer::RowBuffer;
#[cfg(feature = "torch")]
pub use torch::{Precision, Stream, Torch, Transfers};
pub use weights::Weights;
