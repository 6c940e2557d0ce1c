//! `brink learner`

use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;
use std::time::Duration;

use brink_cluster::{LearnerService, Listener};
use brink_common::BadInput;
use brink_experiment::Catalog;
use brink_store::Store;
use clap::builder::RangedU64ValueParser;
use clap::{Args, value_parser};
use tonic::codegen::http::uri::Authority;
use tonic::transport::server::TcpIncoming;
use tonic::transport::{Identity, ServerTlsConfig};

use super::block_on;
use super::flags::{ServiceContext, ServiceFlags, parse_socket_address, read_file, termination};
use crate::fingerprint::this_build;
use crate::input::ComputeFlags;

#[derive(Args)]
pub struct LearnerCommand {
    /// A folder or s3://BUCKET/PREFIX, the same for all learners
    #[arg(long, value_name = "DIR", env = "BRINK_STORE")]
    store: String,
    /// Where actors connect; port 0 takes a free one. Beyond loopback it needs a token and TLS
    #[arg(long, value_name = "ADDR", env = "BRINK_LISTEN", default_value = "127.0.0.1:0", value_parser = parse_socket_address)]
    listen: SocketAddr,
    /// HOST[:PORT] as actors should dial it [default: --listen]
    #[arg(long, value_name = "ADDR", env = "BRINK_ADVERTISE")]
    advertise: Option<String>,
    /// A PEM certificate chain
    #[arg(long, value_name = "FILE", env = "BRINK_TLS_CERT", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// Its PEM key
    #[arg(long, value_name = "FILE", env = "BRINK_TLS_KEY", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// Threads that play episodes in this process
    #[arg(long, value_name = "N", env = "BRINK_LOCAL_ACTORS", default_value_t = 0, value_parser = count_parser(0))]
    local_actors: usize,
    /// Runs trained at once [default: twice --threads, as runs wait for episodes]
    #[arg(long, value_name = "N", env = "BRINK_RUNS", value_parser = count_parser(1))]
    runs: Option<usize>,
    #[command(flatten)]
    computing: ComputeFlags,
    /// Silence after which other learners take this one's runs
    #[arg(long, value_name = "SECONDS", env = "BRINK_LEASE", default_value_t = 15, value_parser = value_parser!(u64).range(1..=3600))]
    lease: u64,
    /// A run fails when this many attempts in a row break off before a checkpoint
    #[arg(long, value_name = "N", env = "BRINK_MAX_ATTEMPTS", default_value_t = 5, value_parser = value_parser!(u32).range(1..))]
    max_attempts: u32,
    #[command(flatten)]
    service: ServiceFlags,
}

fn count_parser(min: u64) -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(min..=4096)
}

impl LearnerCommand {
    pub fn run(self, catalog: &Catalog) -> anyhow::Result<()> {
        let flags = &self.service;
        let redis = flags.redis.open()?;
        let store = Store::open(&self.store)?;
        let threads = self.computing.threads.start()?;
        let build = this_build(catalog)?;
        block_on(threads.div_ceil(2), async {
            let termination = termination()?;
            let listener = self.bind_listener()?;
            let ServiceContext { name, health, telemetry } =
                flags.start("learner", threads, &build).await?;
            tracing::info!(
                "listening on {} for actors, who dial {}",
                listener.incoming.local_addr()?,
                listener.url
            );
            let learner = LearnerService {
                name,
                redis,
                store,
                catalog: catalog.clone(),
                build,
                device: self.computing.device,
                threads,
                max_runs: self.runs.unwrap_or(2 * threads),
                local_actors: self.local_actors,
                checkpoint_every: self.computing.checkpoint_every,
                lease_ttl: Duration::from_secs(self.lease),
                max_attempts: self.max_attempts,
                health,
            };
            let result = learner.serve(listener, termination).await;
            telemetry.finish().await;
            result
        })
    }

    fn bind_listener(&self) -> anyhow::Result<Listener> {
        let token = self.service.token()?;
        let listen = self.listen;
        let tls = match self.tls_cert.as_ref().zip(self.tls_key.as_ref()) {
            Some((cert, key)) => Some(
                ServerTlsConfig::new()
                    .identity(Identity::from_pem(read_file(cert)?, read_file(key)?)),
            ),
            None => None,
        };
        let refuse = |reason: &str| BadInput(format!("listening on {listen} {reason}"));
        if !listen.ip().is_loopback() && token.is_none() {
            return Err(refuse("needs a token: set BRINK_TOKEN here and for the actors").into());
        }
        if !listen.ip().is_loopback() && tls.is_none() && !self.service.plaintext {
            return Err(
                refuse("needs TLS: pass --tls-cert and --tls-key, or else --plaintext").into()
            );
        }
        if listen.ip().is_unspecified() && self.advertise.is_none() {
            return Err(
                refuse("needs --advertise HOST, the address that actors should dial").into()
            );
        }
        let incoming =
            TcpIncoming::bind(listen).map_err(|error| refuse(&format!("failed: {error}")))?;
        let bound = incoming.local_addr()?;
        let address = match &self.advertise {
            Some(given) => advertised_address(given, bound.port()).ok_or_else(|| {
                BadInput(format!("--advertise must be HOST or HOST:PORT, not {given:?}"))
            })?,
            None => bound.to_string(),
        };
        let url = format!("{}://{address}", if tls.is_some() { "https" } else { "http" });
        Ok(Listener { incoming, url, token, tls })
    }
}

/// Returns the `HOST:PORT` that `--advertise` means, or `None` if it is malformed. A pod's address
/// comes without brackets, even if it is IPv6.
fn advertised_address(given: &str, port: u16) -> Option<String> {
    if let Ok(ip) = given.parse::<IpAddr>() {
        return Some(SocketAddr::new(ip, port).to_string());
    }
    let authority: Authority = given.parse().ok()?;
    let address = format!("{}:{}", authority.host(), authority.port_u16().unwrap_or(port));
    ([authority.host(), &address].contains(&given) && !authority.host().is_empty())
        .then_some(address)
}

#[cfg(test)]
mod tests {
    use super::advertised_address;

    #[test]
    fn an_advertised_address_takes_the_listening_port_unless_it_has_one() {
        for (given, address) in [
            ("10.0.0.7", Some("10.0.0.7:7000")),
            ("fd00::7", Some("[fd00::7]:7000")),
            ("[fd00::7]:9", Some("[fd00::7]:9")),
            ("learner.example", Some("learner.example:7000")),
            ("learner:99999", None),
            ("user@learner:9", None),
            ("http://learner", None),
            (":9", None),
        ] {
            assert_eq!(advertised_address(given, 7000).as_deref(), address, "{given}");
        }
    }
}
