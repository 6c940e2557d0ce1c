//! Four releases of a program with a scenario of its own.

use brink::sim::keys::{Table, any};
use brink::sim::noma::Cell;
use brink::sim::{Outcome, ScenarioKind, Variant, keys};
use brink::{Catalog, this_build};
use brink_store::Build;

pub struct Release {
    pub catalog: Catalog,
    pub build: Build,
}

/// Declares a variant with these keys, which charges for each decision.
macro_rules! variant {
    ($name:ident { $($key:ident = $default:expr),+ } times $factor:expr) => {
        keys! {
            struct $name {
                $(
                    /// A part of the charge.
                    $key: f64 = $default, any;
                )+
            }
        }

        impl Variant for $name {
            type Base = Cell;

            const KIND: &str = "own";

            fn reward(&self, _: &Cell, outcomes: &[Outcome]) -> f64 {
                let penalty = $factor * [$(self.$key),+].iter().sum::<f64>();
                -penalty * outcomes.len() as f64
            }
        }
    };
}

variant!(First { charge = 0.1 } times 1.0);
variant!(WithNewKey { charge = 0.1, surcharge = 0.0 } times 1.0);
variant!(WithOtherReward { charge = 0.1, surcharge = 0.0 } times 2.0);

fn release<V: Variant>(method_defaults: fn() -> Table) -> Release {
    let kind = Catalog::default().with_variant::<V>().find(V::KIND).unwrap();
    let catalog = Catalog::only(Box::leak(Box::new(ScenarioKind { method_defaults, ..*kind })));
    Release { build: this_build(&catalog).unwrap(), catalog }
}

/// The second adds a key, the third changes a default, and the fourth changes what is computed.
pub fn releases() -> Vec<Release> {
    let other_default = || [("adam_beta1".to_string(), 0.5.into())].into();
    let all = vec![
        release::<First>(Table::new),
        release::<WithNewKey>(Table::new),
        release::<WithNewKey>(other_default),
        release::<WithOtherReward>(other_default),
    ];
    assert!(
        all.iter()
            .map(|release| release.build.agrees_with(&all[0].build))
            .eq([true, true, true, false])
    );
    all
}
