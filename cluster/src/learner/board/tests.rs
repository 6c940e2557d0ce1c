use brink_common::{Purpose, RunSpec};
use brink_experiment::Catalog;
use brink_rl::{Assignment, Job};

use super::*;
use crate::learner::order::Run;

fn open(board: &mut Board, episodes: Range<u64>, now: Instant) -> mpsc::Receiver<Delivered> {
    let settings = [("method.algorithm".to_string(), "greedy-cost".into())].into_iter().collect();
    let job = Arc::new(Catalog::default().job(&RunSpec { settings, seed: 1 }).unwrap());
    let run = Arc::new(Run::new(job.ids(&[1]).remove(0), &job));
    let assignment = Assignment { job, purpose: Purpose::Evaluation, episodes, policy: None };
    let id = board.next_id();
    board.open(Order { id, run, assignment, traceparent: String::new() }, now)
}

/// The figure tells who played.
fn answer(board: &mut Board, seat: u64, piece: &Piece, now: Instant) -> usize {
    let episode = |index| Episode { index, figures: vec![seat as f64], trajectory: None };
    board.deliver(seat, piece, piece.episodes.clone().map(episode).collect(), now)
}

#[test]
fn late_work_goes_to_another_actor_and_the_first_answer_counts() {
    let (mut board, start) = (Board::default(), Instant::now());
    let ((slow, mut to_slow), (fast, mut to_fast)) = (board.join(1, start), board.join(1, start));
    let delivered = open(&mut board, 5..7, start);
    let (stuck, other) = (to_slow.try_recv().unwrap(), to_fast.try_recv().unwrap());
    answer(&mut board, fast, &other, start);
    board.tick(start + SLACK);
    assert!(to_fast.try_recv().is_err());

    let later = start + 3 * SLACK;
    board.tick(later);
    let again = to_fast.try_recv().unwrap();
    assert_eq!(again.episodes, stuck.episodes);
    assert_eq!(answer(&mut board, fast, &again, later), 1);
    let _next = open(&mut board, 7..20, later);
    assert!(to_slow.try_recv().is_err());
    assert_eq!(answer(&mut board, slow, &stuck, later), 0);
    let episodes = delivered.try_recv().unwrap().unwrap();
    let players: Vec<_> = episodes.iter().map(|e| (e.index, e.figures[0] as u64)).collect();
    assert_eq!(players, [(5, fast), (6, fast)]);
}

#[test]
fn an_actor_holds_a_bounded_share_and_leaves_it_to_the_next() {
    let (mut board, now) = (Board::default(), Instant::now());
    let delivered = open(&mut board, 0..100, now);
    let (first, pieces) = board.join(3, now);
    assert_eq!(pieces.len(), 3 * TASKS_PER_THREAD);
    board.leave(first, true, now);
    let (second, mut pieces) = board.join(1, now);
    while let Ok(piece) = pieces.try_recv() {
        answer(&mut board, second, &piece, now);
    }
    assert!(delivered.try_recv().unwrap().unwrap().iter().map(|e| e.index).eq(0..100));
}

#[test]
fn an_episode_that_kills_its_actors_fails_but_a_mass_exit_does_not() {
    let (mut board, start) = (Board::default(), Instant::now());
    let delivered = open(&mut board, 0..1, start);
    let mut lose_one = |now| {
        let (seat, _) = board.join(1, now);
        board.leave(seat, true, now);
    };
    (0..10 * MOST_LOSSES).for_each(|_| lose_one(start));
    assert!(delivered.try_recv().is_err());
    (1..MOST_LOSSES).for_each(|second| lose_one(start + second * SLACK));
    assert!(delivered.try_recv().unwrap().unwrap_err().to_string().contains("actors were lost"));
}

#[test]
fn a_failure_is_not_believed_of_one_actor_among_others() {
    let (mut board, now) = (Board::default(), Instant::now());
    let ((broken, mut to_broken), (other, mut to_other)) = (board.join(1, now), board.join(1, now));
    let delivered = open(&mut board, 0..100, now);
    for _ in 0..10 {
        board.decline(broken, &to_broken.try_recv().unwrap(), Some("no".to_string()), now);
        board.tick(now);
    }
    assert!(delivered.try_recv().is_err());
    board.decline(other, &to_other.try_recv().unwrap(), Some("no".to_string()), now);
    assert_eq!(delivered.try_recv().unwrap(), Err(Halt::Failed("no".to_string())));
}
