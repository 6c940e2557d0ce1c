//! `brink status --redis`

use std::time::Duration;

use brink_cluster::{LearnerEntry, Standing};
use brink_common::{BadInput, counted};
use brink_report::statistics::Estimate;

use super::block_on;
use super::flags::RedisFlags;
use super::outlook::{Bottleneck, ExperimentView, Load, Outlook, RunView};
use crate::output::{Output, table};

/// Of waiting and finished runs; `--json` lists them all.
const MOST_QUIET_ROWS: usize = 40;

pub fn status(flags: &RedisFlags, output: Output) -> anyhow::Result<()> {
    if !flags.is_given() {
        return Err(
            BadInput("name an experiment's folder, or a cluster with --redis URL".into()).into()
        );
    }
    let redis = flags.open()?;
    let outlook = block_on(1, async {
        match Outlook::gather(&redis, None, true).await {
            Err(error) if error.is_denied => Err(BadInput(error.to_string()).into()),
            outlook => Ok(outlook?),
        }
    })?;
    output.print(&outlook, || outlook.text())
}

/// The word that JSON has for it.
fn word(state: impl serde::Serialize) -> String {
    serde_json::json!(state).as_str().unwrap_or_default().to_string()
}

impl Outlook {
    fn text(&self) -> String {
        let mut text: String =
            self.experiments.iter().map(|it| it.text(!it.state.is_final()) + "\n").collect();
        let cells = |learner: &LearnerEntry| {
            let LearnerEntry { name, url, threads, runs, pace, trouble, .. } = learner.clone();
            let pace = format!("{:.0}", pace.episodes_per_s);
            vec![
                name,
                url,
                threads.to_string(),
                runs.len().to_string(),
                pace,
                trouble.unwrap_or_default(),
            ]
        };
        if !self.learners.is_empty() {
            let header = ["learner", "address", "threads", "runs", "episodes/s", "note"];
            text += &(table(header, self.learners.iter().map(cells)) + "\n");
        }
        let threads = counted(self.actors.iter().map(|actor| actor.threads).sum(), "thread");
        text += &format!("{} with {threads}\n", counted(self.actors.len(), "actor"));
        let mut troubles = self.actors.iter().filter_map(|a| Some((&a.name, a.trouble.as_ref()?)));
        if let Some((name, trouble)) = troubles.next() {
            text += &format!("{} in trouble, such as {name}: {trouble}\n", 1 + troubles.count());
        }
        let Load { episodes_per_s, slots_per_s, learners_busy, actors_busy, runs_waiting } =
            self.load;
        let [learners, actors, waiting] =
            [learners_busy, actors_busy, runs_waiting].map(|s| 100.0 * s);
        format!(
            "{text}{episodes_per_s:.0} episodes/s, {slots_per_s:.0} slots/s; learners {learners:.0}% \
             busy, actors {actors:.0}% busy, runs wait {waiting:.0}% of the time\n{}",
            self.advice()
        )
    }

    /// For `submit --wait`.
    pub(super) fn progress_line(&self) -> String {
        let Some(experiment) = self.experiments.first() else {
            return "waiting for a learner to list the experiment again".to_string();
        };
        let runs = self.learners.iter().flat_map(|learner| &learner.runs);
        let runs = runs.filter(|run| run.lease.experiment == experiment.summary.name);
        let (done, all) = runs.fold((0, 0), |(done, all), run| {
            (done + run.progress.episodes_done, all + run.progress.episodes)
        });
        let (counts, pace, advice) = (experiment.counts(), self.load.episodes_per_s, self.advice());
        format!("{counts}; those under way at {done}/{all} episodes, {pace:.0} a second; {advice}")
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
        let (name, state, total) = (&summary.name, word(self.state), counted(summary.total, "run"));
        format!(
            "{name} ({state}): {total}, {} finished, {} failed",
            summary.finished, summary.failed
        )
    }

    /// Running and failed runs are always listed.
    pub(super) fn text(&self, with_quiet_runs: bool) -> String {
        let with_quiet_runs = with_quiet_runs && self.runs.len() <= MOST_QUIET_ROWS;
        let is_listed = |run: &&RunView| {
            with_quiet_runs || matches!(run.entry.state, Standing::Running | Standing::Failed)
        };
        let cells = |RunView { entry, learner, seconds_left, .. }: &RunView| {
            let left =
                seconds_left.map(|s| indicatif::HumanDuration(Duration::from_secs(s as u64)));
            let mixed = entry.mixed.then(|| "mixed builds".to_string());
            vec![
                entry.label.clone(),
                word(entry.state),
                format!("{}/{}", entry.episodes_done, entry.episodes),
                entry.figure.map(|figure| Estimate::of(&[figure]).to_string()).unwrap_or_default(),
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
