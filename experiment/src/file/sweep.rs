//! A `[[sweep]]` block: the methods that it covers, and its points.

use brink_common::BadInput;
use brink_common::keys::{Value, each, pick};

use super::expand::{MethodBase, check_key_applies};
use super::overrides::misplaced_key_reason;
use super::{Block, SourcedValue};
use crate::{Catalog, MAX_RUNS, check_label};

pub(super) struct Sweep {
    pub name: String,
    /// The indices of the methods that it covers.
    pub methods: Vec<usize>,
    pub axes: Vec<SweepAxis>,
}

/// A swept key and the values to try.
pub(super) struct SweepAxis {
    pub key: String,
    values: Vec<SourcedValue>,
}

impl Sweep {
    pub fn read(catalog: &Catalog, block: &Block, bases: &[MethodBase]) -> Result<Self, BadInput> {
        let names: Vec<&str> = bases.iter().map(|base| base.name.as_str()).collect();
        let check = each(MAX_RUNS, |name: &String| pick(name, &names).map(drop));
        let methods: Vec<usize> = match block.read("methods", check)? {
            Some(chosen) => chosen.iter().flat_map(|name| pick(name, &names)).collect(),
            None => (0..bases.len()).collect(),
        };
        let mut axes = Vec::new();
        for (key, given) in block.without(&["name", "methods"]).keys {
            match key.split_once('.') {
                Some(("scenario", "kind")) => return Err(given.error_at(&key, "cannot be swept")),
                Some(("scenario" | "method" | "evaluation", _)) => check_key_applies(
                    catalog,
                    &key,
                    &given,
                    methods.iter().map(|&index| &bases[index]),
                )?,
                _ => {
                    return Err(
                        given.error_at(&key, misplaced_key_reason(&key, &["name", "methods"]))
                    );
                }
            }
            let values = (given.value.as_array().filter(|values| !values.is_empty()))
                .ok_or_else(|| given.error_at(&key, "must be a list of the values to try"))?;
            let to_given =
                |value: &Value| SourcedValue { value: value.clone(), origin: given.origin.clone() };
            axes.push(SweepAxis { key, values: values.iter().map(to_given).collect() });
        }
        if axes.is_empty() {
            let example = "\"scenario.devices\" = [20, 30]";
            return Err(BadInput(format!(
                "{}: the sweep has no key, such as {example}",
                block.origin
            )));
        }
        let default_name = || {
            let keys: Vec<_> = axes.iter().map(|axis| crate::short_key(&axis.key)).collect();
            format!("by-{}", keys.join("-"))
        };
        let name =
            block.read("name", |name: &String| check_label(name))?.unwrap_or_else(default_name);
        Ok(Self { name, methods, axes })
    }

    /// The count is a float, since a cross product can overflow an integer before it is refused.
    pub fn point_count(&self) -> f64 {
        self.axes.iter().map(|axis| axis.values.len() as f64).product()
    }

    /// Returns each key's value at one point. The last key varies fastest.
    pub fn point(&self, mut index: usize) -> impl Iterator<Item = (&String, &SourcedValue)> {
        self.axes.iter().rev().map(move |SweepAxis { key, values }| {
            let value = &values[index % values.len()];
            index /= values.len();
            (key, value)
        })
    }
}
