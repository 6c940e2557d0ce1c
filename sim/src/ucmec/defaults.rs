//! The method keys that suit the network.

use serde_json::json;

use crate::keys::Table;

/// The paper's PPO settings. It gives no epochs, so those and the budget are set by measurement.
/// The off-policy methods have the best of the searches in `experiments/search`.
pub fn method_defaults() -> Table {
    let ddpg = json!({
        "episodes_per_update": 1,
        "critic_hidden": [128, 128],
        "activation": "relu",
        "actor_learning_rate": 3e-3,
        "critic_learning_rate": 2e-3,
        "gamma": 0.5,
        "reward_scale": 10,
        "replay_episodes": 30,
        "steps_per_update": 15,
    });
    let mut iql = ddpg.clone();
    iql["steps_per_update"] = 25.into();
    iql["epsilon"] = [0.2, 0.01].into();
    // No action reaches past its slot, and an episode's many slots all teach the same layout.
    let plus = json!({
        "scenario": { "observation": "full", "critic_state": "pooled" },
        "episodes": 1400,
        "episodes_per_world": 1,
        "actor_hidden": [64, 64],
        "critic_hidden": [64, 64],
        "actor_learning_rate": 2e-3,
        "critic_learning_rate": 2e-3,
        "gamma": 0,
        "epochs": 1,
        "minibatches": 32,
        "guidance_probability": 0.2,
    });
    let defaults = json!({
        "episodes": 1400,
        "episodes_per_update": 7,
        "actor": "per-agent",
        "actor_hidden": [64, 64],
        "critic_hidden": [64, 64],
        "actor_learning_rate": 5e-4,
        "critic_learning_rate": 5e-4,
        "entropy_weight": 0.01,
        "value_clip": 0.2,
        "epochs": 2,
        // Of an update's 2100 slots, that is 64 each.
        "minibatches": 33,
        "guidance_episodes": 140,
        "maddpg": ddpg,
        "matd3": ddpg,
        "iql": iql,
        "mr-mappo-plus": plus,
    });
    serde_json::from_value(defaults).expect("an object is a table")
}
