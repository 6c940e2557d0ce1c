//! Servers that fail and recover: a chain of two states for each, begun in its steady state.

use crate::keys::{InertKey, KeyError};
use crate::random::Rng;

#[derive(Clone, Copy, Debug)]
pub(crate) struct OutageLaw {
    /// Of all slots, in the long run.
    pub share: f64,
    pub mean_slots: f64,
}

impl OutageLaw {
    pub fn inert_keys(self) -> Vec<InertKey> {
        InertKey::when(self.share == 0.0, &["outage_slots"], "outage_share", "without outages")
    }

    /// A server is up for at least a slot between outages, which bounds their share.
    pub fn check(self) -> Result<(), KeyError> {
        let most = self.mean_slots / (self.mean_slots + 1.0);
        if self.share <= most {
            return Ok(());
        }
        let reason = format!("can be at most {most:.3} unless `outage_slots` is raised");
        Err(KeyError::new("outage_share", reason).related_to(&["outage_slots"]))
    }
}

#[derive(Debug, Default)]
pub(crate) struct Outages {
    /// By server.
    pub is_up: Vec<bool>,
    /// One for each server; none if servers never fail.
    streams: Vec<Rng>,
}

impl Outages {
    pub fn reset(&mut self, law: OutageLaw, servers: usize, [seed, stream]: [u64; 2]) {
        self.is_up.clear();
        self.is_up.resize(servers, true);
        self.streams.clear();
        if law.share > 0.0 {
            self.streams.extend((0..servers as u64).map(|index| Rng::new(&[seed, stream, index])));
        }
        for (is_up, rng) in self.is_up.iter_mut().zip(&mut self.streams) {
            *is_up = rng.unit() >= law.share;
        }
    }

    pub fn next_slot(&mut self, law: OutageLaw) {
        for (is_up, rng) in self.is_up.iter_mut().zip(&mut self.streams) {
            let recovery = 1.0 / law.mean_slots;
            let failure = recovery * law.share / (1.0 - law.share);
            *is_up ^= rng.unit() < if *is_up { failure } else { recovery };
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn outages_have_the_share_and_the_length_asked_for() {
        let (law, mut outages) = (OutageLaw { share: 0.2, mean_slots: 4.0 }, Outages::default());
        outages.reset(law, 20_000, [1, 0]);
        let (mut down, mut ended) = (0.0, 0.0);
        for _ in 0..20 {
            let before = outages.is_up.clone();
            let now = before.iter().filter(|is_up| !**is_up).count() as f64;
            assert!((now / 20_000.0 - 0.2).abs() < 0.01, "{now}");
            outages.next_slot(law);
            down += now;
            ended +=
                before.iter().zip(&outages.is_up).filter(|(was, is)| !**was && **is).count() as f64;
        }
        assert!((down / ended - 4.0).abs() < 0.1, "{down} / {ended}");
    }
}
