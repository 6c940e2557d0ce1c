//! A base environment with a variant's additions.

use std::sync::Arc;

use super::{Base, Outcome, Variant};
use crate::data::Split;
use crate::picture::Picture;
use crate::random::Rng;
use crate::sight::pool;
use crate::{Ending, Environment, Master, Stance, TraceRecord, View};

pub struct Varied<V: Variant> {
    variant: Arc<V>,
    base: V::Base,
    stance: Stance,
    /// The sum of the variant's team rewards so far, and its figures.
    reward: f64,
    figures: Vec<f64>,
    outcomes: Vec<Outcome>,
    own_rewards: Vec<f64>,
    proposal: Vec<f32>,
}

impl<V: Variant> Varied<V> {
    pub fn new(variant: Arc<V>, base: V::Base, stance: Stance) -> Self {
        let (reward, figures, outcomes, own_rewards, proposal) = Default::default();
        Self { variant, base, stance, reward, figures, outcomes, own_rewards, proposal }
    }

    fn team_reward(&mut self, actions: &[f32]) -> f64 {
        self.outcomes.clear();
        self.base.foresee(actions, &mut self.outcomes);
        self.variant.reward(&self.base, &self.outcomes)
    }

    fn total(of_base: f64, of_variant: f64) -> f64 {
        if V::KEEPS_REWARD { of_base + of_variant } else { of_variant }
    }
}

impl<V: Variant> Environment for Varied<V> {
    fn set_split(&mut self, split: Split) {
        self.base.set_split(split);
    }

    fn reset(&mut self, episode_seed: u64) -> usize {
        (self.reward, self.figures) = (0.0, vec![0.0; V::FIGURES.len()]);
        self.base.reset(episode_seed)
    }

    fn observe(&self, View { observations, state, active }: View<'_>) {
        let (agents, added) = (active.len(), V::OBSERVATIONS.len());
        let width = observations.len() / agents;
        let (narrow, (state, means)) =
            (width - added, state.split_at_mut(state.len().saturating_sub(added)));
        self.base.observe(View {
            observations: &mut observations[..agents * narrow],
            state,
            active,
        });
        // From the last row back, so that none is overwritten before it has moved.
        for agent in (0..agents).rev() {
            observations.copy_within(agent * narrow..(agent + 1) * narrow, agent * width);
            let numbers = &mut observations[agent * width + narrow..][..added];
            numbers.fill(0.0);
            self.variant.observe(&self.base, agent, numbers);
        }
        pool(observations.chunks_exact(width).map(|row| &row[narrow..]), means);
    }

    fn step(
        &mut self,
        actions: &[f32],
        rewards: &mut [f32],
        mut trace: Option<&mut TraceRecord>,
    ) -> Option<Ending> {
        let team = self.team_reward(actions);
        self.variant.measure(&self.base, &self.outcomes, &mut self.figures);
        self.own_rewards.clear();
        self.own_rewards
            .resize(rewards.len(), if self.stance == Stance::Cooperative { team } else { 0.0 });
        if self.stance == Stance::Independent {
            for own in self.outcomes.chunks(1) {
                self.own_rewards[own[0].agent] = self.variant.reward(&self.base, own);
            }
        }
        let ending = self.base.step(actions, rewards, trace.as_deref_mut());
        for (reward, &own) in rewards.iter_mut().zip(&self.own_rewards) {
            *reward = Self::total((*reward).into(), own) as f32;
        }
        if let Some(reward) = trace.and_then(|record| record.get_mut("reward")) {
            *reward = Self::total(reward.as_f64().unwrap_or(0.0), team).into();
        }
        self.reward += team;
        ending
    }

    fn figures(&self) -> Vec<f64> {
        let named = V::Base::KIND.figures.iter().zip(self.base.figures());
        let of_base =
            named.map(
                |(&name, value)| {
                    if name == "reward" { Self::total(value, self.reward) } else { value }
                },
            );
        of_base.chain(self.figures.iter().copied()).collect()
    }

    fn act(&mut self, policy: usize, rng: &mut Rng, actions: &mut [f32]) {
        match policy.checked_sub(V::Base::KIND.fixed_policies.len()) {
            Some(own) => self.variant.act(&mut self.base, own, rng, actions),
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

impl<V: Variant> Master for Varied<V> {
    fn propose(&mut self, candidate: usize, actions: &mut [f32]) {
        match candidate.checked_sub(V::Base::KIND.candidates.len()) {
            Some(own) => self.variant.propose(&mut self.base, own, actions),
            None => self.base.propose(candidate, actions),
        }
    }

    fn appraise(&mut self, actions: &[f32]) -> f64 {
        Self::total(self.base.appraise(actions), self.team_reward(actions))
    }

    fn spare(&mut self) -> &mut Vec<f32> {
        &mut self.proposal
    }
}
