//! `brink status --redis`

use std::time::Duration;

use brink_cluster::{LearnerEntry, RunStatus};
use brink_common::{BadInput, counted};
use brink_report::statistics::Estimate;

use super::block_on;
use super::cluster_status::{Bottleneck, ClusterStatus, ExperimentView, Load, RunView};
use super::flags::RedisFlags;
use crate::output::{Output, table};

/// Waiting and finished runs are listed only for an experiment with at most this many runs.
/// `--json` lists them all.
const MAX_RUNS_LISTED: usize = 40;

pub fn status(flags: &RedisFlags, output: Output) -> anyhow::Result<()> {
    if !flags.is_given() {
        return Err(
            BadInput("name an experiment's folder, or a cluster with --redis URL".into()).into()
        );
    }
    let redis = flags.open()?;
    let cluster_status = block_on(1, async {
        match ClusterStatus::gather(&redis, None, true).await {
            Err(error) if error.is_denied => Err(BadInput(error.to_string()).into()),
            cluster_status => Ok(cluster_status?),
        }
    })?;
    output.print(&cluster_status, || cluster_status.text())
}

/// Returns the name that a state has in JSON.
fn state_name(state: impl serde::Serialize) -> String {
    serde_json::json!(state).as_str().unwrap_or_default().to_string()
}

impl ClusterStatus {
    fn text(&self) -> String {
        let mut text: String = self
            .experiments
            .iter()
            .map(|experiment| experiment.text(!experiment.state.is_final()) + "\n")
            .collect();
        let cells = |learner: &LearnerEntry| {
            let LearnerEntry { name, url, threads, runs, throughput, error, .. } = learner.clone();
            let episodes_per_s = format!("{:.0}", throughput.episodes_per_s);
            vec![
                name,
                url,
                threads.to_string(),
                runs.len().to_string(),
                episodes_per_s,
                error.unwrap_or_default(),
            ]
        };
        if !self.learners.is_empty() {
            let header = ["learner", "address", "threads", "runs", "episodes/s", "note"];
            text += &(table(header, self.learners.iter().map(cells)) + "\n");
        }
        let threads = counted(self.actors.iter().map(|actor| actor.threads).sum(), "thread");
        text += &format!("{} with {threads}\n", counted(self.actors.len(), "actor"));
        let mut errors =
            self.actors.iter().filter_map(|actor| Some((&actor.name, actor.error.as_ref()?)));
        if let Some((name, error)) = errors.next() {
            text += &format!("{} in trouble, such as {name}: {error}\n", 1 + errors.count());
        }
        let Load { episodes_per_s, slots_per_s, learners_busy, actors_busy, runs_waiting } =
            self.load;
        let learners = 100.0 * learners_busy;
        let actors = 100.0 * actors_busy;
        let waiting = 100.0 * runs_waiting;
        format!(
            "{text}{episodes_per_s:.0} episodes/s, {slots_per_s:.0} slots/s; learners {learners:.0}% \
             busy, actors {actors:.0}% busy, runs wait {waiting:.0}% of the time\n{}",
            self.advice()
        )
    }

    /// Returns the line of progress that `submit --wait` prints.
    pub(super) fn progress_line(&self) -> String {
        let Some(experiment) = self.experiments.first() else {
            return "waiting for a learner to list the experiment again".to_string();
        };
        let runs = self.learners.iter().flat_map(|learner| &learner.runs);
        let runs = runs.filter(|run| run.lease.experiment == experiment.summary.name);
        let done: u64 = runs.clone().map(|run| run.progress.episodes_done).sum();
        let total: u64 = runs.map(|run| run.progress.episodes).sum();
        let counts = experiment.counts();
        let episodes_per_s = self.load.episodes_per_s;
        let advice = self.advice();
        format!(
            "{counts}; those under way at {done}/{total} episodes, {episodes_per_s:.0} a second; {advice}"
        )
    }

    fn advice(&self) -> &'static str {
        match self.bottleneck {
            Bottleneck::NoLearners => "no learner is alive: start `brink learner`",
            Bottleneck::Idle => "there is nothing to do",
            Bottleneck::NoActors => "waiting for actors: start `brink actor`",
            Bottleneck::Actors => "the bottleneck is the actors: add more",
            Bottleneck::Learners => "the bottleneck is the learners: more actors will not help",
            Bottleneck::TakingTurns => {
                "learners and actors wait for each other: raise policy_lag, episodes_per_update or --runs"
            }
        }
    }
}

impl ExperimentView {
    fn counts(&self) -> String {
        let summary = &self.summary;
        let name = &summary.name;
        let state = state_name(self.state);
        let total = counted(summary.total, "run");
        let unserved = self.unserved.as_ref().map(|why| format!("; no actor can serve it: {why}"));
        format!(
            "{name} ({state}): {total}, {} finished, {} failed{}",
            summary.finished,
            summary.failed,
            unserved.unwrap_or_default()
        )
    }

    /// Returns the counts and a table of runs. Running and failed runs are always listed, and the
    /// inactive ones, which are waiting or finished, only on request.
    pub(super) fn text(&self, with_inactive_runs: bool) -> String {
        let with_inactive_runs = with_inactive_runs && self.runs.len() <= MAX_RUNS_LISTED;
        let is_listed = |run: &&RunView| {
            with_inactive_runs || matches!(run.entry.state, RunStatus::Running | RunStatus::Failed)
        };
        let cells = |RunView { entry, learner, seconds_left, .. }: &RunView| {
            let left = seconds_left
                .map(|seconds| indicatif::HumanDuration(Duration::from_secs(seconds as u64)));
            let mixed = entry.mixed.then(|| "mixed builds".to_string());
            vec![
                entry.label.clone(),
                state_name(entry.state),
                format!("{}/{}", entry.episodes_done, entry.episodes),
                entry.metric.map(|metric| Estimate::of(&[metric]).to_string()).unwrap_or_default(),
                left.map(|left| format!("{left:#}")).unwrap_or_default(),
                entry.cause.clone().or(mixed).or(learner.clone()).unwrap_or_default(),
            ]
        };
        let rows: Vec<_> = self.runs.iter().filter(is_listed).map(cells).collect();
        let header = ["run", "state", "episodes", "figure", "left", "note"];
        let table = if rows.is_empty() { String::new() } else { table(header, rows) };
        format!("{}\n{table}", self.counts())
    }
}
