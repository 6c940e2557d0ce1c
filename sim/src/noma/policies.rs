//! The fixed policies and the master's candidates.

use super::ACTION;
use super::cell::Cell;
use super::world::Device;
use crate::choices;
use crate::master::Master;
use crate::random::Rng;

/// How far from 0 the offloading number lies. A policy that cloned ±1 would saturate its tanh.
const LEAN: f32 = 0.25;

choices! {
    pub enum Policy {
        LocalAll = "local-all",
        EdgeAll = "edge-all",
        Random = "random",
        GreedyCost = "greedy-cost",
        Master = "master",
        Pso = "pso",
    }
}

choices! {
    pub enum Candidate {
        Local = "local",
        Edge = "edge",
        Cost = "cost",
    }
}

/// What offloading would save a device if every device offloaded.
#[derive(Clone, Copy, Debug)]
pub struct Saving {
    amount: f64,
    device: usize,
    rank: usize,
}

/// Thrifty CPU and full power.
fn plain_action(device: &Device, offload: bool) -> [f32; ACTION] {
    [if offload { LEAN } else { -LEAN }, device.thrifty, 1.0]
}

impl Cell {
    pub(super) fn play(&mut self, policy: Policy, rng: &mut Rng, actions: &mut [f32]) {
        match policy {
            Policy::LocalAll => self.write_all(false, actions),
            Policy::EdgeAll => self.write_all(true, actions),
            Policy::Random => actions.fill_with(|| rng.between([-1.0, 1.0]) as f32),
            Policy::GreedyCost => self.write_best_prefix(0.0, actions),
            Policy::Master => {
                self.propose(Candidate::Local as usize, actions);
                self.keep_best(&[Candidate::Edge as usize, Candidate::Cost as usize], actions);
            }
            Policy::Pso => {
                let Self { model, world, pricer, .. } = self;
                // Idle devices' numbers change no cost, so the swarm leaves them out.
                let best = self.swarm.minimise(ACTION * world.active.len(), rng, |position| {
                    pricer.decode(model, world, |rank, _| position.as_chunks().0[rank]);
                    pricer.price_bids(model, &world.server).cost
                });
                actions.fill(0.0);
                for (active, action) in world.active.iter().zip(best.as_chunks::<ACTION>().0) {
                    actions.as_chunks_mut().0[active.device] = *action;
                }
            }
        }
    }

    fn write_all(&self, offload: bool, actions: &mut [f32]) {
        for (action, device) in actions.as_chunks_mut().0.iter_mut().zip(&self.world.devices) {
            *action = plain_action(device, offload);
        }
    }

    fn write_offloading(&self, devices: impl Iterator<Item = usize>, actions: &mut [f32]) {
        self.write_all(false, actions);
        devices.for_each(|device| actions[ACTION * device] = LEAN);
    }

    /// Orders the devices by their saving, and offloads as many of the first as pays best.
    fn write_best_prefix(&mut self, marginal_weight: f64, actions: &mut [f32]) {
        let Self { model, world, pricer, savings, .. } = self;
        pricer.decode(model, world, |_, device| plain_action(&world.devices[device], false));
        pricer.admit_all(model, &world.server);
        savings.clear();
        savings.extend(pricer.bids.iter().zip(&pricer.senders).map(|(bid, sender)| Saving {
            amount: bid.local_cost + sender.charge.price(model).reward(marginal_weight),
            device: bid.device,
            rank: sender.rank,
        }));
        savings
            .sort_unstable_by(|a, b| b.amount.total_cmp(&a.amount).then(a.device.cmp(&b.device)));

        let (mut best, mut length) =
            (pricer.price_bids(model, &world.server).reward(marginal_weight), 0);
        for (index, saving) in savings.iter().enumerate() {
            pricer.bids[saving.rank].request = true;
            pricer.fill_cache(model, &world.server);
            // A request that finds no room leaves the slot as it was with the shorter prefix.
            if pricer.senders.iter().any(|sender| sender.rank == saving.rank) {
                let reward = pricer.price_cached(model, &world.server).reward(marginal_weight);
                if reward > best {
                    (best, length) = (reward, index + 1);
                }
            }
        }
        self.write_offloading(self.savings[..length].iter().map(|saving| saving.device), actions);
    }
}

impl Master for Cell {
    fn propose(&mut self, candidate: usize, actions: &mut [f32]) {
        match Candidate::ALL[candidate] {
            Candidate::Local => self.write_all(false, actions),
            Candidate::Edge => {
                let stronger = &self.world.active[..self.world.active.len().div_ceil(2)];
                self.write_offloading(stronger.iter().map(|active| active.device), actions);
            }
            Candidate::Cost => {
                self.write_best_prefix(self.model.keys.marginal_delay_weight, actions)
            }
        }
    }

    fn appraise(&mut self, actions: &[f32]) -> f64 {
        let price = self.pricer.price(&self.model, &self.world, actions);
        price.reward(self.model.keys.marginal_delay_weight)
    }

    fn spare(&mut self) -> &mut Vec<f32> {
        &mut self.proposal
    }
}
