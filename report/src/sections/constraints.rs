//! Whether each limit held on the test episodes, and the multipliers that held it.

use std::collections::BTreeMap;

use super::{Exhibit, Section, curves, drawn_methods, table_exhibit};
use crate::study::Study;
use crate::table::TextTable;
use crate::text::display_title;

pub fn section(study: &Study<'_>) -> Section {
    let mut methods_by_multiplier = BTreeMap::<_, Vec<_>>::new();
    for method in drawn_methods(study) {
        let reference = method.reference();
        for constraint in reference.plan.constraints_at(reference.point) {
            methods_by_multiplier.entry(constraint.multiplier_name()).or_default().push(method);
        }
    }
    let caption = "The reward that one unit of the metric costs. It is 0 while the limit holds by itself, \
                   and stays high if the limit cannot be met.";
    let figures = methods_by_multiplier.iter();
    let figures = figures
        .filter_map(|(column, methods)| curves::training_figure(study, methods, column, caption));
    let exhibits = std::iter::once(verdict_table(study)).chain(figures).collect();
    Section { title: "Constraints".into(), exhibits, ..Section::default() }
}

fn verdict_table(study: &Study<'_>) -> Exhibit {
    let keys = &study.table_keys;
    let numbers = ["constraint", "seeds", "seeds_held", "value", "limit"];
    let mut data = TextTable::new([&["method"], &keys[..], &numbers].concat());
    let mut shown = TextTable::new(["Method"]);
    shown.header.extend(keys.iter().map(|key| display_title(key)));
    shown.header.extend(["Constraint", "Value", "Limit", "Verdict"].map(String::from));
    for method in &study.methods {
        for results in &method.points {
            for limit in results.limits() {
                let mut labels = method.label_cells(results, keys);
                labels.push(limit.constraint.clone());
                let counts = [limit.seeds, limit.seeds_held].map(|count| count.to_string());
                let sides = [limit.value, limit.limit].map(|side| side.to_string());
                data.rows.push([&labels[..], &counts, &sides].concat());
                shown.rows.push(
                    [&labels[..], &limit.value_and_limit_text(), &[limit.verdict_text()]].concat(),
                );
            }
        }
    }
    let caption =
        "Means over seeds of the test episodes. A limit has held if it held on every seed.";
    table_exhibit("constraints".into(), "Limits", caption.into(), shown, data)
}
