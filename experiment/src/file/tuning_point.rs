//! The one point at which a file's methods are tuned, although its sweeps may have many.

use std::collections::BTreeSet;

use super::{Block, Draft};
use crate::{Catalog, Experiment, MethodPlan, is_table_key, short_key, table_key_of};

/// One method of a file, without the file's sweeps and flags.
pub(super) struct PlacedMethod {
    /// Its block, with the keys that flags give it.
    pub block: Block,
    /// The same with the values that it takes from its sweeps.
    pub trial_block: Block,
    /// The dotted keys that sweeps vary for it.
    pub swept_keys: Vec<String>,
}

impl Draft {
    /// Places each method of `whole`, which is this draft resolved. A swept key keeps the value that
    /// it has outside the sweep if the sweep has that too, and otherwise takes the middle point's.
    pub(super) fn place_methods(&self, whole: &Experiment, catalog: &Catalog) -> Vec<PlacedMethod> {
        // This fails if a factory needs an argument that only a sweep gives.
        let unswept = Self { sweeps: Vec::new(), ..self.clone() }.resolve(catalog).ok();
        let place = |(index, plan): (usize, &MethodPlan)| {
            let block = self.block_with_flags(index, plan);
            let sweeps = plan.points.iter().flat_map(|point| &point.sweeps);
            let swept_keys =
                BTreeSet::from_iter(sweeps.flat_map(|sweep| &whole.sweeps[sweep]).cloned());
            let mut trial_block = block.clone();
            for key in &swept_keys {
                let values = Vec::from_iter(
                    plan.points.iter().filter_map(|point| plan.value_at(point, key)),
                );
                let own = unswept.as_ref().map(|unswept| &unswept.methods[index]);
                let own = own.and_then(|own| own.value_at(&own.points[0], key));
                if !values.is_empty() && own.is_none_or(|own| !values.contains(&own)) {
                    let middle = values[(values.len() - 1) / 2].clone();
                    trial_block.insert(key.strip_prefix("method.").unwrap_or(key), middle);
                }
            }
            PlacedMethod { block, trial_block, swept_keys: swept_keys.into_iter().collect() }
        };
        whole.methods.iter().enumerate().map(place).collect()
    }

    /// Returns a draft of these methods alone, under the draft's scenario and evaluation.
    pub(super) fn with_only(&self, methods: Vec<Block>) -> Self {
        let mut draft =
            Self { sweeps: Vec::new(), method_overrides: Block::default(), ..self.clone() };
        // Evaluation keys belong to the file, and a key that every method overrides would be refused.
        draft.methods = methods;
        for method in &mut draft.methods {
            draft
                .top
                .keys
                .extend(method.keys.extract_if(.., |key, _| key.starts_with("evaluation.")));
        }
        let methods = &draft.methods;
        draft
            .top
            .keys
            .retain(|key, _| key == "name" || !methods.iter().all(|it| it.keys.contains_key(key)));
        draft
    }

    /// Returns a method's block with each key that a flag has set for it, as `plan` has resolved it.
    fn block_with_flags(&self, index: usize, plan: &MethodPlan) -> Block {
        let mut block = self.methods[index].clone();
        for (key, given) in &self.method_overrides.keys {
            let key = table_key_of(key);
            let Some(resolved) = plan.points.iter().find_map(|point| plan.value_at(point, key))
            else {
                continue;
            };
            let value = if is_table_key(key) { resolved } else { &given.value };
            block.keys.retain(|own, _| table_key_of(&format!("method.{own}")) != key);
            block.insert(short_key(key), value.clone());
        }
        block
    }
}
