//! One NOMA cell: devices with batteries and queues of tasks, and edge servers.
//! The model is set out in `docs/noma.md`.

mod action;
mod cell;
mod channel;
mod cost;
mod data;
mod extra_features;
mod keys;
mod metrics;
mod model;
mod observation;
mod picture;
mod policies;
mod search;
mod server;
mod service;
mod sizes;
mod swarm;
mod task_tracker;
#[cfg(test)]
mod tests;
mod trace;
mod world;

use std::sync::Arc;

pub use self::action::Intent;
pub use self::cell::Cell;
pub use self::keys::NomaKeys;
use self::keys::Objective;
pub use self::model::Model;
use self::policies::{Candidate, FixedPolicy};
pub use self::server::{EdgeTask, Server};
pub use self::world::{Active, Device, Task, World};
use crate::keys::{InertKey, Keys, Table};
use crate::legend::Legend;
use crate::picture::Breakdown;
use crate::{AgentGroup, EnvSpec, Environment, Scenario, ScenarioKind, Stance, Stances};

pub static KIND: ScenarioKind = ScenarioKind {
    name: "noma",
    figures: &metrics::METRIC_NAMES,
    main_figures: &["cost", "delay_s", "energy_j", "latency_s", "completed_share"],
    fixed_policies: FixedPolicy::WORDS,
    candidates: Candidate::WORDS,
    method_defaults: Table::new,
    keys: NomaKeys::docs,
    build: &|table| {
        let keys = NomaKeys::resolve(table)?;
        Ok(Arc::new(Noma { overruled: keys.overruled(table)?, model: Arc::new(Model::new(keys)) }))
    },
};

struct Noma {
    model: Arc<Model>,
    overruled: Vec<&'static str>,
}

impl Scenario for Noma {
    fn keys(&self) -> Table {
        let mut keys = self.model.keys.data.resolved(self.model.keys.table());
        keys.retain(|key, _| !self.overruled.contains(&key.as_str()));
        // Presets set this key for every run, and one that it cannot affect must keep its id.
        if !self.model.keys.can_mask_outages() {
            keys.remove("mask_outages");
        }
        keys
    }

    fn overruled(&self) -> &[&'static str] {
        &self.overruled
    }

    fn notes(&self) -> &[String] {
        &self.model.keys.data.notes
    }

    fn inert_keys(&self, stance: Stance) -> Vec<InertKey> {
        self.model.keys.inert_keys(stance)
    }

    fn state_keys(&self) -> &[&'static str] {
        &["critic_state"]
    }

    fn design_keys(&self) -> Vec<&'static str> {
        vec![
            "observation",
            "demand_broadcast",
            "offload_head",
            "action_levels",
            "critic_state",
            "objective",
            "marginal_delay_in_reward",
            "marginal_delay_weight",
            "receiver",
            "sic_residual",
            "edge_scheduler",
            "mask_outages",
            "offloading",
            "deadline_s",
        ]
    }

    fn refusal_of(&self, policy: usize) -> Option<String> {
        let is_exhaustive = policy == FixedPolicy::MyopicExhaustive as usize;
        search::exhaustive_search_refusal(&self.model.keys).filter(|_| is_exhaustive)
    }

    fn minimised_figure(&self) -> Option<&'static str> {
        Some(self.main_figures().map_or(KIND.main_figures[0], |metrics| metrics[0]))
    }

    fn env_spec(&self, _: Stance) -> EnvSpec {
        let Model { keys, sight, .. } = &*self.model;
        let devices = AgentGroup {
            name: AgentGroup::ONLY_NAME.to_string(),
            agents: keys.devices.most,
            observation: sight.inputs.len(),
            heads: action::heads(keys),
            is_masked: keys.mask_outages && keys.can_mask_outages(),
        };
        EnvSpec { groups: vec![devices], state: sight.state_width(keys), slots: keys.slots }
    }

    fn legend(&self, _: Stance) -> Legend {
        Legend { inputs: self.model.sight.inputs.clone(), outputs: action::outputs(&self.model) }
    }

    fn main_figures(&self) -> Option<Vec<&'static str>> {
        (self.model.keys.objective == Objective::Latency)
            .then(|| vec!["latency_cost", "latency_s", "spent_energy_j", "completed_share", "cost"])
    }

    fn trade(&self) -> Option<[&'static str; 2]> {
        Some(["spent_energy_j", "latency_s"])
    }

    fn breakdowns(&self) -> &'static [Breakdown] {
        &picture::BREAKDOWNS
    }

    fn environment(&self, _: u64, stance: Stance) -> Box<dyn Environment> {
        Box::new(Cell::new(self.model.clone(), stance))
    }

    /// Devices observe the same under either stance.
    fn mixed_environment(&self, run_seed: u64, stances: Stances) -> Box<dyn Environment> {
        self.environment(run_seed, stances.reward)
    }
}
