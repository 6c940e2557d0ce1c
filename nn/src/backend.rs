//! What a back end implements. Algorithms use it through [`Array`] and [`crate::Ensemble`].

use std::ops::Range;

use crate::adam::AdamStep;
use crate::array::Array;
use crate::ensemble::Snapshot;
use crate::weights::Weights;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Unary {
    Tanh,
    Exp,
    Square,
    Sqrt,
    /// `scale·x + shift`
    Affine {
        scale: f32,
        shift: f32,
    },
    Clamp {
        low: f32,
        high: f32,
    },
    /// Of each row.
    LogSoftmax,
    /// Along each row, from its end: `y[t] = x[t] + factor·y[t + 1]`.
    DiscountedSums {
        factor: f32,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Binary {
    Add,
    Subtract,
    Multiply,
    Divide,
    Min,
    Max,
    /// 1 where it holds, else 0.
    AtMost,
}

/// Operations on two-dimensional arrays of `f32`, wherever they live.
pub trait Backend: Clone + Send + Sync + 'static {
    type Data: Send + Sync;
    type Indices: Send + Sync;
    type Network: Network<Self>;

    /// Whether an upload takes the vector as it is, and so costs nothing.
    const UPLOADS_ARE_FREE: bool;

    /// How many of `networks` equal networks one [`Network`] should hold.
    fn group_size(&self, networks: usize) -> usize;

    /// The networks of `snapshot`, of which there are at most [`Self::group_size`].
    fn network(&self, snapshot: Snapshot) -> Self::Network;

    /// Runs two independent jobs, side by side if that pays.
    fn join<A: Send, B: Send>(
        &self,
        first: impl FnOnce() -> A + Send,
        second: impl FnOnce() -> B + Send,
    ) -> (A, B);

    /// Runs an independent job on each item, side by side if that pays.
    fn map<T: Send, R: Send>(&self, items: Vec<T>, job: impl Fn(T) -> R + Send + Sync) -> Vec<R>;

    /// `values` is row-major.
    fn upload(&self, values: Vec<f32>, columns: usize) -> Array<Self>;
    fn upload_indices(&self, indices: Vec<u32>) -> Self::Indices;
    fn download(data: &Self::Data) -> Vec<f32>;

    fn zeros(&self, rows: usize, columns: usize) -> Self::Data;
    /// Writes `rows` over those from `first_row` on. Only a [`crate::Table`] is written to.
    fn overwrite(data: &mut Self::Data, first_row: usize, rows: &Self::Data);

    /// Rows and columns.
    fn shape(data: &Self::Data) -> (usize, usize);
    fn copy(data: &Self::Data) -> Self::Data;
    /// The rows of `data` that `indices[part]` names.
    fn gather(data: &Self::Data, indices: &Self::Indices, part: Range<usize>) -> Self::Data;
    fn rows(data: &Self::Data, rows: Range<usize>) -> Self::Data;
    fn columns(data: &Self::Data, columns: Range<usize>) -> Self::Data;
    /// The same numbers in rows of another length.
    fn reshape(data: Self::Data, columns: usize) -> Self::Data;
    fn side_by_side(parts: &[&Self::Data]) -> Self::Data;

    fn unary(data: Self::Data, operation: Unary) -> Self::Data;
    /// `right` has the shape of `left`, or one column that stands for all.
    fn binary(left: Self::Data, operation: Binary, right: &Self::Data) -> Self::Data;
    /// `[rows, 1]`
    fn row_sums(data: &Self::Data) -> Self::Data;
    /// `[1, 1]`
    fn sum(data: &Self::Data) -> Self::Data;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    Parameters,
    Gradient,
    FirstMoment,
    SecondMoment,
}

/// A stack of equal networks with their gradients and Adam moments. An array's rows are dealt to
/// the networks in equal consecutive blocks.
pub trait Network<B: Backend>: Send + Sync {
    /// `[rows, inputs]` to `[rows, width]`.
    fn predict(&self, inputs: &Array<B>) -> Array<B>;

    /// Like [`Self::predict`], and keeps what the next two methods need.
    fn forward(&mut self, inputs: Array<B>) -> Array<B>;

    /// Sets the parameters' gradient from the loss's gradient by the last forward result.
    fn backward(&mut self, by_outputs: &Array<B>);

    /// Sets the parameters' gradient on a batch of `rows` rows, for a loss that is a sum over them.
    /// A back end may cut the batch into parts: `inputs_of` gives a part's inputs, and `judge` the
    /// loss's gradient by its outputs, with a finding. Returns the findings in order.
    fn differentiate<T: Send>(
        &mut self,
        rows: usize,
        inputs_of: impl Fn(Range<usize>) -> Array<B> + Sync,
        judge: impl Fn(Range<usize>, Array<B>) -> (Array<B>, T) + Sync,
    ) -> Vec<T> {
        let (by_outputs, finding) = judge(0..rows, self.forward(inputs_of(0..rows)));
        self.backward(&by_outputs);
        vec![finding]
    }

    /// The loss's gradient by the last forward inputs. Leaves the parameters' gradient alone.
    fn input_gradient(&self, by_outputs: &Array<B>) -> Array<B>;

    /// Clips each network's gradient and takes one Adam step.
    fn step(&mut self, step: AdamStep);

    /// Polyak averaging: `θ ← θ + share·(θ_other − θ)`.
    fn move_toward(&mut self, other: &Self, share: f32);

    fn download(&self, part: Part) -> Weights;
}
