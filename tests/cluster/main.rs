//! The cluster, as real processes with a real Redis and a real S3 server.
#![cfg(test)]

mod chaos;
mod data;
mod edits;
mod eviction;
mod faults;
mod refusals;
mod replay;
mod report;
mod requests;
mod rig;
mod scaling;
mod security;
mod sharing;
mod telemetry;
mod tuning;
