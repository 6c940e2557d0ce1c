//! Rollouts that are played on the thread that called from Python.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError};

use brink_actor::play_in_turn;
use brink_common::{Episode, Halt, Stop};
use brink_rl::{Assignment, Delivery, Rollouts};

use crate::calling_thread::{CallingThread, POLL_INTERVAL};

pub struct CallingThreadRollouts(pub Arc<CallingThread>);

struct PendingDelivery {
    thread: Arc<CallingThread>,
    episodes: Receiver<Result<Vec<Episode>, Halt>>,
    /// This ends the play between two episodes.
    withdrawal: Stop,
}

impl Rollouts for CallingThreadRollouts {
    fn order(&self, assignment: Assignment) -> Box<dyn Delivery> {
        let withdrawal = Stop::default();
        let is_withdrawn = withdrawal.clone();
        let stop = self.0.stop.clone();
        let episodes = self.0.spawn(move |_| match stop.is_requested() {
            true => Err(Halt::Stopped),
            false => play_in_turn(&assignment, &is_withdrawn),
        });
        Box::new(PendingDelivery { thread: self.0.clone(), episodes, withdrawal })
    }
}

impl Delivery for PendingDelivery {
    fn collect(self: Box<Self>, stop: &Stop) -> Result<Vec<Episode>, Halt> {
        loop {
            let received = self.episodes.recv_timeout(POLL_INTERVAL);
            // An exception in the user's code stops every run, and fails none.
            if self.thread.stop.is_requested() {
                stop.request();
                return Err(Halt::Stopped);
            }
            match received {
                Ok(played) => return played,
                Err(RecvTimeoutError::Timeout) if !stop.is_requested() => {}
                Err(_) => return Err(Halt::Stopped),
            }
        }
    }
}

impl Drop for PendingDelivery {
    fn drop(&mut self) {
        self.withdrawal.request();
    }
}
