//! The millimetre-wave links from access points to CPUs.

use super::keys::UcmecKeys;
use super::layout::Layout;
use crate::logarithm::take_efficiencies;
use crate::mobility::distance_m;
use crate::units::{from_db, watts};

const LEAST_DISTANCE_M: f64 = 1.0;

/// What a CPU receives from an access point.
#[derive(Clone, Copy, Debug)]
struct Reception {
    /// The reciprocal of the power with the beams aligned.
    per_signal_w: f64,
    stray_w: f64,
}

/// Covers only the *relays*: the access points that are in some user's cluster.
#[derive(Debug)]
pub struct Fronthaul {
    band_hz: f64,
    noise_w: f64,
    relays: usize,
    cluster_size: usize,
    /// `[user, cluster]`: indices of relays.
    clusters: Vec<usize>,
    /// `[CPU, relay]`
    receptions: Vec<Reception>,
}

/// Working room for [`Fronthaul::rates`].
#[derive(Debug, Default)]
pub struct Traffic {
    /// By relay: a bit for each CPU that it sends to, and the number of those.
    links: Vec<(u64, f64)>,
    /// `[CPU, relay]`: noise and the stray power of all other relays.
    floors_w: Vec<f64>,
}

impl Fronthaul {
    pub fn new(keys: &UcmecKeys, layout: &Layout, clusters: &[Vec<usize>]) -> Self {
        let mut clusters = clusters.concat();
        let mut relays = clusters.clone();
        relays.sort_unstable();
        relays.dedup();
        clusters.iter_mut().for_each(|ap| *ap = relays.partition_point(|relay| relay < ap));

        let (aligned_gain, mut receptions) = (from_db(2.0 * keys.main_lobe_db), Vec::new());
        for (cpu, &position) in keys.cpu_positions_m.iter().enumerate() {
            receptions.extend(relays.iter().map(|&ap| {
                let link = layout.links[ap][cpu];
                let exponent =
                    if link.line_of_sight { keys.los_exponent } else { keys.nlos_exponent };
                let metres = distance_m(layout.ap_xy_m[ap], position).max(LEAST_DISTANCE_M);
                let power_w = keys.fronthaul_power_w * libm::pow(metres, -exponent);
                Reception {
                    per_signal_w: 1.0 / (aligned_gain * power_w),
                    stray_w: link.stray_gain * power_w,
                }
            }));
        }
        let band_hz = keys.fronthaul_bandwidth_mhz * 1e6;
        let noise_w = watts(keys.noise_dbm_per_hz + keys.fronthaul_noise_figure_db) * band_hz;
        let cluster_size = keys.cluster_size;
        Self { band_hz, noise_w, relays: relays.len(), cluster_size, clusters, receptions }
    }

    /// If `user` alone sent to `cpu`: its rate in bit/s, and the factor on that CPU's noise.
    pub fn alone(&self, user: usize, cpu: usize) -> (f64, f64) {
        let cluster = &self.clusters[user * self.cluster_size..][..self.cluster_size];
        let links = || cluster.iter().map(|relay| self.receptions[cpu * self.relays + relay]);
        let stray_w: f64 = links().map(|link| link.stray_w).sum();
        let inverse =
            |link: Reception| (self.noise_w + (stray_w - link.stray_w)) * link.per_signal_w;
        let mut sinr = [1.0 / links().map(inverse).fold(0.0, f64::max)];
        take_efficiencies(&mut sinr);
        (self.band_hz * sinr[0], 1.0 + stray_w / self.noise_w)
    }

    /// Writes the rate in bit/s of the slowest link of each offloading user's cluster.
    pub fn rates(&self, choices: &[usize], traffic: &mut Traffic, rates: &mut [f64]) {
        let Traffic { links, floors_w } = traffic;
        let routes = || choices.iter().zip(self.clusters.chunks_exact(self.cluster_size));
        links.clear();
        links.resize(self.relays, (0, 0.0));
        for (&choice, cluster) in routes().filter(|&(&choice, _)| choice > 0) {
            for &relay in cluster {
                let (cpus, count) = &mut links[relay];
                *count += f64::from(*cpus >> (choice - 1) & 1 == 0);
                *cpus |= 1 << (choice - 1);
            }
        }

        // Two running sums: taking a relay's own power from the total would lose the weak ones.
        floors_w.resize(self.receptions.len(), 0.0);
        let rows = floors_w.chunks_exact_mut(self.relays);
        for (floors_w, receptions) in rows.zip(self.receptions.chunks_exact(self.relays)) {
            let strays = || receptions.iter().zip(&*links).map(|(r, (_, count))| r.stray_w * count);
            let (mut before_w, mut after_w) = (self.noise_w, 0.0);
            for (floor_w, stray_w) in floors_w.iter_mut().zip(strays()) {
                *floor_w = before_w;
                before_w += stray_w;
            }
            for (floor_w, stray_w) in floors_w.iter_mut().zip(strays()).rev() {
                *floor_w += after_w;
                after_w += stray_w;
            }
        }

        for (sinr, (&choice, cluster)) in rates.iter_mut().zip(routes()) {
            *sinr = choice.checked_sub(1).map_or(0.0, |cpu| {
                let links = cluster.iter().map(|relay| cpu * self.relays + relay);
                let inverses =
                    links.map(|link| floors_w[link] * self.receptions[link].per_signal_w);
                1.0 / inverses.fold(0.0, f64::max)
            });
        }
        take_efficiencies(rates);
        rates.iter_mut().for_each(|efficiency| *efficiency *= self.band_hz);
    }
}

#[cfg(test)]
mod tests {
    use super::super::layout::Link;
    use super::*;

    #[test]
    fn a_slot_worked_out_by_hand() {
        // 1 mW of noise in 1 MHz. Both CPUs get 1/d² W with line of sight, 1/d⁴ W without.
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
        fronthaul.rates(&[1, 2, 1, 0], &mut Traffic::default(), &mut rates);
        // Point 1 has two links, points 0 and 2 one each, and point 3 serves only a local user.
        // Point 0 is the slowest into CPU 1, and point 2 into CPU 2.
        let first = 1.0 / (1e-3 + 2.0 * 0.25 + 1e-4);
        let second = 0.01 / (1e-3 + 1e-4 + 2.0 * 0.0025);
        for (rate, sinr) in rates.into_iter().zip([first, second, first, 0.0]) {
            assert!((rate - 1e6 * libm::log2(1.0 + sinr)).abs() < 1e-3, "{rates:?}");
        }
    }
}
