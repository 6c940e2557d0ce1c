//! The cell as an [`Environment`].

use std::sync::Arc;

use super::figures::Tally;
use super::model::Model;
use super::policies::{Policy, Saving};
use super::pricing::Pricer;
use super::swarm::Swarm;
use super::world::World;
use crate::environment::{Ending, Environment, Stance, TraceRecord, View};
use crate::master::Master;
use crate::picture::Picture;
use crate::random::Rng;

#[derive(Debug)]
pub struct Cell {
    pub model: Arc<Model>,
    pub world: World,
    stance: Stance,
    tally: Tally,
    // The rest is working room, kept so that a slot allocates nothing.
    pub pricer: Pricer,
    pub savings: Vec<Saving>,
    pub swarm: Swarm,
    pub proposal: Vec<f32>,
}

impl Cell {
    pub fn new(model: Arc<Model>, stance: Stance) -> Self {
        let (tally, pricer, savings, swarm, proposal) = Default::default();
        Self { model, world: World::empty(), stance, tally, pricer, savings, swarm, proposal }
    }

    /// Carries out the action that was priced last.
    fn advance(&mut self) {
        let Self { model, world, tally, .. } = self;
        tally.arrived += world.arrivals;
        tally.waited_s += (world.queued + world.server.tasks.len()) as f64 * model.keys.slot_s;
        tally.completed += world.server.serve();
        for (bid, admitted, charge) in self.pricer.outcomes(model) {
            let device = &mut world.devices[bid.device];
            let spent_j = if admitted {
                tally.offloaded.add(&charge);
                world.server.admit(bid.size_mb, bid.work);
                device.drop_head();
                charge.uplink_j
            } else {
                tally.local.add(&charge);
                let j_per_gcycle = model.device_j_per_gcycle(bid.cpu_ghz);
                let mut gained = bid.work.min(bid.cpu_ghz * model.keys.slot_s);
                if gained * j_per_gcycle > device.battery_j {
                    gained = gained.min(device.battery_j / j_per_gcycle);
                }
                device.head.work -= gained;
                if device.head.work == 0.0 {
                    tally.completed += 1;
                    device.drop_head();
                }
                gained * j_per_gcycle
            };
            tally.battery_spent_j += spent_j;
            device.battery_j = (device.battery_j - spent_j).max(0.0);
        }
        world.next_slot(model);
    }
}

impl Environment for Cell {
    fn reset(&mut self, episode_seed: u64) -> usize {
        self.tally = Tally::default();
        self.world.reset(&self.model, episode_seed);
        self.world.devices.len()
    }

    fn observe(&self, view: View<'_>) {
        self.model.scales.observe(&self.world, view);
    }

    fn step(
        &mut self,
        actions: &[f32],
        rewards: &mut [f32],
        trace: Option<&mut TraceRecord>,
    ) -> Option<Ending> {
        let marginal_weight = self.model.keys.marginal_delay_weight;
        let price = self.pricer.price(&self.model, &self.world, actions);
        let reward = price.reward(marginal_weight);
        match self.stance {
            Stance::Cooperative => rewards.fill(reward as f32),
            Stance::Independent => {
                rewards.fill(0.0);
                for (bid, _, charge) in self.pricer.outcomes(&self.model) {
                    rewards[bid.device] = charge.price(&self.model).reward(marginal_weight) as f32;
                }
            }
        }
        if let Some(record) = trace {
            self.trace(actions, price, record);
        }
        self.tally.cost += price.cost;
        self.tally.reward += reward;
        self.advance();
        (self.world.slot >= self.model.keys.slots).then_some(Ending::Truncated)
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
