//! The registry of live learners and actors. An entry lasts only as long as its owner renews it.

use std::collections::BTreeMap;
use std::time::Duration;

use brink_common::Progress;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::connection::{encode, millis, script};
use crate::{Lease, Redis, RedisError, Throughput};

/// A process's entry in the registry.
pub trait Member: Serialize + DeserializeOwned {
    /// The name of the Redis key that lists the processes of this kind.
    const ROLE: &str;

    fn name(&self) -> &str;
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct LearnerEntry {
    pub name: String,
    /// The address that actors connect to: `http://HOST:PORT` or `https://HOST:PORT`.
    pub url: String,
    pub store: String,
    /// This id is the same for learners that share a store, wherever each has mounted it.
    pub store_id: String,
    pub threads: usize,
    /// The number of runs that it would train at once. It is zero while the learner is stopping,
    /// has no actors or cannot reach the store.
    #[serde(rename = "slots")]
    pub run_capacity: usize,
    /// The number of threads of the actors that are connected to it, local ones included.
    pub actor_threads: usize,
    pub local_actors: usize,
    pub runs: Vec<RunProgress>,
    /// A learner's `busy_threads` counts the runs that are learning rather than waiting for
    /// episodes.
    #[serde(rename = "pace")]
    pub throughput: Throughput,
    /// The mean number of actor threads that are playing its episodes.
    pub playing_threads: f64,
    /// The experiments that none of its actors can serve, each with the reason.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub unserved: BTreeMap<String, String>,
    /// The error that is holding it up, if there is one.
    #[serde(rename = "trouble")]
    pub error: Option<String>,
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
    /// The number of learners that it is connected to.
    pub learners: usize,
    /// The number of episodes that it has played since it started.
    pub episodes: u64,
    #[serde(rename = "pace")]
    pub throughput: Throughput,
    /// The error that is holding it up, if there is one.
    #[serde(rename = "trouble")]
    pub error: Option<String>,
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

/// Appends a random suffix to `stem`, so that a restarted process is never taken for the one before
/// it.
pub fn unique_name(stem: &str) -> String {
    format!("{stem}-{}", &uuid::Uuid::new_v4().simple().to_string()[..10])
}

impl Redis {
    /// Adds or renews the member's entry. Returns whether it is new to Redis.
    pub(crate) async fn register<M: Member>(
        &self,
        member: &M,
        ttl: Duration,
    ) -> Result<bool, RedisError> {
        let arguments = (M::ROLE, member.name(), encode(member), millis(ttl));
        self.run_script(script!("register"), arguments).await
    }

    pub async fn deregister<M: Member>(&self, name: &str) -> Result<(), RedisError> {
        self.query(redis::pipe().hdel(self.key(M::ROLE), name), 0).await
    }

    /// Returns the live members of one role, sorted by name.
    pub async fn members<M: Member>(&self) -> Result<Vec<M>, RedisError> {
        let entries: Vec<String> = self.run_script(script!("members"), M::ROLE).await?;
        // One process of another version must not hide the others.
        let mut members: Vec<M> = entries.iter().flat_map(|entry| self.decode(entry)).collect();
        members.sort_by(|a, b| a.name().cmp(b.name()));
        Ok(members)
    }
}
