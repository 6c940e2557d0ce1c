//! The user-centric network: its layouts, its reference values and its refusals.

use brink_sim::Stance;
use brink_sim::ucmec::KIND;
use proptest::prelude::*;
use serde_json::{Value, json};

use crate::player::{Player, assert_refused, merged, numbers, seeded, settings};

pub fn ordinary() -> impl Strategy<Value = Value> {
    let options = json!({
        "users": [1, 3, 8], "access_points": [5, 30], "cluster_size": [1, 5], "slots": [4],
        "cpu_positions_m": [[[450, 450]], [[300, 300], [600, 300], [450, 600]]],
        "power_levels": [[1], [0.2, 1, 0.5]], "deadline_ms": [60, 400],
        "access": ["shared", "orthogonal"], "fronthaul": ["mmwave", "ideal"],
        "layout": ["per-seed", "per-episode"], "speed_m_per_s": [[0, 0], [5, 50]],
        "outage_share": [0, 0.3], "observation": ["paper", "full"],
    });
    settings(&KIND, options)
}

pub fn extreme() -> impl Strategy<Value = Value> {
    let options = json!({
        "users": [1, 3], "access_points": [1, 3], "cluster_size": [1, 1, 3], "slots": [2],
        "cpu_positions_m": [[[0, 0]], [[-1e6, 1e6], [0, 0]], vec![[1, 1]; 64]],
        "area_m": [1, 1e6], "antennas": [1, 1e5], "deadline_ms": [1e-3, 1e9],
        "task_size_kb": [[1e-3, 1e-3], [1e-3, 1e8]], "cycles_per_bit": [[1e-3, 1e-3], [1e-3, 1e7]],
        "local_cpu_ghz": [[1e-4, 1e-4], [1e6, 1e6]], "edge_cpu_ghz": [[1e-4, 1e-4], [1e6, 1e6]],
        "max_power_w": [1e-9, 1e4], "power_levels": [[1e-9], [1e-9, 1]],
        "delay_cap_ms": [1e-3, 1e9], "layout": ["per-seed", "per-episode"],
    });
    let radio = json!({
        "bandwidth_mhz": [1e-3, 1e6], "noise_dbm_per_hz": [-300, 0], "carrier_mhz": [1, 1e6],
        "ap_height_m": [0.1, 1000], "user_height_m": [0, 100],
        "breakpoints_m": [[0.01, 0.01], [0.01, 1e6], [1e6, 1e6]], "shadowing_db": [0, 30],
        "shadowing_ap_share": [0, 0.5, 1], "access": ["shared", "orthogonal"],
        "beamforming_uncertainty": [true, false], "fronthaul": ["mmwave", "ideal"],
        "fronthaul_bandwidth_mhz": [1e-3, 1e6], "fronthaul_power_w": [1e-9, 1e4],
        "fronthaul_noise_figure_db": [0, 100], "main_lobe_db": [-100, 100],
        "side_lobe_db": [-100, 100], "beamwidth_deg": [0, 360], "blockage_per_m": [0, 1e3],
        "los_exponent": [0, 10], "nlos_exponent": [0, 10],
    });
    let extensions = json!({
        "speed_m_per_s": [[0, 0], [0, 1e4]], "outage_share": [0, 0.5],
        "observation": ["paper", "full"], "critic_state": ["all", "pooled"],
    });
    settings(&KIND, merged(merged(options, radio), extensions))
}

fn layout(keys: &Value, run_seed: u64, episode_seed: u64) -> Value {
    let mut player = Player::with(&KIND, keys, run_seed, Stance::Independent);
    player.episode("local-all", episode_seed)[0].trace["layout"].clone()
}

/// Whether `small` is `large` with the ends of some lists cut off.
fn is_part_of(small: &Value, large: &Value) -> bool {
    match small {
        Value::Object(fields) => fields.iter().all(|(name, part)| is_part_of(part, &large[name])),
        Value::Array(items) => {
            items.iter().enumerate().all(|(i, part)| is_part_of(part, &large[i]))
        }
        _ => small == large,
    }
}

proptest! {
    #![proptest_config(seeded(48))]

    #[test]
    fn every_policy_meets_the_same_world(keys in ordinary(), seed: u64) {
        let mut player = Player::new(&KIND, &keys);
        let first = player.episode("local-all", seed);
        for policy in &KIND.fixed_policies[1..] {
            for (a, b) in first.iter().zip(player.episode(policy, seed)) {
                for field in ["layout", "size_bits", "cycles_per_bit"] {
                    prop_assert_eq!(a.trace.get(field), b.trace.get(field));
                }
            }
        }
    }

    #[test]
    fn no_single_user_can_improve_on_the_search(keys in ordinary(), seed: u64) {
        let mut player = Player::new(&KIND, &keys);
        player.reset(seed);
        player.act("search");
        let found = player.actions.clone();
        let reward = player.step().rewards[0];
        let choices = player.env_spec.groups[0].heads[0].distribution.output_width();
        let levels = player.env_spec.groups[0].heads[1].distribution.output_width();
        for user in 0..player.env_spec.agents() {
            for option in 0..choices * levels {
                player.reset(seed);
                player.actions.clone_from(&found);
                player.actions[2 * user] = (option / levels) as f32;
                player.actions[2 * user + 1] = (option % levels) as f32;
                prop_assert!(player.step().rewards[0] <= reward);
            }
        }
    }

    #[test]
    fn metrics_and_rewards_follow_from_the_trace(keys in ordinary(), seed: u64) {
        let deadline_ms = keys["deadline_ms"].as_f64().unwrap();
        let mut player = Player::with(&KIND, &keys, 1, Stance::Independent);
        let slots = player.episode("random", seed);
        let all = |field: &str| Vec::from_iter(slots.iter().flat_map(|s| numbers(&s.trace[field])));
        let delays = all("delay_ms");
        for (reward, delay) in slots.iter().flat_map(|slot| &slot.rewards).zip(&delays) {
            prop_assert!((f64::from(*reward) - (0.6 * deadline_ms - 1.6 * delay) / 1e3).abs() < 1e-6);
        }
        let tasks = delays.len() as f64;
        let mean_ms = delays.iter().sum::<f64>() / tasks;
        let parts = ["uplink", "fronthaul", "edge", "local"].map(|p| player.metric(&format!("{p}_delay_ms")));
        let offloaded = all("choice").iter().filter(|&&choice| choice > 0.0).count() as f64;
        let in_time = delays.iter().filter(|&&delay| delay < deadline_ms + 1e-7).count() as f64;
        for (name, expected) in [
            ("delay_ms", mean_ms),
            ("delay_ms", parts.iter().sum()),
            ("reward", 4.0 * (0.8 * deadline_ms - 1.8 * mean_ms) / 1e3),
            ("rate_mbps", all("rate_mbps").iter().sum::<f64>() / offloaded.max(1.0)),
            ("deadline_share", in_time / tasks),
            ("offload_share", offloaded / tasks),
        ] {
            prop_assert!((player.metric(name) - expected).abs() < 1e-9, "{name}");
        }
    }
}

/// The reference values come from an independent model in Python.
#[test]
fn fixed_policies_match_the_reference_table() {
    let cellular = json!({"cluster_size": 1, "fronthaul": "ideal"});
    let sliced = json!({"cluster_size": 1, "fronthaul": "ideal", "access": "orthogonal"});
    for (mut keys, delays, [search_ms, search_mbps]) in [
        (json!({}), [137.5, 341.8, 279.5], [91.5, 89.5]),
        (cellular, [137.5, 131.8, 160.0], [83.9, 75.5]),
        (sliced, [137.5, 164.9, 199.8], [114.0, 8.2]),
    ] {
        keys["layout"] = json!("per-episode");
        keys["slots"] = json!(1);
        let mut player = Player::new(&KIND, &keys);
        for (policy, delay_ms) in ["local-all", "random", "edge-all"].into_iter().zip(delays) {
            player.assert_means(policy, 6000, &[("delay_ms", delay_ms)], 0.03);
        }
        player.assert_means(
            "search",
            2000,
            &[("delay_ms", search_ms), ("rate_mbps", search_mbps)],
            0.03,
        );
    }
}

#[test]
fn a_layout_follows_the_seed_that_its_keys_name() {
    let per_seed = json!({"slots": 1});
    assert_eq!(layout(&per_seed, 1, 5), layout(&per_seed, 1, 6));
    assert_ne!(layout(&per_seed, 1, 5), layout(&per_seed, 2, 5));
    assert_eq!(layout(&json!({"slots": 1, "layout_seed": 2}), 1, 5), layout(&per_seed, 2, 6));
    let per_episode = json!({"slots": 1, "layout": "per-episode"});
    assert_ne!(layout(&per_episode, 1, 5), layout(&per_episode, 1, 6));
}

#[test]
fn a_larger_network_keeps_the_smaller_one_and_its_tasks() {
    let small =
        json!({"slots": 3, "users": 4, "access_points": 9, "cpu_positions_m": [[300, 300]]});
    let small = Player::new(&KIND, &small).episode("local-all", 7);
    let large = Player::new(&KIND, &json!({"slots": 3})).episode("local-all", 7);
    for (small, large) in small.iter().zip(&large) {
        assert!(is_part_of(&json!(small.trace), &json!(large.trace)));
        assert!(!is_part_of(&json!(large.trace), &json!(small.trace)));
    }
}

#[test]
fn users_see_their_task_and_the_last_slot() {
    let keys = json!({"users": 2, "cpu_positions_m": [[0, 0]], "power_levels": [0.5, 1]});
    let play = |stance| {
        let mut player = Player::with(&KIND, &keys, 1, stance);
        player.reset(0);
        player.actions = vec![1.0, 0.0, 0.0, 1.0];
        [player.step(), player.step()]
    };
    let independent = play(Stance::Independent);
    let cooperative = play(Stance::Cooperative);
    let [first, second] = &independent;
    assert_eq!(first.observations[2..7], [0.0; 5]);

    let delays = numbers(&first.trace["delay_ms"]);
    let bits = numbers(&second.trace["size_bits"]);
    let cycles_per_bit = numbers(&second.trace["cycles_per_bit"]);
    let squash = |delay_ms: f64| delay_ms / (delay_ms + 100.0);
    let scalars =
        |m: usize| [(bits[m] - 6e5) / 2e5, (cycles_per_bit[m] - 750.0) / 250.0, squash(delays[m])];
    let sent = &[0.0, 1.0, 1.0, 0.0][..];
    let stayed = &[1.0, 0.0, 0.0, 0.0][..];
    let a = &scalars(0)[..];
    let b = &scalars(1)[..];
    let mean = &[squash((delays[0] + delays[1]) / 2.0)][..];
    for (found, expected) in [
        (&second.observations, [a, sent, b, stayed].concat()),
        (&cooperative[1].observations, [a, sent, stayed, mean, b, stayed, sent, mean].concat()),
        (&cooperative[1].state, [a, sent, b, stayed, mean].concat()),
    ] {
        assert_eq!(found.len(), expected.len());
        assert!(
            found.iter().zip(expected).all(|(&x, y)| (f64::from(x) - y).abs() < 1e-6),
            "{found:?}"
        );
    }
}

#[test]
fn the_level_counts_only_when_offloading() {
    let heads = Player::new(&KIND, &json!({})).env_spec.groups.remove(0).heads;
    assert!(heads[0].is_used(&[0.0, 3.0]) && heads[1].is_used(&[2.0, 0.0]));
    assert!(!heads[1].is_used(&[0.0, 3.0]));
}

#[test]
fn the_cap_cannot_bring_a_late_task_in_time() {
    let keys = json!({"delay_cap_ms": 50, "local_cpu_ghz": [1, 1], "slots": 2});
    let mut player = Player::new(&KIND, &keys);
    player.episode("local-all", 0);
    assert!((player.metric("delay_ms") - 50.0).abs() < 1e-9);
    assert_eq!(player.metric("deadline_share"), 0.0);
}

#[test]
fn impossible_settings_are_refused_with_the_reason() {
    let cases = [
        (json!({"users": 0}), "`users` must be between 1 and 1000, not 0"),
        (json!({"users": 1000, "slots": 1e5}), "`slots` times `users` must be at most"),
        (json!({"cluster_size": 51}), "`cluster_size` must not exceed `access_points` (50)"),
        (json!({"access_points": 3}), "`cluster_size` must not exceed `access_points` (3)"),
        (json!({"power_levels": [0, 1]}), "`power_levels` has an entry that must be between"),
        (json!({"power_levels": [1.5]}), "`power_levels` has an entry that must be between"),
        (json!({"power_levels": []}), "`power_levels` must have 1 to 64 entries, not 0"),
        (json!({"cpu_positions_m": []}), "`cpu_positions_m` must have 1 to 64 entries, not 0"),
        (json!({"cpu_positions_m": [1, 2]}), "`cpu_positions_m` has an entry that must be a pair"),
        (json!({"breakpoints_m": [15, 10]}), "`breakpoints_m` is reversed"),
        (json!({"side_lobe_db": 20}), "`side_lobe_db` must not exceed `main_lobe_db` (10)"),
        (json!({"layout": "per-episode", "layout_seed": 1}), "`layout_seed` pins one layout"),
    ];
    assert_refused(&KIND, &cases);
}
