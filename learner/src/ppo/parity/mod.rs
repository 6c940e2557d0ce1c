//! Whole updates on every back end, against libtorch's autograd and against each other.

mod textbook;

use std::sync::Arc;

use brink_common::random::Rng;
use brink_common::{Condition, Distribution, Guidance, Head, RunSpec, Shapes, Stop, Trajectory};
use brink_experiment::Catalog;
use brink_nn::{Backend, Native, Part, Torch, Weights};
use brink_rl::Job;
use brink_rl::method::{Family, Learning, PpoKeys, Sharing};

use super::{Ppo, untrained};
use crate::trainer::Trainer;
use textbook::{Networks, Textbook};

const GAUSSIAN: Distribution = Distribution::Gaussian { size: 2 };
const CATEGORICAL: Distribution = Distribution::Categorical { choices: 3 };

struct Case {
    name: String,
    job: Arc<Job>,
    learning: Learning,
    keys: PpoKeys,
    paths: Vec<Trajectory>,
}

fn cases() -> Vec<Case> {
    let always = |distribution| Head { distribution, used_when: None };
    let masked = |distribution, is_zero| Head {
        distribution,
        used_when: Some(Condition { column: 0, is_zero }),
    };
    let gaussian = [always(GAUSSIAN)];
    let mixed = [always(CATEGORICAL), masked(GAUSSIAN, true), masked(CATEGORICAL, false)];
    let mut cases = Vec::new();
    for (algorithm, value_clip) in [("mr-mappo", 0.0), ("mappo", 0.05), ("ippo", 0.05)] {
        for sharing in [Sharing::Shared, Sharing::PerAgent] {
            for heads in [&gaussian[..], &mixed] {
                cases.push(Case::new(algorithm, value_clip, sharing, heads));
            }
        }
    }
    cases
}

impl Case {
    fn new(algorithm: &str, value_clip: f64, sharing: Sharing, heads: &[Head]) -> Self {
        let settings = [("method.algorithm".to_string(), algorithm.into())].into();
        let mut job = Catalog::default().job(&RunSpec { settings, seed: 1 }).unwrap();
        job.shapes = Shapes { agents: 4, slots: 9, observation: 5, state: 7, heads: heads.into() };
        let mut learning = job.learning().unwrap().clone();
        let Family::Ppo(mut keys) = learning.family.clone() else {
            panic!("{algorithm} is not PPO")
        };
        let networks = &mut learning.networks;
        (networks.actor_hidden, networks.critic_hidden) = (vec![16, 12], vec![12]);
        (networks.actor, keys.value_clip) = (sharing, value_clip);
        // Large enough for every term to show in the gradient.
        (networks.actor_head_gain, networks.critic_learning_rate) = (1.0, 0.01);
        (keys.initial_log_std, keys.entropy_weight) = (-0.5, 0.1);
        learning.master.iter_mut().for_each(|master| master.keys.cloning_weight = 0.7);

        let name = format!("{algorithm}, {sharing:?}, {} heads", heads.len());
        let mut case = Self { name, job: Arc::new(job), learning, keys, paths: Vec::new() };
        let (actors, mut rng) = (Networks::new(&case.start().actor()), Rng::new(&[1]));
        let sizes = [(4, 9, false), (3, 6, true), (4, 8, true)];
        case.paths = sizes.map(|size| case.episode(size, &actors, &mut rng)).into();
        // A ratio past the limit.
        case.paths[0].log_probabilities[0] -= 30.0;
        case
    }

    /// Agent 0 always decides and agent 3 never, so that networks get unequal numbers of rows.
    fn episode(
        &self,
        (agents, slots, terminated): (usize, usize, bool),
        actors: &Networks,
        rng: &mut Rng,
    ) -> Trajectory {
        let (shapes, layout) = (&self.job.shapes, self.job.policy_layout(&self.learning));
        let normals = |rng: &mut Rng, count| (0..count).map(|_| rng.normal() as f32).collect();
        let action = |rng: &mut Rng| -> Vec<f32> {
            let part = |head: &Head| match head.distribution {
                Distribution::Gaussian { size } => normals(rng, size),
                Distribution::Categorical { choices } => vec![rng.below(choices) as f32],
            };
            shapes.heads.iter().flat_map(part).collect()
        };
        let mut path = Trajectory {
            agents,
            slots,
            terminated,
            observations: normals(rng, (slots + 1) * agents * shapes.observation),
            states: normals(rng, (slots + 1) * self.job.state_width()),
            active: (0..(slots + 1) * agents).map(|at| rng.below(3) >= at % agents).collect(),
            rewards: normals(rng, slots * agents),
            ..Trajectory::default()
        };
        for slot in 0..slots {
            let is_guided = self.learning.master.is_some() && slot % 2 == 1;
            path.guidance.push(if is_guided { Guidance::Chose(0) } else { Guidance::NotAsked });
            for agent in 0..agents {
                let taken = action(rng);
                let seen = textbook::row(&path.observations, slot * agents + agent, 5);
                let now = actors.judge(&layout, agent, seen, &taken).log_probability;
                // As if older weights had played: the ratio falls on both sides of the clip.
                path.log_probabilities.push((now.double_value(&[]) + 0.3 * rng.normal()) as f32);
                path.actions.extend(taken);
                if is_guided {
                    path.teacher_actions.extend(action(rng));
                }
            }
        }
        path
    }

    fn load<B: Backend>(&self, backend: B, keys: &PpoKeys) -> Ppo<B> {
        let Self { job, learning, .. } = self;
        Ppo::load(backend, job, (learning, keys), &untrained(job, learning, keys)).unwrap()
    }

    fn start(&self) -> Ppo<Native> {
        self.load(Native, &self.keys)
    }

    fn update<B: Backend>(&self, backend: B, steps: (usize, usize)) -> (Ppo<B>, Vec<f64>) {
        let (epochs, minibatches) = steps;
        let mut ppo = self.load(backend, &PpoKeys { epochs, minibatches, ..self.keys.clone() });
        let statistics = ppo.update(0, &self.paths, &Stop::default()).unwrap();
        (ppo, statistics)
    }

    /// Of the second step, since values are never clipped in the first.
    fn gradient_error<B: Backend>(&self, backend: B) -> f64 {
        let [(first, _), (second, _)] =
            [1, 2].map(|epochs| self.update(backend.clone(), (epochs, 1)));
        let textbook = Textbook::new(self, &self.start().critics.download(Part::Parameters));
        let actors = textbook.actor_gradient(&first.actors.download(Part::Parameters));
        let critics = textbook.critic_gradient(&first.critics.download(Part::Parameters));
        error(&numbers(&second.actors.download(Part::Gradient)), &actors)
            .max(error(&numbers(&second.critics.download(Part::Gradient)), &critics))
    }
}

fn numbers(weights: &Weights) -> Vec<f64> {
    let all = (0..weights.networks()).flat_map(|network| weights.parameters(network));
    all.copied().map(f64::from).collect()
}

/// The largest difference, as a share of the largest number.
fn error(found: &[f64], wanted: &[f64]) -> f64 {
    assert!(found.len() == wanted.len() && found.iter().chain(wanted).all(|x| x.is_finite()));
    let differences = found.iter().zip(wanted).map(|(found, wanted)| (found - wanted).abs());
    differences.fold(0.0, f64::max) / wanted.iter().map(|x| x.abs()).fold(1e-30, f64::max)
}

fn assert_close(what: &str, error_in: impl Fn(&Case) -> f64) {
    let errors = cases().into_iter().map(|case| {
        let error = error_in(&case);
        assert!(error < 1e-4, "{what}, {}: off by {error:.1e}", case.name);
        error
    });
    println!("parity: {what}: {:.1e}", errors.fold(0.0, f64::max));
}

#[test]
fn every_loss_has_the_gradient_that_autograd_finds() {
    assert_close("loss gradients on cpu", |case| case.gradient_error(Native));
    for torch in Torch::all().unwrap() {
        assert_close(&format!("loss gradients on {}", torch.name()), |case| {
            case.gradient_error(torch)
        });
    }
}

#[test]
fn an_update_of_twenty_steps_agrees_with_native() {
    fn outcome<B: Backend>(case: &Case, backend: B) -> Vec<Vec<f64>> {
        let (ppo, statistics) = case.update(backend, (5, 4));
        assert_eq!(ppo.steps, 20);
        let stacks = [ppo.actors.snapshot(), ppo.critics.snapshot()].into_iter();
        let parts =
            stacks.flat_map(|stack| [stack.weights, stack.first_moment, stack.second_moment]);
        parts
            .map(|part| numbers(&part))
            .chain(statistics.into_iter().map(|x| vec![x, 1.0]))
            .collect()
    }
    for torch in Torch::all().unwrap() {
        assert_close(&format!("an update of 20 steps on {}", torch.name()), |case| {
            let pairs = outcome(case, torch).into_iter().zip(outcome(case, Native));
            pairs.map(|(found, wanted)| error(&found, &wanted)).fold(0.0, f64::max)
        });
    }
}
