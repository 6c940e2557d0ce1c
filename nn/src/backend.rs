//! What a back end implements. Algorithms use it through [`Array`] and [`crate::Ensemble`].

use std::ops::Range;

use crate::adam::AdamStep;
use crate::array::Array;
use crate::ensemble::TrainingState;
use crate::weights::Weights;

/// An operation on one array. [`Array`]'s method of the same name defines it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Unary {
    Tanh,
    Exp,
    Square,
    Sqrt,
    Affine { scale: f32, shift: f32 },
    Clamp { low: f32, high: f32 },
    LogSoftmax,
    DiscountedSums { factor: f32 },
}

/// An element-wise operation on two arrays. A comparison gives 1 where it holds and 0 elsewhere.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Binary {
    Add,
    Subtract,
    Multiply,
    Divide,
    Min,
    Max,
    LessOrEqual,
    Equal,
}

/// Operations on matrices of `f32`, wherever they live. Those without a comment are defined by
/// [`Array`]'s method of the same name.
pub trait Backend: Clone + Send + Sync + 'static {
    type Data: Send + Sync;
    type Indices: Send + Sync;
    type Network: Network<Self>;

    /// Whether an upload takes the vector as it is, and so costs nothing.
    const UPLOADS_ARE_FREE: bool;

    /// Returns how many of an ensemble's `networks` one [`Network`] should hold.
    fn shard_size(&self, networks: usize) -> usize;

    /// Loads the networks of `state`, of which there are at most [`Self::shard_size`].
    fn network(&self, state: TrainingState) -> Self::Network;

    /// Runs two independent jobs, in parallel if that pays.
    fn join<A: Send, B: Send>(
        &self,
        first: impl FnOnce() -> A + Send,
        second: impl FnOnce() -> B + Send,
    ) -> (A, B);

    /// Runs an independent job on each item, in parallel if that pays.
    fn map<T: Send, R: Send>(&self, items: Vec<T>, job: impl Fn(T) -> R + Send + Sync) -> Vec<R>;

    /// Makes an array of row-major `values`.
    fn upload(&self, values: Vec<f32>, columns: usize) -> Array<Self>;
    fn upload_indices(&self, indices: Vec<u32>) -> Self::Indices;
    fn download(data: &Self::Data) -> Vec<f32>;

    fn zeros(&self, rows: usize, columns: usize) -> Self::Data;
    /// Writes `rows` over those from `first_row` on. Only a [`crate::RowBuffer`] is written to.
    fn overwrite(data: &mut Self::Data, first_row: usize, rows: &Self::Data);

    /// Returns the number of rows and the number of columns.
    fn shape(data: &Self::Data) -> (usize, usize);
    fn copy(data: &Self::Data) -> Self::Data;
    fn gather(data: &Self::Data, indices: &Self::Indices, part: Range<usize>) -> Self::Data;
    fn rows(data: &Self::Data, rows: Range<usize>) -> Self::Data;
    fn columns(data: &Self::Data, columns: Range<usize>) -> Self::Data;
    fn expand(data: &Self::Data, columns: usize) -> Self::Data;
    fn reshape(data: Self::Data, columns: usize) -> Self::Data;
    fn concat(parts: &[&Self::Data]) -> Self::Data;

    fn unary(data: Self::Data, operation: Unary) -> Self::Data;
    /// `right` has the shape of `left`, or one column that is broadcast.
    fn binary(left: Self::Data, operation: Binary, right: &Self::Data) -> Self::Data;
    /// Returns `[rows, 1]`.
    fn row_sums(data: &Self::Data) -> Self::Data;
    /// Returns `[1, 1]`.
    fn sum(data: &Self::Data) -> Self::Data;
}

/// One of the four vectors that a network in training has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    Parameters,
    Gradient,
    FirstMoment,
    SecondMoment,
}

/// A stack of networks of one architecture, with their gradients and Adam moments. An array's rows are
/// partitioned among the networks in equal consecutive blocks.
///
/// A `grad_output` is the loss's gradient with respect to the result of the last forward pass.
pub trait Network<B: Backend>: Send + Sync {
    /// Maps `[rows, inputs]` to `[rows, width]`.
    fn predict(&self, inputs: &Array<B>) -> Array<B>;

    /// Takes a recurrent network's sequences, and returns its state after each of their steps.
    fn states(&self, inputs: &Array<B>) -> Array<B>;

    /// Does the same as [`Self::predict`], and keeps the activations for a backward pass.
    fn forward(&mut self, inputs: Array<B>) -> Array<B>;

    /// Sets the parameters' gradient.
    fn backward(&mut self, grad_output: &Array<B>);

    /// Sets the parameters' gradient on a batch of `rows` rows, for a loss that is a sum over them.
    ///
    /// A back end may cut the batch into blocks, so that each stays in the cache from its forward
    /// pass to its backward pass. `inputs_of` gives a block's inputs. `loss_fn` turns its outputs
    /// into its `grad_output` and its metrics, which are returned in the order of the blocks.
    fn differentiate<T: Send>(
        &mut self,
        rows: usize,
        inputs_of: impl Fn(Range<usize>) -> Array<B> + Sync,
        loss_fn: impl Fn(Range<usize>, Array<B>) -> (Array<B>, T) + Sync,
    ) -> Vec<T> {
        let (grad_output, metrics) = loss_fn(0..rows, self.forward(inputs_of(0..rows)));
        self.backward(&grad_output);
        vec![metrics]
    }

    /// Returns the loss's gradient with respect to the inputs of a feed-forward network's last
    /// forward pass. It leaves the parameters' gradient alone.
    fn input_gradient(&self, grad_output: &Array<B>) -> Array<B>;

    /// Clips each network's gradient and takes one Adam step.
    fn step(&mut self, step: AdamStep);

    /// Moves the parameters toward those of `other`: `θ ← θ + τ·(θ_other − θ)`.
    fn polyak_update(&mut self, other: &Self, tau: f32);

    fn download(&self, part: Part) -> Weights;
}
