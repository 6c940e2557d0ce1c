//! The constants that follow from the keys alone. Work is in gigacycles and speed in GHz
//! throughout.

use std::f64::consts::TAU;

use super::keys::{NomaKeys, Receiver};
use super::observation::ObservationEncoder;
use super::sizes::TaskSizes;
use crate::units::{db_to_linear, dbm_to_watts};

/// This factor turns a capacitance into joules per gigacycle per GHz².
const GIGA_CUBED: f64 = 1e27;

#[derive(Debug)]
pub struct Model {
    pub keys: NomaKeys,
    pub sizes: TaskSizes,
    /// The encoder of observations and of the critic's state.
    pub sight: ObservationEncoder,
    /// The servers' positions, from the cell's centre or as a file gives them.
    pub server_xy_m: Vec<[f64; 2]>,
    pub log_reference_gain: f64,
    /// The fraction of a stronger sender's power that still interferes with a weaker one.
    pub uncancelled: f64,
    pub noise_w: f64,
    /// The minimum and the maximum transmit power.
    pub power_w: [f64; 2],
    pub cost_per_s: f64,
    pub cost_per_j: f64,
}

impl Model {
    pub fn new(keys: NomaKeys) -> Self {
        let radius_m = if keys.servers > 1 { keys.area_m / 4.0 } else { 0.0 };
        let on_ring = |server| {
            let (sin, cos) = libm::sincos(TAU * server as f64 / keys.servers as f64);
            keys.data.shifted([radius_m * cos, radius_m * sin])
        };
        let ring = || (0..keys.servers).map(on_ring).collect();
        Self {
            sizes: TaskSizes::new(keys.task_size_mb, keys.task_mean_size_mb),
            sight: ObservationEncoder::new(&keys),
            server_xy_m: keys.server_positions().map_or_else(ring, <[_]>::to_vec),
            log_reference_gain: libm::log(db_to_linear(keys.reference_gain_db)),
            uncancelled: if keys.receiver == Receiver::Sic { keys.sic_residual } else { 1.0 },
            noise_w: dbm_to_watts(keys.noise_dbm),
            power_w: keys.power_dbm.map(dbm_to_watts),
            cost_per_s: keys.delay_weight / keys.reference_delay_s,
            cost_per_j: (1.0 - keys.delay_weight) / keys.reference_energy_j,
            keys,
        }
    }

    pub fn cost_of(&self, seconds: f64, joules: f64) -> f64 {
        self.cost_per_s * seconds + self.cost_per_j * joules
    }

    pub fn reward_marginal_weight(&self) -> f64 {
        if self.keys.marginal_delay_in_reward { self.keys.marginal_delay_weight } else { 0.0 }
    }

    pub fn device_j_per_gcycle(&self, ghz: f64) -> f64 {
        self.keys.device_capacitance * GIGA_CUBED * ghz * ghz
    }

    pub fn edge_j_per_gcycle(&self, ghz: f64) -> f64 {
        self.keys.edge_capacitance * GIGA_CUBED * ghz * ghz
    }

    /// The CPU speed with the least local cost, which is infinite if energy is free.
    pub fn thrifty_ghz(&self) -> f64 {
        if self.cost_per_s == 0.0 {
            return 0.0;
        }
        libm::cbrt(self.cost_per_s / (2.0 * self.cost_per_j * self.device_j_per_gcycle(1.0)))
    }
}
