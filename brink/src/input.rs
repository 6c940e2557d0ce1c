//! Flags and files that several commands take.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Duration;

use brink_common::{BadInput, Settings};
use brink_experiment::file::{Draft, MAX_FILE_BYTES};
use brink_experiment::{Catalog, PYTHON_KIND, PolicyFile, Submission, shown_notes};
use brink_store::Choices;
use clap::Args;

use crate::output::say;
use crate::{Program, Scenarios};

#[derive(Args)]
pub struct ExperimentFile {
    /// An experiment file; `brink init` prints one
    pub file: PathBuf,
    /// Override a key, such as method.episodes=100, scenario.devices=60 or "seeds=[1,2]"
    #[arg(long = "set", value_name = "KEY=VALUE")]
    pub settings: Vec<String>,
}

impl ExperimentFile {
    pub fn draft(&self) -> Result<Draft, BadInput> {
        let mut draft = read_draft(&self.file)?;
        self.settings.iter().try_for_each(|setting| draft.set(setting))?;
        Ok(draft)
    }
}

/// Resolves a draft, and prints its scenario's notes.
pub fn resolve(draft: &Draft, catalog: &Catalog) -> Result<Submission, BadInput> {
    draft.submission(catalog).inspect(|submission| print_notes(submission.experiment.notes.iter()))
}

/// What to do with stored runs that another build or other settings made.
#[derive(Args)]
pub struct ChoiceFlags {
    /// Train this method again where another build or other settings made its runs; others are kept
    #[arg(long, value_name = "METHOD")]
    rerun: Vec<String>,
    /// Keep runs that another build made, and give unset keys the values that the stored runs have
    #[arg(long)]
    keep: bool,
}

impl From<ChoiceFlags> for Choices {
    fn from(ChoiceFlags { rerun, keep }: ChoiceFlags) -> Self {
        Self { rerun, keep, advice: None }
    }
}

/// Prints a scenario's notes on standard error.
pub fn print_notes<'a>(notes: impl ExactSizeIterator<Item = &'a String>) {
    shown_notes(notes).iter().for_each(|note| say!("note: {note}"));
}

#[derive(Args)]
pub struct ScenarioFlags {
    /// A kind of scenario, or an experiment file [default: the trained policy's own, else noma]
    #[arg(long, value_name = "noma|ucmec|FILE")]
    scenario: Option<String>,
    /// Override a key of the scenario
    #[arg(long = "set", value_name = "scenario.KEY=VALUE")]
    settings: Vec<String>,
    /// Import this environment in Python, and give it the scenario's keys
    #[arg(long, value_name = "MODULE:NAME", conflicts_with = "scenario")]
    env: Option<String>,
}

impl ScenarioFlags {
    pub fn is_empty(&self) -> bool {
        self.scenario.is_none() && self.settings.is_empty() && self.env.is_none()
    }

    /// Returns the scenario, and what it is played with.
    pub fn load<'a>(
        &self,
        program: Program<'a>,
        trained: Option<&PolicyFile>,
    ) -> anyhow::Result<(Draft, Scenarios<'a>)> {
        let draft = self.draft(program.catalog, trained)?;
        let scenarios = match trained.filter(|_| self.scenario.is_none()) {
            Some(file) => {
                program.for_stored(&draft.first_scenario(), self.env.as_deref(), &file.name)?
            }
            None => program.for_file(&draft)?,
        };
        Ok((draft, scenarios))
    }

    fn draft(&self, catalog: &Catalog, trained: Option<&PolicyFile>) -> Result<Draft, BadInput> {
        let mut draft = match (&self.scenario, trained) {
            (Some(kind), _)
                if catalog.find(kind).is_ok()
                    || !Path::new(kind).exists() && !kind.contains(['/', '.']) =>
            {
                let settings = [("scenario.kind".to_string(), kind.as_str().into())];
                Draft::from_scenario(&settings.into(), "--scenario")
            }
            (Some(file), _) => read_draft(Path::new(file))?,
            (None, Some(trained)) => trained.draft(),
            (None, None) => match &self.env {
                Some(env) => {
                    let keys = [("scenario.kind", PYTHON_KIND), ("scenario.env", env)];
                    let settings = keys.map(|(key, text)| (key.to_string(), text.into()));
                    Draft::from_scenario(&settings.into(), "--env")
                }
                None => Draft::from_scenario(&Settings::new(), "the default scenario"),
            },
        };
        for setting in &self.settings {
            if !setting.starts_with("scenario.") {
                return Err(BadInput(format!("--set {setting:?}: write scenario.KEY=VALUE")));
            }
            draft.set(setting)?;
        }
        Ok(draft)
    }
}

/// Refuses to write over the policy that is being read, or over another.
pub fn check_target(flag: &str, target: &Path, policy: &Path) -> Result<(), BadInput> {
    let Ok(existing) = target.canonicalize() else { return Ok(()) };
    let is_policy = policy.canonicalize().is_ok_and(|policy| policy == existing)
        || existing.extension().is_some_and(|extension| extension == "safetensors");
    match is_policy {
        true => Err(BadInput(format!("{flag} {} would overwrite a policy", target.display()))),
        false => Ok(()),
    }
}

pub fn read_draft(path: &Path) -> Result<Draft, BadInput> {
    let name = path.display().to_string();
    let mut text = String::new();
    std::fs::File::open(path)
        .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_string(&mut text))
        .map_err(|error| BadInput(format!("cannot read {name}: {error}")))?;
    if text.len() as u64 > MAX_FILE_BYTES {
        return Err(BadInput(format!("{name} is over the limit of {MAX_FILE_BYTES} bytes")));
    }
    Draft::parse(&text, &name, &path.file_stem().unwrap_or_default().to_string_lossy())
}

#[derive(Args)]
pub struct Threads {
    /// Threads to compute on; they change no result [default: the CPUs this process may use]
    #[arg(long, env = "BRINK_THREADS", value_name = "N", value_parser = clap::value_parser!(u16).range(1..=4096))]
    threads: Option<u16>,
}

impl Threads {
    /// Starts the process's `rayon` pool and returns its size.
    pub fn start(&self) -> anyhow::Result<usize> {
        let count = self.threads.map_or(0, usize::from);
        rayon::ThreadPoolBuilder::new().num_threads(count).build_global()?;
        Ok(rayon::current_num_threads())
    }
}

/// How a process trains, none of which changes a result on the native back end.
#[derive(Args)]
pub struct ComputeFlags {
    #[command(flatten)]
    pub threads: Threads,
    /// Where updates are computed: cpu, or in a build with torch, torch-cpu, cuda[:N] or cuda-tf32[:N]
    #[arg(long, env = "BRINK_DEVICE", default_value = "cpu")]
    pub device: brink_learner::Device,
    /// Time between a run's checkpoints
    #[arg(long, env = "BRINK_CHECKPOINT_EVERY", value_name = "SECONDS", default_value = "30", value_parser = seconds)]
    pub checkpoint_every: Duration,
}

pub fn seconds(text: &str) -> Result<Duration, String> {
    let parsed = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    parsed.ok_or_else(|| "give a number of seconds, such as 30 or 0.5".to_string())
}
