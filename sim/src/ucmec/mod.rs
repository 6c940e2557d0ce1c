//! The user-centric network: clusters of access points carry users' tasks to edge CPUs.
//! The model is set out in `docs/ucmec.md`.

mod cpu_allocation;
mod data;
mod delay;
mod episode;
mod fronthaul;
mod keys;
mod layout;
mod metrics;
mod network;
mod observation;
mod picture;
mod policies;
mod quality;
mod trace;
mod uplink;
mod world;

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, PoisonError};

pub use self::episode::Episode;
pub use self::keys::UcmecKeys;
pub use self::layout::Layout;
pub use self::network::Network;
use self::policies::{Candidate, FixedPolicy};
pub use self::world::{Task, World};
use crate::keys::{InertKey, Keys, Table};
use crate::legend::{Decoding, Legend, Output};
use crate::picture::Breakdown;
use crate::{AgentGroup, Condition, Distribution, EnvSpec, Environment, Head};
use crate::{Scenario, ScenarioKind, Stance, Stances};

/// The size of a user's action: where to compute, and the power level.
const ACTION_SIZE: usize = 2;
/// The number of seeds whose networks a scenario caches.
const NETWORK_CACHE_SIZE: usize = 8;

pub static KIND: ScenarioKind = ScenarioKind {
    name: "ucmec",
    figures: &metrics::METRIC_NAMES,
    main_figures: &["delay_ms", "rate_mbps", "deadline_share", "offload_share"],
    fixed_policies: FixedPolicy::WORDS,
    candidates: Candidate::WORDS,
    method_defaults: Table::new,
    keys: UcmecKeys::docs,
    build: &|table| Ok(Arc::new(Ucmec::new(UcmecKeys::resolve(table)?))),
};

struct Ucmec {
    keys: Arc<UcmecKeys>,
    /// A cache of networks by seed, newest first. Rollouts ask for the same seed's network again
    /// and again.
    networks: Mutex<VecDeque<(u64, Arc<Network>)>>,
}

impl Ucmec {
    fn new(keys: UcmecKeys) -> Self {
        Self { keys: Arc::new(keys), networks: Mutex::default() }
    }

    fn network(&self, seed: u64) -> Arc<Network> {
        let mut networks = self.networks.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, network)) = networks.iter().find(|(cached_seed, _)| *cached_seed == seed) {
            return network.clone();
        }
        let network = Arc::new(Network::draw(&self.keys, seed));
        networks.push_front((seed, network.clone()));
        networks.truncate(NETWORK_CACHE_SIZE);
        network
    }
}

impl Scenario for Ucmec {
    fn keys(&self) -> Table {
        let mut keys = self.keys.data.resolved(self.keys.table());
        // Presets set this key for every run, and one that it cannot affect must keep its id.
        if !self.keys.can_mask_outages() {
            keys.remove("mask_outages");
        }
        keys
    }

    fn notes(&self) -> &[String] {
        &self.keys.data.notes
    }

    fn inert_keys(&self, _: Stance) -> Vec<InertKey> {
        self.keys.inert_keys()
    }

    fn state_keys(&self) -> &[&'static str] {
        &["critic_state"]
    }

    fn design_keys(&self) -> Vec<&'static str> {
        vec![
            "observation",
            "critic_state",
            "cluster_size",
            "access",
            "fronthaul",
            "power_levels",
            "mask_outages",
        ]
    }

    fn minimised_figure(&self) -> Option<&'static str> {
        Some(KIND.main_figures[0])
    }

    fn env_spec(&self, stance: Stance) -> EnvSpec {
        let keys = &*self.keys;
        let head = |choices, used_when| Head {
            distribution: Distribution::Categorical { choices },
            used_when,
        };
        let offloading = Condition { column: 0, is_zero: false };
        let users = AgentGroup {
            name: AgentGroup::ONLY_NAME.to_string(),
            agents: keys.users,
            observation: observation::observation_width(keys, stance),
            heads: vec![
                head(1 + keys.cpus(), None),
                head(keys.power_levels.len(), Some(offloading)),
            ],
            is_masked: keys.mask_outages && keys.can_mask_outages(),
        };
        EnvSpec { groups: vec![users], state: observation::state_width(keys), slots: keys.slots }
    }

    fn legend(&self, stance: Stance) -> Legend {
        let keys = &*self.keys;
        let powers_w = (0..keys.power_levels.len()).map(|level| keys.power_w(level)).collect();
        let outputs = vec![
            Output::new("choice", "", Decoding::Index),
            Output::new("power_w", "W", Decoding::Levels(powers_w)),
        ];
        Legend { inputs: observation::inputs(keys, stance), outputs }
    }

    fn breakdowns(&self) -> &'static [Breakdown] {
        &picture::BREAKDOWNS
    }

    fn environment(&self, run_seed: u64, stance: Stance) -> Box<dyn Environment> {
        let network = self.network(self.keys.layout_seed.unwrap_or(run_seed));
        Box::new(Episode::new(World::new(self.keys.clone(), network), stance))
    }

    /// The observation's stance needs no passing on: it sets the width of a row in
    /// [`Self::env_spec`], and the environment fills rows of either width.
    fn mixed_environment(&self, run_seed: u64, stances: Stances) -> Box<dyn Environment> {
        self.environment(run_seed, stances.reward)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_seeds_network_is_shared_and_old_ones_are_evicted() {
        let scenario = Ucmec::new(UcmecKeys::default());
        let first = scenario.network(0);
        assert!(Arc::ptr_eq(&first, &scenario.network(0)));
        (1..=NETWORK_CACHE_SIZE as u64).for_each(|seed| drop(scenario.network(seed)));
        assert_eq!(Arc::strong_count(&first), 1);
        assert_eq!(first.layout.gain, scenario.network(0).layout.gain);
    }
}
