//! The weights that are in play, by content hash.

use brink_common::RunId;
use brink_rl::{Policy, PolicyLayout};

use crate::{Redis, RedisError};

/// A learner deletes what it no longer needs; this is for the weights of one that died.
const LIFE_S: u64 = 120;

impl Redis {
    /// Also announces them as `RUN SHA256`, and deletes the run's `retired` weights.
    pub(crate) async fn publish_weights(
        &self,
        run: &RunId,
        policy: &Policy,
        retired: &[String],
    ) -> Result<(), RedisError> {
        let (mut commands, bytes) = (self.deleting(run, retired), policy.parameter_bytes());
        commands.set_ex(self.weights_key(run, policy.sha256()), &bytes[..], LIFE_S);
        commands.publish(self.key("weights"), format!("{run} {}", policy.sha256()));
        self.query(&commands, bytes.len()).await
    }

    pub(crate) async fn delete_weights(
        &self,
        run: &RunId,
        retired: &[String],
    ) -> Result<(), RedisError> {
        self.query(&self.deleting(run, retired), 0).await
    }

    /// `None` if they are missing, or are not what their name says.
    pub(crate) async fn weights(
        &self,
        run: &RunId,
        sha256: &str,
        layout: PolicyLayout,
    ) -> Result<Option<Policy>, RedisError> {
        let size = layout.architecture.parameters() * layout.networks * size_of::<f32>();
        let key = self.weights_key(run, sha256);
        let (bytes,): (Option<Vec<u8>>,) = self.query(redis::pipe().get(key), size).await?;
        let policy = bytes.and_then(|bytes| Policy::from_parameter_bytes(layout, &bytes).ok());
        Ok(policy.filter(|policy| policy.sha256() == sha256))
    }

    fn deleting(&self, run: &RunId, retired: &[String]) -> redis::Pipeline {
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
