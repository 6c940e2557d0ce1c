//! The defaults that scenarios and algorithms give to keys, from the files in `experiment/presets`.

use std::sync::LazyLock;

use brink_common::keys::{KeyDoc, Table, Value};
use brink_common::{ScenarioKind, Shapes};
use brink_rl::Preset;
use brink_rl::method::{ALGORITHMS, Algorithm, Choice};

/// A function that gives the table in a preset's file, which is parsed once.
macro_rules! preset_file {
    ($file:literal) => {
        || {
            static TABLE: LazyLock<Table> = LazyLock::new(|| {
                toml::from_str(include_str!(concat!("../presets/", $file))).expect("it is TOML")
            });
            TABLE.clone()
        }
    };
}

pub(crate) const NOMA: fn() -> Table = preset_file!("noma.toml");
pub(crate) const UCMEC: fn() -> Table = preset_file!("ucmec.toml");
pub const PYTHON: fn() -> Table = preset_file!("python.toml");
const MR_MAPPO_PLUS: fn() -> Table = preset_file!("mr-mappo-plus.toml");

/// In rising rank: what the kind of scenario sets for every algorithm, what the algorithm sets in
/// every scenario, and what this kind sets for this algorithm.
pub fn preset(kind: &ScenarioKind, choice: Choice) -> Preset {
    let Choice::Learned(algorithm) = choice else { return Preset::default() };
    let mut method = (kind.method_defaults)();
    if algorithm.name == "mr-mappo-plus" {
        method.extend(MR_MAPPO_PLUS());
    }
    if let Some(Value::Object(own)) = method.remove(algorithm.name) {
        method.extend(own);
    }
    let scenario = match method.remove("scenario") {
        Some(Value::Object(keys)) => keys.into_iter().collect(),
        _ => Table::new(),
    };
    Preset { scenario, method }
}

/// An algorithm's shapes in a kind of scenario at its defaults.
fn usual_shapes(kind: &ScenarioKind, algorithm: &'static Algorithm) -> Shapes {
    let scenario = (kind.build)(&preset(kind, Choice::Learned(algorithm)).scenario);
    scenario.expect("a scenario's defaults are valid").shapes(algorithm.stance)
}

/// The algorithms that can learn a kind of scenario at its defaults.
pub fn algorithms_for(kind: &ScenarioKind) -> Vec<&'static Algorithm> {
    ALGORITHMS.iter().filter(|a| a.refusal(kind, &usual_shapes(kind, a)).is_none()).collect()
}

/// The keys that an algorithm heeds in a kind of scenario, with their defaults there.
pub fn key_docs(kind: &ScenarioKind, algorithm: &'static Algorithm) -> Vec<KeyDoc> {
    let mut docs = algorithm.declared_keys();
    let mut defaults = preset(kind, Choice::Learned(algorithm)).method;
    let heeded = algorithm.keys(&usual_shapes(kind, algorithm));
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
