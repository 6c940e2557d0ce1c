//! What a scenario wants drawn, as plain data. Nothing here knows colours, sizes or files.

use serde_json::Value;

use crate::environment::TraceRecord;

/// A figure that is the sum of others, each with the word for it in a legend.
#[derive(Clone, Copy, Debug)]
pub struct Breakdown {
    pub total: &'static str,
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
    /// `[slot][agent]`: its choice, or `None` when it had nothing to do.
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
    /// `[agent]`: the relays that serve it.
    pub serving: Vec<Vec<usize>>,
}

/// Quantities of one unit, slot by slot.
#[derive(Clone, Debug)]
pub struct Gauge {
    /// With its unit.
    pub name: &'static str,
    pub readings: Vec<Reading>,
}

#[derive(Clone, Debug)]
pub struct Reading {
    pub name: String,
    /// The choice whose colour it shares.
    pub choice: Option<usize>,
    pub by_slot: Vec<f64>,
}

impl Reading {
    pub(crate) fn of(
        name: &str,
        choice: Option<usize>,
        trace: &[TraceRecord],
        read: impl Fn(&TraceRecord) -> f64,
    ) -> Self {
        Self { name: name.to_string(), choice, by_slot: trace.iter().map(read).collect() }
    }
}

/// A trace's list of numbers; true is 1 and false is 0.
pub(crate) fn numbers<'a>(record: &'a TraceRecord, name: &str) -> impl Iterator<Item = f64> + 'a {
    let number = |value: &Value| value.as_f64().unwrap_or(f64::from(value == true));
    record.get(name).and_then(Value::as_array).into_iter().flatten().map(number)
}
