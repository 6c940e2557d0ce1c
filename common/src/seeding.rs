//! Every random stream of a run, named by (seed, purpose, index) and nothing else.

use crate::Purpose;
use crate::random::{Rng, derive_seed};

/// The numbers are part of every stored result: never change or reuse one.
#[derive(Clone, Copy)]
enum Stream {
    World = 1,
    Acting = 2,
    Gate = 3,
    Initialisation = 4,
    Update = 5,
}

/// Returns the seed of an episode's environment, which is the same for every method.
pub fn environment(seed: u64, purpose: Purpose, episode: u64) -> u64 {
    derive_seed(&[seed, Stream::World as u64, purpose as u64, episode])
}

/// Returns the stream from which a policy samples its actions in an episode.
pub fn action_sampling(seed: u64, purpose: Purpose, episode: u64) -> Rng {
    Rng::new(&[seed, Stream::Acting as u64, purpose as u64, episode])
}

/// Returns the stream that decides, slot by slot, whether a training episode asks the master.
pub fn gate(seed: u64, episode: u64) -> Rng {
    Rng::new(&[seed, Stream::Gate as u64, episode])
}

/// Returns the stream from which the networks' initial weights are drawn.
pub fn initialisation(seed: u64) -> Rng {
    Rng::new(&[seed, Stream::Initialisation as u64])
}

/// Returns the stream from which an update draws its minibatches.
pub fn update(seed: u64, update: u64) -> Rng {
    Rng::new(&[seed, Stream::Update as u64, update])
}
