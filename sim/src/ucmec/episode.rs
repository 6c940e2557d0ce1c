//! The network as an [`Environment`].

use super::figures::{Tally, own_reward, team_reward};
use super::observation::Recollection;
use super::policies::Policy;
use super::pricing::Pricer;
use super::trace;
use super::world::World;
use crate::data::Split;
use crate::environment::{Ending, Environment, Stance, TraceRecord, View};
use crate::master::Master;
use crate::picture::Picture;
use crate::random::Rng;
use crate::{Base, Outcome, ScenarioKind};

#[derive(Debug)]
pub struct Episode {
    pub world: World,
    stance: Stance,
    last_slot: Recollection,
    tally: Tally,
    // The rest is working room, kept so that a slot allocates nothing.
    pub(super) pricer: Pricer,
    /// `[level, user]`: the uplink rates for each level of the user that the search is moving.
    pub(super) trial_rates: Vec<f64>,
    pub(super) proposal: Vec<f32>,
}

impl Episode {
    pub(super) fn new(world: World, stance: Stance) -> Self {
        let (tally, trial_rates, proposal) = Default::default();
        let (last_slot, pricer) = (Recollection::new(&world.keys), Pricer::new(&world.keys));
        Self { world, stance, last_slot, tally, pricer, trial_rates, proposal }
    }
}

impl Environment for Episode {
    fn set_split(&mut self, split: Split) {
        self.world.playback.split = split;
    }

    fn reset(&mut self, episode_seed: u64) -> usize {
        self.world.reset(episode_seed);
        self.last_slot.forget();
        self.tally = Tally::default();
        self.world.keys.users
    }

    fn observe(&self, view: View<'_>) {
        self.last_slot.observe(&self.world, view);
    }

    fn step(
        &mut self,
        actions: &[f32],
        rewards: &mut [f32],
        trace: Option<&mut TraceRecord>,
    ) -> Option<Ending> {
        let (keys, total_delay_s) = (&*self.world.keys, self.pricer.price(&self.world, actions));
        match self.stance {
            Stance::Cooperative => rewards.fill(team_reward(keys, total_delay_s) as f32),
            Stance::Independent => {
                for (reward, delay) in rewards.iter_mut().zip(&self.pricer.delays) {
                    *reward = own_reward(keys, delay.capped_s(keys.delay_cap_s())) as f32;
                }
            }
        }
        if let Some(record) = trace {
            trace::write(&self.world, &self.pricer, record);
        }
        self.tally.add(keys, &self.pricer, total_delay_s);
        self.last_slot.remember(&self.world, &self.pricer, total_delay_s);
        self.world.next_slot();
        (self.world.slot >= self.world.keys.slots).then_some(Ending::Truncated)
    }

    fn figures(&self) -> Vec<f64> {
        self.tally.figures().into()
    }

    fn act(&mut self, policy: usize, rng: &mut Rng, actions: &mut [f32]) {
        self.play(Policy::ALL[policy], rng, actions);
    }

    fn refine(&mut self, candidates: &[usize], actions: &mut [f32]) -> Option<usize> {
        self.keep_best(candidates, actions)
    }

    fn picture(&self, trace: &[TraceRecord]) -> Option<Picture> {
        Some(super::picture::of(&self.world, trace))
    }
}

impl Base for Episode {
    const KIND: &'static ScenarioKind = &super::KIND;

    fn foresee(&mut self, actions: &[f32], outcomes: &mut Vec<Outcome>) {
        self.pricer.price(&self.world, actions);
        let Pricer { choices, delays, powers_w, .. } = &self.pricer;
        let tasks =
            delays.iter().enumerate().filter(|&(user, _)| !self.world.tasks[user].is_none());
        outcomes.extend(tasks.map(|(agent, delay)| Outcome {
            agent,
            server: choices[agent].checked_sub(1),
            delay_s: delay.capped_s(self.world.keys.delay_cap_s()),
            energy_j: powers_w[agent] * delay.uplink_s,
        }));
    }
}
