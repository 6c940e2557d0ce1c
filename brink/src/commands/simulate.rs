use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::Context;
use brink_actor::{LocalRollouts, Player};
use brink_common::file::Draft;
use brink_common::method::ALGORITHMS;
use brink_common::{Assignment, BadInput, Job, Policy, Purpose, RunSpec, Stop, mean_rows};
use brink_report::statistics::Estimate;
use brink_sim::keys::suggestion;
use brink_sim::{Catalog, TraceRecord};

use crate::input::{Threads, read_draft};
use crate::output::{Output, counted, table};

const DEFAULT_SEED: u64 = 37;

#[derive(clap::Args)]
pub struct Simulate {
    /// A kind of scenario, or an experiment file [default: the trained policy's own, else noma]
    #[arg(long, value_name = "noma|ucmec|FILE")]
    scenario: Option<String>,
    /// A fixed policy, such as master or random, or a trained policy's file
    #[arg(long, value_name = "NAME|POLICY_FILE")]
    policy: String,
    /// Override a key of the scenario
    #[arg(long = "set", value_name = "scenario.KEY=VALUE")]
    settings: Vec<String>,
    /// Episodes to play [default: as many as the policy or file is evaluated on, else 200]
    #[arg(long, value_name = "N")]
    episodes: Option<u64>,
    /// Plays the episodes that runs of this seed are evaluated on [default: the policy's, else 37]
    #[arg(long, value_name = "S")]
    seed: Option<u64>,
    /// Write every slot to this file, as JSON Lines
    #[arg(long, value_name = "FILE")]
    trace: Option<PathBuf>,
    /// Draw the first episode's map and timeline
    #[arg(long, value_name = "FILE.svg")]
    picture: Option<PathBuf>,
    #[command(flatten)]
    threads: Threads,
}

impl Simulate {
    pub fn run(self, catalog: &Catalog, output: Output) -> anyhow::Result<ExitCode> {
        let (policy, trained) = self.read_policy(catalog)?.unzip();
        let job = Arc::new(self.job(catalog, trained.as_ref())?);
        if let Some(policy) = &policy {
            let misfit =
                |why| BadInput(format!("{} does not fit the scenario: {why}", self.policy));
            policy.layout.check_fit(&job.shapes).map_err(misfit)?;
        }
        let (purpose, policy) = (Purpose::Evaluation, policy.map(Arc::new));
        let episodes = 0..job.evaluation.episodes;
        let assignment = Assignment { job: job.clone(), purpose, episodes, policy: policy.clone() };
        if let Some(path) = &self.picture {
            super::picture::draw(&assignment, path)?;
        }
        let figures = match &self.trace {
            Some(path) => trace(&assignment, path)?,
            None => {
                self.threads.start()?;
                let (who, what) = ((&job, policy.as_ref()), (purpose, job.evaluation.episodes));
                brink_learner::evaluate(&LocalRollouts, who, what, &Stop::default(), drop)?
            }
        };

        let names = job.kind.figures;
        let means = names.iter().zip(mean_rows(figures.chunks(names.len())));
        let json: TraceRecord = means.map(|(name, mean)| (name.to_string(), mean.into())).collect();
        output.print(&json, || {
            let row = |(column, name): (usize, &&str)| {
                let samples: Vec<_> =
                    figures[column..].iter().step_by(names.len()).copied().collect();
                vec![name.to_string(), Estimate::of(&samples).to_string()]
            };
            let episodes = counted(job.evaluation.episodes as usize, "episode");
            let heading = format!("mean ± 95% interval over {episodes}, seed {}", job.spec.seed);
            table(["figure", &heading], names.iter().enumerate().map(row))
        })?;
        Ok(ExitCode::SUCCESS)
    }

    /// `None` for a fixed policy.
    fn read_policy(&self, catalog: &Catalog) -> Result<Option<(Policy, RunSpec)>, BadInput> {
        let name = &self.policy;
        let fixed: Vec<_> =
            catalog.kinds().iter().flat_map(|kind| kind.fixed_policies).copied().collect();
        if fixed.iter().any(|fixed| fixed.eq_ignore_ascii_case(name)) {
            return Ok(None);
        }
        if !Path::new(name).is_file() {
            let advice = match ALGORITHMS.iter().any(|algorithm| algorithm.name == name) {
                true => "train it, then give the file in the `policy` column of results.csv".into(),
                false if name.contains(['/', '.']) => "check the path".into(),
                false => suggestion(name, &fixed),
            };
            return Err(BadInput(format!(
                "{name:?} is neither a fixed policy nor a file; {advice}"
            )));
        }
        let bytes =
            std::fs::read(name).map_err(|why| BadInput(format!("cannot read {name}: {why}")))?;
        Policy::from_file_bytes(&bytes).map(Some).map_err(|why| BadInput(format!("{name} {why}")))
    }

    fn job(&self, catalog: &Catalog, trained: Option<&RunSpec>) -> Result<Job, BadInput> {
        let mut more = Vec::new();
        let own = trained.and_then(|run| run.settings.get("evaluation.episodes").cloned());
        let episodes = self.episodes.map(Into::into).or(own);
        more.extend(episodes.map(|count| ("evaluation.episodes", count, "--episodes")));
        let mut draft = match (&self.scenario, trained) {
            (Some(kind), _)
                if catalog.find(kind).is_ok()
                    || !Path::new(kind).exists() && !kind.contains(['/', '.']) =>
            {
                more.push(("scenario.kind", kind.as_str().into(), "--scenario"));
                Draft::from_scenario(&Default::default(), "--scenario")
            }
            (Some(file), _) => read_draft(Path::new(file))?,
            (None, Some(trained)) => Draft::from_scenario(&trained.settings, &self.policy),
            (None, None) => Draft::from_scenario(&Default::default(), "the default scenario"),
        };
        for setting in &self.settings {
            if !setting.starts_with("scenario.") {
                return Err(BadInput(format!("--set {setting:?}: write scenario.KEY=VALUE")));
            }
            draft.set(setting)?;
        }
        let algorithm =
            trained.and_then(|run| run.text("method.algorithm")).unwrap_or(&self.policy);
        more.push(("method.algorithm", algorithm.into(), "--policy"));
        // Nothing is trained here, so the limits on an update's size should not bind.
        for (key, least) in [("method.episodes", 1.into()), ("method.critic_hidden", [1].into())] {
            if trained.is_some_and(|run| run.settings.contains_key(key)) {
                more.push((key, least, "--policy"));
            }
        }
        draft.job(catalog, &more, self.seed.or(trained.map(|run| run.seed)).unwrap_or(DEFAULT_SEED))
    }
}

/// Plays the episodes in order and returns their figures.
fn trace(assignment: &Assignment, path: &Path) -> anyhow::Result<Vec<f64>> {
    #[derive(serde::Serialize)]
    struct Line {
        episode: u64,
        slot: usize,
        #[serde(flatten)]
        record: TraceRecord,
    }
    let cannot_write = || format!("cannot write {}", path.display());
    let file = File::create(path).map_err(|why| BadInput(format!("{}: {why}", cannot_write())))?;
    let (mut file, mut player, mut figures) =
        (BufWriter::new(file), Player::new(assignment), vec![]);
    for episode in assignment.episodes.clone() {
        let mut written = Ok(());
        let mut write = |slot, record| {
            if written.is_ok() {
                let line = serde_json::to_writer(&mut file, &Line { episode, slot, record });
                written = line.map_err(std::io::Error::from).and_then(|()| writeln!(file));
            }
        };
        let played = player.play(episode, Some(&mut write));
        written.with_context(cannot_write)?;
        played.check(&assignment.job, assignment.purpose).map_err(anyhow::Error::msg)?;
        figures.extend(played.figures);
    }
    file.flush().with_context(cannot_write)?;
    Ok(figures)
}
