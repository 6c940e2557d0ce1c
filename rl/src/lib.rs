//! Reinforcement learning: distributions, policies, advantages, replay, and a module for each
//! algorithm. It knows no store and no network.

pub mod algorithm;
mod blocks;
mod checks;
pub mod constraints;
mod device;
pub mod distribution;
mod job;
mod layout;
pub mod method;
mod model;
pub mod normalization;
pub mod on_policy;
mod packing;
mod policy;
pub mod replay;
mod rollouts;
mod size;
mod state_dict;
pub mod tensors;
mod trainer;

pub use algorithm::{Algorithm, AlgorithmKind, Needs, PolicyType};
pub use blocks::Block;
pub use checks::{BadAction, check_actions};
pub use device::Device;
pub use job::{EvaluationKeys, Job, Preset, read_scenario};
pub use layout::{ActorLayout, HeadColumns, OutputForm, PolicyLayout};
pub use model::{CriticLayout, Model, stack_name};
pub use policy::{InputRescaling, Policy};
pub use rollouts::{Assignment, Delivery, Rollouts};
pub use state_dict::StateDict;
pub use trainer::{Trainer, Update};
