//! Times the updates of an experiment's first learned run, and prints the medians as JSON:
//! `cargo bench --bench update -- FILE DEVICE [KEY=VALUE]...`

use std::sync::{Arc, Barrier, Mutex};
use std::time::Instant;

use anyhow::Context;
use brink_actor::{BackgroundRollouts, LocalRollouts};
use brink_common::{Episode, Halt, Stop};
use brink_experiment::Catalog;
use brink_experiment::file::Draft;
use brink_learner::{Device, Training};
use brink_rl::{Assignment, Delivery, Job, Rollouts};
use clap::Parser;
use cpu_time::ProcessTime;
use serde::Serialize;

#[derive(Parser)]
struct Arguments {
    file: String,
    device: Device,
    /// Each overrides a key, as KEY=VALUE
    settings: Vec<String>,
    /// Stop after about this long, not counting the first update
    #[arg(long, default_value_t = f64::INFINITY)]
    seconds: f64,
    /// Copies of the run that train side by side, at most one a thread
    #[arg(long, default_value_t = 1)]
    runs: usize,
    /// `cargo bench` passes this
    #[arg(long, hide = true)]
    bench: bool,
}

#[derive(Clone, Copy)]
struct Moment(Instant, ProcessTime);

/// The CPU time is the whole process's.
#[derive(Clone, Copy, Serialize)]
struct Elapsed {
    wall_s: f64,
    cpu_s: f64,
}

impl Moment {
    fn now() -> Self {
        Self(Instant::now(), ProcessTime::now())
    }

    fn elapsed(self) -> Elapsed {
        Elapsed { wall_s: self.0.elapsed().as_secs_f64(), cpu_s: self.1.elapsed().as_secs_f64() }
    }
}

/// Plays as `brink train` does on the device, and notes when its episodes were last delivered,
/// which is when learning begins.
#[derive(Clone)]
struct Watched {
    device: Device,
    delivered: Arc<Mutex<Moment>>,
}

impl Rollouts for Watched {
    fn order(&self, assignment: Assignment) -> Box<dyn Delivery> {
        let delivery = match self.device == Device::Cpu {
            true => LocalRollouts.order(assignment),
            false => BackgroundRollouts.order(assignment),
        };
        Box::new(Order(self.clone(), delivery))
    }
}

struct Order(Watched, Box<dyn Delivery>);

impl Delivery for Order {
    fn collect(self: Box<Self>, stop: &Stop) -> Result<Vec<Episode>, Halt> {
        let Self(watched, delivery) = *self;
        let episodes = delivery.collect(stop);
        *watched.delivered.lock().expect("nothing panics") = Moment::now();
        episodes
    }
}

struct Update {
    whole: Elapsed,
    learning: Elapsed,
}

/// Leaves out the first update, which allocates memory and loads a GPU's kernels.
fn time_run(job: &Arc<Job>, arguments: &Arguments, warm: &Barrier) -> Result<Vec<Update>, Halt> {
    let device = arguments.device;
    let mut training = Training::new(job, job.learning().expect("it learns"), device);
    let rollouts = Watched { device, delivered: Arc::new(Mutex::new(Moment::now())) };
    let first = training.advance(&rollouts, &Stop::default());
    warm.wait();
    first?;
    let began = Instant::now();
    let mut updates = Vec::new();
    while !training.is_done() && began.elapsed().as_secs_f64() < arguments.seconds {
        let start = Moment::now();
        // It ends by downloading the weights, so a GPU has finished too.
        training.advance(&rollouts, &Stop::default())?;
        let learning = rollouts.delivered.lock().expect("nothing panics").elapsed();
        updates.push(Update { whole: start.elapsed(), learning });
    }
    Ok(updates)
}

fn medians(times: impl Iterator<Item = Elapsed> + Clone) -> Elapsed {
    let median = |clock: fn(Elapsed) -> f64| {
        let mut seconds: Vec<_> = times.clone().map(clock).collect();
        let middle = seconds.len() / 2;
        *seconds.select_nth_unstable_by(middle, f64::total_cmp).1
    };
    Elapsed { wall_s: median(|time| time.wall_s), cpu_s: median(|time| time.cpu_s) }
}

fn main() -> anyhow::Result<()> {
    let arguments = Arguments::parse();
    let Arguments { file, settings, runs, .. } = &arguments;
    let catalog = Catalog::default();
    let mut draft = Draft::parse(&std::fs::read_to_string(file)?, file, "timed")?;
    settings.iter().try_for_each(|setting| draft.set(setting))?;
    draft.set("evaluation.periodic_episodes=0")?;
    let experiment = draft.resolve(&catalog)?;
    let mut jobs = experiment.rows().flat_map(|row| catalog.job(&row.spec()));
    let job = Arc::new(jobs.find(|job| job.learning().is_some()).context("no method learns")?);
    anyhow::ensure!(*runs <= rayon::current_num_threads(), "there are more runs than threads");

    // As in `brink train`, each run has a thread, and the other threads help.
    let warm = Barrier::new(*runs);
    let timed = rayon::broadcast(|thread| {
        (thread.index() < *runs).then(|| time_run(&job, &arguments, &warm))
    });
    let timed: Vec<_> = timed.into_iter().flatten().collect::<Result<_, _>>()?;
    let updates: Vec<_> = timed.into_iter().flatten().collect();
    anyhow::ensure!(!updates.is_empty(), "the run needs at least two updates");
    let summary = serde_json::json!({
        "updates": updates.len() / runs,
        "whole": medians(updates.iter().map(|update| update.whole)),
        "learning": medians(updates.iter().map(|update| update.learning)),
    });
    println!("{summary}");
    Ok(())
}
