//! Stores at `s3://BUCKET/PREFIX`, set up by the usual `AWS_*` variables.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use brink_common::BadInput;
use object_store::aws::AmazonS3Builder;
use object_store::path::Path;
use object_store::prefix::PrefixStore;
use object_store::{BackoffConfig, ObjectStore, RetryConfig};
use tokio::runtime::{Builder, Runtime};

pub(crate) const SCHEME: &str = "s3://";

/// The runtime is started by the first request, so that a directory store runs no network code.
pub(crate) static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    Builder::new_multi_thread().worker_threads(1).enable_all().build().expect("a thread can start")
});

/// Opens the store at `BUCKET/PREFIX`, the part of its URL that follows the scheme.
pub(crate) fn open(bucket_and_prefix: &str) -> Result<Arc<dyn ObjectStore>, BadInput> {
    let (bucket, prefix) = bucket_and_prefix.split_once('/').unwrap_or((bucket_and_prefix, ""));
    // This message quotes nothing, in case keys were written into the address.
    if bucket.is_empty() || !bucket.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
    {
        return Err(BadInput(format!(
            "an S3 store is {SCHEME}BUCKET/PREFIX, with its keys and endpoint in AWS_* variables"
        )));
    }
    let refuse =
        |error: &dyn std::error::Error| BadInput(format!("{SCHEME}{bucket_and_prefix}: {error}"));
    let prefix = Path::parse(prefix).map_err(|error| refuse(&error))?;
    #[allow(deprecated, reason = "the other provider takes minutes longer to build")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    // A short outage is ridden out here. After a longer one, runs go on from their checkpoints.
    let retry = RetryConfig {
        backoff: BackoffConfig { max_backoff: Duration::from_secs(1), ..BackoffConfig::default() },
        max_retries: 10,
        retry_timeout: Duration::from_secs(30),
    };
    let bucket = AmazonS3Builder::from_env().with_bucket_name(bucket).with_retry(retry).build();
    Ok(Arc::new(PrefixStore::new(bucket.map_err(|error| refuse(&error))?, prefix)))
}
