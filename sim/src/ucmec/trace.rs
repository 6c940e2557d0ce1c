//! One slot of a trace.

use serde_json::json;

use super::layout::Link;
use super::pricing::Pricer;
use super::world::World;
use crate::environment::TraceRecord;
use crate::trace::put_list;

/// To be called after pricing the slot and before the world advances.
pub fn write(world: &World, pricer: &Pricer, record: &mut TraceRecord) {
    let cap_s = world.keys.delay_cap_s();
    put_list(record, "size_bits", world.tasks.iter().map(|task| task.bits));
    put_list(record, "cycles_per_bit", world.tasks.iter().map(|task| task.cycles_per_bit));
    put_list(record, "choice", pricer.choices.iter().copied());
    put_list(record, "power_w", pricer.powers_w.iter().copied());
    put_list(record, "rate_mbps", pricer.uplink_bps.iter().map(|rate| rate / 1e6));
    put_list(record, "delay_ms", pricer.delays.iter().map(|delay| 1e3 * delay.capped_s(cap_s)));
    if world.keys.outage_share > 0.0 {
        put_list(record, "cpu_up", world.outages.is_up.iter().copied());
    }
    if world.slot == 0 || !world.walks.are_still() {
        let layout = &world.network.layout;
        let fields = json!({
            "user_xy_m": layout.user_xy_m,
            "ap_xy_m": layout.ap_xy_m,
            "cpu_xy_m": world.keys.cpu_positions_m,
            "gain": layout.gain,
            "line_of_sight": by_link(&layout.links, |link| link.line_of_sight),
            "stray_gain": by_link(&layout.links, |link| link.stray_gain),
            "local_cpu_ghz": layout.local_cpu_ghz,
            "edge_cpu_ghz": layout.edge_cpu_ghz,
        });
        record.insert("layout".into(), fields);
    }
}

fn by_link<T>(links: &[Vec<Link>], field: fn(&Link) -> T) -> Vec<Vec<T>> {
    links.iter().map(|row| row.iter().map(field).collect()).collect()
}
