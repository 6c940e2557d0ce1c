//! `brink keys`, which prints every key as a Markdown page. `docs/keys.md` is a copy of it.

use std::process::ExitCode;

use brink_common::ScenarioKind;
use brink_common::keys::{KeyDoc, Keys, Value};
use brink_experiment::Catalog;
use brink_experiment::presets::{key_docs, preset};
use brink_report::unit_of;
use brink_rl::method::MethodKind;
use brink_rl::{AlgorithmKind, EvaluationKeys};

use crate::output::Output;

const PREFACE: &str = "# Keys

`brink keys` prints this page from the code. A pair is a range, low end first, and equal ends give \
a constant. Limits include their ends, and apply to each number of a pair or list.
";

pub fn run(catalog: &Catalog, output: Output) -> anyhow::Result<ExitCode> {
    let mut page = PREFACE.to_string();
    for kind in catalog.kinds() {
        page += &format!("\n## `[scenario]` with `kind = \"{}\"`\n\n", kind.name);
        page += &key_table(&(kind.keys)());
        page += &method_section(catalog, kind);
    }
    page += &format!("\n## `[evaluation]`\n\n{}", key_table(&EvaluationKeys::docs()));
    output.print(&page, || page.clone())?;
    Ok(ExitCode::SUCCESS)
}

fn key_table(keys: &[KeyDoc]) -> String {
    let rows = keys.iter().map(|key| {
        let unit = unit_of(key.name).map_or("", |(_, unit)| unit);
        row(key, [unit.to_string(), format_default(&key.default)])
    });
    table(&["unit", "default"], rows)
}

/// Writes a table for the on-policy algorithms and one for the rest, with a column of defaults for
/// each.
fn method_section(catalog: &Catalog, kind: &ScenarioKind) -> String {
    let mut text = format!(
        "\n## `[[method]]` on `{}`\n\nA dash marks a key that the algorithm refuses.",
        kind.name
    );
    if !kind.fixed_policies.is_empty() {
        text +=
            &format!(" The fixed policies have no keys: {}.", quoted(kind.fixed_policies.iter()));
    }
    text += "\n";
    let (on_policy, off_policy): (Vec<_>, _) =
        catalog.algorithms_for(kind).into_iter().partition(|algorithm| !algorithm.needs.replay());
    for family in [on_policy, off_policy] {
        text += &format!("\n{}", algorithm_table(kind, &family));
        for algorithm in family {
            let scenario_keys = preset(kind, MethodKind::Learned(algorithm)).scenario;
            if !scenario_keys.is_empty() {
                let name = algorithm.name;
                let defaults =
                    quoted(scenario_keys.iter().map(|(key, value)| format!("{key} = {value}")));
                text += &format!("\n`{name}` gives scenario keys these defaults: {defaults}.\n");
            }
        }
    }
    text
}

fn algorithm_table(kind: &ScenarioKind, family: &[&'static AlgorithmKind]) -> String {
    let columns: Vec<_> = family.iter().map(|algorithm| key_docs(kind, algorithm)).collect();
    let mut seen = std::collections::HashSet::new();
    let rows = columns.iter().flatten().filter(|key| seen.insert(key.name)).map(|key| {
        let default_in = |column: &Vec<KeyDoc>| {
            let declared = column.iter().find(|declared| declared.name == key.name);
            declared.map_or("–".to_string(), |declared| format_default(&declared.default))
        };
        row(key, columns.iter().map(default_in))
    });
    table(&Vec::from_iter(family.iter().map(|algorithm| algorithm.name)), rows)
}

fn table(middle_columns: &[&str], rows: impl Iterator<Item = String>) -> String {
    let rule = "|---".repeat(middle_columns.len() + 3);
    format!(
        "| key | {} | limits | meaning |\n{rule}|\n{}",
        middle_columns.join(" | "),
        String::from_iter(rows)
    )
}

fn row(key: &KeyDoc, middle_columns: impl IntoIterator<Item = String>) -> String {
    let middle_columns = Vec::from_iter(middle_columns).join(" | ");
    format!("| `{}` | {middle_columns} | {} | {} |\n", key.name, limits(key.check), key.about)
}

/// Extracts "1 to 10" from the source text of a check such as `each(4, within(1, 10))`.
fn limits(check: &str) -> String {
    let ends = check.split_once("within(").and_then(|(_, rest)| rest.split_once(')'));
    let plain = |end: &str| end.trim().trim_end_matches(".0").replace('_', "");
    ends.map_or(String::new(), |(ends, _)| Vec::from_iter(ends.split(',').map(plain)).join(" to "))
}

fn format_default(value: &Value) -> String {
    if value.is_null() { "unset".to_string() } else { value.to_string().replace(',', ", ") }
}

fn quoted(names: impl Iterator<Item = impl std::fmt::Display>) -> String {
    Vec::from_iter(names.map(|name| format!("`{name}`"))).join(", ")
}
