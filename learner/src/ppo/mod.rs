//! PPO. MAPPO, MR-MAPPO and IPPO differ only in what the critic sees, whether agents share
//! networks, and whether a master's actions are cloned.

mod actor;
mod critic;
mod decisions;
mod heads;
mod minibatches;
#[cfg(test)]
#[cfg(feature = "torch")]
mod parity;
mod siblings;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use brink_common::{Halt, Stop, Trajectory, seeding};
use brink_nn::{Backend, Ensemble, Part, Weights};
use brink_rl::method::{Learning, NetworkKeys, PpoKeys};
use brink_rl::tensors::ReadError;
use brink_rl::{Job, PolicyLayout};

use crate::trainer::{Saved, Trainer};
use actor::{ActorBatch, ActorLoss};
use critic::{CriticBatch, Streams};
use minibatches::{Descent, Plan};

pub(crate) struct Ppo<B: Backend> {
    backend: B,
    job: Arc<Job>,
    networks: NetworkKeys,
    keys: PpoKeys,
    cloning_weight: f32,
    layout: PolicyLayout,
    actors: Ensemble<B>,
    critics: Ensemble<B>,
    steps: u64,
    /// Of the whole run.
    updates: u64,
}

pub(crate) fn untrained(job: &Job, learning: &Learning, ppo: &PpoKeys) -> Saved {
    let (keys, mut rng) = (&learning.networks, seeding::initialisation(job.spec.seed));
    let (layout, (critic, critics)) = (job.policy_layout(learning), job.critic_layout(learning));
    let mut saved = Saved::default();
    for (name, architecture, networks, gain) in [
        ("actor", &layout.architecture, layout.networks, keys.actor_head_gain),
        ("critic", &critic, critics, keys.critic_head_gain),
    ] {
        saved.initialise(name, (architecture, networks), (gain, ppo.initial_log_std), &mut rng);
    }
    saved
}

impl<B: Backend> Ppo<B> {
    pub fn load(
        backend: B,
        job: &Arc<Job>,
        (learning, keys): (&Learning, &PpoKeys),
        saved: &Saved,
    ) -> Result<Self, ReadError> {
        let (layout, (critic, critics)) =
            (job.policy_layout(learning), job.critic_layout(learning));
        let actors = saved.snapshot("actor", &layout.architecture, layout.networks)?;
        Ok(Self {
            actors: Ensemble::new(&backend, &actors),
            critics: Ensemble::new(&backend, &saved.snapshot("critic", &critic, critics)?),
            backend,
            job: job.clone(),
            networks: learning.networks.clone(),
            keys: keys.clone(),
            cloning_weight: learning.master.as_ref().map_or(0.0, |m| m.keys.cloning_weight as f32),
            layout,
            steps: saved.steps,
            updates: learning.schedule.updates(),
        })
    }
}

impl<B: Backend> Trainer for Ppo<B> {
    fn statistics(&self) -> &'static [&'static str] {
        &[
            "policy_loss",
            "cloning_loss",
            "entropy",
            "approximate_kl",
            "clip_fraction",
            "value_loss",
            "explained_variance",
        ]
    }

    fn update(&mut self, index: u64, paths: &[Trajectory], stop: &Stop) -> Result<Vec<f64>, Halt> {
        let Self { backend, job, networks, keys, layout, actors, critics, .. } = self;
        let backend = &*backend;

        // Advantages Â and value targets, from the critic as it stands.
        let streams = Streams::new(job, paths, critics.networks());
        let (values, decisions) = backend.join(
            || CriticBatch::new(backend, keys, &streams, critics),
            || ActorBatch::new(backend, layout, &streams),
        );
        let loss = ActorLoss {
            advantages: values.advantages.gather(&decisions.stream_rows, 0..decisions.len),
            batch: &decisions,
            clip: keys.clip as f32,
            entropy_weight: keys.entropy_weight as f32,
            cloning_weight: self.cloning_weight,
        };

        // Both losses see the same minibatches of slots. Neither depends on the other's network,
        // so each runs all its epochs in one go, with its weights in the cache throughout.
        let slots = paths.iter().map(|path| path.slots).sum();
        let plan = Plan::new(keys, slots, &mut seeding::update(job.spec.seed, index));
        let progress = index as f64 / self.updates as f64;
        let decay = 1.0 - (1.0 - keys.final_learning_rate_share) * progress;
        let descent = |learning_rate: f64| Descent {
            backend,
            plan: &plan,
            adam: networks.adam(learning_rate * decay),
            steps_before: self.steps,
            stop,
        };
        let (of_actors, of_critics) = backend.join(
            || descent(networks.actor_learning_rate).run(actors, &decisions.rows, &loss),
            || descent(networks.critic_learning_rate).run(critics, &values.rows, &values),
        );
        self.steps += plan.minibatches().count() as u64;
        Ok([of_actors?, of_critics?, vec![values.explained_variance()]].concat())
    }

    fn actor(&self) -> Weights {
        self.actors.download(Part::Parameters)
    }

    fn save(&self) -> Saved {
        let mut saved = Saved { steps: self.steps, ..Saved::default() };
        saved.insert("actor", &self.actors.snapshot());
        saved.insert("critic", &self.critics.snapshot());
        saved
    }
}
