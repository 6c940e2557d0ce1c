//! Scenarios by `kind`.

use std::sync::Arc;

use crate::environment::Scenario;
use crate::keys::{KeyDoc, KeyError, Table, pick};
use crate::variant::{self, Variant};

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

impl ScenarioKind {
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

/// The kinds of scenario that a program knows.
#[derive(Clone, Debug)]
pub struct Catalog {
    kinds: Vec<&'static ScenarioKind>,
    source: String,
}

impl Default for Catalog {
    fn default() -> Self {
        Self::only(&crate::noma::KIND).with(&crate::ucmec::KIND)
    }
}

impl Catalog {
    pub fn only(kind: &'static ScenarioKind) -> Self {
        Self { kinds: vec![kind], source: String::new() }
    }

    #[must_use]
    pub fn with(mut self, kind: &'static ScenarioKind) -> Self {
        assert!(self.find(kind.name).is_err(), "two kinds of scenario are called {}", kind.name);
        self.kinds.push(kind);
        self
    }

    #[must_use]
    pub fn with_variant<V: Variant>(self) -> Self {
        self.with(variant::kind::<V>())
    }

    /// Adds a program's own source text to what tells its builds apart.
    #[must_use]
    pub fn with_source(mut self, text: &str) -> Self {
        self.source += text;
        self
    }

    pub fn source(&self) -> &str {
        &self.source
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
