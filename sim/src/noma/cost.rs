//! The cost of a joint action: admission, the uplink and the servers' processing. Calculating it
//! leaves the world unchanged, so that a step, the master and the fixed policies all use the same
//! arithmetic.

use super::action::Intent;
use super::keys::{EdgeScheduler, Offloading};
use super::model::Model;
use super::server::Server;
use super::world::{Active, World, by_falling_gain};
use crate::logarithm::spectral_efficiency_in_place;
use crate::units::{decode, ratio_or_zero};

const MEGABITS_PER_MB: f64 = 8.0;
/// A part of a task that is less than one cycle is not sent.
const MIN_PART_GCYCLES: f64 = 1e-9;

/// An active device's task and decoded action.
#[derive(Clone, Copy, Debug)]
pub struct Decision {
    pub device: usize,
    /// Whether the device asks to offload.
    pub request: bool,
    /// The server asked for, or else the one with the highest gain.
    pub server: usize,
    pub cpu_ghz: f64,
    pub power_w: f64,
    /// The share of the task that it would send, and that part's size and work.
    pub share: f64,
    pub size_mb: f64,
    pub work: f64,
    /// The work left in the whole task, and the cost of doing all of it locally.
    task_work: f64,
    pub local_cost: f64,
    sqrt_work: f64,
    gain: f64,
    battery_j: f64,
}

/// The delay and the energy that one task is charged.
#[derive(Clone, Copy, Debug, Default)]
pub struct DelayEnergy {
    pub uplink_s: f64,
    pub uplink_j: f64,
    pub compute_s: f64,
    pub compute_j: f64,
    /// The delay caused to the tasks already on the server.
    pub marginal_s: f64,
    /// These are of the part of a split task that the device runs meanwhile.
    pub kept_s: f64,
    pub kept_j: f64,
}

impl DelayEnergy {
    fn local(model: &Model, work: f64, ghz: f64) -> Self {
        let compute_j = work * model.device_j_per_gcycle(ghz);
        Self { compute_s: work / ghz, compute_j, ..Self::default() }
    }

    /// Returns the delay without the part of a split task that stays on the device.
    pub fn delay_without_kept_s(&self) -> f64 {
        self.uplink_s + self.compute_s
    }

    pub fn delay_s(&self) -> f64 {
        self.delay_without_kept_s().max(self.kept_s)
    }

    pub fn energy_j(&self) -> f64 {
        self.uplink_j + self.compute_j + self.kept_j
    }

    pub fn cost(&self, model: &Model) -> Cost {
        Cost {
            direct: model.cost_of(self.delay_s(), self.energy_j()),
            marginal: model.cost_per_s * self.marginal_s,
        }
    }
}

/// The weighted sum of delay and energy, for one task or as the mean over a slot's tasks.
#[derive(Clone, Copy, Debug)]
pub struct Cost {
    /// The cost of the task's own delay and energy.
    pub direct: f64,
    /// The cost of the delay that it causes to other tasks.
    marginal: f64,
}

impl Cost {
    pub fn reward(&self, marginal_weight: f64) -> f64 {
        0.0 - (self.direct + marginal_weight * self.marginal)
    }
}

/// A device whose request to offload is admitted.
#[derive(Clone, Copy, Debug, Default)]
pub struct Sender {
    pub rank: usize,
    server: usize,
    pub delay_energy: DelayEnergy,
}

/// What becomes of one active device's task.
pub struct TaskOutcome<'a> {
    pub decision: &'a Decision,
    pub admitted: bool,
    pub delay_energy: DelayEnergy,
}

/// Calculates the costs of joint actions, in buffers that it keeps between calls.
#[derive(Debug, Default)]
pub struct CostCalculator {
    /// The decisions, sorted by server and then by falling gain. An index into them is a *rank*.
    pub decisions: Vec<Decision>,
    /// The admitted decisions, by rank.
    pub senders: Vec<Sender>,
    costs: Vec<f64>,
    /// A number for each sender, which holds in turn the interference from stronger senders, the
    /// SINR and the spectral efficiency.
    links: Vec<f64>,
}

impl CostCalculator {
    pub fn joint_cost(&mut self, model: &Model, world: &World, actions: &[f32]) -> Cost {
        let size = model.keys.action_size();
        self.decode(model, world, |_, active| {
            Intent::read(&model.keys, &actions[active.device * size..][..size])
        });
        self.cost_of_decisions(model, &world.servers)
    }

    /// Takes the decisions from `intent_of`, which is given each active device and its index among
    /// those.
    pub fn decode(
        &mut self,
        model: &Model,
        world: &World,
        intent_of: impl Fn(usize, &Active) -> Intent,
    ) {
        self.decisions.clear();
        self.decisions.extend(world.active.iter().enumerate().map(|(index, active)| {
            let device = &world.devices[active.device];
            let intent = intent_of(index, active).on_grid(&model.keys);
            let cpu_ghz = decode(intent.cpu, device.cpu_ghz);
            let share = decode(intent.share, [0.0, 1.0]);
            let work = share * device.head.work;
            Decision {
                device: active.device,
                request: intent.server.is_some() && (share == 1.0 || work >= MIN_PART_GCYCLES),
                server: intent.server.unwrap_or(active.server),
                cpu_ghz,
                power_w: decode(intent.power, model.power_w),
                share,
                size_mb: share * device.head.size_mb,
                work,
                task_work: device.head.work,
                local_cost: DelayEnergy::local(model, device.head.work, cpu_ghz).cost(model).direct,
                sqrt_work: work.sqrt(),
                gain: active.gain,
                battery_j: device.battery_j,
            }
        }));
        if world.servers.len() > 1 {
            for decision in &mut self.decisions {
                decision.gain = world.gain(decision.server, decision.device);
            }
            self.decisions.sort_unstable_by_key(|decision| {
                (decision.server, by_falling_gain(decision.gain, decision.device))
            });
        }
    }

    pub fn cost_of_decisions(&mut self, model: &Model, servers: &[Server]) -> Cost {
        self.admit_requests(model, servers);
        self.cost_of_admitted(model, servers)
    }

    /// Admits requests by falling gain, skipping each one that does not fit.
    pub fn admit_requests(&mut self, model: &Model, servers: &[Server]) {
        let smallest_mb = model.keys.smallest_upload_mb();
        let mut server = usize::MAX;
        let mut free_mb = 0.0;
        self.senders.clear();
        for (rank, decision) in self.decisions.iter().enumerate() {
            if decision.server != server {
                server = decision.server;
                free_mb = model.keys.edge_cache_mb - servers[decision.server].used_mb;
            }
            if free_mb < smallest_mb && server + 1 == servers.len() {
                break;
            }
            if decision.request && decision.size_mb <= free_mb {
                free_mb -= decision.size_mb;
                self.senders.push(Sender { rank, server, ..Sender::default() });
            }
        }
    }

    /// Drops the senders whose battery cannot pay for the uplink, and returns the slot's cost.
    pub fn cost_of_admitted(&mut self, model: &Model, servers: &[Server]) -> Cost {
        self.calculate_uplinks(model);
        let before = self.senders.len();
        self.senders
            .retain(|sender| sender.delay_energy.uplink_j <= self.decisions[sender.rank].battery_j);
        if self.senders.len() < before {
            self.calculate_uplinks(model);
        }
        self.calculate_processing(model, servers);
        if model.keys.offloading == Offloading::Partial {
            self.calculate_kept_parts(model);
        }

        self.costs.clear();
        self.costs.extend(self.decisions.iter().map(|decision| decision.local_cost));
        let mut marginal_cost = 0.0;
        for sender in &self.senders {
            let cost = sender.delay_energy.cost(model);
            self.costs[sender.rank] = cost.direct;
            marginal_cost += cost.marginal;
        }
        let count = self.decisions.len() as f64;
        Cost {
            direct: ratio_or_zero(self.costs.iter().sum(), count),
            marginal: ratio_or_zero(marginal_cost, count),
        }
    }

    /// Charges every task as if it were admitted, whatever the caches and the batteries.
    pub fn admit_all(&mut self, model: &Model, servers: &[Server]) {
        let sender = |(rank, decision): (_, &Decision)| Sender {
            rank,
            server: decision.server,
            ..Sender::default()
        };
        self.senders.clear();
        self.senders.extend(self.decisions.iter().enumerate().map(sender));
        self.calculate_uplinks(model);
        self.calculate_processing(model, servers);
    }

    /// The outcome of every task in the latest calculation.
    pub fn outcomes(&self, model: &Model) -> impl Iterator<Item = TaskOutcome<'_>> {
        let mut senders = self.senders.iter().peekable();
        self.decisions.iter().enumerate().map(move |(rank, decision)| {
            match senders.next_if(|sender| sender.rank == rank) {
                Some(sender) => {
                    TaskOutcome { decision, admitted: true, delay_energy: sender.delay_energy }
                }
                None => TaskOutcome {
                    decision,
                    admitted: false,
                    delay_energy: DelayEnergy::local(model, decision.task_work, decision.cpu_ghz),
                },
            }
        })
    }

    fn calculate_uplinks(&mut self, model: &Model) {
        let Self { decisions, senders, links, .. } = self;
        let received_w =
            |sender: &Sender| decisions[sender.rank].power_w * decisions[sender.rank].gain;
        links.clear();
        for senders in by_server(senders) {
            let first = links.len();
            links.resize(first + senders.len(), 0.0);
            // Interference takes two running sums, since subtracting a sender's own power from the
            // total would lose the weak senders to rounding.
            if model.uncancelled > 0.0 {
                let mut stronger_w = 0.0;
                for (sender, link) in senders.iter().zip(&mut links[first..]) {
                    *link = model.uncancelled * stronger_w;
                    stronger_w += received_w(sender);
                }
            }
            let mut noise_and_weaker_w = model.noise_w;
            for (sender, link) in senders.iter().zip(&mut links[first..]).rev() {
                *link = received_w(sender) / (noise_and_weaker_w + *link);
                noise_and_weaker_w += received_w(sender);
            }
        }
        spectral_efficiency_in_place(links);
        for (Sender { rank, delay_energy, .. }, efficiency) in senders.iter_mut().zip(links.iter())
        {
            let Decision { size_mb, power_w, .. } = decisions[*rank];
            delay_energy.uplink_s =
                MEGABITS_PER_MB * size_mb / (model.keys.bandwidth_mhz * efficiency);
            delay_energy.uplink_j = power_w * delay_energy.uplink_s;
        }
    }

    fn calculate_kept_parts(&mut self, model: &Model) {
        for Sender { rank, delay_energy, .. } in &mut self.senders {
            let Decision { task_work, work, cpu_ghz, .. } = self.decisions[*rank];
            let kept = DelayEnergy::local(model, task_work - work, cpu_ghz);
            delay_energy.kept_s = kept.compute_s;
            delay_energy.kept_j = kept.compute_j;
        }
    }

    fn calculate_processing(&mut self, model: &Model, servers: &[Server]) {
        let decisions = &self.decisions;
        let edge_cpu_ghz = model.keys.edge_cpu_ghz;
        for senders in by_server(&mut self.senders) {
            let survivors = servers[senders[0].server].survivors;
            match model.keys.edge_scheduler {
                EdgeScheduler::SqrtShare => {
                    let admitted_sqrt_work: f64 =
                        senders.iter().map(|sender| decisions[sender.rank].sqrt_work).sum();
                    let ghz_per_sqrt_work =
                        edge_cpu_ghz / (survivors.root_work + admitted_sqrt_work);
                    for Sender { rank, delay_energy, .. } in senders {
                        let Decision { work, sqrt_work, .. } = decisions[*rank];
                        delay_energy.compute_s = sqrt_work * (1.0 / ghz_per_sqrt_work);
                        delay_energy.compute_j =
                            work * model.edge_j_per_gcycle(ghz_per_sqrt_work * sqrt_work);
                        delay_energy.marginal_s = sqrt_work * (survivors.root_work / edge_cpu_ghz);
                    }
                }
                EdgeScheduler::Fcfs => {
                    let mut queued_work = survivors.work;
                    for Sender { rank, delay_energy, .. } in senders {
                        let work = decisions[*rank].work;
                        queued_work += work;
                        delay_energy.compute_s = queued_work / edge_cpu_ghz;
                        delay_energy.compute_j = work * model.edge_j_per_gcycle(edge_cpu_ghz);
                    }
                }
            }
        }
    }
}

/// Yields each server's senders in turn. They are found by bisection, so a single server costs no
/// pass over them.
fn by_server(mut senders: &mut [Sender]) -> impl Iterator<Item = &mut [Sender]> {
    std::iter::from_fn(move || {
        let first = senders.first()?.server;
        let last = senders.last()?.server;
        let count = if first == last {
            senders.len()
        } else {
            senders.partition_point(|sender| sender.server == first)
        };
        senders.split_off_mut(..count)
    })
}
