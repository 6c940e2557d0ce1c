//! Limits on sizes that are the product of two keys.

use crate::keys::KeyError;

/// The most decisions (agents × slots) in one episode, since a trajectory holds them all.
const MAX_DECISIONS: usize = 20_000_000;

/// Checks an episode's size. `agents_key` is the key that gives the number of agents.
pub(crate) fn check_decision_count(
    slots: usize,
    agents_key: &str,
    agents: usize,
) -> Result<(), KeyError> {
    if slots.saturating_mul(agents) <= MAX_DECISIONS {
        return Ok(());
    }
    let reason =
        format!("times `{agents_key}` must be at most {MAX_DECISIONS}, not {slots} × {agents}");
    Err(KeyError::new("slots", reason).related_to(&[agents_key]))
}
