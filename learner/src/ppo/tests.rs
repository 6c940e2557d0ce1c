//! A whole update against the losses written out plainly in double precision.

use brink_common::random::Rng;
use brink_common::{Distribution, Guidance, RunSpec, Stance};
use brink_experiment::Catalog;
use brink_nn::{Array, Native};
use brink_rl::method::Family;
use serde_json::json;

use super::minibatches::{Loss, Minibatch};
use super::*;

const AGENTS: usize = 3;

/// One step on all the data, of size zero: the gradient stays to be read.
fn trainer(kind: &str, algorithm: &str, actor: &str) -> Ppo<Native> {
    let agents = if kind == "noma" { "scenario.devices" } else { "scenario.users" };
    let settings = json!({
        "scenario.kind": kind, agents: AGENTS, "scenario.slots": 6,
        "method.algorithm": algorithm, "method.actor": actor, "method.actor_head_gain": 1,
        "method.actor_hidden": [8], "method.critic_hidden": [8], "method.entropy_weight": 0.1,
        "method.epochs": 1, "method.minibatches": 1, "method.value_clip": 0.25,
        "method.actor_learning_rate": 0, "method.critic_learning_rate": 0,
    });
    let spec = RunSpec { settings: serde_json::from_value(settings).unwrap(), seed: 1 };
    let job = Arc::new(Catalog::default().job(&spec).unwrap());
    let learning = job.learning().unwrap();
    let Family::Ppo(keys) = &learning.family else { panic!("{algorithm} is not PPO") };
    Ppo::load(Native, &job, (learning, keys), &untrained(&job, learning, keys)).unwrap()
}

fn outputs(weights: &Weights, network: usize, inputs: &[f32]) -> Vec<f64> {
    let mut row = vec![0.0; weights.architecture().width()];
    weights.predict(network, inputs, &mut row);
    row.into_iter().map(f64::from).collect()
}

/// Log-probability, entropy and cloning loss of an action.
fn judge(layout: &PolicyLayout, row: &[f64], action: &[f32]) -> [f64; 3] {
    let [mut log_probability, mut entropy, mut cloning] = [0.0; 3];
    for place in layout.places().iter().filter(|place| place.head.is_used(action)) {
        let (own, part) = (&row[place.output.clone()], &action[place.action.clone()]);
        if place.log_std.is_empty() {
            let total = libm::log(own.iter().map(|&logit| libm::exp(logit)).sum());
            log_probability += own[part[0] as usize] - total;
            entropy -= own.iter().map(|l| libm::exp(l - total) * (l - total)).sum::<f64>();
            cloning -= own[part[0] as usize] - total;
        }
        for (index, &log_std) in row[place.log_std.clone()].iter().enumerate() {
            let (mean, value) = (libm::tanh(own[index]), f64::from(part[index]));
            let scale = libm::exp(log_std) * std::f64::consts::TAU.sqrt();
            let deviation = (value - mean) / libm::exp(log_std);
            log_probability -= 0.5 * deviation * deviation + libm::log(scale);
            entropy += 0.5 + libm::log(scale);
            cloning += libm::pow(mean - value.clamp(-1.0, 1.0), 2.0);
        }
    }
    [log_probability, entropy, cloning]
}

/// Random data, with old log-probabilities that put ratios on both sides of the clip.
fn trajectory(ppo: &Ppo<Native>, slots: usize, terminated: bool, rng: &mut Rng) -> Trajectory {
    let (shapes, actors) = (&ppo.job.shapes, ppo.actor());
    let mut normals = |count| (0..count).map(|_| rng.normal() as f32).collect::<Vec<_>>();
    let mut path = Trajectory {
        agents: AGENTS,
        slots,
        terminated,
        observations: normals((slots + 1) * AGENTS * shapes.observation),
        states: normals((slots + 1) * ppo.job.state_width()),
        active: normals((slots + 1) * AGENTS).iter().map(|&x| x > -0.5).collect(),
        rewards: normals(slots * AGENTS),
        ..Trajectory::default()
    };
    for (at, seen) in path.observations.chunks(shapes.observation).take(slots * AGENTS).enumerate()
    {
        let draw = |distribution| match distribution {
            Distribution::Gaussian { size } => (0..size).map(|_| rng.normal() as f32).collect(),
            Distribution::Categorical { choices } => vec![rng.below(choices) as f32],
        };
        let action: Vec<f32> = shapes.heads.iter().map(|h| h.distribution).flat_map(draw).collect();
        let row = outputs(&actors, ppo.layout.network_of(at % AGENTS), seen);
        path.log_probabilities
            .push((judge(&ppo.layout, &row, &action)[0] + 0.3 * rng.normal()) as f32);
        path.actions.extend(action);
    }
    for (slot, actions) in path.actions.chunks(AGENTS * shapes.action()).enumerate() {
        let is_guided = ppo.cloning_weight > 0.0 && slot % 2 == 0;
        path.guidance.push(if is_guided { Guidance::Chose(0) } else { Guidance::NotAsked });
        path.teacher_actions.extend(actions.iter().filter(|_| is_guided));
    }
    path
}

/// Unnormalised advantages by slot, as the critic of `agent` sees them.
fn advantages(ppo: &Ppo<Native>, path: &Trajectory, agent: usize) -> Vec<f64> {
    let (critics, shapes) = (ppo.critics.download(Part::Parameters), &ppo.job.shapes);
    let is_central = ppo.job.stance == Stance::Cooperative;
    let value = |slot: usize| match is_central {
        _ if slot == path.slots && path.terminated => 0.0,
        true => outputs(&critics, 0, &path.states[slot * shapes.state..][..shapes.state])[0],
        false => {
            let seen = path.observations.chunks(shapes.observation).nth(slot * AGENTS + agent);
            outputs(&critics, agent % critics.networks(), seen.unwrap())[0]
        }
    };
    let mut advantages = vec![0.0; path.slots + 1];
    for (slot, rewards) in path.rewards.chunks(AGENTS).enumerate().rev() {
        let reward = if is_central { rewards.iter().sum::<f32>() / 3.0 } else { rewards[agent] };
        let delta = f64::from(reward) + ppo.keys.gamma * value(slot + 1) - value(slot);
        advantages[slot] = delta + ppo.keys.gamma * ppo.keys.gae_lambda * advantages[slot + 1];
    }
    advantages[..path.slots].to_vec()
}

fn mean(values: impl Iterator<Item = f64>) -> f64 {
    let values: Vec<f64> = values.collect();
    values.iter().sum::<f64>() / values.len() as f64
}

/// All advantages of the critic that judges `agent`.
fn pooled(ppo: &Ppo<Native>, paths: &[Trajectory], agent: usize) -> Vec<f64> {
    let judged = (0..AGENTS).filter(|&other| ppo.critics.networks() == 1 || other == agent);
    judged
        .flat_map(|other| paths.iter().flat_map(move |path| advantages(ppo, path, other)))
        .collect()
}

/// One network's policy loss, cloning loss and entropy, with `shift` added to an output column.
fn actor_terms(
    ppo: &Ppo<Native>,
    paths: &[Trajectory],
    network: usize,
    shift: (usize, f64),
) -> [f64; 3] {
    let (shapes, actors, mut terms) = (&ppo.job.shapes, ppo.actor(), Vec::new());
    for agent in (0..AGENTS).filter(|&agent| ppo.layout.network_of(agent) == network) {
        let all = pooled(ppo, paths, agent);
        let centre = mean(all.iter().copied());
        let spread = mean(all.iter().map(|a| (a - centre) * (a - centre))).sqrt();
        for path in paths {
            for (slot, raw) in advantages(ppo, path, agent).into_iter().enumerate() {
                let (at, advantage) = (slot * AGENTS + agent, (raw - centre) / spread);
                let seen = &path.observations[at * shapes.observation..][..shapes.observation];
                let mut row = outputs(&actors, network, seen);
                row[shift.0] += shift.1;
                let action = &path.actions[at * shapes.action()..][..shapes.action()];
                let [log_probability, entropy, cloning] = judge(&ppo.layout, &row, action);
                let ratio = libm::exp(log_probability - f64::from(path.log_probabilities[at]));
                let gain = (ratio * advantage).min(ratio.clamp(0.8, 1.2) * advantage);
                let gate = f64::from(path.guidance[slot] != Guidance::NotAsked);
                terms.extend(path.active[at].then_some([-gain, gate * cloning, entropy]));
            }
        }
    }
    [0, 1, 2].map(|term| mean(terms.iter().map(|terms| terms[term])))
}

#[track_caller]
fn assert_close(found: f64, wanted: f64, what: &str) {
    assert!((found - wanted).abs() < 2e-4 * (1.0 + wanted.abs()), "{what}: {found}, not {wanted}");
}

#[test]
fn an_agents_own_value_ends_with_its_life_and_is_bootstrapped_only_if_that_was_cut_short() {
    let ppo = trainer("noma", "ippo", "shared");
    let mut path = trajectory(&ppo, 6, false, &mut Rng::new(&[2]));
    let life = |(slots, terminated)| brink_common::Life { slots, terminated };
    path.lives = [(0..3, true), (0..4, false), (2..6, false)].map(life).to_vec();
    let paths = std::slice::from_ref(&path);
    let streams = Streams::new(&ppo.job, paths, 1);
    let found =
        CriticBatch::new(&ppo.backend, &ppo.keys, &streams, &ppo.critics).advantages.download();

    // Each life is worth what an episode would be that ended as it does.
    let mut wanted = Vec::new();
    for (agent, life) in path.lives.iter().enumerate() {
        let (slots, terminated) = (life.slots.end, life.terminated);
        let rewards = path.rewards[..slots * AGENTS].to_vec();
        let own =
            advantages(&ppo, &Trajectory { slots, terminated, rewards, ..path.clone() }, agent);
        wanted.extend(life.slots.clone().map(|slot| (streams.row(0, slot, agent), own[slot])));
    }
    let centre = mean(wanted.iter().map(|row| row.1));
    let spread = mean(wanted.iter().map(|row| (row.1 - centre) * (row.1 - centre))).sqrt();
    for (row, advantage) in wanted {
        assert_close(found[row].into(), (advantage - centre) / spread, &format!("row {row}"));
    }
}

#[test]
fn every_variant_descends_the_documented_losses() {
    let mut rng = Rng::new(&[1]);
    for kind in ["noma", "ucmec"] {
        for (algorithm, actor) in [
            ("mr-mappo", "shared"),
            ("mr-mappo", "per-agent"),
            ("mappo", "shared"),
            ("ippo", "shared"),
            ("ippo", "per-agent"),
        ] {
            let (mut ppo, what) =
                (trainer(kind, algorithm, actor), format!("{kind} {algorithm} {actor}"));
            let paths = [(6, false), (3, true), (4, false)]
                .map(|(slots, terminated)| trajectory(&ppo, slots, terminated, &mut rng));
            let logged = ppo.update(0, &paths, &Stop::default()).unwrap();
            assert!(logged[4] > 0.1 && logged[4] < 0.9, "{what}: the clip is meant to be tried");

            let (networks, width) = (ppo.layout.networks, ppo.layout.architecture.width());
            for (term, &found) in logged[..3].iter().enumerate() {
                let each = (0..networks).map(|n| actor_terms(&ppo, &paths, n, (0, 0.0))[term]);
                assert_close(found, mean(each), &format!("{what}: {}", ppo.statistics()[term]));
            }
            // The last parameters add straight to the outputs: biases, then log σ.
            let gradients = ppo.actors.download(Part::Gradient);
            for (network, column) in (0..networks).flat_map(|n| (0..width).map(move |c| (n, c))) {
                let loss = |by| {
                    let [policy, cloning, entropy] =
                        actor_terms(&ppo, &paths, network, (column, by));
                    policy + cloning - 0.1 * entropy
                };
                let found = gradients.parameters(network).rchunks(width).next().unwrap()[column];
                let what = format!("{what}: actor {network}, column {column}");
                assert_close(found.into(), (loss(1e-7) - loss(-1e-7)) / 2e-7, &what);
            }
            let gradients = ppo.critics.download(Part::Gradient);
            for network in 0..gradients.networks() {
                let errors = pooled(&ppo, &paths, network);
                let loss = |by: f64| mean(errors.iter().map(|error| (by - error) * (by - error)));
                let found = *gradients.parameters(network).last().unwrap();
                assert_close(
                    found.into(),
                    (loss(1e-6) - loss(-1e-6)) / 2e-6,
                    &format!("{what}: critic"),
                );
            }
        }
    }
}

#[test]
fn value_clipping_stops_the_pull_only_once_a_value_has_moved_toward_its_target() {
    let ppo = trainer("noma", "mappo", "shared");
    let paths = [trajectory(&ppo, 6, false, &mut Rng::new(&[2]))];
    let error = advantages(&ppo, &paths[0], 0)[0] as f32;
    assert!(error.abs() > 0.4, "the target is meant to lie beyond the clip: {error}");
    let batch =
        CriticBatch::new(&Native, &ppo.keys, &Streams::new(&ppo.job, &paths, 1), &ppo.critics);
    let state = &paths[0].states[..ppo.job.shapes.state];
    let old = outputs(&ppo.critics.download(Part::Parameters), 0, state)[0] as f32;
    let moves = [0.1, 0.3, -0.3].map(|step| step * error.signum());
    let column = |values: [f32; 3]| -> Array<Native> { Native.upload(values.to_vec(), 1) };
    let minibatch = Minibatch { indices: &vec![0; 3], part: 0..3, shares: column([1.0; 3]) };
    let pulls =
        batch.gradient(&minibatch, column(moves.map(|step| old + step)), false).0.download();
    for (found, wanted) in pulls.into_iter().zip([moves[0] - error, 0.0, moves[2] - error]) {
        assert_close(found.into(), 2.0 * f64::from(wanted), "pull");
    }
}

#[test]
fn each_epoch_visits_every_slot_once_in_near_equal_minibatches() {
    let keys = PpoKeys { epochs: 3, minibatches: 4, ..PpoKeys::default() };
    let plan = Plan::new(&keys, 22, &mut Rng::new(&[3]));
    let minibatches: Vec<_> = plan.minibatches().collect();
    assert_eq!(minibatches.iter().map(|slots| slots.len()).collect::<Vec<_>>(), [5, 6].repeat(6));
    assert_ne!(minibatches[0], minibatches[4]);
    for epoch in minibatches.chunks(4) {
        let mut slots = epoch.concat();
        slots.sort_unstable();
        assert_eq!(slots, (0..22).collect::<Vec<_>>());
    }
    assert_eq!(Plan::new(&keys, 2, &mut Rng::new(&[3])).minibatches().count(), 6);
}
