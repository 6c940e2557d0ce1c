//! What a joint action costs: admission, the uplink and the server's offer. Changes no state, so
//! that a step, the master and the fixed policies all use the same arithmetic.

use super::ACTION;
use super::keys::{EdgeScheduler, Receiver};
use super::model::Model;
use super::server::Server;
use super::world::World;
use crate::logarithm::take_efficiencies;
use crate::units::{decode, ratio};

const MEGABITS_PER_MB: f64 = 8.0;

/// An active device's task and decoded action.
#[derive(Clone, Copy, Debug)]
pub struct Bid {
    pub device: usize,
    pub request: bool,
    pub cpu_ghz: f64,
    pub power_w: f64,
    pub size_mb: f64,
    pub work: f64,
    pub local_cost: f64,
    root_work: f64,
    heard_w: f64,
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
            cost: model.cost_per_s * self.delay_s() + model.cost_per_j * self.energy_j(),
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
    pub charge: Charge,
}

#[derive(Debug, Default)]
pub struct Pricer {
    /// By rank.
    pub bids: Vec<Bid>,
    /// The admitted bids, by rank.
    pub senders: Vec<Sender>,
    costs: Vec<f64>,
    /// For each sender in turn: the power of stronger senders, the SINR, the spectral efficiency.
    links: Vec<f64>,
}

impl Pricer {
    pub fn price(&mut self, model: &Model, world: &World, actions: &[f32]) -> Price {
        self.decode(model, world, |_, device| actions.as_chunks().0[device]);
        self.price_bids(model, &world.server)
    }

    /// Takes the bids from `action_of(rank, device)`.
    pub fn decode(
        &mut self,
        model: &Model,
        world: &World,
        action_of: impl Fn(usize, usize) -> [f32; ACTION],
    ) {
        self.bids.clear();
        self.bids.extend(world.active.iter().enumerate().map(|(rank, active)| {
            let device = &world.devices[active.device];
            let [offload, cpu, power] = action_of(rank, active.device);
            let (cpu_ghz, power_w) = (decode(cpu, device.cpu_ghz), decode(power, model.power_w));
            Bid {
                device: active.device,
                request: offload >= 0.0,
                cpu_ghz,
                power_w,
                size_mb: device.head.size_mb,
                work: device.head.work,
                local_cost: Charge::local(model, device.head.work, cpu_ghz).price(model).cost,
                root_work: device.head.work.sqrt(),
                heard_w: power_w * active.gain,
                battery_j: device.battery_j,
            }
        }));
    }

    pub fn price_bids(&mut self, model: &Model, server: &Server) -> Price {
        self.fill_cache(model, server);
        self.price_cached(model, server)
    }

    /// Admits requests by falling gain, skipping each one that does not fit.
    pub fn fill_cache(&mut self, model: &Model, server: &Server) {
        let mut room = model.keys.edge_cache_mb - server.used_mb;
        self.senders.clear();
        for (rank, bid) in self.bids.iter().enumerate() {
            if room < model.keys.task_size_mb[0] {
                break;
            }
            if bid.request && bid.size_mb <= room {
                room -= bid.size_mb;
                self.senders.push(Sender { rank, ..Sender::default() });
            }
        }
    }

    /// Drops the senders whose battery cannot pay for the uplink, and prices the slot.
    pub fn price_cached(&mut self, model: &Model, server: &Server) -> Price {
        self.charge_uplink(model);
        let before = self.senders.len();
        self.senders.retain(|sender| sender.charge.uplink_j <= self.bids[sender.rank].battery_j);
        if self.senders.len() < before {
            self.charge_uplink(model);
        }
        self.charge_server(model, server);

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

    /// Charges every bid as admitted, whatever the cache and the batteries.
    pub fn admit_all(&mut self, model: &Model, server: &Server) {
        self.senders.clear();
        self.senders.extend((0..self.bids.len()).map(|rank| Sender { rank, ..Sender::default() }));
        self.charge_uplink(model);
        self.charge_server(model, server);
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

    fn charge_uplink(&mut self, model: &Model) {
        let Self { bids, senders, links, .. } = self;
        links.clear();
        links.resize(senders.len(), 0.0);
        // Two running sums: taking a sender's own power from the total would lose the weak ones.
        if model.keys.receiver == Receiver::CoChannel {
            let mut stronger_w = 0.0;
            for (sender, link) in senders.iter().zip(links.iter_mut()) {
                *link = stronger_w;
                stronger_w += bids[sender.rank].heard_w;
            }
        }
        let mut floor_w = model.noise_w;
        for (sender, link) in senders.iter().zip(links.iter_mut()).rev() {
            let heard_w = bids[sender.rank].heard_w;
            *link = heard_w / (floor_w + *link);
            floor_w += heard_w;
        }
        take_efficiencies(links);
        for (Sender { rank, charge }, efficiency) in senders.iter_mut().zip(links.iter()) {
            let Bid { size_mb, power_w, .. } = bids[*rank];
            charge.uplink_s = MEGABITS_PER_MB * size_mb / (model.keys.bandwidth_mhz * efficiency);
            charge.uplink_j = power_w * charge.uplink_s;
        }
    }

    fn charge_server(&mut self, model: &Model, server: &Server) {
        let (speed, survivors) = (model.keys.edge_cpu_ghz, server.survivors);
        match model.keys.edge_scheduler {
            EdgeScheduler::SqrtShare => {
                let admitted: f64 = self.senders.iter().map(|s| self.bids[s.rank].root_work).sum();
                let ghz_per_root = speed / (survivors.root_work + admitted);
                for Sender { rank, charge } in &mut self.senders {
                    let Bid { work, root_work, .. } = self.bids[*rank];
                    charge.compute_s = root_work * (1.0 / ghz_per_root);
                    charge.compute_j = work * model.edge_j_per_gcycle(ghz_per_root * root_work);
                    charge.marginal_s = root_work * (survivors.root_work / speed);
                }
            }
            EdgeScheduler::Fcfs => {
                let mut due = survivors.work;
                for Sender { rank, charge } in &mut self.senders {
                    let work = self.bids[*rank].work;
                    due += work;
                    charge.compute_s = due / speed;
                    charge.compute_j = work * model.edge_j_per_gcycle(speed);
                }
            }
        }
    }
}
