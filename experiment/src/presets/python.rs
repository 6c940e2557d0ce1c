//! The defaults on a user's environment in Python, which may wrap a built-in scenario.

use brink_common::ScenarioKind;
use brink_common::keys::{Table, Value};
use brink_rl::algorithm::BUILT_IN;
use brink_rl::method::MethodKind;

use super::{PYTHON, preset, take_table};
use crate::WRAPPED;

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
pub fn python_defaults(wrapper: Option<&Wrapper>) -> Table {
    let mut defaults = PYTHON();
    let Some(wrapper) = wrapper else { return defaults };
    for algorithm in &BUILT_IN {
        let in_scenario = preset(wrapper.kind, MethodKind::Learned(algorithm));
        let mut keys = take_table(&mut defaults, algorithm.name);
        if !algorithm.preset.is_empty() {
            let declared = algorithm.declared_keys().into_iter();
            let displaced = declared.filter(|key| defaults.contains_key(key.name));
            keys = displaced.map(|key| (key.name.to_string(), key.default)).collect();
            keys.extend(in_scenario.method);
            keys.insert("normalize_observations".into(), (!wrapper.keeps_form).into());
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
