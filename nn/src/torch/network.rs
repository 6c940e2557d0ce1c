//! A stack of networks in training. Tensors here have the network as their first dimension.

use tch::{Kind, Tensor};

use super::context::configure_thread;
use super::{Shared, Torch, slice};
use crate::adam::AdamStep;
use crate::architecture::{Activation, Architecture};
use crate::array::Array;
use crate::backend::{Backend, Network, Part};
use crate::ensemble::Snapshot;
use crate::weights::Weights;

/// Each network's parameters start on a multiple of this: cuBLAS's fastest kernels need alignment.
const ALIGNMENT: usize = 64;
/// Hidden units that `predict` holds at once (256 MiB), since it is given whole batches.
const MOST_PREDICTED_UNITS: usize = 1 << 26;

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
        let (mut weights, mut biases) = (Vec::new(), Vec::new());
        for index in 0..=architecture.hidden.len() {
            let layer = architecture.layer(index);
            let (inputs, outputs) = (layer.inputs as i64, layer.outputs as i64);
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

pub struct Stack {
    architecture: Architecture,
    networks: usize,
    parameters: Flat,
    gradient: Flat,
    moments: [Shared; 2],
    /// What each layer was given in the last forward pass.
    layer_inputs: Vec<Shared>,
}

impl Stack {
    pub(super) fn new(torch: Torch, snapshot: &Snapshot) -> Self {
        let architecture = snapshot.weights.architecture.clone();
        let (networks, used) = (snapshot.weights.networks(), architecture.parameters());
        let upload = |weights: &Weights| {
            let stride = used.next_multiple_of(ALIGNMENT);
            let mut values = vec![0.0; networks * stride];
            for (row, own) in values.chunks_exact_mut(stride).zip(&weights.networks) {
                row[..used].copy_from_slice(own);
            }
            torch.matrix(&values, stride)
        };
        let parameters = upload(&snapshot.weights);
        Self {
            gradient: Flat::new(parameters.zeros_like(), &architecture),
            parameters: Flat::new(parameters, &architecture),
            moments: [upload(&snapshot.first_moment), upload(&snapshot.second_moment)]
                .map(Shared::new),
            layer_inputs: Vec::new(),
            architecture,
            networks,
        }
    }

    /// `[rows, columns]` as a block of rows for each network.
    fn dealt(&self, Array(rows): &Array<Torch>) -> Tensor {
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

    /// From the head down, shows `visit` the gradient by each layer's weighted sums. Returns the
    /// first layer's.
    fn propagate(&self, by_outputs: &Tensor, mut visit: impl FnMut(usize, &Tensor)) -> Tensor {
        let mut by_sums = slice(by_outputs, 2, 0..self.architecture.outputs);
        for index in (1..self.parameters.weights.len()).rev() {
            visit(index, &by_sums);
            let (by, units) = (self.by_inputs_of(index, &by_sums), &self.layer_inputs[index]);
            // In place, and one pass over memory each.
            by_sums = match self.architecture.activation {
                Activation::Tanh => Tensor::tanh_backward_grad_input(&by, &by, units),
                Activation::Relu => units.threshold_backward_grad_input(&by, &by, 0.0),
            };
        }
        visit(0, &by_sums);
        by_sums
    }

    fn by_inputs_of(&self, layer: usize, by_sums: &Tensor) -> Tensor {
        by_sums.bmm(&self.parameters.weights[layer].transpose(1, 2))
    }
}

fn sum_rows(target: &Tensor, rows: &Tensor) {
    let _ = rows.sum_intlist_out(target, 1, true, Kind::Float);
}

fn undealt(blocks: &Tensor) -> Array<Torch> {
    Array(Shared::new(blocks.flatten(0, 1)))
}

impl Network<Torch> for Stack {
    fn predict(&self, inputs: &Array<Torch>) -> Array<Torch> {
        let units = self.networks * self.architecture.hidden.iter().sum::<usize>();
        let pieces = self.dealt(inputs).split(MOST_PREDICTED_UNITS.div_ceil(units) as i64, 1);
        let outputs: Vec<_> = pieces.into_iter().map(|piece| self.outputs(piece, drop)).collect();
        undealt(&Tensor::cat(&outputs, 1))
    }

    fn forward(&mut self, inputs: Array<Torch>) -> Array<Torch> {
        // First, so that the last pass's memory serves this one.
        self.layer_inputs.clear();
        let mut kept = Vec::new();
        let outputs = self.outputs(self.dealt(&inputs), |given| kept.push(Shared::new(given)));
        self.layer_inputs = kept;
        undealt(&outputs)
    }

    fn backward(&mut self, by_outputs: &Array<Torch>) {
        let Self { architecture, gradient, layer_inputs, .. } = &*self;
        let by_outputs = self.dealt(by_outputs);
        if architecture.constants > 0 {
            let columns = architecture.outputs..architecture.width();
            sum_rows(&gradient.constants, &slice(&by_outputs, 2, columns));
        }
        let _ = self.propagate(&by_outputs, |index, by_sums| {
            let _ = layer_inputs[index].transpose(1, 2).bmm_out(&gradient.weights[index], by_sums);
            sum_rows(&gradient.biases[index], by_sums);
        });
    }

    fn input_gradient(&self, by_outputs: &Array<Torch>) -> Array<Torch> {
        undealt(&self.by_inputs_of(0, &self.propagate(&self.dealt(by_outputs), |_, _| {})))
    }

    fn step(&mut self, step: AdamStep) {
        let AdamStep { rate, betas: [beta1, beta2], epsilon, max_gradient_norm } = step;
        let ([first, second], gradient) = (&mut self.moments, &*self.gradient.all);
        // The clipping stays on the device: reading the norms would stall a GPU at every step.
        let norms = (gradient * gradient).sum_dim_intlist(1, true, Kind::Float).sqrt();
        let mut clipped = gradient / (norms / f64::from(max_gradient_norm)).clamp_min(1.0);
        let m = first.lerp_(&clipped, f64::from(1.0 - beta1));
        let v = second.lerp_(&clipped.square_(), f64::from(1.0 - beta2));
        let spread = v.sqrt() + f64::from(epsilon);
        let _ = self.parameters.all.addcdiv_(&(m * f64::from(-rate)), &spread);
    }

    fn move_toward(&mut self, other: &Self, share: f32) {
        let _ = self.parameters.all.lerp_(&other.parameters.all, f64::from(share));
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
