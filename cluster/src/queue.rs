//! The experiments and their runs, as copied from the store, and the leases on those runs.

use std::time::Duration;

use brink_common::RunId;
use serde::{Deserialize, Serialize};

use crate::connection::{encode, millis, script};
use crate::{Redis, RedisError};

/// An allowance for a reply whose size is not known beforehand.
const ALL_RUNS_BYTES: usize = 32 << 20;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Lease {
    pub experiment: String,
    pub run: RunId,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Standing {
    Waiting,
    /// Redis lists it as waiting: only its learner's entry says that it runs.
    Running,
    Finished,
    Failed,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RunEntry {
    pub run: RunId,
    pub label: String,
    pub state: Standing,
    pub episodes_done: u64,
    pub episodes: u64,
    pub figure: Option<f64>,
    pub mixed: bool,
    pub weights_sha256: Option<String>,
    pub cause: Option<String>,
}

/// An experiment as one request left it.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Listing {
    /// Empty for an experiment that is to be forgotten.
    pub request: String,
    pub submitted_unix_s: u64,
    pub cancelled: bool,
    /// In the order in which they should start.
    pub runs: Vec<RunEntry>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Summary {
    pub name: String,
    pub request: String,
    pub cancelled: bool,
    pub total: usize,
    /// Waiting or running; none once it is cancelled.
    pub left: usize,
    pub finished: usize,
    pub failed: usize,
    /// Whether `results.csv` holds every finished run.
    pub results_written: bool,
}

impl RunEntry {
    fn arguments(&self) -> (String, &'static str) {
        let standing = match self.state {
            Standing::Waiting | Standing::Running => "waiting",
            Standing::Finished => "finished",
            Standing::Failed => "failed",
        };
        (encode(self), standing)
    }
}

impl Redis {
    /// Renews the experiment's keys. Returns the request that they reflect, or "" for none.
    pub(crate) async fn keep(&self, name: &str) -> Result<String, RedisError> {
        Ok(self.run::<Option<String>>(script!("keep"), name).await?.unwrap_or_default())
    }

    /// Does nothing, and returns false, if `expected` is no longer what [`Self::keep`] returns.
    pub(crate) async fn publish(
        &self,
        name: &str,
        expected: &str,
        listing: &Listing,
    ) -> Result<bool, RedisError> {
        let Listing { request, submitted_unix_s, cancelled, runs } = listing;
        let runs: Vec<_> = runs.iter().map(|run| (run.run.as_str(), run.arguments())).collect();
        let arguments = (name, expected, request, submitted_unix_s, cancelled, runs);
        self.run(script!("publish"), arguments).await
    }

    /// Oldest first.
    pub async fn summaries(&self) -> Result<Vec<Summary>, RedisError> {
        let summaries: Vec<String> = self.run(script!("summaries"), None::<u8>).await?;
        summaries.iter().map(|summary| self.decode(summary)).collect()
    }

    /// In order of label.
    pub async fn runs(&self, name: &str) -> Result<Vec<RunEntry>, RedisError> {
        let key = self.key(format!("runs:{name}"));
        let (entries,): (Vec<String>,) =
            self.query(redis::pipe().hvals(key), ALL_RUNS_BYTES).await?;
        let runs = entries.iter().map(|entry| self.decode(entry));
        let mut runs = runs.collect::<Result<Vec<RunEntry>, _>>()?;
        runs.sort_by(|a, b| a.label.cmp(&b.label));
        Ok(runs)
    }

    pub(crate) async fn lease(
        &self,
        learner: &str,
        life: Duration,
    ) -> Result<Option<Lease>, RedisError> {
        let lease: Option<String> = self.run(script!("lease"), (learner, millis(life))).await?;
        lease.map(|lease| self.decode(&lease)).transpose()
    }

    /// False if another learner has the run, or if it is no longer wanted.
    pub(crate) async fn renew(
        &self,
        lease: &Lease,
        learner: &str,
        life: Duration,
    ) -> Result<bool, RedisError> {
        let arguments = (&lease.experiment, lease.run.as_str(), learner, millis(life));
        self.run(script!("renew"), arguments).await
    }

    /// `news` is where the run stands, and the request by which that was judged.
    pub(crate) async fn release(
        &self,
        lease: &Lease,
        learner: &str,
        news: Option<(&str, &RunEntry)>,
    ) -> Result<(), RedisError> {
        let news = news.map(|(request, entry)| (request, entry.arguments()));
        self.run(script!("release"), (&lease.experiment, lease.run.as_str(), learner, news)).await
    }

    /// Whether this learner, and no other for the length of `turn`, should write the results
    /// that the summary describes.
    pub(crate) async fn take_results_turn(
        &self,
        summary: &Summary,
        turn: Duration,
    ) -> Result<bool, RedisError> {
        let Summary { request, left, .. } = summary;
        let key = self.key(format!("turn:{request}:{}", if *left == 0 { "end" } else { "midway" }));
        let mut commands = redis::pipe();
        commands.cmd("SET").arg((key, "", "NX", "PX", millis(turn)));
        self.query(&commands, 0).await.map(|(is_mine,)| is_mine)
    }

    pub(crate) async fn note_results_written(&self, summary: &Summary) -> Result<(), RedisError> {
        self.run(script!("tabled"), (&summary.name, &summary.request, summary.finished)).await
    }
}
