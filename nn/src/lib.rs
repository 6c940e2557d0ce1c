//! Dense networks and Adam behind a small back-end interface, so that each algorithm is written
//! once for the CPU and the GPU.

mod adam;
mod architecture;
mod array;
mod backend;
mod buffer;
mod ensemble;
mod init;
mod native;
mod table;
#[cfg(feature = "torch")]
mod torch;
mod weights;

pub use adam::{Adam, AdamStep};
pub use architecture::{Activation, Architecture, TensorSpec};
pub use array::Array;
pub use backend::{Backend, Binary, Network, Part, Unary};
pub use ensemble::{Ensemble, Group, Snapshot};
pub use native::{Native, all_finite, exp_all, tanh_all};
pub use table::Table;
#[cfg(feature = "torch")]
pub use torch::{Precision, Stream, Torch, Transfers};
pub use weights::Weights;
