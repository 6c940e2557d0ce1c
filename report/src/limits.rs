//! Whether a method's constraints held on the test episodes.

use brink_experiment::constraints::{Constraint, Verdict};
use serde::Serialize;

use crate::text::NumberFormat;

/// One constraint of one method at one point, over its finished seeds.
#[derive(Clone, Debug, Serialize)]
pub struct LimitSummary {
    /// Such as `latency_s ≤ 3`.
    pub constraint: String,
    /// The means over seeds of the metric and of its limit.
    pub value: f64,
    pub limit: f64,
    pub seeds: usize,
    pub seeds_held: usize,
    /// Whether it held on every seed.
    pub held: bool,
}

impl LimitSummary {
    /// Returns `None` if no seed has a verdict.
    pub fn new(constraint: &Constraint, verdicts: impl Iterator<Item = Verdict>) -> Option<Self> {
        let verdicts: Vec<Verdict> = verdicts.collect();
        let seeds = verdicts.len();
        let seeds_held = verdicts.iter().filter(|verdict| verdict.holds()).count();
        let mean =
            |side: fn(&Verdict) -> f64| verdicts.iter().map(side).sum::<f64>() / seeds as f64;
        (seeds > 0).then(|| Self {
            constraint: constraint.to_string(),
            value: mean(|verdict| verdict.value),
            limit: mean(|verdict| verdict.limit),
            seeds,
            seeds_held,
            held: seeds_held == seeds,
        })
    }

    /// Returns the value and the limit as text, in one format.
    pub fn value_and_limit_text(&self) -> [String; 2] {
        let sides = [self.value, self.limit];
        sides.map(|side| NumberFormat::suited_to(sides).format(side))
    }

    pub fn verdict_text(&self) -> String {
        let Self { seeds, seeds_held, .. } = *self;
        match seeds_held {
            _ if self.held => "held".to_string(),
            0 => "not met".to_string(),
            _ => format!("not met on {} of {seeds} seeds", seeds - seeds_held),
        }
    }
}

impl std::fmt::Display for LimitSummary {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let [value, limit] = self.value_and_limit_text();
        write!(formatter, "{}: {} ({value} against {limit})", self.constraint, self.verdict_text())
    }
}
