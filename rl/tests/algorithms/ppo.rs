//! The PPO family's gradients and metrics.

use brink_common::random::Rng;
use brink_common::{Trajectory, seeding};
use brink_rl::method::{CriticInput, Reward};
use brink_rl::{Device, StateDict, stack_name};
use serde_json::json;

use crate::case::{self, Case, devices};
use crate::scalar::{Scalar, mean, sum};
use crate::textbook::{At, Networks, Seen};

pub fn cases() -> Vec<Case> {
    // These are large enough for every term to show in the gradient.
    let common = json!({
        "epochs": 1, "minibatches": 1, "episodes_per_update": 3, "initial_log_std": -0.5,
        "entropy_weight": 0.1, "cloning_weight": 0.7, "critic_learning_rate": 0.03,
    });
    let methods = [
        json!({"algorithm": "mr-mappo"}),
        json!({
            "algorithm": "mr-mappo-plus", "episodes_per_world": 2, "activation": "relu",
            "actor_hidden": [5], "critic_hidden": [5], "master_role": "teacher", "clip": 0.3,
        }),
        json!({"algorithm": "mappo", "value_clip": 0.02}),
        json!({"algorithm": "mappo", "reward": "own"}),
        json!({"algorithm": "ippo", "value_clip": 0.02}),
        json!({"algorithm": "ippo", "reward": "team"}),
        json!({"algorithm": "mr-mappo", "memory": "gru", "actor_hidden": [2, 2], "critic_hidden": [2]}),
        json!({"algorithm": "ippo", "memory": "gru", "sequence_length": 2, "actor_hidden": [2], "critic_hidden": [2]}),
        json!({"algorithm": "happo", "actor_learning_rate": 0.05}),
        json!({
            "algorithm": "happo", "actor_learning_rate": 0.05, "memory": "gru",
            "actor_hidden": [2], "critic_hidden": [2],
        }),
    ];
    let mut cases = Vec::new();
    for method in &methods {
        for actor in ["shared", "per-agent"] {
            for env_spec in [case::continuous(), case::mixed_groups()] {
                if method["algorithm"] == "happo" && actor == "shared" && env_spec.groups.len() == 1
                {
                    continue;
                }
                cases.push(Case::new(&env_spec, &[&common, method, &json!({"actor": actor})]));
            }
        }
    }
    cases
}

/// Lists a group's active agents in every slot, with the index of the episode.
fn decisions<'a>(
    case: &'a Case,
    trajectories: &'a [Trajectory],
    group: usize,
) -> Vec<(usize, At<'a>)> {
    let mut all = Vec::new();
    for (episode, trajectory) in trajectories.iter().enumerate() {
        for slot in 0..trajectory.slots {
            let agents = case.job.env_spec.members(group).map(|it| case.at(trajectory, slot, it));
            all.extend(agents.filter(At::is_active).map(|at| (episode, at)));
        }
    }
    all
}

/// Gives the trajectories old log-probabilities that put ratios on both sides of the clip, and one
/// past the limit.
pub fn trajectories(case: &Case) -> Vec<Trajectory> {
    let unscored = case.trajectories();
    let mut trajectories = unscored.clone();
    let mut rng = Rng::new(&[4]);
    for group in 0..case.job.env_spec.groups.len() {
        let actors = case.actors(&case.untrained(), group, "");
        for (number, (episode, at)) in decisions(case, &unscored, group).into_iter().enumerate() {
            let log_prob = at.evaluate(&at.outputs(&actors), at.action()).log_prob;
            let shift = if number == 0 { 30.0 } else { 0.3 * rng.normal() };
            trajectories[episode].log_probs[at.index()] = (log_prob + shift) as f32;
        }
    }
    trajectories
}

/// One slot as a critic sees it. A central critic counts as agent 0's.
struct Step {
    episode: usize,
    slot: usize,
    agent: usize,
    member: usize,
    seen: Seen,
    old_value: f64,
    target: f64,
    advantage: f64,
}

struct Critics<'a> {
    case: &'a Case,
    group: usize,
    is_central: bool,
}

impl Critics<'_> {
    /// A critic sees every slot of the life that begins in the slot `first`, idle ones too.
    fn seen(&self, at: &At<'_>, first: usize) -> Seen {
        at.seen(first..at.slot, |at| {
            [at.state(), if self.is_central { &[] } else { at.observation() }].concat()
        })
    }

    fn read(&self, state: &StateDict, suffix: &str) -> Networks<f64> {
        let Self { case, group, is_central } = *self;
        let actors = &case.learning().policy_layout(&case.job.env_spec).actors[group];
        let inputs =
            case.job.state_width() + if is_central { 0 } else { actors.architecture.inputs };
        let networks = if is_central { 1 } else { actors.networks };
        case.critics(state, &(stack_name("critic", group) + suffix), [inputs, 1], networks)
    }

    /// Estimates the advantages with the untrained critics.
    fn steps(&self, trajectories: &[Trajectory]) -> Vec<Step> {
        let case = self.case;
        let critics = self.read(&case.untrained(), "");
        let gamma = case.number("gamma");
        let mut steps = Vec::new();
        for (episode, trajectory) in trajectories.iter().enumerate() {
            let members =
                if self.is_central { 0..1 } else { case.job.env_spec.members(self.group) };
            for agent in members.filter(|&agent| agent < trajectory.agents) {
                let life =
                    if self.is_central { trajectory.team_life() } else { trajectory.life(agent) };
                let first = life.slots.start;
                let value =
                    |at: &At<'_>| critics.outputs_after(at.member, &self.seen(at, first))[0];
                let last = case.at(trajectory, life.slots.end, agent);
                let mut next_value = if life.terminated { 0.0 } else { value(&last) };
                let mut advantage = 0.0;
                for slot in life.slots.rev() {
                    let at = last.in_slot(slot);
                    let old_value = value(&at);
                    let delta = at.reward() + gamma * next_value - old_value;
                    advantage = delta + gamma * case.number("gae_lambda") * advantage;
                    next_value = old_value;
                    let target = advantage + old_value;
                    let seen = self.seen(&at, first);
                    let member = at.member;
                    steps.push(Step {
                        episode,
                        slot,
                        agent,
                        member,
                        seen,
                        old_value,
                        target,
                        advantage,
                    });
                }
            }
        }
        if case.number("episodes_per_world") == 2.0 {
            // Episodes 0 and 1 are each other's baseline, and episode 2 is alone in its world.
            let baseline = |step: &Step| {
                let other =
                    steps.iter().find(|it| it.episode + step.episode == 1 && it.slot == step.slot);
                other.map_or(0.0, |other| other.advantage)
            };
            let baselines: Vec<_> = steps.iter().map(baseline).collect();
            steps.iter_mut().zip(baselines).for_each(|(step, baseline)| step.advantage -= baseline);
        }
        for network in 0..critics.count() {
            let own = steps.iter_mut().filter(|step| step.member % critics.count() == network);
            let own: Vec<_> = own.map(|step| &mut step.advantage).collect();
            let centre = mean(own.iter().map(|it| **it));
            let std = mean(own.iter().map(|it| (**it - centre).square())).sqrt();
            own.into_iter().for_each(|advantage| *advantage = (*advantage - centre) / std);
        }
        steps
    }
}

/// Sums over the networks the mean of each one's own terms, which come with an agent's index.
fn sum_of_means<S: Scalar>(networks: usize, terms: Vec<(usize, S)>) -> S {
    sum((0..networks).map(|network| {
        mean(terms.iter().filter(|(member, _)| member % networks == network).map(|it| it.1.clone()))
    }))
}

/// Returns HAPPO's factor on a decision's advantage: the product of the ratios, under their `updated`
/// weights, of the agents in the same slot whose networks had their turn before its own, over
/// that product's mean in all slots.
fn factor_of_earlier_turns(
    case: &Case,
    updated: &StateDict,
    at: &At<'_>,
    trajectories: &[Trajectory],
) -> f64 {
    let window_slots = case.learning().memory.window_slots();
    let windows = trajectories.iter().map(|it| it.slots.div_ceil(window_slots)).sum();
    let actors = case.learning().policy_layout(&case.job.env_spec).actors;
    let networks_of = |group: usize| (0..actors[group].networks).map(move |it| (group, it));
    let mut order: Vec<_> = (0..actors.len()).flat_map(networks_of).collect();
    let rng = &mut seeding::update(case.job.spec.seed, 0);
    rng.shuffle(&mut vec![0; windows]);
    rng.shuffle(&mut order);
    let turn_of = |at: &At<'_>| {
        order.iter().position(|&it| it == (at.group, at.member % actors[at.group].networks))
    };
    let product = |trajectory: &Trajectory, slot| {
        let agents = (0..trajectory.agents).map(|agent| case.at(trajectory, slot, agent));
        let earlier = agents.filter(|it| it.is_active() && turn_of(it) < turn_of(at));
        Scalar::exp(sum(earlier.map(|it| {
            let outputs = it.outputs(&case.actors(updated, it.group, ""));
            it.evaluate(&outputs, it.action()).log_prob
                - f64::from(trajectory.log_probs[it.index()])
        })))
    };
    let all = trajectories.iter().flat_map(|it| (0..it.slots).map(move |slot| product(it, slot)));
    product(at.trajectory, at.slot) / mean(all)
}

/// Checks the second step of an update, since values are never clipped in the first. For HAPPO it
/// checks the first, since a network's steps there follow all those of the networks before it.
pub fn check_gradients<S: Scalar>(case: &Case) {
    let trajectories = trajectories(case);
    let untrained = case.untrained();
    let is_happo = case.learning().kind.name == "happo";
    let before_step = match is_happo {
        true => untrained.clone(),
        false => case.update(Device::Cpu, &untrained, &trajectories).0,
    };
    // Windows begin in the states that the networks reached before the update.
    let at_step = |read: &dyn Fn(&StateDict) -> Networks<f64>| {
        let mut networks = read(&before_step);
        networks.earlier_parameters = read(&untrained).parameters;
        networks
    };
    let whole = case.with(&json!({"epochs": if is_happo { 1 } else { 2 }}));
    let outcomes = devices().into_iter().map(|it| whole.update(it, &untrained, &trajectories));
    let (states, metrics): (Vec<_>, Vec<_>) = outcomes.unzip();
    let signals = &case.learning().signals;
    let is_central = signals.reward == Reward::Team && signals.critic_input == CriticInput::State;
    let clip = case.number("clip");
    let mut actor_metrics = [0.0; 3];
    let mut actor_count = 0.0;

    for group in 0..case.job.env_spec.groups.len() {
        let critics = Critics { case, group: if is_central { 0 } else { group }, is_central };
        let steps = critics.steps(&trajectories);
        let limit = case.number("value_clip");
        let found: Vec<_> = states.iter().map(|state| critics.read(state, ".adam_m")).collect();
        let what = format!("the critic of {}", case.name);
        at_step(&|state| critics.read(state, "")).assert_gradient::<S>(&found, &what, |critics| {
            let mut is_clip_tried = limit == 0.0;
            let losses = steps.iter().map(|step| {
                let value = critics.outputs_after(step.member, &step.seen).remove(0);
                let loss = (value.clone() - step.target.into()).square();
                let held = value.clipped(step.old_value - limit, step.old_value + limit);
                let held_loss = (held - step.target.into()).square();
                is_clip_tried |= held_loss.value() > loss.value();
                (step.member, if limit > 0.0 { loss.larger(held_loss) } else { loss })
            });
            let losses = losses.collect();
            assert!(is_clip_tried, "the value clip is meant to bite in {what}");
            sum_of_means(critics.count(), losses)
        });

        let decisions = decisions(case, &trajectories, group);
        let advantage_of = |(episode, at): &(usize, At<'_>)| {
            let agent = if is_central { 0 } else { at.agent };
            let is_own = |it: &&Step| [it.episode, it.slot, it.agent] == [*episode, at.slot, agent];
            let factor =
                is_happo.then(|| factor_of_earlier_turns(case, &states[0], at, &trajectories));
            steps.iter().find(is_own).unwrap().advantage * factor.unwrap_or(1.0)
        };
        let advantages: Vec<_> = decisions.iter().map(advantage_of).collect();
        // These are the policy loss, the cloning loss and the entropy.
        let terms = |actors: &Networks<S>| {
            let mut terms = [const { Vec::new() }; 3];
            for ((_, at), &advantage) in decisions.iter().zip(&advantages) {
                let outputs = at.outputs(actors);
                let executed = at.evaluate(&outputs, at.action());
                let log_ratio =
                    executed.log_prob - f64::from(at.trajectory.log_probs[at.index()]).into();
                let ratio = log_ratio.clipped(-20.0, 20.0).exp();
                let clipped = ratio.clone().clipped(1.0 - clip, 1.0 + clip) * advantage.into();
                let cloning_loss =
                    at.teacher_action().map(|it| at.evaluate(&outputs, it).cloning_loss);
                terms[0]
                    .push((at.member, S::from(0.0) - (ratio * advantage.into()).smaller(clipped)));
                terms[1].push((at.member, cloning_loss.unwrap_or(0.0.into())));
                terms[2].push((at.member, executed.entropy));
            }
            terms.map(|terms| sum_of_means(actors.count(), terms))
        };
        let actors = at_step(&|state| case.actors(state, group, ""));
        let found: Vec<_> =
            states.iter().map(|state| case.actors(state, group, ".adam_m")).collect();
        actors.assert_gradient::<S>(&found, &format!("the actor of {}", case.name), |actors| {
            let [policy_loss, cloning_loss, entropy] = terms(actors);
            policy_loss + cloning_loss * case.number("cloning_weight").into()
                - entropy * case.number("entropy_weight").into()
        });
        for (total, term) in actor_metrics.iter_mut().zip(terms(&actors.constant())) {
            *total += term.value();
        }
        actor_count += actors.count() as f64;
    }
    for metrics in metrics {
        for (found, total) in metrics.iter().zip(actor_metrics) {
            let wanted = total / actor_count;
            assert!(
                (found - wanted).abs() < 2e-4 * (1.0 + wanted.abs()),
                "{}: {found}, not {wanted}",
                case.name
            );
        }
        assert!((0.1..0.9).contains(&metrics[4]), "the clip is meant to be tried in {}", case.name);
    }
}

#[test]
fn every_loss_has_the_gradient_that_finite_differences_find() {
    cases().iter().for_each(check_gradients::<f64>);
}

#[test]
fn a_ratio_past_its_limit_leaves_the_update_finite() {
    let case = &cases()[0];
    let mut trajectories = trajectories(case);
    trajectories[0].log_probs.fill(-200.0);
    let (state, metrics) = case.update(Device::Cpu, &case.untrained(), &trajectories);
    assert_eq!(state.tensors.non_finite(), None);
    assert!(metrics.iter().all(|metric| metric.is_finite()), "{metrics:?}");
}
