//! What the devices and the central critic see, scaled to about ±1 for any scenario.

use std::f64::consts::LOG10_E;

use super::extra_features::{self, ExtraFeature, server_feature_name};
use super::keys::NomaKeys;
use super::model::Model;
use super::world::World;
use crate::View;
use crate::legend::{Curve, Input};
use crate::logarithm::ln_in_place;
use crate::observation::{CriticState, mean_pool};
use crate::units::ratio_or_zero;

/// The number of the paper's features: gain, battery, size, intensity, work left and cache used.
const PAPER_FEATURES: usize = 6;
/// The number of bins of the critic's histogram of the work left in a server's tasks.
const HISTOGRAM_BINS: usize = 10;
/// The number of features that a pooled state adds: the fraction of devices that are active, the
/// tasks per device, and the slot.
const POOLED_TOTALS: usize = 3;

const DB_PER_LOG: f64 = 10.0 * LOG10_E;
/// The number of devices whose fading's logarithms are taken together, on the stack.
const LOG_BATCH_SIZE: usize = 32;
/// A typical device is this many dB of distance from the server in a square of 50 m (23.7 m).
const TYPICAL_DISTANCE_DB: f64 = 13.75;

/// Encodes the world as observations. A row holds the paper's features, the gain and the cache of
/// each further server, and the extra features.
#[derive(Debug)]
pub struct ObservationEncoder {
    pub inputs: Vec<Input>,
    extra_features: Vec<ExtraFeature>,
    centre_db: f64,
}

impl ObservationEncoder {
    pub fn new(keys: &NomaKeys) -> Self {
        let distance_db = (TYPICAL_DISTANCE_DB + 10.0 * libm::log10(keys.area_m / 50.0)).max(0.0);
        let distance_db = keys.mean_distance_db().unwrap_or(distance_db);
        let centre_db = keys.reference_gain_db - keys.path_loss_exponent * distance_db;
        // Fading spreads a gain by about 5 dB, and placement by 2.5 dB for each power of distance.
        let gain_std_db = 5.0 + 2.5 * keys.path_loss_exponent;
        let size = keys.task_size_mb[1];
        let intensity = keys.intensity_gcycles_per_mb[1];
        let scaled_by_max = |name: &str, unit, max: f64| {
            Input::new(name, unit, Curve::Linear, 1.0 / max.max(f64::MIN_POSITIVE))
        };
        let gain = |server| {
            let name = server_feature_name(keys, "gain", server);
            Input::new(name, "", Curve::Decibel, 1.0 / gain_std_db).around(centre_db)
        };
        let cache = |server| {
            let name = server_feature_name(keys, "cache_used_mb", server);
            scaled_by_max(&name, "MB", keys.edge_cache_mb)
        };
        let mut inputs = vec![
            gain(0),
            scaled_by_max("battery_j", "J", keys.battery_capacity_j),
            scaled_by_max("size_mb", "MB", size),
            scaled_by_max("intensity_gcycles_per_mb", "Gcycles/MB", intensity),
            scaled_by_max("work_gcycles", "Gcycles", size * intensity),
            cache(0),
        ];
        inputs.extend((1..keys.servers).flat_map(|server| [gain(server), cache(server)]));
        let extra_features = ExtraFeature::all(keys);
        inputs.extend(extra_features.iter().map(|feature| feature.input(keys)));
        Self { inputs, extra_features, centre_db }
    }

    pub fn state_width(&self, keys: &NomaKeys) -> usize {
        let devices = match keys.critic_state {
            CriticState::All => keys.devices.most * self.inputs.len(),
            CriticState::Pooled => self.inputs.len() + POOLED_TOTALS,
        };
        devices + keys.servers * HISTOGRAM_BINS
    }

    pub fn observe(&self, model: &Model, world: &World, view: View<'_>) {
        let keys = &model.keys;
        let width = self.inputs.len();
        let battery_scale = self.inputs[1].scale;
        let size_scale = self.inputs[2].scale;
        let intensity_scale = self.inputs[3].scale;
        let work_scale = self.inputs[4].scale;
        let rows = view.observations.chunks_exact_mut(width);
        for ((row, active), device) in rows.zip(view.active).zip(&world.devices) {
            *active = device.queue_length > 0;
            let device_features = [
                device.battery_j * battery_scale,
                device.head.size_mb * size_scale,
                device.head.intensity * intensity_scale,
                device.head.work * work_scale,
            ];
            row[1..PAPER_FEATURES - 1].copy_from_slice(&device_features.map(|value| value as f32));
        }
        for server in 0..keys.servers {
            self.write_server_columns(keys, world, server, view.observations);
        }
        if !self.extra_features.is_empty() {
            extra_features::write(
                model,
                world,
                &self.extra_features,
                &self.inputs,
                view.observations,
            );
        }
        if !view.state.is_empty() {
            self.write_state(keys, world, view.observations, view.state);
        }
    }

    /// Writes a server's two columns: each device's gain to it, and its cache.
    fn write_server_columns(
        &self,
        keys: &NomaKeys,
        world: &World,
        server: usize,
        observations: &mut [f32],
    ) {
        let width = self.inputs.len();
        let scale = self.inputs[0].scale;
        let devices = world.devices.len();
        let cache_column = PAPER_FEATURES - 1 + 2 * server;
        let gain_column = if server == 0 { 0 } else { cache_column - 1 };
        let cache = ratio_or_zero(world.servers[server].used_mb, keys.edge_cache_mb) as f32;
        let log_path_gains =
            world.channel.log_path_gain[server * devices..][..devices].chunks(LOG_BATCH_SIZE);
        let fading = world.channel.fading[server * devices..][..devices].chunks(LOG_BATCH_SIZE);
        for (rows, (log_path_gains, fading)) in
            observations.chunks_mut(LOG_BATCH_SIZE * width).zip(log_path_gains.zip(fading))
        {
            let log_fadings = &mut [0.0; LOG_BATCH_SIZE][..fading.len()];
            log_fadings.copy_from_slice(fading);
            ln_in_place(log_fadings);
            for (row, (log_path_gain, log_fading)) in
                rows.chunks_exact_mut(width).zip(log_path_gains.iter().zip(log_fadings))
            {
                row[gain_column] = ((DB_PER_LOG * log_path_gain - self.centre_db) * scale) as f32
                    + (DB_PER_LOG * scale * *log_fading) as f32;
                row[cache_column] = cache;
            }
        }
    }

    fn write_state(&self, keys: &NomaKeys, world: &World, observations: &[f32], state: &mut [f32]) {
        let devices = world.devices.len() as f32;
        let (device_part, histograms) =
            state.split_at_mut(state.len() - keys.servers * HISTOGRAM_BINS);
        match keys.critic_state {
            CriticState::All => {
                let (present, absent) = device_part.split_at_mut(observations.len());
                present.copy_from_slice(observations);
                absent.fill(0.0);
            }
            CriticState::Pooled => {
                let (means, totals) = device_part.split_at_mut(self.inputs.len());
                mean_pool(observations.chunks_exact(means.len()), means);
                totals.copy_from_slice(&[
                    world.active.len() as f32 / devices,
                    world.tasks() as f32 / devices,
                    world.slot as f32 / keys.slots as f32,
                ]);
            }
        }
        let work_scale = self.inputs[4].scale;
        for (histogram, server) in histograms.as_chunks_mut().0.iter_mut().zip(&world.servers) {
            let mut counts = [0u32; HISTOGRAM_BINS];
            for task in &server.tasks {
                let bin = (task.work * work_scale * HISTOGRAM_BINS as f64) as usize;
                counts[bin.min(HISTOGRAM_BINS - 1)] += 1;
            }
            *histogram = counts.map(|count| count as f32 / devices);
        }
    }
}
