//! [`Rollouts`] played by whichever actors are connected.

use std::sync::mpsc::Receiver;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use brink_actor::play_in_turn;
use brink_common::{Episode, Halt, Stop};
use brink_rl::{Assignment, Delivery, Rollouts};
use tokio::sync::mpsc::UnboundedReceiver;

use super::board::{Board, Delivered};
use super::order::{Order, Piece, Run};
use crate::{Tally, lock, telemetry};

/// Episodes wake a waiting run at once; a stop is noticed this often.
const NOTICE_STOP: Duration = Duration::from_millis(50);

pub struct Dispatcher {
    board: Mutex<Board>,
    pub episodes: Tally,
    pub slots: Tally,
    pub playing: Tally,
    pub waiting: Tally,
    pub refusals: Tally,
    duplicates: Tally,
    reissued: Tally,
}

/// One run's use of the actors.
pub struct RunRollouts {
    pub dispatcher: Arc<Dispatcher>,
    pub run: Arc<Run>,
}

struct Awaited {
    dispatcher: Arc<Dispatcher>,
    order: u64,
    delivered: Receiver<Delivered>,
}

impl Dispatcher {
    pub fn new() -> Arc<Self> {
        let dispatcher = Arc::new(Self {
            board: Mutex::default(),
            episodes: Tally::new("brink.learner.episodes", "Episodes taken in"),
            slots: Tally::new("brink.learner.slots", "Slots of training episodes received"),
            playing: Tally::of_time(
                "brink.learner.playing",
                "Time that actors spent on its episodes",
            ),
            waiting: Tally::of_time("brink.learner.waiting", "Time that runs waited for episodes"),
            refusals: Tally::new("brink.learner.refusals", "Actors and answers refused"),
            duplicates: Tally::new(
                "brink.learner.duplicates",
                "Episodes that were no longer needed",
            ),
            reissued: Tally::new("brink.learner.reissued", "Tasks handed out again"),
        });
        let observed = dispatcher.clone();
        telemetry::gauge("brink.learner.actors", "Actors connected", move || {
            observed.board().actors()
        });
        dispatcher
    }

    pub fn board(&self) -> MutexGuard<'_, Board> {
        lock(&self.board)
    }

    /// Looks for late work, for ever.
    pub async fn keep_time(self: Arc<Self>) {
        loop {
            tokio::time::sleep(Duration::from_millis(100)).await;
            let mut board = self.board();
            board.tick(Instant::now());
            self.reissued.add(std::mem::take(&mut board.reissued));
        }
    }

    pub fn deliver(&self, seat: u64, piece: &Piece, episodes: Vec<Episode>, time: Duration) {
        piece.note_time(time);
        self.playing.add_time(time);
        self.slots.add(episodes.iter().map(Episode::trajectory_slots).sum());
        let fresh = self.board().deliver(seat, piece, episodes, Instant::now()) as u64;
        self.episodes.add(fresh);
        self.duplicates.add(piece.count() - fresh);
    }

    /// Makes the calling thread an actor, for ever. It needs neither gRPC nor Redis.
    pub fn play_locally(&self, (seat, mut pieces): (u64, UnboundedReceiver<Piece>)) {
        while let Some(piece) = pieces.blocking_recv() {
            let (episodes, start) = (piece.episodes.clone(), Instant::now());
            let span = tracing::debug_span!("play", run = %piece.order.run.id);
            telemetry::join_trace(&span, &piece.order.traceparent);
            let assignment = Assignment { episodes, ..piece.order.assignment.clone() };
            match span.in_scope(|| play_in_turn(&assignment, &Stop::default())) {
                Ok(episodes) => self.deliver(seat, &piece, episodes, start.elapsed()),
                Err(halt) => {
                    self.board().decline(seat, &piece, Some(halt.to_string()), Instant::now())
                }
            }
        }
    }
}

impl Rollouts for RunRollouts {
    fn order(&self, assignment: Assignment) -> Box<dyn Delivery> {
        let (run, traceparent) = (self.run.clone(), telemetry::traceparent());
        let mut board = self.dispatcher.board();
        let id = board.next_id();
        let delivered = board.open(Order { id, run, assignment, traceparent }, Instant::now());
        Box::new(Awaited { dispatcher: self.dispatcher.clone(), order: id, delivered })
    }
}

impl Delivery for Awaited {
    fn collect(self: Box<Self>, stop: &Stop) -> Result<Vec<Episode>, Halt> {
        while !stop.is_requested() {
            let start = Instant::now();
            let delivered = self.delivered.recv_timeout(NOTICE_STOP);
            self.dispatcher.waiting.add_time(start.elapsed());
            if let Ok(delivered) = delivered {
                return delivered;
            }
        }
        Err(Halt::Stopped)
    }
}

impl Drop for Awaited {
    fn drop(&mut self) {
        self.dispatcher.board().withdraw(self.order);
    }
}
