//! Follows each task from its arrival to its completion, in whole slots.

use std::collections::VecDeque;

use crate::TaskLatencies;

/// The handle of an unfinished task. A later task may get the same one.
#[derive(Clone, Copy, Debug)]
pub struct TaskId(u32);

#[derive(Clone, Copy, Debug)]
struct TrackedTask {
    device: u32,
    arrival_slot: u32,
    /// The task's unfinished parts: one on the device, and one for each upload.
    parts: u32,
}

/// The sums over the finished tasks of one device.
#[derive(Clone, Copy, Debug, Default)]
pub struct DeviceTotals {
    pub tasks: f64,
    pub latency_slots: f64,
}

/// A task that is still in a queue or on a server.
pub struct UnfinishedTask {
    pub device: usize,
    /// The slots that it has waited.
    pub age: usize,
}

#[derive(Debug, Default)]
pub struct TaskTracker {
    /// A task with no part left has finished, and its place is in `free_ids`.
    tasks: Vec<TrackedTask>,
    free_ids: Vec<TaskId>,
    /// Each device's tasks, the head first.
    queues: Vec<VecDeque<TaskId>>,
    /// The count of finished tasks, by their latency in slots.
    finished: Vec<u64>,
    pub device_totals: Vec<DeviceTotals>,
}

impl TaskTracker {
    pub fn reset(&mut self, devices: usize) {
        self.tasks.clear();
        self.free_ids.clear();
        self.queues.iter_mut().for_each(VecDeque::clear);
        self.queues.resize_with(devices, VecDeque::new);
        self.finished.clear();
        self.device_totals.clear();
        self.device_totals.resize(devices, DeviceTotals::default());
    }

    /// Records as arrivals of this slot the tasks that bring a device's queue to `queue_length`.
    pub fn record_arrivals(&mut self, device: usize, queue_length: u32, slot: usize) {
        while self.queues[device].len() < queue_length as usize {
            let id = self.begin(device, slot);
            self.queues[device].push_back(id);
        }
    }

    pub fn begin(&mut self, device: usize, slot: usize) -> TaskId {
        let task = TrackedTask { device: device as u32, arrival_slot: slot as u32, parts: 1 };
        let Some(id) = self.free_ids.pop() else {
            self.tasks.push(task);
            return TaskId(self.tasks.len() as u32 - 1);
        };
        self.tasks[id.0 as usize] = task;
        id
    }

    /// Adds a part to a device's head task, for a server to finish.
    pub fn split_head(&mut self, device: usize) -> TaskId {
        let id = self.queues[device][0];
        self.tasks[id.0 as usize].parts += 1;
        id
    }

    /// Records that nothing of a device's head task is left on the device.
    pub fn pop_head(&mut self, device: usize, slot: usize) {
        let id = self.queues[device].pop_front().expect("an active device has a task");
        self.finish_part(id, slot);
    }

    pub fn finish_part(&mut self, id: TaskId, slot: usize) {
        let task = &mut self.tasks[id.0 as usize];
        task.parts -= 1;
        if task.parts > 0 {
            return;
        }
        let latency = slot + 1 - task.arrival_slot as usize;
        if self.finished.len() <= latency {
            self.finished.resize(latency + 1, 0);
        }
        self.finished[latency] += 1;
        let totals = &mut self.device_totals[task.device as usize];
        totals.tasks += 1.0;
        totals.latency_slots += latency as f64;
        self.free_ids.push(id);
    }

    pub fn finished_count(&self) -> u64 {
        self.finished.iter().sum()
    }

    pub fn unfinished_count(&self) -> usize {
        self.tasks.len() - self.free_ids.len()
    }

    /// Iterates over the unfinished tasks that arrived before this slot.
    pub fn unfinished(&self, slot: usize) -> impl Iterator<Item = UnfinishedTask> {
        let unfinished = self.tasks.iter().filter(|task| task.parts > 0);
        let with_age = move |task: &TrackedTask| UnfinishedTask {
            device: task.device as usize,
            age: slot - task.arrival_slot as usize,
        };
        unfinished.map(with_age).filter(|task| task.age > 0)
    }

    /// Counts the tasks by latency, as they stand at the start of this slot.
    pub fn latencies(&self, slot: usize, slot_s: f64) -> TaskLatencies {
        let unfinished = vec![0; self.finished.len()];
        let mut latencies = TaskLatencies { slot_s, finished: self.finished.clone(), unfinished };
        for UnfinishedTask { age, .. } in self.unfinished(slot) {
            latencies.extend_to(age);
            latencies.unfinished[age] += 1;
        }
        latencies
    }
}
