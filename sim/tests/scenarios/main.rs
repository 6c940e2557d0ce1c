//! The scenarios as the rest of Brink sees them.
#![cfg(test)]

mod contract;
mod extensions;
mod masks;
mod noma;
mod player;
mod service;
mod stances;
mod ucmec;
mod variant;
