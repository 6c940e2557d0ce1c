//! An actor's gRPC stream to one learner.

use std::convert::Infallible;
use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use brink_common::Stop;
use brink_proto::wire::learner_client::LearnerClient;
use brink_proto::{AUTHORIZATION, PING_INTERVAL, TASKS_PER_THREAD, bearer, wire};
use futures::{StreamExt, TryStreamExt, stream};
use tonic::metadata::MetadataValue;
use tonic::transport::{Channel, Endpoint};
use tonic::{Code, Request, Status};

use super::ActorService;
use super::executor::TaskExecutor;
use crate::LearnerEntry;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum StreamError {
    /// The learner or the actor's own settings forbid the stream, so a retry would end the same
    /// way.
    #[error("refused: {0}")]
    Refused(String),
    #[error("{0}")]
    Lost(String),
}

impl StreamError {
    pub fn is_refusal(&self) -> bool {
        matches!(self, Self::Refused(_))
    }

    fn lost(error: impl Into<anyhow::Error>) -> Self {
        Self::Lost(error.into().root_cause().to_string())
    }
}

impl From<Status> for StreamError {
    fn from(status: Status) -> Self {
        match status.code() {
            Code::Unauthenticated | Code::FailedPrecondition => {
                Self::Refused(status.message().into())
            }
            _ => Self::Lost(format!("the stream ended: {}", status.message())),
        }
    }
}

/// Plays for the learner until the stream ends.
pub async fn serve(
    executor: Arc<TaskExecutor>,
    learner: LearnerEntry,
) -> Result<Infallible, StreamError> {
    let service = &executor.service;
    let hello = wire::Hello {
        name: service.name.clone(),
        version: service.version.clone(),
        fingerprint: service.fingerprint.clone(),
        threads: service.threads as u32,
        environments: service.python.iter().flat_map(|it| it.environments()).cloned().collect(),
    };
    // While the learner does not read, answers wait here and no further task is taken.
    let (sender, mut receiver) = tokio::sync::mpsc::channel(1);
    let chunks = stream::poll_fn(move |context| receiver.poll_recv(context))
        .flat_map(stream::iter::<Vec<_>>);
    let mut request = Request::new(stream::iter([wire::FromActor::from(hello)]).chain(chunks));
    if let Some(token) = &service.token {
        let mut value =
            MetadataValue::try_from(bearer(token.expose())).map_err(StreamError::lost)?;
        value.set_sensitive(true);
        request.metadata_mut().insert(AUTHORIZATION, value);
    }
    let open = async {
        let mut client = LearnerClient::new(connect(service, &learner.url).await?);
        Ok::<_, StreamError>(client.play(request).await?.into_inner())
    };
    let timed_out = |_| StreamError::Lost(format!("{} does not answer", learner.url));
    let tasks = tokio::time::timeout(2 * PING_INTERVAL, open).await.map_err(timed_out)??;

    tracing::info!("playing for learner {} at {}", learner.name, learner.url);
    executor.connected.fetch_add(1, Relaxed);
    let disconnected = Stop::default();
    let answer = |task: wire::Task| async {
        let task = task.try_into().map_err(StreamError::Lost)?;
        sender.send(executor.answer(task, disconnected.clone()).await).await.or(Ok(()))
    };
    // The limit is one more than the learner hands out, so that the stream's end is seen even at
    // full load.
    let max_concurrent = TASKS_PER_THREAD * service.threads + 1;
    let result =
        tasks.map_err(StreamError::from).try_for_each_concurrent(max_concurrent, answer).await;
    disconnected.request();
    executor.connected.fetch_sub(1, Relaxed);
    result.and(Err(StreamError::Lost("it has left".to_string())))
}

async fn connect(service: &ActorService, url: &str) -> Result<Channel, StreamError> {
    let mut endpoint = Endpoint::from_shared(url.to_string()).map_err(StreamError::lost)?;
    let host = endpoint.uri().host().unwrap_or_default().trim_matches(['[', ']']);
    let is_local = host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback());
    if endpoint.uri().scheme_str() == Some("https") {
        endpoint = endpoint.tls_config(service.tls.clone()).map_err(StreamError::lost)?;
    } else if !is_local && !service.plaintext {
        return Err(StreamError::Refused(format!(
            "{url} has no TLS; pass --plaintext if that is meant"
        )));
    }
    let endpoint =
        endpoint.http2_keep_alive_interval(PING_INTERVAL).keep_alive_timeout(2 * PING_INTERVAL);
    let unreachable =
        |error| StreamError::Lost(format!("cannot reach {url}: {}", StreamError::lost(error)));
    endpoint.connect().await.map_err(unreachable)
}
