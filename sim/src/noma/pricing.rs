//! What a joint action costs: admission, the uplink and the server's offer. Changes no state, so
//! that a step, the master and the fixed policies all use the same arithmetic.

use super::action::Intent;
use super::keys::EdgeScheduler;
use super::model::Model;
use super::server::Server;
use super::world::{Active, World, by_falling_gain};
use crate::logarithm::take_efficiencies;
use crate::units::{decode, ratio};

const MEGABITS_PER_MB: f64 = 8.0;

/// An active device's task and decoded action.
#[derive(Clone, Copy, Debug)]
pub struct Bid {
    pub device: usize,
    pub request: bool,
    /// The one asked for, or else the strongest.
    pub server: usize,
    pub cpu_ghz: f64,
    pub power_w: f64,
    pub size_mb: f64,
    pub work: f64,
    pub local_cost: f64,
    root_work: f64,
    gain: f64,
    battery_j: f64,
}

/// The delay and energy at which one task is priced.
#[derive(Clone, Copy, Debug, Default)]
pub struct Charge {
    pub uplink_s: f64,
    pub uplink_j: f64,
    pub compute_s: f64,
    pub compute_j: f64,
    /// Delay caused to the tasks already on the server.
    pub marginal_s: f64,
}

impl Charge {
    fn local(model: &Model, work: f64, ghz: f64) -> Self {
        let compute_j = work * model.device_j_per_gcycle(ghz);
        Self { compute_s: work / ghz, compute_j, ..Self::default() }
    }

    pub fn delay_s(&self) -> f64 {
        self.uplink_s + self.compute_s
    }

    pub fn energy_j(&self) -> f64 {
        self.uplink_j + self.compute_j
    }

    pub fn price(&self, model: &Model) -> Price {
        Price {
            cost: model.cost_of(self.delay_s(), self.energy_j()),
            marginal_cost: model.cost_per_s * self.marginal_s,
        }
    }
}

/// Of one task, or the mean over a slot's.
#[derive(Clone, Copy, Debug)]
pub struct Price {
    pub cost: f64,
    marginal_cost: f64,
}

impl Price {
    pub fn reward(&self, marginal_weight: f64) -> f64 {
        0.0 - (self.cost + marginal_weight * self.marginal_cost)
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Sender {
    pub rank: usize,
    server: usize,
    pub charge: Charge,
}

#[derive(Debug, Default)]
pub struct Pricer {
    /// By server, then by falling gain. A bid's place here is its *rank*.
    pub bids: Vec<Bid>,
    /// The admitted bids, by rank.
    pub senders: Vec<Sender>,
    costs: Vec<f64>,
    /// For each sender in turn: the power of stronger senders, the SINR, the spectral efficiency.
    links: Vec<f64>,
}

impl Pricer {
    pub fn price(&mut self, model: &Model, world: &World, actions: &[f32]) -> Price {
        let actions = actions.as_chunks().0;
        self.decode(model, world, |_, active| Intent::read(&model.keys, actions[active.device]));
        self.price_bids(model, &world.servers)
    }

    /// Takes the bids from `intent_of`, given each active device and its place among those.
    pub fn decode(
        &mut self,
        model: &Model,
        world: &World,
        intent_of: impl Fn(usize, &Active) -> Intent,
    ) {
        self.bids.clear();
        self.bids.extend(world.active.iter().enumerate().map(|(place, active)| {
            let (device, intent) = (&world.devices[active.device], intent_of(place, active));
            let cpu_ghz = decode(intent.cpu, device.cpu_ghz);
            Bid {
                device: active.device,
                request: intent.server.is_some(),
                server: intent.server.unwrap_or(active.server),
                cpu_ghz,
                power_w: decode(intent.power, model.power_w),
                size_mb: device.head.size_mb,
                work: device.head.work,
                local_cost: Charge::local(model, device.head.work, cpu_ghz).price(model).cost,
                root_work: device.head.work.sqrt(),
                gain: active.gain,
                battery_j: device.battery_j,
            }
        }));
        if world.servers.len() > 1 {
            self.bids.iter_mut().for_each(|bid| bid.gain = world.gain(bid.server, bid.device));
            self.bids
                .sort_unstable_by_key(|bid| (bid.server, by_falling_gain(bid.gain, bid.device)));
        }
    }

    pub fn price_bids(&mut self, model: &Model, servers: &[Server]) -> Price {
        self.fill_caches(model, servers);
        self.price_cached(model, servers)
    }

    /// Admits requests by falling gain, skipping each one that does not fit.
    pub fn fill_caches(&mut self, model: &Model, servers: &[Server]) {
        let (mut server, mut room) = (usize::MAX, 0.0);
        self.senders.clear();
        for (rank, bid) in self.bids.iter().enumerate() {
            if bid.server != server {
                (server, room) =
                    (bid.server, model.keys.edge_cache_mb - servers[bid.server].used_mb);
            }
            if room < model.keys.task_size_mb[0] && server + 1 == servers.len() {
                break;
            }
            if bid.request && bid.size_mb <= room {
                room -= bid.size_mb;
                self.senders.push(Sender { rank, server, ..Sender::default() });
            }
        }
    }

    /// Drops the senders whose battery cannot pay for the uplink, and prices the slot.
    pub fn price_cached(&mut self, model: &Model, servers: &[Server]) -> Price {
        self.charge_uplinks(model);
        let before = self.senders.len();
        self.senders.retain(|sender| sender.charge.uplink_j <= self.bids[sender.rank].battery_j);
        if self.senders.len() < before {
            self.charge_uplinks(model);
        }
        self.charge_servers(model, servers);

        self.costs.clear();
        self.costs.extend(self.bids.iter().map(|bid| bid.local_cost));
        let mut marginal_cost = 0.0;
        for sender in &self.senders {
            let price = sender.charge.price(model);
            self.costs[sender.rank] = price.cost;
            marginal_cost += price.marginal_cost;
        }
        let count = self.bids.len() as f64;
        Price {
            cost: ratio(self.costs.iter().sum(), count),
            marginal_cost: ratio(marginal_cost, count),
        }
    }

    /// Charges every bid as admitted, whatever the caches and the batteries.
    pub fn admit_all(&mut self, model: &Model, servers: &[Server]) {
        let sender =
            |(rank, bid): (_, &Bid)| Sender { rank, server: bid.server, ..Sender::default() };
        self.senders.clear();
        self.senders.extend(self.bids.iter().enumerate().map(sender));
        self.charge_uplinks(model);
        self.charge_servers(model, servers);
    }

    /// Every bid of the latest pricing, whether it was admitted, and its charge.
    pub fn outcomes(&self, model: &Model) -> impl Iterator<Item = (&Bid, bool, Charge)> {
        let mut senders = self.senders.iter().peekable();
        self.bids.iter().enumerate().map(move |(rank, bid)| {
            match senders.next_if(|sender| sender.rank == rank) {
                Some(sender) => (bid, true, sender.charge),
                None => (bid, false, Charge::local(model, bid.work, bid.cpu_ghz)),
            }
        })
    }

    fn charge_uplinks(&mut self, model: &Model) {
        let Self { bids, senders, links, .. } = self;
        let heard_w = |sender: &Sender| bids[sender.rank].power_w * bids[sender.rank].gain;
        links.clear();
        for senders in by_server(senders) {
            let first = links.len();
            links.resize(first + senders.len(), 0.0);
            // Two running sums: taking a sender's own power from the total would lose the weak ones.
            if model.uncancelled > 0.0 {
                let mut stronger_w = 0.0;
                for (sender, link) in senders.iter().zip(&mut links[first..]) {
                    *link = model.uncancelled * stronger_w;
                    stronger_w += heard_w(sender);
                }
            }
            let mut floor_w = model.noise_w;
            for (sender, link) in senders.iter().zip(&mut links[first..]).rev() {
                *link = heard_w(sender) / (floor_w + *link);
                floor_w += heard_w(sender);
            }
        }
        take_efficiencies(links);
        for (Sender { rank, charge, .. }, efficiency) in senders.iter_mut().zip(links.iter()) {
            let Bid { size_mb, power_w, .. } = bids[*rank];
            charge.uplink_s = MEGABITS_PER_MB * size_mb / (model.keys.bandwidth_mhz * efficiency);
            charge.uplink_j = power_w * charge.uplink_s;
        }
    }

    fn charge_servers(&mut self, model: &Model, servers: &[Server]) {
        let (bids, speed) = (&self.bids, model.keys.edge_cpu_ghz);
        for senders in by_server(&mut self.senders) {
            let survivors = servers[senders[0].server].survivors;
            match model.keys.edge_scheduler {
                EdgeScheduler::SqrtShare => {
                    let admitted: f64 = senders.iter().map(|s| bids[s.rank].root_work).sum();
                    let ghz_per_root = speed / (survivors.root_work + admitted);
                    for Sender { rank, charge, .. } in senders {
                        let Bid { work, root_work, .. } = bids[*rank];
                        charge.compute_s = root_work * (1.0 / ghz_per_root);
                        charge.compute_j = work * model.edge_j_per_gcycle(ghz_per_root * root_work);
                        charge.marginal_s = root_work * (survivors.root_work / speed);
                    }
                }
                EdgeScheduler::Fcfs => {
                    let mut due = survivors.work;
                    for Sender { rank, charge, .. } in senders {
                        let work = bids[*rank].work;
                        due += work;
                        charge.compute_s = due / speed;
                        charge.compute_j = work * model.edge_j_per_gcycle(speed);
                    }
                }
            }
        }
    }
}

/// Each server's senders in turn, found by bisection so that one server costs no pass over them.
fn by_server(mut senders: &mut [Sender]) -> impl Iterator<Item = &mut [Sender]> {
    std::iter::from_fn(move || {
        let (first, last) = (senders.first()?.server, senders.last()?.server);
        let count = if first == last {
            senders.len()
        } else {
            senders.partition_point(|s| s.server == first)
        };
        senders.split_off_mut(..count)
    })
}
