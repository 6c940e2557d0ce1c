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

use crate::foreign::Foreign;
use crate::input::{bad, raised};

const SIGNAL_POLL: Duration = Duration::from_millis(50);
const MOST_THREADS: i64 = 4096;

type Played = Result<Vec<Episode>, Halt>;

/// Rollouts on the calling thread.
pub struct Caller(Sender<(Assignment, Sender<Played>)>);

struct Awaited(Receiver<Played>);

impl Rollouts for Caller {
    fn order(&self, assignment: Assignment) -> Box<dyn Delivery> {
        let (answer, awaited) = channel();
        // If this fails, so does the delivery.
        let _ = self.0.send((assignment, answer));
        Box::new(Awaited(awaited))
    }
}

impl Delivery for Awaited {
    fn collect(self: Box<Self>, _: &Stop) -> Played {
        self.0.recv().unwrap_or(Err(Halt::Stopped))
    }
}

/// Runs `work` in a new `rayon` pool. The first exception, whether from a signal's handler or the
/// user's environment, asks it to stop, and is raised once it has.
pub fn attend<T: Send>(
    py: Python<'_>,
    threads: Option<i64>,
    foreign: Option<&Foreign>,
    work: impl FnOnce(&Caller, &Stop) -> anyhow::Result<T> + Send,
) -> PyResult<T> {
    if let Some(count) = threads.filter(|count| !(1..=MOST_THREADS).contains(count)) {
        return Err(bad(format!("`threads` must be between 1 and {MOST_THREADS}, not {count}")));
    }
    let pool = rayon::ThreadPoolBuilder::new().num_threads(threads.unwrap_or(0) as usize);
    let (pool, stop) = (pool.build().map_err(raised)?, Stop::default());
    let (sender, orders) = channel();
    let (orders, mut exception) = (Mutex::new(orders), None);
    let next_order = || orders.lock().map(|orders| orders.recv_timeout(SIGNAL_POLL)).ok();
    let worked = std::thread::scope(|scope| {
        // The channel closes when the work ends, however it does.
        let worker = scope.spawn(|| pool.install(|| work(&Caller(sender), &stop)));
        loop {
            let mut thrown = None;
            match py.detach(next_order) {
                Some(Ok((assignment, answer))) => {
                    let played = play_in_turn(&assignment, &stop);
                    thrown = foreign.and_then(Foreign::take_exception);
                    let _ = answer.send(if thrown.is_some() { Err(Halt::Stopped) } else { played });
                }
                Some(Err(RecvTimeoutError::Timeout)) => {}
                Some(Err(RecvTimeoutError::Disconnected)) | None => break,
            }
            if let Some(thrown) = thrown.or_else(|| py.check_signals().err()) {
                exception.get_or_insert(thrown);
                stop.request();
            }
        }
        py.detach(|| worker.join()).unwrap_or_else(|panic| resume_unwind(panic))
    });
    exception.map_or_else(|| worked.map_err(raised), Err)
}
