//! What a device may observe beyond the paper's six numbers: more of its own state, what the
//! servers broadcast, and what it can work out from the two.

use super::keys::NomaKeys;
use super::model::Model;
use super::world::{Device, World};
use crate::legend::{Curve, Input};
use crate::sight::Observation;
use crate::units::{decode, ratio};

#[derive(Clone, Copy, Debug)]
pub enum Addition {
    MaxCpu,
    QueueLength,
    RootWork,
    /// To finish at the thrifty speed.
    LocalTime,
    Devices,
    /// Σ√work over a server's tasks that outlive the slot, over its speed.
    Load(usize),
    /// Devices with a task.
    Active,
    /// Σ√work over the devices' head tasks, over a server's speed.
    Demand,
    /// The root of Σ work² over those tasks: servers' energy grows with that sum.
    Bulk,
    /// What the task would cost on this server if all were offloaded evenly, over its local cost.
    CostRatio(usize),
}

pub fn of_server(keys: &NomaKeys, name: &str, server: usize) -> String {
    if keys.servers == 1 { name.to_string() } else { format!("{name}_{}", server + 1) }
}

impl Addition {
    pub fn all(keys: &NomaKeys) -> Vec<Self> {
        let mut all = Vec::new();
        if keys.observation == Observation::Full {
            all.extend([
                Self::MaxCpu,
                Self::QueueLength,
                Self::RootWork,
                Self::LocalTime,
                Self::Devices,
            ]);
            all.extend((0..keys.servers).map(Self::Load));
        }
        if keys.demand_broadcast {
            all.extend([Self::Active, Self::Demand, Self::Bulk]);
            all.extend((0..keys.servers).map(Self::CostRatio));
        }
        all
    }

    pub fn input(self, keys: &NomaKeys) -> Input {
        let most_work = keys.task_size_mb[1] * keys.intensity_gcycles_per_mb[1];
        let (fastest, root) = (keys.device_max_cpu_ghz[1], most_work.sqrt());
        let squashed = |name: &str, unit, half, scale| {
            Input::new(name, unit, Curve::Squash { half }, scale).around(0.5)
        };
        let load = |name: &str, share| {
            squashed(name, "s/√Gcycle", share * keys.reference_delay_s / root, 6.0)
        };
        match self {
            Self::MaxCpu => {
                Input::new("max_cpu_ghz", "GHz", Curve::Linear, 3.0 / fastest).around(fastest / 2.0)
            }
            Self::QueueLength => squashed("queue_length", "", 1.5, 3.0),
            Self::RootWork => {
                Input::new("work_gcycles", "Gcycles", Curve::Root, 5.0 / root).around(0.4 * root)
            }
            Self::LocalTime => squashed("local_time_s", "s", keys.reference_delay_s, 4.0),
            Self::Devices => squashed("devices", "", 30.0, 3.0),
            Self::Load(server) => load(&of_server(keys, "load", server), 0.5),
            Self::Active => squashed("active_devices", "", 10.0, 6.0),
            Self::Demand => load("demand", 0.5),
            Self::Bulk => squashed("bulk_gcycles", "Gcycles", most_work, 6.0),
            Self::CostRatio(server) => {
                squashed(&of_server(keys, "cost_ratio", server), "", 0.6, 6.0)
            }
        }
    }
}

/// Fills the last columns of the active devices' rows; an idle device shows zeros there.
pub fn write(
    model: &Model,
    world: &World,
    (added, inputs): (&[Addition], &[Input]),
    observations: &mut [f32],
) {
    let (width, first, speed) = (inputs.len(), inputs.len() - added.len(), model.keys.edge_cpu_ghz);
    let works = || world.active.iter().map(|active| world.devices[active.device].head.work);
    let demand: f64 = works().map(f64::sqrt).sum();
    let survivors = |server: usize| world.servers[server].survivors.root_work;
    for (row, device) in observations.chunks_exact_mut(width).zip(&world.devices) {
        if device.queue_length == 0 {
            row[first..].fill(0.0);
        }
    }
    for (column, (&addition, input)) in (first..).zip(added.iter().zip(&inputs[first..])) {
        let column = Column { numbers: &mut observations[column..], width, world, input };
        let thrifty_ghz = |device: &Device| decode(device.thrifty, device.cpu_ghz);
        match addition {
            Addition::MaxCpu => column.own(|device| device.cpu_ghz[1]),
            Addition::QueueLength => column.own(|device| device.queue_length.into()),
            Addition::RootWork => column.own(|device| device.head.work),
            Addition::LocalTime => column.own(|device| device.head.work / thrifty_ghz(device)),
            Addition::Devices => column.broadcast(world.devices.len() as f64),
            Addition::Load(server) => column.broadcast(survivors(server) / speed),
            Addition::Active => column.broadcast(world.active.len() as f64),
            Addition::Demand => column.broadcast(demand / speed),
            Addition::Bulk => column.broadcast(works().map(|work| work * work).sum::<f64>().sqrt()),
            Addition::CostRatio(server) => {
                let roots = survivors(server) + demand / world.servers.len() as f64;
                column.own(|device| {
                    let edge_ghz = speed * (device.head.work.sqrt() / roots).min(1.0);
                    let local_ghz = thrifty_ghz(device);
                    let edge = model.cost_of(1.0 / edge_ghz, model.edge_j_per_gcycle(edge_ghz));
                    let local =
                        model.cost_of(1.0 / local_ghz, model.device_j_per_gcycle(local_ghz));
                    ratio(edge, local).min(f64::MAX)
                });
            }
        }
    }
}

/// One input in the rows of the active devices.
struct Column<'a> {
    numbers: &'a mut [f32],
    width: usize,
    world: &'a World,
    input: &'a Input,
}

impl Column<'_> {
    fn own(self, quantity: impl Fn(&Device) -> f64) {
        for active in &self.world.active {
            let device = &self.world.devices[active.device];
            self.numbers[active.device * self.width] = self.input.observe(quantity(device));
        }
    }

    fn broadcast(self, quantity: f64) {
        let number = self.input.observe(quantity);
        self.world
            .active
            .iter()
            .for_each(|active| self.numbers[active.device * self.width] = number);
    }
}
