//! Tells builds apart that could give different results.

use std::sync::Arc;

use brink_actor::LocalRollouts;
use brink_common::{Job, RunSpec, Stop};
use brink_learner::{Device, Training};
use brink_sim::{Catalog, ScenarioKind};
use brink_store::Build;
use serde_json::json;
use sha2::{Digest, Sha256};

/// The fingerprint is the sources' hash, then that of what this program computes on this CPU. It
/// always uses the native back end, so that a build without torch can serve one with it.
pub fn this_build(catalog: &Catalog) -> anyhow::Result<Build> {
    let mut hasher = Sha256::new();
    for kind in catalog.kinds() {
        hasher.update(probe(catalog, kind)?);
    }
    let fingerprint = format!("{}-{}", env!("BRINK_SOURCE"), hex::encode(&hasher.finalize()[..8]));
    Ok(Build { version: env!("CARGO_PKG_VERSION").to_string(), fingerprint })
}

/// The weights after one small rollout and update.
fn probe(catalog: &Catalog, kind: &ScenarioKind) -> anyhow::Result<Vec<u8>> {
    let mut settings = json!({
        "scenario.kind": kind.name,
        "method.algorithm": "mappo",
        "method.actor": "shared",
        "method.actor_hidden": [32, 20],
        "method.critic_hidden": [16],
        "method.episodes": 1,
        "method.epochs": 1,
        "method.minibatches": 2,
        "evaluation.periodic_episodes": 0,
    });
    if !kind.candidates.is_empty() {
        settings["method.algorithm"] = "mr-mappo".into();
        settings["method.guidance_probability"] = 0.2.into();
    }
    let spec = RunSpec { settings: serde_json::from_value(settings)?, seed: 0 };
    let job = Arc::new(Job::new(catalog, &spec)?);
    let mut training = Training::new(&job, job.learning().expect("PPO learns"), Device::Cpu);
    rayon::scope(|_| training.advance(&LocalRollouts, &Stop::default()))?;
    Ok(training.policy().parameter_bytes())
}
