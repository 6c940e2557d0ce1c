//! Expands a draft into methods × sweep points × seeds, and validates each point.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use brink_common::BadInput;
use brink_common::keys::{KeyDoc, KeyError, Table, each, within};
use brink_rl::Job;

use super::effects::Effects;
use super::sweep::Sweep;
use super::trials::alternative_to;
use super::{Block, Draft, InitialPolicies, SourcedValue};
use crate::{Catalog, Experiment, InitialPolicy, MAX_RUNS, MethodPlan, Point, Submission};
use crate::{check_label, check_name, data, table_key_of};

const DEFAULT_SEEDS: [u64; 3] = [37, 42, 100];

/// A `[[method]]` block merged over the file's top-level settings, before any sweep applies.
pub(super) struct MethodBase {
    pub name: String,
    block: Block,
    /// The scenario keys that the method sets, which no sweep overrides.
    pinned_keys: Vec<String>,
    /// The `method.*` keys that its algorithm declares, without that prefix.
    own_keys: Vec<&'static str>,
    /// What its algorithm gives to method keys that the user leaves unset.
    preset: Table,
}

/// Turns blocks into jobs, and gathers what the experiment needs to know of all of them.
struct Resolver<'a> {
    catalog: &'a Catalog,
    seeds: &'a [u64],
    policies: &'a InitialPolicies,
    effects: Effects,
    /// The keys that the user has set, by method.
    given_keys: BTreeMap<String, BTreeSet<String>>,
    notes: BTreeSet<String>,
    metrics: Vec<String>,
    main_metrics: Vec<String>,
}

pub(super) fn expand(
    draft: &Draft,
    policies: InitialPolicies,
    catalog: &Catalog,
) -> Result<Submission, BadInput> {
    let name = read_name(draft)?;
    let seeds = draft.top.read("seeds", check_seeds)?.unwrap_or(DEFAULT_SEEDS.to_vec());
    let bases = read_bases(draft, catalog)?;
    let mut sweeps: Vec<Sweep> = Vec::new();
    for block in &draft.sweeps {
        let sweep = Sweep::read(catalog, block, &bases)?;
        if sweeps.iter().any(|other| other.name == sweep.name) {
            let reason = format!("{:?} is taken by another sweep", sweep.name);
            return Err(block.error_at(KeyError::new("name", reason)));
        }
        sweeps.push(sweep);
    }
    let sweeps_covering = |index| sweeps.iter().filter(move |sweep| sweep.methods.contains(&index));
    let point_count = |index| sweeps_covering(index).map(Sweep::point_count).sum::<f64>().max(1.0);
    let runs = (0..bases.len()).map(point_count).sum::<f64>() * seeds.len() as f64;
    if runs > MAX_RUNS as f64 {
        let file = &draft.top.origin;
        return Err(BadInput(format!("{file}: it has {runs} runs, and the limit is {MAX_RUNS}")));
    }
    let mut resolver = Resolver {
        catalog,
        seeds: &seeds,
        policies: &policies,
        effects: Effects::new(draft),
        given_keys: BTreeMap::new(),
        notes: BTreeSet::new(),
        metrics: Vec::new(),
        main_metrics: Vec::new(),
    };
    let plan = |(index, base)| resolver.plan(base, sweeps_covering(index).collect());
    let methods = bases.iter().enumerate().map(plan).collect::<Result<_, _>>()?;
    let keys = |sweep: &Sweep| sweep.axes.iter().map(|axis| axis.key.clone()).collect();
    let sweeps = sweeps.iter().map(|sweep| (sweep.name.clone(), keys(sweep))).collect();
    let Resolver { effects, given_keys, notes, metrics, main_metrics, .. } = resolver;
    Ok(Submission {
        experiment: Experiment { name, sweeps, methods, metrics, main_metrics, notes },
        given_keys,
        inert_settings: effects.into_inert_settings()?,
        environment: None,
        policies,
    })
}

fn read_name(draft: &Draft) -> Result<String, BadInput> {
    let name = draft.top.read::<String>("name", |_| Ok(()))?.unwrap_or(draft.default_name.clone());
    check_name(&name).map_err(|reason| draft.top.error_at(KeyError::new("name", reason)))?;
    Ok(name)
}

fn check_seeds(seeds: &Vec<u64>) -> Result<(), String> {
    each(MAX_RUNS, within(0, i64::MAX as u64))(seeds)?;
    let mut seen = HashSet::new();
    match seeds.iter().find(|&seed| !seen.insert(seed)) {
        Some(seed) => Err(format!("holds {seed} twice")),
        None => Ok(()),
    }
}

fn read_bases(draft: &Draft, catalog: &Catalog) -> Result<Vec<MethodBase>, BadInput> {
    if draft.methods.is_empty() {
        let file = &draft.top.origin;
        return Err(BadInput(format!(
            "{file}: it has no [[method]]; `brink init` prints an example"
        )));
    }
    let mut bases: Vec<MethodBase> = Vec::new();
    for method in &draft.methods {
        let base = MethodBase::read(draft, method, catalog)?;
        if bases.iter().any(|other| other.name.eq_ignore_ascii_case(&base.name)) {
            let reason =
                format!("{:?} is taken by another method: give this one its own", base.name);
            return Err(method.error_at(KeyError::new("name", reason)));
        }
        bases.push(base);
    }
    for (key, given) in draft.method_overrides.keys.iter().chain(&draft.top.keys) {
        check_key_applies(catalog, key, given, bases.iter())?;
    }
    Ok(bases)
}

/// Refuses a key that each of the methods lacks or sets for itself.
pub(super) fn check_key_applies<'a>(
    catalog: &Catalog,
    key: &str,
    given: &SourcedValue,
    mut bases: impl Iterator<Item = &'a MethodBase>,
) -> Result<(), BadInput> {
    let name = crate::short_key(table_key_of(key));
    let known = catalog.method_keys();
    match name {
        _ if bases.any(|base| base.accepts(key)) => Ok(()),
        "algorithm" | "name" => Err(given.error_at(key, "can only be set in a [[method]] block")),
        _ if known.contains(&name) || key.starts_with("scenario.") => {
            Err(given.error_at(key, "has no effect on any of these methods"))
        }
        _ => Err(given.error_at(key, KeyError::unknown(name, &known).reason)),
    }
}

impl MethodBase {
    fn read(draft: &Draft, method: &Block, catalog: &Catalog) -> Result<Self, BadInput> {
        let mut block =
            Block { origin: method.origin.clone(), ..draft.top.without(&["name", "seeds"]) };
        let mut pinned_keys = Vec::new();
        for (key, given) in method.without(&["name"]).keys {
            if key == "scenario.kind" {
                return Err(given.error_at(&key, "can only be set in [scenario]"));
            } else if key.starts_with("scenario.") {
                pinned_keys.push(key.clone());
                block.keys.insert(key, given);
            } else {
                block.keys.insert(format!("method.{key}"), given);
            }
        }
        let settings = block.settings();
        let kind = catalog.kind_in(&settings).map_err(|error| block.error_at(error))?;
        let method_kind = catalog.method_kind_in(&settings, kind).map_err(|error| {
            let known = [&["algorithm", "name"], &catalog.method_keys()[..]].concat();
            let mut keys = method.keys.keys().filter(|key| !key.starts_with("scenario."));
            match keys.find(|key| !known.contains(&key.as_str())) {
                Some(misspelt) => method.error_at(KeyError::unknown(misspelt, &known)),
                None => block.error_at(error),
            }
        })?;
        let name = method.read("name", |name: &String| check_label(name))?;
        let name = name.unwrap_or(method_kind.name(kind).to_string());
        let own_keys = method_kind.declared_keys().iter().map(|key| key.name).collect();
        let preset = catalog.preset(kind, method_kind).method;
        if draft.is_stored_run {
            block.keep_added_keys_off(&method_kind.declared_keys(), &preset);
        }
        let mut base = Self { name, block, pinned_keys, own_keys, preset };
        base.block = base.block_with(draft.method_overrides.keys.iter());
        Ok(base)
    }

    /// Returns whether a sweep or a flag can set this key for the method.
    fn accepts(&self, key: &str) -> bool {
        match table_key_of(key).strip_prefix("method.") {
            Some(name) => self.own_keys.contains(&name),
            None => !self.pinned_keys.iter().any(|pinned| pinned == key),
        }
    }

    /// Returns the method's block with those of `values` that it accepts.
    fn block_with<'a>(
        &self,
        values: impl Iterator<Item = (&'a String, &'a SourcedValue)>,
    ) -> Block {
        let mut block = self.block.clone();
        let accepted: Vec<_> = values.filter(|(key, _)| self.accepts(key)).collect();
        // A whole table replaces the entries that were set one by one.
        block.keys.retain(|key, _| accepted.iter().all(|(new, _)| table_key_of(key) != *new));
        block.keys.extend(accepted.into_iter().map(|(key, given)| (key.clone(), given.clone())));
        block
    }
}

impl Block {
    /// A run's own file lists every key that existed when it was written. If this block lists all the
    /// older keys of its preset, the newer ones get their declared defaults, as that run had them.
    fn keep_added_keys_off(&mut self, declared: &[KeyDoc], preset: &Table) {
        let in_preset = declared.iter().filter(|key| preset.contains_key(key.name));
        let (added, older): (Vec<_>, Vec<_>) = in_preset.partition(|key| key.is_added);
        let is_listed = |name: &str| self.keys.contains_key(&format!("method.{name}"));
        if older
            .iter()
            .all(|key| is_listed(key.name) || alternative_to(key.name).is_some_and(is_listed))
        {
            for key in added {
                let default =
                    SourcedValue { value: key.default.clone(), origin: self.origin.clone() };
                self.keys.entry(format!("method.{}", key.name)).or_insert(default);
            }
        }
    }
}

impl Resolver<'_> {
    /// Resolves every point of a method. A point that several sweeps share is listed once.
    fn plan(&mut self, base: &MethodBase, sweeps: Vec<&Sweep>) -> Result<MethodPlan, BadInput> {
        let mut plan = MethodPlan { name: base.name.clone(), ..MethodPlan::default() };
        let mut point_indices = HashMap::new();
        let mut add = |mut block: Block, sweep: Option<&String>| {
            block.gather_entries(&base.preset)?;
            let job = self.job(block, &mut plan)?;
            if plan.points.is_empty() {
                plan.settings = job.spec.settings.clone();
            }
            let changes = crate::changes(&plan.settings, &job.spec.settings);
            let point_index = *point_indices.entry(changes.clone()).or_insert_with(|| {
                let runs = self.seeds.iter().copied().zip(job.ids(self.seeds)).collect();
                plan.points.push(Point { sweeps: Vec::new(), changes, effort: job.effort(), runs });
                plan.points.len() - 1
            });
            let names = &mut plan.points[point_index].sweeps;
            names.extend(sweep.filter(|name| !names.contains(name)).cloned());
            Ok(())
        };
        if sweeps.is_empty() {
            add(base.block.clone(), None)?;
        }
        for sweep in sweeps {
            for index in 0..sweep.point_count() as usize {
                add(base.block_with(sweep.point(index)), Some(&sweep.name))?;
            }
        }
        Ok(plan)
    }

    /// Builds the block's job, and records in `plan` the files that its data and policy came from.
    fn job(&mut self, mut block: Block, plan: &mut MethodPlan) -> Result<Job, BadInput> {
        let policy = block.adopt_policy(self.policies);
        let given_keys = self.given_keys.entry(plan.name.clone()).or_default();
        given_keys.extend(block.keys.keys().cloned());
        let job = self.effects.job(&block, self.catalog)?;
        if let Some(policy) = policy {
            let path = &policy.file.name;
            let misfit = |why| format!("names {}, which does not fit: {why}", path.escape_debug());
            let error_at = |why| block.error_at(KeyError::new(InitialPolicy::KEY, misfit(why)));
            policy.check_fit(&job).map_err(error_at)?;
            plan.files.insert(policy.name.clone(), data::display_name(path.as_ref()));
        }
        let datasets = data::named_in(&job.spec.settings).filter_map(data::find);
        plan.files.extend(datasets.map(|dataset| (dataset.name.clone(), dataset.label.clone())));
        self.notes.extend(job.scenario.notes().iter().cloned());
        extend_unique(&mut self.metrics, job.kind.figures);
        extend_unique(&mut self.main_metrics, &job.main_metrics());
        Ok(job)
    }
}

fn extend_unique(list: &mut Vec<String>, names: &[&str]) {
    for name in names {
        if !list.iter().any(|known| known == name) {
            list.push(name.to_string());
        }
    }
}
