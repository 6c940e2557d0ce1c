//! Datasets and initial policies on their way from `submit` to a learner, and datasets on theirs
//! from learners to actors. Both are named by their content.

use std::sync::Arc;

use brink_experiment::data::Dataset;
use brink_experiment::{InitialPolicy, data};

use crate::{Redis, RedisError};

/// Whoever needs one after this says so, and it is offered again.
const LIFE_S: i64 = 300;

impl Redis {
    /// Sends the dataset, unless Redis has it.
    pub(crate) async fn offer_data(&self, dataset: &Arc<Dataset>) -> Result<(), RedisError> {
        let owned = dataset.clone();
        self.offer(&dataset.name, move || data::to_csv(&owned.content)).await
    }

    pub(crate) async fn offer_policy(&self, policy: &Arc<InitialPolicy>) -> Result<(), RedisError> {
        let owned = policy.clone();
        self.offer(&policy.name, move || owned.bytes.clone()).await
    }

    /// Makes the dataset known to this process, fetching it only if it is not yet.
    pub(crate) async fn fetch_data(&self, name: &str) -> Result<Arc<Dataset>, RedisError> {
        if let Some(dataset) = data::find(name) {
            return Ok(dataset);
        }
        let dataset = self.fetch(name, |name, csv| data::restore(name, &csv)).await?;
        data::forget_unused();
        Ok(dataset)
    }

    pub(crate) async fn fetch_policy(&self, name: &str) -> Result<InitialPolicy, RedisError> {
        self.fetch(name, InitialPolicy::restore).await
    }

    async fn offer(
        &self,
        name: &str,
        encode: impl FnOnce() -> Vec<u8> + Send + 'static,
    ) -> Result<(), RedisError> {
        let key = self.data_key(name);
        if let (true,) = self.query(redis::pipe().expire(&key, LIFE_S), 0).await? {
            return Ok(());
        }
        let bytes = self.aside(encode).await?;
        self.query(redis::pipe().set_ex(key, &bytes[..], LIFE_S as u64), bytes.len()).await
    }

    async fn fetch<T: Send + 'static>(
        &self,
        name: &str,
        restore: fn(&str, Vec<u8>) -> Result<T, String>,
    ) -> Result<T, RedisError> {
        let key = self.data_key(name);
        let (size,) = self.query(redis::pipe().strlen(&key), 0).await?;
        let (bytes,): (Option<Vec<u8>>,) = self.query(redis::pipe().get(&key), size).await?;
        let bytes = bytes.ok_or_else(|| self.error(format!("it does not hold {name}"), false))?;
        let owned = name.to_string();
        match self.aside(move || restore(&owned, bytes)).await? {
            Ok(restored) => {
                tracing::info!("fetched {name}");
                Ok(restored)
            }
            Err(reason) => {
                // It would otherwise be taken for sent.
                self.query::<()>(redis::pipe().unlink(key), 0).await?;
                Err(self.error(format!("its {name} {reason}"), false))
            }
        }
    }

    /// For work of up to seconds, which must not hold up a heartbeat.
    async fn aside<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T, RedisError> {
        let done = tokio::task::spawn_blocking(work).await;
        done.map_err(|panic| self.error(panic.to_string(), false))
    }

    fn data_key(&self, name: &str) -> String {
        self.key(format!("data:{name}"))
    }
}
