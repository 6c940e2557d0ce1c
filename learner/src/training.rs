//! A learned run between two updates, and the step from one to the next.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Instant;

use brink_common::{Guidance, Halt, LearningCurve, Purpose, Stop, Trajectory, mean_rows};
use brink_rl::constraints::{Constraint, Multiplier, penalise};
use brink_rl::method::Learning;
use brink_rl::replay::ReplayBuffer;
use brink_rl::tensors::{ReadError, Tensors};
use brink_rl::{Assignment, Delivery, Device, Job, Policy, Rollouts, StateDict, Trainer};
use brink_store::Build;
use serde::{Deserialize, Serialize};
use tracing::{Span, debug_span};

use crate::validation::Best;

/// Past this many updates a row is the mean of several, so memory and checkpoints stay bounded.
pub(crate) const MAX_CURVE_ROWS: u64 = 4096;
/// The best policy's name in a checkpoint.
const BEST: &str = "best";

/// A run's state besides its tensors.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct History {
    pub updates: u64,
    pub curve: LearningCurve,
    pub periodic: LearningCurve,
    /// The best of the scheduled periodic evaluations so far.
    #[serde(default)]
    pub best: Option<Best>,
    /// Whether `best` is what these settings give from the start. It may not be in a run that has
    /// carried another on, since that had its evaluations at other times.
    #[serde(default)]
    pub is_best_exact: bool,
    /// There is one for each of the method's constraints.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub multipliers: Vec<Multiplier>,
    pub train_s: f64,
    pub builds: Vec<Build>,
    /// These say where the updates were computed, in order of first use.
    pub devices: Vec<String>,
}

pub struct Training {
    pub(crate) job: Arc<Job>,
    pub(crate) learning: Learning,
    device: Device,
    /// This is `None` once an update has been broken off.
    pub(crate) trainer: Option<Box<dyn Trainer>>,
    /// The newest weights come last, after the `policy_lag` versions that still have to play.
    pub(crate) versions: VecDeque<Arc<Policy>>,
    /// The policy that `history.best` is of.
    pub(crate) best_policy: Option<Arc<Policy>>,
    pub(crate) replay: ReplayBuffer,
    /// The coming updates, in order: the trace of each, and its episodes.
    orders: VecDeque<(Span, Box<dyn Delivery>)>,
    /// These name what an update yields for the curve, the scenario's metrics first.
    pub(crate) columns: Vec<String>,
    pub(crate) periodic_columns: Vec<String>,
    pub history: History,
}

impl Training {
    pub fn new(job: &Arc<Job>, learning: &Learning, device: Device) -> Self {
        Self::starting_from(job, learning, device, &StateDict::untrained(job, learning, None))
    }

    /// `state` is from [`StateDict::untrained`].
    pub(crate) fn starting_from(
        job: &Arc<Job>,
        learning: &Learning,
        device: Device,
        state: &StateDict,
    ) -> Self {
        let multipliers = vec![Multiplier::default(); job.constraints().len()];
        let history = History { is_best_exact: true, multipliers, ..History::default() };
        let mut training = Self::load(job, learning, device, history, state)
            .expect("fresh tensors fit their own job");
        training.history.curve = LearningCurve::new(training.columns.clone());
        training.history.periodic = LearningCurve::new(training.periodic_columns.clone());
        training
    }

    /// The replay buffer is left to be filled from its segments.
    pub(crate) fn load(
        job: &Arc<Job>,
        learning: &Learning,
        device: Device,
        history: History,
        state: &StateDict,
    ) -> Result<Self, ReadError> {
        let trainer = device.trainer(job, state)?;
        let layout = learning.policy_layout(&job.env_spec);
        let read = |name: &str| Policy::read(&layout, &state.tensors, name).map(Arc::new);
        let ages = (1..=learning.schedule.policy_lag.min(history.updates)).rev();
        let mut versions =
            ages.map(|age| read(&lagged(age))).collect::<Result<VecDeque<_>, _>>()?;
        let best_policy = history.best.as_ref().map(|_| read(BEST)).transpose()?;
        versions.push_back(Arc::new(Policy::new(layout, trainer.actors(), trainer.normalizers())));
        let replay =
            ReplayBuffer::starting_at(ReplayBuffer::needed(learning, history.updates).start);
        let choices = ["asked", "policy"].iter().chain(job.kind.candidates);
        let choices = choices.filter(|_| learning.guidance.is_some());
        let columns = (job.kind.figures.iter().chain(learning.kind.metrics))
            .map(|name| name.to_string())
            .chain(choices.map(|choice| format!("master_{choice}")))
            .chain(job.constraints().iter().map(Constraint::multiplier_name))
            .collect();
        Ok(Self {
            job: job.clone(),
            learning: learning.clone(),
            device,
            trainer: Some(trainer),
            versions,
            best_policy,
            replay,
            orders: VecDeque::new(),
            columns,
            periodic_columns: job.metric_names(Purpose::Validation),
            history,
        })
    }

    /// Writes the policies besides the newest: the best, and those that still have to play.
    pub(crate) fn save_policies(&self, tensors: &mut Tensors) {
        if let Some(policy) = &self.best_policy {
            policy.write(tensors, BEST);
        }
        for (age, policy) in self.versions.iter().rev().enumerate().skip(1) {
            policy.write(tensors, &lagged(age as u64));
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

    /// Makes one update, or the periodic evaluation that is due before it. It returns the metrics
    /// of that, in the order of the curve's columns.
    pub fn advance(&mut self, rollouts: &dyn Rollouts, stop: &Stop) -> Result<Vec<f64>, Halt> {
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

    fn update(&mut self, rollouts: &dyn Rollouts, stop: &Stop) -> Result<Vec<f64>, Halt> {
        let schedule = &self.learning.schedule;
        let index = self.history.updates;
        let start = Instant::now();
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
        let mut row = mean_rows(episodes.iter().map(|episode| &episode.metrics[..]));
        let mut trajectories: Vec<_> =
            episodes.into_iter().filter_map(|episode| episode.trajectory).collect();

        let mut trainer = self.trainer.take().ok_or(Halt::Stopped)?;
        penalise(&self.learning.constraints, &mut self.history.multipliers, &mut trajectories);
        // It is taken like the trainer, so that a broken update leaves no replay to be stored.
        let mut replay = std::mem::take(&mut self.replay);
        let trajectories = match &self.learning.replay {
            Some(keys) => replay.add(trajectories, keys.replay_episodes),
            None => &trajectories,
        };
        let metrics = debug_span!(parent: &span, "learn")
            .in_scope(|| trainer.update(index, trajectories, stop))?;
        let actors = trainer.actors();
        let is_finite = actors.iter().all(|weights| weights.is_finite());
        let mut named = self.learning.kind.metrics.iter().zip(&metrics);
        let non_finite = named.find(|(_, value)| !value.is_finite()).map(|(name, _)| *name);
        if let Some(name) = non_finite.or((!is_finite).then_some("a weight of the actor")) {
            return Err(Halt::Failed(format!("{name} is not finite: try lower learning rates")));
        }
        let policy = Policy::new(self.policy().layout.clone(), actors, trainer.normalizers());
        self.trainer = Some(trainer);
        self.versions.push_back(Arc::new(policy));
        self.versions.drain(..(schedule.version_for(index + 1) - oldest) as usize);

        row.extend(metrics);
        if self.learning.guidance.is_some() {
            row.extend(guidance_fractions(trajectories, self.job.kind.candidates.len()));
        }
        row.extend(self.history.multipliers.iter().map(Multiplier::value));
        if !ReplayBuffer::needed(&self.learning, index + 1).is_empty() {
            self.replay = replay;
        }
        let mark = (index + 1, schedule.episodes_after(index + 1));
        let stored_row = self.history.curve.select_columns(&self.columns, row.clone());
        match index % schedule.updates().div_ceil(MAX_CURVE_ROWS) {
            0 => self.history.curve.push(mark, &stored_row),
            earlier => self.history.curve.average_in(mark, &stored_row, earlier + 1),
        }
        if !self.history.devices.iter().any(|used| used == self.device.name()) {
            self.history.devices.push(self.device.name().to_string());
        }
        self.history.updates += 1;
        self.history.train_s += start.elapsed().as_secs_f64();
        Ok(row)
    }
}

fn lagged(age: u64) -> String {
    format!("lagged.{age}")
}

/// Returns the fractions of slots in which the master was asked, kept the policy's action, and chose
/// each candidate.
fn guidance_fractions(trajectories: &[Trajectory], candidates: usize) -> Vec<f64> {
    let mut counts = vec![0.0; 2 + candidates];
    for guidance in trajectories.iter().flat_map(|trajectory| &trajectory.guidance) {
        match *guidance {
            Guidance::NotAsked => continue,
            Guidance::KeptPolicy => counts[1] += 1.0,
            Guidance::Chose(candidate) => counts[2 + usize::from(candidate)] += 1.0,
        }
        counts[0] += 1.0;
    }
    let slots: usize = trajectories.iter().map(|trajectory| trajectory.slots).sum();
    counts.into_iter().map(|count| count / slots as f64).collect()
}
