//! Checks of one key's value, for use in [`keys!`](crate::keys!).

use super::{Count, Setting};

type Verdict = Result<(), String>;

pub fn any<T>(_: &T) -> Verdict {
    Ok(())
}

/// Both ends are allowed.
pub fn within<T: Setting + PartialOrd>(low: T, high: T) -> impl Fn(&T) -> Verdict {
    move |value| {
        if low <= *value && *value <= high {
            return Ok(());
        }
        Err(format!("must be between {} and {}, not {}", low.write(), high.write(), value.write()))
    }
}

/// A pair, low end first, with both ends within the bounds.
pub fn range_within(low: f64, high: f64) -> impl Fn(&[f64; 2]) -> Verdict {
    move |ends @ [first, second]| {
        ends.iter().try_for_each(within(low, high))?;
        if first > second {
            return Err(format!("is reversed: write [{second}, {first}], low end first"));
        }
        Ok(())
    }
}

pub fn count_within(low: usize, high: usize) -> impl Fn(&Count) -> Verdict {
    move |count| range_within(low as f64, high as f64)(&[count.least as f64, count.most as f64])
}

pub fn if_set<T>(check: impl Fn(&T) -> Verdict) -> impl Fn(&Option<T>) -> Verdict {
    move |value| value.iter().try_for_each(&check)
}

/// A list of 1 to `most` entries that each pass `check`.
pub fn each<T>(most: usize, check: impl Fn(&T) -> Verdict) -> impl Fn(&Vec<T>) -> Verdict {
    move |items| {
        if !(1..=most).contains(&items.len()) {
            return Err(format!("must have 1 to {most} entries, not {}", items.len()));
        }
        items.iter().try_for_each(&check).map_err(|reason| format!("has an entry that {reason}"))
    }
}
