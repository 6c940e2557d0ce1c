//! The values that a search may give to a method's keys: a `[tune]` table.

use std::collections::BTreeMap;

use brink_common::BadInput;
use brink_common::keys::Value;
use brink_common::random::Rng;
use sha2::{Digest, Sha256};

use super::{Block, SourcedValue};

/// A drawn number keeps this many significant digits, so that a tuned file is easy to read.
const SIGNIFICANT_DIGITS: usize = 3;
const FORMS: &str =
    "must be a list of values, or a range such as { low = 1e-4, high = 1e-2, log = true }";

#[derive(Clone, Debug)]
pub(super) enum Domain {
    Choices(Vec<Value>),
    Interval { low: f64, high: f64, is_logarithmic: bool, is_whole: bool },
}

#[derive(Clone, Debug)]
pub(super) struct SearchRange {
    pub domain: Domain,
    /// Where the user wrote it, or `None` if it is built in.
    pub origin: Option<String>,
}

/// Ranges by the name of a method's key, without its section.
pub(super) type Ranges = BTreeMap<String, SearchRange>;

impl Block {
    /// Removes the keys under `name.`, and reads them as ranges.
    pub(super) fn take_ranges(&mut self, name: &str) -> Result<Ranges, BadInput> {
        let prefix = format!("{name}.");
        let mut fields_by_key = BTreeMap::<String, BTreeMap<String, SourcedValue>>::new();
        for (dotted, given) in self.keys.extract_if(.., |key, _| key.starts_with(&prefix)) {
            let path = &dotted[prefix.len()..];
            let path = path.strip_prefix("method.").unwrap_or(path);
            let (key, field) = path.split_once('.').unwrap_or((path, ""));
            if ["scenario", "evaluation"].contains(&key) {
                return Err(given.error_at(path, "cannot be tuned: only a method's keys can"));
            }
            fields_by_key.entry(key.to_string()).or_default().insert(field.to_string(), given);
        }
        let read = |(key, fields): (String, BTreeMap<String, SourcedValue>)| {
            let first = fields.values().next().expect("a key has a field");
            let domain = Domain::read(&fields)
                .map_err(|why| first.error_at(&format!("{prefix}{key}"), why))?;
            Ok((key, SearchRange { domain, origin: Some(first.origin.clone()) }))
        };
        fields_by_key.into_iter().map(read).collect()
    }
}

impl Domain {
    fn read(fields: &BTreeMap<String, SourcedValue>) -> Result<Self, &'static str> {
        let field = |name: &str| fields.get(name).map(|given| &given.value);
        if let Some(value) = field("") {
            let choices = value.as_array().filter(|choices| !choices.is_empty());
            return choices.cloned().map(Self::Choices).ok_or(FORMS);
        }
        if fields.keys().any(|name| !["low", "high", "log"].contains(&name.as_str())) {
            return Err(
                "must be a list of values, or a range with `low`, `high` and perhaps `log`; \
                        one method's own ranges go in its block, as `tune.KEY = [...]`",
            );
        }
        let low = field("low").and_then(Value::as_f64).ok_or(FORMS)?;
        let high = field("high").and_then(Value::as_f64).ok_or(FORMS)?;
        let is_logarithmic = field("log").map_or(Some(false), Value::as_bool).ok_or(FORMS)?;
        if low >= high {
            return Err("must have `low` below `high`");
        }
        if is_logarithmic && low <= 0.0 {
            return Err("must have `low` above 0 to be logarithmic");
        }
        Ok(Self::Interval { low, high, is_logarithmic, is_whole: false })
    }

    /// Lists the values that a key must accept for every draw to be valid.
    pub fn extremes(&self) -> Vec<Value> {
        match *self {
            Self::Choices(ref choices) => choices.clone(),
            Self::Interval { low, high, .. } => vec![low.into(), high.into()],
        }
    }

    /// Draws a value by the key's name and the trial's number alone. All methods thus meet the same
    /// draws, and more trials or other keys leave the earlier ones as they were.
    pub fn draw(&self, key: &str, trial: usize) -> Value {
        let name_hash = Sha256::digest(key).as_chunks().0[0];
        let mut rng = Rng::new(&[u64::from_le_bytes(name_hash), trial as u64]);
        match *self {
            Self::Choices(ref choices) => choices[rng.below(choices.len())].clone(),
            Self::Interval { low, high, is_logarithmic, is_whole } => {
                // A whole number is rounded down, so the top one needs an interval of its own.
                let ends = [low, high + f64::from(is_whole)];
                let value = match is_logarithmic {
                    true => libm::exp(rng.between(ends.map(libm::log))),
                    false => rng.between(ends),
                };
                if is_whole {
                    return (value.clamp(low, high) as u64).into();
                }
                // A narrow range, such as γ from 0.99 to 0.999, needs more digits.
                let extra_digits = libm::log10(value.abs() / (high - low)).ceil().max(0.0) as usize;
                let decimals = SIGNIFICANT_DIGITS - 1 + extra_digits;
                let rounded: f64 = format!("{value:.decimals$e}").parse().expect("it is a number");
                rounded.clamp(low, high).into()
            }
        }
    }
}

/// Returns the built-in ranges of one family of algorithms.
pub(super) fn built_in_ranges(learns_from_replay: bool) -> Ranges {
    let family = if learns_from_replay { "off-policy" } else { "on-policy" };
    let mut block = Block::parse(include_str!("../../presets/tuning.toml"));
    let tables = ["all", family].map(|name| block.take_ranges(name).expect("they are valid"));
    let without_origin = |(key, range)| (key, SearchRange { origin: None, ..range });
    tables.into_iter().flatten().map(without_origin).collect()
}
