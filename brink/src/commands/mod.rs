//! One module for each command: its flags, and what it does.

pub mod init;
pub mod simulate;
pub mod status;
pub mod train;
