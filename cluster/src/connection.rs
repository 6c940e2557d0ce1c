//! One connection to Redis, made when it is needed and dropped when it fails.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use brink_common::BadInput;
use redis::aio::MultiplexedConnection;
use redis::io::tcp::TcpSettings;
use redis::{AsyncConnectionConfig, Client, ErrorKind, FromRedisValue, IntoConnectionInfo};
use redis::{RedisResult, Script, ToRedisArgs};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Secret, lock};

/// The time-out of a call that moves little data.
const BASE_TIMEOUT: Duration = Duration::from_secs(5);
/// A call that moves a lot of data is given longer, as if at this speed.
const SLOWEST_BYTES_PER_S: f64 = 2e6;

/// A failed call to Redis. Its message names the server's address, never its password.
#[derive(Clone, Debug, thiserror::Error)]
#[error("Redis at {address}: {cause}")]
pub struct RedisError {
    address: String,
    cause: String,
    /// Whether the password is wrong or missing, so that waiting will not help.
    pub is_denied: bool,
}

/// A client of one cluster's keys in Redis. Clones share the connection.
#[derive(Clone)]
pub struct Redis {
    client: Client,
    prefix: Arc<str>,
    // `ConnectionManager` keeps a connection that has only timed out, so it would never get past
    // one that has silently died.
    connection: Arc<Mutex<Option<MultiplexedConnection>>>,
}

impl Redis {
    /// Creates a client without connecting. `password` takes precedence over one in the URL.
    pub fn new(url: &Secret, password: Option<&Secret>, prefix: &str) -> Result<Self, BadInput> {
        // The parser's own messages may quote the URL.
        let refuse = |_| {
            let form = "redis://[[USER]:PASSWORD@]HOST[:PORT][/DB], or rediss:// for TLS";
            BadInput(format!("--redis must be {form}; percent-encode a password's punctuation"))
        };
        let is_allowed = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
        if !(1..=64).contains(&prefix.len()) || !prefix.chars().all(is_allowed) {
            return Err(BadInput("--prefix must be 1 to 64 letters, digits or - _ .".to_string()));
        }
        let mut info = url.expose().into_connection_info().map_err(refuse)?;
        if let Some(password) = password {
            let settings = info.redis_settings().clone().set_password(password.expose());
            info = info.set_redis_settings(settings);
        }
        let info = info.set_tcp_settings(TcpSettings::default().set_nodelay(true));
        let client = Client::open(info).map_err(refuse)?;
        Ok(Self { client, prefix: format!("{prefix}:").into(), connection: Arc::default() })
    }

    /// Returns a client with a connection of its own, so that its large transfers delay no other
    /// calls.
    #[must_use]
    pub(crate) fn with_new_connection(&self) -> Self {
        Self { connection: Arc::default(), ..self.clone() }
    }

    pub(crate) fn address(&self) -> String {
        self.client.get_connection_info().addr().to_string()
    }

    pub(crate) fn key(&self, name: impl std::fmt::Display) -> String {
        format!("{}{name}", self.prefix)
    }

    /// Runs a pipeline. `bytes` estimates how much will be sent or received, and extends the
    /// time-out.
    pub(crate) async fn query<T: FromRedisValue>(
        &self,
        commands: &redis::Pipeline,
        bytes: usize,
    ) -> Result<T, RedisError> {
        self.call(bytes, async { commands.query_async(&mut self.connect().await?).await }).await
    }

    /// Runs a script from [`script!`], whose first argument is the prefix.
    pub(crate) async fn run_script<T: FromRedisValue>(
        &self,
        script: &Script,
        arguments: impl ToRedisArgs,
    ) -> Result<T, RedisError> {
        let arguments = arguments.to_redis_args();
        let mut invocation = script.arg(&*self.prefix);
        invocation.arg(&arguments);
        let bytes = arguments.iter().map(Vec::len).sum();
        self.call(bytes, async { invocation.invoke_async(&mut self.connect().await?).await }).await
    }

    pub(crate) fn decode<T: DeserializeOwned>(&self, json: &str) -> Result<T, RedisError> {
        let describe = |error| format!("it holds data of another version of Brink ({error})");
        serde_json::from_str(json).map_err(|error| self.error(describe(error), false))
    }

    /// Awaits `call` with a time-out. Any failure drops the connection, so the next call
    /// reconnects.
    async fn call<T>(
        &self,
        bytes: usize,
        call: impl Future<Output = RedisResult<T>>,
    ) -> Result<T, RedisError> {
        let timeout = BASE_TIMEOUT + Duration::from_secs_f64(bytes as f64 / SLOWEST_BYTES_PER_S);
        let error = match tokio::time::timeout(timeout, call).await {
            Ok(Ok(value)) => return Ok(value),
            Ok(Err(error)) => {
                let is_denied = error.kind() == ErrorKind::AuthenticationFailed
                    || error.to_string().contains("NOAUTH");
                match is_denied {
                    true => self.error("the password is wrong or missing".to_string(), true),
                    false => self.error(error.to_string(), false),
                }
            }
            Err(_) => self.error(format!("no answer in {} s", timeout.as_secs()), false),
        };
        *lock(&self.connection) = None;
        Err(error)
    }

    async fn connect(&self) -> RedisResult<MultiplexedConnection> {
        if let Some(connection) = lock(&self.connection).clone() {
            return Ok(connection);
        }
        let config =
            AsyncConnectionConfig::new().set_connection_timeout(None).set_response_timeout(None);
        let connection = self.client.get_multiplexed_async_connection_with_config(&config).await?;
        Ok(lock(&self.connection).get_or_insert(connection).clone())
    }

    pub(crate) fn error(&self, cause: String, is_denied: bool) -> RedisError {
        RedisError { address: self.address(), cause, is_denied }
    }
}

pub(crate) fn encode(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("what Redis holds is plain data")
}

pub(crate) fn millis(duration: Duration) -> u64 {
    duration.as_millis() as u64
}

/// Expands to the script in `scripts/NAME.lua`, after the prelude that all scripts share.
macro_rules! script {
    ($name:literal) => {{
        const CODE: &str = concat!(
            include_str!("scripts/prelude.lua"),
            include_str!(concat!("scripts/", $name, ".lua"))
        );
        static SCRIPT: std::sync::LazyLock<redis::Script> =
            std::sync::LazyLock::new(|| redis::Script::new(CODE));
        &*SCRIPT
    }};
}
pub(crate) use script;
