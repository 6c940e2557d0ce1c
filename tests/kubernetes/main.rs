//! The manifests against a real control plane, their pods as local processes, and the image's root.
#![cfg(test)]

mod container;
mod control_plane;
mod experiments;
mod image;
mod installation;
mod kubelet;
mod manifests;
mod network;
mod operator;
#[allow(dead_code, reason = "the cluster's tests use the rest")]
#[path = "../cluster/rig/mod.rs"]
mod rig;
