//! The cell as a [`Picture`].

use super::model::Model;
use super::world::World;
use crate::TraceRecord;
use crate::picture::{Breakdown, Gauge, Picture, Reading, Server, numbers};

pub const BREAKDOWNS: [Breakdown; 2] = [
    Breakdown {
        total: "delay_s",
        parts: &[
            ("local_delay_s", "local"),
            ("uplink_delay_s", "uplink"),
            ("edge_delay_s", "edge"),
        ],
    },
    Breakdown {
        total: "energy_j",
        parts: &[
            ("local_energy_j", "local"),
            ("uplink_energy_j", "uplink"),
            ("edge_energy_j", "edge"),
        ],
    },
];

const LOCAL: usize = 0;
const OFFLOADED: usize = 1;
const REFUSED: usize = 2;

pub fn draw(model: &Model, world: &World, trace: &[TraceRecord]) -> Picture {
    let choices = |slot: &TraceRecord| {
        let requests = numbers(slot, "request").zip(numbers(slot, "admitted"));
        let devices = numbers(slot, "queue_length").zip(requests);
        devices
            .map(|(queue_length, (request, admitted))| {
                (queue_length > 0.0).then_some(match (request > 0.0, admitted > 0.0) {
                    (_, true) => OFFLOADED,
                    (true, false) => REFUSED,
                    (false, false) => LOCAL,
                })
            })
            .collect()
    };
    let total = |name, choice, field| {
        Reading::from_trace(name, Some(choice), trace, |slot| numbers(slot, field).sum())
    };
    let on_server = |slot: &TraceRecord| numbers(slot, "edge_size_mb").count() as f64;
    let queues = vec![
        total("at devices", LOCAL, "queue_length"),
        Reading::from_trace("on the server", Some(OFFLOADED), trace, on_server),
    ];
    let load = vec![total("left to do", OFFLOADED, "edge_work_gcycles")];
    let cost = |slot: &TraceRecord| slot["cost"].as_f64().unwrap_or(0.0);
    let server = |(index, &xy_m)| Server {
        name: if model.keys.servers > 1 {
            format!("server {}", index + 1)
        } else {
            "server".into()
        },
        xy_m,
        choice: OFFLOADED,
    };
    Picture {
        agent: "device",
        agent_xy_m: world.devices.iter().map(|device| device.xy_m).collect(),
        choices: ["local", "offloaded", "refused, so local"].map(String::from).into(),
        timeline: trace.iter().map(choices).collect(),
        servers: model.server_xy_m.iter().enumerate().map(server).collect(),
        relays: None,
        gauges: vec![
            Gauge { name: "Queued tasks", readings: queues },
            Gauge { name: "Server (Gcycles)", readings: load },
            Gauge {
                name: "Cost",
                readings: vec![Reading::from_trace("of the slot", None, trace, cost)],
            },
        ],
    }
}
