//! Plays a batch of episodes as one large episode, and takes that apart again.

use std::ops::Range;

use brink_common::{BatchEnvironment, EnvSpec, Episode, Guidance, Lane, Purpose, Trajectory};
use brink_rl::{Assignment, Block};

use crate::Player;

type BatchPlayer<'a> = Player<'a, dyn BatchEnvironment>;

/// Plays a whole block, and returns those of its episodes that the assignment has.
pub(crate) fn play_block(assignment: &Assignment, block: &Block) -> Vec<Episode> {
    let job = &assignment.job;
    let lane_count = block.lanes as usize;
    let tiled = job.env_spec.tiled(lane_count);
    let mut player = BatchPlayer::for_block(assignment, &tiled, block);
    let is_wanted = |index| block.episodes.contains(&index) && assignment.episodes.contains(&index);
    let mut episodes = Vec::new();
    for first in block.episodes.clone().take(block.replicas as usize) {
        let indices: Vec<_> = (0..block.lanes).map(|lane| first + lane * block.replicas).collect();
        let seeds = player.episode_seeds(&indices);
        let references = player.play_references(first, |environment| {
            environment.reset_batch(&seeds);
            tiled.agents()
        });
        let joint = player.play_batch(first, &seeds);
        let metrics = player.environment.figures();
        let is_final = assignment.purpose == Purpose::Evaluation;
        let latencies = if is_final { player.environment.lane_latencies() } else { Vec::new() };
        let lanes = player.environment.lanes().into_iter().enumerate();
        let rows = metrics.chunks(job.kind.figures.len()).zip(lanes).zip(indices);
        for ((metrics, (position, lane)), index) in rows.filter(|&(_, index)| is_wanted(index)) {
            let part = LanePart { env_spec: &job.env_spec, lane_count, position, lane };
            let trajectory = joint.as_ref().map(|joint| part.of(joint));
            let mut episode = Episode {
                index,
                metrics: metrics.to_vec(),
                trajectory,
                task_latencies: latencies.get(position).cloned(),
            };
            references.complete(job, assignment.purpose, position, &mut episode);
            episodes.push(episode);
        }
    }
    episodes.sort_by_key(|episode| episode.index);
    episodes
}

/// Plays the batch that the assignment begins with, and returns the environment's drawing of it.
pub fn render_batch(assignment: &Assignment) -> Option<String> {
    let job = &assignment.job;
    let block = job.block_of(assignment.purpose, assignment.episodes.start);
    let tiled = job.env_spec.tiled(block.lanes as usize);
    let mut player = BatchPlayer::for_block(assignment, &tiled, &block);
    let indices = Vec::from_iter(block.episodes);
    player.play_batch(indices[0], &player.episode_seeds(&indices));
    player.environment.render()
}

impl<'a> BatchPlayer<'a> {
    fn for_block(assignment: &'a Assignment, tiled: &'a EnvSpec, block: &Block) -> Self {
        let job = &assignment.job;
        Self::of(
            assignment,
            tiled,
            job.scenario.batch_environment(job.spec.seed, block.lanes as usize),
        )
    }

    fn episode_seeds(&self, indices: &[u64]) -> Vec<u64> {
        indices.iter().map(|&index| self.episode_seed(index)).collect()
    }

    /// Plays the episodes of these seeds, of which the first has the index `first`. It returns their
    /// joint trajectory if they train.
    fn play_batch(&mut self, first: u64, seeds: &[u64]) -> Option<Trajectory> {
        self.environment.reset_batch(seeds);
        self.play_out(first, self.env_spec.agents(), None)
    }
}

/// Where one episode lies in the trajectory of its batch.
struct LanePart<'a> {
    env_spec: &'a EnvSpec,
    lane_count: usize,
    position: usize,
    lane: Lane,
}

impl LanePart<'_> {
    fn of(&self, joint: &Trajectory) -> Trajectory {
        let Lane { agents, slots, terminated } = self.lane;
        let env_spec = self.env_spec;
        let guidance = joint.guidance[..slots].to_vec();
        let guided = guidance.iter().filter(|&&slot| slot != Guidance::NotAsked).count();
        let mut active = self.rows(&joint.active, slots + 1, 1);
        if slots < joint.slots {
            // The batch shows an ended episode's agents as idle, but a truncated one is bootstrapped
            // from its agents' next decisions.
            active.copy_within((slots - 1) * agents..slots * agents, slots * agents);
        }
        Trajectory {
            agents,
            slots,
            terminated,
            lives: Vec::new(),
            observations: self.rows(&joint.observations, slots + 1, env_spec.observation()),
            states: self.shared_rows(&joint.states, joint.slots),
            active,
            action_masks: self.rows(&joint.action_masks, slots + 1, env_spec.mask()),
            actions: self.rows(&joint.actions, slots, env_spec.action()),
            log_probs: self.rows(&joint.log_probs, slots, 1),
            rewards: self.rows(&joint.rewards, slots, 1),
            guidance,
            teacher_actions: self.rows(&joint.teacher_actions, guided, env_spec.action()),
            running_metrics: self.shared_rows(&joint.running_metrics, joint.slots),
            violations: Vec::new(),
        }
    }

    /// Copies the episode's part of `[joint_slots + 1, lanes, width]`.
    fn shared_rows(&self, values: &[f32], joint_slots: usize) -> Vec<f32> {
        let width = values.len() / (joint_slots + 1) / self.lane_count;
        let starts =
            (0..=self.lane.slots).map(|slot| (slot * self.lane_count + self.position) * width);
        Vec::from_iter(starts.map(|start| &values[start..][..width])).concat()
    }

    /// Copies the episode's rows from the first `slots` slots of `[slots, the batch's agents, width]`.
    fn rows<T: Copy>(&self, values: &[T], slots: usize, width: usize) -> Vec<T> {
        let all_agents = self.env_spec.agents() * self.lane_count;
        let ranges: Vec<_> = (0..self.env_spec.groups.len()).map(|it| self.agents_of(it)).collect();
        let mut rows = Vec::with_capacity(slots * self.lane.agents * width);
        for slot in 0..slots {
            let in_slot = &values[slot * all_agents * width..];
            for range in &ranges {
                rows.extend_from_slice(&in_slot[range.start * width..range.end * width]);
            }
        }
        rows
    }

    /// Returns the numbers that the episode's agents of one group have in the batch.
    fn agents_of(&self, group: usize) -> Range<usize> {
        let members = self.env_spec.members(group);
        let first = members.start * self.lane_count + self.position * members.len();
        first..first + members.end.min(self.lane.agents).saturating_sub(members.start)
    }
}
