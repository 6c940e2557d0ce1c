//! An edge server: its tasks, and what one more would get.

use super::keys::EdgeScheduler;
use super::model::Model;

#[derive(Clone, Copy, Debug)]
pub struct EdgeTask {
    pub size_mb: f64,
    /// Work left at the slot's start.
    pub work: f64,
    /// Work left at the slot's end; none if it is not positive.
    work_after: f64,
    /// The root of `work`; of `work_after` once the slot has begun.
    root: f64,
}

/// A set of tasks, summed in the two ways that the schedulers need.
#[derive(Clone, Copy, Debug, Default)]
pub struct Load {
    pub work: f64,
    pub root_work: f64,
}

#[derive(Debug, Default)]
pub struct Server {
    /// In order of admission.
    pub tasks: Vec<EdgeTask>,
    /// Of the cache. A server that is down counts as full.
    pub used_mb: f64,
    /// The energy that this slot's service takes.
    pub spent_j: f64,
    /// The tasks that outlive this slot, as they will be at its end.
    pub survivors: Load,
}

impl Server {
    /// Works out the slot's service, which no action of the slot can change.
    pub(super) fn begin_slot(&mut self, model: &Model, is_up: bool) {
        let keys = &model.keys;
        let budget = if is_up { keys.edge_cpu_ghz * keys.slot_s } else { 0.0 };
        match keys.edge_scheduler {
            EdgeScheduler::SqrtShare => {
                let per_root = budget / self.tasks.iter().map(|task| task.root).sum::<f64>();
                let mut effort = 0.0;
                for task in &mut self.tasks {
                    let share = per_root * task.root;
                    task.work_after = task.work - share;
                    effort += share.min(task.work) * share * share;
                }
                self.spent_j = effort * model.edge_j_per_gcycle(1.0 / keys.slot_s);
            }
            EdgeScheduler::Fcfs => {
                let mut due = 0.0;
                for task in &mut self.tasks {
                    due += task.work;
                    task.work_after = if is_up { task.work.min(due - budget) } else { task.work };
                }
                self.spent_j = due.min(budget) * model.edge_j_per_gcycle(keys.edge_cpu_ghz);
            }
        }
        (self.used_mb, self.survivors) = (0.0, Load::default());
        for task in &mut self.tasks {
            let left = task.work_after.max(0.0);
            task.root = left.sqrt();
            self.used_mb += task.size_mb;
            self.survivors.work += left;
            self.survivors.root_work += task.root;
        }
        if !is_up {
            self.used_mb = keys.edge_cache_mb;
        }
    }

    /// Serves the slot and returns how many tasks finished.
    pub(super) fn serve(&mut self) -> usize {
        // Compacts without a branch: which tasks finish is as good as random.
        let (before, mut kept) = (self.tasks.len(), 0);
        for index in 0..before {
            let task = self.tasks[index];
            self.tasks[kept] = EdgeTask { work: task.work_after, ..task };
            kept += usize::from(task.work_after > 0.0);
        }
        self.tasks.truncate(kept);
        before - kept
    }

    pub(super) fn admit(&mut self, size_mb: f64, work: f64) {
        self.tasks.push(EdgeTask { size_mb, work, work_after: work, root: work.sqrt() });
    }
}
