//! An episode's network and its tasks.

use std::sync::Arc;

use super::data::replace_tasks;
use super::keys::{LayoutScope, UcmecKeys};
use super::layout::RngStream;
use super::network::Network;
use crate::data::Playback;
use crate::mobility::{Area, Mobility};
use crate::outage::Outages;
use crate::random::Rng;

pub const BITS_PER_KB: f64 = 8000.0;

#[derive(Clone, Copy, Debug, Default)]
pub struct Task {
    pub bits: f64,
    pub cycles_per_bit: f64,
}

impl Task {
    /// Whether the user has no task, which happens only with a trace.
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
    /// Each user's task.
    pub tasks: Vec<Task>,
    pub(super) outages: Outages,
    pub(super) mobility: Mobility,
    pub(super) playback: Playback,
    /// The network before anyone has moved.
    initial_network: Arc<Network>,
    task_rngs: Vec<Rng>,
}

impl World {
    pub fn new(keys: Arc<UcmecKeys>, network: Arc<Network>) -> Self {
        let tasks = vec![Task::default(); keys.users];
        Self {
            keys,
            initial_network: network.clone(),
            network,
            slot: 0,
            tasks,
            outages: Outages::default(),
            mobility: Mobility::default(),
            playback: Playback::default(),
            task_rngs: Vec::new(),
        }
    }

    pub fn reset(&mut self, seed: u64) {
        let keys = &*self.keys;
        if keys.layout == LayoutScope::PerEpisode {
            self.initial_network = Arc::new(Network::draw(keys, seed));
        }
        self.network = self.initial_network.clone();
        self.mobility = Mobility::draw(
            self.initial_network.layout.user_xy_m.iter().copied(),
            keys.speed_m_per_s.map(|speed| speed * keys.slot_s),
            Area { corner_m: keys.data.shift_m, side_m: keys.area_m },
            Rng::new(&[seed, RngStream::Mobility as u64]),
        );
        self.playback.seek_episode_start(
            &keys.data,
            &self.initial_network.layout.user_sample,
            keys.slots,
            seed,
        );
        self.outages.reset(keys.outage_model(), keys.cpus(), seed, RngStream::Outages as u64);
        let task_rng = |user| Rng::new(&[seed, RngStream::Tasks as u64, user]);
        self.task_rngs.clear();
        self.task_rngs.extend((0..self.keys.users as u64).map(task_rng));
        self.slot = 0;
        self.draw_tasks();
    }

    pub fn next_slot(&mut self) {
        self.slot += 1;
        self.outages.next_slot(self.keys.outage_model());
        if !self.mobility.is_static() {
            let mut layout = self.initial_network.layout.clone();
            layout.user_xy_m = self.mobility.positions(self.slot).collect();
            layout.work_out_gains(&self.keys);
            self.network = Arc::new(Network::new(&self.keys, layout));
        }
        self.draw_tasks();
    }

    /// Whether `choice` is available. Computing locally always is.
    pub fn is_open(&self, choice: usize) -> bool {
        choice == 0 || self.outages.is_up[choice - 1]
    }

    fn draw_tasks(&mut self) {
        for (task, rng) in self.tasks.iter_mut().zip(&mut self.task_rngs) {
            task.bits = BITS_PER_KB * rng.between(self.keys.task_size_kb);
            task.cycles_per_bit = rng.between(self.keys.cycles_per_bit);
        }
        if self.keys.data.tasks().is_some() {
            let arrivals =
                self.playback.advance(&self.keys.data, &self.initial_network.layout.user_sample);
            replace_tasks(&mut self.tasks, arrivals);
        }
    }
}
