//! `brink simulate`, which plays a fixed or trained policy and prints its metrics.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::Context;
use brink_actor::Player;
use brink_common::keys::suggestion;
use brink_common::{BadInput, Purpose, Stop, TraceRecord, counted, mean_rows};
use brink_experiment::file::Draft;
use brink_experiment::{Catalog, PolicyFile};
use brink_report::statistics::Estimate;
use brink_rl::{Assignment, Job};

use crate::Program;
use crate::input::{ScenarioFlags, Threads, check_target, print_notes};
use crate::output::{Output, table};

const DEFAULT_SEED: u64 = 37;

#[derive(clap::Args)]
pub struct Simulate {
    /// A fixed policy, such as master or random, or a trained policy's file
    #[arg(long, value_name = "NAME|POLICY_FILE")]
    policy: String,
    #[command(flatten)]
    scenario: ScenarioFlags,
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
    pub fn run(self, program: Program<'_>, output: Output) -> anyhow::Result<ExitCode> {
        let trained = self.read_policy(program.catalog)?;
        if let Some(trace) = &self.trace {
            check_target("--trace", trace, Path::new(&self.policy))?;
        }
        let (draft, scenarios) = self.scenario.load(program, trained.as_ref())?;
        let catalog = scenarios.catalog();
        let job = Arc::new(match &trained {
            Some(file) => file.job(catalog, &draft, self.episodes, self.seed)?,
            None => self.fixed_job(catalog, &draft)?,
        });
        if self.trace.is_some() && job.scenario.batching().is_some() {
            return Err(BadInput("--trace needs an environment that is not a batch".into()).into());
        }
        trained.iter().try_for_each(|file| file.check_held_out(&job))?;
        print_notes(job.scenario.notes().iter());
        let purpose = Purpose::Evaluation;
        let policy = trained.map(|file| Arc::new(file.into_policy_for(&job)));
        let episodes = 0..job.evaluation.episodes;
        let assignment = Assignment { job: job.clone(), purpose, episodes, policy: policy.clone() };
        if let Some(path) = &self.picture {
            super::picture::draw(&assignment, path)?;
        }
        let metrics = match &self.trace {
            Some(path) => play_with_trace(&assignment, path)?,
            None => {
                self.threads.start()?;
                brink_learner::evaluate(
                    scenarios.rollouts(),
                    &job,
                    policy.as_ref(),
                    purpose,
                    job.evaluation.episodes,
                    &Stop::default(),
                    drop,
                )?
                .metrics
            }
        };

        let names = job.kind.figures;
        let means = names.iter().zip(mean_rows(metrics.chunks(names.len())));
        let json: TraceRecord = means.map(|(name, mean)| (name.to_string(), mean.into())).collect();
        output.print(&json, || {
            let row = |(column, name): (usize, &&str)| {
                let samples: Vec<_> =
                    metrics[column..].iter().step_by(names.len()).copied().collect();
                vec![name.to_string(), Estimate::of(&samples).to_string()]
            };
            let episodes = counted(job.evaluation.episodes as usize, "episode");
            let heading = format!("mean ± 95% interval over {episodes}, seed {}", job.spec.seed);
            table(["figure", &heading], names.iter().enumerate().map(row))
        })?;
        Ok(ExitCode::SUCCESS)
    }

    /// Returns `None` for a fixed policy.
    fn read_policy(&self, catalog: &Catalog) -> Result<Option<PolicyFile>, BadInput> {
        let is_fixed =
            fixed_policies(catalog).iter().any(|it| it.eq_ignore_ascii_case(&self.policy));
        let path = Path::new(&self.policy);
        (!is_fixed && path.is_file()).then(|| PolicyFile::read(path)).transpose()
    }

    fn fixed_job(&self, catalog: &Catalog, draft: &Draft) -> Result<Job, BadInput> {
        let name = &self.policy;
        let fixed = fixed_policies(catalog);
        if !fixed.iter().any(|fixed| fixed.eq_ignore_ascii_case(name)) {
            let advice = match catalog.algorithm(name).is_some() {
                true => "train it, then give the file in the `policy` column of results.csv".into(),
                false if name.contains(['/', '.']) => "check the path".into(),
                false => suggestion(name, &fixed),
            };
            return Err(BadInput(format!(
                "{name:?} is neither a fixed policy nor a file; {advice}"
            )));
        }
        let mut extra_settings =
            vec![("method.algorithm", self.policy.as_str().into(), "--policy")];
        extra_settings
            .extend(self.episodes.map(|count| ("evaluation.episodes", count.into(), "--episodes")));
        draft.job(catalog, &extra_settings, self.seed.unwrap_or(DEFAULT_SEED))
    }
}

fn fixed_policies(catalog: &Catalog) -> Vec<&'static str> {
    catalog.kinds().iter().flat_map(|kind| kind.fixed_policies).copied().collect()
}

/// Plays the episodes in order, writes each slot to `path`, and returns the episodes' metrics.
fn play_with_trace(assignment: &Assignment, path: &Path) -> anyhow::Result<Vec<f64>> {
    #[derive(serde::Serialize)]
    struct TraceLine {
        episode: u64,
        slot: usize,
        #[serde(flatten)]
        record: TraceRecord,
    }
    let cannot_write = || format!("cannot write {}", path.display());
    let file = File::create(path).map_err(|why| BadInput(format!("{}: {why}", cannot_write())))?;
    let mut file = BufWriter::new(file);
    let mut player = Player::new(assignment);
    let mut metrics = Vec::new();
    for episode in assignment.episodes.clone() {
        let mut written = Ok(());
        let mut write = |slot, record| {
            if written.is_ok() {
                let line = serde_json::to_writer(&mut file, &TraceLine { episode, slot, record });
                written = line.map_err(std::io::Error::from).and_then(|()| writeln!(file));
            }
        };
        let played = player.play(episode, Some(&mut write));
        written.with_context(cannot_write)?;
        assignment.job.check_episode(&played, assignment.purpose).map_err(anyhow::Error::msg)?;
        metrics.extend(played.metrics);
    }
    file.flush().with_context(cannot_write)?;
    Ok(metrics)
}
