//! A user's own uplink and fronthaul, as its cluster can measure them from pilots and report.

use super::fronthaul::{Fronthaul, FronthaulScratch};
use super::keys::UcmecKeys;
use super::uplink::Uplink;

#[derive(Clone, Debug)]
pub struct ChannelQuality {
    /// The uplink rate at full power: alone, and with every user sending.
    pub uplink_bps: [f64; 2],
    /// The user's share of each other user's interference when all send, summed over those users.
    pub uplink_harm: f64,
    /// The fronthaul to each CPU.
    pub routes: Vec<Route>,
}

#[derive(Clone, Copy, Debug)]
pub struct Route {
    /// The fronthaul rate: alone, and with every user sending to this CPU.
    pub fronthaul_bps: [f64; 2],
    /// The factor by which the user's cluster, when it sends, raises the CPU's noise.
    pub noise_rise: f64,
}

impl ChannelQuality {
    pub fn of_users(keys: &UcmecKeys, uplink: &Uplink, fronthaul: Option<&Fronthaul>) -> Vec<Self> {
        let full_w = keys.power_w(keys.full_level());
        let mut crowded_bps = vec![0.0; keys.users];
        uplink.rates(&vec![full_w; keys.users], &mut crowded_bps);
        let ideal = Route { fronthaul_bps: [f64::INFINITY; 2], noise_rise: 1.0 };
        let quality = |(user, uplink_harm)| Self {
            uplink_bps: [uplink.rate_alone(user, full_w), crowded_bps[user]],
            uplink_harm,
            routes: vec![ideal; keys.cpus()],
        };
        let mut qualities: Vec<_> = uplink.harms(full_w).enumerate().map(quality).collect();
        let Some(fronthaul) = fronthaul else { return qualities };
        let mut scratch = FronthaulScratch::default();
        for cpu in 0..keys.cpus() {
            fronthaul.rates(&vec![cpu + 1; keys.users], &mut scratch, &mut crowded_bps);
            for (user, quality) in qualities.iter_mut().enumerate() {
                let (alone_bps, noise_rise) = fronthaul.alone(user, cpu);
                quality.routes[cpu] =
                    Route { fronthaul_bps: [alone_bps, crowded_bps[user]], noise_rise };
            }
        }
        qualities
    }
}

#[cfg(test)]
mod tests {
    use super::super::network::Network;
    use super::*;
    use crate::observation::Observation;

    #[test]
    fn a_lone_senders_rates_are_those_that_it_would_get() {
        let keys = UcmecKeys { observation: Observation::Full, ..UcmecKeys::default() };
        let network = Network::draw(&keys, 5);
        let mut rates = [0.0; 10];
        let is_near = |a: f64, b: f64| (a / b - 1.0).abs() < 1e-6;
        for (user, quality) in network.qualities.iter().enumerate() {
            let only = |value: usize| {
                Vec::from_iter((0..10).map(|other| value * usize::from(other == user)))
            };
            network
                .uplink
                .rates(&Vec::from_iter(only(1).iter().map(|&on| 0.1 * on as f64)), &mut rates);
            assert!(is_near(quality.uplink_bps[0], rates[user]));
            for (cpu, route) in quality.routes.iter().enumerate() {
                let fronthaul = network.fronthaul.as_ref().unwrap();
                fronthaul.rates(&only(cpu + 1), &mut FronthaulScratch::default(), &mut rates);
                assert!(is_near(route.fronthaul_bps[0], rates[user]));
                assert!(route.fronthaul_bps[1] < route.fronthaul_bps[0]);
            }
        }
    }
}
