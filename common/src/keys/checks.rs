//! Checks of one key's value, for use in [`keys!`](crate::keys!).

use super::{Count, Setting};

type CheckResult = Result<(), String>;

pub fn any<T>(_: &T) -> CheckResult {
    Ok(())
}

/// Accepts a value from `low` to `high`, both included.
pub fn within<T: Setting + PartialOrd>(low: T, high: T) -> impl Fn(&T) -> CheckResult {
    move |value| {
        if low <= *value && *value <= high {
            return Ok(());
        }
        Err(format!("must be between {} and {}, not {}", low.write(), high.write(), value.write()))
    }
}

/// Accepts a pair, low end first, with both ends within the bounds.
pub fn range_within(low: f64, high: f64) -> impl Fn(&[f64; 2]) -> CheckResult {
    move |ends @ [first, second]| {
        ends.iter().try_for_each(within(low, high))?;
        if first > second {
            return Err(format!("is reversed: write [{second}, {first}], low end first"));
        }
        Ok(())
    }
}

pub fn count_within(low: usize, high: usize) -> impl Fn(&Count) -> CheckResult {
    move |count| range_within(low as f64, high as f64)(&[count.least as f64, count.most as f64])
}

pub fn if_set<T>(check: impl Fn(&T) -> CheckResult) -> impl Fn(&Option<T>) -> CheckResult {
    move |value| value.iter().try_for_each(&check)
}

/// Accepts a list of 1 to `max_length` entries that each pass `check`.
pub fn each<T>(
    max_length: usize,
    check: impl Fn(&T) -> CheckResult,
) -> impl Fn(&Vec<T>) -> CheckResult {
    move |items| {
        if !(1..=max_length).contains(&items.len()) {
            return Err(format!("must have 1 to {max_length} entries, not {}", items.len()));
        }
        items.iter().try_for_each(&check).map_err(|reason| format!("has an entry that {reason}"))
    }
}
