//! The cell as an [`Environment`].

use std::sync::Arc;

use super::figures::Tally;
use super::keys::Objective;
use super::model::Model;
use super::policies::{Policy, Saving};
use super::pricing::Pricer;
use super::swarm::Swarm;
use super::world::World;
use crate::data::Split;
use crate::environment::{Ending, Environment, Stance, TraceRecord, View};
use crate::master::Master;
use crate::picture::Picture;
use crate::random::Rng;
use crate::{Base, Outcome, ScenarioKind};

#[derive(Debug)]
pub struct Cell {
    pub model: Arc<Model>,
    pub world: World,
    stance: Stance,
    tally: Tally,
    // The rest is working room, kept so that a slot allocates nothing.
    pub(super) pricer: Pricer,
    pub(super) savings: Vec<Saving>,
    pub(super) swarm: Swarm,
    pub(super) proposal: Vec<f32>,
}

impl Cell {
    pub(super) fn new(model: Arc<Model>, stance: Stance) -> Self {
        let (tally, pricer, savings, swarm, proposal) = Default::default();
        Self { model, world: World::empty(), stance, tally, pricer, savings, swarm, proposal }
    }

    /// Carries out the action that was priced last, and returns the slot's latency cost.
    fn advance(&mut self, mut own_rewards: Option<&mut [f32]>) -> f64 {
        let Self { model, world, tally, .. } = self;
        let waited_s = world.tasks() as f64 * model.keys.slot_s;
        let mut slot_j = 0.0;
        tally.arrived += world.arrivals;
        tally.waited_s += waited_s;
        for server in &mut world.servers {
            slot_j += server.spent_j;
            tally.completed += server.serve();
        }
        for (bid, admitted, charge) in self.pricer.outcomes(model) {
            let device = &mut world.devices[bid.device];
            let queued_s = f64::from(device.queue_length) * model.keys.slot_s;
            let spent_j = if admitted {
                tally.offloaded.add(&charge);
                world.servers[bid.server].admit(bid.size_mb, bid.work);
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
            slot_j += spent_j;
            device.battery_j = (device.battery_j - spent_j).max(0.0);
            if let Some(rewards) = &mut own_rewards {
                let priced = charge.price(model).reward(model.reward_marginal_weight());
                // A server's tasks have no owner, so a device pays for one when it is admitted.
                rewards[bid.device] = match model.keys.objective {
                    Objective::Cost => priced,
                    Objective::Latency if admitted => priced - model.cost_of(queued_s, 0.0),
                    Objective::Latency => -model.cost_of(queued_s, spent_j),
                } as f32;
            }
        }
        tally.spent_energy_j += slot_j;
        world.next_slot(model);
        model.cost_of(waited_s, slot_j) / world.devices.len() as f64
    }
}

impl Environment for Cell {
    fn set_split(&mut self, split: Split) {
        self.world.recording.playback.split = split;
    }

    fn reset(&mut self, episode_seed: u64) -> usize {
        self.tally = Tally::default();
        self.world.reset(&self.model, episode_seed);
        self.world.devices.len()
    }

    fn observe(&self, view: View<'_>) {
        self.model.sight.observe(&self.model, &self.world, view);
    }

    fn step(
        &mut self,
        actions: &[f32],
        rewards: &mut [f32],
        mut trace: Option<&mut TraceRecord>,
    ) -> Option<Ending> {
        let price = self.pricer.price(&self.model, &self.world, actions);
        if let Some(record) = &mut trace {
            self.trace(actions, record);
        }
        let is_independent = self.stance == Stance::Independent;
        if is_independent {
            rewards.fill(0.0);
        }
        let latency_cost = self.advance(is_independent.then_some(rewards));
        let reward = match self.model.keys.objective {
            Objective::Cost => price.reward(self.model.reward_marginal_weight()),
            Objective::Latency => 0.0 - latency_cost,
        };
        if !is_independent {
            rewards.fill(reward as f32);
        }
        if let Some(record) = trace {
            record.insert("cost".into(), price.cost.into());
            record.insert("reward".into(), reward.into());
        }
        self.tally.cost += price.cost;
        self.tally.reward += reward;
        self.tally.latency_cost += latency_cost;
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
        Some(super::picture::of(&self.model, &self.world, trace))
    }
}

impl Base for Cell {
    const KIND: &'static ScenarioKind = &super::KIND;

    fn foresee(&mut self, actions: &[f32], outcomes: &mut Vec<Outcome>) {
        self.pricer.price(&self.model, &self.world, actions);
        outcomes.extend(self.pricer.outcomes(&self.model).map(|(bid, admitted, charge)| Outcome {
            agent: bid.device,
            server: admitted.then_some(bid.server),
            delay_s: charge.delay_s(),
            energy_j: charge.energy_j(),
        }));
    }
}
