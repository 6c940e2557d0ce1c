//! The allocation of one CPU among its tasks that gives the least total delay.

/// A task on a CPU, in cycles and hertz.
#[derive(Clone, Copy, Debug)]
pub struct CpuTask {
    pub user: usize,
    sqrt_work: f64,
    /// The least speed that meets its deadline, or 0 if the deadline has passed.
    min_speed: f64,
}

impl CpuTask {
    /// `slack_s` is what the transfers leave of the deadline.
    #[inline]
    pub fn new(user: usize, work: f64, slack_s: f64) -> Self {
        Self {
            user,
            sqrt_work: work.sqrt(),
            min_speed: if slack_s > 0.0 { work / slack_s } else { 0.0 },
        }
    }
}

/// Allocates each task's speed by water-filling: `max(min_speed, ν·√work)`, with the level ν that
/// uses up the CPU. If the minimum speeds do not fit, the speeds are proportional to √work.
#[inline]
pub fn allocate_speeds(capacity: f64, tasks: &[CpuTask]) -> impl Iterator<Item = f64> {
    let deadlines_are_feasible = tasks.iter().map(|task| task.min_speed).sum::<f64>() < capacity;
    let mut level = capacity / tasks.iter().map(|task| task.sqrt_work).sum::<f64>();
    // Holding tasks at their minimum speeds leaves less for the rest, so the level falls until no
    // further task needs holding.
    while deadlines_are_feasible && tasks.iter().any(|task| task.min_speed > level * task.sqrt_work)
    {
        let mut held_speed = 0.0;
        let mut free_sqrt_work = 0.0;
        for task in tasks {
            if task.min_speed > level * task.sqrt_work {
                held_speed += task.min_speed;
            } else {
                free_sqrt_work += task.sqrt_work;
            }
        }
        let next = (capacity - held_speed) / free_sqrt_work;
        if next >= level {
            break;
        }
        level = next;
    }
    tasks.iter().map(move |task| {
        (level * task.sqrt_work).max(if deadlines_are_feasible { task.min_speed } else { 0.0 })
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::random::Rng;

    #[derive(Clone, Copy)]
    struct Task {
        work: f64,
        slack: f64,
    }

    fn allocate(capacity: f64, tasks: [Task; 3]) -> Vec<f64> {
        allocate_speeds(capacity, &tasks.map(|task| CpuTask::new(0, task.work, task.slack)))
            .collect()
    }

    fn total_delay(tasks: [Task; 3], speeds: &[f64]) -> f64 {
        tasks.iter().zip(speeds).map(|(task, speed)| task.work / speed).sum()
    }

    fn in_time(tasks: [Task; 3], speeds: &[f64]) -> bool {
        let kept = |(&Task { work, slack }, speed): (&Task, &f64)| {
            slack <= 0.0 || work / speed <= slack + 1e-12
        };
        tasks.iter().zip(speeds).all(kept)
    }

    /// The least total delay over a fine grid of the allowed allocations of a CPU of speed 1.
    fn brute_force(tasks: [Task; 3], allowed: impl Fn(&[f64]) -> bool) -> f64 {
        let grid = (1..400).flat_map(|a| (1..400 - a).map(move |b| [a, b, 400 - a - b]));
        let allocations = grid.map(|parts| parts.map(|part| f64::from(part) / 400.0));
        allocations
            .filter(|s| allowed(s))
            .map(|s| total_delay(tasks, &s))
            .fold(f64::INFINITY, f64::min)
    }

    #[test]
    fn holding_one_task_at_its_minimum_speed_can_push_another_onto_its_own() {
        // Plain shares are 4 each. The first needs 6, which leaves 3 each; the second needs 3.5.
        let tasks = [3.5, 6.0, -1.0].map(|slack| Task { work: 21.0, slack });
        assert_eq!(allocate(12.0, tasks)[..2], [6.0, 3.5]);
    }

    #[test]
    fn no_allocation_on_a_fine_grid_is_better() {
        let mut rng = Rng::new(&[4]);
        let mut slack = 0;
        let mut binding = 0;
        let mut out_of_reach = 0;
        for _ in 0..200 {
            let tasks = [(); 3]
                .map(|()| Task { work: rng.between([0.2, 2.0]), slack: rng.between([-1.0, 8.0]) });
            let found = allocate(1.0, tasks);
            let needed: f64 = tasks
                .iter()
                .filter(|task| task.slack > 0.0)
                .map(|task| task.work / task.slack)
                .sum();
            let delay = total_delay(tasks, &found);
            let unbound = brute_force(tasks, |_| true);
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
