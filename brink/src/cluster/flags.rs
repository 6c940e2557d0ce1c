//! Flags that several of the cluster's commands share.

use std::net::{AddrParseError, SocketAddr};

use std::path::{Path, PathBuf};
use std::task::Poll;

use crate::signals::stop_signals;
use brink_cluster::telemetry::{Health, Telemetry};
use brink_cluster::{Redis, Secret, unique_name};
use brink_common::BadInput;
use brink_store::Build;
use clap::Args;
use clap::builder::BoolishValueParser;
use tokio::signal::unix::{SignalKind, signal};

#[derive(Args, Debug)]
pub struct RedisFlags {
    /// redis://[[USER]:PASSWORD@]HOST[:PORT][/DB], rediss://… for TLS, or unix://PATH
    #[arg(long, value_name = "URL", env = "BRINK_REDIS", hide_env_values = true)]
    redis: Option<Secret>,
    /// In place of a password in the URL
    #[arg(long, value_name = "TEXT", env = "BRINK_REDIS_PASSWORD", hide_env_values = true)]
    redis_password: Option<Secret>,
    /// A file that holds the password
    #[arg(
        long,
        value_name = "FILE",
        env = "BRINK_REDIS_PASSWORD_FILE",
        conflicts_with = "redis_password"
    )]
    redis_password_file: Option<PathBuf>,
    /// Starts every key, so that clusters can share a Redis
    #[arg(long, value_name = "NAME", env = "BRINK_PREFIX", default_value = "brink")]
    prefix: String,
}

/// The flags that learners and actors share.
#[derive(Args, Debug)]
pub struct ServiceFlags {
    #[command(flatten)]
    pub redis: RedisFlags,
    /// What actors must show to learners
    #[arg(long, value_name = "TEXT", env = "BRINK_TOKEN", hide_env_values = true)]
    token: Option<Secret>,
    /// A file that holds the token
    #[arg(long, value_name = "FILE", env = "BRINK_TOKEN_FILE", conflicts_with = "token")]
    token_file: Option<PathBuf>,
    /// Allow traffic between hosts without TLS
    #[arg(long, env = "BRINK_PLAINTEXT", value_parser = BoolishValueParser::new())]
    pub plaintext: bool,
    /// Serve /metrics, /healthz, /readyz and gRPC health here, to anyone
    #[arg(long, value_name = "ADDR", env = "BRINK_METRICS", value_parser = parse_socket_address)]
    metrics: Option<SocketAddr>,
    /// Log a JSON object a line
    #[arg(long, env = "BRINK_JSON_LOGS", value_parser = BoolishValueParser::new())]
    json_logs: bool,
    /// error, warn, info or debug
    #[arg(long, value_name = "LEVEL", env = "BRINK_LOG_LEVEL", default_value = "info")]
    log_level: tracing::Level,
}

/// The name, health and telemetry of a running learner or actor.
pub struct ServiceContext {
    pub name: String,
    pub health: Health,
    pub telemetry: Telemetry,
}

/// Parses a socket address. It takes IPv4 in brackets too, so that a manifest's `[$(POD_IP)]:PORT`
/// suits either family.
pub fn parse_socket_address(text: &str) -> Result<SocketAddr, AddrParseError> {
    text.parse().or_else(|_| text.replace(['[', ']'], "").parse())
}

pub fn read_file(path: &Path) -> Result<String, BadInput> {
    std::fs::read_to_string(path)
        .map_err(|error| BadInput(format!("cannot read {}: {error}", path.display())))
}

fn read_secret(given: &Option<Secret>, file: &Option<PathBuf>) -> Result<Option<Secret>, BadInput> {
    let from_file =
        |file| read_file(file).map(|text| text.trim_end_matches(['\r', '\n']).to_string().into());
    Ok(file.as_deref().map(from_file).transpose()?.or(given.clone()))
}

impl RedisFlags {
    pub fn is_given(&self) -> bool {
        self.redis.is_some()
    }

    pub fn open(&self) -> Result<Redis, BadInput> {
        let missing = || BadInput("name the cluster with --redis URL or BRINK_REDIS".to_string());
        let password = read_secret(&self.redis_password, &self.redis_password_file)?;
        Redis::new(self.redis.as_ref().ok_or_else(missing)?, password.as_ref(), &self.prefix)
    }
}

impl ServiceFlags {
    pub fn token(&self) -> Result<Option<Secret>, BadInput> {
        let is_sendable = |text: &str| {
            (1..=1024).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_graphic())
        };
        match read_secret(&self.token, &self.token_file)? {
            Some(token) if !is_sendable(token.expose()) => {
                Err(BadInput("the token must be 1 to 1024 ASCII characters, with no space".into()))
            }
            token => Ok(token),
        }
    }

    /// Names the process and starts its telemetry. `role` is `learner` or `actor`.
    pub async fn start(
        &self,
        role: &str,
        threads: usize,
        build: &Build,
    ) -> anyhow::Result<ServiceContext> {
        // In Kubernetes this is the pod's name.
        let name = unique_name(&std::env::var("HOSTNAME").unwrap_or(role.to_string()));
        let telemetry =
            Telemetry::start(&format!("brink-{role}"), &name, self.json_logs, self.log_level)?;
        let Build { version, fingerprint, .. } = build;
        tracing::info!(
            threads,
            "{role} of version {version} and fingerprint {fingerprint} starting as {name}"
        );
        let health = Health::default();
        if let Some(address) = self.metrics {
            telemetry.serve(address, &health).await?;
        }
        Ok(ServiceContext { name, health, telemetry })
    }
}

/// Starts listening for Ctrl-C and SIGTERM, and returns a future that ends at the first.
pub fn termination() -> std::io::Result<impl Future<Output = ()>> {
    let listen = |number| signal(SignalKind::from_raw(number));
    let mut signals: Vec<_> = stop_signals().into_iter().map(listen).collect::<Result<_, _>>()?;
    Ok(std::future::poll_fn(move |context| {
        match signals.iter_mut().any(|signal| signal.poll_recv(context).is_ready()) {
            true => Poll::Ready(()),
            false => Poll::Pending,
        }
    }))
}
