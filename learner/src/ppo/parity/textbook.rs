//! PPO's losses as the papers write them: a row at a time, in double precision, with autograd.

use std::f64::consts::{E, TAU};

use brink_common::{Distribution, Guidance, Stance, Trajectory};
use brink_nn::{Architecture, Weights};
use brink_rl::PolicyLayout;
use tch::{Kind::Double, Tensor};

use super::Case;

pub fn row(table: &[f32], index: usize, width: usize) -> &[f32] {
    &table[index * width..][..width]
}

fn tensor(values: &[f32]) -> Tensor {
    Tensor::from_slice(values).to_kind(Double)
}

pub struct Networks {
    architecture: Architecture,
    parameters: Vec<Tensor>,
}

pub struct Judgement {
    pub log_probability: Tensor,
    entropy: Tensor,
    cloning_loss: Tensor,
}

impl Networks {
    pub fn new(weights: &Weights) -> Self {
        let leaf = |network| tensor(weights.parameters(network)).set_requires_grad(true);
        let parameters = (0..weights.networks()).map(leaf).collect();
        Self { architecture: weights.architecture().clone(), parameters }
    }

    fn index_of(&self, agent: usize) -> usize {
        agent % self.parameters.len()
    }

    fn outputs(&self, agent: usize, inputs: &[f32]) -> Tensor {
        let mut tensors = self.architecture.tensors().into_iter().map(|spec| {
            let shape: Vec<_> = spec.shape.iter().map(|&size| size as i64).collect();
            let (start, length) = (spec.range.start as i64, spec.range.len() as i64);
            self.parameters[self.index_of(agent)].narrow(0, start, length).reshape(shape)
        });
        let (mut next, mut units) = (|| tensors.next().unwrap(), tensor(inputs));
        for _ in &self.architecture.hidden {
            units = (units.matmul(&next()) + next()).tanh();
        }
        let head = next().matmul(&units) + next();
        Tensor::cat(&[head].into_iter().chain(tensors).collect::<Vec<_>>(), 0)
    }

    /// Summed over the heads that `action` uses.
    pub fn judge(
        &self,
        layout: &PolicyLayout,
        agent: usize,
        seen: &[f32],
        action: &[f32],
    ) -> Judgement {
        let outputs = self.outputs(agent, seen);
        let part = |at: std::ops::Range<usize>| outputs.narrow(0, at.start as i64, at.len() as i64);
        let [mut log_probability, mut entropy, mut cloning_loss] = [0.0_f64; 3].map(Tensor::from);
        for place in layout.places().into_iter().filter(|place| place.head.is_used(action)) {
            let taken = &action[place.action];
            match place.head.distribution {
                Distribution::Gaussian { .. } => {
                    let (mean, std) = (part(place.output).tanh(), part(place.log_std).exp());
                    let exponent = ((tensor(taken) - &mean) / &std).square() * -0.5;
                    log_probability += (exponent.exp() / (&std * TAU.sqrt())).log().sum(Double);
                    entropy += (std.square() * TAU * E).log().sum(Double) * 0.5;
                    cloning_loss += (mean - tensor(taken).clamp(-1.0, 1.0)).square().sum(Double);
                }
                Distribution::Categorical { .. } => {
                    let shares = part(place.output).softmax(0, Double);
                    log_probability += shares.get(taken[0] as i64).log();
                    entropy -= (&shares * shares.log()).sum(Double);
                    cloning_loss -= shares.get(taken[0] as i64).log();
                }
            }
        }
        Judgement { log_probability, entropy, cloning_loss }
    }

    /// Of each network's mean over its own agents' losses.
    fn gradient(&self, losses: Vec<(usize, Tensor)>) -> Vec<f64> {
        let of_network = |(index, parameters): (usize, &Tensor)| {
            let own = losses.iter().filter(|(agent, _)| self.index_of(*agent) == index);
            let own: Vec<_> = own.map(|(_, loss)| loss).collect();
            if own.is_empty() {
                return vec![0.0; parameters.numel()];
            }
            Tensor::stack(&own, 0).mean(Double).backward();
            Vec::try_from(parameters.grad()).unwrap()
        };
        self.parameters.iter().enumerate().flat_map(of_network).collect()
    }
}

/// One slot as a critic sees it. A central critic counts as agent 0's.
struct Step<'a> {
    place: [usize; 3],
    view: &'a [f32],
    old_value: f64,
    target: f64,
    advantage: f64,
}

pub struct Textbook<'a> {
    case: &'a Case,
    is_central: bool,
    steps: Vec<Step<'a>>,
}

impl<'a> Textbook<'a> {
    /// Estimates the advantages.
    pub fn new(case: &'a Case, old_critics: &Weights) -> Self {
        let (keys, critics) = (&case.keys, Networks::new(old_critics));
        let (is_central, width) =
            (case.job.stance == Stance::Cooperative, critics.architecture.inputs);
        let mut steps = Vec::new();
        for (episode, path @ &Trajectory { agents, slots, .. }) in case.paths.iter().enumerate() {
            for agent in 0..if is_central { 1 } else { agents } {
                let view = |slot| match is_central {
                    true => row(&path.states, slot, width),
                    false => row(&path.observations, slot * agents + agent, width),
                };
                let value = |slot| critics.outputs(agent, view(slot)).double_value(&[0]);
                let (mut next, mut advantage) =
                    (if path.terminated { 0.0 } else { value(slots) }, 0.0);
                for slot in (0..slots).rev() {
                    let (earned, old_value) =
                        (tensor(row(&path.rewards, slot, agents)), value(slot));
                    let reward =
                        if is_central { earned.mean(Double) } else { earned.get(agent as i64) };
                    let delta = reward.double_value(&[]) + keys.gamma * next - old_value;
                    (next, advantage) =
                        (old_value, delta + keys.gamma * keys.gae_lambda * advantage);
                    let (place, target) = ([episode, slot, agent], advantage + old_value);
                    steps.push(Step { place, view: view(slot), old_value, target, advantage });
                }
            }
        }
        for index in 0..old_critics.networks() {
            let own = steps.iter_mut().filter(|step| critics.index_of(step.place[2]) == index);
            let own: Vec<_> = own.map(|step| &mut step.advantage).collect();
            let all = Tensor::from_slice(&own.iter().map(|x| **x).collect::<Vec<_>>());
            let [mean, std] = [all.mean(Double), all.std(false)].map(|x| x.double_value(&[]));
            own.into_iter().for_each(|advantage| *advantage = (*advantage - mean) / std);
        }
        Self { case, is_central, steps }
    }

    pub fn critic_gradient(&self, weights: &Weights) -> Vec<f64> {
        let (critics, limit) = (Networks::new(weights), self.case.keys.value_clip);
        let mut held_back = 0;
        let loss = |&Step { place: [.., agent], view, old_value, target, .. }: &Step<'_>| {
            let value = critics.outputs(agent, view).get(0);
            let loss = (&value - target).square();
            let held = ((value - old_value).clamp(-limit, limit) + old_value - target).square();
            let is_held = limit > 0.0 && held.double_value(&[]) > loss.double_value(&[]) + 1e-9;
            held_back += usize::from(is_held);
            (agent, if is_held { held } else { loss })
        };
        let losses = self.steps.iter().map(loss).collect();
        assert_eq!(held_back > 0, limit > 0.0, "the value clip is meant to bite");
        critics.gradient(losses)
    }

    pub fn actor_gradient(&self, weights: &Weights) -> Vec<f64> {
        let Case { job, learning, paths, .. } = self.case;
        let (keys, layout, width) =
            (&self.case.keys, job.policy_layout(learning), job.shapes.action());
        let (actors, mut losses) = (Networks::new(weights), Vec::new());
        for &Step { place: [episode, slot, judge], advantage, .. } in &self.steps {
            let path = &paths[episode];
            let is_guided = |slot: &usize| path.guidance[*slot] != Guidance::NotAsked;
            let agents = if self.is_central { 0..path.agents } else { judge..judge + 1 };
            for agent in agents.filter(|agent| path.active[slot * path.agents + agent]) {
                let at = slot * path.agents + agent;
                let seen = row(&path.observations, at, job.shapes.observation);
                let taken = actors.judge(&layout, agent, seen, row(&path.actions, at, width));
                let log_ratio = taken.log_probability - f64::from(path.log_probabilities[at]);
                let ratio = log_ratio.clamp(-20.0, 20.0).exp();
                let clipped = ratio.clamp(1.0 - keys.clip, 1.0 + keys.clip) * advantage;
                let mut loss =
                    -(ratio * advantage).minimum(&clipped) - keys.entropy_weight * taken.entropy;
                if let Some(master) = learning.master.as_ref().filter(|_| is_guided(&slot)) {
                    let lesson = (0..slot).filter(is_guided).count() * path.agents + agent;
                    let taught = row(&path.teacher_actions, lesson, width);
                    let cloning_loss = actors.judge(&layout, agent, seen, taught).cloning_loss;
                    loss += master.keys.cloning_weight * cloning_loss;
                }
                losses.push((agent, loss));
            }
        }
        actors.gradient(losses)
    }
}
