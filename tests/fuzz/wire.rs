//! An actor's answer that passes the learner's checks is trained on.

use std::sync::Mutex;

use brink_actor::LocalRollouts;
use brink_common::random::Rng;
use brink_common::{Episode, Guidance, Halt, Life, Purpose, Stop, Trajectory};
use brink_learner::{Device, Training};
use brink_proto::wire::from_actor::Message;
use brink_proto::{Answer, Assembler};
use brink_rl::{Assignment, Delivery, Rollouts};

use crate::mutation::{COUNTS, pick};
use crate::{assert_is_overflow, fuzz, jobs, mutation};

/// Changes sizes and the arrays' lengths alike, so that the two still agree.
fn resize(path: &mut Trajectory, assignment: &Assignment, agents: usize, slots: usize) {
    let (job, cells) = (&assignment.job, slots * agents);
    (path.agents, path.slots) = (agents, slots);
    path.observations.resize((cells + agents) * job.shapes.observation, 1.0);
    path.states.resize((slots + 1) * job.state_width(), 1.0);
    path.active.resize(cells + agents, true);
    path.actions.resize(cells * job.shapes.action(), 1.0);
    path.log_probabilities.resize(cells, 1.0);
    path.rewards.resize(cells, 1.0);
    path.guidance.resize(slots, Guidance::NotAsked);
    let guided = path.guidance.iter().filter(|&&slot| slot != Guidance::NotAsked).count();
    path.teacher_actions.resize(guided * agents * job.shapes.action(), 1.0);
}

fn mutate(rng: &mut Rng, path: &mut Trajectory, assignment: &Assignment) {
    let (agents, slots) = (path.agents.min(9), path.slots.min(9));
    match rng.below(8) {
        0 => resize(path, assignment, rng.below(5), rng.below(6)),
        1 => *[&mut path.agents, &mut path.slots][rng.below(2)] = *pick(rng, &COUNTS) as usize,
        2 => {
            let share = rng.below(3) as f64 / 2.0;
            path.active.fill_with(|| rng.unit() < share);
            path.terminated = rng.below(2) == 0;
        }
        3 => {
            let all =
                [Guidance::NotAsked, Guidance::KeptPolicy, Guidance::Chose(rng.below(5) as u8)];
            path.guidance.fill_with(|| *pick(rng, &all));
            resize(path, assignment, agents, slots);
        }
        4 => {
            let life =
                |_| Life { slots: rng.below(6)..rng.below(6), terminated: rng.below(2) == 0 };
            path.lives = (0..agents).map(life).collect();
            for (cell, is_active) in path.active.iter_mut().enumerate().take(agents * slots) {
                *is_active &= path.lives[cell % agents].slots.contains(&(cell / agents));
            }
        }
        _ => {
            let Trajectory {
                observations,
                states,
                actions,
                log_probabilities,
                rewards,
                teacher_actions,
                ..
            } = path;
            let arrays =
                [observations, states, actions, log_probabilities, rewards, teacher_actions];
            let array = &mut *arrays[rng.below(arrays.len())];
            if rng.below(8) == 0 {
                mutation::list(rng, array)
            } else {
                mutation::floats(rng, array)
            }
        }
    }
}

/// The episodes as a learner would take them from the wire, if it would.
fn mangled(
    rng: &mut Rng,
    mut episodes: Vec<Episode>,
    assignment: &Assignment,
) -> Option<Vec<Episode>> {
    let in_bytes = rng.below(4) == 0;
    for _ in 0..if in_bytes { 0 } else { 1 + rng.below(2) } {
        mutate(rng, episodes[0].trajectory.as_mut()?, assignment);
    }
    let answer = Answer::Played { weights_sha256: String::new(), episodes, seconds: 0.0 };
    let Some(Message::Chunk(mut chunk)) = answer.into_chunks(1).remove(0).message else {
        unreachable!()
    };
    if in_bytes {
        let mut data = chunk.data.to_vec();
        mutation::bytes(rng, &mut data);
        chunk.data = data.into();
    }
    let (job, purpose) = (&assignment.job, assignment.purpose);
    let answer = Assembler::default()
        .add(chunk, Answer::max_bytes(job.episode_bytes(purpose), 1))
        .ok()??;
    let Answer::Played { episodes, .. } = answer else { return None };
    let is_whole = episodes.iter().map(|episode| episode.index).eq(assignment.episodes.clone());
    (is_whole && episodes.iter().all(|episode| job.check_episode(&episode, purpose).is_ok()))
        .then_some(episodes)
}

/// Mangles its answer for the third training episode, and notes whether that was accepted.
struct Actor(Mutex<(Rng, bool)>);

struct Ready(Result<Vec<Episode>, Halt>);

impl Rollouts for Actor {
    fn order(&self, assignment: Assignment) -> Box<dyn Delivery> {
        let played = LocalRollouts.order(assignment.clone()).collect(&Stop::default());
        let (rng, is_accepted) = &mut *self.0.lock().unwrap();
        let is_its_turn = assignment.purpose == Purpose::Training && assignment.episodes.start == 2;
        let episodes = played.clone().ok().filter(|_| is_its_turn);
        let mangled = episodes.and_then(|episodes| mangled(rng, episodes, &assignment));
        *is_accepted |= mangled.is_some();
        Box::new(Ready(mangled.map_or(played, Ok)))
    }
}

impl Delivery for Ready {
    fn collect(self: Box<Self>, _: &Stop) -> Result<Vec<Episode>, Halt> {
        self.0
    }
}

#[test]
fn trajectories() {
    let jobs = jobs();
    fuzz(1000, |rng| {
        let job = pick(rng, &jobs);
        let actor = Actor(Mutex::new((rng.clone(), false)));
        let mut training = Training::new(job, job.learning().unwrap(), Device::Cpu);
        while training.episodes_done() < 4 {
            if let Err(halt) = training.advance(&actor, &Stop::default()) {
                assert_is_overflow(&halt.to_string());
                break;
            }
        }
        actor.0.into_inner().unwrap().1
    });
}
