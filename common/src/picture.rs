//! What a scenario wants drawn, as plain data. Nothing here knows colours, sizes or files.

use serde_json::Value;

use crate::environment::TraceRecord;

/// A metric that is the sum of other metrics.
#[derive(Clone, Copy, Debug)]
pub struct Breakdown {
    pub total: &'static str,
    /// Each part's metric, and its label in a plot's legend.
    pub parts: &'static [(&'static str, &'static str)],
}

/// One episode: a map, and a timeline of what each agent did.
#[derive(Clone, Debug, Default)]
pub struct Picture {
    /// What an agent is called, such as "device".
    pub agent: &'static str,
    /// Where each agent stands.
    pub agent_xy_m: Vec<[f64; 2]>,
    /// What an agent may do in a slot. Indices into these are *choices*.
    pub choices: Vec<String>,
    /// The choices, as `[slot][agent]`. An entry is `None` when the agent had nothing to do.
    pub timeline: Vec<Vec<Option<usize>>>,
    pub servers: Vec<Server>,
    pub relays: Option<Relays>,
    pub gauges: Vec<Gauge>,
}

#[derive(Clone, Debug)]
pub struct Server {
    pub name: String,
    pub xy_m: [f64; 2],
    /// The choice that sends a task here.
    pub choice: usize,
}

/// Stations that stand between agents and servers.
#[derive(Clone, Debug)]
pub struct Relays {
    pub name: &'static str,
    pub xy_m: Vec<[f64; 2]>,
    /// For each agent, this lists the relays that serve it.
    pub serving: Vec<Vec<usize>>,
}

/// A panel of time series that share one unit.
#[derive(Clone, Debug)]
pub struct Gauge {
    /// The panel's title, with its unit.
    pub name: &'static str,
    pub readings: Vec<Reading>,
}

/// One time series of a [`Gauge`].
#[derive(Clone, Debug)]
pub struct Reading {
    pub name: String,
    /// The choice whose colour it shares.
    pub choice: Option<usize>,
    pub by_slot: Vec<f64>,
}

impl Reading {
    pub fn from_trace(
        name: &str,
        choice: Option<usize>,
        trace: &[TraceRecord],
        read: impl Fn(&TraceRecord) -> f64,
    ) -> Self {
        Self { name: name.to_string(), choice, by_slot: trace.iter().map(read).collect() }
    }
}

/// Reads a list of numbers from a trace record. True counts as 1 and false as 0.
pub fn numbers<'a>(record: &'a TraceRecord, name: &str) -> impl Iterator<Item = f64> + 'a {
    let number = |value: &Value| value.as_f64().unwrap_or(f64::from(value == true));
    record.get(name).and_then(Value::as_array).into_iter().flatten().map(number)
}
