//! The defaults that scenarios give to keys, from the files in `experiment/presets`, and how they
//! combine with an algorithm's own.

mod python;

use std::sync::LazyLock;

use brink_common::keys::{KeyDoc, Table, Value};
use brink_common::{EnvSpec, ScenarioKind};
use brink_rl::method::MethodKind;
use brink_rl::{AlgorithmKind, Preset};

use crate::{Catalog, is_table_key};
pub use python::{Wrapper, python_defaults};

/// Makes a function that gives the table in a preset's file, which is parsed once.
macro_rules! preset_file {
    ($file:literal) => {
        || {
            static TABLE: LazyLock<Table> = LazyLock::new(|| {
                toml::from_str(include_str!(concat!("../../presets/", $file))).expect("it is TOML")
            });
            TABLE.clone()
        }
    };
}

pub(crate) const NOMA: fn() -> Table = preset_file!("noma.toml");
pub(crate) const UCMEC: fn() -> Table = preset_file!("ucmec.toml");
const PYTHON: fn() -> Table = preset_file!("python.toml");

/// Combines, in rising rank, what the kind of scenario sets for every algorithm, what the algorithm
/// sets in every scenario and in this kind, and what this kind sets for this algorithm.
pub fn preset(kind: &ScenarioKind, method_kind: MethodKind) -> Preset {
    combine(kind.name, (kind.method_defaults)(), method_kind)
}

pub(crate) fn combine(kind: &str, mut of_scenario: Table, method_kind: MethodKind) -> Preset {
    let MethodKind::Learned(algorithm) = method_kind else { return Preset::default() };
    let mut of_algorithm = own_preset(algorithm);
    let scenario_for_algorithm = take_table(&mut of_scenario, algorithm.name);
    let algorithm_in_scenario = take_table(&mut of_algorithm, kind);
    let mut preset = Preset::default();
    for mut keys in [of_scenario, of_algorithm, algorithm_in_scenario, scenario_for_algorithm] {
        preset.scenario.extend(take_table(&mut keys, "scenario"));
        preset.method.extend(
            keys.into_iter().filter(|(key, value)| is_table_key(key) || !value.is_object()),
        );
    }
    preset
}

fn own_preset(algorithm: &AlgorithmKind) -> Table {
    let name = algorithm.name;
    toml::from_str(algorithm.preset).unwrap_or_else(|error| panic!("{name}'s preset: {error}"))
}

/// Panics if an algorithm declares a key twice, or its preset sets one that it does not have.
pub(crate) fn check(algorithm: &AlgorithmKind) {
    let name = algorithm.name;
    let keys: Vec<_> = algorithm.declared_keys().iter().map(|key| key.name).collect();
    for (index, key) in keys.iter().enumerate() {
        assert!(!keys[..index].contains(key), "{name} declares `{key}`, which it has already");
    }
    for (key, value) in own_preset(algorithm) {
        assert!(value.is_object() || keys.contains(&&*key), "{name}'s preset has no key `{key}`");
    }
}

fn take_table(table: &mut Table, name: &str) -> Table {
    match table.remove(name) {
        Some(Value::Object(keys)) => keys.into_iter().collect(),
        _ => Table::new(),
    }
}

/// Describes what an algorithm meets in a kind of scenario at its defaults.
fn default_env_spec(kind: &ScenarioKind, algorithm: &'static AlgorithmKind) -> EnvSpec {
    let scenario = (kind.build)(&preset(kind, MethodKind::Learned(algorithm)).scenario);
    let stance = algorithm.needs.signals.observation_stance;
    scenario.expect("a scenario's defaults are valid").env_spec(stance)
}

impl Catalog {
    /// Lists the algorithms that can learn a kind of scenario at its defaults.
    pub fn algorithms_for(&self, kind: &ScenarioKind) -> Vec<&'static AlgorithmKind> {
        let can_learn =
            |it: &&'static AlgorithmKind| it.refusal(kind, &default_env_spec(kind, it)).is_none();
        self.algorithms().iter().copied().filter(can_learn).collect()
    }
}

/// Lists the keys that an algorithm heeds in a kind of scenario, with their defaults there.
pub fn key_docs(kind: &ScenarioKind, algorithm: &'static AlgorithmKind) -> Vec<KeyDoc> {
    let mut docs = algorithm.declared_keys();
    let mut defaults = preset(kind, MethodKind::Learned(algorithm)).method;
    let heeded = algorithm.keys(&default_env_spec(kind, algorithm));
    docs.retain(|doc| heeded.contains(&doc.name));
    defaults.insert("candidates".to_string(), kind.candidates.into());
    if defaults.contains_key("guidance_share") {
        defaults.insert("guidance_episodes".to_string(), Value::Null);
    }
    for doc in &mut docs {
        doc.default = defaults.remove(doc.name).unwrap_or(doc.default.take());
    }
    docs
}
