//! The millimetre-wave links from access points to CPUs.

use super::keys::UcmecKeys;
use super::layout::Layout;
use crate::logarithm::spectral_efficiency_in_place;
use crate::mobility::distance_m;
use crate::units::{db_to_linear, dbm_to_watts};

const MIN_DISTANCE_M: f64 = 1.0;

/// What a CPU receives from an access point.
#[derive(Clone, Copy, Debug)]
struct ReceivedPower {
    /// The reciprocal of the power with the beams aligned.
    inverse_signal: f64,
    /// The power with which the link interferes with the others.
    interference_w: f64,
}

/// The fronthaul's links. It covers only the *relays*: the access points that are in some user's
/// cluster.
#[derive(Debug)]
pub struct Fronthaul {
    band_hz: f64,
    noise_w: f64,
    relays: usize,
    cluster_size: usize,
    /// The relays of each user's cluster, as `[user, cluster]`.
    clusters: Vec<usize>,
    /// The received powers, as `[CPU, relay]`.
    received_powers: Vec<ReceivedPower>,
}

/// The CPUs that one relay sends to.
#[derive(Clone, Copy, Debug, Default)]
struct RelayLinks {
    /// A bit for each of those CPUs.
    cpus: u64,
    count: f64,
}

/// The scratch buffers of [`Fronthaul::rates`].
#[derive(Debug, Default)]
pub struct FronthaulScratch {
    /// Each relay's active links.
    links: Vec<RelayLinks>,
    /// The noise and the interference from all other relays, as `[CPU, relay]`.
    noise_floors_w: Vec<f64>,
}

impl Fronthaul {
    pub fn new(keys: &UcmecKeys, layout: &Layout, clusters: &[Vec<usize>]) -> Self {
        let mut clusters = clusters.concat();
        let mut relays = clusters.clone();
        relays.sort_unstable();
        relays.dedup();
        clusters.iter_mut().for_each(|ap| *ap = relays.partition_point(|relay| relay < ap));

        let aligned_gain = db_to_linear(2.0 * keys.main_lobe_db);
        let mut received_powers = Vec::new();
        for (cpu, &position) in keys.cpu_positions_m.iter().enumerate() {
            received_powers.extend(relays.iter().map(|&ap| {
                let link = layout.links[ap][cpu];
                let exponent =
                    if link.line_of_sight { keys.los_exponent } else { keys.nlos_exponent };
                let metres = distance_m(layout.ap_xy_m[ap], position).max(MIN_DISTANCE_M);
                let power_w = keys.fronthaul_power_w * libm::pow(metres, -exponent);
                ReceivedPower {
                    inverse_signal: 1.0 / (aligned_gain * power_w),
                    interference_w: link.stray_gain * power_w,
                }
            }));
        }
        let band_hz = keys.fronthaul_bandwidth_mhz * 1e6;
        let noise_w =
            dbm_to_watts(keys.noise_dbm_per_hz + keys.fronthaul_noise_figure_db) * band_hz;
        let cluster_size = keys.cluster_size;
        Self { band_hz, noise_w, relays: relays.len(), cluster_size, clusters, received_powers }
    }

    /// Returns the rate in bit/s of `user` if it alone sent to `cpu`, and the factor by which it
    /// would raise that CPU's noise.
    pub fn alone(&self, user: usize, cpu: usize) -> (f64, f64) {
        let cluster = &self.clusters[user * self.cluster_size..][..self.cluster_size];
        let links = || cluster.iter().map(|relay| self.received_powers[cpu * self.relays + relay]);
        let interference_w: f64 = links().map(|link| link.interference_w).sum();
        let inverse_sinr = |link: ReceivedPower| {
            (self.noise_w + (interference_w - link.interference_w)) * link.inverse_signal
        };
        let mut sinr = [1.0 / links().map(inverse_sinr).fold(0.0, f64::max)];
        spectral_efficiency_in_place(&mut sinr);
        (self.band_hz * sinr[0], 1.0 + interference_w / self.noise_w)
    }

    /// Writes the rate in bit/s of the slowest link of each offloading user's cluster.
    pub fn rates(&self, choices: &[usize], scratch: &mut FronthaulScratch, rates: &mut [f64]) {
        let FronthaulScratch { links, noise_floors_w } = scratch;
        let routes = || choices.iter().zip(self.clusters.chunks_exact(self.cluster_size));
        links.clear();
        links.resize(self.relays, RelayLinks::default());
        for (&choice, cluster) in routes().filter(|&(&choice, _)| choice > 0) {
            for &relay in cluster {
                let RelayLinks { cpus, count } = &mut links[relay];
                *count += f64::from(*cpus >> (choice - 1) & 1 == 0);
                *cpus |= 1 << (choice - 1);
            }
        }

        // Interference takes two running sums, since subtracting a relay's own power from the total
        // would lose the weak relays to rounding.
        noise_floors_w.resize(self.received_powers.len(), 0.0);
        let rows = noise_floors_w.chunks_exact_mut(self.relays);
        for (noise_floors_w, received_powers) in
            rows.zip(self.received_powers.chunks_exact(self.relays))
        {
            let interferences = || {
                received_powers
                    .iter()
                    .zip(&*links)
                    .map(|(power, relay)| power.interference_w * relay.count)
            };
            let mut before_w = self.noise_w;
            let mut after_w = 0.0;
            for (noise_floor_w, interference_w) in noise_floors_w.iter_mut().zip(interferences()) {
                *noise_floor_w = before_w;
                before_w += interference_w;
            }
            for (noise_floor_w, interference_w) in
                noise_floors_w.iter_mut().zip(interferences()).rev()
            {
                *noise_floor_w += after_w;
                after_w += interference_w;
            }
        }

        for (sinr, (&choice, cluster)) in rates.iter_mut().zip(routes()) {
            *sinr = choice.checked_sub(1).map_or(0.0, |cpu| {
                let links = cluster.iter().map(|relay| cpu * self.relays + relay);
                let inverse_sinrs = links
                    .map(|link| noise_floors_w[link] * self.received_powers[link].inverse_signal);
                1.0 / inverse_sinrs.fold(0.0, f64::max)
            });
        }
        spectral_efficiency_in_place(rates);
        rates.iter_mut().for_each(|efficiency| *efficiency *= self.band_hz);
    }
}

#[cfg(test)]
mod tests {
    use super::super::layout::Link;
    use super::*;

    #[test]
    fn a_slot_worked_out_by_hand() {
        // There is 1 mW of noise in 1 MHz. Both CPUs get 1/d² W with line of sight, and 1/d⁴ W
        // without.
        let keys = UcmecKeys {
            cpu_positions_m: vec![[0.0, 0.0]; 2],
            cluster_size: 2,
            noise_dbm_per_hz: -69.0,
            fronthaul_bandwidth_mhz: 1.0,
            los_exponent: 2.0,
            ..UcmecKeys::default()
        };
        let link = |line_of_sight, stray_gain| Link { line_of_sight, stray_gain };
        let layout = Layout {
            ap_xy_m: vec![[10.0, 0.0], [0.0, 20.0], [6.0, 8.0], [0.5, 0.0]],
            links: vec![
                vec![link(true, 1.0), link(true, 0.01)],
                vec![link(true, 100.0), link(true, 1.0)],
                vec![link(true, 0.01), link(false, 100.0)],
                vec![link(true, 100.0); 2],
            ],
            ..Layout::default()
        };
        let fronthaul =
            Fronthaul::new(&keys, &layout, &[vec![0, 1], vec![1, 2], vec![0, 1], vec![2, 3]]);
        let mut rates = [0.0; 4];
        fronthaul.rates(&[1, 2, 1, 0], &mut FronthaulScratch::default(), &mut rates);
        // Point 1 has two links, points 0 and 2 one each, and point 3 serves only a local user.
        // Point 0 is the slowest into CPU 1, and point 2 into CPU 2.
        let first = 1.0 / (1e-3 + 2.0 * 0.25 + 1e-4);
        let second = 0.01 / (1e-3 + 1e-4 + 2.0 * 0.0025);
        for (rate, sinr) in rates.into_iter().zip([first, second, first, 0.0]) {
            assert!((rate - 1e6 * libm::log2(1.0 + sinr)).abs() < 1e-3, "{rates:?}");
        }
    }
}
