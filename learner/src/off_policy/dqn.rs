//! A step of IQL: DQN on each agent's own observations and rewards.
//!
//! With several heads, Q(o, a) = q₁(a₁) + Σ (qₕ(aₕ) − max qₕ) over the later heads that `a` uses.
//! The best action is then each head's best, as in any other policy, and its value is max q₁.

use brink_common::method::DqnKeys;
use brink_nn::{Array, Backend};

use super::batch::{Decisions, Moment};
use super::heads::{best, encode};
use super::{Replayer, regress};

impl<B: Backend> Replayer<B> {
    /// Descends the mean over decisions of (Q(o, a) − y)², and returns the figures.
    pub(super) fn dqn_step(&mut self, moments: &[Moment<'_>], keys: &DqnKeys) -> Array<B> {
        let backend = &self.backend.clone();
        let decisions = Decisions::new(backend, &self.layout, moments);
        let targets = self.own_targets(&decisions, keys);
        let outputs =
            self.actors.online.forward(backend, decisions.observations(self.shapes.observation));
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
        let chosen = decisions.table(outputs.column_count(), |moment, agent, row| {
            places.iter().for_each(|place| encode(place, moment.action(agent, width), row));
        });
        let mut parts = vec![chosen.columns(places[0].output.clone())];
        for place in &places[1..] {
            let is_used = decisions.table(1, |moment, agent, is_used| {
                is_used[0] = place.head.is_used(moment.action(agent, width)).into();
            });
            let [chosen, own] = [&chosen, outputs].map(|all| all.columns(place.output.clone()));
            parts.push((chosen - &best(own)) * &is_used);
        }
        Array::side_by_side(&parts)
    }

    /// y = r + γ·Q′(o′, a′), with a′ the target network's best action. If double, the learning
    /// network picks its first head. The slots in which an agent is idle count toward its last
    /// decision.
    fn own_targets(&self, decisions: &Decisions<'_, B>, dqn: &DqnKeys) -> Array<B> {
        let (keys, width) = (&self.method.keys, self.shapes.observation);
        let table = decisions.table(2 + width, |mut moment, agent, row| {
            let (mut earned, mut discount, life) = (0.0, 1.0, moment.path.life(agent));
            loop {
                earned += discount * f64::from(moment.rewards()[agent]);
                (moment, discount) = (moment.next(), discount * keys.gamma);
                if moment.slot == life.slots.end || moment.is_active(agent) {
                    break;
                }
            }
            row[0] = (keys.reward_scale * earned) as f32;
            row[1] = if life.terminated && moment.slot == life.slots.end {
                0.0
            } else {
                discount as f32
            };
            row[2..].copy_from_slice(moment.observation(agent, width));
        });
        let rewards = table.columns(0..1);
        if keys.gamma == 0.0 {
            return rewards;
        }
        let (next, first) =
            (table.columns(2..2 + width), self.layout.places().swap_remove(0).output);
        let values = self.actors.target.predict(&self.backend, &next).columns(first.clone());
        let scores = match dqn.double_q {
            true => self.actors.online.predict(&self.backend, &next).columns(first),
            false => values.clone(),
        };
        (values * &best(scores)).row_sums() * &table.columns(1..2) + &rewards
    }
}
