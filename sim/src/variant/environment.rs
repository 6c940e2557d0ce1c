//! A base environment with a variant's additions.

use std::sync::Arc;

use super::{Base, Outcome, Variant};
use crate::data::Split;
use crate::observation::mean_pool;
use crate::picture::Picture;
use crate::random::Rng;
use crate::{Ending, Environment, Master, Stance, TaskLatencies, TraceRecord, View};

pub struct VariantEnvironment<V: Variant> {
    variant: Arc<V>,
    base: V::Base,
    reward_stance: Stance,
    /// The sum of the variant's team rewards so far.
    episode_return: f64,
    /// The variant's own metrics so far.
    metrics: Vec<f64>,
    // The rest are scratch buffers, kept so that a slot allocates nothing.
    outcomes: Vec<Outcome>,
    agent_rewards: Vec<f64>,
    proposal: Vec<f32>,
}

impl<V: Variant> VariantEnvironment<V> {
    pub fn new(variant: Arc<V>, base: V::Base, reward_stance: Stance) -> Self {
        Self {
            variant,
            base,
            reward_stance,
            episode_return: 0.0,
            metrics: Vec::new(),
            outcomes: Vec::new(),
            agent_rewards: Vec::new(),
            proposal: Vec::new(),
        }
    }

    fn team_reward(&mut self, actions: &[f32]) -> f64 {
        self.outcomes.clear();
        self.base.foresee(actions, &mut self.outcomes);
        self.variant.reward(&self.base, &self.outcomes)
    }

    fn combine_rewards(base_reward: f64, variant_reward: f64) -> f64 {
        if V::KEEPS_REWARD { base_reward + variant_reward } else { variant_reward }
    }
}

impl<V: Variant> Environment for VariantEnvironment<V> {
    fn set_split(&mut self, split: Split) {
        self.base.set_split(split);
    }

    fn reset(&mut self, episode_seed: u64) -> usize {
        self.episode_return = 0.0;
        self.metrics = vec![0.0; V::FIGURES.len()];
        self.base.reset(episode_seed)
    }

    fn observe(&self, view: View<'_>) {
        let View { observations, state, active } = view;
        let agents = active.len();
        let added = V::OBSERVATIONS.len();
        let width = observations.len() / agents;
        let base_width = width - added;
        let (state, means) = state.split_at_mut(state.len().saturating_sub(added));
        self.base.observe(View {
            observations: &mut observations[..agents * base_width],
            state,
            active,
        });
        // The base wrote its narrower rows at the buffer's start. They are spread out from the last
        // row back, so that none is overwritten before it has moved.
        for agent in (0..agents).rev() {
            observations.copy_within(agent * base_width..(agent + 1) * base_width, agent * width);
            let features = &mut observations[agent * width + base_width..][..added];
            features.fill(0.0);
            self.variant.observe(&self.base, agent, features);
        }
        mean_pool(observations.chunks_exact(width).map(|row| &row[base_width..]), means);
    }

    fn action_masks(&self, masks: &mut [bool]) {
        self.base.action_masks(masks);
    }

    fn step(
        &mut self,
        actions: &[f32],
        rewards: &mut [f32],
        mut trace: Option<&mut TraceRecord>,
    ) -> Option<Ending> {
        let team_reward = self.team_reward(actions);
        self.variant.measure(&self.base, &self.outcomes, &mut self.metrics);
        self.agent_rewards.clear();
        let shared_reward =
            if self.reward_stance == Stance::Cooperative { team_reward } else { 0.0 };
        self.agent_rewards.resize(rewards.len(), shared_reward);
        if self.reward_stance == Stance::Independent {
            for outcome in &self.outcomes {
                self.agent_rewards[outcome.agent] =
                    self.variant.reward(&self.base, std::slice::from_ref(outcome));
            }
        }
        let ending = self.base.step(actions, rewards, trace.as_deref_mut());
        for (reward, &variant_reward) in rewards.iter_mut().zip(&self.agent_rewards) {
            *reward = Self::combine_rewards((*reward).into(), variant_reward) as f32;
        }
        if let Some(reward) = trace.and_then(|record| record.get_mut("reward")) {
            *reward = Self::combine_rewards(reward.as_f64().unwrap_or(0.0), team_reward).into();
        }
        self.episode_return += team_reward;
        ending
    }

    fn figures(&self) -> Vec<f64> {
        let mut metrics = self.base.figures();
        for (&name, value) in V::Base::KIND.figures.iter().zip(&mut metrics) {
            if name == "reward" {
                *value = Self::combine_rewards(*value, self.episode_return);
            }
        }
        metrics.extend(&self.metrics);
        metrics
    }

    fn running_figures(&self, metrics: &[usize]) -> Vec<f64> {
        let running = |&metric: &usize| match V::Base::KIND.figures.get(metric) {
            None | Some(&"reward") => self.figures()[metric],
            Some(_) => self.base.running_figures(&[metric])[0],
        };
        metrics.iter().map(running).collect()
    }

    fn task_latencies(&self) -> Option<TaskLatencies> {
        self.base.task_latencies()
    }

    fn act(&mut self, policy: usize, rng: &mut Rng, actions: &mut [f32]) {
        match policy.checked_sub(V::Base::KIND.fixed_policies.len()) {
            Some(variant_index) => self.variant.act(&mut self.base, variant_index, rng, actions),
            None => self.base.act(policy, rng, actions),
        }
    }

    fn refine(&mut self, candidates: &[usize], actions: &mut [f32]) -> Option<usize> {
        self.keep_best(candidates, actions)
    }

    fn picture(&self, trace: &[TraceRecord]) -> Option<Picture> {
        self.base.picture(trace)
    }
}

impl<V: Variant> Master for VariantEnvironment<V> {
    fn propose(&mut self, candidate: usize, actions: &mut [f32]) {
        match candidate.checked_sub(V::Base::KIND.candidates.len()) {
            Some(variant_index) => self.variant.propose(&mut self.base, variant_index, actions),
            None => self.base.propose(candidate, actions),
        }
    }

    fn appraise(&mut self, actions: &[f32]) -> f64 {
        Self::combine_rewards(self.base.appraise(actions), self.team_reward(actions))
    }

    fn spare(&mut self) -> &mut Vec<f32> {
        &mut self.proposal
    }
}
