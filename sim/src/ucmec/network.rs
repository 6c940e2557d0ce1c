//! A layout with everything that follows from it alone, worked out once.

use super::fronthaul::Fronthaul;
use super::keys::{FronthaulKind, UcmecKeys};
use super::layout::{Layout, distance_m};
use super::uplink::Uplink;

#[derive(Debug)]
pub struct Network {
    pub layout: Layout,
    pub uplink: Uplink,
    /// None if it is ideal.
    pub fronthaul: Option<Fronthaul>,
    /// By user.
    pub nearest_cpu: Vec<usize>,
}

impl Network {
    pub fn draw(keys: &UcmecKeys, seed: u64) -> Self {
        let layout = Layout::draw(keys, seed);
        let clusters = layout.clusters(keys.cluster_size);
        let nearest = |&user| {
            let metres = |cpu: &usize| distance_m(user, keys.cpu_positions_m[*cpu]);
            (0..keys.cpus()).min_by(|a, b| metres(a).total_cmp(&metres(b))).unwrap_or(0)
        };
        Self {
            uplink: Uplink::new(keys, &layout, &clusters),
            fronthaul: (keys.fronthaul == FronthaulKind::Mmwave)
                .then(|| Fronthaul::new(keys, &layout, &clusters)),
            nearest_cpu: layout.user_xy_m.iter().map(nearest).collect(),
            layout,
        }
    }
}
