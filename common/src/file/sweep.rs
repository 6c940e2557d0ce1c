//! A `[[sweep]]` block: the methods that it covers, and its points.

use brink_sim::keys::{Value, each, pick};

use super::expand::{Base, check_reach};
use super::overrides::misplaced;
use super::{Block, Given};
use crate::BadInput;
use crate::experiment::{self, MOST_RUNS, check_label};

pub(super) struct Sweep {
    pub name: String,
    /// Indices of the methods that it covers.
    pub methods: Vec<usize>,
    pub axes: Vec<(String, Vec<Given>)>,
}

impl Sweep {
    pub fn read(block: &Block, bases: &[Base]) -> Result<Self, BadInput> {
        let names: Vec<&str> = bases.iter().map(|base| base.name.as_str()).collect();
        let check = each(MOST_RUNS, |name: &String| pick(name, &names).map(drop));
        let methods: Vec<usize> = match block.read("methods", check)? {
            Some(chosen) => chosen.iter().flat_map(|name| pick(name, &names)).collect(),
            None => (0..bases.len()).collect(),
        };
        let mut axes = Vec::new();
        for (key, given) in block.without(&["name", "methods"]).keys {
            match key.split_once('.') {
                Some(("scenario", "kind")) => return Err(given.blame(&key, "cannot be swept")),
                Some(("scenario" | "method" | "evaluation", _)) => {
                    check_reach(&key, &given, methods.iter().map(|&m| &bases[m]))?
                }
                _ => return Err(given.blame(&key, misplaced(&key, &["name", "methods"]))),
            }
            let values = (given.value.as_array().filter(|values| !values.is_empty()))
                .ok_or_else(|| given.blame(&key, "must be a list of the values to try"))?;
            let one = |value: &Value| Given { value: value.clone(), origin: given.origin.clone() };
            axes.push((key, values.iter().map(one).collect()));
        }
        if axes.is_empty() {
            let example = "\"scenario.devices\" = [20, 30]";
            return Err(BadInput(format!(
                "{}: the sweep has no key, such as {example}",
                block.origin
            )));
        }
        let by_keys = || {
            let keys: Vec<_> = axes.iter().map(|(key, _)| experiment::short_key(key)).collect();
            format!("by-{}", keys.join("-"))
        };
        let name = block.read("name", |name: &String| check_label(name))?.unwrap_or_else(by_keys);
        Ok(Self { name, methods, axes })
    }

    /// A float, since a cross product can overflow before it is refused.
    pub fn size(&self) -> f64 {
        self.axes.iter().map(|(_, values)| values.len() as f64).product()
    }

    /// The last key varies fastest.
    pub fn point(&self, mut index: usize) -> impl Iterator<Item = (&String, &Given)> {
        self.axes.iter().rev().map(move |(key, values)| {
            let value = &values[index % values.len()];
            index /= values.len();
            (key, value)
        })
    }
}
