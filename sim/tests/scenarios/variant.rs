//! A small variant, for the tests of what variants pass on to their bases.

use std::sync::LazyLock;

use brink_sim::keys::any;
use brink_sim::{Outcome, ScenarioKind, Variant, keys, ucmec, variant_kind};

pub static KIND: LazyLock<ScenarioKind> = LazyLock::new(variant_kind::<EnergyPriced>);

keys! {
    struct EnergyPriced {
        /// The reward that a joule costs.
        price_per_j: f64 = 100.0, any;
    }
}

impl Variant for EnergyPriced {
    type Base = ucmec::Episode;

    const KIND: &'static str = "energy-priced";
    const OBSERVATIONS: &'static [&'static str] = &["work_gcycles"];

    fn observe(&self, base: &Self::Base, agent: usize, features: &mut [f32]) {
        features[0] = (base.world.tasks[agent].work() / 1e9) as f32;
    }

    fn reward(&self, _: &Self::Base, outcomes: &[Outcome]) -> f64 {
        -self.price_per_j * outcomes.iter().map(|outcome| outcome.energy_j).sum::<f64>()
    }
}
