//! Tells builds apart that could give different results.

use std::sync::Arc;

use brink_actor::{LocalRollouts, play_in_turn};
use brink_common::{Assignment, Job, Purpose, RunSpec, Stop};
use brink_learner::{Device, Training};
use brink_sim::{Catalog, ScenarioKind};
use brink_store::Build;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

/// The fingerprint is the hash of Brink's sources, then that of the catalogue's own source and of
/// what this program computes on this CPU. It always uses the native back end, so that a build
/// without torch can serve one with it.
pub fn this_build(catalog: &Catalog) -> anyhow::Result<Build> {
    let mut hasher = Sha256::new_with_prefix(catalog.source());
    for kind in catalog.kinds() {
        // The code of a built-in kind is among the hashed sources, so less of it has to be tried.
        let is_built_in = Catalog::default().find(kind.name).is_ok();
        for trial in trials(kind, is_built_in) {
            hasher.update(weights_after_an_update(&job(catalog, kind, trial)?)?);
        }
        for policy in kind.fixed_policies.iter().filter(|_| !is_built_in) {
            hasher.update(one_episode(job(catalog, kind, json!({ "method.algorithm": policy }))?));
        }
    }
    let fingerprint = format!("{}-{}", env!("BRINK_SOURCE"), hex::encode(&hasher.finalize()[..8]));
    Ok(Build { version: env!("CARGO_PKG_VERSION").to_string(), fingerprint })
}

/// The settings of the small runs that are tried in a kind of scenario.
fn trials(kind: &ScenarioKind, is_built_in: bool) -> Vec<Value> {
    let small = |algorithm: &str| {
        json!({
            "method.algorithm": algorithm,
            "method.actor": "shared",
            "method.actor_hidden": [32, 20],
            "method.critic_hidden": [16],
            "method.episodes": 1,
            "method.epochs": 1,
            "method.minibatches": 2,
            "evaluation.periodic_episodes": 0,
        })
    };
    if kind.candidates.is_empty() {
        return vec![small("mappo")];
    }
    let [paper, mut plus] = ["mr-mappo", "mr-mappo-plus"].map(|algorithm| {
        let mut settings = small(algorithm);
        settings["method.guidance_probability"] = 0.2.into();
        settings["method.guidance_episodes"] = 1000.into();
        settings
    });
    // It compares episodes that meet one world.
    plus["method.episodes"] = 2.into();
    if is_built_in {
        plus["scenario.slots"] = 10.into();
    }
    vec![paper, plus]
}

fn job(catalog: &Catalog, kind: &ScenarioKind, mut settings: Value) -> anyhow::Result<Arc<Job>> {
    settings["scenario.kind"] = kind.name.into();
    let spec = RunSpec { settings: serde_json::from_value(settings)?, seed: 0 };
    Ok(Arc::new(Job::new(catalog, &spec)?))
}

fn weights_after_an_update(job: &Arc<Job>) -> anyhow::Result<Vec<u8>> {
    let mut training = Training::new(job, job.learning().expect("PPO learns"), Device::Cpu);
    rayon::scope(|_| training.advance(&LocalRollouts, &Stop::default()))?;
    Ok(training.policy().parameter_bytes())
}

/// The figures' bits. A policy that fails has none, and stops only the runs that use it.
fn one_episode(job: Arc<Job>) -> Vec<u8> {
    let assignment = Assignment { job, purpose: Purpose::Evaluation, episodes: 0..1, policy: None };
    let episodes = play_in_turn(&assignment, &Stop::default()).unwrap_or_default();
    episodes.into_iter().flat_map(|episode| episode.figures).flat_map(f64::to_le_bytes).collect()
}
