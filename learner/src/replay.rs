//! The replay buffer, and its episodes as the bytes of a segment.

use std::collections::VecDeque;
use std::ops::Range;

use brink_common::{Episode, Guidance, Life, Purpose, RunId, Trajectory};
use brink_rl::Job;
use brink_rl::method::Learning;
use brink_rl::tensors::{Format, ReadError, Tensors};
use serde::{Deserialize, Serialize};

const FORMAT: Format = Format { kind: "replay", version: 1 };
/// A segment holds about this many numbers (16 MiB), or one episode if that is more.
const SEGMENT_NUMBERS: usize = 1 << 22;

/// The newest episodes, oldest first.
#[derive(Default)]
pub(crate) struct Replay {
    first: u64,
    paths: VecDeque<Trajectory>,
}

#[derive(Serialize, Deserialize)]
struct Header {
    run: RunId,
    first: u64,
    episodes: Vec<Outline>,
}

#[derive(Serialize, Deserialize)]
struct Outline {
    agents: usize,
    slots: usize,
    terminated: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    lives: Vec<Life>,
}

impl Outline {
    /// The names and shapes of an episode's tensors.
    fn tensors(&self, job: &Job, episode: u64) -> [(String, Vec<usize>); 5] {
        let Self { agents, slots, .. } = *self;
        [
            ("observations", vec![slots + 1, agents, job.shapes.observation]),
            ("states", vec![slots + 1, job.state_width()]),
            ("active", vec![slots + 1, agents]),
            ("actions", vec![slots, agents, job.shapes.action()]),
            ("rewards", vec![slots, agents]),
        ]
        .map(|(name, shape)| (format!("{episode}.{name}"), shape))
    }
}

/// Without what only on-policy learning reads.
fn lean(path: Trajectory) -> Trajectory {
    Trajectory { log_probabilities: vec![], guidance: vec![], ..path }
}

/// Holds a stored episode to what an actor's must pass, which training takes for granted.
fn checked(job: &Job, index: u64, mut path: Trajectory) -> Result<Trajectory, String> {
    path.log_probabilities = vec![0.0; path.rewards.len()];
    path.guidance = vec![Guidance::NotAsked; path.slots.min(job.shapes.slots)];
    let figures = vec![0.0; job.kind.figures.len()];
    let episode = Episode { index, figures, trajectory: Some(path) };
    job.check_episode(&episode, Purpose::Training)?;
    Ok(lean(episode.trajectory.unwrap_or_default()))
}

impl Replay {
    /// The episodes that a run keeps after so many updates. It keeps none on-policy, and after the
    /// last update only if a larger budget could carry it on.
    pub fn needed(learning: &Learning, updates: u64) -> Range<u64> {
        let end = learning.schedule.episodes_after(updates);
        let may_go_on =
            updates < learning.schedule.updates() || learning.dependence_on_budget().is_none();
        let method = learning.off_policy().filter(|_| may_go_on);
        end.saturating_sub(method.map_or(0, |method| method.keys.replay_episodes))..end
    }

    pub fn starting_at(first: u64) -> Self {
        Self { first, paths: VecDeque::new() }
    }

    pub fn episodes(&self) -> Range<u64> {
        self.first..self.first + self.paths.len() as u64
    }

    /// Adds the next episodes, and returns the newest `capacity` of all.
    pub fn add(&mut self, fresh: Vec<Trajectory>, capacity: u64) -> &[Trajectory] {
        self.paths.extend(fresh.into_iter().map(lean));
        let excess = self.paths.len().saturating_sub(capacity as usize);
        self.paths.drain(..excess);
        self.first += excess as u64;
        self.paths.make_contiguous()
    }

    /// The episodes from `start` on, cut into segments.
    pub fn segments_from(&self, start: u64, job: &Job) -> impl Iterator<Item = Range<u64>> {
        let (size, end) =
            ((SEGMENT_NUMBERS / job.trajectory_numbers()).max(1), self.episodes().end);
        (start.max(self.first)..end)
            .step_by(size)
            .map(move |first| first..end.min(first + size as u64))
    }

    pub fn to_segment(&self, job: &Job, run: &RunId, episodes: Range<u64>) -> Vec<u8> {
        let mut header = Header { run: run.clone(), first: episodes.start, episodes: Vec::new() };
        let mut tensors = Tensors::default();
        for episode in episodes {
            let path = self.paths[(episode - self.first) as usize].clone();
            let Trajectory { agents, slots, terminated, .. } = path;
            let outline = Outline { agents, slots, terminated, lives: path.lives };
            let active = path.active.into_iter().map(f32::from).collect();
            let values = [path.observations, path.states, active, path.actions, path.rewards];
            for ((name, shape), values) in outline.tensors(job, episode).into_iter().zip(values) {
                tensors.insert(name, shape, values);
            }
            header.episodes.push(outline);
        }
        tensors.to_bytes(FORMAT, &header)
    }

    /// Appends those of a segment's episodes that come next.
    pub fn add_segment(
        &mut self,
        (job, run): (&Job, &RunId),
        episodes: &Range<u64>,
        bytes: &[u8],
    ) -> Result<(), ReadError> {
        let (header, tensors) = Tensors::from_bytes::<Header>(FORMAT, bytes)?;
        let held = header.first..header.first + header.episodes.len() as u64;
        if header.run != *run || held != *episodes {
            let reason = format!("it holds episodes {held:?} of the run {}", header.run);
            return Err(ReadError::Damaged(reason));
        }
        for (episode, outline) in held.zip(&header.episodes) {
            if episode != self.episodes().end {
                continue;
            }
            let [observations, states, active, actions, rewards] = (outline.tensors(job, episode))
                .map(|(name, shape)| tensors.get(&name, &shape).map(<[f32]>::to_vec));
            let path = Trajectory {
                agents: outline.agents,
                slots: outline.slots,
                terminated: outline.terminated,
                lives: outline.lives.clone(),
                observations: observations?,
                states: states?,
                active: active?.into_iter().map(|flag| flag != 0.0).collect(),
                actions: actions?,
                rewards: rewards?,
                ..Trajectory::default()
            };
            self.paths.push_back(checked(job, episode, path).map_err(ReadError::Damaged)?);
        }
        Ok(())
    }
}
