//! What a device may observe beyond the paper's six numbers: more of its own state, what the
//! servers broadcast, and what it can work out from the two.

use super::keys::NomaKeys;
use super::model::Model;
use super::world::{Device, World};
use crate::legend::{Curve, Input};
use crate::observation::Observation;
use crate::units::{decode, ratio_or_zero};

/// A feature of the observation that the paper does not have.
#[derive(Clone, Copy, Debug)]
pub enum ExtraFeature {
    MaxCpu,
    QueueLength,
    SqrtWork,
    /// The time to finish the head task locally, at the speed with the least local cost.
    LocalTime,
    Devices,
    /// The load of a server: Σ√work over a server's tasks that outlive the slot, over its speed.
    Load(usize),
    /// The number of devices with a task.
    ActiveDevices,
    /// The total demand: Σ√work over the devices' head tasks, over a server's speed.
    Demand,
    /// The root of Σ work² over those tasks: servers' energy grows with that sum.
    WorkNorm,
    /// What the task would cost on this server if all were offloaded evenly, over its local cost.
    CostRatio(usize),
}

/// The name of a server's feature, which is numbered only if there are several servers.
pub fn server_feature_name(keys: &NomaKeys, name: &str, server: usize) -> String {
    if keys.servers == 1 { name.to_string() } else { format!("{name}_{}", server + 1) }
}

impl ExtraFeature {
    pub fn all(keys: &NomaKeys) -> Vec<Self> {
        let mut all = Vec::new();
        if keys.observation == Observation::Full {
            all.extend([
                Self::MaxCpu,
                Self::QueueLength,
                Self::SqrtWork,
                Self::LocalTime,
                Self::Devices,
            ]);
            all.extend((0..keys.servers).map(Self::Load));
        }
        if keys.demand_broadcast {
            all.extend([Self::ActiveDevices, Self::Demand, Self::WorkNorm]);
            all.extend((0..keys.servers).map(Self::CostRatio));
        }
        all
    }

    pub fn input(self, keys: &NomaKeys) -> Input {
        let max_work = keys.task_size_mb[1] * keys.intensity_gcycles_per_mb[1];
        let max_cpu_ghz = keys.device_max_cpu_ghz[1];
        let sqrt_max_work = max_work.sqrt();
        let squashed = |name: &str, unit, half, scale| {
            Input::new(name, unit, Curve::Squash { half }, scale).around(0.5)
        };
        let load = |name: &str, fraction| {
            squashed(name, "s/√Gcycle", fraction * keys.reference_delay_s / sqrt_max_work, 6.0)
        };
        match self {
            Self::MaxCpu => Input::new("max_cpu_ghz", "GHz", Curve::Linear, 3.0 / max_cpu_ghz)
                .around(max_cpu_ghz / 2.0),
            Self::QueueLength => squashed("queue_length", "", 1.5, 3.0),
            Self::SqrtWork => {
                Input::new("work_gcycles", "Gcycles", Curve::Root, 5.0 / sqrt_max_work)
                    .around(0.4 * sqrt_max_work)
            }
            Self::LocalTime => squashed("local_time_s", "s", keys.reference_delay_s, 4.0),
            Self::Devices => squashed("devices", "", 30.0, 3.0),
            Self::Load(server) => load(&server_feature_name(keys, "load", server), 0.5),
            Self::ActiveDevices => squashed("active_devices", "", 10.0, 6.0),
            Self::Demand => load("demand", 0.5),
            Self::WorkNorm => squashed("bulk_gcycles", "Gcycles", max_work, 6.0),
            Self::CostRatio(server) => {
                squashed(&server_feature_name(keys, "cost_ratio", server), "", 0.6, 6.0)
            }
        }
    }
}

/// Fills the last columns of the active devices' rows; an idle device shows zeros there.
pub fn write(
    model: &Model,
    world: &World,
    features: &[ExtraFeature],
    inputs: &[Input],
    observations: &mut [f32],
) {
    let width = inputs.len();
    let first_column = inputs.len() - features.len();
    let edge_cpu_ghz = model.keys.edge_cpu_ghz;
    let works = || world.active.iter().map(|active| world.devices[active.device].head.work);
    let demand: f64 = works().map(f64::sqrt).sum();
    let surviving_sqrt_work = |server: usize| world.servers[server].survivors.root_work;
    for (row, device) in observations.chunks_exact_mut(width).zip(&world.devices) {
        if device.queue_length == 0 {
            row[first_column..].fill(0.0);
        }
    }
    for (column, (&feature, input)) in
        (first_column..).zip(features.iter().zip(&inputs[first_column..]))
    {
        let column = Column { values: &mut observations[column..], width, world, input };
        let best_local_ghz = |device: &Device| decode(device.thrifty, device.cpu_ghz);
        match feature {
            ExtraFeature::MaxCpu => column.write_per_device(|device| device.cpu_ghz[1]),
            ExtraFeature::QueueLength => {
                column.write_per_device(|device| device.queue_length.into())
            }
            ExtraFeature::SqrtWork => column.write_per_device(|device| device.head.work),
            ExtraFeature::LocalTime => {
                column.write_per_device(|device| device.head.work / best_local_ghz(device))
            }
            ExtraFeature::Devices => column.broadcast(world.devices.len() as f64),
            ExtraFeature::Load(server) => {
                column.broadcast(surviving_sqrt_work(server) / edge_cpu_ghz)
            }
            ExtraFeature::ActiveDevices => column.broadcast(world.active.len() as f64),
            ExtraFeature::Demand => column.broadcast(demand / edge_cpu_ghz),
            ExtraFeature::WorkNorm => {
                column.broadcast(works().map(|work| work * work).sum::<f64>().sqrt())
            }
            ExtraFeature::CostRatio(server) => {
                let total_sqrt_work =
                    surviving_sqrt_work(server) + demand / world.servers.len() as f64;
                column.write_per_device(|device| {
                    let edge_ghz =
                        edge_cpu_ghz * (device.head.work.sqrt() / total_sqrt_work).min(1.0);
                    let local_ghz = best_local_ghz(device);
                    let edge = model.cost_of(1.0 / edge_ghz, model.edge_j_per_gcycle(edge_ghz));
                    let local =
                        model.cost_of(1.0 / local_ghz, model.device_j_per_gcycle(local_ghz));
                    ratio_or_zero(edge, local).min(f64::MAX)
                });
            }
        }
    }
}

/// One feature's column, in the rows of the active devices.
struct Column<'a> {
    values: &'a mut [f32],
    width: usize,
    world: &'a World,
    input: &'a Input,
}

impl Column<'_> {
    /// Writes each device's own value of a quantity.
    fn write_per_device(self, quantity: impl Fn(&Device) -> f64) {
        for active in &self.world.active {
            let device = &self.world.devices[active.device];
            self.values[active.device * self.width] = self.input.observe(quantity(device));
        }
    }

    /// Writes one quantity for all the devices.
    fn broadcast(self, quantity: f64) {
        let value = self.input.observe(quantity);
        for active in &self.world.active {
            self.values[active.device * self.width] = value;
        }
    }
}
