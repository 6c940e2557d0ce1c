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

/// Notes when its episodes were last delivered, which is when learning begins.
#[derive(Clone)]
struct Watched(Arc<Mutex<Instant>>);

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
        *delivered.lock().expect("nothing panics") = Instant::now();
        episodes
    }
}

/// Leaves out the first, which allocates memory and loads a GPU's kernels.
fn median(mut seconds: Vec<f64>) -> anyhow::Result<f64> {
    anyhow::ensure!(seconds.len() > 1, "the run needs at least two updates");
    let later = &mut seconds[1..];
    Ok(*later.select_nth_unstable_by(later.len() / 2, f64::total_cmp).1)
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
    let rollouts = Watched(Arc::new(Mutex::new(Instant::now())));
    let (mut whole, mut learning) = (Vec::new(), Vec::new());
    while !training.is_done() {
        let start = Instant::now();
        // It ends by downloading the weights, so a GPU has finished too.
        rayon::scope(|_| training.advance(&rollouts, &Stop::default()))?;
        whole.push(start.elapsed().as_secs_f64());
        learning.push(rollouts.0.lock().expect("nothing panics").elapsed().as_secs_f64());
    }
    let (whole, learning) = (median(whole)?, median(learning)?);
    println!("{}", serde_json::json!({ "whole_s": whole, "learning_s": learning }));
    Ok(())
}
