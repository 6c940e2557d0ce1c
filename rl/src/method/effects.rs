//! How a method's keys bear on each other: which have no effect, and which follow the budget.

use brink_common::keys::InertKey;

use super::{Learning, ParameterSharing};
use crate::PolicyType;

impl Learning {
    /// Says why the first updates would differ under a larger `episodes`, if they would.
    pub fn dependence_on_budget(&self) -> Option<&'static str> {
        let guidance = self.guidance.as_ref().map(|guidance| &guidance.keys);
        let fades = guidance
            .is_some_and(|keys| keys.guidance_probability > 0.0 && keys.guidance_share > Some(0.0));
        let has_schedule = self.kind.reads("exploration_share");
        let explores = self.replay.as_ref().is_some_and(|keys| {
            keys.warmup_share > 0.0 || (has_schedule && keys.exploration_share > 0.0)
        });
        let fading = "the master fades over a share of the budget (`guidance_share`)";
        let exploring = "exploration follows the budget (`warmup_share`, `exploration_share`)";
        let own = self.algorithm.dependence_on_budget();
        own.or(fades.then_some(fading)).or(explores.then_some(exploring))
    }

    /// Returns whether the first `updates` updates are the same as in a run that differs from this
    /// one only in having `other_episodes` episodes.
    pub fn shares_updates(&self, other_episodes: u64, updates: u64) -> bool {
        let whole_updates = updates.saturating_mul(self.schedule.episodes_per_update);
        other_episodes == self.schedule.episodes
            || (self.dependence_on_budget().is_none()
                && whole_updates <= other_episodes.min(self.schedule.episodes))
    }

    /// Marks keys that bear only on the next value in a TD target, if that is not discounted in.
    pub fn inert_without_discount(&self, keys: &[&str]) -> Vec<InertKey> {
        let is_myopic = self.replay.as_ref().is_some_and(|keys| keys.gamma == 0.0);
        InertKey::when(is_myopic, keys, "gamma", "when `gamma` is 0")
    }

    /// Lists the keys that its other keys leave without effect.
    pub(crate) fn inert_keys(&self) -> Vec<InertKey> {
        let mut inert = InertKey::when(
            self.policies.init_from.is_some(),
            &["actor_head_gain"],
            "init_from",
            "on an actor that starts from `init_from`",
        );
        inert.extend(InertKey::when(
            self.networks.actor == ParameterSharing::PerAgent,
            &["agent_id"],
            "actor",
            "when each agent has its own actor",
        ));
        let is_memoryless = !self.memory.is_recurrent();
        inert.extend(InertKey::when(
            is_memoryless,
            &["sequence_length"],
            "memory",
            "without memory",
        ));
        if let Some(guidance) = &self.guidance {
            let reason = "when the master is never asked";
            let is_never_asked = guidance.probability(0) == 0.0;
            let cause = match guidance.keys.guidance_share {
                _ if guidance.keys.guidance_probability == 0.0 => "guidance_probability",
                Some(_) => "guidance_share",
                None => "guidance_episodes",
            };
            let keys = ["cloning_weight", "master_role", "candidates"];
            inert.extend(InertKey::when(is_never_asked, &keys, cause, reason));
        }
        if let Some(keys) = &self.replay {
            inert.extend(InertKey::when(
                self.kind.needs.policy == PolicyType::Deterministic && keys.warmup_share == 1.0,
                &["warmup_share"],
                "warmup_share",
                "at 1 but to leave the actor untrained, since it waits for the warm-up's end",
            ));
        }
        inert.extend(self.inert_without_discount(&["target_rate"]));
        inert.extend(self.algorithm.inert_keys(self));
        inert
    }
}
