//! The gains between devices and servers: path loss, and Rayleigh fading.

use std::f64::consts::FRAC_1_SQRT_2;

use super::model::Model;
use super::world::Device;
use crate::logarithm::ln_in_place;
use crate::mobility::distance_m;
use crate::random::Rng;

const MIN_DISTANCE_M: f64 = 1.0;
/// This floor keeps the logarithm of a gain finite.
const MIN_FADING: f64 = 1e-9;

/// The state of every link. Each list is `[server, device]`.
#[derive(Debug)]
pub struct Channel {
    pub distance_m: Vec<f64>,
    pub path_gain: Vec<f64>,
    pub log_path_gain: Vec<f64>,
    pub fading: Vec<f64>,
    /// The complex channel coefficients, which are kept only if fading is correlated in time.
    coefficients: Vec<[f64; 2]>,
    rng: Rng,
}

impl Channel {
    pub fn empty() -> Self {
        Self {
            distance_m: Vec::new(),
            path_gain: Vec::new(),
            log_path_gain: Vec::new(),
            fading: Vec::new(),
            coefficients: Vec::new(),
            rng: Rng::new(&[]),
        }
    }

    pub fn reset(&mut self, model: &Model, devices: &[Device], rng: Rng) {
        self.update_path_gains(model, devices);
        self.fading.resize(self.path_gain.len(), 0.0);
        self.coefficients.clear();
        self.rng = rng;
    }

    pub fn update_path_gains(&mut self, model: &Model, devices: &[Device]) {
        let Self { distance_m: distances, log_path_gain: logs, path_gain, .. } = self;
        distances.clear();
        for &server in &model.server_xy_m {
            let distance = |device: &Device| distance_m(device.xy_m, server).max(MIN_DISTANCE_M);
            distances.extend(devices.iter().map(distance));
        }
        // Separate short passes let the CPU overlap neighbouring devices' logarithms and
        // exponentials.
        logs.clone_from(distances);
        ln_in_place(logs);
        let exponent = model.keys.path_loss_exponent;
        logs.iter_mut().for_each(|log| *log = model.log_reference_gain - exponent * *log);
        path_gain.clear();
        path_gain.extend(logs.iter().map(|&log| libm::exp(log)));
    }

    /// Draws a slot's fading. The caller has filled the first `drawn` entries of `fading` with
    /// uniform draws from (0, 1].
    pub fn draw_fading(&mut self, correlation: f64, drawn: usize) {
        let Self { fading, coefficients, rng, .. } = self;
        if correlation == 0.0 {
            fading[drawn..].fill_with(|| 1.0 - rng.unit());
            ln_in_place(fading);
            fading.iter_mut().for_each(|fading| *fading = (-*fading).max(MIN_FADING));
            return;
        }
        // The coefficients are a Gauss-Markov process, h ← ρ·h + √(1 − ρ²)·w, which starts in its
        // stationary distribution.
        let rho = if coefficients.is_empty() { 0.0 } else { correlation };
        let innovation_std = (1.0 - rho * rho).sqrt() * FRAC_1_SQRT_2;
        coefficients.resize(fading.len(), [0.0; 2]);
        for (fading, coefficient) in fading.iter_mut().zip(coefficients) {
            let [re, im] = coefficient.map(|part| rho * part + innovation_std * rng.normal());
            *coefficient = [re, im];
            *fading = (re * re + im * im).max(MIN_FADING);
        }
    }

    #[inline]
    pub fn gain(&self, link: usize) -> f64 {
        self.path_gain[link] * self.fading[link]
    }
}
