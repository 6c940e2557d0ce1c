//! A built-in scenario with a user's own reward, observations, metrics, heuristics or master's
//! candidates. `docs/extending.md` walks through one.

mod environment;

use std::any::Any;
use std::sync::Arc;

use self::environment::VariantEnvironment;
use crate::keys::{InertKey, KeyError, Keys, Table};
use crate::legend::{Curve, Input, Legend};
use crate::picture::Breakdown;
use crate::random::Rng;
use crate::{EnvSpec, Environment, Master, Scenario, ScenarioKind, Stance, Stances};

/// What a joint action would bring one active agent in this slot.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Outcome {
    pub agent: usize,
    /// The server that its task runs on, or `None` if it runs locally.
    pub server: Option<usize>,
    pub delay_s: f64,
    /// The task's energy. The user-centric network models no CPU's energy, so there it is the
    /// energy of transmission alone.
    pub energy_j: f64,
}

/// An environment that a [`Variant`] can build on. Its agents are one group, and its scenario's
/// [`Scenario::mixed_environment`] makes this very type for any stances.
pub trait Base: Environment + Master {
    const KIND: &'static ScenarioKind;

    /// Adds the outcomes of `actions` to `outcomes`. Leaves the episode as it is.
    fn foresee(&mut self, actions: &[f32], outcomes: &mut Vec<Outcome>);
}

/// A set of additions to a built-in scenario. Implement it on a struct of [`keys!`](crate::keys!),
/// which join the base's in `[scenario]`. Every method sees the base as it stands at the slot's
/// start, and must depend on nothing else.
#[allow(unused_variables)]
pub trait Variant: Keys + Send + Sync + 'static {
    type Base: Base;

    /// The value of `kind` that selects this variant.
    const KIND: &'static str;
    /// The names that the variant adds to each of the base's lists.
    const OBSERVATIONS: &'static [&'static str] = &[];
    const FIGURES: &'static [&'static str] = &[];
    const POLICIES: &'static [&'static str] = &[];
    const CANDIDATES: &'static [&'static str] = &[];
    /// Whether [`Self::reward`] is added to the base's own reward, or stands in its place.
    const KEEPS_REWARD: bool = true;

    /// Writes an agent's added observations, best scaled to about ±1. They start as zeros.
    fn observe(&self, base: &Self::Base, agent: usize, features: &mut [f32]) {}

    /// Returns the team's reward when given every active agent's outcome, and an independent
    /// agent's reward when given only its own. The master weighs it too.
    fn reward(&self, base: &Self::Base, outcomes: &[Outcome]) -> f64 {
        0.0
    }

    /// Adds this slot's contribution to each added metric.
    fn measure(&self, base: &Self::Base, outcomes: &[Outcome], metrics: &mut [f64]) {}

    /// Writes the joint action of a heuristic, an index into [`Self::POLICIES`].
    fn act(&self, base: &mut Self::Base, policy: usize, rng: &mut Rng, actions: &mut [f32]) {
        panic!("{} lists a policy and has no `act`", Self::KIND)
    }

    /// Writes the joint action of a candidate, an index into [`Self::CANDIDATES`].
    fn propose(&self, base: &mut Self::Base, candidate: usize, actions: &mut [f32]) {
        panic!("{} lists a candidate and has no `propose`", Self::KIND)
    }
}

/// Builds the variant's kind. Its lists of names are leaked, so that they live for the rest of the
/// program like those of the built-in kinds.
pub fn variant_kind<V: Variant>() -> ScenarioKind {
    let base = V::Base::KIND;
    let concat_names = |old: &[&'static str], new: &[&'static str]| -> &'static [&'static str] {
        if let Some(name) = new.iter().find(|name| old.contains(name)) {
            panic!("{} adds `{name}`, which {} already has", V::KIND, base.name);
        }
        [old, new].concat().leak()
    };
    concat_names(&Vec::from_iter((base.keys)().iter().map(|key| key.name)), V::NAMES);
    ScenarioKind {
        name: V::KIND,
        figures: concat_names(base.figures, V::FIGURES),
        main_figures: concat_names(base.main_figures, V::FIGURES),
        fixed_policies: concat_names(base.fixed_policies, V::POLICIES),
        candidates: concat_names(base.candidates, V::CANDIDATES),
        method_defaults: base.method_defaults,
        keys: key_docs::<V>,
        build: &build::<V>,
    }
}

fn key_docs<V: Variant>() -> Vec<crate::keys::KeyDoc> {
    [(V::Base::KIND.keys)(), V::docs()].concat()
}

fn build<V: Variant>(table: &Table) -> Result<Arc<dyn Scenario>, KeyError> {
    let known: Vec<_> = key_docs::<V>().iter().map(|key| key.name).collect();
    if let Some(key) = table.keys().find(|key| !known.contains(&key.as_str())) {
        return Err(KeyError::unknown(key, &known));
    }
    let (variant_keys, base_keys) =
        table.clone().into_iter().partition(|(key, _)| V::NAMES.contains(&&**key));
    let variant = Arc::new(V::read(&variant_keys)?);
    let base = (V::Base::KIND.build)(&base_keys)?;
    Ok(Arc::new(VariantScenario { variant, base }))
}

struct VariantScenario<V> {
    variant: Arc<V>,
    base: Arc<dyn Scenario>,
}

impl<V: Variant> Scenario for VariantScenario<V> {
    fn keys(&self) -> Table {
        self.base.keys().into_iter().chain(self.variant.table()).collect()
    }

    /// The critic sees the mean of each added observation.
    fn env_spec(&self, stance: Stance) -> EnvSpec {
        let mut env_spec = self.base.env_spec(stance);
        let added = V::OBSERVATIONS.len();
        env_spec.groups[0].observation += added;
        env_spec.state += added;
        env_spec
    }

    fn environment(&self, run_seed: u64, stance: Stance) -> Box<dyn Environment> {
        self.mixed_environment(run_seed, stance.into())
    }

    fn mixed_environment(&self, run_seed: u64, stances: Stances) -> Box<dyn Environment> {
        let base: Box<dyn Any> = self.base.mixed_environment(run_seed, stances);
        let base = base.downcast().expect("a base's kind makes that base, for any stances");
        Box::new(VariantEnvironment::new(self.variant.clone(), *base, stances.reward))
    }

    fn legend(&self, stance: Stance) -> Legend {
        let mut legend = self.base.legend(stance);
        let added = V::OBSERVATIONS.iter().map(|name| Input::new(*name, "", Curve::Linear, 1.0));
        legend.inputs.extend(added);
        legend
    }

    fn main_figures(&self) -> Option<Vec<&'static str>> {
        Some([&self.base.main_figures()?, V::FIGURES].concat())
    }

    fn refusal_of(&self, policy: usize) -> Option<String> {
        self.base.refusal_of(policy).filter(|_| policy < V::Base::KIND.fixed_policies.len())
    }

    fn trade(&self) -> Option<[&'static str; 2]> {
        self.base.trade()
    }

    fn overruled(&self) -> &[&'static str] {
        self.base.overruled()
    }

    fn inert_keys(&self, stance: Stance) -> Vec<InertKey> {
        self.base.inert_keys(stance)
    }

    fn state_keys(&self) -> &[&'static str] {
        self.base.state_keys()
    }

    /// A variant only looks at its base, so its own keys change no draw.
    fn design_keys(&self) -> Vec<&'static str> {
        [&self.base.design_keys(), V::NAMES].concat()
    }

    fn notes(&self) -> &[String] {
        self.base.notes()
    }

    fn breakdowns(&self) -> &'static [Breakdown] {
        self.base.breakdowns()
    }
}
