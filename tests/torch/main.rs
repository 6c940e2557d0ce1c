//! `--device` on the real binary: on the CPU, and on a GPU if there is one.
#![cfg(test)]

#[cfg(feature = "torch")]
mod cluster;
#[cfg(feature = "torch")]
#[path = "../local/games.rs"]
mod games;
#[cfg(feature = "torch")]
#[path = "../local/optimum.rs"]
mod optimum;
#[allow(dead_code, reason = "most of it is for the cluster's own tests")]
#[path = "../cluster/rig/mod.rs"]
mod rig;
#[cfg(feature = "torch")]
mod training;

use std::ffi::OsStr;
use std::path::PathBuf;
use std::process::Command;

use rig::process::{brink_path, bundled};

/// Read when the test runs, because a bundle runs against another libtorch than it was built with.
fn libtorch_libraries() -> PathBuf {
    PathBuf::from(std::env::var_os("LIBTORCH").expect("cargo or bench/run sets it")).join("lib")
}

/// A command with no environment. Unless the binary has been moved in a bundle, that includes the
/// library path: it has to find libtorch by itself.
fn bare_command(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    command.env_clear();
    if bundled("brink").is_some() {
        command.env("LD_LIBRARY_PATH", libtorch_libraries());
    }
    command
}

/// Every command that takes `--device` must refuse it before it reads or writes anything.
fn assert_refused(device: &str, advice: &str) {
    let folder = tempfile::tempdir().unwrap();
    let learner = "learner --store out --redis redis+unix:///missing";
    for words in ["train it.toml", "train it.toml --dry-run", "resume out", learner] {
        let mut brink = bare_command(brink_path());
        brink.envs([("CUDA_VISIBLE_DEVICES", ""), ("BRINK_DEVICE", device)]);
        let output = brink.args(words.split(' ')).current_dir(&folder).output().unwrap();
        let said = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.code() == Some(2) && said.contains(advice), "{words}: {said}");
        assert_eq!(folder.path().read_dir().unwrap().count(), 0);
    }
}

#[test]
fn a_device_that_cannot_be_used_is_refused_with_what_to_do() {
    for unknown in ["gpu", "cuda:-1", "cpu:0"] {
        assert_refused(unknown, "use cpu, torch-cpu, cuda[:N] or cuda-tf32[:N]");
    }
    if cfg!(feature = "torch") && libtorch_libraries().join("libtorch_cuda.so").exists() {
        // Had the linker dropped that library, the advice would be the one below.
        assert_refused("cuda", "no GPU was found");
        assert_refused("cuda-tf32:1", "no GPU was found");
    } else {
        assert_refused("cuda:1", "run `scripts/build-torch cuda`");
    }
    if !cfg!(feature = "torch") {
        assert_refused("torch-cpu", "run `scripts/build-torch cpu`");
    }
}
