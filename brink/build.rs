//! Hashes the sources that decide a run's result, for the fingerprint.

use sha2::{Digest, Sha256};

#[path = "../nn/build.rs"]
mod libtorch;

const SOURCES: [&str; 5] = ["sim", "nn", "common", "actor", "learner"];

fn main() -> std::io::Result<()> {
    libtorch::main();
    let mut hasher = Sha256::new();
    for folder in SOURCES.map(|name| format!("../{name}/src")) {
        println!("cargo::rerun-if-changed={folder}");
        for entry in walkdir::WalkDir::new(folder).sort_by_file_name() {
            let entry = entry?;
            if entry.path().extension().is_some_and(|extension| extension == "rs") {
                hasher.update(std::fs::read(entry.path())?);
            }
        }
    }
    println!("cargo::rustc-env=BRINK_SOURCE={}", hex::encode(&hasher.finalize()[..8]));
    Ok(())
}
