//! What is known of a kind of scenario before it is configured.

use std::sync::Arc;

use crate::environment::Scenario;
use crate::keys::{KeyDoc, KeyError, Table, pick};

/// Makes a scenario from its keys.
pub type Build = dyn Fn(&Table) -> Result<Arc<dyn Scenario>, KeyError> + Sync;

/// A kind of scenario, which the key `scenario.kind` names.
pub struct ScenarioKind {
    pub name: &'static str,
    /// The metrics of an episode. `reward` is always among them.
    pub figures: &'static [&'static str],
    /// Those of `figures` that tables show, the headline first.
    pub main_figures: &'static [&'static str],
    pub fixed_policies: &'static [&'static str],
    /// The master's candidates; empty if there is no master.
    pub candidates: &'static [&'static str],
    /// Defaults of method keys that suit this scenario, in place of the algorithm's own. A table
    /// under an algorithm's name holds those for that algorithm alone, and a table under
    /// `scenario`, at either level, the defaults that learned methods give to scenario keys.
    pub method_defaults: fn() -> Table,
    pub keys: fn() -> Vec<KeyDoc>,
    pub build: &'static Build,
}

impl ScenarioKind {
    /// Lists those of its fixed policies that can play a scenario.
    pub fn fixed_policies_for(&self, scenario: &dyn Scenario) -> Vec<&'static str> {
        let policies = self.fixed_policies.iter().enumerate();
        policies
            .filter(|&(index, _)| scenario.refusal_of(index).is_none())
            .map(|(_, name)| *name)
            .collect()
    }

    /// Ascending indices into `candidates`; all of them if none are named.
    pub fn candidates_named(&self, names: Option<&[String]>) -> Result<Vec<usize>, String> {
        let Some(names) = names else { return Ok((0..self.candidates.len()).collect()) };
        let chosen = names.iter().map(|name| pick(name, self.candidates));
        let mut chosen = chosen.collect::<Result<Vec<_>, _>>()?;
        chosen.sort_unstable();
        chosen.dedup();
        Ok(chosen)
    }
}

impl std::fmt::Debug for ScenarioKind {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(self.name)
    }
}
