//! A stack of networks in training, sharded in the way that suits its back end.

use std::cell::RefCell;
use std::ops::Range;

use crate::adam::AdamStep;
use crate::architecture::Architecture;
use crate::array::Array;
use crate::autograd::Var;
use crate::backend::{Backend, Network, Part};
use crate::weights::Weights;

/// Everything that training a stack depends on, in host memory.
#[derive(Clone, Debug, PartialEq)]
pub struct TrainingState {
    pub weights: Weights,
    pub first_moment: Weights,
    pub second_moment: Weights,
}

impl TrainingState {
    pub fn untrained(weights: Weights) -> Self {
        let zeros = Weights::zeros(weights.architecture(), weights.networks());
        Self { weights, first_moment: zeros.clone(), second_moment: zeros }
    }
}

/// Networks that are computed together. On the CPU that is one, which stays in a core's cache for a
/// whole update. On a GPU it is all of them, as one batched product.
pub struct Shard<B: Backend> {
    /// The networks' indices in the stack.
    pub members: Range<usize>,
    pub network: B::Network,
}

/// One or more networks of the same architecture, such as an actor for each agent. An array's rows
/// are partitioned among them in equal consecutive blocks.
pub struct Ensemble<B: Backend> {
    backend: B,
    architecture: Architecture,
    pub shards: Vec<Shard<B>>,
}

impl<B: Backend> Ensemble<B> {
    pub fn new(backend: &B, state: &TrainingState) -> Self {
        Self::in_shards_of(backend.shard_size(state.weights.networks()), backend, state)
    }

    /// Gives each network a shard of its own, so that it can be trained alone on any back end.
    pub fn separate(backend: &B, state: &TrainingState) -> Self {
        Self::in_shards_of(1, backend, state)
    }

    fn in_shards_of(size: usize, backend: &B, state: &TrainingState) -> Self {
        let count = state.weights.networks();
        let shard = |first: usize| {
            let members = first..count.min(first + size);
            let network = backend.network(TrainingState {
                weights: state.weights.slice(members.clone()),
                first_moment: state.first_moment.slice(members.clone()),
                second_moment: state.second_moment.slice(members.clone()),
            });
            Shard { members, network }
        };
        let architecture = state.weights.architecture().clone();
        Self {
            backend: backend.clone(),
            architecture,
            shards: (0..count).step_by(size).map(shard).collect(),
        }
    }

    pub fn architecture(&self) -> &Architecture {
        &self.architecture
    }

    pub fn networks(&self) -> usize {
        self.shards.last().map_or(0, |shard| shard.members.end)
    }

    /// Runs the networks without recording anything for a gradient.
    pub fn predict(&self, inputs: &Array<B>) -> Array<B> {
        self.map_blocks(inputs, B::Network::predict)
    }

    /// Takes recurrent networks' sequences, and returns the state after each of their steps.
    pub fn states(&self, inputs: &Array<B>) -> Array<B> {
        self.map_blocks(inputs, B::Network::states)
    }

    /// Runs the networks as one node of a loss. The loss's backward pass sets their gradient, which
    /// [`Self::step`] then follows.
    pub fn forward<'n>(&'n mut self, inputs: impl Into<Var<'n, B>>) -> Var<'n, B> {
        let inputs: Var<'n, B> = inputs.into();
        let needs_input_gradient = inputs.requires_grad();
        let (values, parent) = inputs.into_parts();
        let outputs = self.record_activations(values);
        let ensemble = RefCell::new(self);
        Var::with_side_effect(outputs, parent, move |grad_output| {
            let mut ensemble = ensemble.borrow_mut();
            ensemble.backward(&grad_output);
            needs_input_gradient.then(|| ensemble.input_gradient(&grad_output))
        })
    }

    /// Runs the networks as one node of a loss that trains only what comes before them, as DDPG's
    /// actor is trained through its critic.
    pub fn forward_frozen<'n>(&'n mut self, inputs: Var<'n, B>) -> Var<'n, B> {
        let (values, parent) = inputs.into_parts();
        let outputs = self.record_activations(values);
        Var::from_parent(outputs, parent, move |grad_output| self.input_gradient(&grad_output))
    }

    /// Takes one Adam step on the gradient of the last backward pass.
    pub fn step(&mut self, step: AdamStep) {
        self.backend.map(self.shards.iter_mut().collect(), |shard| shard.network.step(step));
    }

    /// Moves the parameters toward those of `other`: `θ ← θ + τ·(θ_other − θ)`.
    pub fn polyak_update(&mut self, other: &Self, tau: f32) {
        for (own, other) in self.shards.iter_mut().zip(&other.shards) {
            own.network.polyak_update(&other.network, tau);
        }
    }

    pub fn download(&self, part: Part) -> Weights {
        let mut whole = self.shards[0].network.download(part);
        for shard in &self.shards[1..] {
            whole.networks.extend(shard.network.download(part).networks);
        }
        whole
    }

    pub fn state(&self) -> TrainingState {
        TrainingState {
            weights: self.download(Part::Parameters),
            first_moment: self.download(Part::FirstMoment),
            second_moment: self.download(Part::SecondMoment),
        }
    }

    fn record_activations(&mut self, inputs: Array<B>) -> Array<B> {
        if let [only] = &mut self.shards[..] {
            return only.network.forward(inputs);
        }
        let jobs = self.blocks(&inputs).into_iter().zip(&mut self.shards).collect();
        let outputs =
            self.backend.map(jobs, |(rows, shard)| shard.network.forward(inputs.rows(rows)));
        Array::concat_rows(outputs)
    }

    fn backward(&mut self, grad_output: &Array<B>) {
        let jobs = self.blocks(grad_output).into_iter().zip(&mut self.shards).collect();
        self.backend.map(jobs, |(rows, shard)| shard.network.backward(&grad_output.rows(rows)));
    }

    fn input_gradient(&self, grad_output: &Array<B>) -> Array<B> {
        self.map_blocks(grad_output, B::Network::input_gradient)
    }

    /// Applies `function` to each shard and its rows of `array`, and joins the results.
    fn map_blocks(
        &self,
        array: &Array<B>,
        function: impl Fn(&B::Network, &Array<B>) -> Array<B> + Sync,
    ) -> Array<B> {
        if let [only] = &self.shards[..] {
            return function(&only.network, array);
        }
        let jobs = self.shards.iter().zip(self.blocks(array)).collect();
        let results =
            self.backend.map(jobs, |(shard, rows)| function(&shard.network, &array.rows(rows)));
        Array::concat_rows(results)
    }

    /// Returns each shard's rows of an array.
    fn blocks(&self, array: &Array<B>) -> Vec<Range<usize>> {
        let rows_per_network = array.row_count() / self.networks();
        let rows = |Shard { members, .. }: &Shard<B>| {
            members.start * rows_per_network..members.end * rows_per_network
        };
        self.shards.iter().map(rows).collect()
    }
}
