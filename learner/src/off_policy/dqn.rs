//! A step of IQL: DQN on each agent's own observations and rewards.
//!
//! With several heads, Q(o, a) = q₁(a₁) + Σ (qₕ(aₕ) − max qₕ) over the later heads that `a` uses.
//! The best action is then each head's best, as in any other policy, and its value is max q₁.

use brink_nn::{Array, Backend};
use brink_rl::method::DqnKeys;

use super::batch::{Decisions, Moment};
use super::heads::best;
use super::rows::{Field, RowId};
use super::{Replayer, regress};

/// From one decision of an agent to its next. The idle slots between count toward the first.
struct Transition<'a> {
    /// The discounted sum over those slots.
    reward: f64,
    /// The factor on the next decision's value, which is 0 if the agent's life has terminated.
    discount: f64,
    next: RowId<'a>,
}

impl<'a> Transition<'a> {
    #[inline]
    fn after(RowId { mut moment, agent }: RowId<'a>, gamma: f64) -> Self {
        let life = moment.path.life(agent);
        let mut reward = 0.0;
        let mut discount = 1.0;
        loop {
            reward += discount * f64::from(moment.rewards()[agent]);
            discount *= gamma;
            moment = moment.next();
            if moment.slot == life.slots.end || moment.is_active(agent) {
                break;
            }
        }
        if life.terminated && moment.slot == life.slots.end {
            discount = 0.0;
        }
        Self { reward, discount, next: RowId { moment, agent } }
    }
}

impl<B: Backend> Replayer<B> {
    /// Descends the mean over decisions of (Q(o, a) − y)², and returns the figures.
    pub(super) fn dqn_step(&mut self, moments: &[Moment<'_>], keys: &DqnKeys) -> Array<B> {
        let backend = &self.backend.clone();
        let decisions = Decisions::new(backend, &self.layout, moments);
        let targets = self.own_targets(&decisions, keys);
        let observations = self.replay.gather(Field::Observation, decisions.ids());
        let outputs = self.actors.online.forward(backend, observations);
        let slopes = self.slopes(&decisions, &outputs);
        let (by_values, figures) =
            regress((outputs * &slopes).row_sums(), &targets, &decisions.shares());
        self.actors.descend(backend, &(slopes * &by_values), self.steps);
        self.actors.move_target(self.method.keys.target_rate);
        figures
    }

    /// ∂Q(o, a)/∂outputs, which is also the weight of each output in Q(o, a).
    fn slopes(&self, decisions: &Decisions<'_, B>, outputs: &Array<B>) -> Array<B> {
        let (places, width) = (self.layout.places(), self.shapes.action());
        let chosen = self.replay.gather(Field::Action, decisions.ids());
        let mut parts = vec![chosen.columns(places[0].output.clone())];
        for place in &places[1..] {
            let is_used = decisions.column(|RowId { moment, agent }| {
                place.head.is_used(moment.action(agent, width)).into()
            });
            let [chosen, own] = [&chosen, outputs].map(|all| all.columns(place.output.clone()));
            parts.push((chosen - &best(own)) * &is_used);
        }
        Array::side_by_side(&parts)
    }

    /// y = r + γ·Q′(o′, a′), with a′ the target network's best action. If double, the learning
    /// network picks its first head.
    fn own_targets(&self, decisions: &Decisions<'_, B>, dqn: &DqnKeys) -> Array<B> {
        let keys = &self.method.keys;
        let mut rewards = vec![0.0; decisions.rows.len()];
        let mut discounts = vec![0.0; decisions.rows.len()];
        let next_ids = decisions.ids().enumerate().map(|(row, id)| {
            let transition = Transition::after(id?, keys.gamma);
            rewards[row] = (keys.reward_scale * transition.reward) as f32;
            discounts[row] = transition.discount as f32;
            Some(transition.next)
        });
        let next = self.replay.gather(Field::Observation, next_ids);
        let rewards = self.backend.upload(rewards, 1);
        if keys.gamma == 0.0 {
            return rewards;
        }
        let first = self.layout.places().swap_remove(0).output;
        let values = self.actors.target.predict(&self.backend, &next).columns(first.clone());
        let scores = match dqn.double_q {
            true => self.actors.online.predict(&self.backend, &next).columns(first),
            false => values.clone(),
        };
        (values * &best(scores)).row_sums() * &self.backend.upload(discounts, 1) + &rewards
    }
}
