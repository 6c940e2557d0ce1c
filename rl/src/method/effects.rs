//! How a method's keys bear on each other: which have no effect, and which follow the budget.

use brink_common::keys::InertKey;

use super::{Family, Learning, Values};

impl Learning {
    /// Why the first updates would differ under a larger `episodes`, if they would.
    pub fn dependence_on_budget(&self) -> Option<&'static str> {
        let guidance = self.master.as_ref().map(|master| &master.keys);
        let guidance = guidance.filter(|keys| keys.guidance_probability > 0.0);
        match &self.family {
            Family::Ppo(keys) if keys.final_learning_rate_share < 1.0 => {
                Some("the learning rates decay over the budget (`final_learning_rate_share`)")
            }
            Family::Ppo(_) if guidance.is_some_and(|keys| keys.guidance_share > Some(0.0)) => {
                Some("the master fades over a share of the budget (`guidance_share`)")
            }
            Family::OffPolicy(method)
                if method.keys.warmup_share > 0.0 || method.keys.exploration_share > 0.0 =>
            {
                Some("exploration follows the budget (`warmup_share`, `exploration_share`)")
            }
            _ => None,
        }
    }

    /// Whether the first `updates` updates are the same as in a run that differs from this one only
    /// in having `other_episodes` episodes.
    pub fn shares_updates(&self, other_episodes: u64, updates: u64) -> bool {
        let whole_updates = updates.saturating_mul(self.schedule.episodes_per_update);
        other_episodes == self.schedule.episodes
            || (self.dependence_on_budget().is_none()
                && whole_updates <= other_episodes.min(self.schedule.episodes))
    }

    /// The keys that its other keys leave without effect.
    pub(crate) fn inert_keys(&self) -> Vec<InertKey> {
        let mut inert = InertKey::when(
            self.policies.init_from.is_some(),
            &["actor_head_gain"],
            "init_from",
            "on an actor that starts from `init_from`",
        );
        if let Some(master) = &self.master {
            let reason = "when the master is never asked";
            let is_never_asked = master.probability(0) == 0.0;
            let cause = match master.keys.guidance_share {
                _ if master.keys.guidance_probability == 0.0 => "guidance_probability",
                Some(_) => "guidance_share",
                None => "guidance_episodes",
            };
            let keys = ["cloning_weight", "master_role", "candidates"];
            inert.extend(InertKey::when(is_never_asked, &keys, cause, reason));
        }
        let undiscounted = "when `gamma` is 0";
        match &self.family {
            Family::Ppo(keys) => {
                inert.extend(InertKey::when(
                    self.schedule.episodes_per_update == 1,
                    &["episodes_per_world"],
                    "episodes_per_update",
                    "at one episode an update: raise `episodes_per_update`",
                ));
                inert.extend(InertKey::when(
                    keys.gamma == 0.0,
                    &["gae_lambda"],
                    "gamma",
                    undiscounted,
                ));
            }
            Family::OffPolicy(method) => {
                let has_actor = matches!(method.values, Values::Central(..));
                inert.extend(InertKey::when(
                    has_actor && method.keys.warmup_share == 1.0,
                    &["warmup_share"],
                    "warmup_share",
                    "at 1 but to leave the actor untrained, since it waits for the warm-up's end",
                ));
                let target_keys = ["target_rate", "target_noise", "target_noise_clip", "double_q"];
                let is_myopic = method.keys.gamma == 0.0;
                inert.extend(InertKey::when(is_myopic, &target_keys, "gamma", undiscounted));
            }
        }
        inert
    }
}
