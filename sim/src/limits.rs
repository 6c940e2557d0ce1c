//! Limits on sizes that are the product of two keys.

use crate::keys::KeyError;

/// Decisions in one episode: agents × slots. A trajectory holds them all.
pub(crate) const MOST_DECISIONS: usize = 20_000_000;

pub(crate) fn product_at_most(
    (key, value): (&str, usize),
    (other_key, other): (&str, usize),
    most: usize,
) -> Result<(), KeyError> {
    if value.saturating_mul(other) <= most {
        return Ok(());
    }
    let reason = format!("times `{other_key}` must be at most {most}, not {value} × {other}");
    Err(KeyError::new(key, reason).related_to(&[other_key]))
}
