//! Drawing actions in a rollout, one slot at a time.
//!
//! A slot has too few rows to repay array operations, so the draws are scalar code. The
//! log-probabilities are [`ActionDistribution`]'s, computed once for the whole episode.

use std::ops::Range;

use brink_common::random::Rng;
use brink_common::{EnvSpec, Trajectory};
use brink_nn::{Backend, Native, Weights, exp_all, tanh_all};

use super::squashed::squashed_std;
use super::{ActionDistribution, FORBIDDEN_LOGIT};
use crate::method::Exploration;
use crate::normalization::InputEncoder;
use crate::on_policy::Decisions;
use crate::{ActorLayout, HeadColumns, InputRescaling, OutputForm, Policy};

/// Runs a policy on a slot's active agents, which alone make up the batch. An episode's actions
/// therefore never depend on what else is being played.
pub struct Sampler<'a> {
    env_spec: &'a EnvSpec,
    groups: Vec<GroupSampler<'a>>,
}

struct GroupSampler<'a> {
    layout: &'a ActorLayout,
    encoder: InputEncoder<'a>,
    weights: &'a Weights,
    rescalings: &'a [InputRescaling],
    heads: Vec<HeadColumns>,
    members: Range<usize>,
    observation_stride: usize,
    action_stride: usize,
    /// The width of a row of the environment's masks, if this group obeys them.
    mask_stride: Option<usize>,
    /// The group's active agents in this slot.
    agents: Vec<usize>,
    rescaled: Vec<f32>,
    /// A recurrent network's rows begin with its state.
    inputs: Vec<f32>,
    /// `[the group's agents, state]`: what a recurrent network remembers of the episode so far.
    states: Vec<f32>,
    next_states: Vec<f32>,
    /// The network's row for each of `agents`, masked, with each head's largest logit shifted to 0.
    outputs: Vec<f32>,
    /// These are the tanh and exp of all `outputs`. One vector loop each is cheaper than picking
    /// what is needed.
    tanh_outputs: Vec<f32>,
    exp_outputs: Vec<f32>,
    /// The `outputs` of the episode's slots so far, after the padding row of [`Decisions`].
    recorded_outputs: Vec<f32>,
}

/// One head's distribution for one agent.
enum HeadRow<'a> {
    Gaussian {
        means: &'a [f32],
        stds: &'a [f32],
    },
    /// Each log σ is given as the tanh of its output, which [`squashed_std`] turns into σ.
    Squashed {
        means: &'a [f32],
        before_tanh: &'a [f32],
        tanh_log_stds: &'a [f32],
    },
    /// The weights are the probabilities times some constant.
    Categorical {
        logits: &'a [f32],
        weights: &'a [f32],
    },
}

impl<'a> Sampler<'a> {
    /// The policy must fit the environment, whose masks it obeys however it was trained.
    pub fn new(policy: &'a Policy, env_spec: &'a EnvSpec) -> Self {
        let group = |(index, layout): (usize, &'a ActorLayout)| GroupSampler {
            layout,
            encoder: policy.encoder(index),
            weights: &policy.weights()[index],
            rescalings: &policy.rescalings[index],
            heads: layout.head_columns(),
            members: env_spec.members(index),
            observation_stride: env_spec.observation(),
            action_stride: env_spec.action(),
            mask_stride: env_spec.groups[index].is_masked.then(|| env_spec.mask()),
            agents: Vec::new(),
            rescaled: Vec::new(),
            inputs: Vec::new(),
            states: vec![0.0; env_spec.groups[index].agents * layout.architecture.state_size()],
            next_states: Vec::new(),
            outputs: Vec::new(),
            tanh_outputs: Vec::new(),
            exp_outputs: Vec::new(),
            recorded_outputs: Vec::new(),
        };
        Self { env_spec, groups: policy.layout.actors.iter().enumerate().map(group).collect() }
    }

    /// Makes a recurrent policy forget the last episode.
    pub fn reset(&mut self) {
        self.groups.iter_mut().for_each(|group| group.states.fill(0.0));
    }

    /// Returns `[agents, state]`, what a group's recurrent networks remember.
    pub fn states_mut(&mut self, group: usize) -> &mut [f32] {
        &mut self.groups[group].states
    }

    /// Computes the active agents' distributions, and advances their recurrent states. `masks` is
    /// from [`EnvSpec::observe_masks`].
    pub fn forward(&mut self, observations: &[f32], active: &[bool], masks: &[bool]) {
        self.groups.iter_mut().for_each(|group| group.forward(observations, active, masks));
    }

    /// Writes each active agent's likeliest action.
    pub fn mode(&self, actions: &mut [f32]) {
        self.write_heads(actions, |_, head, action| match head {
            HeadRow::Gaussian { means, .. } | HeadRow::Squashed { means, .. } => {
                action.copy_from_slice(means)
            }
            HeadRow::Categorical { logits, .. } => action[0] = argmax(logits) as f32,
        });
    }

    /// Writes a sample of each active agent's action.
    pub fn sample(&self, rng: &mut Rng, actions: &mut [f32]) {
        self.write_heads(actions, |_, head, action| match head {
            HeadRow::Gaussian { means, stds } => {
                for (value, (mean, std)) in action.iter_mut().zip(means.iter().zip(stds)) {
                    *value = mean + std * rng.normal() as f32;
                }
            }
            HeadRow::Squashed { before_tanh, tanh_log_stds, .. } => {
                sample_squashed(before_tanh, tanh_log_stds, rng, action);
            }
            HeadRow::Categorical { weights, .. } => {
                action[0] = sample_choice(weights, rng.unit() as f32) as f32;
            }
        });
    }

    /// Writes each active agent's action for a policy that learns from replay.
    pub fn explore(&self, exploration: Exploration, rng: &mut Rng, actions: &mut [f32]) {
        let Exploration { noise, epsilon, samples } = exploration;
        self.write_heads(actions, |group, head, action| match (head, noise) {
            (HeadRow::Gaussian { .. } | HeadRow::Squashed { .. }, None) => {
                action.fill_with(|| rng.between([-1.0, 1.0]) as f32);
            }
            (HeadRow::Gaussian { means, .. }, Some(std)) => {
                for (value, mean) in action.iter_mut().zip(means) {
                    *value = mean + (std * rng.normal()) as f32;
                }
            }
            (HeadRow::Squashed { before_tanh, tanh_log_stds, .. }, Some(_)) => {
                sample_squashed(before_tanh, tanh_log_stds, rng, action);
            }
            (HeadRow::Categorical { logits, weights }, _) => {
                let choice = if rng.unit() < epsilon {
                    let mut allowed = (0..logits.len()).filter(|&it| group.allows(logits[it]));
                    allowed.nth(rng.below(allowed.clone().count().max(1))).unwrap_or(0)
                } else if samples {
                    sample_choice(weights, rng.unit() as f32)
                } else {
                    argmax(logits)
                };
                action[0] = choice as f32;
            }
        });
    }

    /// Gives each agent for which the teacher made a forbidden choice its own action instead.
    pub fn replace_forbidden(&self, teacher_actions: &mut [f32], actions: &[f32]) {
        for group in self.groups.iter().filter(|group| group.mask_stride.is_some()) {
            for (row, &agent) in group.agents.iter().enumerate() {
                let range = agent * group.action_stride..(agent + 1) * group.action_stride;
                let teacher_action = &mut teacher_actions[range.clone()];
                let is_forbidden = |columns: &HeadColumns| match group.head(row, columns) {
                    HeadRow::Gaussian { .. } | HeadRow::Squashed { .. } => false,
                    HeadRow::Categorical { logits, .. } => {
                        let logit = logits.get(teacher_action[columns.action.start] as usize);
                        columns.head.is_used(teacher_action)
                            && logit.is_some_and(|&logit| !group.allows(logit))
                    }
                };
                if group.heads.iter().any(is_forbidden) {
                    teacher_action.copy_from_slice(&actions[range]);
                }
            }
        }
    }

    /// Keeps this slot's distributions for [`Self::log_probs`].
    pub fn record(&mut self) {
        for group in &mut self.groups {
            if group.recorded_outputs.is_empty() {
                group.recorded_outputs.resize(group.layout.architecture.width(), 0.0);
            }
            group.recorded_outputs.extend_from_slice(&group.outputs);
        }
    }

    /// Returns `[slots, agents]`, the log-probabilities of the executed actions of an episode whose
    /// every slot was recorded, with 0 for idle agents. The record then starts anew.
    pub fn log_probs(&mut self, trajectory: &Trajectory) -> Vec<f32> {
        let mut all = vec![0.0; trajectory.slots * trajectory.agents];
        for (index, group) in self.groups.iter_mut().enumerate() {
            let decisions = Decisions::new(std::slice::from_ref(trajectory), self.env_spec, index);
            let actions = decisions.actions(&Native, group.layout, |it| Some(it.action()));
            let capacity = group.recorded_outputs.len();
            let outputs =
                std::mem::replace(&mut group.recorded_outputs, Vec::with_capacity(capacity));
            let outputs = Native.upload(outputs, group.layout.architecture.width());
            let policy = ActionDistribution::new(group.layout, &outputs.into(), None);
            let log_probs = policy.log_prob(&actions).value().download();
            for (decision, &log_prob) in decisions.iter().zip(&log_probs[1..]) {
                all[decision.slot() * trajectory.agents + decision.agent()] = log_prob;
            }
        }
        all
    }

    /// Calls `write` with each head of each active agent, and that head's part of `actions`.
    #[inline(always)]
    fn write_heads(
        &self,
        actions: &mut [f32],
        mut write: impl FnMut(&GroupSampler<'_>, HeadRow<'_>, &mut [f32]),
    ) {
        for group in &self.groups {
            for (row, &agent) in group.agents.iter().enumerate() {
                let action = &mut actions[agent * group.action_stride..];
                for columns in &group.heads {
                    write(group, group.head(row, columns), &mut action[columns.action.clone()]);
                }
            }
        }
    }
}

impl GroupSampler<'_> {
    fn forward(&mut self, observations: &[f32], active: &[bool], masks: &[bool]) {
        let state_size = self.layout.architecture.state_size();
        let input_width = state_size + self.layout.architecture.inputs;
        let output_width = self.layout.architecture.width();
        let present = self.members.start..self.members.end.min(active.len());
        self.agents.clear();
        self.agents.extend(present.filter(|&agent| active[agent]));
        self.inputs.resize(self.agents.len() * input_width, 0.0);
        let observation_width = self.layout.observation_width();
        for (&agent, input) in self.agents.iter().zip(self.inputs.chunks_exact_mut(input_width)) {
            let mut features =
                &observations[agent * self.observation_stride..][..observation_width];
            if !self.rescalings.is_empty() {
                let rescale =
                    |(&x, it): (_, &InputRescaling)| it.trained.rescale_from(&it.given, x);
                self.rescaled.clear();
                self.rescaled.extend(features.iter().zip(self.rescalings).map(rescale));
                features = &self.rescaled;
            }
            let member = agent - self.members.start;
            let (state, input) = input.split_at_mut(state_size);
            if state_size > 0 {
                state.copy_from_slice(&self.states[member * state_size..][..state_size]);
            }
            self.encoder.encode(features, member, input);
        }
        self.run_networks();

        for columns in self.heads.iter().filter(|columns| !columns.head.is_continuous()) {
            for (row, &agent) in self.outputs.chunks_exact_mut(output_width).zip(&self.agents) {
                let logits = &mut row[columns.output.clone()];
                if let Some(stride) = self.mask_stride {
                    let flags = &masks[agent * stride..][columns.mask.clone()];
                    let forbidden = logits.iter_mut().zip(flags).filter(|(_, flag)| !**flag);
                    forbidden.for_each(|(logit, _)| *logit += FORBIDDEN_LOGIT);
                }
                let largest = logits[argmax(logits)];
                logits.iter_mut().for_each(|logit| *logit -= largest);
            }
        }
        self.tanh_outputs.clone_from(&self.outputs);
        tanh_all(&mut self.tanh_outputs);
        self.exp_outputs.clone_from(&self.outputs);
        exp_all(&mut self.exp_outputs);
    }

    /// Turns `inputs` into `outputs`, and keeps the agents' next states.
    fn run_networks(&mut self) {
        let architecture = &self.layout.architecture;
        let state_size = architecture.state_size();
        let input_width = state_size + architecture.inputs;
        let output_width = architecture.width();
        self.outputs.resize(self.agents.len() * output_width, 0.0);
        let batch_size = if self.layout.networks == 1 { self.agents.len().max(1) } else { 1 };
        let inputs = self.inputs.chunks(batch_size * input_width);
        let outputs = self.outputs.chunks_mut(batch_size * output_width);
        for ((agents, inputs), outputs) in self.agents.chunks(batch_size).zip(inputs).zip(outputs) {
            let network = self.layout.network_of(agents[0] - self.members.start);
            if !architecture.is_recurrent {
                self.weights.predict(network, inputs, outputs);
                continue;
            }
            self.next_states.resize(agents.len() * state_size, 0.0);
            self.weights.advance(network, inputs, outputs, &mut self.next_states);
            for (agent, state) in agents.iter().zip(self.next_states.chunks_exact(state_size)) {
                let start = (agent - self.members.start) * state_size;
                self.states[start..][..state_size].copy_from_slice(state);
            }
        }
    }

    fn allows(&self, logit: f32) -> bool {
        self.mask_stride.is_none() || logit > 0.5 * FORBIDDEN_LOGIT
    }

    #[inline]
    fn head(&self, row: usize, columns: &HeadColumns) -> HeadRow<'_> {
        let start = row * self.layout.architecture.width();
        let in_row = |range: &Range<usize>| start + range.start..start + range.end;
        match columns.head.is_continuous() {
            true if self.layout.form == OutputForm::Squashed => HeadRow::Squashed {
                means: &self.tanh_outputs[in_row(&columns.output)],
                before_tanh: &self.outputs[in_row(&columns.output)],
                tanh_log_stds: &self.tanh_outputs[in_row(&columns.log_std)],
            },
            true => HeadRow::Gaussian {
                means: &self.tanh_outputs[in_row(&columns.output)],
                stds: &self.exp_outputs[in_row(&columns.log_std)],
            },
            false => HeadRow::Categorical {
                logits: &self.outputs[in_row(&columns.output)],
                weights: &self.exp_outputs[in_row(&columns.output)],
            },
        }
    }
}

fn sample_squashed(before_tanh: &[f32], tanh_log_stds: &[f32], rng: &mut Rng, action: &mut [f32]) {
    for (value, (centre, &tanh_log_std)) in
        action.iter_mut().zip(before_tanh.iter().zip(tanh_log_stds))
    {
        *value = libm::tanhf(centre + squashed_std(tanh_log_std) * rng.normal() as f32);
    }
}

fn argmax(scores: &[f32]) -> usize {
    (1..scores.len()).fold(0, |best, index| if scores[index] > scores[best] { index } else { best })
}

/// `draw` is uniform in [0, 1].
fn sample_choice(weights: &[f32], draw: f32) -> usize {
    let mut left = draw * weights.iter().sum::<f32>();
    let is_hit = |weight: &f32| {
        left -= weight;
        left < 0.0
    };
    // Rounding can leave the weights just short of the draw.
    weights.iter().position(is_hit).unwrap_or_else(|| argmax(weights))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn choices_are_drawn_with_their_probabilities() {
        let weights = [0.4, 0.0, 1.0, 0.6];
        let mut counts = [0; 4];
        for step in 0..1000 {
            counts[sample_choice(&weights, (step as f32 + 0.5) / 1000.0)] += 1;
        }
        assert_eq!(counts, [200, 0, 500, 300]);
        assert_eq!(sample_choice(&weights, 1.0 + 1e-6), 2);
    }
}
