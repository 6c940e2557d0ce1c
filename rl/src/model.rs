//! The networks that an algorithm trains.

use brink_common::{EnvSpec, seeding};
use brink_nn::{Architecture, Array, Backend, Ensemble, Part, TrainingState, Weights};

use crate::method::Learning;
use crate::normalization::Statistics;
use crate::tensors::ReadError;
use crate::{Job, Policy, StateDict};

/// The name of a model's scalars in a checkpoint.
const SCALARS: &str = "scalars";

/// A stack of networks that only training needs, such as critics. `critic_hidden` sets their hidden layers.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CriticLayout {
    /// Its name in a checkpoint.
    pub name: String,
    pub inputs: usize,
    pub outputs: usize,
    pub networks: usize,
    pub is_recurrent: bool,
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
    /// There is a `[1, 1]` array for each of [`crate::Algorithm::initial_scalars`].
    pub scalars: Vec<Array<B>>,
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
    initial_scalars: Vec<f32>,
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
        let critics =
            critics.map(|CriticLayout { name, inputs, outputs, networks, is_recurrent }| {
                let hidden = keys.critic_hidden.clone();
                let activation = keys.activation.into();
                let architecture = Architecture {
                    inputs,
                    hidden,
                    activation,
                    outputs,
                    constants: 0,
                    is_recurrent,
                };
                Stack { name, architecture, networks, head_gain: keys.critic_head_gain }
            });
        let initial_scalars = learning.algorithm.initial_scalars(env_spec);
        Self { actors: actors.collect(), critics: critics.collect(), initial_scalars }
    }
}

impl StateDict {
    /// Returns a model before its first update. Its actors start from `initial_policy`, which must
    /// fit them, if there is one.
    pub fn untrained(job: &Job, learning: &Learning, initial_policy: Option<&Policy>) -> Self {
        let Stacks { actors, critics, initial_scalars } = Stacks::new(&job.env_spec, learning);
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
        state.insert_scalars(initial_scalars);
        Statistics::new(job, learning, initial_policy).write(&mut state.tensors);
        state
    }

    fn insert_scalars(&mut self, scalars: Vec<f32>) {
        if !scalars.is_empty() {
            self.tensors.insert(SCALARS.to_string(), vec![scalars.len()], scalars);
        }
    }
}

/// A shared actor is copied to every agent. Whatever follows the heads in the outputs, such as a
/// log σ, is carried over where both have it.
///
/// The two may tell different numbers of agents apart. The first layer has a row for each input, so
/// the source's rows for the agents' codes are repeated as far as needed.
fn copy_weights(source: &Weights, target: &mut Weights, observation: usize) {
    let source_tensors = source.architecture().tensors();
    let target_tensors = target.architecture().tensors();
    let units = source_tensors[0].shape[1];
    for network in 0..target.networks() {
        let source = source.parameters(network % source.networks());
        let target = target.parameters_mut(network);
        let (features, codes) =
            source[source_tensors[0].range.clone()].split_at(observation * units);
        let mut rows = features.iter().chain(codes.iter().cycle());
        target[target_tensors[0].range.clone()].fill_with(|| rows.next().copied().unwrap_or(0.0));
        for (from, to) in source_tensors.iter().zip(&target_tensors).skip(1) {
            let common = from.range.len().min(to.range.len());
            target[to.range.start..][..common]
                .copy_from_slice(&source[from.range.start..][..common]);
        }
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
        learning: &Learning,
        state: &StateDict,
    ) -> Result<Self, ReadError> {
        let has_targets = learning.replay.is_some();
        let read = |stack: &Stack| state.get(&stack.name, &stack.architecture, stack.networks);
        let critic = |stack: &Stack| Ok(Ensemble::new(backend, &read(stack)?));
        let actor = |stack: &Stack| match learning.kind.updates_in_turn {
            true => Ok(Ensemble::separate(backend, &read(stack)?)),
            false => critic(stack),
        };
        let scalars = match stacks.initial_scalars.len() {
            0 => &[],
            count => state.tensors.get(SCALARS, &[count])?,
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
            actors: stacks.actors.iter().map(actor).collect::<Result<_, ReadError>>()?,
            critics: stacks.critics.iter().map(critic).collect::<Result<_, ReadError>>()?,
            target_actors: targets(&stacks.actors)?,
            target_critics: targets(&stacks.critics)?,
            scalars: scalars.iter().map(|&value| backend.upload(vec![value], 1)).collect(),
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
        state.insert_scalars(self.scalars.iter().flat_map(Array::download).collect());
        state
    }
}
