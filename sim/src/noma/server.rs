//! An edge server: its tasks, and how it shares its CPU among them.

use super::keys::EdgeScheduler;
use super::model::Model;
use super::task_tracker::TaskId;

#[derive(Clone, Copy, Debug)]
pub struct EdgeTask {
    pub size_mb: f64,
    /// The work left at the slot's start.
    pub work: f64,
    /// The work left at the slot's end. The task finishes if this is not positive.
    work_after: f64,
    /// The square root of `work`, or of `work_after` once the slot has begun.
    sqrt_work: f64,
    id: TaskId,
}

/// A set of tasks, summed in the two ways that the schedulers need.
#[derive(Clone, Copy, Debug, Default)]
pub struct Load {
    pub work: f64,
    pub root_work: f64,
}

#[derive(Debug, Default)]
pub struct Server {
    /// The unfinished tasks, in order of admission.
    pub tasks: Vec<EdgeTask>,
    /// The space used in the cache. A server that is down counts as full.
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
                let budget_per_sqrt_work =
                    budget / self.tasks.iter().map(|task| task.sqrt_work).sum::<f64>();
                // Energy is work times speed squared, and a task's speed is its share over the
                // slot's length.
                let mut work_times_share_squared = 0.0;
                for task in &mut self.tasks {
                    let share = budget_per_sqrt_work * task.sqrt_work;
                    task.work_after = task.work - share;
                    work_times_share_squared += share.min(task.work) * share * share;
                }
                self.spent_j =
                    work_times_share_squared * model.edge_j_per_gcycle(1.0 / keys.slot_s);
            }
            EdgeScheduler::Fcfs => {
                let mut queued_work = 0.0;
                for task in &mut self.tasks {
                    queued_work += task.work;
                    task.work_after =
                        if is_up { task.work.min(queued_work - budget) } else { task.work };
                }
                self.spent_j = queued_work.min(budget) * model.edge_j_per_gcycle(keys.edge_cpu_ghz);
            }
        }
        self.used_mb = 0.0;
        self.survivors = Load::default();
        for task in &mut self.tasks {
            let work_left = task.work_after.max(0.0);
            task.sqrt_work = work_left.sqrt();
            self.used_mb += task.size_mb;
            self.survivors.work += work_left;
            self.survivors.root_work += task.sqrt_work;
        }
        if !is_up {
            self.used_mb = keys.edge_cache_mb;
        }
    }

    /// Serves the slot, and passes each task that it finishes to `on_finish`.
    pub(super) fn serve(&mut self, mut on_finish: impl FnMut(TaskId)) {
        self.tasks.retain_mut(|task| {
            task.work = task.work_after;
            let survives = task.work > 0.0;
            if !survives {
                on_finish(task.id);
            }
            survives
        });
    }

    pub(super) fn admit(&mut self, id: TaskId, size_mb: f64, work: f64) {
        self.tasks.push(EdgeTask { size_mb, work, work_after: work, sqrt_work: work.sqrt(), id });
    }
}
