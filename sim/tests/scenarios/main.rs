//! The scenarios as the rest of Brink sees them.
#![cfg(test)]

mod contract;
mod noma;
mod player;
mod ucmec;
