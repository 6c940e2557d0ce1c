//! The value of `at_most` or `at_least`: a limit for each of some metrics.

use std::collections::BTreeMap;

use brink_common::ScenarioKind;
use brink_common::keys::{Setting, Value, pick};

/// Trajectories hold metrics in single precision, and multipliers square them.
const MAX_MAGNITUDE: f64 = 1e30;

#[derive(Clone, Debug, PartialEq)]
pub enum Limit {
    Number(f64),
    /// The limit is the mean that this fixed policy reaches on the same episodes.
    Policy(String),
}

impl Limit {
    pub fn number(&self) -> Option<f64> {
        match self {
            Self::Number(number) => Some(*number),
            Self::Policy(_) => None,
        }
    }

    pub fn policy(&self) -> Option<&str> {
        match self {
            Self::Number(_) => None,
            Self::Policy(name) => Some(name),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Limits(pub BTreeMap<String, Limit>);

impl Limits {
    /// Spells each metric and policy as the scenario does, and refuses any that it lacks.
    pub(super) fn with_names_of(self, kind: &ScenarioKind) -> Result<Self, String> {
        let mut limits = BTreeMap::new();
        for (metric, mut limit) in self.0 {
            let index =
                pick(&metric, kind.figures).map_err(|why| format!("has a metric that {why}"))?;
            if let Limit::Policy(name) = &mut limit {
                let refusal =
                    |why| format!("has a limit that is no number, and as a fixed policy {why}");
                *name =
                    kind.fixed_policies[pick(name, kind.fixed_policies).map_err(refusal)?].into();
            }
            if limits.insert(kind.figures[index].to_string(), limit).is_some() {
                return Err(format!("names `{metric}` twice"));
            }
        }
        Ok(Self(limits))
    }
}

impl Setting for Limits {
    fn read(value: &Value) -> Result<Self, String> {
        let entries = value.as_object().ok_or_else(|| {
            let example = r#"{ cost = 6, latency_s = "master" }, with a policy's name in quotes"#;
            format!("must be a table such as {example}, or {{}} for none, not {value}")
        })?;
        let read_entry = |(metric, limit): (&String, &Value)| {
            let number = f64::read(limit).ok().filter(|number| number.abs() <= MAX_MAGNITUDE);
            let policy = limit.as_str().map(|name| Limit::Policy(name.to_string()));
            match number.map(Limit::Number).or(policy) {
                Some(limit) => Ok((metric.clone(), limit)),
                None => Err(format!(
                    "must give `{}` a number within ±1e30 or a fixed policy's name, not {limit}",
                    metric.escape_debug()
                )),
            }
        };
        entries.iter().map(read_entry).collect::<Result<_, _>>().map(Self)
    }

    fn write(&self) -> Value {
        let write_entry = |(metric, limit): (&String, &Limit)| match limit {
            Limit::Number(number) => (metric.clone(), number.write()),
            Limit::Policy(name) => (metric.clone(), name.write()),
        };
        self.0.iter().map(write_entry).collect()
    }
}
