//! An algorithm with its model on a back end, as the training loop sees it.

use std::sync::Arc;

use brink_common::random::Rng;
use brink_common::{Halt, Stop, Trajectory, seeding};
use brink_nn::{Backend, Part, Weights};

use crate::method::Learning;
use crate::model::Stacks;
use crate::normalization::{InputEncoder, Normalizer, Statistics};
use crate::replay::ReplayRows;
use crate::tensors::ReadError;
use crate::{Algorithm, Job, Model, PolicyLayout, StateDict};

pub trait Trainer: Send {
    /// Makes update number `index`, from 0, and returns the algorithm's metrics. After an error
    /// the model is half changed, and of no use.
    fn update(
        &mut self,
        index: u64,
        trajectories: &[Trajectory],
        stop: &Stop,
    ) -> Result<Vec<f64>, Halt>;

    /// Returns each group's actors.
    fn actors(&self) -> Vec<Weights>;

    /// Returns the statistics of each group's observations, which go with the actors.
    fn normalizers(&self) -> Vec<Option<Normalizer>>;

    fn state_dict(&self) -> StateDict;

    /// Counts what it has moved to and from a torch device.
    #[cfg(feature = "torch")]
    fn transfers(&self) -> brink_nn::Transfers {
        brink_nn::Transfers::default()
    }
}

/// What an algorithm is given for one update.
pub struct Update<'a, B: Backend> {
    pub backend: &'a B,
    pub job: &'a Job,
    pub learning: &'a Learning,
    pub layout: &'a PolicyLayout,
    /// The number of updates before this one.
    pub index: u64,
    /// These are the update's own episodes or, off-policy, the whole replay buffer.
    pub trajectories: &'a [Trajectory],
    /// These include the update's own episodes. Batches apply them, so a loss need not.
    pub statistics: &'a Statistics,
    pub stop: &'a Stop,
    pub(crate) replay_rows: &'a ReplayRows<B>,
}

impl<'a, B: Backend> Update<'a, B> {
    pub fn encoder(&self, group: usize) -> InputEncoder<'a> {
        let normalizer = self.statistics.observations[group].as_ref();
        InputEncoder { layout: &self.layout.actors[group], normalizer }
    }

    /// Returns the update's random stream from its start, so call it once.
    pub fn rng(&self) -> Rng {
        seeding::update(self.job.spec.seed, self.index)
    }

    /// Returns the fraction of the run's updates that came before this one.
    pub fn progress(&self) -> f64 {
        self.index as f64 / self.learning.schedule.updates() as f64
    }
}

pub(crate) struct AlgorithmTrainer<A, B: Backend> {
    algorithm: Arc<A>,
    backend: B,
    job: Arc<Job>,
    layout: PolicyLayout,
    stacks: Stacks,
    model: Model<B>,
    statistics: Statistics,
    replay_rows: ReplayRows<B>,
}

impl<A: Algorithm, B: Backend> AlgorithmTrainer<A, B> {
    pub fn load(
        algorithm: Arc<A>,
        backend: B,
        job: &Arc<Job>,
        state: &StateDict,
    ) -> Result<Self, ReadError> {
        let learning = job.learning().expect("a job that trains has an algorithm");
        let layout = learning.policy_layout(&job.env_spec);
        let stacks = Stacks::new(&job.env_spec, learning);
        let model = Model::load(&backend, &stacks, learning, state)?;
        let mut replay_rows = ReplayRows::new(&backend, job, &layout);
        if let Some(keys) = learning.replay.as_ref().filter(|_| !B::UPLOADS_ARE_FREE) {
            replay_rows.keep_on_device(keys.replay_episodes.min(learning.schedule.episodes));
        }
        let statistics = Statistics::read(job, learning, &state.tensors)?;
        let job = job.clone();
        Ok(Self { algorithm, backend, job, layout, stacks, model, statistics, replay_rows })
    }
}

impl<A: Algorithm, B: Backend> Trainer for AlgorithmTrainer<A, B> {
    fn update(
        &mut self,
        index: u64,
        trajectories: &[Trajectory],
        stop: &Stop,
    ) -> Result<Vec<f64>, Halt> {
        let Self { algorithm, backend, job, layout, model, statistics, replay_rows, .. } = self;
        let learning = job.learning().expect("a job that trains has an algorithm");
        replay_rows.catch_up(trajectories, learning.schedule.episodes_after(index + 1));
        let fresh_count = learning.schedule.episodes_of(index).count();
        let fresh = &trajectories[trajectories.len().saturating_sub(fresh_count)..];
        statistics.update(job, index, fresh);
        let update = Update {
            backend,
            job,
            learning,
            layout,
            index,
            trajectories,
            statistics,
            stop,
            replay_rows,
        };
        let metrics = algorithm.update(model, &update)?;
        if metrics.len() != A::METRICS.len() {
            let name = learning.kind.name;
            let count = metrics.len();
            let names = A::METRICS;
            return Err(Halt::Failed(format!("{name} gave {count} metrics for {names:?}")));
        }
        Ok(metrics)
    }

    fn actors(&self) -> Vec<Weights> {
        self.model.actors.iter().map(|actor| actor.download(Part::Parameters)).collect()
    }

    fn normalizers(&self) -> Vec<Option<Normalizer>> {
        self.statistics.observations.clone()
    }

    fn state_dict(&self) -> StateDict {
        let mut state = self.model.state_dict(&self.stacks);
        self.statistics.write(&mut state.tensors);
        state
    }
}
