//! A layout with everything that follows from it alone, worked out once.

use super::fronthaul::Fronthaul;
use super::keys::{FronthaulKind, UcmecKeys};
use super::layout::Layout;
use super::quality::ChannelQuality;
use super::uplink::Uplink;
use crate::observation::Observation;

#[derive(Debug)]
pub struct Network {
    pub layout: Layout,
    pub uplink: Uplink,
    /// The fronthaul, or `None` if it is ideal.
    pub fronthaul: Option<Fronthaul>,
    /// Each user's channel quality. It is empty unless users observe it.
    pub qualities: Vec<ChannelQuality>,
}

impl Network {
    pub fn draw(keys: &UcmecKeys, seed: u64) -> Self {
        Self::new(keys, Layout::draw(keys, seed))
    }

    pub fn new(keys: &UcmecKeys, layout: Layout) -> Self {
        let clusters = layout.clusters(keys.cluster_size);
        let uplink = Uplink::new(keys, &layout, &clusters);
        let fronthaul = (keys.fronthaul == FronthaulKind::Mmwave)
            .then(|| Fronthaul::new(keys, &layout, &clusters));
        let qualities = match keys.observation {
            Observation::Paper => Vec::new(),
            Observation::Full => ChannelQuality::of_users(keys, &uplink, fronthaul.as_ref()),
        };
        Self { layout, uplink, fronthaul, qualities }
    }
}
