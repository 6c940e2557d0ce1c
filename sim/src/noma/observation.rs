//! What the devices and the central critic see, scaled to about ±1 for any scenario.

use std::f64::consts::LOG10_E;

use super::additions::{self, Addition, of_server};
use super::keys::NomaKeys;
use super::model::Model;
use super::world::World;
use crate::environment::View;
use crate::legend::{Curve, Input};
use crate::logarithm::take_logs;
use crate::sight::{CriticState, pool};
use crate::units::ratio;

/// Gain, battery, size, intensity, work left, cache used.
const PAPER: usize = 6;
/// Bins of the critic's histogram of the work left in a server's tasks.
const BINS: usize = 10;
/// What a pooled state adds: the share of devices active, the tasks for each, and the slot.
const TOTALS: usize = 3;

const DB_PER_LOG: f64 = 10.0 * LOG10_E;
/// Devices whose fading's logarithms are taken together, on the stack.
const BATCH: usize = 32;
/// A typical device is this many dB of distance from the server in a square of 50 m (23.7 m).
const TYPICAL_DISTANCE_DB: f64 = 13.75;

/// A row holds the paper's numbers, the gain and the cache of each further server, and the additions.
#[derive(Debug)]
pub struct Sight {
    pub inputs: Vec<Input>,
    added: Vec<Addition>,
    centre_db: f64,
}

impl Sight {
    pub fn new(keys: &NomaKeys) -> Self {
        let distance_db = (TYPICAL_DISTANCE_DB + 10.0 * libm::log10(keys.area_m / 50.0)).max(0.0);
        let distance_db = keys.own_distance_db().unwrap_or(distance_db);
        let centre_db = keys.reference_gain_db - keys.path_loss_exponent * distance_db;
        // Fading spreads a gain by about 5 dB, and placement by 2.5 dB for each power of distance.
        let spread_db = 5.0 + 2.5 * keys.path_loss_exponent;
        let (size, intensity) = (keys.task_size_mb[1], keys.intensity_gcycles_per_mb[1]);
        let up_to = |name: &str, unit, most: f64| {
            Input::new(name, unit, Curve::Linear, 1.0 / most.max(f64::MIN_POSITIVE))
        };
        let of = |name, server| of_server(keys, name, server);
        let gain = |server| {
            Input::new(of("gain", server), "", Curve::Decibel, 1.0 / spread_db).around(centre_db)
        };
        let cache = |server| up_to(&of("cache_used_mb", server), "MB", keys.edge_cache_mb);
        let mut inputs = vec![
            gain(0),
            up_to("battery_j", "J", keys.battery_capacity_j),
            up_to("size_mb", "MB", size),
            up_to("intensity_gcycles_per_mb", "Gcycles/MB", intensity),
            up_to("work_gcycles", "Gcycles", size * intensity),
            cache(0),
        ];
        inputs.extend((1..keys.servers).flat_map(|server| [gain(server), cache(server)]));
        let added = Addition::all(keys);
        inputs.extend(added.iter().map(|addition| addition.input(keys)));
        Self { inputs, added, centre_db }
    }

    pub fn state_width(&self, keys: &NomaKeys) -> usize {
        let devices = match keys.critic_state {
            CriticState::All => keys.devices.most * self.inputs.len(),
            CriticState::Pooled => self.inputs.len() + TOTALS,
        };
        devices + keys.servers * BINS
    }

    pub fn observe(&self, model: &Model, world: &World, view: View<'_>) {
        let (keys, width) = (&model.keys, self.inputs.len());
        let [_, battery, size, intensity, work] = [0, 1, 2, 3, 4].map(|i| self.inputs[i].scale);
        let rows = view.observations.chunks_exact_mut(width);
        for ((row, active), device) in rows.zip(view.active).zip(&world.devices) {
            *active = device.queue_length > 0;
            let own = [
                device.battery_j * battery,
                device.head.size_mb * size,
                device.head.intensity * intensity,
                device.head.work * work,
            ];
            row[1..PAPER - 1].copy_from_slice(&own.map(|value| value as f32));
        }
        for server in 0..keys.servers {
            self.write_link(keys, world, server, view.observations);
        }
        if !self.added.is_empty() {
            additions::write(model, world, (&self.added, &self.inputs), view.observations);
        }
        if !view.state.is_empty() {
            self.write_state(keys, world, view.observations, view.state);
        }
    }

    /// A server's two columns: each device's gain to it, and its cache.
    fn write_link(&self, keys: &NomaKeys, world: &World, server: usize, observations: &mut [f32]) {
        let (width, scale, devices) =
            (self.inputs.len(), self.inputs[0].scale, world.devices.len());
        let cache_column = PAPER - 1 + 2 * server;
        let gain_column = if server == 0 { 0 } else { cache_column - 1 };
        let cache = ratio(world.servers[server].used_mb, keys.edge_cache_mb) as f32;
        let [paths, fading] = [&world.channel.log_path_gain, &world.channel.fading]
            .map(|links| links[server * devices..][..devices].chunks(BATCH));
        for (rows, (paths, fading)) in observations.chunks_mut(BATCH * width).zip(paths.zip(fading))
        {
            let logs = &mut [0.0; BATCH][..fading.len()];
            logs.copy_from_slice(fading);
            take_logs(logs);
            for (row, (path, log)) in rows.chunks_exact_mut(width).zip(paths.iter().zip(logs)) {
                row[gain_column] = ((DB_PER_LOG * path - self.centre_db) * scale) as f32
                    + (DB_PER_LOG * scale * *log) as f32;
                row[cache_column] = cache;
            }
        }
    }

    fn write_state(&self, keys: &NomaKeys, world: &World, observations: &[f32], state: &mut [f32]) {
        let devices = world.devices.len() as f32;
        let (of_devices, histograms) = state.split_at_mut(state.len() - keys.servers * BINS);
        match keys.critic_state {
            CriticState::All => {
                let (present, absent) = of_devices.split_at_mut(observations.len());
                present.copy_from_slice(observations);
                absent.fill(0.0);
            }
            CriticState::Pooled => {
                let (means, totals) = of_devices.split_at_mut(self.inputs.len());
                pool(observations.chunks_exact(means.len()), means);
                totals.copy_from_slice(&[
                    world.active.len() as f32 / devices,
                    world.tasks() as f32 / devices,
                    world.slot as f32 / keys.slots as f32,
                ]);
            }
        }
        let per_work = self.inputs[4].scale;
        for (histogram, server) in histograms.as_chunks_mut().0.iter_mut().zip(&world.servers) {
            let mut counts = [0u32; BINS];
            for task in &server.tasks {
                counts[((task.work * per_work * BINS as f64) as usize).min(BINS - 1)] += 1;
            }
            *histogram = counts.map(|count| count as f32 / devices);
        }
    }
}
