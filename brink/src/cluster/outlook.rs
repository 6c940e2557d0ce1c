//! The cluster as Redis shows it, and what holds it back. `status --json` prints this.

use std::collections::HashMap;

use brink_cluster::{ActorEntry, LearnerEntry, Redis, RedisError, RunEntry, Standing, Summary};
use serde::Serialize;

/// A side whose threads work this much of the time counts as full.
const FULL: f64 = 0.7;
/// Runs that wait for episodes less than this much of the time have actors enough.
const HARDLY: f64 = 0.25;

#[derive(Debug, Serialize)]
pub struct Outlook {
    pub bottleneck: Bottleneck,
    #[serde(flatten)]
    pub load: Load,
    pub experiments: Vec<ExperimentView>,
    pub learners: Vec<LearnerEntry>,
    pub actors: Vec<ActorEntry>,
}

/// Means over the last few seconds.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Load {
    pub episodes_per_s: f64,
    pub slots_per_s: f64,
    /// Shares of the time: of learners' threads, of actors' threads, and of runs under way.
    pub learners_busy: f64,
    pub actors_busy: f64,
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
    pub summary: Summary,
    pub runs: Vec<RunView>,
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

impl Outlook {
    /// `only` names the one experiment to list.
    pub async fn gather(
        redis: &Redis,
        only: Option<&str>,
        with_runs: bool,
    ) -> Result<Self, RedisError> {
        let (learners, summaries) =
            (redis.members::<LearnerEntry>().await?, redis.summaries().await?);
        let load = Load::of(&learners);
        let bottleneck = if learners.is_empty() {
            Bottleneck::NoLearners
        } else if summaries.iter().all(|summary| summary.left == 0) {
            Bottleneck::Idle
        } else if learners.iter().all(|learner| learner.actor_threads == 0) {
            Bottleneck::NoActors
        } else {
            load.bottleneck()
        };
        let (mut experiments, mut actors) = (Vec::new(), Vec::new());
        for summary in summaries.into_iter().filter(|it| only.is_none_or(|name| it.name == name)) {
            let runs = if with_runs { redis.runs(&summary.name).await? } else { Vec::new() };
            experiments.push(ExperimentView::new(summary, runs, &learners));
        }
        if only.is_none() {
            actors = redis.members().await?;
        }
        Ok(Self { bottleneck, load, experiments, learners, actors })
    }
}

impl Load {
    fn of(learners: &[LearnerEntry]) -> Self {
        let sum =
            |part: fn(&LearnerEntry) -> f64| learners.iter().map(part).fold(0.0, |a, b| a + b);
        let share = |part: f64, whole: f64| (part / whole.max(1.0)).clamp(0.0, 1.0);
        // Every actor serves every learner, so those that are not local are counted once.
        let remote = learners.iter().map(|l| l.actor_threads.saturating_sub(l.local_actors)).max();
        let actor_threads = remote.unwrap_or(0) as f64 + sum(|l| l.local_actors as f64);
        let runs = sum(|l| l.runs.len() as f64);
        Self {
            episodes_per_s: sum(|l| l.pace.episodes_per_s),
            slots_per_s: sum(|l| l.pace.slots_per_s),
            learners_busy: share(sum(|l| l.pace.busy_threads), sum(|l| l.threads as f64)),
            actors_busy: share(sum(|l| l.playing_threads), actor_threads),
            runs_waiting: share(runs - sum(|l| l.pace.busy_threads), runs),
        }
    }

    fn bottleneck(&self) -> Bottleneck {
        if self.runs_waiting < HARDLY || self.learners_busy >= FULL.max(self.actors_busy) {
            Bottleneck::Learners
        } else if self.actors_busy >= FULL {
            Bottleneck::Actors
        } else {
            Bottleneck::TakingTurns
        }
    }
}

impl ExperimentView {
    fn new(summary: Summary, runs: Vec<RunEntry>, learners: &[LearnerEntry]) -> Self {
        let running: HashMap<_, _> = (learners.iter())
            .flat_map(|learner| learner.runs.iter().map(move |run| (learner, run)))
            .filter(|(_, run)| run.lease.experiment == summary.name)
            .map(|(learner, run)| (&run.lease.run, (learner, &run.progress)))
            .collect();
        let state = match summary {
            Summary { left: 1.., .. } if running.is_empty() => ExperimentState::Queued,
            Summary { cancelled: true, finished, total, .. } if finished < total => {
                ExperimentState::Cancelled
            }
            Summary { left: 1.., .. } | Summary { results_written: false, .. } => {
                ExperimentState::Running
            }
            Summary { failed: 1.., .. } => ExperimentState::Failed,
            _ => ExperimentState::Finished,
        };
        let view = |entry: RunEntry| match running.get(&entry.run) {
            Some((learner, run)) if entry.state == Standing::Waiting => RunView {
                entry: RunEntry {
                    state: Standing::Running,
                    episodes_done: run.episodes_done,
                    figure: run.figure,
                    mixed: run.mixed,
                    ..entry
                },
                learner: Some(learner.name.clone()),
                resumed_at_update: Some(run.resumed_at),
                seconds_left: run.seconds_left,
            },
            _ => RunView { entry, learner: None, resumed_at_update: None, seconds_left: None },
        };
        Self { state, runs: runs.into_iter().map(view).collect(), summary }
    }
}

#[cfg(test)]
mod tests {
    use brink_cluster::{Lease, Pace, RunProgress};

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
                pace: Pace { busy_threads, ..Pace::default() },
                playing_threads,
                ..LearnerEntry::default()
            };
            assert_eq!(Load::of(&[learner.clone(), learner]).bottleneck(), bottleneck);
        }
    }
}
