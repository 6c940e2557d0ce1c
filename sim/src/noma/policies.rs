//! The fixed policies and the master's candidates.

use super::action::{ACTION, Intent};
use super::cell::Cell;
use super::keys::OffloadHead;
use super::model::Model;
use super::world::{Device, World};
use crate::choices;
use crate::master::Master;
use crate::random::Rng;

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
fn plain(device: &Device, server: Option<usize>) -> Intent {
    Intent { server, cpu: device.thrifty, power: 1.0 }
}

/// A point of [-1, 1]³ as an action.
fn action_at(model: &Model, point: [f32; ACTION]) -> [f32; ACTION] {
    match model.keys.offload_head {
        OffloadHead::Gaussian => point,
        OffloadHead::Categorical => Intent::from_point(&model.keys, point).write(&model.keys),
    }
}

impl Cell {
    pub(super) fn play(&mut self, policy: Policy, rng: &mut Rng, actions: &mut [f32]) {
        match policy {
            Policy::LocalAll => self.offload([], actions),
            Policy::EdgeAll => self.offload_strongest(self.world.active.len(), actions),
            Policy::Random => actions.as_chunks_mut().0.fill_with(|| {
                action_at(&self.model, [(); ACTION].map(|()| rng.between([-1.0, 1.0]) as f32))
            }),
            Policy::GreedyCost => self.write_best_prefix(0.0, actions),
            Policy::Master => {
                self.propose(Candidate::Local as usize, actions);
                self.keep_best(&[Candidate::Edge as usize, Candidate::Cost as usize], actions);
            }
            Policy::Pso => {
                let Self { model, world, pricer, .. } = self;
                // Idle devices' numbers change no cost, so the swarm leaves them out.
                let best = self.swarm.minimise(ACTION * world.active.len(), rng, |position| {
                    let points = position.as_chunks().0;
                    pricer
                        .decode(model, world, |at, _| Intent::from_point(&model.keys, points[at]));
                    pricer.price_bids(model, &world.servers).cost
                });
                actions.fill(0.0);
                for (active, &point) in world.active.iter().zip(best.as_chunks().0) {
                    actions.as_chunks_mut().0[active.device] = action_at(model, point);
                }
            }
        }
    }

    /// Writes the joint action in which each (device, server) of `routes` offloads and the rest
    /// compute locally, all with thrifty CPU and full power.
    pub fn offload(&self, routes: impl IntoIterator<Item = (usize, usize)>, actions: &mut [f32]) {
        let (model, World { devices, .. }) = (&*self.model, &self.world);
        let actions = actions.as_chunks_mut().0;
        for (action, device) in actions.iter_mut().zip(devices) {
            *action = plain(device, None).write(&model.keys);
        }
        for (device, server) in routes {
            actions[device] = plain(&devices[device], Some(server)).write(&model.keys);
        }
    }

    fn offload_strongest(&self, count: usize, actions: &mut [f32]) {
        let strongest = self.world.active[..count].iter();
        self.offload(strongest.map(|active| (active.device, active.server)), actions);
    }

    /// Orders the devices by their saving, and offloads as many of the first as pays best.
    fn write_best_prefix(&mut self, marginal_weight: f64, actions: &mut [f32]) {
        let Self { model, world, pricer, savings, .. } = self;
        pricer.decode(model, world, |_, active| plain(&world.devices[active.device], None));
        pricer.admit_all(model, &world.servers);
        savings.clear();
        savings.extend(pricer.bids.iter().zip(&pricer.senders).map(|(bid, sender)| Saving {
            amount: bid.local_cost + sender.charge.price(model).reward(marginal_weight),
            device: bid.device,
            rank: sender.rank,
        }));
        savings
            .sort_unstable_by(|a, b| b.amount.total_cmp(&a.amount).then(a.device.cmp(&b.device)));

        let (mut best, mut length) =
            (pricer.price_bids(model, &world.servers).reward(marginal_weight), 0);
        for (index, saving) in savings.iter().enumerate() {
            pricer.bids[saving.rank].request = true;
            pricer.fill_caches(model, &world.servers);
            // A request that finds no room leaves the slot as it was with the shorter prefix.
            if pricer.senders.iter().any(|sender| sender.rank == saving.rank) {
                let reward = pricer.price_cached(model, &world.servers).reward(marginal_weight);
                if reward > best {
                    (best, length) = (reward, index + 1);
                }
            }
        }
        let bids = self.savings[..length].iter().map(|saving| &self.pricer.bids[saving.rank]);
        self.offload(bids.map(|bid| (bid.device, bid.server)), actions);
    }
}

impl Master for Cell {
    fn propose(&mut self, candidate: usize, actions: &mut [f32]) {
        match Candidate::ALL[candidate] {
            Candidate::Local => self.offload([], actions),
            Candidate::Edge => self.offload_strongest(self.world.active.len().div_ceil(2), actions),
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
