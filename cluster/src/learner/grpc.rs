//! The actors' streams: who may play, and what is accepted from them.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use brink_proto::wire::from_actor::Message;
use brink_proto::wire::learner_server::Learner;
use brink_proto::{AUTHORIZATION, Answer, Assembler, PING_EVERY, bearer, wire};
use brink_store::Build;
use futures::stream::{self, BoxStream};
use sha2::{Digest, Sha256};
use tokio::sync::mpsc::{Sender, UnboundedReceiver};
use tonic::{Code, Request, Response, Status, Streaming};

use super::dispatch::Dispatcher;
use super::order::Piece;
use crate::{Redis, Secret, Trouble, lock};

const MOST_THREADS: u32 = 4096;
const LONGEST_PLAY: Duration = Duration::from_secs(86_400);

type Tasks = Sender<Result<wire::Task, Status>>;

#[derive(Clone)]
pub struct Gate {
    pub dispatcher: Arc<Dispatcher>,
    pub weights: Redis,
    pub weights_trouble: Arc<Mutex<Trouble>>,
    pub build: Build,
    pub token: Option<Secret>,
}

/// An actor's words as they may be logged.
fn quoted(text: &str) -> String {
    text.escape_debug().take(80).collect()
}

#[tonic::async_trait]
impl Learner for Gate {
    type PlayStream = BoxStream<'static, Result<wire::Task, Status>>;

    async fn play(
        &self,
        mut request: Request<Streaming<wire::FromActor>>,
    ) -> Result<Response<Self::PlayStream>, Status> {
        let address = request.remote_addr().map(|address| address.to_string()).unwrap_or_default();
        let admitted = self.admit(&mut request).await;
        let hello = admitted.inspect_err(|status| self.note_refusal(&address, status))?;
        let actor = format!("{} ({address})", quoted(&hello.name));
        tracing::info!(threads = hello.threads, "actor {actor} joined");

        let (gate, (tasks, mut outbox)) = (self.clone(), tokio::sync::mpsc::channel(16));
        let (seat, pieces) = self.dispatcher.board().join(hello.threads as usize, Instant::now());
        tokio::spawn(async move {
            let ended = tokio::select! {
                ended = gate.receive(seat, request.into_inner()) => ended,
                () = gate.send(seat, pieces, &tasks) => Ok(()),
                () = tasks.closed() => Ok(()),
            };
            gate.dispatcher.board().leave(seat, ended.is_ok(), Instant::now());
            match ended {
                Ok(()) => tracing::info!("actor {actor} left"),
                Err(status) => {
                    gate.note_refusal(&actor, &status);
                    let _ = tasks.send(Err(status)).await;
                }
            }
        });
        Ok(Response::new(Box::pin(stream::poll_fn(move |context| outbox.poll_recv(context)))))
    }
}

impl Gate {
    async fn admit(
        &self,
        request: &mut Request<Streaming<wire::FromActor>>,
    ) -> Result<wire::Hello, Status> {
        if let Some(token) = &self.token {
            let given = request.metadata().get(AUTHORIZATION).map(|value| value.as_bytes());
            // Comparing hashes lets the time taken tell nothing of the token.
            if given.map(Sha256::digest) != Some(Sha256::digest(bearer(token.expose()))) {
                return Err(Status::unauthenticated("the token is wrong or missing"));
            }
        }
        let first = tokio::time::timeout(2 * PING_EVERY, request.get_mut().message()).await;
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
                    quoted(actor)
                )));
            }
        }
        match (1..=MOST_THREADS).contains(&hello.threads) {
            true => Ok(hello),
            false => Err(Status::failed_precondition(format!(
                "an actor has 1 to {MOST_THREADS} threads"
            ))),
        }
    }

    /// A task goes out only once its weights and data are in Redis.
    async fn send(&self, seat: u64, mut pieces: UnboundedReceiver<Piece>, tasks: &Tasks) {
        while let Some(piece) = pieces.recv().await {
            let policy = piece.order.assignment.policy.as_ref();
            let published = piece.order.run.publish(&self.weights, policy).await;
            let published =
                published.map_err(|error| format!("cannot publish weights or data: {error}"));
            if lock(&self.weights_trouble).note(published).is_none() {
                self.dispatcher.board().decline(seat, &piece, None, Instant::now());
                continue;
            }
            let _ = tasks.send(Ok(piece.task().into())).await;
        }
    }

    /// `Ok` when the actor has gone, and else why it is sent away.
    async fn receive(
        &self,
        seat: u64,
        mut stream: Streaming<wire::FromActor>,
    ) -> Result<(), Status> {
        let mut assembler = Assembler::default();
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
            let piece = self.dispatcher.board().piece(seat, chunk.task);
            let piece = piece.ok_or_else(|| refuse("its task was never given".to_string()))?;
            let failure = match assembler.add(chunk, piece.most_bytes()).map_err(refuse)? {
                None => continue,
                Some(Answer::Played { weights_sha256, episodes, seconds }) => {
                    piece.check(&weights_sha256, &episodes).map_err(refuse)?;
                    let time = Duration::try_from_secs_f64(seconds).unwrap_or_default();
                    self.dispatcher.deliver(seat, &piece, episodes, time.min(LONGEST_PLAY));
                    continue;
                }
                Some(Answer::Failed(cause)) => Some(cause),
                Some(Answer::NoWeights(cause)) => {
                    tracing::debug!(run = %piece.order.run.id, "an actor lacks weights or data: {cause}");
                    piece.order.run.note_missing(piece.weights_sha256()).await;
                    None
                }
            };
            self.dispatcher.board().decline(seat, &piece, failure, Instant::now());
        }
    }

    fn note_refusal(&self, actor: &str, status: &Status) {
        self.dispatcher.refusals.add(1);
        tracing::warn!("refused actor {actor}: {}", status.message());
    }
}
