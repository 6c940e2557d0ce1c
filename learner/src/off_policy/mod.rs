//! Learning from replay. MADDPG and MATD3 are one algorithm with choices; IQL shares their
//! sampling, target networks and loop.

mod batch;
mod ddpg;
mod dqn;
mod heads;
mod rows;
#[cfg(test)]
mod tests;
mod tracked;

use brink_common::{Halt, Shapes, Stop, Trajectory, seeding};
use brink_nn::{Array, Backend, Part, Weights};
use brink_rl::method::{Learning, OffPolicy, Schedule, Values};
use brink_rl::tensors::ReadError;
use brink_rl::{Job, PolicyLayout};

use crate::trainer::{Saved, Trainer};
use batch::Moment;
use rows::ReplayRows;
use tracked::Tracked;

pub(crate) struct Replayer<B: Backend> {
    backend: B,
    seed: u64,
    shapes: Shapes,
    layout: PolicyLayout,
    method: OffPolicy,
    schedule: Schedule,
    replay: ReplayRows<B>,
    /// IQL's are its Q-networks.
    actors: Tracked<B>,
    critics: Vec<Tracked<B>>,
    /// The steps of the updates that begin in the warm-up, during which an actor waits.
    warmup_steps: u64,
    steps: u64,
}

const CRITICS: [&str; 2] = ["critic", "twin"];

pub(crate) fn untrained(job: &Job, learning: &Learning) -> Saved {
    let (keys, rng) = (&learning.networks, &mut seeding::initialisation(job.spec.seed));
    let (layout, (critic, critics)) = (job.policy_layout(learning), job.critic_layout(learning));
    let actors = ("actor", &layout.architecture, layout.networks, keys.actor_head_gain);
    let critics = CRITICS[..critics].iter().map(|&name| (name, &critic, 1, keys.critic_head_gain));
    let mut saved = Saved::default();
    for (name, architecture, networks, gain) in [actors].into_iter().chain(critics) {
        let weights = saved.initialise(name, (architecture, networks), (gain, 0.0), rng);
        saved.tensors.insert_weights(&tracked::target_of(name), &weights);
    }
    saved
}

impl<B: Backend> Replayer<B> {
    pub fn load(
        backend: B,
        job: &Job,
        (learning, method): (&Learning, &OffPolicy),
        saved: &Saved,
    ) -> Result<Self, ReadError> {
        let (Learning { schedule, networks: keys, .. }, layout) =
            (learning, job.policy_layout(learning));
        let (critic, critics) = job.critic_layout(learning);
        let load = |name, stack, rate| Tracked::load(&backend, saved, name, stack, keys.adam(rate));
        let critics = CRITICS[..critics]
            .iter()
            .map(|name| load(name, (&critic, 1), keys.critic_learning_rate));
        let warmup_updates =
            method.warmup_episodes(schedule).div_ceil(schedule.episodes_per_update);
        let mut replay = ReplayRows::new(&backend, job, &layout);
        if !B::UPLOADS_ARE_FREE {
            replay.keep_on_device(method.keys.replay_episodes.min(schedule.episodes));
        }
        Ok(Self {
            actors: load(
                "actor",
                (&layout.architecture, layout.networks),
                keys.actor_learning_rate,
            )?,
            critics: critics.collect::<Result<_, _>>()?,
            backend: backend.clone(),
            seed: job.spec.seed,
            shapes: job.shapes.clone(),
            layout: layout.clone(),
            method: method.clone(),
            schedule: schedule.clone(),
            replay,
            warmup_steps: warmup_updates * method.keys.steps_per_update,
            steps: saved.steps,
        })
    }
}

/// For the loss Σ shares·(Q − y)²: its gradient by Q, and `[1, 2]` of the loss and the mean Q.
fn regress<B: Backend>(
    values: Array<B>,
    targets: &Array<B>,
    shares: &Array<B>,
) -> (Array<B>, Array<B>) {
    let errors = values.clone() - targets;
    let weighted = errors.clone() * shares;
    let figures = Array::side_by_side([&(errors * &weighted).sum(), &(values * shares).sum()]);
    (weighted * 2.0, figures)
}

impl<B: Backend> Trainer for Replayer<B> {
    fn statistics(&self) -> &'static [&'static str] {
        &["td_loss", "q_value"]
    }

    fn update(&mut self, index: u64, paths: &[Trajectory], stop: &Stop) -> Result<Vec<f64>, Halt> {
        let OffPolicy { keys, values } = self.method.clone();
        let rng = &mut seeding::update(self.seed, index);
        self.replay.catch_up(paths, self.schedule.episodes_after(index + 1));
        let mut totals = self.backend.upload(vec![0.0; 2], 2);
        for _ in 0..keys.steps_per_update {
            if stop.is_overdue() {
                return Err(Halt::Stopped);
            }
            self.steps += 1;
            let moments = Moment::draw(paths, self.shapes.slots, keys.batch_slots, rng);
            let figures = match &values {
                Values::Central(ddpg, td3) => self.ddpg_step(&moments, ddpg, td3.as_ref(), rng),
                Values::Own(dqn) => self.dqn_step(&moments, dqn),
            };
            totals = totals + &figures;
        }
        let mean = |total| f64::from(total) / keys.steps_per_update as f64;
        Ok(totals.download().into_iter().map(mean).collect())
    }

    fn actor(&self) -> Weights {
        self.actors.online.download(Part::Parameters)
    }

    fn save(&self) -> Saved {
        let mut saved = Saved { steps: self.steps, ..Saved::default() };
        self.actors.save("actor", &mut saved);
        self.critics.iter().zip(CRITICS).for_each(|(critic, name)| critic.save(name, &mut saved));
        saved
    }
}
