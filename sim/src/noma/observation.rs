//! What the devices and the central critic see, scaled to about ±1 for any scenario.

use std::f64::consts::LOG10_E;

use super::keys::NomaKeys;
use super::world::World;
use crate::environment::View;
use crate::logarithm::take_logs;
use crate::units::ratio;

/// Gain, battery, size, intensity, work left, cache used.
pub const OBSERVATION: usize = 6;
/// Bins of the critic's histogram of the work left in the server's tasks.
pub const BINS: usize = 10;

const DB_PER_LOG: f64 = 10.0 * LOG10_E;
/// Devices whose fading's logarithms are taken together, on the stack.
const BATCH: usize = 32;
/// A typical device is this many dB of distance from the server in a square of 50 m (23.7 m).
const TYPICAL_DISTANCE_DB: f64 = 13.75;

/// Factors, except for the gain's centre.
#[derive(Clone, Copy, Debug)]
pub struct Scales {
    centre_db: f64,
    gain: f64,
    battery: f64,
    size: f64,
    intensity: f64,
    work: f64,
    cache_mb: f64,
}

impl Scales {
    pub fn new(keys: &NomaKeys) -> Self {
        let distance_db = (TYPICAL_DISTANCE_DB + 10.0 * libm::log10(keys.area_m / 50.0)).max(0.0);
        let (size, intensity) = (keys.task_size_mb[1], keys.intensity_gcycles_per_mb[1]);
        Self {
            centre_db: keys.reference_gain_db - keys.path_loss_exponent * distance_db,
            // Fading spreads a gain by about 5 dB, and placement by 2.5 dB for each power of distance.
            gain: 1.0 / (5.0 + 2.5 * keys.path_loss_exponent),
            battery: 1.0 / keys.battery_capacity_j.max(f64::MIN_POSITIVE),
            size: 1.0 / size,
            intensity: 1.0 / intensity,
            work: 1.0 / (size * intensity),
            cache_mb: keys.edge_cache_mb,
        }
    }

    pub fn observe(&self, world: &World, view: View<'_>) {
        let cache = ratio(world.server.used_mb, self.cache_mb);
        let rows = view.observations.as_chunks_mut::<OBSERVATION>().0;
        for ((row, active), device) in rows.iter_mut().zip(view.active).zip(&world.devices) {
            *active = device.queue_length > 0;
            *row = [
                (DB_PER_LOG * device.log_path_gain - self.centre_db) * self.gain,
                device.battery_j * self.battery,
                device.head.size_mb * self.size,
                device.head.intensity * self.intensity,
                device.head.work * self.work,
                cache,
            ]
            .map(|value| value as f32);
        }
        for (rows, fading) in rows.chunks_mut(BATCH).zip(world.fading.chunks(BATCH)) {
            let logs = &mut [0.0; BATCH][..fading.len()];
            logs.copy_from_slice(fading);
            take_logs(logs);
            for (row, log) in rows.iter_mut().zip(logs) {
                row[0] += (DB_PER_LOG * self.gain * *log) as f32;
            }
        }
        if let Some((observations, histogram)) = view.state.split_last_chunk_mut::<BINS>() {
            observations.copy_from_slice(view.observations);
            let mut counts = [0u32; BINS];
            for task in &world.server.tasks {
                counts[((task.work * self.work * BINS as f64) as usize).min(BINS - 1)] += 1;
            }
            *histogram = counts.map(|count| count as f32 / world.devices.len() as f32);
        }
    }
}
