//! The gains between devices and servers: path loss, and Rayleigh fading.

use std::f64::consts::FRAC_1_SQRT_2;

use super::model::Model;
use super::world::Device;
use crate::logarithm::take_logs;
use crate::mobility::distance_m;
use crate::random::Rng;

const LEAST_DISTANCE_M: f64 = 1.0;
/// Keeps the logarithm of a gain finite.
const LEAST_FADING: f64 = 1e-9;

/// Every list is `[server, device]`.
#[derive(Debug)]
pub struct Channel {
    pub distance_m: Vec<f64>,
    pub path_gain: Vec<f64>,
    pub log_path_gain: Vec<f64>,
    pub fading: Vec<f64>,
    /// The complex coefficients, kept only if one slot's bear on the next.
    phasors: Vec<[f64; 2]>,
    rng: Rng,
}

impl Channel {
    pub fn empty() -> Self {
        let (distance_m, path_gain, log_path_gain, fading, phasors) = Default::default();
        Self { distance_m, path_gain, log_path_gain, fading, phasors, rng: Rng::new(&[]) }
    }

    pub fn reset(&mut self, model: &Model, devices: &[Device], rng: Rng) {
        self.place(model, devices);
        self.fading.resize(self.path_gain.len(), 0.0);
        self.phasors.clear();
        self.rng = rng;
    }

    pub fn place(&mut self, model: &Model, devices: &[Device]) {
        let Self { distance_m: distances, log_path_gain: logs, path_gain, .. } = self;
        distances.clear();
        for &server in &model.server_xy_m {
            let distance = |device: &Device| distance_m(device.xy_m, server).max(LEAST_DISTANCE_M);
            distances.extend(devices.iter().map(distance));
        }
        // Short passes, in which neighbouring devices' logarithms and exponentials overlap.
        logs.clone_from(distances);
        take_logs(logs);
        let exponent = model.keys.path_loss_exponent;
        logs.iter_mut().for_each(|log| *log = model.log_reference_gain - exponent * *log);
        path_gain.clear();
        path_gain.extend(logs.iter().map(|&log| libm::exp(log)));
    }

    /// Begins a slot. The first `drawn` places of `fading` hold uniform draws from (0, 1].
    pub fn fade(&mut self, correlation: f64, drawn: usize) {
        let Self { fading, phasors, rng, .. } = self;
        if correlation == 0.0 {
            fading[drawn..].fill_with(|| 1.0 - rng.unit());
            take_logs(fading);
            fading.iter_mut().for_each(|fading| *fading = (-*fading).max(LEAST_FADING));
            return;
        }
        // Gauss-Markov: h ← ρ·h + √(1 − ρ²)·w, begun in its steady state.
        let kept = if phasors.is_empty() { 0.0 } else { correlation };
        let fresh = (1.0 - kept * kept).sqrt() * FRAC_1_SQRT_2;
        phasors.resize(fading.len(), [0.0; 2]);
        for (fading, phasor) in fading.iter_mut().zip(phasors) {
            let [re, im] = phasor.map(|part| kept * part + fresh * rng.normal());
            (*phasor, *fading) = ([re, im], (re * re + im * im).max(LEAST_FADING));
        }
    }

    #[inline]
    pub fn gain(&self, link: usize) -> f64 {
        self.path_gain[link] * self.fading[link]
    }
}
