//! Limits on the means of episode metrics, which on-policy methods hold by Lagrange multipliers.

mod limits;
mod multiplier;
mod running;

use brink_common::keys::{KeyError, Keys, Table, any, pick};
use brink_common::{ScenarioKind, Settings, keys, section};

use crate::method::read_own;
pub use limits::{Limit, Limits};
pub use multiplier::{Multiplier, penalise};
pub use running::running_metrics;

/// A mean that differs from its limit by this share of it differs by rounding alone.
const TOLERANCE: f64 = 1e-9;

keys! {
    pub struct ConstraintKeys {
        /// Upper limits on metrics' means, as { METRIC = a number or a fixed policy's name }.
        at_most: Limits = Limits::default(), any, added;
        /// Lower limits, in the same form.
        at_least: Limits = Limits::default(), any, added;
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Bound {
    AtMost,
    AtLeast,
}

impl Bound {
    pub fn key(self) -> &'static str {
        ConstraintKeys::NAMES[self as usize]
    }

    /// Returns the factor that makes a metric's excess over its limit positive where it violates it.
    pub fn sign(self) -> f64 {
        if self == Self::AtMost { 1.0 } else { -1.0 }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Constraint {
    pub metric: String,
    pub bound: Bound,
    pub limit: Limit,
}

/// A constraint's two sides, as means over some episodes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Verdict {
    pub value: f64,
    pub limit: f64,
    /// How far the value is beyond the limit, as a share of the larger of the two. It is 0 if the
    /// limit holds.
    pub relative_violation: f64,
}

impl Verdict {
    pub fn holds(&self) -> bool {
        self.relative_violation == 0.0
    }
}

impl Constraint {
    /// Lists those of a run's resolved settings.
    pub fn all_in(settings: &Settings) -> Vec<Self> {
        let keys: ConstraintKeys = read_own(&section(settings, "method")).unwrap_or_default();
        keys.constraints()
    }

    /// Returns the name of the column that holds its limit, such as `latency_s_at_most`.
    pub fn name(&self) -> String {
        format!("{}_{}", self.metric, self.bound.key())
    }

    pub fn multiplier_name(&self) -> String {
        format!("{}_multiplier", self.name())
    }

    /// Compares the two sides, given the means of an evaluation's columns by name.
    pub fn verdict(&self, mean_of: impl Fn(&str) -> Option<f64>) -> Option<Verdict> {
        let value = mean_of(&self.metric)?;
        let limit = self.limit.number().or_else(|| mean_of(&self.name()))?;
        let violation = self.bound.sign() * (value - limit);
        let scale = value.abs().max(limit.abs());
        let relative_violation =
            if violation > TOLERANCE * scale { violation / scale } else { 0.0 };
        Some(Verdict { value, limit, relative_violation })
    }
}

impl std::fmt::Display for Constraint {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { metric, bound, limit } = self;
        let relation = if *bound == Bound::AtMost { "≤" } else { "≥" };
        match limit {
            Limit::Number(number) => write!(formatter, "{metric} {relation} {number}"),
            Limit::Policy(name) => write!(formatter, "{metric} {relation} that of {name}"),
        }
    }
}

impl ConstraintKeys {
    fn constraints(&self) -> Vec<Constraint> {
        let mut constraints = Vec::new();
        for (bound, limits) in [(Bound::AtMost, &self.at_most), (Bound::AtLeast, &self.at_least)] {
            for (metric, limit) in limits.0.clone() {
                constraints.push(Constraint { metric, bound, limit });
            }
        }
        constraints
    }
}

/// A method's constraints, checked against its scenario.
#[derive(Clone, Debug, Default)]
pub struct Constraints {
    pub(crate) keys: ConstraintKeys,
    pub list: Vec<Constraint>,
    /// For each constraint, this has the index of its metric among the scenario's.
    pub metrics: Vec<usize>,
    /// For each constraint, this has the index of the fixed policy that sets its limit, if one does.
    pub policies: Vec<Option<usize>>,
}

impl Constraints {
    pub fn read(table: &Table, kind: &ScenarioKind) -> Result<Self, KeyError> {
        let given: ConstraintKeys = read_own(table)?;
        let with_names_of_kind = |limits: Limits, bound: Bound| {
            limits.with_names_of(kind).map_err(|reason| KeyError::new(bound.key(), reason))
        };
        let keys = ConstraintKeys {
            at_most: with_names_of_kind(given.at_most, Bound::AtMost)?,
            at_least: with_names_of_kind(given.at_least, Bound::AtLeast)?,
        };
        for (metric, lower) in &keys.at_least.0 {
            let upper = keys.at_most.0.get(metric).and_then(Limit::number);
            if let Some((lower, upper)) = lower.number().zip(upper).filter(|(low, high)| low > high)
            {
                let reason = format!("holds `{metric}` above {lower}, and `at_most` below {upper}");
                return Err(KeyError::new("at_least", reason));
            }
        }
        let list = keys.constraints();
        let metrics = list.iter().flat_map(|constraint| pick(&constraint.metric, kind.figures));
        let policy_of =
            |constraint: &Constraint| pick(constraint.limit.policy()?, kind.fixed_policies).ok();
        let policies = list.iter().map(policy_of).collect();
        Ok(Self { metrics: metrics.collect(), policies, list, keys })
    }
}
