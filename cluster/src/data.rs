//! Datasets on their way from `submit` to a learner, and from learners to actors.

use std::sync::Arc;

use brink_common::data::{self, Dataset};

use crate::{Redis, RedisError};

/// Whoever needs a dataset after this says so, and it is offered again.
const LIFE_S: i64 = 300;

impl Redis {
    /// Sends the dataset, unless Redis has it.
    pub async fn offer_data(&self, dataset: &Arc<Dataset>) -> Result<(), RedisError> {
        let key = self.data_key(&dataset.name);
        if let (true,) = self.query(redis::pipe().expire(&key, LIFE_S), 0).await? {
            return Ok(());
        }
        let dataset = dataset.clone();
        let csv = self.aside(move || data::to_csv(&dataset.content)).await?;
        self.query(redis::pipe().set_ex(key, &csv[..], LIFE_S as u64), csv.len()).await
    }

    /// Makes the dataset known to this process, fetching it only if it is not yet.
    pub async fn fetch_data(&self, name: &str) -> Result<Arc<Dataset>, RedisError> {
        if let Some(dataset) = data::find(name) {
            return Ok(dataset);
        }
        let key = self.data_key(name);
        let (size,) = self.query(redis::pipe().strlen(&key), 0).await?;
        let (csv,): (Option<Vec<u8>>,) = self.query(redis::pipe().get(&key), size).await?;
        let csv = csv.ok_or_else(|| self.error(format!("it does not hold {name}"), false))?;
        let owned = name.to_string();
        match self.aside(move || data::restore(&owned, &csv)).await? {
            Ok(dataset) => {
                data::forget_unused();
                tracing::info!("fetched {name}");
                Ok(dataset)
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
