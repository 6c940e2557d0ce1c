//! Times the updates of an experiment's first learned run, and prints the medians as JSON:
//! `cargo bench --bench update -- FILE DEVICE [KEY=VALUE]...`

use std::sync::{Arc, Mutex};
use std::time::Instant;

use anyhow::{Context, anyhow};
use brink_actor::LocalRollouts;
use brink_common::file::Draft;
use brink_common::{Assignment, Delivery, Episode, Halt, Job, Rollouts, Stop};
use brink_learner::{Device, Training};
use brink_sim::Catalog;
use cpu_time::ProcessTime;

#[derive(Clone, Copy)]
struct Moment(Instant, ProcessTime);

impl Moment {
    fn now() -> Self {
        Self(Instant::now(), ProcessTime::now())
    }

    /// Wall-clock and CPU seconds.
    fn elapsed(self) -> [f64; 2] {
        [self.0.elapsed(), self.1.elapsed()].map(|time| time.as_secs_f64())
    }
}

/// Notes when its episodes were last delivered, which is when learning begins.
#[derive(Clone)]
struct Watched(Arc<Mutex<Moment>>);

impl Rollouts for Watched {
    fn order(&self, assignment: Assignment) -> Box<dyn Delivery> {
        Box::new(Order(self.clone(), LocalRollouts.order(assignment)))
    }
}

struct Order(Watched, Box<dyn Delivery>);

impl Delivery for Order {
    fn collect(self: Box<Self>, stop: &Stop) -> Result<Vec<Episode>, Halt> {
        let Self(Watched(delivered), delivery) = *self;
        let episodes = delivery.collect(stop);
        *delivered.lock().expect("nothing panics") = Moment::now();
        episodes
    }
}

/// Leaves out the first, which allocates memory and loads a GPU's kernels.
fn medians(times: &[[f64; 2]]) -> serde_json::Value {
    let [wall_s, cpu_s] = [0, 1].map(|clock| {
        let mut later: Vec<_> = times[1..].iter().map(|time| time[clock]).collect();
        *later.select_nth_unstable_by((times.len() - 1) / 2, f64::total_cmp).1
    });
    serde_json::json!({ "wall_s": wall_s, "cpu_s": cpu_s })
}

fn main() -> anyhow::Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).filter(|word| word != "--bench").collect();
    let [file, device, settings @ ..] = &arguments[..] else {
        anyhow::bail!("give FILE DEVICE [KEY=VALUE]...");
    };
    let (device, catalog) =
        (device.parse::<Device>().map_err(|why| anyhow!(why))?, Catalog::default());
    let mut draft = Draft::parse(&std::fs::read_to_string(file)?, file, "timed")?;
    settings.iter().try_for_each(|setting| draft.set(setting))?;
    draft.set("evaluation.periodic_episodes=0")?;
    let experiment = draft.resolve(&catalog)?;
    let mut jobs = experiment.rows().flat_map(|row| Job::new(&catalog, &row.spec()));
    let job = Arc::new(jobs.find(|job| job.learning().is_some()).context("no method learns")?);

    let mut training = Training::new(&job, job.learning().expect("it learns"), device);
    let rollouts = Watched(Arc::new(Mutex::new(Moment::now())));
    let (mut whole, mut learning) = (Vec::new(), Vec::new());
    while !training.is_done() {
        let start = Moment::now();
        // It ends by downloading the weights, so a GPU has finished too.
        rayon::scope(|_| training.advance(&rollouts, &Stop::default()))?;
        whole.push(start.elapsed());
        learning.push(rollouts.0.lock().expect("nothing panics").elapsed());
    }
    anyhow::ensure!(whole.len() > 1, "the run needs at least two updates");
    println!("{}", serde_json::json!({ "whole": medians(&whole), "learning": medians(&learning) }));
    Ok(())
}
