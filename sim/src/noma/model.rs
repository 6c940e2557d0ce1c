//! What follows from the keys alone. Work is in gigacycles and speed in GHz throughout.

use super::keys::NomaKeys;
use super::observation::Scales;
use super::sizes::TaskSizes;
use crate::units::{from_db, watts};

/// Turns a capacitance into joules per gigacycle per GHz².
const GIGA_CUBED: f64 = 1e27;

#[derive(Debug)]
pub struct Model {
    pub keys: NomaKeys,
    pub sizes: TaskSizes,
    pub scales: Scales,
    pub reference_gain: f64,
    pub noise_w: f64,
    pub power_w: [f64; 2],
    pub cost_per_s: f64,
    pub cost_per_j: f64,
}

impl Model {
    pub fn new(keys: NomaKeys) -> Self {
        Self {
            sizes: TaskSizes::new(keys.task_size_mb, keys.task_mean_size_mb),
            scales: Scales::new(&keys),
            reference_gain: from_db(keys.reference_gain_db),
            noise_w: watts(keys.noise_dbm),
            power_w: keys.power_dbm.map(watts),
            cost_per_s: keys.delay_weight / keys.reference_delay_s,
            cost_per_j: (1.0 - keys.delay_weight) / keys.reference_energy_j,
            keys,
        }
    }

    pub fn device_j_per_gcycle(&self, ghz: f64) -> f64 {
        self.keys.device_capacitance * GIGA_CUBED * ghz * ghz
    }

    pub fn edge_j_per_gcycle(&self, ghz: f64) -> f64 {
        self.keys.edge_capacitance * GIGA_CUBED * ghz * ghz
    }

    /// The speed with the least local cost; infinite if energy is free.
    pub fn thrifty_ghz(&self) -> f64 {
        if self.cost_per_s == 0.0 {
            return 0.0;
        }
        libm::cbrt(self.cost_per_s / (2.0 * self.cost_per_j * self.device_j_per_gcycle(1.0)))
    }
}
