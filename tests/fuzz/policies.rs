//! A policy file that loads is exported and played, or refused.

use std::sync::Arc;

use brink_actor::Player;
use brink_common::Purpose;
use brink_experiment::{Catalog, PolicyFile};
use brink_learner::{Device, Training};
use brink_rl::{Assignment, Job};

use crate::mutation::{TensorFile, pick};
use crate::{fuzz, jobs};

/// Larger episodes are not played, since a changed key can ask for a valid but slow scenario.
const MAX_NUMBERS_PLAYED: usize = 20_000;

fn initial_policy_file(job: &Arc<Job>) -> TensorFile {
    let training = Training::new(job, job.learning().unwrap(), Device::Cpu);
    TensorFile::new("policy", &PolicyFile::to_bytes(training.policy(), job))
}

/// Exports and plays the policy, and returns whether it was accepted.
fn use_policy(bytes: &[u8]) -> bool {
    let Ok(file) = PolicyFile::from_bytes("policy", bytes) else { return false };
    let _ = brink_export::to_onnx(&file.policy, 0, &file.legends[0], &file.trained);
    let Ok(job) = file.job(&Catalog::default(), &file.draft(), None, None) else { return false };
    brink_export::to_onnx(&file.policy, 0, &job.scenario.legend(job.stance), &file.trained)
        .unwrap();
    if job.trajectory_numbers() <= MAX_NUMBERS_PLAYED {
        let job = Arc::new(job);
        let policy = Some(Arc::new(file.policy));
        let assignment = Assignment { job, purpose: Purpose::Evaluation, episodes: 0..1, policy };
        Player::new(&assignment).play(0, Some(&mut |_, _| ()));
    }
    true
}

#[test]
fn policies() {
    let files: Vec<_> = jobs().iter().map(initial_policy_file).collect();
    assert!(files.iter().all(|file| use_policy(&file.to_bytes())));
    fuzz(3000, |rng| use_policy(&pick(rng, &files).mutated(rng)));
}
