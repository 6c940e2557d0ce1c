//! `brink actor`

use std::path::PathBuf;
use std::time::Duration;

use brink_cluster::{ActorEntry, ActorService};
use clap::Args;
use tonic::transport::{Certificate, ClientTlsConfig};

use super::block_on;
use super::flags::{ServiceContext, ServiceFlags, read_file, termination};
use crate::Program;
use crate::fingerprint::this_build;
use crate::input::Threads;

/// One I/O thread carries the messages of this many threads that play.
const ROLLOUT_THREADS_PER_IO_THREAD: usize = 16;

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
    /// Serve environments in Python from this module; may be repeated. Nothing else is imported
    #[arg(long = "env", value_name = "MODULE", env = "BRINK_ENV", value_delimiter = ',')]
    environments: Vec<String>,
}

impl ActorCommand {
    pub fn run(self, program: Program<'_>) -> anyhow::Result<()> {
        let catalog = program.catalog;
        let flags = &self.service;
        let redis = flags.redis.open()?;
        let token = flags.token()?;
        let threads = self.threads.start()?;
        let build = this_build(catalog)?;
        let python = match self.environments.is_empty() {
            true => None,
            false => Some(program.interpreter()?.workers(&self.environments)?),
        };
        let mut tls = match &self.tls_ca {
            Some(path) => {
                ClientTlsConfig::new().ca_certificate(Certificate::from_pem(read_file(path)?))
            }
            None => ClientTlsConfig::new().with_native_roots(),
        };
        if let Some(name) = &self.tls_name {
            tls = tls.domain_name(name);
        }
        block_on(threads.div_ceil(ROLLOUT_THREADS_PER_IO_THREAD), async {
            let termination = termination()?;
            let ServiceContext { name, health, telemetry } =
                flags.start("actor", threads, &build).await?;
            let actor = ActorService {
                name: name.clone(),
                redis: redis.clone(),
                catalog: catalog.clone(),
                python,
                version: build.version,
                fingerprint: build.fingerprint,
                threads,
                token,
                tls,
                plaintext: flags.plaintext,
                health,
            };
            let result = tokio::select! {
                refused = actor.run() => refused.map(drop),
                () = termination => Ok(()),
            };
            let deregistration =
                tokio::time::timeout(Duration::from_secs(1), redis.deregister::<ActorEntry>(&name));
            let _ = tokio::join!(deregistration, telemetry.finish());
            result
        })
    }
}
