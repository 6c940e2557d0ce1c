//! Who plays what. Work that is lost or late is handed out again, and the first answer counts.
//! No I/O happens here, and the time is given.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::Range;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use brink_common::{Episode, Halt};
use brink_proto::TASKS_PER_THREAD;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use super::order::{Order, Piece};

/// A piece is late this long after it was due.
const SLACK: Duration = Duration::from_secs(1);
/// Actors that must find an order unplayable, if there are as many: one alone may be broken.
const WITNESSES: usize = 3;
/// Times in a row that an order's actors die, before the order is held to kill them.
const MOST_LOSSES: u32 = 20;

pub type Delivered = Result<Vec<Episode>, Halt>;

struct Open {
    order: Arc<Order>,
    episodes: Vec<Option<Episode>>,
    missing: usize,
    waiting: VecDeque<Range<u64>>,
    /// Seats that have found it unplayable.
    witnesses: BTreeSet<u64>,
    /// Both since episodes last arrived.
    losses: Setbacks,
    delays: Setbacks,
    done: mpsc::Sender<Delivered>,
}

/// Setbacks that come together, such as all actors leaving, count as one.
#[derive(Clone, Copy, Default)]
struct Setbacks {
    count: u32,
    latest: Option<Instant>,
}

struct Held {
    piece: Piece,
    due: Instant,
    is_late: bool,
}

/// A connected actor.
struct Seat {
    threads: usize,
    pieces: UnboundedSender<Piece>,
    held: Vec<Held>,
    /// Until the next tick, so that an actor in trouble cannot take all the work, or spin.
    is_resting: bool,
    last_piece: u64,
}

#[derive(Default)]
pub struct Board {
    /// Served oldest first.
    orders: BTreeMap<u64, Open>,
    seats: BTreeMap<u64, Seat>,
    last_id: u64,
    pub threads: usize,
    pub reissued: u64,
}

impl Setbacks {
    fn add(&mut self, now: Instant) -> u32 {
        if self.latest.is_none_or(|latest| now >= latest + SLACK) {
            *self = Self { count: self.count + 1, latest: Some(now) };
        }
        self.count
    }
}

impl Open {
    fn place(&self, episode: u64) -> usize {
        (episode - self.order.assignment.episodes.start) as usize
    }

    /// Up to `most` consecutive episodes that are waiting and have not arrived meanwhile.
    fn take(&mut self, most: u64) -> Option<Range<u64>> {
        loop {
            let mut range = self.waiting.pop_front()?;
            let is_missing = |&episode: &u64| self.episodes[self.place(episode)].is_none();
            let Some(start) = range.find(is_missing) else { continue };
            let end = start
                + (start..range.end).take(most as usize).take_while(is_missing).count() as u64;
            self.waiting.push_front(end..range.end);
            return Some(start..end);
        }
    }
}

impl Seat {
    fn has_room(&self) -> bool {
        !self.is_resting && self.held.len() < TASKS_PER_THREAD * self.threads
    }
}

impl Board {
    pub fn next_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }

    pub fn actors(&self) -> usize {
        self.seats.len()
    }

    pub fn open(&mut self, order: Order, now: Instant) -> mpsc::Receiver<Delivered> {
        let ((done, delivered), range) = (mpsc::channel(), order.assignment.episodes.clone());
        let missing = range.clone().count();
        let open = Open {
            order: Arc::new(order),
            episodes: vec![None; missing],
            missing,
            waiting: [range].into(),
            witnesses: BTreeSet::new(),
            losses: Setbacks::default(),
            delays: Setbacks::default(),
            done,
        };
        self.orders.insert(open.order.id, open);
        self.hand_out(now);
        delivered
    }

    pub fn withdraw(&mut self, order: u64) {
        self.orders.remove(&order);
    }

    /// At most [`TASKS_PER_THREAD`] pieces a thread are ever in the channel.
    pub fn join(&mut self, threads: usize, now: Instant) -> (u64, UnboundedReceiver<Piece>) {
        let (id, (pieces, receiver)) = (self.next_id(), unbounded_channel());
        self.seats.insert(
            id,
            Seat { threads, pieces, held: Vec::new(), is_resting: false, last_piece: 0 },
        );
        self.threads += threads;
        self.hand_out(now);
        (id, receiver)
    }

    /// `has_vanished` is false for an actor that was sent away.
    pub fn leave(&mut self, seat: u64, has_vanished: bool, now: Instant) {
        let Some(seat) = self.seats.remove(&seat) else { return };
        self.threads -= seat.threads;
        for Held { piece, is_late, .. } in seat.held {
            let open = self.orders.get_mut(&piece.order.id).filter(|_| has_vanished);
            if open.is_some_and(|open| open.losses.add(now) >= MOST_LOSSES) {
                let cause = format!(
                    "actors were lost {MOST_LOSSES} times in a row while playing episode {}: \
                     they may be short of memory",
                    piece.episodes.start
                );
                self.close(piece.order.id, Some(cause));
            } else if !is_late {
                self.reissue(&piece);
            }
        }
        self.hand_out(now);
    }

    pub fn piece(&self, seat: u64, piece: u64) -> Option<Piece> {
        let mut pieces = self.seats.get(&seat)?.held.iter().map(|held| &held.piece);
        pieces.find(|held| held.id == piece).cloned()
    }

    /// The episodes have passed [`Piece::check`]. Returns how many were new.
    pub fn deliver(
        &mut self,
        seat: u64,
        piece: &Piece,
        episodes: Vec<Episode>,
        now: Instant,
    ) -> usize {
        self.take_back(seat, piece);
        let mut fresh = 0;
        if let Some(open) = self.orders.get_mut(&piece.order.id) {
            for episode in episodes {
                let place = open.place(episode.index);
                if open.episodes[place].is_none() {
                    open.episodes[place] = Some(episode);
                    fresh += 1;
                }
            }
            open.missing -= fresh;
            (open.losses, open.delays) = Default::default();
            if open.missing == 0 {
                self.close(piece.order.id, None);
            }
        }
        self.hand_out(now);
        fresh
    }

    /// The actor will not play the piece. With a `failure`, it says that no actor can.
    pub fn decline(&mut self, seat: u64, piece: &Piece, failure: Option<String>, now: Instant) {
        if self.take_back(seat, piece).is_some_and(|held| !held.is_late) {
            self.reissue(piece);
        }
        self.seats.entry(seat).and_modify(|seat| seat.is_resting = true);
        if let Some(open) = self.orders.get_mut(&piece.order.id).filter(|_| failure.is_some()) {
            open.witnesses.insert(seat);
            if open.witnesses.len() >= WITNESSES.min(self.seats.len()) {
                self.close(piece.order.id, failure);
            }
        }
        self.hand_out(now);
    }

    /// A late piece stays with its actor, which may yet be first, and gets no more until then.
    pub fn tick(&mut self, now: Instant) {
        let mut late = Vec::new();
        for seat in self.seats.values_mut() {
            for held in seat.held.iter_mut().filter(|held| !held.is_late && now > held.due) {
                held.is_late = true;
                late.push(held.piece.clone());
            }
            seat.is_resting = seat.held.iter().any(|held| held.is_late);
        }
        for piece in late {
            self.orders.entry(piece.order.id).and_modify(|open| _ = open.delays.add(now));
            self.reissue(&piece);
        }
        self.hand_out(now);
    }

    fn hand_out(&mut self, now: Instant) {
        for open in self.orders.values_mut().filter(|open| !open.waiting.is_empty()) {
            loop {
                let seats = self.seats.values_mut().filter(|seat| seat.has_room());
                let load = |seat: &&mut Seat| (seat.held.len() / seat.threads, seat.last_piece);
                let Some(seat) = seats.min_by_key(load) else { return };
                let Some(episodes) = open.take(open.order.piece_size(self.threads)) else { break };
                self.last_id += 1;
                let piece = Piece { id: self.last_id, order: open.order.clone(), episodes };
                // It may queue behind another piece, and on a slower machine. Patience doubles
                // with each delay, so a slow episode does not end up on every actor.
                let time =
                    open.order.episode_time().map_or(SLACK, |time| time * 8 * piece.count() as u32);
                let due = now + (SLACK + time) * (1 << open.delays.count.min(16));
                seat.last_piece = piece.id;
                seat.held.push(Held { piece: piece.clone(), due, is_late: false });
                // If nobody listens the seat is about to be left, which takes the piece back.
                let _ = seat.pieces.send(piece);
            }
        }
    }

    fn take_back(&mut self, seat: u64, piece: &Piece) -> Option<Held> {
        let held = &mut self.seats.get_mut(&seat)?.held;
        Some(held.swap_remove(held.iter().position(|held| held.piece.id == piece.id)?))
    }

    fn reissue(&mut self, piece: &Piece) {
        if let Some(open) = self.orders.get_mut(&piece.order.id) {
            open.waiting.push_front(piece.episodes.clone());
            self.reissued += 1;
        }
    }

    fn close(&mut self, order: u64, failure: Option<String>) {
        let Some(Open { episodes, done, .. }) = self.orders.remove(&order) else { return };
        let _ = done.send(match failure {
            Some(cause) => Err(Halt::Failed(cause)),
            None => Ok(episodes.into_iter().flatten().collect()),
        });
    }
}

#[cfg(test)]
mod tests;
