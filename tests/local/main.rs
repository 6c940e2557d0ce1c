//! The real binary on one machine: `train`, `resume`, `status`, `report`, `simulate` and `init`.
#![cfg(test)]

mod browser;
mod damage;
mod data;
mod export;
mod fingerprint;
mod folder;
mod growth;
mod input;
mod learning;
mod manual;
mod optimum;
mod page;
mod plus;
mod replay;
mod report;
mod resume;
mod simulate;
mod stored;

#[allow(dead_code, reason = "the cluster's tests use the rest")]
#[path = "../cluster/rig/process.rs"]
mod process;
