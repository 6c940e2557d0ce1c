//! Methods × sweep points × seeds, each point validated.

use std::collections::{BTreeSet, HashMap, HashSet};

use brink_sim::Catalog;
use brink_sim::keys::{KeyError, Value, each, pick, within};

use super::overrides::misplaced;
use super::{Block, Draft, Given};
use crate::experiment::{self, Experiment, MOST_RUNS, MethodPlan, Point, check_label, check_name};
use crate::job::{read_choice, read_kind, read_scenario};
use crate::{BadInput, Job, RunId, data, method};

const DEFAULT_SEEDS: [u64; 3] = [37, 42, 100];

/// A `[[method]]` over the file's own settings.
struct Base {
    name: String,
    block: Block,
    /// Scenario keys that the method sets, which no sweep moves.
    pinned: Vec<String>,
    /// The `method.*` keys that have an effect on it, without that prefix.
    own_keys: Vec<&'static str>,
}

struct Sweep {
    name: String,
    /// Indices of the methods that it covers.
    methods: Vec<usize>,
    axes: Vec<(String, Vec<Given>)>,
}

pub(super) fn expand(draft: &Draft, catalog: &Catalog) -> Result<Experiment, BadInput> {
    let name = read_name(draft)?;
    let seeds = draft.top.read("seeds", check_seeds)?.unwrap_or(DEFAULT_SEEDS.to_vec());
    let bases = read_bases(draft, catalog)?;
    let mut sweeps: Vec<Sweep> = Vec::new();
    for block in &draft.sweeps {
        let sweep = Sweep::read(block, &bases)?;
        if sweeps.iter().any(|other| other.name == sweep.name) {
            let reason = format!("{:?} is taken by another sweep", sweep.name);
            return Err(block.blame(KeyError::new("name", reason)));
        }
        sweeps.push(sweep);
    }
    let covering = |index| sweeps.iter().filter(move |sweep| sweep.methods.contains(&index));
    let points = |index| covering(index).map(Sweep::size).sum::<f64>().max(1.0);
    let runs = (0..bases.len()).map(points).sum::<f64>() * seeds.len() as f64;
    if runs > MOST_RUNS as f64 {
        let file = &draft.top.origin;
        return Err(BadInput(format!("{file}: it has {runs} runs, and the limit is {MOST_RUNS}")));
    }
    let (mut notes, mut figures, mut main_figures) = (BTreeSet::new(), Vec::new(), Vec::new());
    let mut heed = |job: &Job| {
        notes.extend(job.scenario.notes().iter().cloned());
        for (list, names) in
            [(&mut figures, job.kind.figures), (&mut main_figures, &job.main_figures())]
        {
            let new: Vec<_> = names
                .iter()
                .map(|name| name.to_string())
                .filter(|name| !list.contains(name))
                .collect();
            list.extend(new);
        }
    };
    let plan = |(index, base): (usize, &Base)| {
        base.plan(covering(index).collect(), &seeds, catalog, &mut heed)
    };
    let methods = bases.iter().enumerate().map(plan).collect::<Result<_, _>>()?;
    let keys = |sweep: &Sweep| sweep.axes.iter().map(|(key, _)| key.clone()).collect();
    let sweeps = sweeps.iter().map(|sweep| (sweep.name.clone(), keys(sweep))).collect();
    Ok(Experiment { name, sweeps, methods, figures, main_figures, notes })
}

fn read_name(draft: &Draft) -> Result<String, BadInput> {
    let name = draft.top.read::<String>("name", |_| Ok(()))?.unwrap_or(draft.default_name.clone());
    check_name(&name).map_err(|reason| draft.top.blame(KeyError::new("name", reason)))?;
    Ok(name)
}

fn check_seeds(seeds: &Vec<u64>) -> Result<(), String> {
    each(MOST_RUNS, within(0, i64::MAX as u64))(seeds)?;
    let mut seen = HashSet::new();
    match seeds.iter().find(|&seed| !seen.insert(seed)) {
        Some(seed) => Err(format!("holds {seed} twice")),
        None => Ok(()),
    }
}

fn read_bases(draft: &Draft, catalog: &Catalog) -> Result<Vec<Base>, BadInput> {
    if draft.methods.is_empty() {
        let file = &draft.top.origin;
        return Err(BadInput(format!(
            "{file}: it has no [[method]]; `brink init` prints an example"
        )));
    }
    let mut bases: Vec<Base> = Vec::new();
    for method in &draft.methods {
        let base = Base::read(draft, method, catalog)?;
        if bases.iter().any(|other| other.name.eq_ignore_ascii_case(&base.name)) {
            let reason =
                format!("{:?} is taken by another method: give this one its own", base.name);
            return Err(method.blame(KeyError::new("name", reason)));
        }
        bases.push(base);
    }
    for (key, given) in draft.method_overrides.keys.iter().chain(&draft.top.keys) {
        check_reach(key, given, bases.iter())?;
    }
    Ok(bases)
}

/// Refuses a key that each of the methods lacks or sets for itself.
fn check_reach<'a>(
    key: &str,
    given: &Given,
    mut bases: impl Iterator<Item = &'a Base>,
) -> Result<(), BadInput> {
    let (name, known) = (experiment::short_key(key), method::all_keys());
    match name {
        _ if bases.any(|base| base.takes(key)) => Ok(()),
        "algorithm" | "name" => Err(given.blame(key, "can only be set in a [[method]] block")),
        _ if known.contains(&name) || key.starts_with("scenario.") => {
            Err(given.blame(key, "has no effect on any of these methods"))
        }
        _ => Err(given.blame(key, KeyError::unknown(name, &known).reason)),
    }
}

impl Base {
    fn read(draft: &Draft, method: &Block, catalog: &Catalog) -> Result<Self, BadInput> {
        let mut block =
            Block { origin: method.origin.clone(), ..draft.top.without(&["name", "seeds"]) };
        let mut pinned = Vec::new();
        for (key, given) in method.without(&["name"]).keys {
            if key == "scenario.kind" {
                return Err(given.blame(&key, "can only be set in [scenario]"));
            } else if key.starts_with("scenario.") {
                pinned.push(key.clone());
                block.keys.insert(key, given);
            } else {
                block.keys.insert(format!("method.{key}"), given);
            }
        }
        let settings = block.settings();
        let kind = read_kind(catalog, &settings).map_err(|error| block.blame(error))?;
        let choice = read_choice(&settings, kind).map_err(|error| {
            let known = [&["algorithm", "name"], &method::all_keys()[..]].concat();
            let mut keys = method.keys.keys().filter(|key| !key.starts_with("scenario."));
            match keys.find(|key| !known.contains(&key.as_str())) {
                Some(misspelt) => method.blame(KeyError::unknown(misspelt, &known)),
                None => block.blame(error),
            }
        })?;
        let name = method.read("name", |name: &String| check_label(name))?;
        let name = name.unwrap_or(choice.name(kind).to_string());
        // Swept keys may be needed to make the scenario valid; its defaults then have to tell
        // which method keys count.
        let scenario = (read_scenario(kind, choice, &settings))
            .or_else(|_| read_scenario(kind, choice, &Default::default()))
            .map_err(|error| block.blame(error))?;
        let own_keys = choice.keys(&scenario.shapes(choice.stance()));
        let mut base = Self { name, block, pinned, own_keys };
        base.block = base.with(draft.method_overrides.keys.iter());
        Ok(base)
    }

    fn takes(&self, key: &str) -> bool {
        match key.strip_prefix("method.") {
            Some(name) => self.own_keys.contains(&name),
            None => !self.pinned.iter().any(|pinned| pinned == key),
        }
    }

    fn with<'a>(&self, values: impl Iterator<Item = (&'a String, &'a Given)>) -> Block {
        let mut block = self.block.clone();
        let taken = values.filter(|(key, _)| self.takes(key));
        block.keys.extend(taken.map(|(key, given)| (key.clone(), given.clone())));
        block
    }

    fn plan(
        &self,
        sweeps: Vec<&Sweep>,
        seeds: &[u64],
        catalog: &Catalog,
        mut heed: impl FnMut(&Job),
    ) -> Result<MethodPlan, BadInput> {
        let mut plan = MethodPlan { name: self.name.clone(), ..MethodPlan::default() };
        let mut places = HashMap::new();
        let mut add = |block: Block, sweep: Option<&String>| {
            let job = block.job(catalog, 0)?;
            heed(&job);
            let datasets = data::named_in(&job.spec.settings).filter_map(data::find);
            plan.files.extend(datasets.map(|read| (read.name.clone(), read.label.clone())));
            if plan.points.is_empty() {
                plan.settings = job.spec.settings.clone();
            }
            let changes = experiment::changes(&plan.settings, &job.spec.settings);
            let place = *places.entry(changes.clone()).or_insert_with(|| {
                let runs =
                    seeds.iter().copied().zip(RunId::all(&job.spec.settings, seeds)).collect();
                plan.points.push(Point { sweeps: Vec::new(), changes, effort: job.effort(), runs });
                plan.points.len() - 1
            });
            let names = &mut plan.points[place].sweeps;
            names.extend(sweep.filter(|name| !names.contains(name)).cloned());
            Ok(())
        };
        if sweeps.is_empty() {
            add(self.block.clone(), None)?;
        }
        for sweep in sweeps {
            for index in 0..sweep.size() as usize {
                add(self.with(sweep.point(index)), Some(&sweep.name))?;
            }
        }
        Ok(plan)
    }
}

impl Sweep {
    fn read(block: &Block, bases: &[Base]) -> Result<Self, BadInput> {
        let names: Vec<&str> = bases.iter().map(|base| base.name.as_str()).collect();
        let check = each(MOST_RUNS, |name: &String| pick(name, &names).map(drop));
        let methods: Vec<usize> = match block.read("methods", check)? {
            Some(chosen) => chosen.iter().flat_map(|name| pick(name, &names)).collect(),
            None => (0..bases.len()).collect(),
        };
        let mut axes = Vec::new();
        for (key, given) in block.without(&["name", "methods"]).keys {
            match key.split_once('.') {
                Some(("scenario", "kind")) => return Err(given.blame(&key, "cannot be swept")),
                Some(("scenario" | "method" | "evaluation", _)) => {
                    check_reach(&key, &given, methods.iter().map(|&m| &bases[m]))?
                }
                _ => return Err(given.blame(&key, misplaced(&key, &["name", "methods"]))),
            }
            let values = (given.value.as_array().filter(|values| !values.is_empty()))
                .ok_or_else(|| given.blame(&key, "must be a list of the values to try"))?;
            let one = |value: &Value| Given { value: value.clone(), origin: given.origin.clone() };
            axes.push((key, values.iter().map(one).collect()));
        }
        if axes.is_empty() {
            let example = "\"scenario.devices\" = [20, 30]";
            return Err(BadInput(format!(
                "{}: the sweep has no key, such as {example}",
                block.origin
            )));
        }
        let by_keys = || {
            let keys: Vec<_> = axes.iter().map(|(key, _)| experiment::short_key(key)).collect();
            format!("by-{}", keys.join("-"))
        };
        let name = block.read("name", |name: &String| check_label(name))?.unwrap_or_else(by_keys);
        Ok(Self { name, methods, axes })
    }

    /// A float, since a cross product can overflow before it is refused.
    fn size(&self) -> f64 {
        self.axes.iter().map(|(_, values)| values.len() as f64).product()
    }

    /// The last key varies fastest.
    fn point(&self, mut index: usize) -> impl Iterator<Item = (&String, &Given)> {
        self.axes.iter().rev().map(move |(key, values)| {
            let value = &values[index % values.len()];
            index /= values.len();
            (key, value)
        })
    }
}
