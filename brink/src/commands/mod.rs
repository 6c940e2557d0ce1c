//! One module for each command: its flags, and what it does.

pub mod export;
pub mod init;
pub mod keys;
mod picture;
pub mod remove;
pub mod report;
pub mod simulate;
pub mod status;
pub mod train;
pub mod tune;
