//! The networks that an algorithm trains.

use brink_common::{EnvSpec, seeding};
use brink_nn::{Architecture, Backend, Ensemble, Part, TrainingState, Weights};

use crate::method::Learning;
use crate::normalization::Statistics;
use crate::tensors::ReadError;
use crate::{Job, Policy, StateDict};

/// A stack of critics, each of which gives one value. `critic_hidden` sets their hidden layers.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CriticLayout {
    /// Its name in a checkpoint.
    pub name: String,
    pub inputs: usize,
    pub networks: usize,
}

/// Everything that one update leaves for the next. A checkpoint holds all of it.
pub struct Model<B: Backend> {
    /// There is a stack for each group of agents.
    pub actors: Vec<Ensemble<B>>,
    /// There is a stack for each of [`crate::Algorithm::critics`].
    pub critics: Vec<Ensemble<B>>,
    /// These are the actors' slow copies. Only an algorithm that learns from replay has them.
    pub target_actors: Vec<Ensemble<B>>,
    pub target_critics: Vec<Ensemble<B>>,
    /// The number of optimiser steps taken.
    pub steps: u64,
}

/// One stack of a model, as a checkpoint holds it.
pub(crate) struct Stack {
    pub name: String,
    pub architecture: Architecture,
    pub networks: usize,
    head_gain: f64,
}

/// The stacks of a model.
pub(crate) struct Stacks {
    pub actors: Vec<Stack>,
    pub critics: Vec<Stack>,
}

/// Names a group's stack in a file. The first group's has no number, as when it is the only one.
pub fn stack_name(name: &str, group: usize) -> String {
    if group == 0 { name.to_string() } else { format!("{name}-{group}") }
}

impl Stack {
    fn target_name(&self) -> String {
        format!("{}.target", self.name)
    }
}

impl Stacks {
    pub fn new(env_spec: &EnvSpec, learning: &Learning) -> Self {
        let keys = &learning.networks;
        let actors = learning.policy_layout(env_spec).actors.into_iter().enumerate();
        let actors = actors.map(|(group, actor)| Stack {
            name: stack_name("actor", group),
            architecture: actor.architecture,
            networks: actor.networks,
            head_gain: keys.actor_head_gain,
        });
        let critics = learning.algorithm.critics(env_spec, learning).into_iter();
        let critics = critics.map(|CriticLayout { name, inputs, networks }| {
            let hidden = keys.critic_hidden.clone();
            let activation = keys.activation.into();
            let architecture =
                Architecture { inputs, hidden, activation, outputs: 1, constants: 0 };
            Stack { name, architecture, networks, head_gain: keys.critic_head_gain }
        });
        Self { actors: actors.collect(), critics: critics.collect() }
    }
}

impl StateDict {
    /// Returns a model before its first update. Its actors start from `initial_policy`, which must
    /// fit them, if there is one.
    pub fn untrained(job: &Job, learning: &Learning, initial_policy: Option<&Policy>) -> Self {
        let Stacks { actors, critics } = Stacks::new(&job.env_spec, learning);
        let initial_weights = initial_policy.map_or(&[][..], Policy::weights);
        let log_std = learning.algorithm.initial_log_std() as f32;
        let mut rng = seeding::initialisation(job.spec.seed);
        let mut state = Self::default();
        for (index, stack) in actors.iter().chain(&critics).enumerate() {
            let Stack { architecture, networks, head_gain, .. } = stack;
            let normal = || rng.normal() as f32;
            let mut weights =
                Weights::orthogonal(architecture, *networks, *head_gain as f32, log_std, normal);
            if let Some(source) = initial_weights.get(index) {
                copy_weights(source, &mut weights, job.env_spec.groups[index].observation);
            }
            if learning.replay.is_some() {
                state.tensors.insert_weights(&stack.target_name(), &weights);
            }
            state.insert(&stack.name, &TrainingState::untrained(weights));
        }
        Statistics::new(job, learning, initial_policy).write(&mut state.tensors);
        state
    }
}

/// A shared actor is copied to every agent. A log σ is carried over where both have one: it comes
/// last, so the parameters before it line up.
///
/// The two may tell different numbers of agents apart. The first layer has a row for each input, so
/// the source's rows for the agents' codes are repeated as far as needed.
fn copy_weights(source: &Weights, target: &mut Weights, observation: usize) {
    let units = source.architecture().hidden[0];
    let source_inputs = source.architecture().inputs;
    let target_inputs = target.architecture().inputs;
    for network in 0..target.networks() {
        let source = source.parameters(network % source.networks());
        let (source_layer, source_rest) = source.split_at(source_inputs * units);
        let (layer, rest) = target.parameters_mut(network).split_at_mut(target_inputs * units);
        let (features, codes) = source_layer.split_at(observation * units);
        let mut rows = features.iter().chain(codes.iter().cycle());
        layer.fill_with(|| rows.next().copied().unwrap_or(0.0));
        let common = source_rest.len().min(rest.len());
        rest[..common].copy_from_slice(&source_rest[..common]);
    }
}

impl<B: Backend> Model<B> {
    /// Moves every target network toward its own: `θ′ ← θ′ + τ·(θ − θ′)`.
    pub fn update_targets(&mut self, tau: f64) {
        let targets = self.target_actors.iter_mut().chain(&mut self.target_critics);
        for (target, online) in targets.zip(self.actors.iter().chain(&self.critics)) {
            target.polyak_update(online, tau as f32);
        }
    }

    pub(crate) fn load(
        backend: &B,
        stacks: &Stacks,
        has_targets: bool,
        state: &StateDict,
    ) -> Result<Self, ReadError> {
        let online = |stack: &Stack| {
            Ok(Ensemble::new(
                backend,
                &state.get(&stack.name, &stack.architecture, stack.networks)?,
            ))
        };
        let target = |stack: &Stack| {
            let name = stack.target_name();
            let weights = state.tensors.weights(&name, &stack.architecture, stack.networks)?;
            Ok(Ensemble::new(backend, &TrainingState::untrained(weights)))
        };
        let targets = |stacks: &[Stack]| {
            stacks.iter().filter(|_| has_targets).map(target).collect::<Result<_, ReadError>>()
        };
        Ok(Self {
            actors: stacks.actors.iter().map(online).collect::<Result<_, ReadError>>()?,
            critics: stacks.critics.iter().map(online).collect::<Result<_, ReadError>>()?,
            target_actors: targets(&stacks.actors)?,
            target_critics: targets(&stacks.critics)?,
            steps: state.steps,
        })
    }

    pub(crate) fn state_dict(&self, stacks: &Stacks) -> StateDict {
        let mut state = StateDict { steps: self.steps, ..StateDict::default() };
        let stacks = stacks.actors.iter().chain(&stacks.critics);
        for (stack, online) in stacks.clone().zip(self.actors.iter().chain(&self.critics)) {
            state.insert(&stack.name, &online.state());
        }
        for (stack, target) in stacks.zip(self.target_actors.iter().chain(&self.target_critics)) {
            state.tensors.insert_weights(&stack.target_name(), &target.download(Part::Parameters));
        }
        state
    }
}
