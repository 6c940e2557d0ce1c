//! `brink tune`, which searches for each learned method's best settings.

use std::collections::BTreeSet;
use std::process::ExitCode;

use brink_common::toml_lines;
use brink_experiment::file::{Search, TunedMethod, Tuning};
use brink_store::{Choices, Store};
use serde_json::json;

use crate::Program;
use crate::cluster::TuningCluster;
use crate::input::{ChoiceFlags, ComputeFlags, ExperimentFile};
use crate::local::{LocalTuning, TUNED_FILE};
use crate::output::{Output, say, table};
use crate::signals::Interruption;

#[derive(clap::Args)]
pub struct Tune {
    #[command(flatten)]
    experiment: ExperimentFile,
    /// Trials for each learned method, of which the first has the file's own settings
    #[arg(long, value_name = "N", default_value_t = 40)]
    trials: usize,
    /// Where the trials and tuned.toml go [default: out/NAME-tuning]
    #[arg(long, value_name = "DIR")]
    out: Option<String>,
    #[command(flatten)]
    computing: ComputeFlags,
    #[command(flatten)]
    choices: ChoiceFlags,
    #[command(flatten)]
    cluster: TuningCluster,
}

impl Tune {
    pub fn run(self, program: Program<'_>, output: Output) -> anyhow::Result<ExitCode> {
        let draft = self.experiment.draft()?;
        let scenarios = program.for_file(&draft)?;
        let search = Search::new(&draft, scenarios.catalog(), self.trials)?;
        let store = &Store::open(&self.out.unwrap_or_else(|| format!("out/{}", search.name())))?;
        let choices = &Choices::from(self.choices);
        let tuning = if self.cluster.is_given() {
            let tuning = self.cluster.run(&search, &scenarios, choices)?;
            store.publish(TUNED_FILE, tuning.file.clone().into_bytes())?;
            tuning
        } else {
            self.computing.threads.start()?;
            let local = LocalTuning {
                scenarios: &scenarios,
                store,
                choices,
                device: self.computing.device,
                checkpoint_every: self.computing.checkpoint_every,
                shows_progress: true,
                listener: None,
            };
            let interruption = Interruption::watch(store.location())?;
            match (local.run(&search, &interruption.stop), interruption.exit_code()) {
                (Err(error), Some(code)) => {
                    say!("{error:#}");
                    return Ok(code);
                }
                (tuning, _) => tuning?,
            }
        };
        let file = store.describe(TUNED_FILE);
        output.print(&json!({ "file": file, "methods": tuning.methods }), || {
            tuning_text(&tuning, &file)
        })?;
        Ok(ExitCode::SUCCESS)
    }
}

/// Says what the search has found, and how to use `file`.
pub fn tuning_text(tuning: &Tuning, file: &str) -> String {
    let number =
        |value: Option<f64>| value.map_or("failed".to_string(), |value| format!("{value:.4}"));
    let row = |tuned: &TunedMethod| {
        let TunedMethod { point, episodes, trial, metric, searched_keys, .. } = tuned;
        let mut cells = [point as &dyn ToString, episodes, &searched_keys.len(), trial, metric]
            .map(|cell| cell.to_string())
            .to_vec();
        cells.extend([tuned.untuned, tuned.tuned].map(number));
        cells
    };
    let header =
        ["method", "episodes", "keys searched", "best trial", "metric", "untuned", "tuned"];
    let mut text = format!("\n{}\n", table(header, tuning.methods.iter().map(row)));
    text +=
        "Means over three tuning seeds. They chose the settings, so report a new run instead.\n";
    for TunedMethod { method, settings, failed_trials, limits_held, .. } in &tuning.methods {
        let changes = toml_lines(settings).trim_end().replace('\n', ", ");
        let changes = if changes.is_empty() { "the file's own settings" } else { &changes };
        text += &format!("{method}: {changes}\n");
        if *failed_trials > 0 {
            text += &format!("{method}: {failed_trials} of its trials failed.\n");
        }
        if !limits_held {
            text += &format!("{method}: no trial held its limits, and this one came closest.\n");
        }
    }
    if BTreeSet::from_iter(tuning.methods.iter().map(|tuned| tuned.episodes)).len() > 1 {
        text += "The methods' budgets differ. For an equal comparison, give them the same `episodes`.\n";
    }
    format!("{text}To train the tuned methods: brink train {file}\n")
}
