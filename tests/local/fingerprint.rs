//! What tells two builds of a program with its own scenarios apart.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use brink::sim::keys::{Table, any};
use brink::sim::noma::{self, Cell};
use brink::sim::random::Rng;
use brink::sim::{ScenarioKind, Variant, keys};
use brink::{Catalog, this_build};

fn fingerprint(catalog: &Catalog) -> String {
    this_build(catalog).unwrap().fingerprint
}

/// Stands for an edit of the heuristic's code.
static OFFLOADS: AtomicBool = AtomicBool::new(false);

keys! {
    pub struct Heuristic {
        /// Whether it may offload at all.
        is_allowed: bool = true, any;
    }
}

impl Variant for Heuristic {
    type Base = Cell;

    const KIND: &str = "own";
    const POLICIES: &[&str] = &["mine"];

    fn act(&self, cell: &mut Cell, _: usize, _: &mut Rng, actions: &mut [f32]) {
        let chosen = cell.world.active.iter().filter(|_| self.is_allowed && OFFLOADS.load(Relaxed));
        cell.offload(chosen.map(|active| (active.device, active.server)), actions);
    }
}

#[test]
fn a_programs_own_source_counts() {
    let of = |text| fingerprint(&Catalog::default().with_source(text));
    assert_eq!(of("a"), of("a"));
    assert_ne!(of("a"), of("b"));
}

#[test]
fn a_fixed_policy_that_plays_differently_counts() {
    let catalog = Catalog::default().with_variant::<Heuristic>();
    let before = fingerprint(&catalog);
    assert_eq!(fingerprint(&catalog), before);
    OFFLOADS.store(true, Relaxed);
    assert_ne!(fingerprint(&catalog), before);
}

#[test]
fn what_only_mr_mappo_plus_sees_counts() {
    let of = |method_defaults: fn() -> Table| {
        let kind = ScenarioKind { name: "own", method_defaults, ..noma::KIND };
        fingerprint(&Catalog::only(Box::leak(Box::new(kind))))
    };
    // The built-in presets belong to the catalog, not to the simulator's kind.
    fn built_in_defaults() -> Table {
        (Catalog::default().find("noma").unwrap().method_defaults)()
    }
    let with_the_papers_observation = || {
        let mut defaults = built_in_defaults();
        defaults.get_mut("mr-mappo-plus").unwrap()["scenario"]["observation"] = "paper".into();
        defaults
    };
    assert_ne!(of(built_in_defaults), of(with_the_papers_observation));
}
