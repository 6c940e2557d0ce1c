//! From observations to actions, one slot at a time.

use brink_common::{HeadPlace, Policy};
use brink_nn::{exp, tanh};
use brink_sim::Distribution;
use brink_sim::random::Rng;

/// ½·ln 2π
const GAUSSIAN_CONSTANT: f32 = 0.918_938_5;

/// Runs a policy on a slot's active agents, which alone make up the batch: an episode's actions
/// therefore never depend on what else is being played.
pub(crate) struct Decider<'a> {
    policy: &'a Policy,
    places: Vec<HeadPlace>,
    action_width: usize,
    agents: Vec<usize>,
    inputs: Vec<f32>,
    /// For each of `agents`: means or log-probabilities by head, then log σ.
    rows: Vec<f32>,
}

impl<'a> Decider<'a> {
    pub fn new(policy: &'a Policy) -> Self {
        let places = policy.layout.places();
        let action_width = places.last().map_or(0, |place| place.action.end);
        Self { policy, places, action_width, agents: vec![], inputs: vec![], rows: vec![] }
    }

    /// Works out the active agents' distributions.
    pub fn look(&mut self, observations: &[f32], active: &[bool]) {
        let (layout, weights) = (&self.policy.layout, self.policy.weights());
        let (inputs, width) = (layout.architecture.inputs, layout.architecture.width());
        self.agents.clear();
        self.agents.extend((0..active.len()).filter(|&agent| active[agent]));
        self.rows.resize(self.agents.len() * width, 0.0);
        let observation = |agent: usize| &observations[agent * inputs..][..inputs];
        if layout.networks == 1 {
            self.inputs.clear();
            self.agents.iter().for_each(|&agent| self.inputs.extend(observation(agent)));
            weights.predict(0, &self.inputs, &mut self.rows);
        } else {
            for (&agent, row) in self.agents.iter().zip(self.rows.chunks_exact_mut(width)) {
                weights.predict(layout.network_of(agent), observation(agent), row);
            }
        }
        for row in self.rows.chunks_exact_mut(width) {
            for place in &self.places {
                let outputs = &mut row[place.output.clone()];
                match place.head.distribution {
                    Distribution::Gaussian { .. } => outputs.iter_mut().for_each(|x| *x = tanh(*x)),
                    Distribution::Categorical { .. } => log_softmax(outputs),
                }
            }
        }
    }

    /// Writes the active agents' actions: sampled, or without `rng` the likeliest.
    pub fn choose(&self, mut rng: Option<&mut Rng>, actions: &mut [f32]) {
        for (agent, row) in self.distributions() {
            let action = &mut actions[agent * self.action_width..][..self.action_width];
            for place in &self.places {
                let (outputs, part) =
                    (&row[place.output.clone()], &mut action[place.action.clone()]);
                match (place.head.distribution, &mut rng) {
                    (Distribution::Gaussian { .. }, None) => part.copy_from_slice(outputs),
                    (Distribution::Gaussian { .. }, Some(rng)) => {
                        let moments = outputs.iter().zip(&row[place.log_std.clone()]);
                        for (value, (mean, &log_std)) in part.iter_mut().zip(moments) {
                            *value = mean + exp(log_std) * rng.normal() as f32;
                        }
                    }
                    (Distribution::Categorical { .. }, None) => part[0] = likeliest(outputs) as f32,
                    (Distribution::Categorical { .. }, Some(rng)) => {
                        part[0] = sample(outputs, rng.unit() as f32) as f32;
                    }
                }
            }
        }
    }

    /// Writes the log-probability of each active agent's action, over the heads that it uses.
    pub fn score(&self, actions: &[f32], log_probabilities: &mut [f32]) {
        for (agent, row) in self.distributions() {
            let action = &actions[agent * self.action_width..][..self.action_width];
            let of_head = |place: &HeadPlace| {
                let (outputs, part) = (&row[place.output.clone()], &action[place.action.clone()]);
                if let Distribution::Categorical { .. } = place.head.distribution {
                    return outputs[part[0] as usize];
                }
                let moments = outputs.iter().zip(&row[place.log_std.clone()]);
                let density = |(value, (mean, &log_std)): (&f32, (&f32, &f32))| {
                    let deviation = (value - mean) * exp(-log_std);
                    -0.5 * deviation * deviation - log_std - GAUSSIAN_CONSTANT
                };
                part.iter().zip(moments).map(density).sum()
            };
            let used = self.places.iter().filter(|place| place.head.is_used(action));
            log_probabilities[agent] = used.map(of_head).sum();
        }
    }

    fn distributions(&self) -> impl Iterator<Item = (usize, &[f32])> {
        let width = self.policy.layout.architecture.width();
        self.agents.iter().copied().zip(self.rows.chunks_exact(width))
    }
}

fn likeliest(scores: &[f32]) -> usize {
    (1..scores.len()).fold(0, |best, index| if scores[index] > scores[best] { index } else { best })
}

fn log_softmax(logits: &mut [f32]) {
    let largest = logits[likeliest(logits)];
    let total: f32 = logits.iter().map(|logit| exp(logit - largest)).sum();
    let shift = largest + libm::logf(total);
    logits.iter_mut().for_each(|logit| *logit -= shift);
}

fn sample(log_probabilities: &[f32], mut draw: f32) -> usize {
    let is_hit = |&log_probability: &f32| {
        draw -= exp(log_probability);
        draw < 0.0
    };
    // Rounding can leave the probabilities just short of the draw.
    log_probabilities.iter().position(is_hit).unwrap_or_else(|| likeliest(log_probabilities))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn choices_are_drawn_with_their_probabilities() {
        let mut logits = [0.2f32, 0.0, 0.5, 0.3].map(|share| libm::logf(share) + 7.0);
        log_softmax(&mut logits);
        let mut counts = [0; 4];
        (0..1000).for_each(|step| counts[sample(&logits, (step as f32 + 0.5) / 1000.0)] += 1);
        assert_eq!(counts, [200, 0, 500, 300]);
        assert_eq!(likeliest(&logits), 2);
    }
}
