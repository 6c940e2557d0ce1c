//! Long work runs on threads of its own, which never take the GIL. The thread that called from
//! Python meanwhile handles signals and plays the episodes of the user's environment, so their
//! code runs where they expect it to, and nothing that holds the GIL waits for anything.

use std::panic::resume_unwind;
use std::sync::Mutex;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::time::Duration;

use brink_actor::play_in_turn;
use brink_common::{Episode, Halt, Stop};
use brink_rl::{Assignment, Delivery, Rollouts};
use pyo3::prelude::*;

use crate::input::{to_py_err, value_error};
use crate::user_env::UserEnv;

const SIGNAL_POLL_INTERVAL: Duration = Duration::from_millis(50);
const MAX_THREADS: i64 = 4096;

type RolloutResult = Result<Vec<Episode>, Halt>;

/// Episodes for the calling thread to play, and where to send them.
struct Order {
    assignment: Assignment,
    reply: Sender<RolloutResult>,
}

/// Rollouts that are played on the thread that called from Python.
pub struct CallingThreadRollouts(Sender<Order>);

struct PendingDelivery(Receiver<RolloutResult>);

impl Rollouts for CallingThreadRollouts {
    fn order(&self, assignment: Assignment) -> Box<dyn Delivery> {
        let (reply, receiver) = channel();
        // If this fails, so does the delivery.
        let _ = self.0.send(Order { assignment, reply });
        Box::new(PendingDelivery(receiver))
    }
}

impl Delivery for PendingDelivery {
    fn collect(self: Box<Self>, _: &Stop) -> RolloutResult {
        self.0.recv().unwrap_or(Err(Halt::Stopped))
    }
}

/// Runs `work` in a new `rayon` pool. The first exception, whether from a signal's handler or the
/// user's environment, asks it to stop, and is raised once it has.
pub fn run_interruptibly<T: Send>(
    py: Python<'_>,
    threads: Option<i64>,
    user_env: Option<&UserEnv>,
    work: impl FnOnce(&CallingThreadRollouts, &Stop) -> anyhow::Result<T> + Send,
) -> PyResult<T> {
    if let Some(count) = threads.filter(|count| !(1..=MAX_THREADS).contains(count)) {
        return Err(value_error(format!(
            "`threads` must be between 1 and {MAX_THREADS}, not {count}"
        )));
    }
    let pool = rayon::ThreadPoolBuilder::new().num_threads(threads.unwrap_or(0) as usize);
    let pool = pool.build().map_err(to_py_err)?;
    let stop = Stop::default();
    let (sender, orders) = channel();
    // The lock is only there because `detach` needs a receiver that is `Sync`.
    let orders = Mutex::new(orders);
    let mut first_exception = None;
    let next_order = || orders.lock().map(|orders| orders.recv_timeout(SIGNAL_POLL_INTERVAL)).ok();
    let result = std::thread::scope(|scope| {
        // The channel closes when the work ends, however it does.
        let worker = scope.spawn(|| pool.install(|| work(&CallingThreadRollouts(sender), &stop)));
        loop {
            let mut new_exception = None;
            match py.detach(next_order) {
                Some(Ok(Order { assignment, reply })) => {
                    let played = play_in_turn(&assignment, &stop);
                    new_exception = user_env.and_then(UserEnv::take_exception);
                    let _ = reply.send(if new_exception.is_some() {
                        Err(Halt::Stopped)
                    } else {
                        played
                    });
                }
                Some(Err(RecvTimeoutError::Timeout)) => {}
                Some(Err(RecvTimeoutError::Disconnected)) | None => break,
            }
            if let Some(new_exception) = new_exception.or_else(|| py.check_signals().err()) {
                first_exception.get_or_insert(new_exception);
                stop.request();
            }
        }
        py.detach(|| worker.join()).unwrap_or_else(|panic| resume_unwind(panic))
    });
    first_exception.map_or_else(|| result.map_err(to_py_err), Err)
}
