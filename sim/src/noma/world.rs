//! The cell's state and every random draw.

use super::model::Model;
use super::server::Server;
use crate::logarithm::take_logs;
use crate::random::Rng;
use crate::units::encode;

const LEAST_DISTANCE_M: f64 = 1.0;
/// Keeps the logarithm of a gain finite.
const LEAST_FADING: f64 = 1e-9;

/// The episode's streams of random numbers.
enum Stream {
    Placement,
    Slots,
    /// One for each device, so that its k-th task is the same whenever it reaches the head.
    Tasks,
}

/// All zero for an idle device.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Task {
    pub size_mb: f64,
    pub intensity: f64,
    pub work: f64,
}

#[derive(Debug)]
pub struct Device {
    /// From the server.
    pub xy_m: [f64; 2],
    pub distance_m: f64,
    pub path_gain: f64,
    pub log_path_gain: f64,
    pub cpu_ghz: [f64; 2],
    /// The action's number for the speed with the least local cost.
    pub thrifty: f32,

    pub battery_j: f64,
    /// The head included. A task is drawn on reaching the head, so a count is the whole queue.
    pub queue_length: u32,
    pub head: Task,
    tasks: Rng,
}

impl Device {
    pub fn drop_head(&mut self) {
        self.head = Task::default();
        self.queue_length -= 1;
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Active {
    pub device: usize,
    pub gain: f64,
}

#[derive(Debug)]
pub struct World {
    pub slot: usize,
    pub devices: Vec<Device>,
    /// By device.
    pub fading: Vec<f64>,
    /// The devices with a task, by falling gain. A device's place here is its *rank*.
    pub active: Vec<Active>,
    pub server: Server,
    /// Tasks that arrived at this slot's start.
    pub arrivals: usize,
    /// Tasks in all the devices' queues at this slot's start.
    pub queued: usize,
    rng: Rng,
}

impl World {
    pub fn empty() -> Self {
        let (slot, devices, fading, active, server, arrivals, queued) = Default::default();
        Self { slot, devices, fading, active, server, arrivals, queued, rng: Rng::new(&[]) }
    }

    pub fn reset(&mut self, model: &Model, seed: u64) {
        let keys = &model.keys;
        let mut rng = Rng::new(&[seed, Stream::Placement as u64]);
        let (log_reference, thrifty_ghz) = (libm::log(model.reference_gain), model.thrifty_ghz());
        self.devices.clear();
        self.devices.extend((0..keys.devices as u64).map(|index| {
            let [x, y] = [(); 2].map(|()| (rng.unit() - 0.5) * keys.area_m);
            let distance_m = (x * x + y * y).sqrt().max(LEAST_DISTANCE_M);

            let cpu_ghz = [keys.device_min_cpu_ghz, rng.between(keys.device_max_cpu_ghz)];
            Device {
                xy_m: [x, y],
                distance_m,
                path_gain: 0.0,
                log_path_gain: 0.0,
                cpu_ghz,
                thrifty: encode(thrifty_ghz, cpu_ghz),

                battery_j: rng.between(keys.initial_battery_j),
                queue_length: 0,
                head: Task::default(),
                tasks: Rng::new(&[seed, Stream::Tasks as u64, index]),
            }
        }));
        // Short passes, in which neighbouring devices' logarithms and exponentials overlap.
        let logs = &mut self.fading;
        logs.clear();
        logs.extend(self.devices.iter().map(|device| device.distance_m));
        take_logs(logs);
        for (device, log_distance) in self.devices.iter_mut().zip(logs) {
            device.log_path_gain = log_reference - keys.path_loss_exponent * *log_distance;
            device.path_gain = libm::exp(device.log_path_gain);
        }
        self.server.tasks.clear();
        self.rng = Rng::new(&[seed, Stream::Slots as u64]);
        self.slot = 0;
        self.begin_slot(model);
    }

    pub fn gains(&self) -> impl Iterator<Item = f64> {
        self.devices.iter().zip(&self.fading).map(|(device, fading)| device.path_gain * fading)
    }

    pub fn next_slot(&mut self, model: &Model) {
        let (harvest, capacity) = (model.keys.harvest_j, model.keys.battery_capacity_j);
        for device in &mut self.devices {
            device.battery_j = (device.battery_j + harvest).min(capacity);
        }
        self.slot += 1;
        self.begin_slot(model);
    }

    fn begin_slot(&mut self, model: &Model) {
        let (mut rng, mut arrivals, mut queued) = (self.rng.clone(), 0, 0);
        for (device, fading) in self.devices.iter_mut().zip(&mut self.fading) {
            *fading = 1.0 - rng.unit();
            let arrived = rng.unit() < model.keys.arrival_probability;
            device.queue_length += u32::from(arrived);
            arrivals += usize::from(arrived);
            queued += device.queue_length as usize;
        }
        (self.rng, self.arrivals, self.queued) = (rng, arrivals, queued);
        take_logs(&mut self.fading);
        self.fading.iter_mut().for_each(|fading| *fading = (-*fading).max(LEAST_FADING));
        self.take_stock(model);
    }

    /// Works out what follows from the slot's draws.
    pub fn take_stock(&mut self, model: &Model) {
        self.rank_devices();
        for active in &self.active {
            let Device { head, tasks, .. } = &mut self.devices[active.device];
            if head.work == 0.0 {
                let size_mb = model.sizes.quantile(tasks.unit());
                let intensity = tasks.between(model.keys.intensity_gcycles_per_mb);
                *head = Task { size_mb, intensity, work: size_mb * intensity };
            }
        }
        self.server.begin_slot(&model.keys);
    }

    /// The slot's one sort by gain, which every pricing of an action then shares.
    fn rank_devices(&mut self) {
        // Filters without a branch: which devices are active is random.
        self.active.resize(self.devices.len(), Active::default());
        let mut count = 0;
        for (index, (device, fading)) in self.devices.iter().zip(&self.fading).enumerate() {
            self.active[count] = Active { device: index, gain: device.path_gain * fading };
            count += usize::from(device.queue_length > 0);
        }
        self.active.truncate(count);
        // Positive floats order as their bits do.
        self.active
            .sort_unstable_by_key(|a| u128::from(!a.gain.to_bits()) << 64 | a.device as u128);
    }
}
