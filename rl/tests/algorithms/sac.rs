//! The losses of MASAC, and the step of its temperatures.

use std::f64::consts::{E, TAU};

use brink_common::random::Rng;
use brink_rl::{HeadColumns, StateDict};

use crate::off_policy::{Noise, Step, Term, critic_count, executed, straight_through};
use crate::scalar::{Scalar, mean, sum};
use crate::textbook::{At, Networks, constants};

struct HeadSample<S> {
    action: Vec<S>,
    entropy: S,
}

/// Samples one head of an agent in the transition of this index.
fn sample<S: Scalar>(
    at: &At<'_>,
    head: &HeadColumns,
    actors: &[Networks<S>],
    noise: &Noise,
    index: usize,
) -> HeadSample<S> {
    let outputs = at.outputs(&actors[at.group]);
    let own = outputs[head.output.clone()].to_vec();
    let draws = &noise[&[index, at.agent, head.output.start]];
    if !head.head.is_continuous() {
        let probs = at.softmax(head, &own);
        let terms =
            at.allowed(head).into_iter().map(|it| probs[it].clone() * probs[it].clone().ln());
        let fixed = constants(&at.outputs(&actors[at.group].unmoved())[head.output.clone()]);
        let action = straight_through(at, head, [own, fixed], draws, 1.0);
        return HeadSample { action, entropy: S::from(0.0) - sum(terms) };
    }
    let mut action = Vec::new();
    let mut entropy = S::from(0.0);
    for ((centre, spread), &draw) in own.into_iter().zip(&outputs[head.log_std.clone()]).zip(draws)
    {
        let std = (spread.clone().tanh() * 3.5.into() - 1.5.into()).exp();
        let unsquashed = centre + std.clone() * draw.into();
        // The slope of tanh is 1 / cosh².
        let cosh =
            (unsquashed.clone().exp() + S::from(1.0) / unsquashed.clone().exp()) / 2.0.into();
        entropy = entropy + (std * (TAU * E).sqrt().into() / cosh.square()).ln();
        action.push(unsquashed.tanh());
    }
    HeadSample { action, entropy }
}

impl Step<'_> {
    fn log_temperatures(&self, state: &StateDict) -> Vec<f64> {
        constants(state.tensors.get("scalars", &[self.case.job.env_spec.heads().count()]).unwrap())
    }

    /// Returns an agent's Σ α·entropy, which is 0 while it is idle.
    fn bonus<S: Scalar>(
        &self,
        at: &At<'_>,
        actors: &[Networks<S>],
        noise: &Noise,
        index: usize,
    ) -> S {
        let earlier_groups = &self.case.job.env_spec.groups[..at.group];
        let earlier_heads = earlier_groups.iter().map(|group| group.heads.len()).sum();
        let log_temperatures = self.log_temperatures(&self.before).split_off(earlier_heads);
        let heads = at.heads().into_iter().filter(|_| at.is_active()).zip(log_temperatures);
        sum(heads.map(|(head, it)| {
            sample(at, &head, actors, noise, index).entropy * Scalar::exp(it).into()
        }))
    }

    /// Returns min Q + α·entropy. With `holds_others`, an agent's own critic sees the executed
    /// actions of all other agents.
    fn soft_value<S: Scalar>(
        &self,
        (index, owner): Term,
        agents: &[At<'_>],
        [actors, critics]: [&[Networks<S>]; 2],
        noise: &Noise,
        holds_others: bool,
    ) -> S {
        let is_team = critic_count(self.case) == 1;
        let act =
            |at: &At<'_>, head: &HeadColumns| match holds_others && !is_team && at.agent != owner {
                true => executed(at, head),
                false => sample(at, head, actors, noise, index).action,
            };
        let values = critics.iter().map(|critic| Self::q_value(critic, owner, agents, act));
        let earners = agents.iter().filter(|at| is_team || at.agent == owner);
        values.reduce(S::smaller).unwrap()
            + mean(earners.map(|at| self.bonus(at, actors, noise, index)))
    }

    pub fn check_sac<S: Scalar>(&self, rng: &mut Rng) {
        let next_noise = self.noise(1, |_| true, rng);
        let noise = self.noise(0, |_| true, rng);
        let actors = self.actors::<f64>("");
        let targets = ["critic.target", "twin.target"].map(|name| self.critic(&self.before, name));
        let critics = self.check_critics::<S>(|term| {
            self.soft_value(term, &self.agents(term.0, 1), [&actors, &targets], &next_noise, false)
        });
        let now: Vec<_> = (0..self.transitions.len()).map(|index| self.agents(index, 0)).collect();
        self.check_actors(|actors| {
            let value =
                |term: Term| self.soft_value(term, &now[term.0], [actors, &critics], &noise, true);
            S::from(0.0) - sum(self.terms().into_iter().map(value)) / (now.len() as f64).into()
        });

        let mut wanted = self.log_temperatures(&self.before);
        let mut log_temperatures = wanted.iter_mut();
        for group in 0..actors.len() {
            let decisions = self.decisions(group, 0);
            for (head, log_temperature) in decisions[0].1.heads().iter().zip(&mut log_temperatures)
            {
                let shortfalls = decisions.iter().map(|(index, at)| {
                    let entropy = sample(at, head, &actors, &noise, *index).entropy;
                    match head.head.is_continuous() {
                        true => -1.0 - entropy / head.output.len() as f64,
                        false => 0.3 * Scalar::ln(at.allowed(head).len() as f64) - entropy,
                    }
                });
                *log_temperature += 0.1 * mean(shortfalls).clamp(-1.0, 1.0);
            }
        }
        for state in &self.after {
            for (found, wanted) in self.log_temperatures(state).into_iter().zip(&wanted) {
                assert!((found - wanted).abs() < 1e-5, "{}: {found}, not {wanted}", self.case.name);
            }
        }
    }
}
