//! Where everything stands, and the large-scale gains between them.

use std::sync::Arc;

use super::keys::UcmecKeys;
use crate::data::{UserSample, sample_indices};
use crate::mobility::distance_m;
use crate::random::Rng;
use crate::units::db_to_linear;

/// The streams of random numbers. Each user, access point and CPU has its own stream, so adding one
/// changes no other.
pub enum RngStream {
    User,
    AccessPoint,
    Cpu,
    Tasks,
    Mobility,
    Outages,
}

pub type Point = [f64; 2];

/// The link between an access point and a CPU.
#[derive(Clone, Copy, Debug)]
pub struct Link {
    pub line_of_sight: bool,
    /// The antennas' gain when the link's signal is interference.
    pub stray_gain: f64,
}

#[derive(Clone, Debug, Default)]
pub struct Layout {
    pub user_xy_m: Vec<Point>,
    pub ap_xy_m: Vec<Point>,
    /// The large-scale gains, as `[user][access point]`.
    pub gain: Vec<Vec<f64>>,
    /// The fronthaul's links, as `[access point][CPU]`.
    pub links: Vec<Vec<Link>>,
    pub local_cpu_ghz: Vec<f64>,
    pub edge_cpu_ghz: Vec<f64>,
    /// The shadowing factors on a gain, which stay with a user as it moves.
    pub user_shadows: Vec<f64>,
    pub ap_shadows: Vec<f64>,
    pub(super) user_sample: Arc<UserSample>,
}

impl Layout {
    pub fn draw(keys: &UcmecKeys, seed: u64) -> Self {
        let streams = |stream: RngStream, count: usize| {
            let stream = stream as u64;
            (0..count as u64).map(move |index| Rng::new(&[seed, stream, index]))
        };
        let mut user_sample = UserSample::default();
        user_sample.draw(&keys.data, keys.users, seed);
        let listed = keys.data.positions().map_or(&[][..], |file| &file.access_points);
        let chosen = sample_indices(listed.len(), keys.access_points.min(listed.len()), !seed);
        let mut file_aps = chosen.iter().map(|&index| listed[index as usize]);
        let file_users: Vec<_> = user_sample.positions(&keys.data).collect();
        let draw_position_and_shadow =
            |rng: &mut Rng, given: Option<Point>, variance_share: f64| {
                // A position is drawn even if a file gives one, so that the later draws stay the same.
                let xy =
                    given.unwrap_or(keys.data.shifted([(); 2].map(|()| rng.unit() * keys.area_m)));
                (xy, db_to_linear(keys.shadowing_db * variance_share.sqrt() * rng.normal()))
            };
        let mut layout = Self { user_sample: Arc::new(user_sample), ..Self::default() };
        let lobes = [keys.side_lobe_db, keys.main_lobe_db].map(db_to_linear);
        for mut rng in streams(RngStream::AccessPoint, keys.access_points) {
            let (xy, shadow) =
                draw_position_and_shadow(&mut rng, file_aps.next(), keys.shadowing_ap_share);
            let link = |&cpu| {
                let line_of_sight =
                    rng.unit() < libm::exp(-keys.blockage_per_m * distance_m(xy, cpu));
                let mut lobe = || lobes[usize::from(rng.unit() < keys.beamwidth_deg / 360.0)];
                Link { line_of_sight, stray_gain: lobe() * lobe() }
            };
            layout.links.push(keys.cpu_positions_m.iter().map(link).collect());
            layout.ap_xy_m.push(xy);
            layout.ap_shadows.push(shadow);
        }
        for (user, mut rng) in streams(RngStream::User, keys.users).enumerate() {
            let (xy, shadow) = draw_position_and_shadow(
                &mut rng,
                file_users.get(user).copied(),
                1.0 - keys.shadowing_ap_share,
            );
            layout.user_shadows.push(shadow);
            layout.user_xy_m.push(xy);
            layout.local_cpu_ghz.push(rng.between(keys.local_cpu_ghz));
        }
        let speed = |mut rng: Rng| rng.between(keys.edge_cpu_ghz);
        layout.edge_cpu_ghz = streams(RngStream::Cpu, keys.cpus()).map(speed).collect();
        layout.work_out_gains(keys);
        layout
    }

    /// Recalculates `gain` from the positions, with a three-slope path loss and shadowing.
    pub fn work_out_gains(&mut self, keys: &UcmecKeys) {
        let gain_at_1_km = db_to_linear(-hata_loss_db(keys));
        let gains = |(&xy, shadow): (&Point, &f64)| {
            let gain = |(&ap, ap_shadow): (&Point, &f64)| {
                let metres = distance_m(xy, ap);
                let [near, far] = keys.breakpoints_m.map(|breakpoint| metres.max(breakpoint) / 1e3);
                gain_at_1_km * shadow * ap_shadow / (near * near * far * far.sqrt())
            };
            self.ap_xy_m.iter().zip(&self.ap_shadows).map(gain).collect()
        };
        self.gain = self.user_xy_m.iter().zip(&self.user_shadows).map(gains).collect();
    }

    /// Each user's strongest access points, strongest first.
    pub fn clusters(&self, size: usize) -> Vec<Vec<usize>> {
        let cluster = |gains: &Vec<f64>| {
            let stronger = |a: &usize, b: &usize| gains[*b].total_cmp(&gains[*a]).then(a.cmp(b));
            let mut order: Vec<_> = (0..gains.len()).collect();
            order.select_nth_unstable_by(size - 1, stronger);
            order[..size].sort_unstable_by(stronger);
            order[..size].to_vec()
        };
        self.gain.iter().map(cluster).collect()
    }
}

/// The COST 231 Hata model's loss at 1 km.
fn hata_loss_db(keys: &UcmecKeys) -> f64 {
    let log_f = libm::log10(keys.carrier_mhz);
    46.3 + 33.9 * log_f
        - 13.82 * libm::log10(keys.ap_height_m)
        - (1.1 * log_f - 0.7) * keys.user_height_m
        + (1.56 * log_f - 0.8)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn path_loss_has_three_slopes() {
        let keys = UcmecKeys { area_m: 40.0, shadowing_db: 0.0, ..UcmecKeys::default() };
        let layout = Layout::draw(&keys, 0);
        let mut seen = [false; 3];
        for (&user, gains) in layout.user_xy_m.iter().zip(&layout.gain) {
            for (&ap, &gain) in layout.ap_xy_m.iter().zip(gains) {
                let km = distance_m(user, ap) / 1e3;
                let (slope, beyond_db) = match km {
                    ..0.010 => (0, 15.0 * libm::log10(0.015) + 20.0 * libm::log10(0.010)),
                    0.010..0.015 => (1, 15.0 * libm::log10(0.015) + 20.0 * libm::log10(km)),
                    _ => (2, 35.0 * libm::log10(km)),
                };
                assert!((10.0 * libm::log10(gain) + 140.72 + beyond_db).abs() < 0.01);
                seen[slope] = true;
            }
        }
        assert_eq!(seen, [true; 3]);
    }
}
