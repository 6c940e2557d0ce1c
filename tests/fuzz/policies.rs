//! A policy file that loads is exported and played, or refused.

use std::sync::Arc;

use brink_actor::Player;
use brink_common::Purpose;
use brink_experiment::{Catalog, PolicyFile};
use brink_learner::{Device, Training};
use brink_rl::{Assignment, Job};

use crate::mutation::{Opened, pick};
use crate::{fuzz, jobs};

/// A changed key can ask for a scenario that is allowed and takes long.
const MOST_NUMBERS_PLAYED: usize = 20_000;

fn opened(job: &Arc<Job>) -> Opened {
    let training = Training::new(job, job.learning().unwrap(), Device::Cpu);
    Opened::new("policy", &PolicyFile::to_bytes(training.policy(), job))
}

/// Whether it was played.
fn use_policy(bytes: &[u8]) -> bool {
    let Ok(file) = PolicyFile::from_bytes("policy", bytes) else { return false };
    let _ = brink_export::to_onnx(&file.policy, &file.legend, &file.trained);
    let Ok(job) = file.job(&Catalog::default(), &file.draft(), None, None) else { return false };
    brink_export::to_onnx(&file.policy, &job.scenario.legend(job.stance), &file.trained).unwrap();
    if job.trajectory_numbers() <= MOST_NUMBERS_PLAYED {
        let (job, policy) = (Arc::new(job), Some(Arc::new(file.policy)));
        let assignment = Assignment { job, purpose: Purpose::Evaluation, episodes: 0..1, policy };
        Player::new(&assignment).play(0, Some(&mut |_, _| ()));
    }
    true
}

#[test]
fn policies() {
    let files: Vec<_> = jobs().iter().map(opened).collect();
    assert!(files.iter().all(|file| use_policy(&file.sealed())));
    fuzz(3000, |rng| use_policy(&pick(rng, &files).mutated(rng)));
}
