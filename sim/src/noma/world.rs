//! The cell's state, and how it moves on from slot to slot whatever the actions.

use super::channel::Channel;
use super::data::EpisodeData;
use super::model::Model;
use super::server::Server;
use super::task_tracker::TaskTracker;
use crate::mobility::{Area, Mobility};
use crate::outage::Outages;
use crate::random::Rng;
use crate::units::encode;

/// The episode's streams of random numbers. Each is seeded by its position in this list, so the
/// order must not change.
enum RngStream {
    Placement,
    Slots,
    /// Each device has its own stream, so that its k-th task is the same whenever it reaches the
    /// head.
    Tasks,
    Count,
    Fading,
    Mobility,
    Outages,
}

/// A device's task. All its fields are zero for an idle device.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Task {
    pub size_mb: f64,
    /// The work for its size, in gigacycles a megabyte.
    pub intensity: f64,
    /// The work left, in gigacycles.
    pub work: f64,
}

#[derive(Debug)]
pub struct Device {
    /// Its position, from the cell's centre or as a file gives it.
    pub xy_m: [f64; 2],
    /// Its lowest and its highest CPU speed.
    pub cpu_ghz: [f64; 2],
    /// The CPU speed with the least local cost, encoded as an action in [-1, 1].
    pub thrifty: f32,
    pub battery_j: f64,
    /// The number of its tasks, the head included. A task is drawn on reaching the head, so this
    /// count stands for the whole queue.
    pub queue_length: u32,
    pub head: Task,
    task_rng: Rng,
}

impl Device {
    pub(super) fn drop_head(&mut self) {
        self.head = Task::default();
        self.queue_length -= 1;
    }
}

/// A device with a task, and the strongest server that is up, if any is.
#[derive(Clone, Copy, Debug, Default)]
pub struct Active {
    pub device: usize,
    pub server: usize,
    pub gain: f64,
}

#[derive(Debug)]
pub struct World {
    pub slot: usize,
    pub devices: Vec<Device>,
    pub(super) channel: Channel,
    /// The devices that have a task, by falling gain.
    pub active: Vec<Active>,
    pub servers: Vec<Server>,
    /// The number of tasks that arrived at this slot's start.
    pub arrivals: usize,
    /// The number of tasks in all the devices' queues at this slot's start.
    pub queued: usize,
    pub(super) tracker: TaskTracker,
    pub(super) outages: Outages,
    pub(super) mobility: Mobility,
    pub(super) episode_data: EpisodeData,
    rng: Rng,
}

impl World {
    pub(super) fn empty() -> Self {
        Self {
            slot: 0,
            devices: Vec::new(),
            channel: Channel::empty(),
            active: Vec::new(),
            servers: Vec::new(),
            arrivals: 0,
            queued: 0,
            tracker: TaskTracker::default(),
            outages: Outages::default(),
            mobility: Mobility::default(),
            episode_data: EpisodeData::default(),
            rng: Rng::new(&[]),
        }
    }

    pub(super) fn reset(&mut self, model: &Model, seed: u64) {
        let keys = &model.keys;
        let thrifty_ghz = model.thrifty_ghz();
        let stream = |stream: RngStream| Rng::new(&[seed, stream as u64]);
        let extra_devices =
            stream(RngStream::Count).below(keys.devices.most - keys.devices.least + 1);
        let mut rng = stream(RngStream::Placement);
        self.devices.clear();
        self.devices.extend((0..(keys.devices.least + extra_devices) as u64).map(|index| {
            let xy_m = keys.data.shifted([(); 2].map(|()| (rng.unit() - 0.5) * keys.area_m));
            let cpu_ghz = [keys.device_min_cpu_ghz, rng.between(keys.device_max_cpu_ghz)];
            Device {
                xy_m,
                cpu_ghz,
                thrifty: encode(thrifty_ghz, cpu_ghz),
                battery_j: rng.between(keys.initial_battery_j),
                queue_length: 0,
                head: Task::default(),
                task_rng: Rng::new(&[seed, RngStream::Tasks as u64, index]),
            }
        }));
        self.tracker.reset(self.devices.len());
        self.episode_data.reset(keys, &mut self.devices, seed);
        self.channel.reset(model, &self.devices, stream(RngStream::Fading));
        self.mobility = Mobility::draw(
            self.devices.iter().map(|device| device.xy_m),
            keys.speed_m_per_s.map(|speed| speed * keys.slot_s),
            Area { corner_m: keys.data.shifted([-keys.area_m / 2.0; 2]), side_m: keys.area_m },
            stream(RngStream::Mobility),
        );
        self.outages.reset(keys.outage_model(), keys.servers, seed, RngStream::Outages as u64);
        self.servers.resize_with(keys.servers, Server::default);
        self.servers.iter_mut().for_each(|server| server.tasks.clear());
        self.rng = stream(RngStream::Slots);
        self.slot = 0;
        self.begin_slot(model);
    }

    /// The channel gain between a server and a device: path loss and fading together.
    #[inline]
    pub fn gain(&self, server: usize, device: usize) -> f64 {
        self.channel.gain(server * self.devices.len() + device)
    }

    /// The number of tasks in any queue or on any server. One that is split counts once.
    pub fn tasks(&self) -> usize {
        self.tracker.unfinished_count()
    }

    pub(super) fn next_slot(&mut self, model: &Model) {
        let harvest = model.keys.harvest_j;
        let capacity = model.keys.battery_capacity_j;
        for device in &mut self.devices {
            device.battery_j = (device.battery_j + harvest).min(capacity);
        }
        self.slot += 1;
        self.outages.next_slot(model.keys.outage_model());
        if !self.mobility.is_static() {
            for (device, xy_m) in self.devices.iter_mut().zip(self.mobility.positions(self.slot)) {
                device.xy_m = xy_m;
            }
            self.channel.update_path_gains(model, &self.devices);
        }
        self.begin_slot(model);
    }

    fn begin_slot(&mut self, model: &Model) {
        let mut rng = self.rng.clone();
        let mut arrivals = 0;
        let mut queued = 0;
        for (device, fading) in self.devices.iter_mut().zip(&mut self.channel.fading) {
            *fading = 1.0 - rng.unit();
            let arrived = rng.unit() < model.keys.arrival_probability;
            device.queue_length += u32::from(arrived);
            arrivals += usize::from(arrived);
            queued += device.queue_length as usize;
        }
        let recorded = self.episode_data.enqueue_arrivals(&model.keys, &mut self.devices);
        self.rng = rng;
        self.arrivals = arrivals + recorded;
        self.queued = queued + recorded;
        self.channel.draw_fading(model.keys.fading_correlation, self.devices.len());
        self.update_derived_state(model);
    }

    /// Updates the state that follows from the slot's draws: the active devices, their head tasks
    /// and the servers' service.
    pub(super) fn update_derived_state(&mut self, model: &Model) {
        self.rank_devices();
        self.update_queues(model);
        for (server, &is_up) in self.servers.iter_mut().zip(&self.outages.is_up) {
            server.begin_slot(model, is_up);
        }
    }

    /// Records the slot's arrivals, and draws each task that has reached the head of its queue.
    fn update_queues(&mut self, model: &Model) {
        for active in &self.active {
            let Device { head, task_rng, queue_length, .. } = &mut self.devices[active.device];
            self.tracker.record_arrivals(active.device, *queue_length, self.slot);
            if head.work == 0.0 {
                let recorded = self.episode_data.dequeue(active.device);
                let size_mb = recorded
                    .map_or_else(|| model.sizes.quantile(task_rng.unit()), |task| task.size_mb);
                let intensity = match recorded.filter(|task| task.work_gcycles > 0.0) {
                    Some(task) => task.work_gcycles / size_mb,
                    None => task_rng.between(model.keys.intensity_gcycles_per_mb),
                };
                *head = Task { size_mb, intensity, work: size_mb * intensity };
            }
        }
    }

    /// Lists the active devices by falling gain. With one server, every cost calculation of the
    /// slot shares this one sort.
    fn rank_devices(&mut self) {
        // This filters without a branch, since which devices are active is unpredictable.
        self.active.resize(self.devices.len(), Active::default());
        let mut count = 0;
        let is_up = &self.outages.is_up;
        for (index, device) in self.devices.iter().enumerate() {
            self.active[count] =
                Active { device: index, server: 0, gain: self.channel.gain(index) };
            count += usize::from(device.queue_length > 0);
        }
        self.active.truncate(count);
        for server in (1..is_up.len()).filter(|&server| is_up[server]) {
            for active in &mut self.active {
                let gain = self.channel.gain(server * self.devices.len() + active.device);
                if gain > active.gain || !is_up[active.server] {
                    active.server = server;
                    active.gain = gain;
                }
            }
        }
        self.active.sort_unstable_by_key(|active| by_falling_gain(active.gain, active.device));
    }
}

/// A sort key for falling gain, with ties broken by device. Positive floats order as their bits do.
#[inline]
pub(super) fn by_falling_gain(gain: f64, device: usize) -> u128 {
    u128::from(!gain.to_bits()) << 64 | device as u128
}
