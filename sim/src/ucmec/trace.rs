//! One slot of a trace.

use serde_json::json;

use super::delay::DelayCalculator;
use super::layout::Link;
use super::world::World;
use crate::TraceRecord;
use crate::trace::insert_list;

/// Writes the slot's record. Call it after the slot's delays are calculated and before the world
/// advances.
pub fn write(world: &World, calculator: &DelayCalculator, record: &mut TraceRecord) {
    let cap_s = world.keys.delay_cap_s();
    insert_list(record, "size_bits", world.tasks.iter().map(|task| task.bits));
    insert_list(record, "cycles_per_bit", world.tasks.iter().map(|task| task.cycles_per_bit));
    insert_list(record, "choice", calculator.choices.iter().copied());
    insert_list(record, "power_w", calculator.powers_w.iter().copied());
    insert_list(record, "rate_mbps", calculator.uplink_bps.iter().map(|rate| rate / 1e6));
    insert_list(
        record,
        "delay_ms",
        calculator.delays.iter().map(|delay| 1e3 * delay.capped_s(cap_s)),
    );
    if world.keys.outage_share > 0.0 {
        insert_list(record, "cpu_up", world.outages.is_up.iter().copied());
    }
    if world.slot == 0 || !world.mobility.is_static() {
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
