//! A learner: it takes runs from a cluster's queue and trains them on the episodes of actors.

mod board;
mod clerk;
mod dispatch;
mod grpc;
mod ledger;
mod order;
mod supervisor;
mod tenure;

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::Context;
use brink_common::BadInput;
use brink_experiment::Catalog;
use brink_learner::Device;
use brink_proto::wire::learner_server::LearnerServer;
use brink_proto::{CHUNK_BYTES, PING_EVERY, WINDOW_BYTES};
use brink_store::{Build, Shelf, Store, StoreError};
use tokio::runtime::Handle;
use tokio::sync::Notify;
use tonic::transport::server::TcpIncoming;
use tonic::transport::{Server, ServerTlsConfig};

use crate::telemetry::Health;
use crate::{LearnerEntry, Redis, Secret, Tally, Trouble, unique_name};
use dispatch::Dispatcher;
use grpc::Gate;
use ledger::Ledger;
use supervisor::Supervisor;

pub struct Learner {
    pub name: String,
    pub redis: Redis,
    pub store: Store,
    pub catalog: Catalog,
    pub build: Build,
    pub device: Device,
    pub threads: usize,
    /// Trained at once.
    pub runs: usize,
    pub local_actors: usize,
    pub checkpoint_every: Duration,
    /// How long its runs stay its own after it falls silent.
    pub lease: Duration,
    /// In a row and without a new checkpoint, before a run has failed.
    pub max_attempts: u32,
    pub health: Health,
}

/// Where actors connect.
pub struct Door {
    pub incoming: TcpIncoming,
    /// As actors should dial it.
    pub url: String,
    pub token: Option<Secret>,
    pub tls: Option<ServerTlsConfig>,
}

/// What the learner's threads have in common.
struct Shared {
    learner: Learner,
    ledger: Ledger,
    dispatcher: Arc<Dispatcher>,
    weights: Redis,
    /// Brings the next heartbeat forward.
    wake: Notify,
    redis_is_new: AtomicBool,
    store_trouble: Mutex<Trouble>,
    last_attempt: tokio::sync::Mutex<()>,
    finished: Tally,
    failed: Tally,
}

impl Learner {
    /// Waits for Redis and the store, and works until `shutdown`. It then checkpoints and gives
    /// its leases back. Some of its threads last as long as the process.
    pub async fn serve(self, door: Door, shutdown: impl Future<Output = ()>) -> anyhow::Result<()> {
        let mut server = Server::builder()
            .http2_keepalive_interval(Some(PING_EVERY))
            .http2_keepalive_timeout(Some(2 * PING_EVERY))
            .initial_stream_window_size(WINDOW_BYTES)
            .initial_connection_window_size(WINDOW_BYTES)
            .max_frame_size(CHUNK_BYTES as u32);
        if let Some(tls) = door.tls {
            let refuse = |error| {
                let cause = anyhow::Error::from(error).root_cause().to_string();
                BadInput(format!("cannot use --tls-cert and --tls-key: {cause}"))
            };
            server = server.tls_config(tls.timeout(2 * PING_EVERY)).map_err(refuse)?;
        }
        let mut shutdown = std::pin::pin!(shutdown);
        let shelf = tokio::select! {
            shelf = self.find_shelf() => shelf?,
            () = &mut shutdown => return Ok(()),
        };
        tracing::info!("storing in {}", shelf.location());
        let shared = Shared::start(self, shelf);
        let gate = Gate {
            dispatcher: shared.dispatcher.clone(),
            weights: shared.weights.clone(),
            weights_trouble: Arc::default(),
            build: shared.learner.build.clone(),
            token: door.token,
        };
        let service = LearnerServer::new(gate).max_decoding_message_size(2 * CHUNK_BYTES);
        let router = server.add_routes(shared.learner.health.routes().add_service(service));
        let mut server =
            tokio::spawn(router.serve_with_incoming(door.incoming.with_nodelay(Some(true))));

        let mut supervisor = Supervisor::new(shared, door.url);
        let ended = tokio::select! {
            () = shutdown => Ok(()),
            refusal = supervisor.run() => Err(refusal.into()),
            served = &mut server => served?.context("the gRPC server has stopped"),
        };
        tracing::info!("checkpointing and giving the runs back");
        supervisor.shut_down().await;
        ended
    }

    async fn find_shelf(&self) -> anyhow::Result<Shelf> {
        let mut trouble = Trouble::default();
        loop {
            match self.try_shelf().await {
                Err(error) if error.is::<BadInput>() => return Err(error),
                tried => match trouble.note(tried) {
                    Some(shelf) => return Ok(shelf),
                    None => tokio::time::sleep(Duration::from_millis(500)).await,
                },
            }
        }
    }

    async fn try_shelf(&self) -> anyhow::Result<Shelf> {
        let others = match self.redis.members::<LearnerEntry>().await {
            Err(error) if error.is_denied => return Err(BadInput(error.to_string()).into()),
            others => others?,
        };
        let store = self.store.clone();
        let shelf = match tokio::task::spawn_blocking(|| Shelf::open(store, &unique_name("store")))
            .await?
        {
            Err(StoreError::Refused(reason)) => return Err(reason.into()),
            Err(StoreError::Damaged(damage)) => return Err(BadInput(damage).into()),
            shelf => shelf?,
        };
        check_store(&shelf, others.iter())?;
        Ok(shelf)
    }
}

fn check_store<'a>(
    shelf: &Shelf,
    mut others: impl Iterator<Item = &'a LearnerEntry>,
) -> Result<(), BadInput> {
    let Some(LearnerEntry { name, store, .. }) = others.find(|other| other.store_id != shelf.id)
    else {
        return Ok(());
    };
    Err(BadInput(format!(
        "{} is not the store of learner {name} ({store}): share one, or use another --prefix",
        shelf.location()
    )))
}

impl Shared {
    fn start(learner: Learner, shelf: Shelf) -> Arc<Self> {
        let (redis, runtime) = (learner.redis.clone(), Handle::current());
        let shared = Arc::new(Self {
            weights: redis.separate(),
            ledger: Ledger { shelf, redis, runtime, last_book: Mutex::default() },
            dispatcher: Dispatcher::new(),
            wake: Notify::new(),
            redis_is_new: AtomicBool::new(false),
            store_trouble: Mutex::default(),
            last_attempt: tokio::sync::Mutex::default(),
            finished: Tally::new("brink.learner.runs_finished", "Runs finished"),
            failed: Tally::new("brink.learner.runs_failed", "Runs failed"),
            learner,
        });
        tokio::spawn(shared.dispatcher.clone().keep_time());
        for _ in 0..shared.learner.local_actors {
            let dispatcher = shared.dispatcher.clone();
            let seat = dispatcher.board().join(1, std::time::Instant::now());
            std::thread::spawn(move || dispatcher.play_locally(seat));
        }
        for chore in [Self::keep_books, Self::keep_results] {
            let shared = shared.clone();
            std::thread::spawn(move || chore(&shared));
        }
        shared
    }
}
