//! The uplink: maximum-ratio combining over a user's cluster, with estimated channels.

use super::keys::{Access, UcmecKeys};
use super::layout::Layout;
use crate::logarithm::spectral_efficiency_in_place;
use crate::units::dbm_to_watts;

/// The terms of the SINR, already summed over clusters:
/// `p_m·signal_m / (noise + Σ_i p_i·coupling_im)`.
#[derive(Debug)]
pub struct Uplink {
    band_hz: f64,
    noise_w: f64,
    signal: Vec<f64>,
    /// The interference for each watt sent, as `[sender, victim]`.
    coupling: Vec<f64>,
}

impl Uplink {
    pub fn new(keys: &UcmecKeys, layout: &Layout, clusters: &[Vec<usize>]) -> Self {
        let users = keys.users;
        let shared = keys.access == Access::Shared;
        let band_hz = keys.bandwidth_mhz * 1e6 / if shared { 1.0 } else { users as f64 };
        let noise_w = dbm_to_watts(keys.noise_dbm_per_hz) * band_hz;
        let pilot_w = users as f64 * keys.max_power_w;
        let mut signal = Vec::new();
        let mut coupling = vec![0.0; users * users];
        for (victim, cluster) in clusters.iter().enumerate() {
            let estimate_quality = |&ap: &usize| {
                let gain = layout.gain[victim][ap];
                pilot_w * gain * gain / (pilot_w * gain + noise_w)
            };
            let estimate_qualities: Vec<f64> = cluster.iter().map(estimate_quality).collect();
            let total: f64 = estimate_qualities.iter().sum();
            signal.push(keys.antennas as f64 * total);
            for (sender, gains) in layout.gain.iter().enumerate() {
                let interferes =
                    if sender == victim { keys.beamforming_uncertainty } else { shared };
                if interferes {
                    let received = cluster
                        .iter()
                        .zip(&estimate_qualities)
                        .map(|(&ap, quality)| quality * gains[ap]);
                    coupling[sender * users + victim] = received.sum::<f64>() / total;
                }
            }
        }
        Self { band_hz, noise_w, signal, coupling }
    }

    /// The rate in bit/s of `user` if nobody else sends.
    pub fn rate_alone(&self, user: usize, power_w: f64) -> f64 {
        let own_w = power_w * self.coupling[user * (self.signal.len() + 1)];
        let mut sinr = [power_w * self.signal[user] / (self.noise_w + own_w)];
        spectral_efficiency_in_place(&mut sinr);
        self.band_hz * sinr[0]
    }

    /// Each user's share of the noise and interference at every other, summed, when all send.
    pub fn harms(&self, power_w: f64) -> impl Iterator<Item = f64> {
        let senders = || self.coupling.chunks_exact(self.signal.len());
        let noise_floor =
            |victim: usize| self.noise_w / power_w + senders().map(|c| c[victim]).sum::<f64>();
        let noise_floors: Vec<f64> = (0..self.signal.len()).map(noise_floor).collect();
        senders().enumerate().map(move |(sender, couplings)| {
            let shares = couplings
                .iter()
                .zip(&noise_floors)
                .map(|(coupling, noise_floor)| coupling / noise_floor);
            shares.enumerate().filter(|&(victim, _)| victim != sender).map(|(_, share)| share).sum()
        })
    }

    /// Writes every user's rate in bit/s. A user that sends nothing has no power, and no rate.
    pub fn rates(&self, powers_w: &[f64], rates: &mut [f64]) {
        // `rates` holds in turn the noise plus interference, the SINR and the spectral efficiency.
        rates.fill(self.noise_w);
        for (&power_w, couplings) in powers_w.iter().zip(self.coupling.chunks_exact(rates.len())) {
            if power_w > 0.0 {
                for (noise_floor, coupling) in rates.iter_mut().zip(couplings) {
                    *noise_floor += power_w * coupling;
                }
            }
        }
        for ((value, power_w), signal) in rates.iter_mut().zip(powers_w).zip(&self.signal) {
            *value = power_w * signal / *value;
        }
        spectral_efficiency_in_place(rates);
        rates.iter_mut().for_each(|efficiency| *efficiency *= self.band_hz);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::random::Rng;

    /// Draws a circularly symmetric complex normal of the given power.
    fn draw(rng: &mut Rng, power: f64) -> [f64; 2] {
        [(); 2].map(|()| rng.normal() * (power / 2.0).sqrt())
    }

    /// Simulates user 0's receiver: it estimates each antenna's channel from a noisy pilot,
    /// combines with the estimates, and takes the mean of its own coefficient as the signal.
    fn simulated_sinr(keys: &UcmecKeys, gain: &[Vec<f64>], powers_w: &[f64], noise_w: f64) -> f64 {
        const DRAWS: usize = 40_000;
        let mut rng = Rng::new(&[3]);
        let pilot_w = keys.users as f64 * keys.max_power_w;
        let mut mean = 0.0;
        let mut received = 0.0;
        for _ in 0..DRAWS {
            // These are the combiner's outputs for each user's unit symbol, and last for the noise.
            let mut outputs = vec![[0.0; 2]; keys.users + 1];
            for ap in (0..keys.access_points).flat_map(|ap| vec![ap; keys.antennas]) {
                let powers = gain.iter().map(|gains| gains[ap]).chain([noise_w]);
                let inputs: Vec<_> = powers.map(|power| draw(&mut rng, power)).collect();
                let pilot_noise = draw(&mut rng, noise_w);
                let wiener = pilot_w.sqrt() * gain[0][ap] / (pilot_w * gain[0][ap] + noise_w);
                let [a, b] =
                    [0, 1].map(|i| wiener * (pilot_w.sqrt() * inputs[0][i] + pilot_noise[i]));
                for ([re, im], [x, y]) in outputs.iter_mut().zip(inputs) {
                    *re = *re + a * x + b * y;
                    *im = *im + a * y - b * x;
                }
            }
            mean += outputs[0][0] / DRAWS as f64;
            let weighted = outputs.iter().zip(powers_w.iter().chain(&[1.0]));
            received += weighted.map(|([re, im], p)| p * (re * re + im * im)).sum::<f64>();
        }
        let signal = powers_w[0] * mean * mean;
        signal / (received / DRAWS as f64 - signal)
    }

    #[test]
    fn the_formula_agrees_with_a_monte_carlo_of_the_receiver() {
        let keys = UcmecKeys { users: 3, access_points: 2, antennas: 4, ..UcmecKeys::default() };
        let powers_w = [0.1, 0.04, 0.0];
        // Noise and poor estimates dominate at the first strength, interference at the second.
        for strength in [1e-13, 1e-10] {
            let gain = [[4.0, 1.5], [1.0, 6.0], [9.0, 9.0]].map(|g| g.map(|g| g * strength).into());
            let layout = Layout { gain: gain.into(), ..Layout::default() };
            let uplink = Uplink::new(&keys, &layout, &layout.clusters(2));
            let mut rates = [0.0; 3];
            uplink.rates(&powers_w, &mut rates);
            let formula = libm::exp2(rates[0] / 20e6) - 1.0;
            let simulated = simulated_sinr(&keys, &layout.gain, &powers_w, 7.962e-14);
            assert!((formula / simulated - 1.0).abs() < 0.03, "{formula} against {simulated}");
            assert_eq!(rates[2], 0.0);
        }
    }
}
