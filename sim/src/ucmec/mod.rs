//! The user-centric network: clusters of access points carry users' tasks to edge CPUs.
//! The model is set out in `docs/ucmec.md`.

mod episode;
mod figures;
mod fronthaul;
mod keys;
mod layout;
mod network;
mod observation;
mod picture;
mod policies;
mod pricing;
mod split;
mod trace;
mod uplink;
mod world;

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, PoisonError};

use self::episode::Episode;
use self::keys::UcmecKeys;
use self::network::Network;
use self::policies::{Candidate, Policy};
use self::world::World;
use crate::keys::{Keys, Table};
use crate::picture::Breakdown;
use crate::{Condition, Distribution, Environment, Head, Scenario, ScenarioKind, Shapes, Stance};

/// Numbers in a user's action: where to compute, and the power level.
const ACTION: usize = 2;
/// Seeds whose networks a scenario keeps.
const NETWORKS_KEPT: usize = 8;

pub static KIND: ScenarioKind = ScenarioKind {
    name: "ucmec",
    figures: &figures::FIGURES,
    main_figures: &["delay_ms", "rate_mbps", "deadline_share", "offload_share"],
    fixed_policies: Policy::WORDS,
    candidates: Candidate::WORDS,
    method_defaults,
    keys: UcmecKeys::docs,
    build: |table| Ok(Arc::new(Ucmec::new(UcmecKeys::resolve(table)?))),
};

/// The paper's PPO settings. It gives no epochs, so those and the budget are set by measurement.
/// The off-policy methods have the best of the searches in `experiments/search`.
fn method_defaults() -> Table {
    let ddpg = serde_json::json!({
        "episodes_per_update": 1,
        "critic_hidden": [128, 128],
        "activation": "relu",
        "actor_learning_rate": 3e-3,
        "critic_learning_rate": 2e-3,
        "gamma": 0.5,
        "reward_scale": 10,
        "replay_episodes": 30,
        "steps_per_update": 15,
    });
    let mut iql = ddpg.clone();
    iql["steps_per_update"] = 25.into();
    iql["epsilon"] = [0.2, 0.01].into();
    let defaults = serde_json::json!({
        "episodes": 1400,
        "episodes_per_update": 7,
        "actor": "per-agent",
        "actor_hidden": [64, 64],
        "critic_hidden": [64, 64],
        "actor_learning_rate": 5e-4,
        "critic_learning_rate": 5e-4,
        "entropy_weight": 0.01,
        "value_clip": 0.2,
        "epochs": 2,
        // Of an update's 2100 slots, that is 64 each.
        "minibatches": 33,
        "guidance_episodes": 140,
        "maddpg": ddpg,
        "matd3": ddpg,
        "iql": iql,
    });
    serde_json::from_value(defaults).expect("an object is a table")
}

struct Ucmec {
    keys: Arc<UcmecKeys>,
    /// By seed, newest first. Rollouts ask for the same seed's network again and again.
    networks: Mutex<VecDeque<(u64, Arc<Network>)>>,
}

impl Ucmec {
    fn new(keys: UcmecKeys) -> Self {
        Self { keys: Arc::new(keys), networks: Mutex::default() }
    }

    fn network(&self, seed: u64) -> Arc<Network> {
        let mut networks = self.networks.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, network)) = networks.iter().find(|(kept, _)| *kept == seed) {
            return network.clone();
        }
        let network = Arc::new(Network::draw(&self.keys, seed));
        networks.push_front((seed, network.clone()));
        networks.truncate(NETWORKS_KEPT);
        network
    }
}

impl Scenario for Ucmec {
    fn keys(&self) -> Table {
        self.keys.table()
    }

    fn shapes(&self, stance: Stance) -> Shapes {
        let keys = &*self.keys;
        let head = |choices, used_when| Head {
            distribution: Distribution::Categorical { choices },
            used_when,
        };
        let offloading = Condition { column: 0, is_zero: false };
        Shapes {
            agents: keys.users,
            slots: keys.slots,
            observation: observation::observation_width(keys, stance),
            state: observation::state_width(keys),
            heads: vec![
                head(1 + keys.cpus(), None),
                head(keys.power_levels.len(), Some(offloading)),
            ],
        }
    }

    fn breakdowns(&self) -> &'static [Breakdown] {
        &picture::BREAKDOWNS
    }

    fn environment(&self, run_seed: u64, stance: Stance) -> Box<dyn Environment> {
        let network = self.network(self.keys.layout_seed.unwrap_or(run_seed));
        Box::new(Episode::new(World::new(self.keys.clone(), network), stance))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_seeds_network_is_shared_and_old_ones_are_let_go() {
        let scenario = Ucmec::new(UcmecKeys::default());
        let first = scenario.network(0);
        assert!(Arc::ptr_eq(&first, &scenario.network(0)));
        (1..=NETWORKS_KEPT as u64).for_each(|seed| drop(scenario.network(seed)));
        assert_eq!(Arc::strong_count(&first), 1);
        assert_eq!(first.layout.gain, scenario.network(0).layout.gain);
    }
}
