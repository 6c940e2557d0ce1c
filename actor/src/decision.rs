//! From observations to actions, one slot at a time.

use brink_common::Distribution;
use brink_common::legend::Input;
use brink_common::random::Rng;
use brink_nn::{exp_all, tanh_all};
use brink_rl::method::Exploration;
use brink_rl::{GAUSSIAN_CONSTANT, HeadPlace, Policy};

/// Runs a policy on a slot's active agents, which alone make up the batch: an episode's actions
/// therefore never depend on what else is being played.
pub struct Decider<'a> {
    policy: &'a Policy,
    places: Vec<HeadPlace>,
    action_width: usize,
    agents: Vec<usize>,
    inputs: Vec<f32>,
    /// The network's row for each of `agents`, each head's largest logit shifted to 0.
    rows: Vec<f32>,
    /// tanh and exp of all `rows`: one vector loop each is cheaper than picking what is needed.
    squashed: Vec<f32>,
    exponentials: Vec<f32>,
}

/// One head of one agent.
enum Odds<'a> {
    Gaussian { means: &'a [f32], log_stds: &'a [f32], stds: &'a [f32] },
    Categorical { logits: &'a [f32], weights: &'a [f32] },
}

impl<'a> Decider<'a> {
    pub fn new(policy: &'a Policy) -> Self {
        let places = policy.layout.places();
        let action_width = places.last().map_or(0, |place| place.action.end);
        let [inputs, rows, squashed, exponentials] = Default::default();
        Self { policy, places, action_width, agents: vec![], inputs, rows, squashed, exponentials }
    }

    /// Works out the active agents' distributions.
    pub fn look(&mut self, observations: &[f32], active: &[bool]) {
        let (layout, weights) = (&self.policy.layout, self.policy.weights());
        let (inputs, width) = (layout.architecture.inputs, layout.architecture.width());
        let reread = |(&number, [own, shown]): (&f32, &[Input; 2])| own.reread(shown, number);
        let reread: Vec<_> =
            observations.iter().zip(self.policy.rereading.iter().cycle()).map(reread).collect();
        let observations = if reread.is_empty() { observations } else { &reread };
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
        for place in self.places.iter().filter(|place| !place.is_continuous()) {
            for row in self.rows.chunks_exact_mut(width) {
                let logits = &mut row[place.output.clone()];
                let largest = logits[likeliest(logits)];
                logits.iter_mut().for_each(|logit| *logit -= largest);
            }
        }
        self.squashed.clone_from(&self.rows);
        tanh_all(&mut self.squashed);
        self.exponentials.clone_from(&self.rows);
        exp_all(&mut self.exponentials);
    }

    /// Writes the active agents' actions: sampled, or without `rng` the likeliest.
    pub fn choose(&self, mut rng: Option<&mut Rng>, actions: &mut [f32]) {
        for (row, &agent) in self.agents.iter().enumerate() {
            let action = &mut actions[agent * self.action_width..][..self.action_width];
            for place in &self.places {
                let part = &mut action[place.action.clone()];
                match (self.odds(row, place), &mut rng) {
                    (Odds::Gaussian { means, .. }, None) => part.copy_from_slice(means),
                    (Odds::Gaussian { means, stds, .. }, Some(rng)) => {
                        for (value, (mean, std)) in part.iter_mut().zip(means.iter().zip(stds)) {
                            *value = mean + std * rng.normal() as f32;
                        }
                    }
                    (Odds::Categorical { logits, .. }, None) => part[0] = likeliest(logits) as f32,
                    (Odds::Categorical { weights, .. }, Some(rng)) => {
                        part[0] = sample(weights, rng.unit() as f32) as f32;
                    }
                }
            }
        }
    }

    /// Writes the active agents' actions for a policy that learns from replay.
    pub fn explore(&self, exploration: Exploration, rng: &mut Rng, actions: &mut [f32]) {
        let Exploration { noise, epsilon, samples } = exploration;
        for (row, &agent) in self.agents.iter().enumerate() {
            let action = &mut actions[agent * self.action_width..][..self.action_width];
            for place in &self.places {
                let part = &mut action[place.action.clone()];
                match self.odds(row, place) {
                    Odds::Gaussian { means, .. } => {
                        for (value, mean) in part.iter_mut().zip(means) {
                            *value = match noise {
                                Some(std) => mean + (std * rng.normal()) as f32,
                                None => rng.between([-1.0, 1.0]) as f32,
                            };
                        }
                    }
                    Odds::Categorical { logits, weights } => {
                        part[0] = match (rng.unit() < epsilon, samples) {
                            (true, _) => rng.below(logits.len()),
                            (false, true) => sample(weights, rng.unit() as f32),
                            (false, false) => likeliest(logits),
                        } as f32;
                    }
                }
            }
        }
    }

    /// Writes the log-probability of each active agent's action, over the heads that it uses.
    pub fn score(&self, actions: &[f32], log_probabilities: &mut [f32]) {
        for (row, &agent) in self.agents.iter().enumerate() {
            let action = &actions[agent * self.action_width..][..self.action_width];
            let of_head = |place: &HeadPlace| {
                let part = &action[place.action.clone()];
                match self.odds(row, place) {
                    Odds::Gaussian { means, log_stds, stds } => {
                        let density = |index: usize| {
                            let deviation = (part[index] - means[index]) / stds[index];
                            -0.5 * deviation * deviation - log_stds[index] - GAUSSIAN_CONSTANT
                        };
                        (0..part.len()).map(density).sum()
                    }
                    Odds::Categorical { logits, weights } => {
                        logits[part[0] as usize] - libm::logf(weights.iter().sum())
                    }
                }
            };
            let used = self.places.iter().filter(|place| place.head.is_used(action));
            log_probabilities[agent] = used.map(of_head).sum();
        }
    }

    fn odds(&self, row: usize, place: &HeadPlace) -> Odds<'_> {
        let start = row * self.policy.layout.architecture.width();
        let [output, log_std] =
            [&place.output, &place.log_std].map(|range| start + range.start..start + range.end);
        match place.head.distribution {
            Distribution::Gaussian { .. } => Odds::Gaussian {
                means: &self.squashed[output],
                log_stds: &self.rows[log_std.clone()],
                stds: &self.exponentials[log_std],
            },
            Distribution::Categorical { .. } => Odds::Categorical {
                logits: &self.rows[output.clone()],
                weights: &self.exponentials[output],
            },
        }
    }
}

fn likeliest(scores: &[f32]) -> usize {
    (1..scores.len()).fold(0, |best, index| if scores[index] > scores[best] { index } else { best })
}

/// `draw` is uniform in [0, 1].
fn sample(weights: &[f32], draw: f32) -> usize {
    let mut left = draw * weights.iter().sum::<f32>();
    let is_hit = |weight: &f32| {
        left -= weight;
        left < 0.0
    };
    // Rounding can leave the weights just short of the draw.
    weights.iter().position(is_hit).unwrap_or_else(|| likeliest(weights))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn choices_are_drawn_with_their_probabilities() {
        let (weights, mut counts) = ([0.4, 0.0, 1.0, 0.6], [0; 4]);
        (0..1000).for_each(|step| counts[sample(&weights, (step as f32 + 0.5) / 1000.0)] += 1);
        assert_eq!(counts, [200, 0, 500, 300]);
        assert_eq!(sample(&weights, 1.0 + 1e-6), 2);
    }
}
