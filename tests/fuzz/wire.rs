//! An actor's answer that passes the learner's checks is trained on.

use std::sync::Mutex;

use brink_actor::LocalRollouts;
use brink_common::random::Rng;
use brink_common::{Episode, Guidance, Halt, Life, Purpose, Stop, Trajectory};
use brink_learner::{Device, Training};
use brink_proto::wire::from_actor::Message;
use brink_proto::{Answer, AnswerAssembler};
use brink_rl::{Assignment, Delivery, Rollouts};

use crate::mutation::{COUNTS, pick};
use crate::{assert_is_overflow, fuzz, jobs, mutation};

/// Changes sizes and the arrays' lengths alike, so that the two still agree.
fn resize(trajectory: &mut Trajectory, assignment: &Assignment, agents: usize, slots: usize) {
    let job = &assignment.job;
    let agent_steps = slots * agents;
    trajectory.agents = agents;
    trajectory.slots = slots;
    trajectory.observations.resize((agent_steps + agents) * job.env_spec.observation(), 1.0);
    trajectory.states.resize((slots + 1) * job.state_width(), 1.0);
    trajectory.active.resize(agent_steps + agents, true);
    trajectory.actions.resize(agent_steps * job.env_spec.action(), 1.0);
    trajectory.log_probs.resize(agent_steps, 1.0);
    trajectory.rewards.resize(agent_steps, 1.0);
    trajectory.guidance.resize(slots, Guidance::NotAsked);
    let guided_slots =
        trajectory.guidance.iter().filter(|&&slot| slot != Guidance::NotAsked).count();
    trajectory.teacher_actions.resize(guided_slots * agents * job.env_spec.action(), 1.0);
}

fn mutate(rng: &mut Rng, trajectory: &mut Trajectory, assignment: &Assignment) {
    let agents = trajectory.agents.min(9);
    let slots = trajectory.slots.min(9);
    match rng.below(8) {
        0 => resize(trajectory, assignment, rng.below(5), rng.below(6)),
        1 => {
            *[&mut trajectory.agents, &mut trajectory.slots][rng.below(2)] =
                *pick(rng, &COUNTS) as usize
        }
        2 => {
            let active_probability = rng.below(3) as f64 / 2.0;
            trajectory.active.fill_with(|| rng.unit() < active_probability);
            trajectory.terminated = rng.below(2) == 0;
        }
        3 => {
            let options =
                [Guidance::NotAsked, Guidance::KeptPolicy, Guidance::Chose(rng.below(5) as u8)];
            trajectory.guidance.fill_with(|| *pick(rng, &options));
            resize(trajectory, assignment, agents, slots);
        }
        4 => {
            let life =
                |_| Life { slots: rng.below(6)..rng.below(6), terminated: rng.below(2) == 0 };
            trajectory.lives = (0..agents).map(life).collect();
            for (agent_step, is_active) in
                trajectory.active.iter_mut().enumerate().take(agents * slots)
            {
                *is_active &=
                    trajectory.lives[agent_step % agents].slots.contains(&(agent_step / agents));
            }
        }
        _ => {
            let Trajectory {
                observations,
                states,
                actions,
                log_probs,
                rewards,
                teacher_actions,
                ..
            } = trajectory;
            let arrays = [observations, states, actions, log_probs, rewards, teacher_actions];
            let array = &mut *arrays[rng.below(arrays.len())];
            if rng.below(8) == 0 {
                mutation::mutate_list(rng, array)
            } else {
                mutation::mutate_floats(rng, array)
            }
        }
    }
}

/// Mutates the episodes and sends them through the wire format. Returns them as a learner would
/// receive them, or `None` if it would refuse them.
fn mutated_episodes(
    rng: &mut Rng,
    mut episodes: Vec<Episode>,
    assignment: &Assignment,
) -> Option<Vec<Episode>> {
    let mutates_bytes = rng.below(4) == 0;
    for _ in 0..if mutates_bytes { 0 } else { 1 + rng.below(2) } {
        mutate(rng, episodes[0].trajectory.as_mut()?, assignment);
    }
    let answer = Answer::Played { weights_sha256: String::new(), episodes, seconds: 0.0 };
    let Some(Message::Chunk(mut chunk)) = answer.into_chunks(1).remove(0).message else {
        unreachable!()
    };
    if mutates_bytes {
        let mut data = chunk.data.to_vec();
        mutation::mutate_bytes(rng, &mut data);
        chunk.data = data.into();
    }
    let job = &assignment.job;
    let purpose = assignment.purpose;
    let answer = AnswerAssembler::default()
        .add(chunk, Answer::max_bytes(job.episode_bytes(purpose), 1))
        .ok()??;
    let Answer::Played { episodes, .. } = answer else { return None };
    let is_complete = episodes.iter().map(|episode| episode.index).eq(assignment.episodes.clone());
    (is_complete && episodes.iter().all(|episode| job.check_episode(episode, purpose).is_ok()))
        .then_some(episodes)
}

/// An actor that mutates its answer for the third training episode.
struct FaultyActor(Mutex<FaultState>);

struct FaultState {
    rng: Rng,
    /// Whether the mutated answer passed the learner's checks.
    is_accepted: bool,
}

struct ReadyDelivery(Result<Vec<Episode>, Halt>);

impl Rollouts for FaultyActor {
    fn order(&self, assignment: Assignment) -> Box<dyn Delivery> {
        let played = LocalRollouts.order(assignment.clone()).collect(&Stop::default());
        let FaultState { rng, is_accepted } = &mut *self.0.lock().unwrap();
        let is_its_turn = assignment.purpose == Purpose::Training && assignment.episodes.start == 2;
        let episodes = played.clone().ok().filter(|_| is_its_turn);
        let mutated = episodes.and_then(|episodes| mutated_episodes(rng, episodes, &assignment));
        *is_accepted |= mutated.is_some();
        Box::new(ReadyDelivery(mutated.map_or(played, Ok)))
    }
}

impl Delivery for ReadyDelivery {
    fn collect(self: Box<Self>, _: &Stop) -> Result<Vec<Episode>, Halt> {
        self.0
    }
}

#[test]
fn trajectories() {
    let jobs = jobs();
    fuzz(1000, |rng| {
        let job = pick(rng, &jobs);
        let actor = FaultyActor(Mutex::new(FaultState { rng: rng.clone(), is_accepted: false }));
        let mut training = Training::new(job, job.learning().unwrap(), Device::Cpu);
        while training.episodes_done() < 4 {
            if let Err(halt) = training.advance(&actor, &Stop::default()) {
                assert_is_overflow(&halt.to_string());
                break;
            }
        }
        actor.0.into_inner().unwrap().is_accepted
    });
}
