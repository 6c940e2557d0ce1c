//! `--set KEY=VALUE`.

use brink_sim::keys::{Keys, Value, suggestion};

use super::{Draft, Given};
use crate::{BadInput, EvaluationKeys, method};

pub(super) const FLAG: &str = "--set ";

impl Draft {
    /// A value that is not TOML is taken as text, so that shells need no nested quotes. A key
    /// that a sweep varies is pinned to the value.
    pub fn set(&mut self, assignment: &str) -> Result<(), BadInput> {
        let origin = format!("{FLAG}{}", assignment.escape_debug());
        let Some((key, text)) = assignment.split_once('=') else {
            return Err(BadInput(format!("{origin}: write KEY=VALUE, as in method.episodes=100")));
        };
        let (key, text) = (key.trim(), text.trim());
        let given = Given::new(key, text.parse().unwrap_or_else(|_| text.into()), origin)?;
        for swept in self.sweeps.iter_mut().filter_map(|sweep| sweep.keys.get_mut(key)) {
            if key != "name" {
                *swept = Given { value: Value::Array(vec![given.value.clone()]), ..given.clone() };
            }
        }
        let block = match key.split_once('.') {
            Some(("method", _)) => &mut self.method_overrides,
            Some(("scenario" | "evaluation", _)) => &mut self.top,
            None if key == "name" || key == "seeds" => &mut self.top,
            _ => return Err(given.blame(key, misplaced(key, &["name", "seeds"]))),
        };
        block.keys.insert(key.to_string(), given);
        Ok(())
    }
}

/// Why a key that lacks a known section is refused, with the likeliest fix.
pub(super) fn misplaced(key: &str, others: &[&str]) -> String {
    let name = crate::experiment::short_key(key).escape_debug().to_string();
    let section = match name.as_str() {
        name if method::all_keys().contains(&name) => "method",
        name if EvaluationKeys::NAMES.contains(&name) => "evaluation",
        _ => "scenario",
    };
    let dotted = format!("{section}.{name}");
    let near = others.iter().find(|other| other.starts_with(key) || key.starts_with(**other));
    format!(
        "is not a key here; {}",
        suggestion(near.unwrap_or(&&*dotted), &[others, &[&dotted]].concat())
    )
}
