//! An implementation of [`Rollouts`] whose episodes are played by whichever actors are connected.

use std::sync::mpsc::Receiver;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use brink_actor::play_in_turn;
use brink_common::{Episode, Halt, Stop};
use brink_rl::{Assignment, Delivery, Rollouts};
use tokio::sync::mpsc::UnboundedReceiver;

use super::order::{Order, RolloutTask, RunContext};
use super::scheduler::{OrderResult, TaskScheduler};
use crate::{Counter, lock, telemetry};

/// How often a run that waits for episodes checks for a stop. The episodes themselves wake it at
/// once.
const STOP_POLL_INTERVAL: Duration = Duration::from_millis(50);

/// The task scheduler behind its lock, and the counters of its work.
pub struct Dispatcher {
    scheduler: Mutex<TaskScheduler>,
    pub episodes: Counter,
    pub slots: Counter,
    pub playing: Counter,
    pub waiting: Counter,
    pub refusals: Counter,
    duplicates: Counter,
    reissued: Counter,
}

/// The [`Rollouts`] of one run.
pub struct RunRollouts {
    pub dispatcher: Arc<Dispatcher>,
    pub run: Arc<RunContext>,
}

/// An order that a run is waiting for. Dropping it cancels the order.
struct PendingDelivery {
    dispatcher: Arc<Dispatcher>,
    order_id: u64,
    result_receiver: Receiver<OrderResult>,
}

impl Dispatcher {
    pub fn new() -> Arc<Self> {
        let dispatcher = Arc::new(Self {
            scheduler: Mutex::default(),
            episodes: Counter::new("brink.learner.episodes", "Episodes taken in"),
            slots: Counter::new("brink.learner.slots", "Slots of training episodes received"),
            playing: Counter::of_time(
                "brink.learner.playing",
                "Time that actors spent on its episodes",
            ),
            waiting: Counter::of_time(
                "brink.learner.waiting",
                "Time that runs waited for episodes",
            ),
            refusals: Counter::new("brink.learner.refusals", "Actors and answers refused"),
            duplicates: Counter::new(
                "brink.learner.duplicates",
                "Episodes that were no longer needed",
            ),
            reissued: Counter::new("brink.learner.reissued", "Tasks handed out again"),
        });
        let observed = dispatcher.clone();
        telemetry::gauge("brink.learner.actors", "Actors connected", move || {
            observed.scheduler().actor_count()
        });
        dispatcher
    }

    pub fn scheduler(&self) -> MutexGuard<'_, TaskScheduler> {
        lock(&self.scheduler)
    }

    /// Checks for late tasks periodically, and never returns.
    pub async fn run_timer(self: Arc<Self>) {
        loop {
            tokio::time::sleep(Duration::from_millis(100)).await;
            let mut scheduler = self.scheduler();
            scheduler.tick(Instant::now());
            self.reissued.add(std::mem::take(&mut scheduler.reissued));
        }
    }

    pub fn deliver(
        &self,
        actor_id: u64,
        task: &RolloutTask,
        episodes: Vec<Episode>,
        time: Duration,
    ) {
        task.record_time(time);
        self.playing.add_time(time);
        self.slots.add(episodes.iter().map(Episode::trajectory_slots).sum());
        let new_count = self.scheduler().deliver(actor_id, task, episodes, Instant::now()) as u64;
        self.episodes.add(new_count);
        self.duplicates.add(task.count() - new_count);
    }

    /// Makes the calling thread an actor for as long as the process lasts. It needs neither gRPC
    /// nor Redis.
    pub fn play_locally(&self, actor_id: u64, mut tasks: UnboundedReceiver<RolloutTask>) {
        while let Some(task) = tasks.blocking_recv() {
            let episodes = task.episodes.clone();
            let start = Instant::now();
            let span = tracing::debug_span!("play", run = %task.order.run.id);
            telemetry::join_trace(&span, &task.order.traceparent);
            let assignment = Assignment { episodes, ..task.order.assignment.clone() };
            match span.in_scope(|| play_in_turn(&assignment, &Stop::default())) {
                Ok(episodes) => self.deliver(actor_id, &task, episodes, start.elapsed()),
                Err(halt) => self.scheduler().decline(
                    actor_id,
                    &task,
                    Some(halt.to_string()),
                    Instant::now(),
                ),
            }
        }
    }
}

impl Rollouts for RunRollouts {
    fn order(&self, assignment: Assignment) -> Box<dyn Delivery> {
        let run = self.run.clone();
        let traceparent = telemetry::traceparent();
        let mut scheduler = self.dispatcher.scheduler();
        let id = scheduler.next_id();
        let result_receiver =
            scheduler.add_order(Order { id, run, assignment, traceparent }, Instant::now());
        Box::new(PendingDelivery {
            dispatcher: self.dispatcher.clone(),
            order_id: id,
            result_receiver,
        })
    }
}

impl Delivery for PendingDelivery {
    fn collect(self: Box<Self>, stop: &Stop) -> Result<Vec<Episode>, Halt> {
        while !stop.is_requested() {
            let start = Instant::now();
            let received = self.result_receiver.recv_timeout(STOP_POLL_INTERVAL);
            self.dispatcher.waiting.add_time(start.elapsed());
            if let Ok(result) = received {
                return result;
            }
        }
        Err(Halt::Stopped)
    }
}

impl Drop for PendingDelivery {
    fn drop(&mut self) {
        self.dispatcher.scheduler().cancel_order(self.order_id);
    }
}
