//! The scenarios and algorithms that a program knows, and the jobs that settings describe.

use brink_common::keys::{KeyError, Setting, Table, pick};
use brink_common::{RunSpec, ScenarioKind, Settings, section};
use brink_rl::algorithm::BUILT_IN;
use brink_rl::method::MethodKind;
use brink_rl::{AlgorithmKind, Job, Preset};
use brink_sim::{Base, Variant, noma, ucmec, variant_kind};

use crate::{PYTHON_KIND, presets};

static NOMA: ScenarioKind = ScenarioKind { method_defaults: presets::NOMA, ..noma::KIND };
static UCMEC: ScenarioKind = ScenarioKind { method_defaults: presets::UCMEC, ..ucmec::KIND };

/// The kinds of scenario and the algorithms that a program knows.
#[derive(Clone, Debug)]
pub struct Catalog {
    kinds: Vec<&'static ScenarioKind>,
    algorithms: Vec<&'static AlgorithmKind>,
    source: String,
    /// These take the place of each kind's [`ScenarioKind::method_defaults`].
    method_defaults: Option<Table>,
}

impl Default for Catalog {
    fn default() -> Self {
        Self::only(&NOMA).with(&UCMEC)
    }
}

impl Catalog {
    /// Makes a catalog of one kind of scenario and the built-in algorithms.
    pub fn only(kind: &'static ScenarioKind) -> Self {
        let algorithms = BUILT_IN.iter().collect();
        Self { kinds: vec![kind], algorithms, source: String::new(), method_defaults: None }
    }

    /// Makes a catalog of one kind whose method defaults are known only at run time.
    pub fn only_with_defaults(kind: &'static ScenarioKind, method_defaults: Table) -> Self {
        Self { method_defaults: Some(method_defaults), ..Self::only(kind) }
    }

    /// Returns what a method gives to unset keys in one of its kinds.
    pub fn preset(&self, kind: &ScenarioKind, method_kind: MethodKind) -> Preset {
        let defaults = self.method_defaults.clone().unwrap_or_else(kind.method_defaults);
        presets::combine(kind.name, defaults, method_kind)
    }

    #[must_use]
    pub fn with(mut self, kind: &'static ScenarioKind) -> Self {
        assert!(self.find(kind.name).is_err(), "two kinds of scenario are called {}", kind.name);
        self.kinds.push(kind);
        self
    }

    #[must_use]
    pub fn with_variant<V: Variant>(self) -> Self {
        let base = Self::default().find(V::Base::KIND.name).unwrap_or(V::Base::KIND);
        let kind = ScenarioKind { method_defaults: base.method_defaults, ..variant_kind::<V>() };
        // It lives for the rest of the program, like the built-in kinds.
        self.with(Box::leak(Box::new(kind)))
    }

    /// Adds an algorithm, which can then learn every kind of scenario that meets its needs.
    #[must_use]
    pub fn with_algorithm(mut self, algorithm: &'static AlgorithmKind) -> Self {
        let name = algorithm.name;
        assert!(self.algorithm(name).is_none(), "two algorithms are called {name}");
        assert!(crate::names::check_label(name).is_ok(), "{name:?} cannot name an algorithm");
        presets::check(algorithm);
        self.algorithms.push(algorithm);
        self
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

    pub fn algorithms(&self) -> &[&'static AlgorithmKind] {
        &self.algorithms
    }

    pub fn algorithm(&self, name: &str) -> Option<&'static AlgorithmKind> {
        self.algorithms.iter().copied().find(|algorithm| algorithm.name == name)
    }

    /// Lists the keys that any of its algorithms has.
    pub fn method_keys(&self) -> Vec<&'static str> {
        let keys = self.algorithms.iter().flat_map(|algorithm| algorithm.declared_keys());
        let mut names: Vec<_> = keys.map(|key| key.name).collect();
        names.sort_unstable();
        names.dedup();
        names
    }

    pub fn find(&self, name: &str) -> Result<&'static ScenarioKind, KeyError> {
        let names: Vec<_> = self.kinds.iter().map(|kind| kind.name).collect();
        let python = "is an environment in Python, which must be named in an experiment file";
        let explain = |reason| if name == PYTHON_KIND { python.to_string() } else { reason };
        let index = pick(name, &names).map_err(|why| KeyError::new("kind", explain(why)))?;
        Ok(self.kinds[index])
    }

    /// Resolves settings as a user gives them. Errors name dotted keys.
    pub fn job(&self, spec: &RunSpec) -> Result<Job, KeyError> {
        let kind = self.kind_in(&spec.settings)?;
        let method_kind = self.method_kind_in(&spec.settings, kind)?;
        Job::new(kind, method_kind, self.preset(kind, method_kind), spec)
    }

    /// Takes back settings that this build or an earlier one has resolved. A key that they lack did
    /// not exist then, so it gets its declared default, whatever a preset now prefers.
    pub fn restore(&self, spec: &RunSpec) -> Result<Job, KeyError> {
        let kind = self.kind_in(&spec.settings)?;
        Job::new(kind, self.method_kind_in(&spec.settings, kind)?, Preset::default(), spec)
    }

    /// Returns the kind that `scenario.kind` names, or else the first.
    pub(crate) fn kind_in(&self, settings: &Settings) -> Result<&'static ScenarioKind, KeyError> {
        let Some(name) = settings.get("scenario.kind") else { return Ok(self.kinds[0]) };
        let name = String::read(name).map_err(|reason| KeyError::new("kind", reason));
        name.and_then(|name| self.find(&name)).map_err(|error| error.inside("scenario"))
    }

    /// Returns what `method.algorithm` names.
    pub(crate) fn method_kind_in(
        &self,
        settings: &Settings,
        kind: &ScenarioKind,
    ) -> Result<MethodKind, KeyError> {
        MethodKind::read(&section(settings, "method"), &self.algorithms, kind)
            .map_err(|error| error.inside("method"))
    }
}
