//! Rollouts that are played while their run learns.

use std::sync::mpsc::{Receiver, RecvTimeoutError, channel};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use brink_common::{Episode, Halt, Stop};
use brink_rl::{Assignment, Delivery, Rollouts};
use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::play_in_turn;

/// An order is cut into this many chunks for each thread, so that all end at about the same time.
const CHUNKS_PER_THREAD: usize = 8;
const STOP_POLL: Duration = Duration::from_millis(50);

/// Apart from the learners' pool, whose threads would otherwise pick up episodes in the middle of
/// an update and leave the GPU waiting. It has as many threads as that pool.
static POOL: LazyLock<ThreadPool> = LazyLock::new(|| {
    let builder = ThreadPoolBuilder::new().num_threads(rayon::current_num_threads());
    builder.thread_name(|index| format!("rollouts-{index}")).build().expect("threads can start")
});

/// Starts to play an order at once, on threads of its own, oldest order first. With a `policy_lag`,
/// the next update's episodes are then played during this one.
#[derive(Clone, Copy, Debug, Default)]
pub struct BackgroundRollouts;

struct Pending {
    /// These are in the order of their episodes.
    chunks: Vec<Receiver<Result<Vec<Episode>, Halt>>>,
    withdrawal: Stop,
}

impl Rollouts for BackgroundRollouts {
    fn order(&self, assignment: Assignment) -> Box<dyn Delivery> {
        order_in_chunks(&POOL, assignment, Arc::new(play_in_turn))
    }
}

/// Plays one chunk of an order, unless it is stopped.
pub type PlayChunk = dyn Fn(&Assignment, &Stop) -> Result<Vec<Episode>, Halt> + Send + Sync;

/// Cuts an order into chunks, and starts to play them on the pool's threads.
pub fn order_in_chunks(
    pool: &ThreadPool,
    assignment: Assignment,
    play: Arc<PlayChunk>,
) -> Box<dyn Delivery> {
    let threads = pool.current_num_threads();
    let most_chunks = if threads == 1 { 1 } else { CHUNKS_PER_THREAD * threads };
    let count = assignment.episodes.end - assignment.episodes.start;
    let withdrawal = Stop::default();
    let start_chunk = |episodes| {
        let chunk = Assignment { episodes, ..assignment.clone() };
        let withdrawal = withdrawal.clone();
        let play = play.clone();
        let (sender, receiver) = channel();
        // Nobody receives the episodes of an order that was withdrawn.
        pool.spawn_fifo(move || drop(sender.send(play(&chunk, &withdrawal))));
        receiver
    };
    let chunks =
        assignment.parts(count.div_ceil(most_chunks as u64).max(1)).map(start_chunk).collect();
    Box::new(Pending { chunks, withdrawal })
}

impl Delivery for Pending {
    fn collect(self: Box<Self>, stop: &Stop) -> Result<Vec<Episode>, Halt> {
        let mut episodes = Vec::new();
        for chunk in &self.chunks {
            episodes.extend(wait_for(chunk, stop)?);
        }
        Ok(episodes)
    }
}

fn wait_for<T>(chunk: &Receiver<Result<T, Halt>>, stop: &Stop) -> Result<T, Halt> {
    while !stop.is_requested() {
        match chunk.recv_timeout(STOP_POLL) {
            Ok(played) => return played,
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => unreachable!("every chunk is answered"),
        }
    }
    Err(Halt::Stopped)
}

impl Drop for Pending {
    fn drop(&mut self) {
        self.withdrawal.request();
    }
}

#[cfg(test)]
mod tests {
    use brink_common::{Purpose, RunSpec};
    use brink_experiment::Catalog;

    use super::*;
    use crate::LocalRollouts;

    fn assignment() -> Assignment {
        let settings = [("method.algorithm".to_string(), "local-all".into())].into();
        let job = Catalog::default().job(&RunSpec { settings, seed: 1 }).unwrap();
        let episodes = 5..206;
        Assignment { job: Arc::new(job), purpose: Purpose::Evaluation, episodes, policy: None }
    }

    #[test]
    fn the_episodes_are_those_of_local_rollouts_in_the_same_order() {
        let [found, wanted] = [&BackgroundRollouts as &dyn Rollouts, &LocalRollouts]
            .map(|rollouts| rollouts.order(assignment()).collect(&Stop::default()).unwrap());
        assert_eq!(found, wanted);
    }

    #[test]
    fn an_order_is_played_before_it_is_collected() {
        let assignment = assignment();
        let job = Arc::downgrade(&assignment.job);
        let _delivery = BackgroundRollouts.order(assignment);
        // Each chunk holds the job until it has been played. Only a failing test waits for long.
        let is_played = (0..12_000).any(|_| {
            std::thread::sleep(Duration::from_millis(10));
            job.strong_count() == 0
        });
        assert!(is_played);
    }

    #[test]
    fn a_stop_ends_the_wait() {
        let stop = Stop::default();
        stop.request();
        assert_eq!(BackgroundRollouts.order(assignment()).collect(&stop), Err(Halt::Stopped));
    }
}
