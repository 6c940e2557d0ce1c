//! The NOMA cell: its invariants, its reference values and its refusals.

use brink_sim::keys::Keys;
use brink_sim::noma::{KIND, NomaKeys};
use proptest::prelude::*;
use serde_json::{Value, json};

use crate::player::{Player, Slot, assert_refused, build, merged, numbers, seeded, settings};

fn cells(extensions: Value) -> impl Strategy<Value = Value> {
    let options = json!({
        "devices": [1, 5, 35], "slots": [8], "slot_s": [0.25, 1], "arrival_probability": [0.3, 1],
        "edge_cache_mb": [0, 6, 100], "edge_cpu_ghz": [1, 15], "battery_capacity_j": [0.2, 100],
        "harvest_j": [0, 0.5], "receiver": ["sic", "co-channel"],
        "edge_scheduler": ["sqrt-share", "fcfs"],
    });
    settings(&KIND, merged(options, extensions))
}

fn paper_cells() -> impl Strategy<Value = Value> {
    cells(json!({}))
}

pub fn ordinary() -> impl Strategy<Value = Value> {
    cells(json!({
        "servers": [1, 1, 3], "speed_m_per_s": [[0, 0], [1, 9]], "fading_correlation": [0, 0.9],
        "sic_residual": [0, 0.1], "outage_share": [0, 0.3], "observation": ["paper", "full"],
        "demand_broadcast": [false, true], "critic_state": ["all", "pooled"],
        "offloading": ["binary", "binary", "partial"],
    }))
}

pub fn extreme() -> impl Strategy<Value = Value> {
    let options = json!({
        "devices": [1, 4], "slots": [1, 4], "area_m": [1, 1e5], "slot_s": [1e-6, 1e4],
        "reference_gain_db": [-200, 50], "path_loss_exponent": [0, 10], "bandwidth_mhz": [1e-3, 1e6],
        "noise_dbm": [-250, 50], "power_dbm": [[-50, -50], [-50, 80], [80, 80]],
        "arrival_probability": [0, 0.5, 1, 1],
        "task_size_mb": [[1e-6, 1e-6], [1e-6, 1e5], [1e5, 1e5]],
        "task_mean_size_mb": [1e-6, 1.5, 1.5, 5e4],
        "intensity_gcycles_per_mb": [[1e-6, 1e-6], [1e-6, 1e4], [1e4, 1e4]],
        "device_max_cpu_ghz": [[1e-4, 1e-4], [1e-4, 1e4], [1e4, 1e4]],
        "device_min_cpu_ghz": [1e-4, 1e-4, 1e4], "edge_cpu_ghz": [1e-3, 1e6],
        "edge_cache_mb": [0, 5e-324, 1e12, 1e12], "battery_capacity_j": [0, 5e-324, 1e9, 1e9, 1e9],
        "initial_battery_j": [[0, 0], [30, 100], [1e9, 1e9]], "harvest_j": [0, 1e9],
        "device_capacitance": [0, 5e-324, 1e-20], "edge_capacitance": [0, 1e-20],
        "delay_weight": [0, 5e-324, 0.5, 1], "marginal_delay_weight": [0, 1e3],
        "reference_delay_s": [1e-6, 1e6], "reference_energy_j": [1e-6, 1e6],
        "receiver": ["sic", "co-channel"], "edge_scheduler": ["sqrt-share", "fcfs"],
    });
    let extensions = json!({
        "servers": [1, 1, 64], "speed_m_per_s": [[0, 0], [0, 1e4]], "fading_correlation": [0, 1],
        "sic_residual": [0, 1], "outage_share": [0, 0.5], "outage_slots": [1, 1e6],
        "observation": ["paper", "full"], "demand_broadcast": [false, true],
        "critic_state": ["all", "pooled"], "objective": ["cost", "latency"],
        "offloading": ["binary", "partial"], "deadline_s": [1e-6, 1e10],
    });
    settings(&KIND, merged(options, extensions))
}

fn list(slot: &Slot, field: &str) -> Vec<f64> {
    numbers(&slot.trace[field])
}

fn admitted(slot: &Slot, device: usize) -> bool {
    slot.trace["admitted"][device] == true
}

/// Whether a device's task is still its head in the next slot.
fn stays(slot: &Slot, next: &Slot, device: usize) -> bool {
    let size = &slot.trace["size_mb"][device];
    *size != 0.0 && *size == next.trace["size_mb"][device]
}

/// The tasks that one device meets in an episode.
struct TaskHistory {
    /// The number of tasks that arrive in each slot.
    arrivals: Vec<f64>,
    /// The size and the work of each new head.
    heads: Vec<[f64; 2]>,
}

fn task_history(slots: &[Slot], device: usize) -> TaskHistory {
    let mut arrivals = Vec::new();
    let mut heads = Vec::new();
    let mut carried = 0.0;
    let mut head_stays = false;
    for (index, slot) in slots.iter().enumerate() {
        let queue = list(slot, "queue_length")[device];
        arrivals.push(queue - carried);
        if queue > 0.0 && !head_stays {
            heads.push(["size_mb", "work_gcycles"].map(|field| list(slot, field)[device]));
        }
        head_stays = slots.get(index + 1).is_some_and(|next| stays(slot, next, device));
        carried = if head_stays { queue } else { (queue - 1.0).max(0.0) };
    }
    TaskHistory { arrivals, heads }
}

proptest! {
    #![proptest_config(seeded(64))]

    #[test]
    fn cache_and_batteries_are_never_exceeded(keys in paper_cells(), seed: u64) {
        let key = |name: &str| keys[name].as_f64().unwrap();
        for policy in ["random", "edge-all", "master"] {
            let mut player = Player::new(&KIND, &keys);
            let slots = player.episode(policy, seed);
            for slot in &slots {
                prop_assert!(list(slot, "edge_size_mb").iter().sum::<f64>() <= key("edge_cache_mb"));
                let allowed = 0.0..=key("battery_capacity_j");
                prop_assert!(list(slot, "battery_j").iter().all(|charge| allowed.contains(charge)));
            }
            let harvest = 7.0 * key("devices") * key("harvest_j");
            let supply = list(&slots[0], "battery_j").iter().sum::<f64>() + harvest;
            prop_assert!(player.metric("battery_spent_j") <= supply + 1e-9);
        }
    }

    #[test]
    fn work_is_conserved(keys in paper_cells(), seed: u64) {
        let slot_s = keys["slot_s"].as_f64().unwrap();
        let budget = keys["edge_cpu_ghz"].as_f64().unwrap() * slot_s;
        for [slot, next] in Player::new(&KIND, &keys).episode("random", seed).array_windows() {
            let mut offloaded = 0.0;
            for (device, work) in list(slot, "work_gcycles").into_iter().enumerate() {
                if admitted(slot, device) {
                    offloaded += work;
                } else {
                    let kept = f64::from(stays(slot, next, device));
                    let done = work - kept * list(next, "work_gcycles")[device];
                    let most = list(slot, "cpu_ghz")[device] * slot_s;
                    prop_assert!((0.0..=most + 1e-9).contains(&done));
                }
            }
            let before: f64 = list(slot, "edge_work_gcycles").iter().sum();
            let after: f64 = list(next, "edge_work_gcycles").iter().sum();
            let served = before + offloaded - after;
            let most = budget.min(before);
            // Only square-root shares waste anything, and only when a task finishes.
            let newcomers = slot.trace["admitted"].as_array().unwrap().iter().filter(|a| **a == true);
            let none_finished =
                list(next, "edge_size_mb").len() == list(slot, "edge_size_mb").len() + newcomers.count();
            let least = if keys["edge_scheduler"] == "fcfs" || none_finished { most } else { 0.0 };
            prop_assert!((least - 1e-9..=most + 1e-9).contains(&served));
        }
    }

    #[test]
    fn every_policy_meets_the_same_world(keys in ordinary(), seed: u64) {
        // The trace shows arrivals and whole tasks only if a task that is admitted leaves its queue.
        let mut player = Player::new(&KIND, &merged(keys, json!({"offloading": "binary"})));
        let first = player.episode("local-all", seed);
        for policy in &crate::player::policies(&KIND)[1..] {
            let other = player.episode(policy, seed);
            prop_assert_eq!(&first[0].observations, &other[0].observations);
            for (a, b) in first.iter().zip(&other) {
                for field in ["distance_m", "gain", "max_cpu_ghz"] {
                    prop_assert_eq!(&a.trace[field], &b.trace[field]);
                }
            }
            for device in 0..player.env_spec.agents() {
                let a = task_history(&first, device);
                let b = task_history(&other, device);
                prop_assert_eq!(a.arrivals, b.arrivals);
                prop_assert!(a.heads.starts_with(&b.heads) || b.heads.starts_with(&a.heads));
            }
        }
    }
}

/// The reference values come from an independent model in JAX, over 4000 episodes.
#[test]
fn fixed_policies_match_the_reference_table() {
    for (keys, costs) in [
        (json!({}), [13.81, 13.86, 8.38, 6.47, 5.85]),
        (json!({"devices": 60}), [13.79, 16.61, 13.15, 8.67, 7.87]),
        (json!({"edge_cpu_ghz": 5}), [13.81, 19.10, 17.77, 9.08, 9.04]),
    ] {
        let policies = ["local-all", "random", "edge-all", "greedy-cost", "master"];
        for (policy, cost) in policies.into_iter().zip(costs) {
            Player::new(&KIND, &keys).assert_means(policy, 1500, &[("cost", cost)], 0.02);
        }
    }
    let expected = [("latency_s", 4.56), ("completed_share", 0.72)];
    Player::new(&KIND, &json!({})).assert_means("edge-all", 1500, &expected, 0.02);
}

#[test]
fn the_swarm_matches_its_reference_cost() {
    Player::new(&KIND, &json!({})).assert_means("pso", 400, &[("cost", 6.67)], 0.03);
}

#[test]
fn observations_keep_their_scale_in_another_cell() {
    let keys = json!({
        "devices": 200, "area_m": 2000, "reference_gain_db": -60, "path_loss_exponent": 2.5,
        "task_size_mb": [100, 900], "task_mean_size_mb": 400, "battery_capacity_j": 0.01,
        "intensity_gcycles_per_mb": [20, 70], "edge_cache_mb": 1e4,
    });
    let slots = Player::new(&KIND, &keys).episode("edge-all", 0);
    let rows: Vec<_> = slots.iter().flat_map(|slot| slot.observations.chunks(6)).collect();
    let mean = |of: fn(f32) -> f32| rows.iter().map(|row| of(row[0])).sum::<f32>() / 4000.0;
    assert!(mean(|gain| gain).abs() < 0.3 && (0.3..1.0).contains(&mean(|gain| gain * gain)));
    assert!(rows.iter().flat_map(|row| &row[1..]).all(|value| (0.0..=1.0).contains(value)));
}

#[test]
fn a_default_gives_way_to_the_key_that_was_set() {
    for (keys, key, value) in [
        (json!({"task_size_mb": [2, 2]}), "task_mean_size_mb", json!(2)),
        (json!({"task_size_mb": [1, 10]}), "task_mean_size_mb", json!(1.5)),
        (
            json!({"task_size_mb": [0.1, 0.7], "task_mean_size_mb": 0.4}),
            "task_mean_size_mb",
            json!(0.4),
        ),
        (json!({"servers": 2}), "offload_head", json!("categorical")),
        (json!({"battery_capacity_j": 50}), "initial_battery_j", json!([30, 50])),
        (json!({"battery_capacity_j": 10}), "initial_battery_j", json!([10, 10])),
        (json!({"device_max_cpu_ghz": [0.05, 0.5]}), "device_min_cpu_ghz", json!(0.05)),
        (json!({"device_min_cpu_ghz": 0.2}), "device_max_cpu_ghz", json!([0.2, 1])),
    ] {
        let used = NomaKeys::resolve(&serde_json::from_value(keys.clone()).unwrap()).unwrap();
        assert_eq!(used.table()[key], value, "{keys}");
        // It is left out of the record, so that undoing the other change undoes this one.
        let scenario = build(&KIND, &keys).unwrap();
        let default = NomaKeys::default().table();
        let gave_way = keys.get(key).is_none() && default[key] != value;
        assert_eq!(scenario.keys().get(key), (!gave_way).then_some(&value), "{keys}");
        assert_eq!(scenario.overruled().contains(&key), gave_way, "{keys}");
    }
}

#[test]
fn impossible_settings_are_refused_with_the_reason() {
    let cases = [
        (json!({"devics": 3}), "`devics` is not a key here; did you mean `devices`?"),
        (json!({"devices": 0}), "`devices` must be between 1 and 100000, not 0"),
        (json!({"devices": 1e9}), "`devices` must be between 1 and 100000, not 1000000000"),
        (json!({"devices": 1e5, "slots": 1e3}), "`slots` times `devices` must be at most"),
        (json!({"bandwidth_mhz": -1}), "`bandwidth_mhz` must be between 0.001 and"),
        (json!({"power_dbm": [24, 14]}), "`power_dbm` is reversed: write [14, 24]"),
        (json!({"task_mean_size_mb": 3}), "`task_mean_size_mb` must be between 0.5 and 2.75"),
        (json!({"task_size_mb": [2, 10]}), "`task_mean_size_mb` must be between 2 and 6"),
        (
            json!({"task_size_mb": [2, 2], "task_mean_size_mb": 3}),
            "`task_mean_size_mb` must be 2 or",
        ),
        (json!({"initial_battery_j": [50, 200]}), "`initial_battery_j` must not exceed `battery_c"),
        (json!({"device_min_cpu_ghz": 2}), "`device_min_cpu_ghz` must not exceed the low end"),
        (json!({"edge_cache_mb": 1e9, "slots": 5e5}), "`edge_cache_mb` lets up to 15000000 tasks"),
    ];
    assert_refused(&KIND, &cases);
}
