//! The real binary on one machine: `train`, `resume`, `status`, `report`, `simulate` and `init`.
#![cfg(test)]

mod browser;
mod constraints;
mod damage;
mod data;
mod edits;
mod effects;
mod export;
mod fingerprint;
mod folder;
mod games;
mod growth;
mod input;
mod learning;
mod life;
mod manual;
mod optimum;
mod page;
mod plus;
mod replay;
mod report;
mod resume;
mod revisions;
mod signals;
mod simulate;
mod stored;
mod tables;
mod tuning;

#[allow(dead_code, reason = "the cluster's tests use the rest")]
#[path = "../cluster/rig/process.rs"]
mod process;
#[path = "../cluster/rig/records.rs"]
mod records;
#[path = "../cluster/rig/samples.rs"]
mod samples;
