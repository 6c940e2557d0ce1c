//! The cluster's status as Redis shows it, and its bottleneck. `status --json` prints this.

use std::collections::HashMap;

use brink_cluster::{
    ActorEntry, ExperimentSummary, LearnerEntry, Redis, RedisError, RunEntry, RunStatus,
};
use serde::Serialize;

/// The learners or the actors are saturated if their threads work this fraction of the time.
const SATURATED_UTILISATION: f64 = 0.7;
/// Runs that wait for episodes less than this fraction of the time have enough actors.
const NEGLIGIBLE_WAITING: f64 = 0.25;

#[derive(Debug, Serialize)]
pub struct ClusterStatus {
    pub bottleneck: Bottleneck,
    #[serde(flatten)]
    pub load: Load,
    pub experiments: Vec<ExperimentView>,
    pub learners: Vec<LearnerEntry>,
    pub actors: Vec<ActorEntry>,
}

/// The cluster's throughput and utilisation, as means over the last few seconds.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Load {
    pub episodes_per_s: f64,
    pub slots_per_s: f64,
    /// The fraction of the time that learners' threads are busy.
    pub learners_busy: f64,
    /// The fraction of the time that actors' threads are busy.
    pub actors_busy: f64,
    /// The fraction of the time that the runs under way wait for episodes.
    pub runs_waiting: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Bottleneck {
    NoLearners,
    Idle,
    NoActors,
    Actors,
    Learners,
    /// Neither side is saturated, since each waits for the other.
    TakingTurns,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum ExperimentState {
    Queued,
    Running,
    Finished,
    Failed,
    Cancelled,
}

#[derive(Debug, Serialize)]
pub struct ExperimentView {
    pub state: ExperimentState,
    #[serde(flatten)]
    pub summary: ExperimentSummary,
    pub runs: Vec<RunView>,
    /// Why no actor can play its environment in Python, if none can.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unserved: Option<String>,
}

#[derive(Debug, Serialize)]
pub struct RunView {
    #[serde(flatten)]
    pub entry: RunEntry,
    pub learner: Option<String>,
    pub resumed_at_update: Option<u64>,
    pub seconds_left: Option<f64>,
}

impl ExperimentState {
    pub fn is_final(self) -> bool {
        !matches!(self, Self::Queued | Self::Running)
    }
}

impl ClusterStatus {
    /// Reads the status from Redis. With `only_experiment`, it lists that experiment alone, and no
    /// actors.
    pub async fn gather(
        redis: &Redis,
        only_experiment: Option<&str>,
        with_runs: bool,
    ) -> Result<Self, RedisError> {
        let learners = redis.members::<LearnerEntry>().await?;
        let summaries = redis.summaries().await?;
        let load = Load::of(&learners);
        let bottleneck = if learners.is_empty() {
            Bottleneck::NoLearners
        } else if summaries.iter().all(|summary| summary.left == 0) {
            Bottleneck::Idle
        } else if learners.iter().all(|learner| learner.actor_threads == 0)
            || summaries.iter().all(|it| it.left == 0 || obstacle(&it.name, &learners).is_some())
        {
            Bottleneck::NoActors
        } else {
            load.bottleneck()
        };
        let mut experiments = Vec::new();
        let mut actors = Vec::new();
        for summary in summaries
            .into_iter()
            .filter(|summary| only_experiment.is_none_or(|name| summary.name == name))
        {
            let runs = if with_runs { redis.runs(&summary.name).await? } else { Vec::new() };
            experiments.push(ExperimentView::new(summary, runs, &learners));
        }
        if only_experiment.is_none() {
            actors = redis.members().await?;
        }
        Ok(Self { bottleneck, load, experiments, learners, actors })
    }
}

/// Says why no actor can serve an experiment. Every actor serves every learner, so one learner's word
/// is enough.
fn obstacle(experiment: &str, learners: &[LearnerEntry]) -> Option<String> {
    learners.iter().find_map(|learner| learner.unserved.get(experiment)).cloned()
}

impl Load {
    fn of(learners: &[LearnerEntry]) -> Self {
        let sum =
            |part: fn(&LearnerEntry) -> f64| learners.iter().map(part).fold(0.0, |a, b| a + b);
        let fraction = |part: f64, whole: f64| (part / whole.max(1.0)).clamp(0.0, 1.0);
        // Every actor serves every learner, so those that are not local are counted once.
        let remote_threads = learners
            .iter()
            .map(|learner| learner.actor_threads.saturating_sub(learner.local_actors))
            .max();
        let actor_threads =
            remote_threads.unwrap_or(0) as f64 + sum(|learner| learner.local_actors as f64);
        let runs = sum(|learner| learner.runs.len() as f64);
        Self {
            episodes_per_s: sum(|learner| learner.throughput.episodes_per_s),
            slots_per_s: sum(|learner| learner.throughput.slots_per_s),
            learners_busy: fraction(
                sum(|learner| learner.throughput.busy_threads),
                sum(|learner| learner.threads as f64),
            ),
            actors_busy: fraction(sum(|learner| learner.playing_threads), actor_threads),
            runs_waiting: fraction(runs - sum(|learner| learner.throughput.busy_threads), runs),
        }
    }

    fn bottleneck(&self) -> Bottleneck {
        if self.runs_waiting < NEGLIGIBLE_WAITING
            || self.learners_busy >= SATURATED_UTILISATION.max(self.actors_busy)
        {
            Bottleneck::Learners
        } else if self.actors_busy >= SATURATED_UTILISATION {
            Bottleneck::Actors
        } else {
            Bottleneck::TakingTurns
        }
    }
}

impl ExperimentView {
    fn new(summary: ExperimentSummary, runs: Vec<RunEntry>, learners: &[LearnerEntry]) -> Self {
        let running: HashMap<_, _> = (learners.iter())
            .flat_map(|learner| learner.runs.iter().map(move |run| (learner, run)))
            .filter(|(_, run)| run.lease.experiment == summary.name)
            .map(|(learner, run)| (&run.lease.run, (learner, &run.progress)))
            .collect();
        let state = match summary {
            ExperimentSummary { left: 1.., .. } if running.is_empty() => ExperimentState::Queued,
            ExperimentSummary { cancelled: true, finished, total, .. } if finished < total => {
                ExperimentState::Cancelled
            }
            ExperimentSummary { left: 1.., .. }
            | ExperimentSummary { results_written: false, .. } => ExperimentState::Running,
            ExperimentSummary { failed: 1.., .. } => ExperimentState::Failed,
            _ => ExperimentState::Finished,
        };
        let view = |entry: RunEntry| match running.get(&entry.run) {
            Some((learner, progress)) if entry.state == RunStatus::Waiting => RunView {
                entry: RunEntry {
                    state: RunStatus::Running,
                    episodes_done: progress.episodes_done,
                    metric: progress.metric,
                    mixed: progress.mixed,
                    ..entry
                },
                learner: Some(learner.name.clone()),
                resumed_at_update: Some(progress.resumed_at),
                seconds_left: progress.seconds_left,
            },
            _ => RunView { entry, learner: None, resumed_at_update: None, seconds_left: None },
        };
        let unserved = obstacle(&summary.name, learners).filter(|_| summary.left > 0);
        Self { state, runs: runs.into_iter().map(view).collect(), unserved, summary }
    }
}

#[cfg(test)]
mod tests {
    use brink_cluster::{Lease, RunProgress, Throughput};

    use super::*;

    #[test]
    fn the_bottleneck_is_the_side_that_the_other_waits_for() {
        let run = RunProgress {
            lease: Lease { experiment: "it".into(), run: "run".to_string().try_into().unwrap() },
            progress: Default::default(),
        };
        // Two learners of two threads each share four actor threads.
        for (runs, busy_threads, playing_threads, bottleneck) in [
            (4, 0.3, 1.9, Bottleneck::Actors),
            (4, 1.9, 0.3, Bottleneck::Learners),
            (1, 0.9, 0.1, Bottleneck::Learners),
            (1, 0.5, 0.5, Bottleneck::TakingTurns),
        ] {
            let learner = LearnerEntry {
                threads: 2,
                actor_threads: 4,
                runs: vec![run.clone(); runs],
                throughput: Throughput { busy_threads, ..Throughput::default() },
                playing_threads,
                ..LearnerEntry::default()
            };
            assert_eq!(Load::of(&[learner.clone(), learner]).bottleneck(), bottleneck);
        }
    }
}
