//! An episode's network and its tasks.

use std::sync::Arc;

use super::data::replace_tasks;
use super::keys::{LayoutScope, UcmecKeys};
use super::layout::Stream;
use super::network::Network;
use crate::data::Playback;
use crate::mobility::Walks;
use crate::outage::Outages;
use crate::random::Rng;

pub const BITS_PER_KB: f64 = 8000.0;

#[derive(Clone, Copy, Debug, Default)]
pub struct Task {
    pub bits: f64,
    pub cycles_per_bit: f64,
}

impl Task {
    /// Only a trace leaves a user without a task.
    pub fn is_none(&self) -> bool {
        self.bits == 0.0
    }

    pub fn work(&self) -> f64 {
        self.bits * self.cycles_per_bit
    }
}

#[derive(Debug)]
pub struct World {
    pub keys: Arc<UcmecKeys>,
    pub network: Arc<Network>,
    pub slot: usize,
    /// By user.
    pub tasks: Vec<Task>,
    pub(super) outages: Outages,
    pub(super) walks: Walks,
    pub(super) playback: Playback,
    /// The network before anyone has moved.
    start: Arc<Network>,
    streams: Vec<Rng>,
}

impl World {
    pub fn new(keys: Arc<UcmecKeys>, network: Arc<Network>) -> Self {
        let tasks = vec![Task::default(); keys.users];
        let (outages, walks, playback, streams) = Default::default();
        Self {
            keys,
            start: network.clone(),
            network,
            slot: 0,
            tasks,
            outages,
            walks,
            playback,
            streams,
        }
    }

    pub fn reset(&mut self, seed: u64) {
        let keys = &*self.keys;
        if keys.layout == LayoutScope::PerEpisode {
            self.start = Arc::new(Network::draw(keys, seed));
        }
        self.network = self.start.clone();
        self.walks = Walks::draw(
            self.start.layout.user_xy_m.iter().copied(),
            keys.speed_m_per_s.map(|speed| speed * keys.slot_s),
            (keys.own.shift_m, keys.area_m),
            Rng::new(&[seed, Stream::Walks as u64]),
        );
        self.playback.rewind(&keys.own, &self.start.layout.cast, keys.slots, seed);
        self.outages.reset(keys.outage_law(), keys.cpus(), [seed, Stream::Outages as u64]);
        let stream = |user| Rng::new(&[seed, Stream::Tasks as u64, user]);
        self.streams.clear();
        self.streams.extend((0..self.keys.users as u64).map(stream));
        self.slot = 0;
        self.draw_tasks();
    }

    pub fn next_slot(&mut self) {
        self.slot += 1;
        self.outages.next_slot(self.keys.outage_law());
        if !self.walks.are_still() {
            let mut layout = self.start.layout.clone();
            layout.user_xy_m = self.walks.positions(self.slot).collect();
            layout.work_out_gains(&self.keys);
            self.network = Arc::new(Network::new(&self.keys, layout));
        }
        self.draw_tasks();
    }

    /// Whether `choice` can be had: computing locally always can.
    pub fn is_open(&self, choice: usize) -> bool {
        choice == 0 || self.outages.is_up[choice - 1]
    }

    fn draw_tasks(&mut self) {
        for (task, rng) in self.tasks.iter_mut().zip(&mut self.streams) {
            task.bits = BITS_PER_KB * rng.between(self.keys.task_size_kb);
            task.cycles_per_bit = rng.between(self.keys.cycles_per_bit);
        }
        if self.keys.own.tasks().is_some() {
            let arrivals = self.playback.advance(&self.keys.own, &self.start.layout.cast);
            replace_tasks(&mut self.tasks, arrivals);
        }
    }
}
