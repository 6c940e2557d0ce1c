//! Overriding an experiment file's keys with `--set KEY=VALUE`.

use brink_common::BadInput;
use brink_common::keys::{Keys, Value, suggestion};
use brink_rl::EvaluationKeys;

use super::{Draft, SourcedValue};

pub(super) const FLAG: &str = "--set ";

impl Draft {
    /// A value that is not TOML is taken as text, so that shells need no nested quotes. A key
    /// that a sweep varies is pinned to the value.
    pub fn set(&mut self, assignment: &str) -> Result<(), BadInput> {
        let origin = format!("{FLAG}{}", assignment.escape_debug());
        let Some((key, text)) = assignment.split_once('=') else {
            return Err(BadInput(format!("{origin}: write KEY=VALUE, as in method.episodes=100")));
        };
        let key = key.trim();
        let text = text.trim();
        let given = SourcedValue::new(key, text.parse().unwrap_or_else(|_| text.into()), origin)?;
        for swept in self.sweeps.iter_mut().filter_map(|sweep| sweep.keys.get_mut(key)) {
            if key != "name" {
                *swept = SourcedValue {
                    value: Value::Array(vec![given.value.clone()]),
                    ..given.clone()
                };
            }
        }
        let block = match key.split_once('.') {
            Some(("method", _)) => &mut self.method_overrides,
            Some(("scenario" | "evaluation", _)) => &mut self.top,
            None if key == "name" || key == "seeds" => &mut self.top,
            _ => return Err(given.error_at(key, misplaced_key_reason(key, &["name", "seeds"]))),
        };
        block.keys.insert(key.to_string(), given);
        Ok(())
    }
}

/// Explains why a key that lacks a known section is refused, with the likeliest fix.
pub(super) fn misplaced_key_reason(key: &str, valid_keys: &[&str]) -> String {
    let name = crate::short_key(key).escape_debug().to_string();
    let section = match name.as_str() {
        name if crate::Catalog::default().method_keys().contains(&name) => "method",
        name if EvaluationKeys::NAMES.contains(&name) => "evaluation",
        _ => "scenario",
    };
    let dotted = format!("{section}.{name}");
    let similar =
        valid_keys.iter().find(|other| other.starts_with(key) || key.starts_with(**other));
    format!(
        "is not a key here; {}",
        suggestion(similar.unwrap_or(&&*dotted), &[valid_keys, &[&dotted]].concat())
    )
}
