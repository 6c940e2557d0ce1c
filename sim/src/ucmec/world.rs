//! An episode's network and its tasks.

use std::sync::Arc;

use super::keys::{LayoutScope, UcmecKeys};
use super::layout::Stream;
use super::network::Network;
use crate::random::Rng;

pub const BITS_PER_KB: f64 = 8000.0;

#[derive(Clone, Copy, Debug, Default)]
pub struct Task {
    pub bits: f64,
    pub cycles_per_bit: f64,
}

impl Task {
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
    streams: Vec<Rng>,
}

impl World {
    pub fn new(keys: Arc<UcmecKeys>, network: Arc<Network>) -> Self {
        let tasks = vec![Task::default(); keys.users];
        Self { keys, network, slot: 0, tasks, streams: Vec::new() }
    }

    pub fn reset(&mut self, seed: u64) {
        if self.keys.layout == LayoutScope::PerEpisode {
            self.network = Arc::new(Network::draw(&self.keys, seed));
        }
        let stream = |user| Rng::new(&[seed, Stream::Tasks as u64, user]);
        self.streams.clear();
        self.streams.extend((0..self.keys.users as u64).map(stream));
        self.slot = 0;
        self.draw_tasks();
    }

    pub fn next_slot(&mut self) {
        self.slot += 1;
        self.draw_tasks();
    }

    fn draw_tasks(&mut self) {
        for (task, rng) in self.tasks.iter_mut().zip(&mut self.streams) {
            task.bits = BITS_PER_KB * rng.between(self.keys.task_size_kb);
            task.cycles_per_bit = rng.between(self.keys.cycles_per_bit);
        }
    }
}
