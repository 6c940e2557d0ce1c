//! `brink actor`

use std::path::PathBuf;
use std::time::Duration;

use brink_cluster::{ActorEntry, Worker};
use brink_experiment::Catalog;
use clap::Args;
use tonic::transport::{Certificate, ClientTlsConfig};

use super::block_on;
use super::flags::{Service, ServiceFlags, read, termination};
use crate::fingerprint::this_build;
use crate::input::Threads;

/// One thread moves the messages of this many that play.
const PLAYERS_A_MESSENGER: usize = 16;

#[derive(Args)]
pub struct ActorCommand {
    #[command(flatten)]
    service: ServiceFlags,
    #[command(flatten)]
    threads: Threads,
    /// The PEM certificate that signed the learners' [default: the system's]
    #[arg(long, value_name = "FILE", env = "BRINK_TLS_CA")]
    tls_ca: Option<PathBuf>,
    /// The name in the learners' certificates [default: the host that each advertises]
    #[arg(long, value_name = "NAME", env = "BRINK_TLS_NAME")]
    tls_name: Option<String>,
}

impl ActorCommand {
    pub fn run(self, catalog: &Catalog) -> anyhow::Result<()> {
        let flags = &self.service;
        let (redis, token, threads) = (flags.redis.open()?, flags.token()?, self.threads.start()?);
        let build = this_build(catalog)?;
        let mut tls = match &self.tls_ca {
            Some(path) => ClientTlsConfig::new().ca_certificate(Certificate::from_pem(read(path)?)),
            None => ClientTlsConfig::new().with_native_roots(),
        };
        if let Some(name) = &self.tls_name {
            tls = tls.domain_name(name);
        }
        block_on(threads.div_ceil(PLAYERS_A_MESSENGER), async {
            let termination = termination()?;
            let Service { name, health, telemetry } = flags.start("actor", threads, &build).await?;
            let worker = Worker {
                name: name.clone(),
                redis: redis.clone(),
                catalog: catalog.clone(),
                version: build.version,
                fingerprint: build.fingerprint,
                threads,
                token,
                tls,
                plaintext: flags.plaintext,
                health,
            };
            let ended = tokio::select! {
                refused = worker.run() => refused.map(drop),
                () = termination => Ok(()),
            };
            let goodbye =
                tokio::time::timeout(Duration::from_secs(1), redis.withdraw::<ActorEntry>(&name));
            let _ = tokio::join!(goodbye, telemetry.finish());
            ended
        })
    }
}
