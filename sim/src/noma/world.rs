//! The cell's state, and how it moves on from slot to slot whatever the actions.

use super::channel::Channel;
use super::data::Recording;
use super::model::Model;
use super::server::Server;
use crate::mobility::Walks;
use crate::outage::Outages;
use crate::random::Rng;
use crate::units::encode;

/// The episode's streams of random numbers. Their order seeds them.
enum Stream {
    Placement,
    Slots,
    /// One for each device, so that its k-th task is the same whenever it reaches the head.
    Tasks,
    Count,
    Fading,
    Walks,
    Outages,
}

/// All zero for an idle device.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Task {
    pub size_mb: f64,
    /// Gigacycles a megabyte.
    pub intensity: f64,
    /// Gigacycles left.
    pub work: f64,
}

#[derive(Debug)]
pub struct Device {
    /// From the cell's centre, or as a file gives it.
    pub xy_m: [f64; 2],
    /// Its slowest and its fastest.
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
    /// By falling gain.
    pub active: Vec<Active>,
    pub servers: Vec<Server>,
    /// Tasks that arrived at this slot's start.
    pub arrivals: usize,
    /// Tasks in all the devices' queues at this slot's start.
    pub queued: usize,
    pub(super) outages: Outages,
    pub(super) walks: Walks,
    pub(super) recording: Recording,
    rng: Rng,
}

impl World {
    pub(super) fn empty() -> Self {
        let (slot, devices, active, servers, arrivals, queued, outages, walks) = Default::default();
        let (channel, recording, rng) = (Channel::empty(), Recording::default(), Rng::new(&[]));
        Self {
            slot,
            devices,
            channel,
            active,
            servers,
            arrivals,
            queued,
            outages,
            walks,
            recording,
            rng,
        }
    }

    pub(super) fn reset(&mut self, model: &Model, seed: u64) {
        let (keys, thrifty_ghz) = (&model.keys, model.thrifty_ghz());
        let stream = |stream: Stream| Rng::new(&[seed, stream as u64]);
        let spare = stream(Stream::Count).below(keys.devices.most - keys.devices.least + 1);
        let mut rng = stream(Stream::Placement);
        self.devices.clear();
        self.devices.extend((0..(keys.devices.least + spare) as u64).map(|index| {
            let xy_m = keys.own.shifted([(); 2].map(|()| (rng.unit() - 0.5) * keys.area_m));
            let cpu_ghz = [keys.device_min_cpu_ghz, rng.between(keys.device_max_cpu_ghz)];
            Device {
                xy_m,
                cpu_ghz,
                thrifty: encode(thrifty_ghz, cpu_ghz),
                battery_j: rng.between(keys.initial_battery_j),
                queue_length: 0,
                head: Task::default(),
                tasks: Rng::new(&[seed, Stream::Tasks as u64, index]),
            }
        }));
        self.recording.reset(keys, &mut self.devices, seed);
        self.channel.reset(model, &self.devices, stream(Stream::Fading));
        self.walks = Walks::draw(
            self.devices.iter().map(|device| device.xy_m),
            keys.speed_m_per_s.map(|speed| speed * keys.slot_s),
            (keys.own.shifted([-keys.area_m / 2.0; 2]), keys.area_m),
            stream(Stream::Walks),
        );
        self.outages.reset(keys.outage_law(), keys.servers, [seed, Stream::Outages as u64]);
        self.servers.resize_with(keys.servers, Server::default);
        self.servers.iter_mut().for_each(|server| server.tasks.clear());
        self.rng = stream(Stream::Slots);
        self.slot = 0;
        self.begin_slot(model);
    }

    /// Path loss and fading together.
    #[inline]
    pub fn gain(&self, server: usize, device: usize) -> f64 {
        self.channel.gain(server * self.devices.len() + device)
    }

    /// In any queue or on any server.
    pub fn tasks(&self) -> usize {
        self.queued + self.servers.iter().map(|server| server.tasks.len()).sum::<usize>()
    }

    pub(super) fn next_slot(&mut self, model: &Model) {
        let (harvest, capacity) = (model.keys.harvest_j, model.keys.battery_capacity_j);
        for device in &mut self.devices {
            device.battery_j = (device.battery_j + harvest).min(capacity);
        }
        self.slot += 1;
        self.outages.next_slot(model.keys.outage_law());
        if !self.walks.are_still() {
            for (device, xy_m) in self.devices.iter_mut().zip(self.walks.positions(self.slot)) {
                device.xy_m = xy_m;
            }
            self.channel.place(model, &self.devices);
        }
        self.begin_slot(model);
    }

    fn begin_slot(&mut self, model: &Model) {
        let (mut rng, mut arrivals, mut queued) = (self.rng.clone(), 0, 0);
        for (device, fading) in self.devices.iter_mut().zip(&mut self.channel.fading) {
            *fading = 1.0 - rng.unit();
            let arrived = rng.unit() < model.keys.arrival_probability;
            device.queue_length += u32::from(arrived);
            arrivals += usize::from(arrived);
            queued += device.queue_length as usize;
        }
        let recorded = self.recording.arrive(&model.keys, &mut self.devices);
        (self.rng, self.arrivals, self.queued) = (rng, arrivals + recorded, queued + recorded);
        self.channel.fade(model.keys.fading_correlation, self.devices.len());
        self.take_stock(model);
    }

    /// Works out what follows from the slot's draws.
    pub(super) fn take_stock(&mut self, model: &Model) {
        self.rank_devices();
        self.draw_heads(model);
        for (server, &is_up) in self.servers.iter_mut().zip(&self.outages.is_up) {
            server.begin_slot(model, is_up);
        }
    }

    /// Draws each task that has reached the head of its queue.
    fn draw_heads(&mut self, model: &Model) {
        for active in &self.active {
            let Device { head, tasks, .. } = &mut self.devices[active.device];
            if head.work == 0.0 {
                let recorded = self.recording.next_of(active.device);
                let size_mb = recorded
                    .map_or_else(|| model.sizes.quantile(tasks.unit()), |task| task.size_mb);
                let intensity = match recorded.filter(|task| task.work_gcycles > 0.0) {
                    Some(task) => task.work_gcycles / size_mb,
                    None => tasks.between(model.keys.intensity_gcycles_per_mb),
                };
                *head = Task { size_mb, intensity, work: size_mb * intensity };
            }
        }
    }

    /// The slot's one sort by gain, which every pricing of an action on one server then shares.
    fn rank_devices(&mut self) {
        // Filters without a branch: which devices are active is random.
        self.active.resize(self.devices.len(), Active::default());
        let (mut count, is_up) = (0, &self.outages.is_up);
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
                    (active.server, active.gain) = (server, gain);
                }
            }
        }
        self.active.sort_unstable_by_key(|active| by_falling_gain(active.gain, active.device));
    }
}

/// Positive floats order as their bits do.
#[inline]
pub(super) fn by_falling_gain(gain: f64, device: usize) -> u128 {
    u128::from(!gain.to_bits()) << 64 | device as u128
}
