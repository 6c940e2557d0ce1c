//! Networks and distributions as a textbook writes them: one row and one number at a time.

use std::f64::consts::TAU;

use brink_common::{Guidance, Trajectory};
use brink_nn::{Activation, Architecture, TensorSpec, Weights};
use brink_rl::{ActorLayout, HeadColumns};

use crate::case::Case;
use crate::scalar::{Scalar, sum};

/// A stack of networks.
#[derive(Clone)]
pub struct Networks<S> {
    architecture: Architecture,
    tensors: Vec<TensorSpec>,
    pub parameters: Vec<S>,
    /// These give the state in which a window begins, through which no gradient flows.
    pub earlier_parameters: Vec<f64>,
}

/// What a network has seen up to some slot, that slot included.
pub struct Seen {
    /// These are the inputs before the slot's window.
    earlier: Vec<Vec<f32>>,
    window: Vec<Vec<f32>>,
}

impl Networks<f64> {
    pub fn new(weights: &Weights) -> Self {
        let all = (0..weights.networks()).flat_map(|network| weights.parameters(network));
        let architecture = weights.architecture().clone();
        let parameters: Vec<f64> = all.map(|&it| it.into()).collect();
        let earlier_parameters = parameters.clone();
        Self { tensors: architecture.tensors(), architecture, parameters, earlier_parameters }
    }

    pub fn with<S: Scalar>(&self, parameters: &[S]) -> Networks<S> {
        let Self { architecture, tensors, earlier_parameters, .. } = self.clone();
        Networks { architecture, tensors, parameters: parameters.to_vec(), earlier_parameters }
    }

    pub fn constant<S: Scalar>(&self) -> Networks<S> {
        self.with(&constants(&self.parameters))
    }

    /// Checks that `found` holds the gradient of `loss` at these networks.
    #[track_caller]
    pub fn assert_gradient<S: Scalar>(
        &self,
        found: &[Self],
        what: &str,
        loss: impl Fn(&Networks<S>) -> S,
    ) {
        let wanted = S::gradient(&self.parameters, |parameters| loss(&self.with(parameters)));
        let largest = wanted.iter().fold(0.0, |largest, slope| slope.abs().max(largest));
        assert!(largest > 1e-3, "{what} has no gradient");
        for (device, found) in found.iter().enumerate() {
            for (index, (found, wanted)) in found.parameters.iter().zip(&wanted).enumerate() {
                let is_close = (found - wanted).abs() < 1e-4 * largest;
                assert!(
                    is_close,
                    "{what}, device {device}, parameter {index}: {found}, not {wanted}"
                );
            }
        }
    }
}

impl<S: Scalar> Networks<S> {
    pub fn count(&self) -> usize {
        self.parameters.len() / self.architecture.parameters()
    }

    /// Returns the networks as they were read, before any parameter was moved to find a slope.
    pub fn unmoved(&self) -> Networks<f64> {
        let Self { architecture, tensors, earlier_parameters, .. } = self.clone();
        Networks {
            architecture,
            tensors,
            parameters: earlier_parameters.clone(),
            earlier_parameters,
        }
    }

    /// Runs the feed-forward network of a group's agent of this index.
    pub fn outputs(&self, member: usize, inputs: &[S]) -> Vec<S> {
        self.step(&self.parameters, member, inputs, &mut Vec::new())
    }

    /// Runs any network of a group's agent through what it has seen, and returns its last outputs.
    pub fn outputs_after(&self, member: usize, seen: &Seen) -> Vec<S> {
        let mut state = vec![0.0; self.architecture.state_size()];
        for inputs in &seen.earlier {
            self.step(&self.earlier_parameters, member, &constants(inputs), &mut state);
        }
        let mut state = constants(&state);
        let step = |_, inputs: &Vec<f32>| {
            self.step(&self.parameters, member, &constants(inputs), &mut state)
        };
        seen.window.iter().fold(Vec::new(), step)
    }

    fn step<T: Scalar>(
        &self,
        all: &[T],
        member: usize,
        inputs: &[T],
        state: &mut Vec<T>,
    ) -> Vec<T> {
        let own = &all[member % self.count() * self.architecture.parameters()..];
        let mut tensors = self.tensors.iter().map(|tensor| &own[tensor.range.clone()]);
        let dot = |weights: &mut dyn Iterator<Item = &T>, units: &[T]| {
            sum(weights.zip(units).map(|(weight, unit)| weight.clone() * unit.clone()))
        };
        let mut next_layer = |units: &[T]| {
            let weights = tensors.next().unwrap();
            let biases = tensors.next().unwrap();
            let column = |index: usize| weights[index..].iter().step_by(biases.len());
            Vec::from_iter(
                (0..biases.len()).map(|it| dot(&mut column(it), units) + biases[it].clone()),
            )
        };
        let mut units = inputs.to_vec();
        for _ in 0..self.architecture.dense_layers() {
            let activate = |total: T| match self.architecture.activation {
                Activation::Tanh => total.tanh(),
                Activation::Relu => total.larger(0.0.into()),
            };
            units = next_layer(&units).into_iter().map(activate).collect();
        }
        if self.architecture.is_recurrent {
            let size = state.len();
            let x = next_layer(&units);
            let h = next_layer(state);
            let one = || T::from(1.0);
            let gate =
                |at: usize| one() / (one() + (T::from(0.0) - x[at].clone() - h[at].clone()).exp());
            let unit = |at: usize| {
                let candidate =
                    (x[2 * size + at].clone() + gate(at) * h[2 * size + at].clone()).tanh();
                (one() - gate(size + at)) * candidate + gate(size + at) * state[at].clone()
            };
            units = (0..size).map(unit).collect();
            state.clone_from(&units);
        }
        let rows = tensors.next().unwrap().chunks(units.len()).zip(tensors.next().unwrap());
        let outputs = rows.map(|(row, bias)| dot(&mut row.iter(), &units) + bias.clone());
        outputs.chain(tensors.flatten().cloned()).collect()
    }
}

pub fn constants<S: Scalar>(values: &[impl Copy + Into<f64>]) -> Vec<S> {
    values.iter().map(|&value| S::from(value.into())).collect()
}

/// One agent in one slot.
#[derive(Clone)]
pub struct At<'a> {
    case: &'a Case,
    pub trajectory: &'a Trajectory,
    pub slot: usize,
    pub agent: usize,
    pub group: usize,
    /// The agent's index in its group.
    pub member: usize,
    layout: ActorLayout,
}

/// What a policy makes of an action, summed over the heads that the action uses.
pub struct Evaluation<S> {
    pub log_prob: S,
    pub entropy: S,
    pub cloning_loss: S,
}

impl Case {
    pub fn at<'a>(&'a self, trajectory: &'a Trajectory, slot: usize, agent: usize) -> At<'a> {
        let env_spec = &self.job.env_spec;
        let group =
            (0..env_spec.groups.len()).find(|&it| env_spec.members(it).contains(&agent)).unwrap();
        let member = agent - env_spec.members(group).start;
        let layout = self.learning().policy_layout(env_spec).actors.swap_remove(group);
        At { case: self, trajectory, slot, agent, group, member, layout }
    }
}

impl<'a> At<'a> {
    pub fn heads(&self) -> Vec<HeadColumns> {
        self.layout.head_columns()
    }

    pub fn index(&self) -> usize {
        self.slot * self.trajectory.agents + self.agent
    }

    pub fn is_active(&self) -> bool {
        self.agent < self.trajectory.agents && self.trajectory.active[self.index()]
    }

    pub fn in_slot(&self, slot: usize) -> Self {
        Self { slot, ..self.clone() }
    }

    pub fn state(&self) -> &'a [f32] {
        let width = self.case.job.state_width();
        &self.trajectory.states[self.slot * width..][..width]
    }

    pub fn observation(&self) -> &'a [f32] {
        let start = self.index() * self.case.job.env_spec.observation();
        &self.trajectory.observations[start..][..self.layout.architecture.inputs]
    }

    pub fn action(&self) -> &'a [f32] {
        &self.trajectory.actions[self.index() * self.case.job.env_spec.action()..]
    }

    pub fn teacher_action(&self) -> Option<&'a [f32]> {
        let is_guided = |slot: &usize| self.trajectory.guidance[*slot] != Guidance::NotAsked;
        let row = (0..self.slot).filter(is_guided).count() * self.trajectory.agents + self.agent;
        let start = row * self.case.job.env_spec.action();
        is_guided(&self.slot).then(|| &self.trajectory.teacher_actions[start..])
    }

    pub fn reward(&self) -> f64 {
        let agents = self.trajectory.agents;
        let rewards = constants::<f64>(&self.trajectory.rewards[self.slot * agents..][..agents]);
        match self.case.learning().signals.reward {
            brink_rl::method::Reward::Team => crate::scalar::mean(rewards),
            brink_rl::method::Reward::Own => rewards[self.agent],
        }
    }

    /// Lists the choices of a categorical head that the mask allows.
    pub fn allowed(&self, head: &HeadColumns) -> Vec<usize> {
        let start = self.index() * self.case.job.env_spec.mask() + head.mask.start;
        let is_allowed =
            |choice: &usize| !self.layout.is_masked || self.trajectory.action_masks[start + choice];
        (0..head.output.len()).filter(is_allowed).collect()
    }

    /// Returns the allowed choice with the highest score.
    pub fn best<S: Scalar>(&self, head: &HeadColumns, scores: &[S]) -> usize {
        self.allowed(head)
            .into_iter()
            .max_by(|&a, &b| scores[a].value().total_cmp(&scores[b].value()))
            .unwrap()
    }

    /// Returns the softmax over the allowed choices, with 0 for the others.
    pub fn softmax<S: Scalar>(&self, head: &HeadColumns, logits: &[S]) -> Vec<S> {
        let mut weights = vec![S::from(0.0); logits.len()];
        for choice in self.allowed(head) {
            weights[choice] = logits[choice].clone().exp();
        }
        let total = sum(weights.clone());
        weights.into_iter().map(|weight| weight / total.clone()).collect()
    }

    pub fn outputs<S: Scalar>(&self, actors: &Networks<S>) -> Vec<S> {
        let decisions = (0..self.slot).filter(|&slot| self.in_slot(slot).is_active());
        actors.outputs_after(self.member, &self.seen(decisions, |at| at.observation().to_vec()))
    }

    /// Collects a network's inputs in this slot and, if it has memory, in these slots before it.
    pub fn seen(
        &self,
        before: impl Iterator<Item = usize>,
        inputs: impl Fn(&Self) -> Vec<f32>,
    ) -> Seen {
        let memory = &self.case.learning().memory;
        let first = self.slot - self.slot % memory.window_slots();
        let slots = before.filter(|_| memory.is_recurrent()).chain([self.slot]);
        let (earlier, window): (Vec<_>, Vec<_>) = slots.partition(|&slot| slot < first);
        let all_inputs =
            |slots: Vec<usize>| slots.into_iter().map(|it| inputs(&self.in_slot(it))).collect();
        Seen { earlier: all_inputs(earlier), window: all_inputs(window) }
    }

    pub fn evaluate<S: Scalar>(&self, outputs: &[S], action: &[f32]) -> Evaluation<S> {
        let mut log_prob = S::from(0.0);
        let mut entropy = S::from(0.0);
        let mut cloning_loss = S::from(0.0);
        for head in self.heads().iter().filter(|columns| columns.head.is_used(action)) {
            if !head.head.is_continuous() {
                let probs = self.softmax(head, &outputs[head.output.clone()]);
                let own = probs[action[head.action.start] as usize].clone().ln();
                let terms = self
                    .allowed(head)
                    .into_iter()
                    .map(|it| probs[it].clone() * probs[it].clone().ln());
                entropy = entropy - sum(terms);
                log_prob = log_prob + own.clone();
                cloning_loss = cloning_loss - own;
            }
            for (index, log_std) in outputs[head.log_std.clone()].iter().enumerate() {
                let value = S::from(action[head.action.start + index].into());
                let mean = outputs[head.output.start + index].clone().tanh();
                let std = log_std.clone().exp();
                let log_scale = (std.clone() * TAU.sqrt().into()).ln();
                log_prob = log_prob
                    - ((value.clone() - mean.clone()) / std).square() * 0.5.into()
                    - log_scale.clone();
                entropy = entropy + log_scale + 0.5.into();
                cloning_loss = cloning_loss + (mean - value.clipped(-1.0, 1.0)).square();
            }
        }
        Evaluation { log_prob, entropy, cloning_loss }
    }
}
