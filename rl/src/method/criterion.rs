//! What makes one policy better than another in the periodic evaluation.

use brink_common::ScenarioKind;
use brink_common::keys::{KeyError, pick};

const DIRECTIONS: [&str; 2] = ["highest", "lowest"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Criterion {
    pub metric: &'static str,
    pub prefers_lower: bool,
}

/// The lower of two scores is the better, so limits that hold come before the criterion.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub struct Score {
    /// The sum of the constraints' relative violations.
    pub violation: f64,
    /// The criterion's metric, negated if higher is better.
    pub signed_metric: f64,
}

impl Criterion {
    pub const HIGHEST_REWARD: Self = Self { metric: "reward", prefers_lower: false };

    /// Reads the key `select_by`.
    pub(crate) fn parse(text: &str, kind: &ScenarioKind) -> Result<Self, KeyError> {
        let error = |reason| KeyError::new("select_by", reason);
        let [direction, metric] = text.split_whitespace().collect::<Vec<_>>()[..] else {
            return Err(error(format!(
                "must be \"lowest METRIC\" or \"highest METRIC\", not {text:?}"
            )));
        };
        Ok(Self {
            prefers_lower: pick(direction, &DIRECTIONS).map_err(error)? == 1,
            metric: kind.figures[pick(metric, kind.figures).map_err(error)?],
        })
    }
}

impl std::fmt::Display for Criterion {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{} {}", DIRECTIONS[usize::from(self.prefers_lower)], self.metric)
    }
}
