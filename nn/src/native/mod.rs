//! The default back end: fused MLP kernels on the `gemm` crate, and vectorised loops.
//!
//! Every sum here runs in an order that the data's size alone decides, so threads, vector widths
//! and cache sizes do not change a bit of any result. `torch/inference/predict.cu` repeats the
//! forward pass in the same order, and has to follow any change to it.

mod blocks;
pub(crate) mod elementary;
mod matrix;
mod network;
pub(crate) mod passes;
pub(crate) mod product;
mod recurrent;
mod row;
mod vector;

use std::ops::Range;

use rayon::prelude::*;

pub use elementary::{exp_all, tanh_all};
pub(crate) use passes::predict;
pub(crate) use recurrent::advance;
pub use vector::all_finite;
pub(crate) use vector::{add_scaled, dot};

use crate::array::Array;
use crate::backend::{Backend, Binary, Unary};
use crate::buffer::Buffer;
use crate::ensemble::TrainingState;
use matrix::Matrix;

#[derive(Clone, Copy, Debug, Default)]
pub struct Native;

impl Backend for Native {
    type Data = Matrix;
    type Indices = Vec<u32>;
    type Network = network::NativeNetwork;

    const UPLOADS_ARE_FREE: bool = true;

    fn shard_size(&self, _networks: usize) -> usize {
        1
    }

    fn network(&self, state: TrainingState) -> Self::Network {
        network::NativeNetwork::new(state)
    }

    fn join<A: Send, B: Send>(
        &self,
        first: impl FnOnce() -> A + Send,
        second: impl FnOnce() -> B + Send,
    ) -> (A, B) {
        rayon::join(first, second)
    }

    fn map<T: Send, R: Send>(&self, items: Vec<T>, job: impl Fn(T) -> R + Send + Sync) -> Vec<R> {
        items.into_par_iter().map(job).collect()
    }

    fn upload(&self, values: Vec<f32>, columns: usize) -> Array<Self> {
        Array(Matrix { values: values.into(), columns })
    }

    fn upload_indices(&self, indices: Vec<u32>) -> Vec<u32> {
        indices
    }

    fn download(data: &Matrix) -> Vec<f32> {
        data.values.to_vec()
    }

    fn zeros(&self, rows: usize, columns: usize) -> Matrix {
        Matrix { values: Buffer::zeros(rows * columns), columns }
    }

    fn overwrite(data: &mut Matrix, first_row: usize, rows: &Matrix) {
        assert_eq!(data.columns, rows.columns);
        data.values[first_row * data.columns..][..rows.values.len()].copy_from_slice(&rows.values);
    }

    fn shape(data: &Matrix) -> (usize, usize) {
        (data.row_count(), data.columns)
    }

    fn copy(data: &Matrix) -> Matrix {
        data.clone()
    }

    fn gather(data: &Matrix, indices: &Vec<u32>, part: Range<usize>) -> Matrix {
        data.gather(&indices[part])
    }

    fn rows(data: &Matrix, rows: Range<usize>) -> Matrix {
        Matrix { values: data.rows(rows).into(), columns: data.columns }
    }

    fn columns(data: &Matrix, columns: Range<usize>) -> Matrix {
        data.columns(columns)
    }

    fn expand(data: &Matrix, columns: usize) -> Matrix {
        data.expand(columns)
    }

    fn reshape(data: Matrix, columns: usize) -> Matrix {
        assert!(data.values.len().is_multiple_of(columns));
        Matrix { columns, ..data }
    }

    fn concat(parts: &[&Matrix]) -> Matrix {
        Matrix::concat(parts)
    }

    fn unary(data: Matrix, operation: Unary) -> Matrix {
        data.unary(operation)
    }

    fn binary(left: Matrix, operation: Binary, right: &Matrix) -> Matrix {
        left.binary(operation, right)
    }

    fn row_sums(data: &Matrix) -> Matrix {
        data.row_sums()
    }

    fn sum(data: &Matrix) -> Matrix {
        let total: f64 = data.values.iter().copied().map(f64::from).sum();
        Matrix { values: [total as f32][..].into(), columns: 1 }
    }
}
