//! A stack of networks in training. Tensors here have the network as their first dimension.

use tch::{Kind, Tensor};

use super::context::configure_thread;
use super::{Shared, Torch, slice};
use crate::adam::AdamStep;
use crate::architecture::{Activation, Architecture};
use crate::array::Array;
use crate::backend::{Backend, Network, Part};
use crate::ensemble::TrainingState;
use crate::weights::Weights;

/// Each network's parameters start on a multiple of this: cuBLAS's fastest kernels need alignment.
const ALIGNMENT: usize = 64;
/// Hidden units that `predict` holds at once (256 MiB), since it is given whole batches.
const MAX_PREDICTED_UNITS: usize = 1 << 26;

/// `[networks, parameters]`, padded with zeros, and views of its layers, the head last.
struct Flat {
    all: Shared,
    /// `[networks, inputs, outputs]`
    weights: Vec<Shared>,
    /// `[networks, 1, outputs]`
    biases: Vec<Shared>,
    /// `[networks, 1, constants]`
    constants: Shared,
}

impl Flat {
    fn new(all: Tensor, architecture: &Architecture) -> Self {
        let row = |range| Shared::new(slice(&all, 1, range).unsqueeze(1));
        let mut weights = Vec::new();
        let mut biases = Vec::new();
        for index in 0..=architecture.hidden.len() {
            let layer = architecture.layer(index);
            let inputs = layer.inputs as i64;
            let outputs = layer.outputs as i64;
            let numbers = slice(&all, 1, layer.weights());
            weights.push(Shared::new(match index < architecture.hidden.len() {
                true => numbers.unflatten(1, [inputs, outputs]),
                false => numbers.unflatten(1, [outputs, inputs]).transpose(1, 2),
            }));
            biases.push(row(layer.biases()));
        }
        let constants = row(architecture.head().biases().end..architecture.parameters());
        Self { all: Shared::new(all), weights, biases, constants }
    }
}

pub struct BatchedMlp {
    architecture: Architecture,
    networks: usize,
    parameters: Flat,
    gradient: Flat,
    moments: [Shared; 2],
    /// What each layer was given in the last forward pass.
    layer_inputs: Vec<Shared>,
}

impl BatchedMlp {
    pub(super) fn new(torch: Torch, state: &TrainingState) -> Self {
        let architecture = state.weights.architecture.clone();
        let networks = state.weights.networks();
        let used = architecture.parameters();
        let upload = |weights: &Weights| {
            let stride = used.next_multiple_of(ALIGNMENT);
            let mut values = vec![0.0; networks * stride];
            for (row, own) in values.chunks_exact_mut(stride).zip(&weights.networks) {
                row[..used].copy_from_slice(own);
            }
            torch.matrix(&values, stride)
        };
        let parameters = upload(&state.weights);
        Self {
            gradient: Flat::new(parameters.zeros_like(), &architecture),
            parameters: Flat::new(parameters, &architecture),
            moments: [upload(&state.first_moment), upload(&state.second_moment)].map(Shared::new),
            layer_inputs: Vec::new(),
            architecture,
            networks,
        }
    }

    /// `[rows, columns]` as a block of rows for each network.
    fn to_blocks(&self, Array(rows): &Array<Torch>) -> Tensor {
        configure_thread();
        rows.reshape([self.networks as i64, -1, rows.size()[1]])
    }

    /// `keep` receives what each layer was given.
    fn outputs(&self, mut units: Tensor, mut keep: impl FnMut(Tensor)) -> Tensor {
        let Flat { weights, biases, constants, .. } = &self.parameters;
        for (index, (weights, biases)) in weights.iter().zip(biases).enumerate() {
            if index > 0 {
                units = match self.architecture.activation {
                    Activation::Tanh => units.tanh_(),
                    Activation::Relu => units.relu_(),
                };
            }
            let sums = self.weighted_sums(&units, weights, biases);
            keep(std::mem::replace(&mut units, sums));
        }
        if self.architecture.constants == 0 {
            return units;
        }
        let constants = constants.expand([-1, units.size()[1], -1], false);
        Tensor::cat(&[units, constants], 2)
    }

    fn weighted_sums(&self, units: &Tensor, weights: &Tensor, biases: &Tensor) -> Tensor {
        if self.networks > 1 {
            return biases.baddbmm(units, weights, 1.0, 1.0);
        }
        // For one network cuBLAS adds the biases as it multiplies. The batched form first copies
        // them to every row, which takes two more passes over the result.
        biases.view([-1]).addmm(&units.get(0), &weights.get(0)).unsqueeze(0)
    }

    /// From the head down, shows `visit` the gradient with respect to each layer's weighted sums. Returns the
    /// first layer's.
    fn propagate(&self, grad_output: &Tensor, mut visit: impl FnMut(usize, &Tensor)) -> Tensor {
        let mut grad_sums = slice(grad_output, 2, 0..self.architecture.outputs);
        for index in (1..self.parameters.weights.len()).rev() {
            visit(index, &grad_sums);
            let by = self.grad_input_of(index, &grad_sums);
            let units = &self.layer_inputs[index];
            // In place, and one pass over memory each.
            grad_sums = match self.architecture.activation {
                Activation::Tanh => Tensor::tanh_backward_grad_input(&by, &by, units),
                Activation::Relu => units.threshold_backward_grad_input(&by, &by, 0.0),
            };
        }
        visit(0, &grad_sums);
        grad_sums
    }

    fn grad_input_of(&self, layer: usize, grad_sums: &Tensor) -> Tensor {
        grad_sums.bmm(&self.parameters.weights[layer].transpose(1, 2))
    }
}

fn sum_rows(target: &Tensor, rows: &Tensor) {
    let _ = rows.sum_intlist_out(target, 1, true, Kind::Float);
}

fn from_blocks(blocks: &Tensor) -> Array<Torch> {
    Array(Shared::new(blocks.flatten(0, 1)))
}

impl Network<Torch> for BatchedMlp {
    fn predict(&self, inputs: &Array<Torch>) -> Array<Torch> {
        let units = self.networks * self.architecture.hidden.iter().sum::<usize>();
        let chunks = self.to_blocks(inputs).split(MAX_PREDICTED_UNITS.div_ceil(units) as i64, 1);
        let outputs: Vec<_> = chunks.into_iter().map(|chunk| self.outputs(chunk, drop)).collect();
        from_blocks(&Tensor::cat(&outputs, 1))
    }

    fn forward(&mut self, inputs: Array<Torch>) -> Array<Torch> {
        // First, so that the last pass's memory serves this one.
        self.layer_inputs.clear();
        let mut kept = Vec::new();
        let outputs = self.outputs(self.to_blocks(&inputs), |given| kept.push(Shared::new(given)));
        self.layer_inputs = kept;
        from_blocks(&outputs)
    }

    fn backward(&mut self, grad_output: &Array<Torch>) {
        let Self { architecture, gradient, layer_inputs, .. } = &*self;
        let grad_output = self.to_blocks(grad_output);
        if architecture.constants > 0 {
            let columns = architecture.outputs..architecture.width();
            sum_rows(&gradient.constants, &slice(&grad_output, 2, columns));
        }
        let _ = self.propagate(&grad_output, |index, grad_sums| {
            let _ =
                layer_inputs[index].transpose(1, 2).bmm_out(&gradient.weights[index], grad_sums);
            sum_rows(&gradient.biases[index], grad_sums);
        });
    }

    fn input_gradient(&self, grad_output: &Array<Torch>) -> Array<Torch> {
        from_blocks(
            &self.grad_input_of(0, &self.propagate(&self.to_blocks(grad_output), |_, _| {})),
        )
    }

    fn step(&mut self, step: AdamStep) {
        let AdamStep { rate, betas: [beta1, beta2], epsilon, max_gradient_norm } = step;
        let [first, second] = &mut self.moments;
        let gradient = &*self.gradient.all;
        // The clipping stays on the device: reading the norms would stall a GPU at every step.
        let norms = (gradient * gradient).sum_dim_intlist(1, true, Kind::Float).sqrt();
        let mut clipped = gradient / (norms / f64::from(max_gradient_norm)).clamp_min(1.0);
        let m = first.lerp_(&clipped, f64::from(1.0 - beta1));
        let v = second.lerp_(&clipped.square_(), f64::from(1.0 - beta2));
        let denominator = v.sqrt() + f64::from(epsilon);
        let _ = self.parameters.all.addcdiv_(&(m * f64::from(-rate)), &denominator);
    }

    fn polyak_update(&mut self, other: &Self, tau: f32) {
        let _ = self.parameters.all.lerp_(&other.parameters.all, f64::from(tau));
    }

    fn download(&self, part: Part) -> Weights {
        let values = Torch::download(match part {
            Part::Parameters => &self.parameters.all,
            Part::Gradient => &self.gradient.all,
            Part::FirstMoment => &self.moments[0],
            Part::SecondMoment => &self.moments[1],
        });
        let rows = values.chunks_exact(values.len() / self.networks);
        let networks = rows.map(|row| row[..self.architecture.parameters()].into()).collect();
        Weights::new(&self.architecture, networks)
    }
}
