use brink_common::{Purpose, RunSpec};
use brink_experiment::Catalog;
use brink_rl::Assignment;

use super::*;
use crate::learner::order::RunContext;

fn add_order(
    scheduler: &mut TaskScheduler,
    episodes: Range<u64>,
    now: Instant,
) -> mpsc::Receiver<OrderResult> {
    let settings = [("method.algorithm".to_string(), "greedy-cost".into())].into_iter().collect();
    let job = Arc::new(Catalog::default().job(&RunSpec { settings, seed: 1 }).unwrap());
    let run = Arc::new(RunContext::new(job.ids(&[1]).remove(0), &job, None));
    let assignment = Assignment { job, purpose: Purpose::Evaluation, episodes, policy: None };
    let id = scheduler.next_id();
    scheduler.add_order(Order { id, run, assignment, traceparent: String::new() }, now)
}

/// Delivers the task's episodes. Their one metric is the id of the actor that played them.
fn deliver(
    scheduler: &mut TaskScheduler,
    actor_id: u64,
    task: &RolloutTask,
    now: Instant,
) -> usize {
    let episode = |index| Episode { index, metrics: vec![actor_id as f64], ..Episode::default() };
    scheduler.deliver(actor_id, task, task.episodes.clone().map(episode).collect(), now)
}

#[test]
fn late_work_goes_to_another_actor_and_the_first_answer_counts() {
    let mut scheduler = TaskScheduler::default();
    let start = Instant::now();
    let (slow, mut to_slow) = scheduler.join(1, Vec::new(), start);
    let (fast, mut to_fast) = scheduler.join(1, Vec::new(), start);
    let result_receiver = add_order(&mut scheduler, 5..7, start);
    let stuck = to_slow.try_recv().unwrap();
    let other = to_fast.try_recv().unwrap();
    deliver(&mut scheduler, fast, &other, start);
    scheduler.tick(start + SLACK);
    assert!(to_fast.try_recv().is_err());

    let later = start + 3 * SLACK;
    scheduler.tick(later);
    let again = to_fast.try_recv().unwrap();
    assert_eq!(again.episodes, stuck.episodes);
    assert_eq!(deliver(&mut scheduler, fast, &again, later), 1);
    let _next = add_order(&mut scheduler, 7..20, later);
    assert!(to_slow.try_recv().is_err());
    assert_eq!(deliver(&mut scheduler, slow, &stuck, later), 0);
    let episodes = result_receiver.try_recv().unwrap().unwrap();
    let players: Vec<_> =
        episodes.iter().map(|episode| (episode.index, episode.metrics[0] as u64)).collect();
    assert_eq!(players, [(5, fast), (6, fast)]);
}

#[test]
fn an_actor_holds_a_bounded_share_and_leaves_it_to_the_next() {
    let mut scheduler = TaskScheduler::default();
    let now = Instant::now();
    let result_receiver = add_order(&mut scheduler, 0..100, now);
    let (first, tasks) = scheduler.join(3, Vec::new(), now);
    assert_eq!(tasks.len(), 3 * TASKS_PER_THREAD);
    scheduler.leave(first, true, now);
    let (second, mut tasks) = scheduler.join(1, Vec::new(), now);
    while let Ok(task) = tasks.try_recv() {
        deliver(&mut scheduler, second, &task, now);
    }
    assert!(
        result_receiver.try_recv().unwrap().unwrap().iter().map(|episode| episode.index).eq(0..100)
    );
}

#[test]
fn an_episode_that_kills_its_actors_fails_but_a_mass_exit_does_not() {
    let mut scheduler = TaskScheduler::default();
    let start = Instant::now();
    let result_receiver = add_order(&mut scheduler, 0..1, start);
    let mut lose_one = |now| {
        let (actor_id, _) = scheduler.join(1, Vec::new(), now);
        scheduler.leave(actor_id, true, now);
    };
    (0..10 * MAX_LOSSES).for_each(|_| lose_one(start));
    assert!(result_receiver.try_recv().is_err());
    (1..MAX_LOSSES).for_each(|second| lose_one(start + second * SLACK));
    assert!(
        result_receiver.try_recv().unwrap().unwrap_err().to_string().contains("actors were lost")
    );
}

#[test]
fn a_failure_is_not_believed_of_one_actor_among_others() {
    let mut scheduler = TaskScheduler::default();
    let now = Instant::now();
    let (broken, mut to_broken) = scheduler.join(1, Vec::new(), now);
    let (other, mut to_other) = scheduler.join(1, Vec::new(), now);
    let result_receiver = add_order(&mut scheduler, 0..100, now);
    for _ in 0..10 {
        scheduler.decline(broken, &to_broken.try_recv().unwrap(), Some("no".to_string()), now);
        scheduler.tick(now);
    }
    assert!(result_receiver.try_recv().is_err());
    scheduler.decline(other, &to_other.try_recv().unwrap(), Some("no".to_string()), now);
    assert_eq!(result_receiver.try_recv().unwrap(), Err(Halt::Failed("no".to_string())));
}
