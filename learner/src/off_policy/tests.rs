//! One step on every back end, against finite differences of the losses written out plainly.

use std::collections::HashMap;

use brink_common::random::Rng;
use brink_common::{Condition, Distribution, Head, RunSpec};
use brink_experiment::Catalog;
use brink_nn::{Architecture, Native};
use brink_rl::HeadPlace;
use brink_rl::method::{DdpgKeys, Td3Keys};
use serde_json::{Value, json};

use super::batch::Decisions;
use super::*;

const AGENTS: usize = 3;
const SLOTS: usize = 5;
const SEEN: usize = 3;
const STATE: usize = 4;
const GAUSSIAN: Distribution = Distribution::Gaussian { size: 2 };
const CATEGORICAL: Distribution = Distribution::Categorical { choices: 3 };

/// A stack of networks in double precision.
#[derive(Clone)]
struct Stack(Architecture, Vec<f64>);

impl Stack {
    fn new(weights: &Weights) -> Self {
        let all = (0..weights.networks()).flat_map(|network| weights.parameters(network));
        Self(weights.architecture().clone(), all.copied().map(f64::from).collect())
    }

    /// One hidden layer of tanh.
    fn outputs(&self, agent: usize, inputs: &[f64]) -> Vec<f64> {
        let own = self.1.chunks(self.0.parameters()).cycle().nth(agent).unwrap();
        let [hidden, biases, head, offsets] =
            [0, 1, 2, 3].map(|at| &own[self.0.tensors()[at].range.clone()]);
        let unit = |unit| dot(hidden[unit..].iter().step_by(biases.len()), inputs) + biases[unit];
        let units: Vec<_> = (0..biases.len()).map(unit).map(libm::tanh).collect();
        head.chunks(units.len())
            .zip(offsets)
            .map(|(row, offset)| dot(row, &units) + offset)
            .collect()
    }
}

fn dot<'a>(a: impl IntoIterator<Item = &'a f64>, b: &[f64]) -> f64 {
    a.into_iter().zip(b).map(|(a, b)| a * b).sum()
}

fn double(values: &[f32]) -> Vec<f64> {
    values.iter().copied().map(f64::from).collect()
}

fn largest(scores: &[f64]) -> usize {
    (0..scores.len()).max_by(|&a, &b| scores[a].total_cmp(&scores[b])).unwrap()
}

fn one_hot(index: usize, length: usize) -> Vec<f64> {
    (0..length).map(|other| f64::from(other == index)).collect()
}

fn mean(values: impl Iterator<Item = f64>) -> f64 {
    let values: Vec<_> = values.collect();
    values.iter().sum::<f64>() / values.len() as f64
}

#[track_caller]
fn assert_descends<B: Backend>(tracked: &Tracked<B>, loss: impl Fn(&Stack) -> f64, what: &str) {
    let [start, gradient] =
        [Part::Parameters, Part::Gradient].map(|part| Stack::new(&tracked.online.download(part)));
    assert!(gradient.1.iter().any(|slope| slope.abs() > 1e-3), "{what} has no gradient");
    for (index, found) in gradient.1.iter().enumerate() {
        let [above, below] = [1e-6, -1e-6].map(|shift| {
            let mut moved = start.clone();
            moved.1[index] += shift;
            loss(&moved)
        });
        let wanted = (above - below) / 2e-6;
        assert!(
            (found - wanted).abs() < 2e-5 * (1.0 + wanted.abs()),
            "{what}, {index}: {found}, not {wanted}"
        );
    }
}

/// Its steps are of size zero, and its target networks differ from the learning ones.
fn trainer<B: Backend>(backend: &B, heads: &[Distribution], method: &Value) -> Replayer<B> {
    let mut settings = json!({
        "scenario.kind": "ucmec", "method.actor_hidden": [5], "method.activation": "tanh",
        "method.actor_head_gain": 1, "method.actor_learning_rate": 0, "method.gamma": 0.8,
        "method.reward_scale": 2, "method.warmup_share": 0, "method.target_rate": 1e-9,
    });
    for (key, value) in method.as_object().unwrap() {
        settings[format!("method.{key}")] = value.clone();
    }
    let spec = RunSpec { settings: serde_json::from_value(settings).unwrap(), seed: 1 };
    let mut job = Catalog::default().job(&spec).unwrap();
    let head = |(index, &distribution)| Head {
        distribution,
        used_when: (index > 0).then_some(Condition { column: 0, is_zero: false }),
    };
    let heads = heads.iter().enumerate().map(head).collect();
    job.shapes = Shapes { agents: AGENTS, slots: SLOTS, observation: SEEN, state: STATE, heads };
    let learning = job.learning().unwrap();
    let (mut saved, rng) = (untrained(&job, learning), &mut Rng::new(&[2]));
    let (actor, critic) = (job.policy_layout(learning), job.critic_layout(learning).0);
    saved.initialise("actor.target", (&actor.architecture, actor.networks), (1.0, 0.0), rng);
    for name in CRITICS {
        saved.initialise(&tracked::target_of(name), (&critic, 1), (1.0, 0.0), rng);
    }
    Replayer::load(backend.clone(), &job, (learning, learning.off_policy().unwrap()), &saved)
        .unwrap()
}

/// A full episode, and a short one with fewer agents that terminates. Some agents are idle.
fn episodes(heads: &[Distribution]) -> [Trajectory; 2] {
    let rng = &mut Rng::new(&[3]);
    [(AGENTS, SLOTS, false), (AGENTS - 1, 3, true)].map(|(agents, slots, terminated)| {
        let normals = |rng: &mut Rng, count| (0..count).map(|_| rng.normal() as f32).collect();
        let part = |head: &Distribution| match *head {
            Distribution::Gaussian { size } => normals(rng, size),
            Distribution::Categorical { choices } => vec![rng.below(choices) as f32],
        };
        Trajectory {
            agents,
            slots,
            terminated,
            actions: heads
                .iter()
                .cycle()
                .take(slots * agents * heads.len())
                .flat_map(part)
                .collect(),
            observations: normals(rng, (slots + 1) * agents * SEEN),
            states: normals(rng, (slots + 1) * STATE),
            active: (0..(slots + 1) * agents).map(|_| rng.below(3) > 0).collect(),
            rewards: normals(rng, slots * agents),
            ..Trajectory::default()
        }
    })
}

fn every_slot(paths: &[Trajectory]) -> Vec<Moment<'_>> {
    let mut moments = Vec::new();
    for (episode, path) in paths.iter().enumerate() {
        moments.extend((0..path.slots).map(|slot| Moment { path, episode, slot }));
    }
    moments
}

fn seen(moment: Moment<'_>, agent: usize) -> Vec<f64> {
    double(moment.observation(agent, SEEN))
}

/// The draws that a step makes for the heads that `is_drawn`, by moment, agent and head's start.
fn draws(
    layout: &PolicyLayout,
    moments: &[Moment<'_>],
    is_drawn: impl Fn(&HeadPlace) -> bool,
    rng: &mut Rng,
) -> HashMap<[usize; 3], Vec<f64>> {
    let (rows, mut draws) = (Decisions::new(&Native, layout, moments).rows, HashMap::new());
    for place in layout.places().iter().filter(|place| is_drawn(place)) {
        let all = heads::noise(&Native, place, rows.len(), rng).download();
        for (row, own) in rows.iter().zip(all.chunks(place.output.len())) {
            draws.extend(
                row.map(|(moment, agent)| ([moment, agent, place.output.start], double(own))),
            );
        }
    }
    draws
}

fn check_ddpg<B: Backend>(backend: &B, heads: &[Distribution], actor: &str, td3: Option<&Td3Keys>) {
    let algorithm = if td3.is_some() { "matd3" } else { "maddpg" };
    let method = json!({"algorithm": algorithm, "actor": actor, "critic_hidden": [6], "critic_learning_rate": 0});
    let (mut it, paths) = (trainer(backend, heads, &method), episodes(heads));
    let (moments, keys) = (every_slot(&paths), DdpgKeys { output_penalty: 0.3, temperature: 0.7 });
    it.steps = 2;
    it.replay.catch_up(&paths, paths.len() as u64);
    let figures = it.ddpg_step(&moments, &keys, td3, &mut Rng::new(&[4])).download();

    let (what, rng) = (format!("{method} {heads:?}"), &mut Rng::new(&[4]));
    let next: Vec<_> = moments.iter().map(|moment| moment.next()).collect();
    let blurs = draws(&it.layout, &next, |_| td3.is_some(), rng);
    let gumbels = draws(&it.layout, &moments, |place| !place.is_continuous(), rng);
    let value = |critic: &Stack, at: Moment<'_>, act: &dyn Fn(usize, &HeadPlace) -> Vec<f64>| {
        let mut inputs = double(at.state(STATE));
        for agent in 0..AGENTS {
            for place in &it.layout.places() {
                let is_active = agent < at.path.agents && at.is_active(agent);
                inputs.extend(if is_active {
                    act(agent, place)
                } else {
                    vec![0.0; place.output.len()]
                });
            }
        }
        critic.outputs(0, &inputs)[0]
    };
    let own = |actors: &Stack, at: Moment<'_>, agent, place: &HeadPlace| {
        actors.outputs(agent, &seen(at, agent))[place.output.clone()].to_vec()
    };
    let stack = |ensemble: &brink_nn::Ensemble<B>| Stack::new(&ensemble.download(Part::Parameters));

    let target = |index: usize| {
        let act = |agent, place: &HeadPlace| {
            let outputs = own(&stack(&it.actors.target), next[index], agent, place);
            let blur =
                blurs.get(&[index, agent, place.output.start]).cloned().unwrap_or(vec![0.0; 3]);
            let pairs = outputs.iter().zip(blur);
            match place.is_continuous() {
                true => pairs
                    .map(|(x, z)| (libm::tanh(*x) + (0.6 * z).clamp(-0.5, 0.5)).clamp(-1.0, 1.0))
                    .collect(),
                false => one_hot(largest(&pairs.map(|(x, g)| x + g).collect::<Vec<_>>()), 3),
            }
        };
        let values =
            it.critics.iter().map(|critic| value(&stack(&critic.target), next[index], &act));
        let later = if index + 1 == moments.len() { 0.0 } else { values.fold(f64::MAX, f64::min) };
        2.0 * mean(double(moments[index].rewards()).into_iter()) + 0.8 * later
    };
    let targets: Vec<_> = (0..moments.len()).map(target).collect();
    let td_loss = |critic: &Stack| {
        mean(moments.iter().zip(&targets).map(|(&at, target)| {
            let played = |agent, place: &HeadPlace| {
                let part = double(&at.action(agent, it.shapes.action())[place.action.clone()]);
                match place.is_continuous() {
                    true => part.iter().map(|x| x.clamp(-1.0, 1.0)).collect(),
                    false => one_hot(part[0] as usize, 3),
                }
            };
            libm::pow(value(critic, at, &played) - target, 2.0)
        }))
    };
    assert_eq!(it.critics.len(), 1 + usize::from(td3.is_some()));
    it.critics.iter().for_each(|critic| assert_descends(critic, td_loss, &what));
    let (critic, start) = (stack(&it.critics[0].online), stack(&it.actors.online));
    assert!((f64::from(figures[0]) / td_loss(&critic) - 1.0).abs() < 1e-4);

    let actor_loss = |actors: &Stack| {
        let worth = moments.iter().enumerate().map(|(index, &at)| {
            value(&critic, at, &|agent, place| {
                let Some(gumbel) = gumbels.get(&[index, agent, place.output.start]) else {
                    return own(actors, at, agent, place).into_iter().map(libm::tanh).collect();
                };
                let [now, then] = [actors, &start].map(|actors| {
                    let logits = own(actors, at, agent, place).into_iter().zip(gumbel);
                    let weights: Vec<_> = logits.map(|(x, g)| libm::exp((x + g) / 0.7)).collect();
                    weights.iter().map(|w| w / weights.iter().sum::<f64>()).collect::<Vec<_>>()
                });
                // Straight through: the value of the one-hot, and the slope of the softmax.
                let hard = one_hot(largest(&then), 3);
                (0..3).map(|choice| hard[choice] + now[choice] - then[choice]).collect()
            })
        });
        let outputs = moments.iter().flat_map(|&at| {
            at.active_agents().flat_map(move |agent| actors.outputs(agent, &seen(at, agent)))
        });
        0.3 * mean(outputs.map(|output| output * output)) - mean(worth)
    };
    assert_descends(&it.actors, actor_loss, &what);
}

fn check_dqn<B: Backend>(backend: &B, actor: &str, double_q: bool) {
    let (heads, method) = ([CATEGORICAL; 2], json!({"algorithm": "iql", "actor": actor}));
    let (mut it, mut paths) = (trainer(backend, &heads, &method), episodes(&heads).to_vec());
    let lives = [(0..2, true), (0..3, false), (1..SLOTS, false)];
    let lives = lives.map(|(slots, terminated)| brink_common::Life { slots, terminated }).to_vec();
    let is_alive = |at: usize| lives[at % AGENTS].slots.contains(&(at / AGENTS));
    let active = (0..(SLOTS + 1) * AGENTS).map(is_alive).collect();
    paths.push(Trajectory { active, lives, ..paths[0].clone() });
    let moments = every_slot(&paths);
    it.steps = 1;
    it.replay.catch_up(&paths, paths.len() as u64);
    it.dqn_step(&moments, &brink_rl::method::DqnKeys { double_q });

    let [start, target] =
        [&it.actors.online, &it.actors.target].map(|e| Stack::new(&e.download(Part::Parameters)));
    let q = |stack: &Stack, at: Moment<'_>, agent, [choice, level]: [usize; 2]| {
        let row = stack.outputs(agent, &seen(at, agent));
        row[choice] + if choice == 0 { 0.0 } else { row[3 + level] - row[3 + largest(&row[3..])] }
    };
    let error = |stack: &Stack, at: Moment<'_>, agent| {
        let life = at.path.life(agent);
        let later = (at.slot + 1..life.slots.end).map(|slot| Moment { slot, ..at });
        let idle = later.take_while(|later| !later.is_active(agent)).count();
        let next = Moment { slot: at.slot + idle + 1, ..at };
        let actions: Vec<_> = (0..9).map(|index| [index / 3, index % 3]).collect();
        let picker = if double_q { &start } else { &target };
        let best = largest(&actions.iter().map(|&a| q(picker, next, agent, a)).collect::<Vec<_>>());
        let is_over = life.terminated && next.slot == life.slots.end;
        let levels = (0..3).map(|level| q(&target, next, agent, [actions[best][0], level]));
        let mut wanted = if is_over { 0.0 } else { levels.fold(f64::MIN, f64::max) };
        for slot in (at.slot..next.slot).rev() {
            wanted = 2.0 * f64::from(Moment { slot, ..at }.rewards()[agent]) + 0.8 * wanted;
        }
        q(stack, at, agent, [0, 1].map(|head| at.action(agent, 2)[head] as usize)) - wanted
    };
    let decisions =
        || moments.iter().flat_map(|&at| at.active_agents().map(move |agent| (at, agent)));
    let loss = |stack: &Stack| {
        mean(decisions().map(|(at, agent)| libm::pow(error(stack, at, agent), 2.0)))
    };
    assert_descends(&it.actors, loss, &format!("{method} {double_q}"));
}

fn check_gradients<B: Backend>(backend: &B) {
    let td3 = Td3Keys { actor_delay: 2, target_noise: 0.6, target_noise_clip: 0.5 };
    for actor in ["shared", "per-agent"] {
        for heads in [&[GAUSSIAN][..], &[CATEGORICAL, GAUSSIAN, CATEGORICAL]] {
            check_ddpg(backend, heads, actor, None);
            check_ddpg(backend, heads, actor, Some(&td3));
        }
        check_dqn(backend, actor, true);
        check_dqn(backend, actor, false);
    }
}

#[test]
fn every_loss_has_the_gradient_that_finite_differences_find() {
    check_gradients(&Native);
    #[cfg(feature = "torch")]
    brink_nn::Torch::all().unwrap().iter().for_each(check_gradients);
}

#[test]
fn the_actor_waits_for_the_warm_up_and_then_for_every_third_step_as_the_targets_do() {
    let method = json!({
        "algorithm": "matd3", "actor_delay": 3, "actor_learning_rate": 0.01, "target_rate": 0.5,
        "episodes": 20, "episodes_per_update": 2, "warmup_share": 0.35, "steps_per_update": 1,
    });
    let (mut it, paths) = (trainer(&Native, &[CATEGORICAL], &method), episodes(&[CATEGORICAL]));
    let mut changed_at = [(); 4].map(|()| Vec::new());
    let stacks = |it: &Replayer<Native>| {
        let (actors, twin) = (&it.actors, &it.critics[1]);
        [&actors.online, &actors.target, &twin.online, &twin.target]
            .map(|e| e.download(Part::Parameters))
    };
    for step in 1..=9 {
        let before = stacks(&it);
        it.update(step - 1, &paths, &Stop::default()).unwrap();
        for ((steps, before), after) in changed_at.iter_mut().zip(before).zip(stacks(&it)) {
            steps.extend((before != after).then_some(step));
        }
    }
    assert_eq!(changed_at, [vec![6, 9], vec![3, 6, 9], (1..=9).collect(), vec![3, 6, 9]]);
}

#[test]
fn a_copy_of_the_buffer_on_the_device_changes_no_bit_as_it_turns_over() {
    const CAPACITY: u64 = 5;
    for (algorithm, heads) in [("matd3", [CATEGORICAL, GAUSSIAN]), ("iql", [CATEGORICAL; 2])] {
        let method =
            json!({"algorithm": algorithm, "actor_learning_rate": 0.01, "episodes_per_update": 3});
        let [mut plain, mut copied] = [(); 2].map(|()| trainer(&Native, &heads, &method));
        copied.replay.keep_on_device(CAPACITY);
        // A short episode comes to overwrite a long one, and no two are alike.
        let mut paths: Vec<_> = episodes(&heads).into_iter().cycle().take(21).collect();
        for (path, shift) in paths.iter_mut().zip(0..) {
            path.observations.rotate_left(shift);
            path.states.iter_mut().for_each(|number| *number += shift as f32);
        }
        // The first update finds a full buffer, as it does after a resume.
        for update in 2..7 {
            let end = 3 * (update + 1);
            let buffer = &paths[(end - CAPACITY) as usize..end as usize];
            let [wanted, found] = [&mut plain, &mut copied]
                .map(|it| (it.update(update, buffer, &Stop::default()).unwrap(), it.actor()));
            assert_eq!(found, wanted, "{algorithm}, update {update}");
        }
    }
}

#[test]
fn slots_are_drawn_evenly_from_episodes_of_any_length() {
    let (paths, mut counts) = (episodes(&[GAUSSIAN]), HashMap::new());
    for moment in Moment::draw(&paths, SLOTS, 8000, &mut Rng::new(&[5])) {
        *counts.entry((moment.path.slots, moment.slot)).or_insert(0) += 1;
    }
    assert!(
        counts.len() == 8 && counts.values().all(|count| (900..1100).contains(count)),
        "{counts:?}"
    );
}
