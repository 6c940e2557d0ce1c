//! A property: whatever edits, interruptions and upgrades a folder goes through, each row equals
//! that of a fresh run of its settings, and the closing table, the CSV file and the report agree.

mod releases;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use brink::{Closing, LocalTraining, Shard};
use brink_actor::LocalRollouts;
use brink_common::random::Rng;
use brink_common::{RunId, Stop};
use brink_experiment::file::Draft;
use brink_rl::{Assignment, Delivery, Rollouts};
use brink_store::{Choices, Planner, Store, StoreError};
use serde_json::Value;
use tempfile::TempDir;

use crate::folder::{CsvRow, number};
use releases::{Release, releases};

const EDITS_PER_CASE: usize = 14;

/// The experiment as its author has it at one moment.
#[derive(Clone, Debug)]
struct File {
    seeds: BTreeSet<usize>,
    /// Each method's name, by its index into [`METHODS`].
    methods: BTreeMap<usize, String>,
    devices: BTreeSet<usize>,
    episodes: usize,
    test_episodes: usize,
    periodic_episodes: usize,
    every_episodes: usize,
    selects_best: bool,
    gamma: f64,
}

const METHODS: [&str; 5] = [
    "algorithm = 'mappo'\nepisodes_per_update = 3\nactor_learning_rate = 0.05",
    "algorithm = 'mr-mappo'\nguidance_episodes = 9\npolicy_lag = 1",
    "algorithm = 'matd3'\nwarmup_share = 0\nexploration_share = 0\nbatch_slots = 4\nsteps_per_update = 1",
    // Some of its seeds diverge, and its schedule follows the budget.
    "algorithm = 'ippo'\nactor_learning_rate = 4\nfinal_learning_rate_share = 0.5",
    "algorithm = 'random'",
];

/// Adds the item, or removes it if more than `min_len` items are there.
fn toggle(set: &mut BTreeSet<usize>, item: usize, min_len: usize) {
    if !set.insert(item) && set.len() > min_len {
        set.remove(&item);
    }
}

impl File {
    fn edit(&mut self, rng: &mut Rng) {
        let method = rng.below(METHODS.len());
        match rng.below(10) {
            0 | 1 => toggle(&mut self.seeds, rng.below(3), 1),
            2 if self.methods.len() > 1 && self.methods.contains_key(&method) => {
                drop(self.methods.remove(&method))
            }
            2 | 3 => drop(self.methods.insert(method, format!("method {method}.{}", rng.below(2)))),
            4 => toggle(&mut self.devices, 2 + rng.below(3), 0),
            5 => self.episodes += 1 + rng.below(7),
            6 => self.episodes = 4 + rng.below(12),
            7 => match rng.below(3) {
                0 => self.test_episodes = [2, 3][rng.below(2)],
                1 => self.periodic_episodes = [1, 2][rng.below(2)],
                _ => self.every_episodes = [0, 4][rng.below(2)],
            },
            8 => self.selects_best ^= true,
            _ => self.gamma = [0.9, 0.5][rng.below(2)],
        }
    }

    fn text(&self) -> String {
        let Self { episodes, gamma, test_episodes, periodic_episodes, every_episodes, .. } = self;
        let select = if self.selects_best { "best" } else { "last" };
        let mut text = format!(
            "seeds = {:?}\n[scenario]\nkind = 'own'\ndevices = 3\nslots = 4\n[evaluation]\n\
             episodes = {test_episodes}\nperiodic_episodes = {periodic_episodes}\n\
             every_episodes = {every_episodes}\n",
            Vec::from_iter(&self.seeds)
        );
        for (&index, name) in &self.methods {
            text += &format!("[[method]]\nname = '{name}'\n{}\n", METHODS[index]);
            if index + 1 < METHODS.len() {
                text += &format!(
                    "episodes = {episodes}\ngamma = {gamma}\nselect = '{select}'\nactor_hidden = [4]\ncritic_hidden = [4]\n"
                );
            }
        }
        if !self.devices.is_empty() {
            text += &format!("[[sweep]]\nscenario.devices = {:?}\n", Vec::from_iter(&self.devices));
        }
        text
    }
}

/// Requests a stop after a given number of rollout orders.
struct Interrupter {
    orders_left: AtomicUsize,
    stop: Stop,
}

impl Rollouts for Interrupter {
    fn order(&self, assignment: Assignment) -> Box<dyn Delivery> {
        if self.orders_left.fetch_sub(1, Relaxed) == 0 {
            self.stop.request();
        }
        LocalRollouts.order(assignment)
    }
}

struct Folder {
    directory: TempDir,
    store: Store,
}

impl Folder {
    fn new() -> Self {
        // The folder is in memory, since every run has the store sync a dozen files.
        let directory = TempDir::new_in("/dev/shm").unwrap();
        Self { store: Store::open(directory.path().to_str().unwrap()).unwrap(), directory }
    }

    /// Resumes if there is no text. Returns the closing table.
    fn train(
        &self,
        release: &Release,
        text: Option<&str>,
        choices: &Choices,
        orders: usize,
    ) -> Result<Value, StoreError> {
        let Release { catalog, build, .. } = release;
        let file = text
            .map(|text| Draft::parse(text, "x.toml", "x").unwrap().submission(catalog).unwrap());
        let rollouts = Interrupter { orders_left: orders.into(), stop: Stop::default() };
        let training = LocalTraining {
            planner: Planner { store: &self.store, catalog, build, choices },
            file: file.as_ref(),
            shard: Shard::WHOLE,
            rollouts: &rollouts,
            device: Default::default(),
            checkpoint_every: Duration::MAX,
            shows_progress: false,
            listener: None,
        };
        let closing: Closing<'_> = training.run(&rollouts.stop)?.closing;
        assert!(closing.is_complete() || rollouts.stop.is_requested());
        Ok(serde_json::to_value(&closing).unwrap())
    }

    fn csv(&self, name: &str) -> Vec<CsvRow> {
        let reader = csv::Reader::from_path(self.directory.path().join(name));
        reader.map_or(Vec::new(), |mut reader| reader.deserialize().map(Result::unwrap).collect())
    }
}

/// Returns the cells that a row must have in common with a fresh run's.
fn reproducible_cells(row: &CsvRow) -> [String; 4] {
    ["cost", "reward", "weights_sha256", "validation_cost"].map(|column| row[column].clone())
}

/// Formats a method's number of seeds and its mean cost, so that tables can be compared.
fn line(method: &str, seeds: usize, cost: f64) -> String {
    format!("{method}: {seeds} seeds, {cost:.8}")
}

/// What has happened in all cases together, which shows that they reach what they are meant to.
#[derive(Debug, Default)]
struct Coverage {
    refusals: usize,
    interruptions: usize,
    failures: usize,
    carried_on: usize,
    unlisted_rows: usize,
    rows_of_other_builds: usize,
}

struct Checker {
    releases: Vec<Release>,
    /// The cells of each fresh run so far, by its release and its experiment file.
    fresh: HashMap<(usize, String), [String; 4]>,
    coverage: Coverage,
}

impl Checker {
    fn check_rows(&mut self, folder: &Folder, current: usize) {
        let stored = folder.store.revision().unwrap().stored;
        let run_index = folder.store.run_index().unwrap();
        self.coverage.carried_on += stored.origins.len();
        for row in folder.csv("results.csv").iter().filter(|row| row["mixed"] == "false") {
            let id = RunId::try_from(row["run"].clone()).unwrap();
            let spec = stored.experiment.rows().find(|row| *row.id == id).unwrap().spec();
            for (key, value) in
                row.iter().filter(|(key, value)| key.contains('.') && !value.is_empty())
            {
                assert_eq!(
                    spec.settings[key].to_string().trim_matches('"'),
                    value,
                    "{key} of {id}"
                );
            }
            let made_by = run_index.builds(&id).unwrap().remove(0);
            let release = (0..=current)
                .rfind(|&index| self.releases[index].build.agrees_with(&made_by))
                .unwrap();
            self.coverage.rows_of_other_builds += usize::from(release != current);
            self.coverage.unlisted_rows += usize::from(!stored.is_listed(&id));
            let fresh =
                self.fresh.entry((release, spec.to_toml())).or_insert_with_key(|(_, text)| {
                    let fresh = Folder::new();
                    fresh
                        .train(&self.releases[release], Some(text), &Choices::default(), usize::MAX)
                        .unwrap();
                    reproducible_cells(&fresh.csv("results.csv")[0])
                });
            assert_eq!(reproducible_cells(row), *fresh, "{id}");
        }
    }

    fn check_agreement(&mut self, folder: &Folder, closing: &Value, current: usize) {
        let summary = closing["summary"].as_array().unwrap().iter();
        let closing_lines: BTreeSet<String> = summary
            .map(|row| {
                line(
                    row["method"].as_str().unwrap(),
                    row["seeds"].as_u64().unwrap() as usize,
                    row["figures"]["cost"]["mean"].as_f64().unwrap(),
                )
            })
            .collect();
        self.coverage.failures += closing["failed"].as_array().unwrap().len();

        let mut points = BTreeMap::<_, Vec<f64>>::new();
        for mut row in folder.csv("results.csv") {
            let cost = number(&row, "cost");
            row.retain(|column, _| column == "method" || column.contains('.'));
            points.entry(row).or_default().push(cost);
        }
        let mean = |costs: &[f64]| costs.iter().sum::<f64>() / costs.len() as f64;
        let grouped =
            points.iter().map(|(point, costs)| line(&point["method"], costs.len(), mean(costs)));
        assert_eq!(BTreeSet::from_iter(grouped), closing_lines, "results.csv");

        brink_report::refresh(&folder.store, &self.releases[current].catalog).unwrap();
        let tables = ["summary", "by-devices", "other-points"]
            .map(|name| folder.csv(&format!("tables/{name}.csv")));
        let reported = tables.iter().flatten().filter(|row| row["figure"] == "cost").map(|row| {
            line(
                row["method"].trim_end_matches(" †"),
                number(row, "seeds") as usize,
                number(row, "value"),
            )
        });
        assert_eq!(BTreeSet::from_iter(reported), closing_lines, "the report");
    }

    fn run_case(&mut self, seed: u64) {
        let rng = &mut Rng::new(&[seed]);
        let mut file = File {
            seeds: [0, 1].into(),
            methods: [rng.below(4), 4].map(|index| (index, format!("method {index}.0"))).into(),
            devices: BTreeSet::new(),
            episodes: 7,
            test_episodes: 2,
            periodic_episodes: 2,
            every_episodes: [0, 4][rng.below(2)],
            selects_best: false,
            gamma: 0.9,
        };
        let folder = Folder::new();
        let mut current = 0;
        for step in 0..EDITS_PER_CASE {
            let before = file.clone();
            file.edit(rng);
            current = (current + usize::from(rng.below(5) == 0)).min(self.releases.len() - 1);
            let orders = if rng.below(3) == 0 { rng.below(30) } else { usize::MAX };
            let text = (step == 0 || rng.below(6) > 0).then(|| file.text());
            println!(
                "case {seed}, step {step}, release {current}, {orders} orders: {}",
                text.as_ref().map_or("resume".into(), |_| format!("{file:?}"))
            );
            let release = &self.releases[current];
            let revision = folder.store.revision_number().unwrap();
            let mut closing = folder.train(release, text.as_deref(), &Choices::default(), orders);
            if let Err(refusal) = &closing {
                assert!(matches!(refusal, StoreError::Refused(_)), "{refusal}");
                assert_eq!(folder.store.revision_number().unwrap(), revision);
                self.coverage.refusals += 1;
                let keep = text.is_none() || rng.below(2) == 0;
                let rerun = file.methods.values().filter(|_| !keep).cloned().collect();
                println!("{refusal}; keep: {keep}");
                closing = folder.train(
                    release,
                    text.as_deref(),
                    &Choices { keep, rerun, advice: None },
                    orders,
                );
                assert!(closing.is_ok() || (keep && text.is_some()), "{closing:?}");
            }
            let Ok(closing) = closing else {
                file = before;
                continue;
            };
            let ended = closing["finished"].as_u64().unwrap()
                + closing["failed"].as_array().unwrap().len() as u64;
            self.coverage.interruptions += usize::from(closing["runs"] != ended);
            self.check_rows(&folder, current);
            self.check_agreement(&folder, &closing, current);
        }
    }
}

#[test]
fn no_history_of_edits_interruptions_and_upgrades_leaves_a_wrong_table() {
    let cases = std::env::var("BRINK_EDIT_CASES").map_or(16, |cases| cases.parse().unwrap());
    let mut checker =
        Checker { releases: releases(), fresh: HashMap::new(), coverage: Coverage::default() };
    (0..cases).for_each(|seed| checker.run_case(seed));
    let Coverage {
        refusals,
        interruptions,
        failures,
        carried_on,
        unlisted_rows,
        rows_of_other_builds,
    } = checker.coverage;
    let counts =
        [refusals, interruptions, failures, carried_on, unlisted_rows, rows_of_other_builds];
    assert!(counts.iter().all(|&count| count > 0), "{:?}", checker.coverage);
}
