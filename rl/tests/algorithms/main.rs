//! Every algorithm's update against its loss as the paper writes it, on every back end.
#![cfg(test)]

mod case;
mod normalization;
mod off_policy;
mod ppo;
mod sac;
mod sampling;
mod scalar;
mod textbook;
#[cfg(feature = "torch")]
mod torch;
mod value_based;
