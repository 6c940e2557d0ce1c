//! The defaults on a user's environment in Python, which may wrap a built-in scenario.

use brink_common::keys::{Table, Value};
use brink_common::{Batching, ScenarioKind};
use brink_rl::algorithm::BUILT_IN;
use brink_rl::constraints::Constraints;
use brink_rl::method::{MethodKind, ReplayKeys};

use super::{PYTHON, preset, take_table};
use crate::{WRAPPED, is_table_key};

/// What an environment does to the built-in scenario within it.
pub struct Wrapper {
    pub kind: &'static ScenarioKind,
    /// Whether it passes observations and actions on unread, so that they may take another form.
    pub keeps_form: bool,
    pub keeps_reward: bool,
    /// Whether all agents earn the same.
    pub shares_reward: bool,
    /// Whether its `refine` is the scenario's master.
    pub has_scenarios_master: bool,
}

impl Wrapper {
    /// Returns whether the master would teach a reward that the wrapper has replaced.
    pub fn has_stale_master(&self) -> bool {
        self.has_scenarios_master && !self.keeps_reward
    }
}

/// Returns the environment's [`ScenarioKind::method_defaults`]. In a wrapper, an algorithm that
/// brings a preset has all that it has in the scenario itself, as far as the wrapper allows.
pub fn python_defaults(
    kind: &ScenarioKind,
    wrapper: Option<&Wrapper>,
    batching: Option<Batching>,
) -> Table {
    let mut defaults = PYTHON();
    if let Some(batching) = batching {
        adapt_to_batches(&mut defaults, batching);
    }
    let Some(wrapper) = wrapper else { return defaults };
    for algorithm in &BUILT_IN {
        let in_scenario = preset(wrapper.kind, MethodKind::Learned(algorithm));
        let mut keys = take_table(&mut defaults, algorithm.name);
        if !algorithm.preset.is_empty() {
            let declared = algorithm.declared_keys().into_iter();
            let displaced = declared.filter(|key| defaults.contains_key(key.name));
            keys = displaced.map(|key| (key.name.to_string(), key.default)).collect();
            keys.extend(in_scenario.method);
            // A preset's limits guard the scenario's own reward, by its own metrics and policies.
            let has_limits = Constraints::read(&keys, kind).is_ok();
            if !(has_limits && wrapper.keeps_reward && wrapper.keeps_form) {
                keys.retain(|key, _| !is_table_key(key));
            }
            if !wrapper.keeps_form {
                keys.insert("normalize_observations".into(), true.into());
            }
            keys.insert("normalize_values".into(), (!wrapper.keeps_reward).into());
        }
        // One critic serves agents that all earn the same.
        keys.insert("reward".into(), if wrapper.shares_reward { "team" } else { "own" }.into());
        if wrapper.has_stale_master() {
            keys.insert("guidance_probability".into(), 0.into());
        }
        let recipe = in_scenario.scenario.into_iter().filter(|_| wrapper.keeps_form);
        let recipe = recipe.map(|(key, value)| (format!("{WRAPPED}.{key}"), value));
        keys.insert("scenario".into(), Value::from_iter(recipe));
        defaults.insert(algorithm.name.into(), Value::from_iter(keys));
    }
    defaults
}

/// Every algorithm plays whole batches, and one that learns from replay takes as many steps for each
/// episode as it otherwise does.
fn adapt_to_batches(defaults: &mut Table, batching: Batching) {
    if !batching.seeds_each_episode {
        // Episodes that share a world would have to be in separate, smaller batches.
        defaults.remove("episodes_per_world");
    }
    let usual = defaults["episodes_per_update"].as_u64().expect("the preset sets it");
    let per_update = batching.fixed_size.unwrap_or(usual);
    defaults.insert("episodes_per_update".into(), per_update.into());
    let replay = ReplayKeys::default();
    for algorithm in BUILT_IN.iter().filter(|algorithm| algorithm.needs.replay()) {
        let mut keys = take_table(defaults, algorithm.name);
        keys.insert("episodes_per_update".into(), per_update.into());
        keys.insert("steps_per_update".into(), (replay.steps_per_update * per_update).into());
        keys.insert("replay_episodes".into(), replay.replay_episodes.max(per_update).into());
        defaults.insert(algorithm.name.into(), Value::from_iter(keys));
    }
}
