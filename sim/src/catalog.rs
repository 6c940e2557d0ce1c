//! Scenarios by `kind`.

use std::sync::Arc;

use crate::environment::Scenario;
use crate::keys::{KeyDoc, KeyError, Table, pick};

/// Makes a scenario from its keys.
pub type Build = dyn Fn(&Table) -> Result<Arc<dyn Scenario>, KeyError> + Sync;

/// What is known of a kind of scenario before it is configured.
pub struct ScenarioKind {
    pub name: &'static str,
    /// The figures of an episode. `reward` is always among them.
    pub figures: &'static [&'static str],
    /// Those of `figures` that tables show, the headline first.
    pub main_figures: &'static [&'static str],
    pub fixed_policies: &'static [&'static str],
    /// The master's candidates; empty if there is no master.
    pub candidates: &'static [&'static str],
    /// Defaults of method keys that suit this scenario, in place of the algorithm's own. A table
    /// under an algorithm's name holds those for that algorithm alone, and under `scenario` in
    /// that, the defaults that it gives to scenario keys.
    pub method_defaults: fn() -> Table,
    pub keys: fn() -> Vec<KeyDoc>,
    pub build: &'static Build,
}

impl std::fmt::Debug for ScenarioKind {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(self.name)
    }
}

/// The kinds of scenario that a program knows.
#[derive(Clone, Debug)]
pub struct Catalog {
    kinds: Vec<&'static ScenarioKind>,
}

impl Default for Catalog {
    fn default() -> Self {
        Self { kinds: vec![&crate::noma::KIND, &crate::ucmec::KIND] }
    }
}

impl Catalog {
    #[must_use]
    pub fn with(mut self, kind: &'static ScenarioKind) -> Self {
        self.kinds.push(kind);
        self
    }

    pub fn kinds(&self) -> &[&'static ScenarioKind] {
        &self.kinds
    }

    pub fn find(&self, name: &str) -> Result<&'static ScenarioKind, KeyError> {
        let names: Vec<_> = self.kinds.iter().map(|kind| kind.name).collect();
        let index = pick(name, &names).map_err(|reason| KeyError::new("kind", reason))?;
        Ok(self.kinds[index])
    }
}
