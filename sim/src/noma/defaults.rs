//! The method keys that suit the cell. PPO's own defaults already do.

use serde_json::json;

use crate::keys::Table;

/// The best of the searches in `experiments/search`.
pub fn method_defaults() -> Table {
    let maddpg = json!({
        "actor_hidden": [32, 32],
        "critic_hidden": [256, 64],
        "activation": "relu",
        "gamma": 0.5,
        "replay_episodes": 3000,
        "steps_per_update": 6,
        "action_noise": [1.2, 0.8],
        "output_penalty": 1.5,
    });
    let mut matd3 = maddpg.clone();
    matd3["output_penalty"] = json!(0.5);
    matd3["target_noise"] = json!(0.5);
    let plus = json!({
        "scenario": {
            "observation": "full",
            "demand_broadcast": true,
            "offload_head": "categorical",
            "critic_state": "pooled",
            "marginal_delay_in_reward": false,
        },
    });
    [("maddpg", maddpg), ("matd3", matd3), ("mr-mappo-plus", plus)]
        .map(|(name, keys)| (name.to_string(), keys))
        .into()
}
