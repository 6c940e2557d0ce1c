//! The gradients and schedules of the algorithms that learn from replay.

use std::collections::HashMap;

use brink_common::random::Rng;
use brink_common::{Life, Stop, Trajectory, seeding};
use brink_nn::{Architecture, Weights};
use brink_rl::method::Reward;
use brink_rl::replay::Transition;
use brink_rl::{Device, HeadColumns, Policy, StateDict};
use serde_json::json;

use crate::case::{self, Case, SLOTS, devices};
use crate::scalar::{Scalar, mean, sum};
use crate::textbook::{At, Networks, constants};
use crate::value_based::mixer_sizes;

const BATCH_SLOTS: usize = 16;

/// Each update is one step of size zero.
pub fn cases() -> Vec<Case> {
    let common = json!({
        "steps_per_update": 1, "batch_slots": BATCH_SLOTS, "episodes_per_update": 3, "gamma": 0.8,
        "actor_learning_rate": 0, "critic_learning_rate": 0, "reward_scale": 2, "warmup_share": 0,
        "output_penalty": 0.3, "temperature": 0.7, "actor_delay": 1, "target_noise": 0.6,
        "initial_temperature": 0.4, "temperature_learning_rate": 0.1,
    });
    let mut cases = Vec::new();
    for actor in [json!({"actor": "shared"}), json!({"actor": "per-agent"})] {
        for env_spec in [case::continuous(), case::mixed_groups()] {
            for method in ["maddpg", "matd3", "masac"].map(|name| json!({"algorithm": name})) {
                let case = Case::new(&env_spec, &[&common, &actor, &method]);
                if actor["actor"] == "shared" {
                    cases.push(case.with(&json!({"reward": "own"})));
                }
                cases.push(case);
            }
        }
        let gru = json!({"memory": "gru", "sequence_length": 3, "actor_hidden": [2]});
        let value_based = [
            [json!({"algorithm": "iql"}), json!({})],
            [json!({"algorithm": "iql", "double_q": false, "reward": "team"}), json!({})],
            [json!({"algorithm": "iql", "dueling": true}), gru.clone()],
            [json!({"algorithm": "vdn", "dueling": true, "double_q": false}), json!({})],
            [json!({"algorithm": "qmix", "mixing_width": 2}), json!({})],
            [json!({"algorithm": "qmix", "mixing_width": 2}), gru],
        ];
        for env_spec in [case::discrete(), case::discrete_groups()] {
            for [method, memory] in &value_based {
                cases.push(Case::new(&env_spec, &[&common, &actor, method, memory]));
            }
        }
    }
    cases
}

/// One step of a case, and what every device made of it.
pub struct Step<'a> {
    pub case: &'a Case,
    pub before: StateDict,
    pub after: Vec<StateDict>,
    td_losses: Vec<f64>,
    pub transitions: Vec<Transition<'a>>,
}

/// One critic's transition: its index in the batch, and the agent whose critic it is.
pub type Term = (usize, usize);

/// Standard draws, by the transition's index, the agent and the head's first output.
pub type Noise = HashMap<[usize; 3], Vec<f64>>;

fn critic_names(case: &Case) -> &'static [&'static str] {
    match case.learning().kind.name {
        "maddpg" => &["critic"],
        "matd3" | "masac" => &["critic", "twin"],
        _ => &[],
    }
}

/// Each agent has a critic if it earns its own reward.
pub fn critic_count(case: &Case) -> usize {
    if case.learning().signals.reward == Reward::Own { case.job.env_spec.agents() } else { 1 }
}

fn critic_inputs(case: &Case) -> usize {
    let env_spec = &case.job.env_spec;
    let outputs = |heads: &[brink_common::Head]| {
        heads.iter().map(|it| it.distribution.output_width()).sum::<usize>()
    };
    env_spec.state + env_spec.groups.iter().map(|it| it.agents * outputs(&it.heads)).sum::<usize>()
}

/// Returns a model whose target networks differ from the learning ones.
fn initial_state(case: &Case) -> StateDict {
    let mut state = case.untrained();
    let mut rng = Rng::new(&[2]);
    let layout = case.learning().policy_layout(&case.job.env_spec);
    let mut draw = |architecture: &Architecture, networks| {
        Weights::orthogonal(architecture, networks, 1.0, 0.0, || rng.normal() as f32)
    };
    for (group, actor) in layout.actors.iter().enumerate() {
        let name = brink_rl::stack_name("actor", group) + ".target";
        state.tensors.insert_weights(&name, &draw(&actor.architecture, actor.networks));
    }
    let critic = Architecture {
        inputs: critic_inputs(case),
        outputs: 1,
        ..layout.actors[0].architecture.clone()
    };
    if let Some(sizes) = mixer_sizes(case) {
        let [inputs, outputs] = sizes;
        let hidden = case.learning().networks.critic_hidden.clone();
        let mixer = Architecture { inputs, hidden, outputs, is_recurrent: false, ..critic.clone() };
        state.tensors.insert_weights("mixer.target", &draw(&mixer, 1));
    }
    if case.learning().kind.name == "masac" {
        // Each head gets another temperature, so that none can stand in for another.
        let heads = case.job.env_spec.heads().count();
        let log_temperatures = (0..heads).map(|head| -0.5 - 0.3 * head as f32).collect();
        state.tensors.insert("scalars".to_string(), vec![heads], log_temperatures);
    }
    for name in critic_names(case) {
        state.tensors.insert_weights(&format!("{name}.target"), &draw(&critic, critic_count(case)));
    }
    state
}

pub fn one_hot<S: Scalar>(index: usize, length: usize) -> Vec<S> {
    (0..length).map(|other| f64::from(other == index).into()).collect()
}

/// Encodes one head of the action that was executed.
pub fn executed<S: Scalar>(at: &At<'_>, head: &HeadColumns) -> Vec<S> {
    let own = &at.action()[head.action.clone()];
    match head.head.is_continuous() {
        true => constants(&Vec::from_iter(own.iter().map(|x| x.clamp(-1.0, 1.0)))),
        false => one_hot(own[0] as usize, head.output.len()),
    }
}

/// Has the value of a one-hot sample, and the slope of the Gumbel-softmax. It takes the logits, and
/// the same as constants.
pub fn straight_through<S: Scalar>(
    at: &At<'_>,
    head: &HeadColumns,
    logits: [Vec<S>; 2],
    gumbels: &[f64],
    temperature: f64,
) -> Vec<S> {
    let [soft, fixed] = logits.map(|logits| {
        let perturbed =
            logits.into_iter().zip(gumbels).map(|(x, &it)| (x + it.into()) / temperature.into());
        at.softmax(head, &perturbed.collect::<Vec<_>>())
    });
    let hard = one_hot::<S>(at.best(head, &fixed), fixed.len());
    hard.into_iter().zip(soft).zip(fixed).map(|((hard, soft), fixed)| hard + soft - fixed).collect()
}

impl<'a> Step<'a> {
    /// Lists every agent in a transition, `shift` slots later.
    pub fn agents(&self, index: usize, shift: usize) -> Vec<At<'a>> {
        let Transition { trajectory, slot, .. } = self.transitions[index];
        let agents = 0..self.case.job.env_spec.agents();
        agents.map(|agent| self.case.at(trajectory, slot + shift, agent)).collect()
    }

    pub fn decisions(&self, group: usize, shift: usize) -> Vec<(usize, At<'a>)> {
        let all = (0..self.transitions.len())
            .flat_map(|index| self.agents(index, shift).into_iter().map(move |at| (index, at)));
        all.filter(|(_, at)| at.group == group && at.is_active()).collect()
    }

    /// Repeats a step's draws. They go by group, head and network, with padding for short blocks.
    pub fn noise(
        &self,
        shift: usize,
        is_drawn: impl Fn(&HeadColumns) -> bool,
        rng: &mut Rng,
    ) -> Noise {
        let mut noise = Noise::new();
        let layout = self.case.learning().policy_layout(&self.case.job.env_spec);
        for (group, actor) in layout.actors.iter().enumerate() {
            let decisions = self.decisions(group, shift);
            let block = |network| {
                Vec::from_iter(
                    decisions.iter().filter(|(_, at)| at.member % actor.networks == network),
                )
            };
            let blocks: Vec<_> = (0..actor.networks).map(block).collect();
            let rows = blocks.iter().map(Vec::len).fold(1, usize::max);
            for head in actor.head_columns().iter().filter(|head| is_drawn(head)) {
                for decision in blocks.iter().flat_map(|block| (0..rows).map(|row| block.get(row)))
                {
                    let draw = |_| match head.head.is_continuous() {
                        true => rng.normal(),
                        false => -libm::log(-libm::log(rng.unit())),
                    };
                    let draws: Vec<f64> = head.output.clone().map(draw).collect();
                    noise.extend(
                        decision.map(|(index, at)| ([*index, at.agent, head.output.start], draws)),
                    );
                }
            }
        }
        noise
    }

    /// Returns Q(s, a), where `act` gives each head of each active agent's encoded action.
    pub fn q_value<S: Scalar>(
        critic: &Networks<S>,
        owner: usize,
        agents: &[At<'_>],
        act: impl Fn(&At<'_>, &HeadColumns) -> Vec<S>,
    ) -> S {
        let mut inputs = constants(agents[0].state());
        for at in agents {
            for head in at.heads() {
                inputs.extend(if at.is_active() {
                    act(at, &head)
                } else {
                    vec![0.0.into(); head.output.len()]
                });
            }
        }
        critic.outputs(owner, &inputs).remove(0)
    }

    pub fn critic(&self, state: &StateDict, name: &str) -> Networks<f64> {
        self.case.critics(state, name, [critic_inputs(self.case), 1], critic_count(self.case))
    }

    pub fn assert_td_loss(&self, wanted: f64) {
        for found in &self.td_losses {
            assert!(
                (found / wanted - 1.0).abs() < 1e-4,
                "{}: {found}, not {wanted}",
                self.case.name
            );
        }
    }

    fn life(&self, (index, owner): Term) -> Life {
        let trajectory = self.transitions[index].trajectory;
        if critic_count(self.case) == 1 { trajectory.team_life() } else { trajectory.life(owner) }
    }

    /// Each critic has a term for each transition in the life that it values.
    pub fn terms(&self) -> Vec<Term> {
        let owners = |index| (0..critic_count(self.case)).map(move |owner| (index, owner));
        let is_alive = |&(index, owner): &Term| {
            let Transition { trajectory, slot, .. } = self.transitions[index];
            owner < trajectory.agents && self.life((index, owner)).slots.contains(&slot)
        };
        (0..self.transitions.len()).flat_map(owners).filter(is_alive).collect()
    }

    pub fn td_target(&self, term @ (index, owner): Term, next_value: f64) -> f64 {
        let life = self.life(term);
        let is_terminal = life.terminated && self.transitions[index].slot + 1 == life.slots.end;
        2.0 * self.agents(index, 0)[owner].reward()
            + if is_terminal { 0.0 } else { 0.8 * next_value }
    }

    /// Checks the gradient of every stack of critics, and returns them as constants.
    pub fn check_critics<S: Scalar>(&self, next_value: impl Fn(Term) -> f64) -> Vec<Networks<S>> {
        let Self { case, before, after, .. } = self;
        let now: Vec<_> = (0..BATCH_SLOTS).map(|index| self.agents(index, 0)).collect();
        let terms = self.terms();
        let targets: Vec<_> = terms.iter().map(|&it| self.td_target(it, next_value(it))).collect();
        let td_loss = |critic: &Networks<S>| {
            sum(terms.iter().zip(&targets).map(|(&(index, owner), &target)| {
                (Self::q_value(critic, owner, &now[index], executed) - target.into()).square()
            })) / S::from(BATCH_SLOTS as f64)
        };
        let mut critics = Vec::new();
        for name in critic_names(case) {
            let found: Vec<_> =
                after.iter().map(|state| self.critic(state, &format!("{name}.adam_m"))).collect();
            let critic = self.critic(before, name);
            critic.assert_gradient(&found, &format!("the {name} of {}", case.name), td_loss);
            critics.push(critic.constant());
        }
        self.assert_td_loss(td_loss(&critics[0]).value() / critic_count(case) as f64);
        critics
    }

    /// Checks each group's gradient of a loss of all groups' actors.
    pub fn check_actors<S: Scalar>(&self, loss: impl Fn(&[Networks<S>]) -> S) {
        let Self { case, before, after, .. } = self;
        for group in 0..case.job.env_spec.groups.len() {
            let found: Vec<_> = after.iter().map(|it| case.actors(it, group, ".adam_m")).collect();
            let what = format!("the actor of {}", case.name);
            case.actors(before, group, "").assert_gradient(&found, &what, |own| {
                let mut actors = self.actors("");
                actors[group] = own.clone();
                loss(&actors)
            });
        }
    }

    /// Returns every group's actors before the step, or with a `suffix` what lies beside them.
    pub fn actors<S: Scalar>(&self, suffix: &str) -> Vec<Networks<S>> {
        let groups = 0..self.case.job.env_spec.groups.len();
        groups.map(|group| self.case.actors(&self.before, group, suffix).constant()).collect()
    }

    fn check_ddpg<S: Scalar>(&self, rng: &mut Rng) {
        let Self { case, before, .. } = self;
        let names = critic_names(case);
        let smoothing = self.noise(1, |_| names.len() == 2, rng);
        let gumbels = self.noise(0, |head| !head.head.is_continuous(), rng);
        let now: Vec<_> = (0..BATCH_SLOTS).map(|index| self.agents(index, 0)).collect();

        let critics = critic_count(case);
        let terms = self.terms();
        let batch_size = S::from(BATCH_SLOTS as f64);

        let next_value = |(index, owner): Term| {
            let act = |at: &At<'_>, head: &HeadColumns| {
                let outputs = at.outputs(&case.actors(before, at.group, ".target"));
                let noise = smoothing
                    .get(&[index, at.agent, head.output.start])
                    .cloned()
                    .unwrap_or(vec![0.0; 3]);
                let pairs = outputs[head.output.clone()].iter().zip(noise);
                if head.head.is_continuous() {
                    return pairs
                        .map(|(x, z)| {
                            (Scalar::tanh(*x) + (0.6 * z).clamp(-0.5, 0.5)).clamp(-1.0, 1.0)
                        })
                        .collect();
                }
                one_hot(
                    at.best(head, &Vec::from_iter(pairs.map(|(x, gumbel)| x + gumbel))),
                    head.output.len(),
                )
            };
            let value = |name| {
                Self::q_value(
                    &self.critic(before, &format!("{name}.target")),
                    owner,
                    &self.agents(index, 1),
                    act,
                )
            };
            names.iter().map(value).fold(f64::MAX, f64::min)
        };
        let critic = self.check_critics::<S>(next_value).swap_remove(0);

        let start = self.actors::<S>("");
        let actor_loss = |actors: &[Networks<S>]| {
            let q_values = terms.iter().map(|&(index, owner)| {
                Self::q_value(&critic, owner, &now[index], |at, head| {
                    if critics > 1 && at.agent != owner {
                        return executed(at, head);
                    }
                    let own = |actors: &[Networks<S>]| {
                        at.outputs(&actors[at.group])[head.output.clone()].to_vec()
                    };
                    let Some(gumbels) = gumbels.get(&[index, at.agent, head.output.start]) else {
                        return own(actors).into_iter().map(S::tanh).collect();
                    };
                    straight_through(at, head, [own(actors), own(&start)], gumbels, 0.7)
                })
            });
            let active = now.iter().flatten().filter(|at| at.is_active());
            mean(active.flat_map(|at| at.outputs(&actors[at.group])).map(S::square)) * 0.3.into()
                - sum(q_values) / batch_size.clone()
        };
        self.check_actors(actor_loss);
    }
}

pub fn check_gradients<S: Scalar>(case: &Case) {
    let trajectories = case.trajectories();
    let before = initial_state(case);
    let outcomes = devices().into_iter().map(|device| case.update(device, &before, &trajectories));
    let (after, td_losses) = outcomes.map(|(state, metrics)| (state, metrics[0])).unzip();
    let rng = &mut seeding::update(case.job.spec.seed, 0);
    let window_slots = case.learning().memory.window_slots();
    let transitions = Transition::sample(&trajectories, SLOTS, window_slots, BATCH_SLOTS, rng);
    let step = Step { case, before, after, td_losses, transitions };
    match case.learning().kind.name {
        "iql" => step.check_dqn::<S>(),
        "vdn" | "qmix" => step.check_decomposition::<S>(),
        "masac" => step.check_sac::<S>(rng),
        _ => step.check_ddpg::<S>(rng),
    }
}

#[test]
fn every_loss_has_the_gradient_that_finite_differences_find() {
    cases().iter().for_each(check_gradients::<f64>);
}

#[test]
fn the_actor_waits_for_the_warm_up_and_then_for_every_third_step_as_the_targets_do() {
    let method = json!({
        "algorithm": "matd3", "actor_delay": 3, "actor_learning_rate": 0.01, "target_rate": 0.5,
        "episodes": 20, "episodes_per_update": 2, "warmup_share": 0.35, "steps_per_update": 1,
    });
    let case = Case::new(&case::discrete(), &[&method]);
    let trajectories = case.trajectories();
    let mut trainer = Device::Cpu.trainer(&case.job, &initial_state(&case)).unwrap();
    let stacks = |state: StateDict| {
        let twin = |name| case.critics(&state, name, [critic_inputs(&case), 1], 1);
        let actors = |suffix| case.actors(&state, 0, suffix);
        [actors(""), actors(".target"), twin("twin"), twin("twin.target")].map(|it| it.parameters)
    };
    let mut changed_at = [const { Vec::new() }; 4];
    for step in 1..=9 {
        let before = stacks(trainer.state_dict());
        trainer.update(step - 1, &trajectories, &Stop::default()).unwrap();
        for ((steps, before), after) in
            changed_at.iter_mut().zip(before).zip(stacks(trainer.state_dict()))
        {
            steps.extend((before != after).then_some(step));
        }
    }
    assert_eq!(changed_at, [vec![6, 9], vec![3, 6, 9], (1..=9).collect(), vec![3, 6, 9]]);
}

/// A torch device keeps a ring of the buffer's episodes, which the native back end does not.
#[test]
fn a_model_that_is_loaded_anew_for_each_update_learns_the_same_as_the_buffer_turns_over() {
    const CAPACITY: usize = 5;
    let keys = json!({
        "actor_learning_rate": 0.01, "episodes_per_update": 3, "replay_episodes": CAPACITY,
        "warmup_share": 0, "normalize_observations": true, "normalize_values": true,
        "agent_id": true,
    });
    for (method, env_spec) in [
        (json!({"algorithm": "matd3"}), case::mixed_groups()),
        (json!({"algorithm": "masac"}), case::mixed_groups()),
        (json!({"algorithm": "iql"}), case::discrete_groups()),
        (
            json!({"algorithm": "qmix", "memory": "gru", "sequence_length": 2}),
            case::discrete_groups(),
        ),
    ] {
        let case = Case::new(&env_spec, &[&keys, &method]);
        // A short episode comes to overwrite a long one, and no two are alike.
        let mut all: Vec<Trajectory> = case.trajectories().into_iter().cycle().take(21).collect();
        for (trajectory, shift) in all.iter_mut().zip(0..) {
            trajectory.observations.rotate_left(shift);
            trajectory.states.iter_mut().for_each(|number| *number += shift as f32);
        }
        for device in devices() {
            let mut running = device.trainer(&case.job, &initial_state(&case)).unwrap();
            for update in 2..7 {
                let end = 3 * (update + 1);
                let mut loaded = device.trainer(&case.job, &running.state_dict()).unwrap();
                for trainer in [&mut running, &mut loaded] {
                    trainer
                        .update(update as u64, &all[end - CAPACITY..end], &Stop::default())
                        .unwrap();
                }
                assert!(running.state_dict() == loaded.state_dict(), "{method}, update {update}");
            }
        }
    }
}

#[test]
fn a_run_that_starts_from_a_policy_has_it_as_its_targets_too() {
    let case =
        Case::new(&case::mixed_groups(), &[&json!({"algorithm": "maddpg", "actor": "per-agent"})]);
    let shared = case.with(&json!({"actor": "shared", "actor_head_gain": 2}));
    let layout = shared.learning().policy_layout(&shared.job.env_spec);
    let policy = Policy::read(&layout, &shared.untrained().tensors, "actor").unwrap();
    let state = StateDict::untrained(&case.job, case.learning(), Some(&policy));
    for (group, weights) in policy.weights().iter().enumerate() {
        for suffix in ["", ".target"] {
            let copies = Networks::new(weights).parameters.repeat(2);
            assert_eq!(case.actors(&state, group, suffix).parameters, copies);
        }
    }
}
