//! A learner: it takes runs from a cluster's queue and trains them on the episodes of actors.

mod background;
mod dispatch;
mod fair_share;
mod grpc;
mod leased_run;
mod order;
mod reconciler;
mod scheduler;
mod supervisor;
mod unserved;

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::Context;
use brink_common::BadInput;
use brink_experiment::Catalog;
use brink_experiment::python_env::EnvDescription;
use brink_learner::Device;
use brink_proto::wire::learner_server::LearnerServer;
use brink_proto::{CHUNK_BYTES, PING_INTERVAL, WINDOW_BYTES};
use brink_store::{Build, Store, StoreError, StoreRoot};
use tokio::runtime::Handle;
use tokio::sync::Notify;
use tonic::transport::server::TcpIncoming;
use tonic::transport::{Server, ServerTlsConfig};

use crate::telemetry::Health;
use crate::{Counter, ErrorLog, LearnerEntry, Redis, Secret, unique_name};
use dispatch::Dispatcher;
use grpc::GrpcService;
use reconciler::Reconciler;
use supervisor::Supervisor;
use unserved::UnservedExperiments;

/// The service behind `brink learner`.
pub struct LearnerService {
    pub name: String,
    pub redis: Redis,
    pub store: Store,
    pub catalog: Catalog,
    pub build: Build,
    pub device: Device,
    pub threads: usize,
    /// The most runs that it trains at once.
    pub max_runs: usize,
    /// The number of threads that play episodes in this process.
    pub local_actors: usize,
    pub checkpoint_every: Duration,
    /// How long its runs stay its own after its last heartbeat.
    pub lease_ttl: Duration,
    /// A run fails after this many attempts in a row without a new checkpoint.
    pub max_attempts: u32,
    pub health: Health,
}

/// The socket that actors connect to, and its security.
pub struct Listener {
    pub incoming: TcpIncoming,
    /// The address that actors should dial.
    pub url: String,
    pub token: Option<Secret>,
    pub tls: Option<ServerTlsConfig>,
}

/// What the learner's threads have in common.
struct Shared {
    learner: LearnerService,
    reconciler: Reconciler,
    dispatcher: Arc<Dispatcher>,
    /// A separate connection for weights and data, which would delay the heartbeat.
    bulk_redis: Redis,
    /// A notification brings the next heartbeat forward.
    wake: Notify,
    /// The heartbeat sets this when Redis did not know the learner, so that it is refilled.
    redis_is_new: AtomicBool,
    store_errors: Mutex<ErrorLog>,
    unserved: UnservedExperiments,
    /// A run holds this lock during its last attempt, until that has written a checkpoint.
    last_attempt_lock: Arc<tokio::sync::Mutex<()>>,
    finished: Counter,
    failed: Counter,
}

impl LearnerService {
    /// Returns the catalog and the build that an experiment's runs have. For an environment in Python,
    /// both follow from what its submitter found.
    fn program_for(&self, environment: Option<&Arc<EnvDescription>>) -> (Catalog, Build) {
        match environment {
            Some(it) => (it.catalog(), self.build.clone().with_environment(it.probes.clone())),
            None => (self.catalog.clone(), self.build.clone()),
        }
    }

    /// Waits for Redis and the store, and works until `shutdown`. It then checkpoints and gives
    /// its leases back. Some of its threads last as long as the process.
    pub async fn serve(
        self,
        listener: Listener,
        shutdown: impl Future<Output = ()>,
    ) -> anyhow::Result<()> {
        let mut server = Server::builder()
            .http2_keepalive_interval(Some(PING_INTERVAL))
            .http2_keepalive_timeout(Some(2 * PING_INTERVAL))
            .initial_stream_window_size(WINDOW_BYTES)
            .initial_connection_window_size(WINDOW_BYTES)
            .max_frame_size(CHUNK_BYTES as u32);
        if let Some(tls) = listener.tls {
            let refuse = |error| {
                let cause = anyhow::Error::from(error).root_cause().to_string();
                BadInput(format!("cannot use --tls-cert and --tls-key: {cause}"))
            };
            server = server.tls_config(tls.timeout(2 * PING_INTERVAL)).map_err(refuse)?;
        }
        let mut shutdown = std::pin::pin!(shutdown);
        let store_root = tokio::select! {
            store_root = self.wait_for_store() => store_root?,
            () = &mut shutdown => return Ok(()),
        };
        tracing::info!("storing in {}", store_root.location());
        let shared = Shared::start(self, store_root);
        let grpc_service = GrpcService {
            dispatcher: shared.dispatcher.clone(),
            bulk_redis: shared.bulk_redis.clone(),
            publish_errors: Arc::default(),
            build: shared.learner.build.clone(),
            token: listener.token,
        };
        let service = LearnerServer::new(grpc_service).max_decoding_message_size(2 * CHUNK_BYTES);
        let router = server.add_routes(shared.learner.health.routes().add_service(service));
        let mut server =
            tokio::spawn(router.serve_with_incoming(listener.incoming.with_nodelay(Some(true))));

        let mut supervisor = Supervisor::new(shared, listener.url);
        let result = tokio::select! {
            () = shutdown => Ok(()),
            refusal = supervisor.run() => Err(refusal.into()),
            served = &mut server => served?.context("the gRPC server has stopped"),
        };
        tracing::info!("checkpointing and giving the runs back");
        supervisor.shut_down().await;
        result
    }

    /// Retries until Redis and the store answer, or until one of them refuses the learner.
    async fn wait_for_store(&self) -> anyhow::Result<StoreRoot> {
        let mut error_log = ErrorLog::default();
        loop {
            match self.open_store().await {
                Err(error) if error.is::<BadInput>() => return Err(error),
                result => match error_log.record(result) {
                    Some(store_root) => return Ok(store_root),
                    None => tokio::time::sleep(Duration::from_millis(500)).await,
                },
            }
        }
    }

    async fn open_store(&self) -> anyhow::Result<StoreRoot> {
        let others = match self.redis.members::<LearnerEntry>().await {
            Err(error) if error.is_denied => return Err(BadInput(error.to_string()).into()),
            others => others?,
        };
        let store = self.store.clone();
        let open = tokio::task::spawn_blocking(|| StoreRoot::open(store, &unique_name("store")));
        let store_root = match open.await? {
            Err(StoreError::Refused(reason)) => return Err(reason.into()),
            Err(StoreError::Damaged(damage)) => return Err(BadInput(damage).into()),
            store_root => store_root?,
        };
        check_store(&store_root, others.iter())?;
        Ok(store_root)
    }
}

/// Checks that the other learners use the same store.
fn check_store<'a>(
    store_root: &StoreRoot,
    mut others: impl Iterator<Item = &'a LearnerEntry>,
) -> Result<(), BadInput> {
    let Some(LearnerEntry { name, store, .. }) =
        others.find(|other| other.store_id != store_root.id)
    else {
        return Ok(());
    };
    Err(BadInput(format!(
        "{} is not the store of learner {name} ({store}): share one, or use another --prefix",
        store_root.location()
    )))
}

impl Shared {
    fn start(learner: LearnerService, store_root: StoreRoot) -> Arc<Self> {
        let redis = learner.redis.clone();
        let runtime = Handle::current();
        let shared = Arc::new(Self {
            bulk_redis: redis.with_new_connection(),
            reconciler: Reconciler {
                store_root,
                redis,
                runtime,
                last_snapshot: Mutex::default(),
                watched: Mutex::default(),
            },
            dispatcher: Dispatcher::new(),
            wake: Notify::new(),
            redis_is_new: AtomicBool::new(false),
            store_errors: Mutex::default(),
            unserved: UnservedExperiments::default(),
            last_attempt_lock: Arc::default(),
            finished: Counter::new("brink.learner.runs_finished", "Runs finished"),
            failed: Counter::new("brink.learner.runs_failed", "Runs failed"),
            learner,
        });
        tokio::spawn(shared.dispatcher.clone().run_timer());
        for _ in 0..shared.learner.local_actors {
            let dispatcher = shared.dispatcher.clone();
            let now = std::time::Instant::now();
            let (actor_id, tasks) = dispatcher.scheduler().join(1, Vec::new(), now);
            std::thread::spawn(move || dispatcher.play_locally(actor_id, tasks));
        }
        for background_task in [Self::run_request_loop, Self::run_results_loop] {
            let shared = shared.clone();
            std::thread::spawn(move || background_task(&shared));
        }
        shared
    }
}
