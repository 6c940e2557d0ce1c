//! The network as a [`Picture`]. It has no queues: every task ends within its slot.

use super::world::World;
use crate::TraceRecord;
use crate::picture::{Breakdown, Gauge, Picture, Reading, Relays, Server, numbers};

pub const BREAKDOWNS: [Breakdown; 1] = [Breakdown {
    total: "delay_ms",
    parts: &[
        ("local_delay_ms", "local"),
        ("uplink_delay_ms", "uplink"),
        ("edge_delay_ms", "edge"),
        ("fronthaul_delay_ms", "fronthaul"),
    ],
}];

pub fn draw(world: &World, trace: &[TraceRecord]) -> Picture {
    let keys = &world.keys;
    let layout = &world.network.layout;
    let server = |(&xy_m, choice)| Server { name: format!("CPU {choice}"), xy_m, choice };
    let servers: Vec<_> = keys.cpu_positions_m.iter().zip(1..).map(server).collect();
    let load = |server: &Server| {
        Reading::from_trace(&server.name, Some(server.choice), trace, |slot| {
            let tasks = numbers(slot, "size_bits").zip(numbers(slot, "cycles_per_bit"));
            let sent = tasks
                .zip(numbers(slot, "choice"))
                .filter(|&(_, choice)| choice == server.choice as f64);
            sent.map(|((bits, cycles_per_bit), _)| bits * cycles_per_bit / 1e9).sum()
        })
    };
    let mean = |slot: &TraceRecord| numbers(slot, "delay_ms").sum::<f64>() / keys.users as f64;
    let choices = |slot| numbers(slot, "choice").map(|choice| Some(choice as usize)).collect();
    let names = servers.iter().map(|server| server.name.clone());
    Picture {
        agent: "user",
        agent_xy_m: layout.user_xy_m.clone(),
        choices: std::iter::once("local".to_string()).chain(names).collect(),
        timeline: trace.iter().map(choices).collect(),
        relays: Some(Relays {
            name: "access point",
            xy_m: layout.ap_xy_m.clone(),
            serving: layout.clusters(keys.cluster_size),
        }),
        gauges: vec![
            Gauge { name: "Load (Gcycles)", readings: servers.iter().map(load).collect() },
            Gauge {
                name: "Delay (ms)",
                readings: vec![Reading::from_trace("mean", None, trace, mean)],
            },
        ],
        servers,
    }
}
