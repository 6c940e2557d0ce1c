//! The policy weights that actors are using, named by the hash of their content.

use brink_common::RunId;
use brink_rl::{Policy, PolicyLayout};

use crate::{Redis, RedisError};

/// A learner deletes the weights that it no longer needs, so only those of one that died expire.
const TTL_S: u64 = 120;
/// Redis 7 gives a new ACL user no channel. Nothing in Brink reads this one, so a refusal is ignored.
const ANNOUNCE: &str = "redis.pcall('PUBLISH', ARGV[1], ARGV[2])";

impl Redis {
    /// Stores the weights, announces them as `RUN SHA256`, and deletes the run's `retired` weights.
    pub(crate) async fn publish_weights(
        &self,
        run: &RunId,
        policy: &Policy,
        retired: &[String],
    ) -> Result<(), RedisError> {
        let mut commands = self.delete_commands(run, retired);
        let bytes = policy.parameter_bytes();
        commands.set_ex(self.weights_key(run, policy.sha256()), &bytes[..], TTL_S);
        let message = format!("{run} {}", policy.sha256());
        commands.cmd("EVAL").arg((ANNOUNCE, 0, self.key("weights"), message));
        self.query(&commands, bytes.len()).await
    }

    pub(crate) async fn delete_weights(
        &self,
        run: &RunId,
        retired: &[String],
    ) -> Result<(), RedisError> {
        self.query(&self.delete_commands(run, retired), 0).await
    }

    /// Returns `None` if the weights are missing or do not match their hash.
    pub(crate) async fn fetch_weights(
        &self,
        run: &RunId,
        sha256: &str,
        layout: PolicyLayout,
    ) -> Result<Option<Policy>, RedisError> {
        let size = layout.parameter_count() * size_of::<f32>();
        let bytes = self.fetch_weight_bytes(run, sha256, size).await?;
        Ok(bytes.and_then(|bytes| Policy::from_parameter_bytes(layout, &bytes).ok()))
    }

    /// Does the same for the weights' bytes. Their expected `size` sets how long it waits.
    pub(crate) async fn fetch_weight_bytes(
        &self,
        run: &RunId,
        sha256: &str,
        size: usize,
    ) -> Result<Option<Vec<u8>>, RedisError> {
        let key = self.weights_key(run, sha256);
        let (bytes,): (Option<Vec<u8>>,) = self.query(redis::pipe().get(key), size).await?;
        Ok(bytes.filter(|bytes| Policy::sha256_of(bytes) == sha256))
    }

    fn delete_commands(&self, run: &RunId, retired: &[String]) -> redis::Pipeline {
        let mut commands = redis::pipe();
        for sha256 in retired {
            commands.del(self.weights_key(run, sha256));
        }
        commands
    }

    fn weights_key(&self, run: &RunId, sha256: &str) -> String {
        self.key(format!("weights:{run}:{sha256}"))
    }
}
