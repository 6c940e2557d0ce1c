//! An environment that is observed under one stance and rewarded under the other.

use crate::environment::{Ending, Environment, Life, Split, TraceRecord, View};
use crate::latency::TaskLatencies;
use crate::picture::Picture;
use crate::random::Rng;

/// Two copies of an environment that play the same episode. A stance never changes the world, so
/// they stay in step.
pub(crate) struct Lockstep {
    pub observed: Box<dyn Environment>,
    pub rewarded: Box<dyn Environment>,
}

impl Environment for Lockstep {
    fn set_split(&mut self, split: Split) {
        self.observed.set_split(split);
        self.rewarded.set_split(split);
    }

    fn reset(&mut self, episode_seed: u64) -> usize {
        self.observed.reset(episode_seed);
        self.rewarded.reset(episode_seed)
    }

    fn observe(&self, view: View<'_>) {
        self.observed.observe(view);
    }

    fn action_masks(&self, masks: &mut [bool]) {
        self.observed.action_masks(masks);
    }

    fn step(
        &mut self,
        actions: &[f32],
        rewards: &mut [f32],
        trace: Option<&mut TraceRecord>,
    ) -> Option<Ending> {
        self.observed.step(actions, rewards, None);
        self.rewarded.step(actions, rewards, trace)
    }

    fn figures(&self) -> Vec<f64> {
        self.rewarded.figures()
    }

    fn running_figures(&self, metrics: &[usize]) -> Vec<f64> {
        self.rewarded.running_figures(metrics)
    }

    fn task_latencies(&self) -> Option<TaskLatencies> {
        self.rewarded.task_latencies()
    }

    fn lives(&self) -> Vec<Life> {
        self.rewarded.lives()
    }

    fn act(&mut self, policy: usize, rng: &mut Rng, actions: &mut [f32]) {
        self.rewarded.act(policy, rng, actions);
    }

    fn refine(&mut self, candidates: &[usize], actions: &mut [f32]) -> Option<usize> {
        self.rewarded.refine(candidates, actions)
    }

    fn picture(&self, trace: &[TraceRecord]) -> Option<Picture> {
        self.rewarded.picture(trace)
    }
}
