//! `brink remove`, which deletes chosen runs from an experiment.

use std::collections::HashSet;
use std::process::ExitCode;

use brink_common::keys::pick;
use brink_common::{BadInput, counted};
use brink_experiment::{Catalog, Experiment, Row, short_key};
use brink_store::Store;

use super::status::Listing;
use crate::fingerprint::this_build;
use crate::local::refresh_report;
use crate::output::{Output, has_consent, say};

#[derive(clap::Args)]
pub struct Remove {
    /// The experiment's folder, or s3://BUCKET/PREFIX
    dir: String,
    /// Only this method's runs; repeat it for several [default: all]
    #[arg(long = "method", value_name = "NAME")]
    methods: Vec<String>,
    /// Only runs with this setting, such as devices=60 or seed=3; all that are given must hold
    #[arg(long = "where", value_name = "KEY=VALUE")]
    conditions: Vec<String>,
    /// Delete them without asking
    #[arg(long)]
    yes: bool,
}

/// The key and the value of one `--where` flag.
struct Condition<'a> {
    /// This is a dotted key, or `seed`.
    key: &'a str,
    value: &'a str,
}

impl Remove {
    pub fn run(self, catalog: &Catalog, output: Output) -> anyhow::Result<ExitCode> {
        let store = Store::open(&self.dir)?;
        let all = store.revision()?.stored.experiment;
        let chosen = self.chosen_rows(&all)?;
        let listing = Listing::new(&chosen, all.table_keys(catalog), &store.run_index()?)?;
        say!("{}", listing.text());
        let runs = counted(chosen.rows().count(), "run");
        if !self.yes && !has_consent(&format!("Delete {runs} for good?"))? {
            return Err(BadInput("nothing was deleted: pass --yes to go ahead".into()).into());
        }
        // Only what was listed is deleted, whatever has joined the experiment since.
        let listed: HashSet<_> = chosen.rows().map(|row| (&row.method.name, row.id)).collect();
        store.remove(|row| listed.contains(&(&row.method.name, row.id)), &this_build(catalog)?)?;
        let run_index = store.refresh_results()?;
        if run_index.shown(&store.revision()?.stored).methods.is_empty() {
            brink_report::withdraw(&store)?;
        } else {
            refresh_report(&store, catalog);
        }
        output.print(&listing, || format!("removed {runs}"))?;
        Ok(ExitCode::SUCCESS)
    }

    fn chosen_rows(&self, all: &Experiment) -> Result<Experiment, BadInput> {
        let names: Vec<&str> = all.methods.iter().map(|method| method.name.as_str()).collect();
        let find = |name: &String| pick(name, &names).map(|index| names[index]);
        let methods = self.methods.iter().map(find).collect::<Result<Vec<_>, _>>();
        let methods = methods.map_err(|reason| BadInput(format!("--method {reason}")))?;
        let keys = all.keys();
        let conditions = self.conditions.iter().map(|text| Condition::parse(text, &keys));
        let conditions = conditions.collect::<Result<Vec<_>, _>>()?;
        let chosen = all.filtered(|row| {
            (methods.is_empty() || methods.contains(&row.method.name.as_str()))
                && conditions.iter().all(|condition| condition.holds_for(row))
        });
        match chosen.methods.is_empty() {
            true => Err(BadInput(format!("no run in {} matches", self.dir))),
            false => Ok(chosen),
        }
    }
}

impl<'a> Condition<'a> {
    /// A key may be given without its section. `episodes` is then the method's.
    fn parse(text: &'a str, keys: &[&'a str]) -> Result<Self, BadInput> {
        let malformed = || BadInput(format!("--where {text:?}: write KEY=VALUE"));
        let (key, value) = text.split_once('=').ok_or_else(malformed)?;
        let keys: Vec<&str> = keys.iter().rev().copied().chain(["seed"]).collect();
        let short_keys: Vec<&str> = keys.iter().map(|key| short_key(key)).collect();
        let key = key.trim();
        let is_dotted = key.contains('.') && !short_keys.contains(&key);
        let index = pick(key, if is_dotted { &keys } else { &short_keys });
        let index = index.map_err(|reason| BadInput(format!("--where {reason}")))?;
        Ok(Self { key: keys[index], value: value.trim() })
    }

    fn holds_for(&self, row: Row<'_>) -> bool {
        match self.key {
            "seed" => self.value.parse() == Ok(row.seed),
            key => row.method.has_value_at(row.point, key, self.value),
        }
    }
}
