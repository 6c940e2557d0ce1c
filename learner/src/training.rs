//! A learned run between two updates, and the step from one to the next.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Instant;

use brink_common::{Curve, Guidance, Halt, Purpose, Stop, Trajectory, mean_rows};
use brink_experiment::InitialPolicy;
use brink_rl::method::{Family, Learning};
use brink_rl::tensors::{ReadError, Tensors};
use brink_rl::{Assignment, Delivery, Job, Policy, Rollouts};
use brink_store::Build;
use serde::{Deserialize, Serialize};
use tracing::{Span, debug_span};

use crate::replay::Replay;
use crate::trainer::{Saved, Trainer};
use crate::validation::Best;
use crate::{Device, off_policy, ppo};

/// Past this many updates a row is the mean of several, so memory and checkpoints stay bounded.
pub(crate) const MOST_CURVE_ROWS: u64 = 4096;
/// The best policy's name in a checkpoint.
const BEST: &str = "best";

/// A run's state besides its tensors.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct History {
    pub updates: u64,
    pub curve: Curve,
    pub periodic: Curve,
    /// The best of the scheduled periodic evaluations so far.
    #[serde(default)]
    pub best: Option<Best>,
    /// Whether `best` is what these settings give from the start. It may not be in a run that has
    /// carried another on, since that had its evaluations at other times.
    #[serde(default)]
    pub is_best_exact: bool,
    pub train_s: f64,
    pub builds: Vec<Build>,
    /// Where the updates were computed, in order of first use.
    pub devices: Vec<String>,
}

pub struct Training {
    pub(crate) job: Arc<Job>,
    pub(crate) learning: Learning,
    device: Device,
    /// `None` once an update has been broken off.
    pub(crate) trainer: Option<Box<dyn Trainer>>,
    /// The newest weights last, after the `policy_lag` versions that still have to play.
    pub(crate) versions: VecDeque<Arc<Policy>>,
    /// The policy that `history.best` is of.
    pub(crate) best_policy: Option<Arc<Policy>>,
    pub(crate) replay: Replay,
    /// The coming updates, in order: the trace of each, and its episodes.
    orders: VecDeque<(Span, Box<dyn Delivery>)>,
    /// What an update yields for the curve, the scenario's figures first.
    pub(crate) columns: Vec<String>,
    pub history: History,
}

impl Training {
    pub fn new(job: &Arc<Job>, learning: &Learning, device: Device) -> Self {
        Self::starting_from(job, learning, device, &initial_state(job, learning, None))
    }

    /// `saved` is from [`initial_state`].
    pub(crate) fn starting_from(
        job: &Arc<Job>,
        learning: &Learning,
        device: Device,
        saved: &Saved,
    ) -> Self {
        let history = History { is_best_exact: true, ..History::default() };
        let mut training = Self::load(job, learning, device, history, saved)
            .expect("fresh tensors fit their own job");
        training.history.curve = Curve::new(training.columns.clone());
        training.history.periodic = Curve::new(training.columns[..job.kind.figures.len()].into());
        training
    }

    /// The replay buffer is left to be filled from its segments.
    pub(crate) fn load(
        job: &Arc<Job>,
        learning: &Learning,
        device: Device,
        history: History,
        saved: &Saved,
    ) -> Result<Self, ReadError> {
        let trainer = device.trainer(job, learning, saved)?;
        let layout = job.policy_layout(learning);
        let mut versions = VecDeque::new();
        for age in (1..=learning.schedule.policy_lag.min(history.updates)).rev() {
            let weights =
                saved.tensors.weights(&lagged(age), &layout.architecture, layout.networks)?;
            versions.push_back(Arc::new(Policy::new(layout.clone(), weights)));
        }
        let best_policy = history
            .best
            .as_ref()
            .map(|_| saved.tensors.weights(BEST, &layout.architecture, layout.networks));
        let best_policy =
            best_policy.transpose()?.map(|weights| Arc::new(Policy::new(layout.clone(), weights)));
        versions.push_back(Arc::new(Policy::new(layout, trainer.actor())));
        let replay = Replay::starting_at(Replay::needed(learning, history.updates).start);
        let choices = ["asked", "policy"].iter().chain(job.kind.candidates);
        let choices = choices.filter(|_| learning.master.is_some());
        let columns = (job.kind.figures.iter().chain(trainer.statistics()))
            .map(|name| name.to_string())
            .chain(choices.map(|choice| format!("master_{choice}")))
            .collect();
        let (job, learning, trainer) = (job.clone(), learning.clone(), Some(trainer));
        Ok(Self {
            job,
            learning,
            device,
            trainer,
            versions,
            best_policy,
            replay,
            orders: VecDeque::new(),
            columns,
            history,
        })
    }

    /// The actors besides the newest: the best, and those that still have to play.
    pub(crate) fn save_policies(&self, tensors: &mut Tensors) {
        if let Some(policy) = &self.best_policy {
            tensors.insert_weights(BEST, policy.weights());
        }
        for (age, policy) in self.versions.iter().rev().enumerate().skip(1) {
            tensors.insert_weights(&lagged(age as u64), policy.weights());
        }
    }

    pub fn policy(&self) -> &Arc<Policy> {
        &self.versions[self.versions.len() - 1]
    }

    pub fn episodes_done(&self) -> u64 {
        self.learning.schedule.episodes_after(self.history.updates)
    }

    pub fn is_done(&self) -> bool {
        self.history.updates == self.learning.schedule.updates() && !self.is_evaluation_due()
    }

    /// One update, or the periodic evaluation that is due before it.
    pub fn advance(&mut self, rollouts: &dyn Rollouts, stop: &Stop) -> Result<(), Halt> {
        let updates = self.history.updates;
        let advanced = match self.is_evaluation_due() {
            true => self.validate(rollouts, stop),
            false => self.update(rollouts, stop),
        };
        advanced.map_err(|halt| match halt {
            Halt::Failed(cause) => Halt::Failed(format!("after {updates} updates, {cause}")),
            Halt::Stopped => Halt::Stopped,
        })
    }

    fn update(&mut self, rollouts: &dyn Rollouts, stop: &Stop) -> Result<(), Halt> {
        let (schedule, index, start) =
            (&self.learning.schedule, self.history.updates, Instant::now());
        let oldest = schedule.version_for(index);
        let playable = schedule.updates().min(index + schedule.policy_lag + 1);
        for update in index + self.orders.len() as u64..playable {
            let span = debug_span!(parent: None, "update", update, seed = self.job.spec.seed);
            let assignment = Assignment {
                job: self.job.clone(),
                purpose: Purpose::Training,
                episodes: schedule.episodes_of(update),
                policy: Some(
                    self.versions[(schedule.version_for(update) - oldest) as usize].clone(),
                ),
            };
            let delivery = span.in_scope(|| rollouts.order(assignment));
            self.orders.push_back((span, delivery));
        }
        let (span, delivery) =
            self.orders.pop_front().expect("this update's episodes were ordered");
        let episodes = delivery.collect(stop).inspect_err(|_| self.orders.clear())?;
        let mut row = mean_rows(episodes.iter().map(|episode| &episode.figures[..]));
        let paths: Vec<_> = episodes.into_iter().filter_map(|episode| episode.trajectory).collect();

        let mut trainer = self.trainer.take().ok_or(Halt::Stopped)?;
        // Taken like the trainer, so that a broken update leaves no replay to be stored.
        let mut replay = std::mem::take(&mut self.replay);
        let paths = match self.learning.off_policy() {
            Some(method) => replay.add(paths, method.keys.replay_episodes),
            None => &paths,
        };
        let statistics =
            debug_span!(parent: &span, "learn").in_scope(|| trainer.update(index, paths, stop))?;
        let actor = trainer.actor();
        let mut named = trainer.statistics().iter().zip(&statistics);
        let culprit = named.find(|(_, value)| !value.is_finite()).map(|(name, _)| *name);
        if let Some(name) = culprit.or((!actor.is_finite()).then_some("a weight of the actor")) {
            return Err(Halt::Failed(format!("{name} is not finite: try lower learning rates")));
        }
        self.trainer = Some(trainer);
        self.versions.push_back(Arc::new(Policy::new(self.policy().layout.clone(), actor)));
        self.versions.drain(..(schedule.version_for(index + 1) - oldest) as usize);

        row.extend(statistics);
        if self.learning.master.is_some() {
            row.extend(master_shares(paths, self.job.kind.candidates.len()));
        }
        if !Replay::needed(&self.learning, index + 1).is_empty() {
            self.replay = replay;
        }
        let mark = (index + 1, schedule.episodes_after(index + 1));
        let row = self.history.curve.columns_of(&self.columns, row);
        match index % schedule.updates().div_ceil(MOST_CURVE_ROWS) {
            0 => self.history.curve.push(mark, &row),
            earlier => self.history.curve.average_in(mark, &row, earlier + 1),
        }
        if !self.history.devices.iter().any(|used| used == self.device.name()) {
            self.history.devices.push(self.device.name().to_string());
        }
        self.history.updates += 1;
        self.history.train_s += start.elapsed().as_secs_f64();
        Ok(())
    }
}

/// The networks before the first update. `policy` must fit the job.
pub(crate) fn initial_state(
    job: &Job,
    learning: &Learning,
    policy: Option<&InitialPolicy>,
) -> Saved {
    let (mut saved, actors) = match &learning.family {
        Family::Ppo(keys) => (ppo::untrained(job, learning, keys), &["actor"][..]),
        Family::OffPolicy(_) => {
            (off_policy::untrained(job, learning), &["actor", "actor.target"][..])
        }
    };
    if let Some(policy) = policy {
        let layout = job.policy_layout(learning);
        let untrained = saved.tensors.weights("actor", &layout.architecture, layout.networks);
        let mut weights = untrained.expect("every algorithm has an actor");
        policy.copy_into(&mut weights);
        actors.iter().for_each(|name| saved.tensors.insert_weights(name, &weights));
    }
    saved
}

fn lagged(age: u64) -> String {
    format!("lagged.{age}")
}

/// The shares of slots in which the master was asked, kept the policy's action, and chose each
/// candidate.
fn master_shares(paths: &[Trajectory], candidates: usize) -> Vec<f64> {
    let mut counts = vec![0.0; 2 + candidates];
    for guidance in paths.iter().flat_map(|path| &path.guidance) {
        match *guidance {
            Guidance::NotAsked => continue,
            Guidance::KeptPolicy => counts[1] += 1.0,
            Guidance::Chose(candidate) => counts[2 + usize::from(candidate)] += 1.0,
        }
        counts[0] += 1.0;
    }
    let slots: usize = paths.iter().map(|path| path.slots).sum();
    counts.into_iter().map(|count| count / slots as f64).collect()
}
