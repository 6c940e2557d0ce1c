//! The learner's gRPC service: it authenticates actors, sends them tasks and validates their
//! answers.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use brink_proto::wire::from_actor::Message;
use brink_proto::wire::learner_server::Learner;
use brink_proto::{AUTHORIZATION, Answer, AnswerAssembler, PING_INTERVAL, bearer, wire};
use brink_store::Build;
use futures::stream::{self, BoxStream};
use sha2::{Digest, Sha256};
use tokio::sync::mpsc::{Sender, UnboundedReceiver};
use tonic::{Code, Request, Response, Status, Streaming};

use super::dispatch::Dispatcher;
use super::order::RolloutTask;
use crate::{ErrorLog, Redis, Secret, lock};

const MAX_ACTOR_THREADS: u32 = 4096;
/// The limit on the playing time that an actor can report for a task.
const MAX_PLAY_TIME: Duration = Duration::from_secs(86_400);

type TaskSender = Sender<Result<wire::Task, Status>>;

#[derive(Clone)]
pub struct GrpcService {
    pub dispatcher: Arc<Dispatcher>,
    pub bulk_redis: Redis,
    pub publish_errors: Arc<Mutex<ErrorLog>>,
    pub build: Build,
    pub token: Option<Secret>,
}

/// Escapes and shortens text from an actor, so that it is safe to log.
fn sanitize(text: &str) -> String {
    text.escape_debug().take(80).collect()
}

#[tonic::async_trait]
impl Learner for GrpcService {
    type PlayStream = BoxStream<'static, Result<wire::Task, Status>>;

    async fn play(
        &self,
        mut request: Request<Streaming<wire::FromActor>>,
    ) -> Result<Response<Self::PlayStream>, Status> {
        let address = request.remote_addr().map(|address| address.to_string()).unwrap_or_default();
        let admitted = self.admit(&mut request).await;
        let hello = admitted.inspect_err(|status| self.record_refusal(&address, status))?;
        let actor = format!("{} ({address})", sanitize(&hello.name));
        tracing::info!(threads = hello.threads, "actor {actor} joined");

        let grpc_service = self.clone();
        let (sender, mut receiver) = tokio::sync::mpsc::channel(16);
        let (actor_id, tasks) = self.dispatcher.scheduler().join(
            hello.threads as usize,
            hello.environments,
            Instant::now(),
        );
        tokio::spawn(async move {
            let result = tokio::select! {
                result = grpc_service.receive(actor_id, &actor, request.into_inner()) => result,
                () = grpc_service.send(actor_id, tasks, &sender) => Ok(()),
                () = sender.closed() => Ok(()),
            };
            grpc_service.dispatcher.scheduler().leave(actor_id, result.is_ok(), Instant::now());
            match result {
                Ok(()) => tracing::info!("actor {actor} left"),
                Err(status) => {
                    grpc_service.record_refusal(&actor, &status);
                    let _ = sender.send(Err(status)).await;
                }
            }
        });
        Ok(Response::new(Box::pin(stream::poll_fn(move |context| receiver.poll_recv(context)))))
    }
}

impl GrpcService {
    /// Checks the actor's token, build and number of threads, and returns its hello.
    async fn admit(
        &self,
        request: &mut Request<Streaming<wire::FromActor>>,
    ) -> Result<wire::Hello, Status> {
        if let Some(token) = &self.token {
            let given = request.metadata().get(AUTHORIZATION).map(|value| value.as_bytes());
            // Hashes are compared, so that the time taken reveals nothing of the token.
            if given.map(Sha256::digest) != Some(Sha256::digest(bearer(token.expose()))) {
                return Err(Status::unauthenticated("the token is wrong or missing"));
            }
        }
        let first = tokio::time::timeout(2 * PING_INTERVAL, request.get_mut().message()).await;
        let Ok(Ok(Some(wire::FromActor { message: Some(Message::Hello(hello)) }))) = first else {
            return Err(Status::invalid_argument("a stream must begin with a hello"));
        };
        for (what, actor, learner) in [
            ("version", &hello.version, &self.build.version),
            ("fingerprint", &hello.fingerprint, &self.build.fingerprint),
        ] {
            if actor != learner {
                return Err(Status::failed_precondition(format!(
                    "the actor's {what} is {} and the learner's is {learner}: run one build on both",
                    sanitize(actor)
                )));
            }
        }
        match (1..=MAX_ACTOR_THREADS).contains(&hello.threads) {
            true => Ok(hello),
            false => Err(Status::failed_precondition(format!(
                "an actor has 1 to {MAX_ACTOR_THREADS} threads"
            ))),
        }
    }

    /// Sends the actor its tasks, each only once its weights and data are in Redis.
    async fn send(
        &self,
        actor_id: u64,
        mut tasks: UnboundedReceiver<RolloutTask>,
        sender: &TaskSender,
    ) {
        while let Some(task) = tasks.recv().await {
            let policy = task.order.assignment.policy.as_ref();
            let published = task.order.run.publish(&self.bulk_redis, policy).await;
            let published =
                published.map_err(|error| format!("cannot publish weights or data: {error}"));
            if lock(&self.publish_errors).record(published).is_none() {
                self.dispatcher.scheduler().decline(actor_id, &task, None, Instant::now());
                continue;
            }
            let _ = sender.send(Ok(task.to_message().into())).await;
        }
    }

    /// Takes in the actor's answers. Returns `Ok` when the actor has gone, or else the reason to
    /// refuse it.
    async fn receive(
        &self,
        actor_id: u64,
        name: &str,
        mut stream: Streaming<wire::FromActor>,
    ) -> Result<(), Status> {
        let mut assembler = AnswerAssembler::default();
        loop {
            let chunk = match stream.message().await {
                Ok(Some(wire::FromActor { message: Some(Message::Chunk(chunk)) })) => chunk,
                Ok(Some(_)) => {
                    return Err(Status::invalid_argument("only chunks follow the hello"));
                }
                Err(too_large) if too_large.code() == Code::OutOfRange => return Err(too_large),
                Ok(None) | Err(_) => return Ok(()),
            };
            let refuse = |reason| Status::invalid_argument(format!("bad answer: {reason}"));
            let task = self.dispatcher.scheduler().find_task(actor_id, chunk.task);
            let task = task.ok_or_else(|| refuse("its task was never given".to_string()))?;
            let failure = match assembler.add(chunk, task.max_answer_bytes()).map_err(refuse)? {
                None => continue,
                Some(Answer::Played { weights_sha256, episodes, seconds }) => {
                    task.check(&weights_sha256, &episodes).map_err(refuse)?;
                    let time = Duration::try_from_secs_f64(seconds).unwrap_or_default();
                    self.dispatcher.deliver(actor_id, &task, episodes, time.min(MAX_PLAY_TIME));
                    continue;
                }
                Some(Answer::Failed(cause)) => Some(cause),
                Some(Answer::Unfit(reason)) => {
                    let reason = format!("the actor {name} was refused: {reason}");
                    tracing::warn!(run = %task.order.run.id, "{reason}");
                    self.dispatcher.refusals.add(1);
                    self.dispatcher.scheduler().exclude(actor_id, &task, reason, Instant::now());
                    continue;
                }
                Some(Answer::NoWeights(cause)) => {
                    tracing::debug!(run = %task.order.run.id, "an actor lacks weights or data: {cause}");
                    task.order.run.mark_missing(task.weights_sha256()).await;
                    None
                }
            };
            self.dispatcher.scheduler().decline(actor_id, &task, failure, Instant::now());
        }
    }

    fn record_refusal(&self, actor: &str, status: &Status) {
        self.dispatcher.refusals.add(1);
        tracing::warn!("refused actor {actor}: {}", status.message());
    }
}
