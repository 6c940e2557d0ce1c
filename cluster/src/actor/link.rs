//! The stream to one learner.

use std::convert::Infallible;
use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use brink_common::Stop;
use brink_proto::wire::learner_client::LearnerClient;
use brink_proto::{AUTHORIZATION, PING_EVERY, TASKS_PER_THREAD, bearer, wire};
use futures::{StreamExt, TryStreamExt, stream};
use tonic::metadata::MetadataValue;
use tonic::transport::{Channel, Endpoint};
use tonic::{Code, Request, Status};

use super::Worker;
use super::stage::Stage;
use crate::LearnerEntry;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum LinkError {
    /// Trying again will end the same way.
    #[error("refused: {0}")]
    Refused(String),
    #[error("{0}")]
    Lost(String),
}

impl LinkError {
    pub fn is_refusal(&self) -> bool {
        matches!(self, Self::Refused(_))
    }

    fn lost(error: impl Into<anyhow::Error>) -> Self {
        Self::Lost(error.into().root_cause().to_string())
    }
}

impl From<Status> for LinkError {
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
pub async fn serve(stage: Arc<Stage>, learner: LearnerEntry) -> Result<Infallible, LinkError> {
    let worker = &stage.worker;
    let hello = wire::Hello {
        name: worker.name.clone(),
        version: worker.version.clone(),
        fingerprint: worker.fingerprint.clone(),
        threads: worker.threads as u32,
    };
    // While the learner does not read, answers wait here and no further task is taken.
    let (answers, mut outbox) = tokio::sync::mpsc::channel(1);
    let chunks =
        stream::poll_fn(move |context| outbox.poll_recv(context)).flat_map(stream::iter::<Vec<_>>);
    let mut request = Request::new(stream::iter([wire::FromActor::from(hello)]).chain(chunks));
    if let Some(token) = &worker.token {
        let mut value = MetadataValue::try_from(bearer(token.expose())).map_err(LinkError::lost)?;
        value.set_sensitive(true);
        request.metadata_mut().insert(AUTHORIZATION, value);
    }
    let open = async {
        let mut client = LearnerClient::new(connect(worker, &learner.url).await?);
        Ok::<_, LinkError>(client.play(request).await?.into_inner())
    };
    let silent = |_| LinkError::Lost(format!("{} does not answer", learner.url));
    let tasks = tokio::time::timeout(2 * PING_EVERY, open).await.map_err(silent)??;

    tracing::info!("playing for learner {} at {}", learner.name, learner.url);
    stage.connected.fetch_add(1, Relaxed);
    let hung_up = Stop::default();
    let answer = |task: wire::Task| async {
        let task = task.try_into().map_err(LinkError::Lost)?;
        answers.send(stage.answer(task, hung_up.clone()).await).await.or(Ok(()))
    };
    // One more than the learner hands out, so that the stream's end is seen even at full load.
    let at_once = TASKS_PER_THREAD * worker.threads + 1;
    let ended = tasks.map_err(LinkError::from).try_for_each_concurrent(at_once, answer).await;
    hung_up.request();
    stage.connected.fetch_sub(1, Relaxed);
    ended.and(Err(LinkError::Lost("it has left".to_string())))
}

async fn connect(worker: &Worker, url: &str) -> Result<Channel, LinkError> {
    let mut endpoint = Endpoint::from_shared(url.to_string()).map_err(LinkError::lost)?;
    let host = endpoint.uri().host().unwrap_or_default().trim_matches(['[', ']']);
    let is_local = host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback());
    if endpoint.uri().scheme_str() == Some("https") {
        endpoint = endpoint.tls_config(worker.tls.clone()).map_err(LinkError::lost)?;
    } else if !is_local && !worker.plaintext {
        return Err(LinkError::Refused(format!(
            "{url} has no TLS; pass --plaintext if that is meant"
        )));
    }
    let endpoint =
        endpoint.http2_keep_alive_interval(PING_EVERY).keep_alive_timeout(2 * PING_EVERY);
    let unreachable =
        |error| LinkError::Lost(format!("cannot reach {url}: {}", LinkError::lost(error)));
    endpoint.connect().await.map_err(unreachable)
}
