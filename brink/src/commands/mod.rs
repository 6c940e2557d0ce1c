//! One module for each command: its flags, and what it does.

pub mod init;
mod picture;
pub mod report;
pub mod simulate;
pub mod status;
pub mod train;
