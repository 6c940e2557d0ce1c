//! The scenarios as the rest of Brink sees them.
#![cfg(test)]

mod contract;
mod extensions;
mod noma;
mod player;
mod ucmec;
