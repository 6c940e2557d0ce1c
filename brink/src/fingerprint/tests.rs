use std::collections::BTreeSet;

use brink_common::keys::Value;
use brink_experiment::presets::key_docs;

use super::*;
use brink_rl::algorithm::BUILT_IN;

/// Whether `value` is set to something else than `default`, however a number is spelt.
fn departs(value: Option<&Value>, default: &Value) -> bool {
    value.is_some_and(|value| {
        value != default && (value.as_f64().is_none() || value.as_f64() != default.as_f64())
    })
}

#[test]
fn every_key_and_metric_of_a_scenario_is_probed() {
    let (suite, _datasets) = Suite::read().with_data();
    for kind in Catalog::default().kinds() {
        let probes = || suite.scenarios[kind.name].values();
        for probe in probes() {
            (kind.build)(&probe.keys).unwrap();
        }
        assert!(probes().any(|probe| probe.metrics == kind.figures.len()), "{kind:?}");
        for key in (kind.keys)() {
            let is_probed = probes().any(|probe| departs(probe.keys.get(key.name), &key.default));
            assert!(is_probed, "add a probe that sets `{}` of {kind:?}", key.name);
        }
    }
}

#[test]
fn every_key_of_an_algorithm_is_probed() {
    let suite = Suite::read();
    for kind in Catalog::default().kinds() {
        let keys = BUILT_IN.iter().flat_map(|algorithm| key_docs(kind, algorithm));
        // A policy is an input, and is named by its content in a run's settings.
        for key in keys.filter(|key| key.name != "init_from") {
            let name = format!("method.{}", key.name);
            let is_probed = suite.algorithms.values().any(|settings| settings.contains_key(&name));
            assert!(is_probed, "add a probe that sets `{name}`");
        }
    }
}

#[test]
fn every_algorithm_and_fixed_policy_has_probes_that_computed_something() {
    let catalog = Catalog::default();
    let build = this_build(&catalog).unwrap();
    let mut subjects: BTreeSet<_> = BUILT_IN.iter().map(|it| it.name.to_string()).collect();
    for kind in catalog.kinds() {
        subjects.insert(kind.name.to_string());
        subjects.extend(kind.fixed_policies.iter().map(|it| Build::policy_subject(kind.name, it)));
    }
    assert_eq!(BTreeSet::from_iter(build.probes.keys().cloned()), subjects);
    let of_nothing = short_hash(Sha256::new());
    for (subject, hashes) in &build.probes {
        let distinct: BTreeSet<_> = hashes.values().filter(|&hash| *hash != of_nothing).collect();
        assert!(distinct.len() == hashes.len() && hashes.len() >= 3, "{subject}: {hashes:?}");
    }
}
