//! The commented experiment file that `brink init` prints.

use brink_common::ScenarioKind;
use brink_common::keys::{KeyDoc, Keys, Table};
use brink_rl::EvaluationKeys;

use crate::Catalog;
use crate::presets::key_docs;

/// Returns a valid experiment file in which every key appears at its default, commented out.
pub fn template(catalog: &Catalog, kind: &ScenarioKind) -> String {
    let algorithms = catalog.algorithms_for(kind);
    let method_keys = key_docs(kind, algorithms[0]);
    let mut evaluation_keys = EvaluationKeys::docs();
    evaluation_keys.retain(|key| key.name != crate::short_key(crate::TUNING_KEY));
    let scenario_keys = (kind.keys)();
    let names: Vec<_> = algorithms.iter().map(|algorithm| algorithm.name).collect();
    let scenario = (kind.build)(&Table::new()).expect("a scenario's defaults are valid");
    let fixed_blocks = kind
        .fixed_policies_for(&*scenario)
        .into_iter()
        .map(|name| format!("[[method]]\nalgorithm = \"{name}\"\n\n"));
    format!(
        "# Run this file with `brink train FILE`. Keys that are commented out show their defaults.\n\
         name = \"my-{kind}\"\nseeds = [37, 42, 100]\n\n\
         [scenario]\nkind = \"{kind}\"\n{scenario}\n\
         # Learned methods: {learned}. Give two blocks of one algorithm a `name` each.\n\
         # `brink keys` lists the keys of each.\n\
         [[method]]\nalgorithm = \"{first}\"\n{method}\n\
         # Fixed policies have no keys.\n{fixed}\
         # A sweep is the cross product of its lists; `methods = [...]` limits it to some.\n\
         # [[sweep]]\n# name = \"by-size\"\n# \"scenario.{swept}\" = [{value}]\n\n\
         [evaluation]\n{evaluation}",
        kind = kind.name,
        scenario = commented(&scenario_keys),
        learned = names.join(", "),
        first = names[0],
        method = commented(&method_keys),
        fixed = fixed_blocks.collect::<String>(),
        swept = scenario_keys[0].name,
        value = scenario_keys[0].default,
        evaluation = commented(&evaluation_keys),
    )
}

fn commented(keys: &[KeyDoc]) -> String {
    let line = |KeyDoc { name, about, default, .. }: &KeyDoc| match toml::Value::try_from(default) {
        Ok(value) => format!("# {:<38} # {about}\n", format!("{name} = {value}")),
        Err(_) => format!("# {:<38} # {about}\n", format!("{name} (unset)")),
    };
    keys.iter().map(line).collect()
}
