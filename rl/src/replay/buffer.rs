//! The replay buffer, and its episodes as the bytes of a segment.

use std::collections::VecDeque;
use std::ops::Range;

use brink_common::{Episode, Guidance, Life, Purpose, RunId, Trajectory};
use serde::{Deserialize, Serialize};

use crate::Job;
use crate::method::Learning;
use crate::tensors::{Format, ReadError, Tensors};

const FORMAT: Format = Format { kind: "replay", version: 1 };
/// A segment holds about this many numbers (16 MiB), or one episode if that is more.
const SEGMENT_NUMBERS: usize = 1 << 22;

/// The newest episodes, oldest first.
#[derive(Default)]
pub struct ReplayBuffer {
    first: u64,
    trajectories: VecDeque<Trajectory>,
}

#[derive(Serialize, Deserialize)]
struct Header {
    run: RunId,
    first: u64,
    episodes: Vec<EpisodeHeader>,
}

#[derive(Serialize, Deserialize)]
struct EpisodeHeader {
    agents: usize,
    slots: usize,
    terminated: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    lives: Vec<Life>,
}

impl EpisodeHeader {
    /// Returns the name and shape of each of an episode's tensors. The last is stored only if the
    /// environment has action masks.
    fn tensors(&self, job: &Job, episode: u64) -> [(String, Vec<usize>); 6] {
        let Self { agents, slots, .. } = *self;
        let views = slots.saturating_add(1);
        [
            ("observations", vec![views, agents, job.env_spec.observation()]),
            ("states", vec![views, job.state_width()]),
            ("active", vec![views, agents]),
            ("actions", vec![slots, agents, job.env_spec.action()]),
            ("rewards", vec![slots, agents]),
            ("action_masks", vec![views, agents, job.env_spec.mask()]),
        ]
        .map(|(name, shape)| (format!("{episode}.{name}"), shape))
    }
}

/// Drops what only on-policy learning reads.
fn for_replay(trajectory: Trajectory) -> Trajectory {
    Trajectory { log_probs: Vec::new(), guidance: Vec::new(), ..trajectory }
}

/// Holds a stored episode to what an actor's must pass, which training takes for granted.
fn checked(job: &Job, index: u64, mut trajectory: Trajectory) -> Result<Trajectory, String> {
    trajectory.log_probs = vec![0.0; trajectory.rewards.len()];
    trajectory.guidance = vec![Guidance::NotAsked; trajectory.slots.min(job.env_spec.slots)];
    let metrics = vec![0.0; job.kind.figures.len()];
    let episode = Episode { index, metrics, trajectory: Some(trajectory), ..Episode::default() };
    job.check_episode(&episode, Purpose::Training)?;
    Ok(for_replay(episode.trajectory.unwrap_or_default()))
}

impl ReplayBuffer {
    /// Returns the episodes that a run keeps after so many updates. It keeps none on-policy, and
    /// after the last update only if a larger budget could carry it on.
    pub fn needed(learning: &Learning, updates: u64) -> Range<u64> {
        let end = learning.schedule.episodes_after(updates);
        let may_go_on =
            updates < learning.schedule.updates() || learning.dependence_on_budget().is_none();
        let keys = learning.replay.as_ref().filter(|_| may_go_on);
        end.saturating_sub(keys.map_or(0, |keys| keys.replay_episodes))..end
    }

    pub fn starting_at(first: u64) -> Self {
        Self { first, trajectories: VecDeque::new() }
    }

    pub fn episodes(&self) -> Range<u64> {
        self.first..self.first + self.trajectories.len() as u64
    }

    /// Adds the next episodes, and returns the newest `capacity` of all.
    pub fn add(&mut self, fresh: Vec<Trajectory>, capacity: u64) -> &[Trajectory] {
        self.trajectories.extend(fresh.into_iter().map(for_replay));
        let excess = self.trajectories.len().saturating_sub(capacity as usize);
        self.trajectories.drain(..excess);
        self.first += excess as u64;
        self.trajectories.make_contiguous()
    }

    /// Cuts the episodes from `start` on into segments.
    pub fn segments_from(&self, start: u64, job: &Job) -> impl Iterator<Item = Range<u64>> {
        let size = (SEGMENT_NUMBERS / job.trajectory_numbers()).max(1);
        let end = self.episodes().end;
        let firsts = (start.max(self.first)..end).step_by(size);
        firsts.map(move |first| first..end.min(first + size as u64))
    }

    pub fn to_segment(&self, job: &Job, run: &RunId, episodes: Range<u64>) -> Vec<u8> {
        let mut header = Header { run: run.clone(), first: episodes.start, episodes: Vec::new() };
        let mut tensors = Tensors::default();
        let numbers = |flags: Vec<bool>| flags.into_iter().map(f32::from).collect();
        for episode in episodes {
            let it = self.trajectories[(episode - self.first) as usize].clone();
            let Trajectory { agents, slots, terminated, .. } = it;
            let own = EpisodeHeader { agents, slots, terminated, lives: it.lives };
            let masks = (!it.action_masks.is_empty()).then(|| numbers(it.action_masks));
            let values = [it.observations, it.states, numbers(it.active), it.actions, it.rewards];
            let values = values.into_iter().chain(masks);
            for ((name, shape), values) in own.tensors(job, episode).into_iter().zip(values) {
                tensors.insert(name, shape, values);
            }
            header.episodes.push(own);
        }
        tensors.to_bytes(FORMAT, &header)
    }

    /// Appends those of a segment's episodes that come next.
    pub fn add_segment(
        &mut self,
        job: &Job,
        run: &RunId,
        episodes: &Range<u64>,
        bytes: &[u8],
    ) -> Result<(), ReadError> {
        let (header, tensors) = Tensors::from_bytes::<Header>(FORMAT, bytes)?;
        let held = header.first..header.first + header.episodes.len() as u64;
        if header.run != *run || held != *episodes {
            let reason = format!("it holds episodes {held:?} of the run {}", header.run);
            return Err(ReadError::Damaged(reason));
        }
        let flags = |numbers: Vec<f32>| numbers.into_iter().map(|flag| flag != 0.0).collect();
        for (episode, own) in held.zip(&header.episodes) {
            if episode != self.episodes().end {
                continue;
            }
            let read = |(name, shape): (String, Vec<_>)| Ok(tensors.get(&name, &shape)?.to_vec());
            let [observations, states, active, actions, rewards, masks] =
                own.tensors(job, episode).map(read);
            let trajectory = Trajectory {
                agents: own.agents,
                slots: own.slots,
                terminated: own.terminated,
                lives: own.lives.clone(),
                observations: observations?,
                states: states?,
                active: flags(active?),
                action_masks: if job.env_spec.mask() > 0 { flags(masks?) } else { Vec::new() },
                actions: actions?,
                rewards: rewards?,
                ..Trajectory::default()
            };
            let trajectory = checked(job, episode, trajectory).map_err(ReadError::Damaged)?;
            self.trajectories.push_back(trajectory);
        }
        Ok(())
    }
}
