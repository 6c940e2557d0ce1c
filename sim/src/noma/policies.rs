//! The fixed policies and the master's candidates.

use super::action::Intent;
use super::cell::Cell;
use super::keys::{OffloadHead, Offloading};
use super::model::Model;
use super::world::Device;
use crate::choices;
use crate::master::Master;
use crate::random::Rng;

choices! {
    pub enum FixedPolicy {
        LocalAll = "local-all",
        EdgeAll = "edge-all",
        Random = "random",
        GreedyCost = "greedy-cost",
        Master = "master",
        Pso = "pso",
        MyopicExhaustive = "myopic-exhaustive",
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

/// The fixed policies' action: the CPU speed with the least local cost, full power, and no split.
pub(super) fn default_intent(device: &Device, server: Option<usize>) -> Intent {
    Intent { server, cpu: device.thrifty, power: 1.0, share: 1.0 }
}

/// Turns a point whose coordinates are all in [-1, 1] into an action, in place.
fn point_to_action(model: &Model, point: &mut [f32]) {
    if model.keys.offload_head == OffloadHead::Categorical {
        Intent::from_point(&model.keys, point).write(&model.keys, point);
    }
}

impl Cell {
    pub(super) fn play(&mut self, policy: FixedPolicy, rng: &mut Rng, actions: &mut [f32]) {
        let size = self.model.keys.action_size();
        match policy {
            FixedPolicy::LocalAll => self.offload([], actions),
            FixedPolicy::EdgeAll => self.offload_strongest(self.world.active.len(), actions),
            FixedPolicy::Random => {
                actions.fill_with(|| rng.between([-1.0, 1.0]) as f32);
                actions.chunks_exact_mut(size).for_each(|row| point_to_action(&self.model, row));
            }
            FixedPolicy::GreedyCost => self.write_best_prefix(0.0, actions),
            FixedPolicy::Master => {
                self.propose(Candidate::Local as usize, actions);
                self.keep_best(&[Candidate::Edge as usize, Candidate::Cost as usize], actions);
            }
            FixedPolicy::Pso => {
                let Self { model, world, calculator, .. } = self;
                // Idle devices' actions change no cost, so the swarm leaves them out.
                let best = self.swarm.minimise(size * world.active.len(), rng, |position| {
                    calculator.decode(model, world, |index, _| {
                        Intent::from_point(&model.keys, &position[index * size..][..size])
                    });
                    calculator.cost_of_decisions(model, &world.servers).direct
                });
                actions.fill(0.0);
                for (active, point) in world.active.iter().zip(best.chunks_exact(size)) {
                    let action = &mut actions[active.device * size..][..size];
                    action.copy_from_slice(point);
                    point_to_action(model, action);
                }
            }
            FixedPolicy::MyopicExhaustive => self.search_exhaustively(actions),
        }
    }

    /// Writes the joint action in which each (device, server) of `routes` offloads and the rest
    /// compute locally. All use the CPU speed with the least local cost, and full power.
    pub fn offload(&self, routes: impl IntoIterator<Item = (usize, usize)>, actions: &mut [f32]) {
        let model = &*self.model;
        let devices = &self.world.devices;
        let size = model.keys.action_size();
        for (action, device) in actions.chunks_exact_mut(size).zip(devices) {
            default_intent(device, None).write(&model.keys, action);
        }
        for (device, server) in routes {
            let action = &mut actions[device * size..][..size];
            default_intent(&devices[device], Some(server)).write(&model.keys, action);
        }
    }

    fn offload_strongest(&self, count: usize, actions: &mut [f32]) {
        let strongest = self.world.active[..count].iter();
        self.offload(strongest.map(|active| (active.device, active.server)), actions);
    }

    /// Sorts the devices by their saving, and offloads the prefix of that order with the best
    /// reward. With partial offloading it then looks for better shares.
    fn write_best_prefix(&mut self, marginal_weight: f64, actions: &mut [f32]) {
        let Self { model, world, calculator, savings, .. } = self;
        calculator
            .decode(model, world, |_, active| default_intent(&world.devices[active.device], None));
        calculator.admit_all(model, &world.servers);
        savings.clear();
        savings.extend(calculator.decisions.iter().zip(&calculator.senders).map(
            |(decision, sender)| Saving {
                amount: decision.local_cost
                    + sender.delay_energy.cost(model).reward(marginal_weight),
                device: decision.device,
                rank: sender.rank,
            },
        ));
        savings
            .sort_unstable_by(|a, b| b.amount.total_cmp(&a.amount).then(a.device.cmp(&b.device)));

        let mut best_reward =
            calculator.cost_of_decisions(model, &world.servers).reward(marginal_weight);
        let mut best_length = 0;
        for (index, saving) in savings.iter().enumerate() {
            calculator.decisions[saving.rank].request = true;
            calculator.admit_requests(model, &world.servers);
            // A request that finds no room leaves the slot as it was with the shorter prefix.
            if calculator.senders.iter().any(|sender| sender.rank == saving.rank) {
                let reward =
                    calculator.cost_of_admitted(model, &world.servers).reward(marginal_weight);
                if reward > best_reward {
                    best_reward = reward;
                    best_length = index + 1;
                }
            }
        }
        let decisions = self.savings[..best_length]
            .iter()
            .map(|saving| &self.calculator.decisions[saving.rank]);
        self.offload(decisions.map(|decision| (decision.device, decision.server)), actions);
        if self.model.keys.offloading == Offloading::Partial {
            self.improve_shares(marginal_weight, actions);
        }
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
        let cost = self.calculator.joint_cost(&self.model, &self.world, actions);
        cost.reward(self.model.keys.marginal_delay_weight)
    }

    fn spare(&mut self) -> &mut Vec<f32> {
        &mut self.proposal
    }
}
