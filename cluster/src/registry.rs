//! Who is alive. An entry lasts only as long as its owner renews it.

use std::time::Duration;

use brink_common::Progress;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::connection::{encode, millis, script};
use crate::{Lease, Pace, Redis, RedisError};

pub trait Member: Serialize + DeserializeOwned {
    const ROLE: &str;

    fn name(&self) -> &str;
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct LearnerEntry {
    pub name: String,
    /// Where actors connect: `http://HOST:PORT` or `https://HOST:PORT`.
    pub url: String,
    pub store: String,
    /// Equal for learners that share a store, wherever each has mounted it.
    pub store_id: String,
    pub threads: usize,
    /// Runs that it would train at once; none while it is stopping or in trouble.
    pub slots: usize,
    /// Threads of the actors that are connected to it, local ones included.
    pub actor_threads: usize,
    pub local_actors: usize,
    pub runs: Vec<RunProgress>,
    /// Its `busy_threads` are runs that are learning rather than waiting for episodes.
    pub pace: Pace,
    /// Threads that are playing its episodes, on average.
    pub playing_threads: f64,
    pub trouble: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RunProgress {
    #[serde(flatten)]
    pub lease: Lease,
    #[serde(flatten)]
    pub progress: Progress,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ActorEntry {
    pub name: String,
    pub threads: usize,
    /// Learners that it is connected to.
    pub learners: usize,
    /// Episodes that it has played since it started.
    pub episodes: u64,
    pub pace: Pace,
    pub trouble: Option<String>,
}

impl Member for LearnerEntry {
    const ROLE: &str = "learners";

    fn name(&self) -> &str {
        &self.name
    }
}

impl Member for ActorEntry {
    const ROLE: &str = "actors";

    fn name(&self) -> &str {
        &self.name
    }
}

/// `stem` and a random suffix, so that a restarted process is never taken for the one before it.
pub fn unique_name(stem: &str) -> String {
    format!("{stem}-{}", &uuid::Uuid::new_v4().simple().to_string()[..10])
}

impl Redis {
    /// Returns whether Redis did not know the member.
    pub(crate) async fn announce<M: Member>(
        &self,
        member: &M,
        life: Duration,
    ) -> Result<bool, RedisError> {
        self.run(script!("announce"), (M::ROLE, member.name(), encode(member), millis(life))).await
    }

    pub async fn withdraw<M: Member>(&self, name: &str) -> Result<(), RedisError> {
        self.query(redis::pipe().hdel(self.key(M::ROLE), name), 0).await
    }

    /// In order of name.
    pub async fn members<M: Member>(&self) -> Result<Vec<M>, RedisError> {
        let entries: Vec<String> = self.run(script!("members"), M::ROLE).await?;
        // One process of another version must not hide the others.
        let mut members: Vec<M> = entries.iter().flat_map(|entry| self.decode(entry)).collect();
        members.sort_by(|a, b| a.name().cmp(b.name()));
        Ok(members)
    }
}
