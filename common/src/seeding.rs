//! Every random stream of a run, named by (seed, purpose, index) and nothing else.

use brink_sim::random::{Rng, derive_seed};

use crate::Purpose;

/// The numbers are part of every stored result: never change or reuse one.
#[derive(Clone, Copy)]
enum Stream {
    World = 1,
    Acting = 2,
    Gate = 3,
    Initialisation = 4,
    Update = 5,
}

/// The seed of an episode's world, which is the same for every method.
pub fn world(seed: u64, purpose: Purpose, episode: u64) -> u64 {
    derive_seed(&[seed, Stream::World as u64, purpose as u64, episode])
}

/// A policy's own draws in an episode.
pub fn acting(seed: u64, purpose: Purpose, episode: u64) -> Rng {
    Rng::new(&[seed, Stream::Acting as u64, purpose as u64, episode])
}

/// Whether the master is asked, slot by slot, in a training episode.
pub fn gate(seed: u64, episode: u64) -> Rng {
    Rng::new(&[seed, Stream::Gate as u64, episode])
}

pub fn initialisation(seed: u64) -> Rng {
    Rng::new(&[seed, Stream::Initialisation as u64])
}

/// An update's minibatches.
pub fn update(seed: u64, update: u64) -> Rng {
    Rng::new(&[seed, Stream::Update as u64, update])
}
