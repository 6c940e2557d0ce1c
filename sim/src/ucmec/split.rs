//! The split of one CPU among its tasks that gives the least total delay.

/// A task on a CPU, in cycles and hertz.
#[derive(Clone, Copy, Debug)]
pub struct Job {
    pub user: usize,
    root_work: f64,
    /// The least speed that keeps its deadline; 0 if the deadline has passed.
    floor: f64,
}

impl Job {
    /// `slack_s` is what the transfers leave of the deadline.
    #[inline]
    pub fn new(user: usize, work: f64, slack_s: f64) -> Self {
        Self {
            user,
            root_work: work.sqrt(),
            floor: if slack_s > 0.0 { work / slack_s } else { 0.0 },
        }
    }
}

/// Each job's speed: `max(floor, ν·√work)` with ν using the CPU up, or shares of √work alone if
/// the floors do not fit.
#[inline]
pub fn speeds(capacity: f64, jobs: &[Job]) -> impl Iterator<Item = f64> {
    let keep_floors = jobs.iter().map(|job| job.floor).sum::<f64>() < capacity;
    let mut level = capacity / jobs.iter().map(|job| job.root_work).sum::<f64>();
    // Holding jobs at their floors leaves less for the rest, so the level falls until it holds no more.
    while keep_floors && jobs.iter().any(|job| job.floor > level * job.root_work) {
        let (mut held, mut free_roots) = (0.0, 0.0);
        for job in jobs {
            if job.floor > level * job.root_work {
                held += job.floor;
            } else {
                free_roots += job.root_work;
            }
        }
        let next = (capacity - held) / free_roots;
        if next >= level {
            break;
        }
        level = next;
    }
    jobs.iter()
        .map(move |job| (level * job.root_work).max(if keep_floors { job.floor } else { 0.0 }))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::random::Rng;

    /// Work and slack.
    type Task = (f64, f64);

    fn split(capacity: f64, tasks: [Task; 3]) -> Vec<f64> {
        speeds(capacity, &tasks.map(|(work, slack)| Job::new(0, work, slack))).collect()
    }

    fn total_delay(tasks: [Task; 3], speeds: &[f64]) -> f64 {
        tasks.iter().zip(speeds).map(|((work, _), speed)| work / speed).sum()
    }

    fn in_time(tasks: [Task; 3], speeds: &[f64]) -> bool {
        let kept =
            |(&(work, slack), speed): (&Task, &f64)| slack <= 0.0 || work / speed <= slack + 1e-12;
        tasks.iter().zip(speeds).all(kept)
    }

    /// The least total delay over a fine grid of the allowed splits of a CPU of speed 1.
    fn brute_force(tasks: [Task; 3], allowed: impl Fn(&[f64]) -> bool) -> f64 {
        let grid = (1..400).flat_map(|a| (1..400 - a).map(move |b| [a, b, 400 - a - b]));
        let splits = grid.map(|parts| parts.map(|part| f64::from(part) / 400.0));
        splits.filter(|s| allowed(s)).map(|s| total_delay(tasks, &s)).fold(f64::INFINITY, f64::min)
    }

    #[test]
    fn holding_one_task_at_its_floor_can_push_another_onto_its_own() {
        // Plain shares are 4 each. The first needs 6, which leaves 3 each; the second needs 3.5.
        assert_eq!(split(12.0, [(21.0, 3.5), (21.0, 6.0), (21.0, -1.0)])[..2], [6.0, 3.5]);
    }

    #[test]
    fn no_split_on_a_fine_grid_is_better() {
        let mut rng = Rng::new(&[4]);
        let (mut slack, mut binding, mut out_of_reach) = (0, 0, 0);
        for _ in 0..200 {
            let tasks = [(); 3].map(|()| (rng.between([0.2, 2.0]), rng.between([-1.0, 8.0])));
            let found = split(1.0, tasks);
            let needed: f64 = tasks.iter().filter(|t| t.1 > 0.0).map(|(work, s)| work / s).sum();
            let (delay, unbound) = (total_delay(tasks, &found), brute_force(tasks, |_| true));
            assert!((found.iter().sum::<f64>() - 1.0).abs() < 1e-12);
            if needed >= 1.0 {
                assert!(delay <= unbound + 1e-9);
                out_of_reach += 1;
            } else {
                assert!(in_time(tasks, &found));
                assert!(delay <= brute_force(tasks, |speeds| in_time(tasks, speeds)) + 1e-9);
                *(if delay > unbound { &mut binding } else { &mut slack }) += 1;
            }
        }
        assert!(slack.min(binding).min(out_of_reach) >= 20, "{slack}, {binding}, {out_of_reach}");
    }
}
