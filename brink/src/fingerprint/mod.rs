//! Tells builds apart by what they compute: see "The fingerprint" in `docs/architecture.md`.

mod probe;
#[cfg(test)]
mod tests;
mod toy;

use std::collections::{BTreeMap, HashSet};

use brink_common::ScenarioKind;
use brink_common::keys::Table;
use brink_experiment::data::DataKind;
use brink_experiment::presets::preset;
use brink_experiment::{Catalog, Experiment, data};
use brink_rl::method::MethodKind;
use brink_store::{Build, Probes};
use rayon::prelude::*;
use serde::Deserialize;
use sha2::{Digest, Sha256};

use probe::{Probe, short_hash};

/// The contents of `probes.toml`.
#[derive(Deserialize)]
struct Suite {
    /// These are by kind, and then by the probe's name.
    scenarios: BTreeMap<String, BTreeMap<String, ScenarioProbe>>,
    /// The text of each data file that a probe names.
    data: BTreeMap<String, String>,
    algorithms: BTreeMap<String, Table>,
}

#[derive(Clone, Deserialize)]
struct ScenarioProbe {
    metrics: usize,
    /// Whether its keys concern only learned methods, so that the fixed policies need not play it.
    #[serde(default)]
    is_for_learners: bool,
    keys: Table,
}

/// Runs every probe. It always uses the native back end, so that a build without torch can serve
/// one with it.
pub fn this_build(catalog: &Catalog) -> anyhow::Result<Build> {
    run_probes(catalog, |_| true)
}

/// Runs only the probes that bear on the runs of these experiments, which is all that a process
/// needs if it meets no other.
pub fn build_for<'a>(
    catalog: &Catalog,
    experiments: impl IntoIterator<Item = &'a Experiment>,
) -> anyhow::Result<Build> {
    let methods = experiments.into_iter().flat_map(|experiment| &experiment.methods);
    let settings = methods.flat_map(|method| method.points.iter().map(|it| method.settings_at(it)));
    let subjects: HashSet<_> = settings.flat_map(|settings| Build::subjects(&settings)).collect();
    run_probes(catalog, |subject| subjects.contains(subject))
}

fn run_probes(catalog: &Catalog, is_wanted: impl Fn(&str) -> bool) -> anyhow::Result<Build> {
    let suite = Suite::read();
    // The scenarios find their data for as long as this holds it.
    let (suite, _datasets) = suite.with_data();
    let mut planned = Vec::new();
    for kind in catalog.kinds().iter().filter(|kind| is_wanted(kind.name)) {
        planned.extend(suite.scenario_probes(catalog, kind));
    }
    for &algorithm in catalog.algorithms() {
        let probe =
            |(name, settings)| Probe::Algorithm { algorithm, name: String::clone(name), settings };
        planned.extend(suite.algorithms.iter().map(probe));
    }
    planned.retain(|probe| is_wanted(&probe.subject()));
    let hashes: Vec<_> = planned.par_iter().map(Probe::run).collect::<anyhow::Result<_>>()?;

    let mut probes = Probes::new();
    for (probe, hash) in planned.iter().zip(hashes) {
        let Some(hash) = hash else { continue };
        probes.entry(probe.subject()).or_default().insert(probe.name().to_string(), hash);
    }
    let built_in = Catalog::default();
    let kinds = catalog.kinds().iter().map(|kind| kind.name);
    let algorithms = catalog.algorithms().iter().map(|algorithm| algorithm.name);
    let own_kinds = kinds.filter(|name| built_in.find(name).is_err());
    for name in own_kinds.chain(algorithms.filter(|name| built_in.algorithm(name).is_none())) {
        let source = short_hash(Sha256::new_with_prefix(catalog.source()));
        probes.entry(name.to_string()).or_default().insert("source".to_string(), source);
    }
    let hasher = Sha256::new_with_prefix(catalog.source());
    let hash = hasher.chain_update(serde_json::to_vec(&probes)?).finalize();
    let fingerprint = hex::encode(&hash[..8]);
    Ok(Build { version: env!("CARGO_PKG_VERSION").to_string(), fingerprint, probes })
}

impl Suite {
    fn read() -> Self {
        toml::from_str(include_str!("probes.toml")).expect("a test reads it")
    }

    /// Puts the name of each dataset in place of the word that stands for it.
    fn with_data(mut self) -> (Self, Vec<std::sync::Arc<data::Dataset>>) {
        let mut datasets = Vec::new();
        let probes = self.scenarios.values_mut().flat_map(BTreeMap::values_mut);
        for (key, value) in probes.flat_map(|probe| &mut probe.keys) {
            let Some(sort) = DataKind::of_key(&format!("scenario.{key}")) else { continue };
            let text = &self.data[value.as_str().unwrap_or_default()];
            let dataset = data::parse(sort, "probe.csv", text.as_bytes()).expect("a test reads it");
            *value = dataset.name.as_str().into();
            datasets.push(brink_sim::data::register(dataset));
        }
        (self, datasets)
    }

    /// A built-in kind has its listed probes, and so does a variant of it. A program's own kind is
    /// also tried at its defaults, and at those that each algorithm gives it.
    fn scenario_probes(&self, catalog: &Catalog, kind: &'static ScenarioKind) -> Vec<Probe<'_>> {
        let own_keys: Vec<_> = (kind.keys)().iter().map(|key| key.name).collect();
        let is_base =
            |base: &&&ScenarioKind| (base.keys)().iter().all(|key| own_keys.contains(&key.name));
        let built_in = Catalog::default();
        let mut settings = BTreeMap::new();
        for base in built_in.kinds().iter().filter(is_base) {
            settings.extend(self.scenarios[base.name].clone());
        }
        if built_in.find(kind.name).is_err() {
            let metrics = kind.figures.len();
            settings.values_mut().for_each(|probe| probe.metrics = metrics);
            let probe = |keys| ScenarioProbe { metrics, keys, is_for_learners: false };
            settings.insert("defaults".to_string(), probe(Table::new()));
            let resolve = |keys: &Table| (kind.build)(keys).ok().map(|scenario| scenario.keys());
            let defaults = resolve(&Table::new());
            for &algorithm in catalog.algorithms() {
                let keys = preset(kind, MethodKind::Learned(algorithm)).scenario;
                if resolve(&keys) != defaults {
                    settings.insert(algorithm.name.to_string(), probe(keys));
                }
            }
        }
        let policies = || kind.fixed_policies.iter().copied().map(Some).chain([None]);
        let probes = settings.into_iter().flat_map(|(name, probe)| {
            let is_for_learners = probe.is_for_learners;
            policies().filter(move |policy| policy.is_none() || !is_for_learners).map(
                move |policy| Probe::Scenario {
                    kind,
                    policy,
                    name: name.clone(),
                    probe: probe.clone(),
                },
            )
        });
        probes.collect()
    }
}
