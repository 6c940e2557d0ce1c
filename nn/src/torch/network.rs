//! A stack of networks in training. Tensors here have the network as their first dimension.

use tch::{Kind, Tensor};

use super::context::configure_thread;
use super::recurrent::GruSteps;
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

/// `[networks, parameters]`, padded with zeros, and views of its layers: the hidden ones, the head,
/// and then any that weighs a GRU's previous state.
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
        let layers = (0..=architecture.hidden.len()).map(|index| architecture.layer(index));
        let recurrent = architecture.is_recurrent.then(|| architecture.recurrent_layer());
        for (index, layer) in layers.chain(recurrent).enumerate() {
            let inputs = layer.inputs as i64;
            let outputs = layer.outputs as i64;
            let numbers = slice(&all, 1, layer.weights());
            weights.push(Shared::new(match index != architecture.hidden.len() {
                true => numbers.unflatten(1, [inputs, outputs]),
                false => numbers.unflatten(1, [outputs, inputs]).transpose(1, 2),
            }));
            biases.push(row(layer.biases()));
        }
        let constants = row(architecture.head().biases().end..architecture.parameters());
        Self { all: Shared::new(all), weights, biases, constants }
    }
}

pub struct BatchedNetworks {
    architecture: Architecture,
    networks: usize,
    parameters: Flat,
    gradient: Flat,
    moments: [Shared; 2],
    last_pass: Activations,
}

/// What a forward pass keeps for its backward pass.
#[derive(Default)]
struct Activations {
    /// This has what each layer was given, in the order of [`Flat`].
    layer_inputs: Vec<Shared>,
    gru: GruSteps,
}

impl BatchedNetworks {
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
            last_pass: Activations::default(),
            architecture,
            networks,
        }
    }

    /// `[rows, columns]` as a block of rows for each network.
    fn to_blocks(&self, Array(rows): &Array<Torch>) -> Tensor {
        configure_thread();
        rows.reshape([self.networks as i64, -1, rows.size()[1]])
    }

    /// Returns the last hidden layer's activations, with a row for each step of each row of `inputs`.
    fn top_units(&self, inputs: Tensor, mut kept: Option<&mut Activations>) -> Tensor {
        let Self { architecture, parameters: Flat { weights, biases, .. }, .. } = self;
        let state_size = architecture.state_size();
        let columns = inputs.size()[2] as usize;
        let initial_states = slice(&inputs, 2, 0..state_size);
        let shape = [self.networks as i64, -1, architecture.inputs as i64];
        let mut units = slice(&inputs, 2, state_size..columns).reshape(shape);
        for index in 0..architecture.hidden.len() {
            let mut sums = self.weighted_sums(&units, &weights[index], &biases[index]);
            if let Some(kept) = &mut kept {
                kept.layer_inputs.push(Shared::new(units));
            }
            units = match architecture.activation {
                _ if index == architecture.dense_layers() => {
                    let recurrent = index + 2;
                    let weigh = |state: &_| {
                        self.weighted_sums(state, &weights[recurrent], &biases[recurrent])
                    };
                    let kept = kept.as_mut().map(|kept| &mut kept.gru);
                    GruSteps::forward(&sums, &initial_states, weigh, kept)
                }
                Activation::Tanh => sums.tanh_(),
                Activation::Relu => sums.relu_(),
            };
        }
        units
    }

    fn outputs(&self, inputs: Tensor, mut kept: Option<&mut Activations>) -> Tensor {
        let Flat { weights, biases, constants, .. } = &self.parameters;
        let head = self.architecture.hidden.len();
        let shape = [self.networks as i64, inputs.size()[1], -1];
        let units = self.top_units(inputs, kept.as_deref_mut());
        let mut outputs = self.weighted_sums(&units, &weights[head], &biases[head]);
        if let Some(Activations { layer_inputs, gru }) = kept {
            layer_inputs.push(Shared::new(units));
            layer_inputs.extend(self.architecture.is_recurrent.then(|| gru.previous_states()));
        }
        if self.architecture.constants > 0 {
            let constants = constants.expand([-1, outputs.size()[1], -1], false);
            outputs = Tensor::cat(&[outputs, constants], 2);
        }
        outputs.reshape(shape)
    }

    /// Applies `function` to parts of the inputs that are small enough, and joins the results.
    fn in_chunks(
        &self,
        inputs: &Array<Torch>,
        function: impl Fn(Tensor) -> Tensor,
    ) -> Array<Torch> {
        let steps = self.architecture.steps(inputs.column_count());
        let layers = (0..self.architecture.hidden.len()).map(|it| self.architecture.layer(it));
        let units = self.networks * steps * layers.map(|layer| layer.outputs).sum::<usize>();
        let chunks = self.to_blocks(inputs).split(MAX_PREDICTED_UNITS.div_ceil(units) as i64, 1);
        from_blocks(&Tensor::cat(&Vec::from_iter(chunks.into_iter().map(function)), 1))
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
        for index in (1..=self.architecture.hidden.len()).rev() {
            visit(index, &grad_sums);
            let by = self.grad_input_of(index, &grad_sums);
            let units = &self.last_pass.layer_inputs[index];
            // In place, and one pass over memory each.
            grad_sums = match self.architecture.activation {
                _ if index > self.architecture.dense_layers() => {
                    let recurrent = index + 1;
                    let weigh_back = |grad_sums: &_| self.grad_input_of(recurrent, grad_sums);
                    let [of_inputs, of_states] = self.last_pass.gru.backward(&by, weigh_back);
                    visit(recurrent, &of_states);
                    of_inputs
                }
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

impl Network<Torch> for BatchedNetworks {
    fn predict(&self, inputs: &Array<Torch>) -> Array<Torch> {
        self.in_chunks(inputs, |chunk| self.outputs(chunk, None))
    }

    fn states(&self, inputs: &Array<Torch>) -> Array<Torch> {
        self.in_chunks(inputs, |chunk| {
            let shape = [self.networks as i64, chunk.size()[1], -1];
            self.top_units(chunk, None).reshape(shape)
        })
    }

    fn forward(&mut self, inputs: Array<Torch>) -> Array<Torch> {
        // First, so that the last pass's memory serves this one.
        self.last_pass = Activations::default();
        let mut kept = Activations::default();
        let outputs = self.outputs(self.to_blocks(&inputs), Some(&mut kept));
        self.last_pass = kept;
        from_blocks(&outputs)
    }

    fn backward(&mut self, grad_output: &Array<Torch>) {
        let Self { architecture, gradient, last_pass: Activations { layer_inputs, .. }, .. } =
            &*self;
        let grad_output = self.to_blocks(&grad_output.clone().reshape(architecture.width()));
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
        assert!(!self.architecture.is_recurrent, "its inputs get no gradient");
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
