//! A MinIO server on loopback.

use std::net::SocketAddr;
use std::path::Path;

use futures::TryStreamExt;
use object_store::aws::{AmazonS3, AmazonS3Builder};
use object_store::{ObjectStore, ObjectStoreExt};

use super::process::{Process, free_port, server, wait_until};
use super::proxy::RUNTIME;

pub const STORE: &str = "s3://bucket/some/prefix";
pub const SECRET_KEY: &str = "secret-of-the-bucket";
const ACCESS_KEY: &str = "tester";

pub struct S3 {
    pub address: SocketAddr,
    client: AmazonS3,
    _server: Process,
}

/// Returns the environment variables with which a client looks nowhere else for a server or for
/// keys.
pub fn variables(endpoint: SocketAddr) -> [(&'static str, String); 4] {
    [
        ("AWS_ENDPOINT", format!("http://{endpoint}")),
        ("AWS_ALLOW_HTTP", "true".into()),
        ("AWS_ACCESS_KEY_ID", ACCESS_KEY.into()),
        ("AWS_SECRET_ACCESS_KEY", SECRET_KEY.into()),
    ]
}

impl S3 {
    pub fn start(folder: &Path) -> Self {
        let data = folder.join("minio");
        let address = SocketAddr::from(([127, 0, 0, 1], free_port()));
        std::fs::create_dir_all(data.join("bucket")).unwrap();
        let mut command = server("minio");
        command.args(["server", "--address", &address.to_string()]).arg(&data).env("HOME", folder);
        command.envs([("MINIO_ROOT_USER", ACCESS_KEY), ("MINIO_ROOT_PASSWORD", SECRET_KEY)]);
        command.envs([("MINIO_UPDATE", "off"), ("MINIO_BROWSER", "off"), ("MINIO_CI_CD", "on")]);
        let server = Process::start(&mut command, folder);
        server.await_log("API: ");

        #[allow(deprecated, reason = "it is the provider that Brink is built with")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let set = |builder: AmazonS3Builder, (key, value): (&str, String)| {
            builder.with_config(key.to_lowercase().parse().unwrap(), value)
        };
        let builder = variables(address).into_iter().fold(AmazonS3Builder::new(), set);
        let client = builder.with_bucket_name("bucket").build().unwrap();
        wait_until("the bucket", || RUNTIME.block_on(client.list_with_delimiter(None)).is_ok());
        Self { address, client, _server: server }
    }

    /// Returns every object, by its path in the bucket.
    pub fn objects(&self) -> std::collections::BTreeMap<String, Vec<u8>> {
        let read =
            async |meta: object_store::ObjectMeta| match self.client.get(&meta.location).await {
                Err(object_store::Error::NotFound { .. }) => Ok(None),
                object => Ok(Some((meta.location.to_string(), object?.bytes().await?.to_vec()))),
            };
        RUNTIME.block_on(self.client.list(None).try_filter_map(read).try_collect()).unwrap()
    }
}
