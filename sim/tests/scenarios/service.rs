//! The NOMA cell's task latencies, partial offloading and exhaustive search.

use brink_sim::noma::KIND;
use proptest::prelude::*;
use serde_json::{Value, json};

use crate::noma::ordinary;
use crate::player::{Player, build, merged, numbers, seeded};

fn mean_metric(keys: &Value, policy: &str, metric: &str) -> f64 {
    let mut player = Player::new(&KIND, keys);
    let value = |seed| {
        player.episode(policy, seed);
        player.metric(metric)
    };
    (0..60).map(value).sum::<f64>() / 60.0
}

proptest! {
    #![proptest_config(seeded(200))]

    /// Little's law ties the tasks that are followed one by one to the count of waiting tasks.
    #[test]
    fn the_tasks_latencies_add_up_to_the_mean_latency(keys in ordinary(), seed: u64) {
        let mut player = Player::new(&KIND, &keys);
        player.episode("random", seed);
        let latencies = player.environment.task_latencies().unwrap();
        let counts = latencies.finished.iter().zip(&latencies.unfinished).map(|(a, b)| (a + b) as f64);
        let tasks = counts.clone().sum::<f64>().max(1.0);
        let slots: f64 = counts.zip(0..).map(|(count, slots)| count * f64::from(slots)).sum();
        prop_assert!((slots * latencies.slot_s / tasks - player.metric("latency_s")).abs() < 1e-9);
        let finished = latencies.finished.iter().sum::<u64>() as f64;
        prop_assert_eq!(finished / tasks, player.metric("completed_share"));
    }

    #[test]
    fn sending_whole_tasks_is_binary_offloading(keys in ordinary(), seed: u64) {
        let metrics = |offloading| {
            let mut player = Player::new(&KIND, &merged(keys.clone(), json!({"offloading": offloading})));
            player.episode("edge-all", seed);
            player.environment.figures()
        };
        prop_assert_eq!(metrics("binary"), metrics("partial"));
    }
}

#[test]
fn tasks_that_never_finish_are_late_and_slow() {
    let starved = json!({"device_max_cpu_ghz": [1e-3, 1e-3], "deadline_s": 100});
    assert_eq!(mean_metric(&starved, "local-all", "late_share"), 1.0);
    assert_eq!(mean_metric(&starved, "local-all", "latency_p95_s"), 200.0);
}

#[test]
fn short_episodes_show_about_the_late_share_of_long_ones() {
    // Half the tasks of a short episode are still unfinished, or could not have been late yet.
    let late_share = |slots| {
        let keys = json!({"slots": slots, "arrival_probability": 0.02, "devices": 400, "deadline_s": 4,
            "device_max_cpu_ghz": [0.4, 0.4]});
        mean_metric(&keys, "local-all", "late_share")
    };
    assert!((late_share(8) / late_share(80) - 1.0).abs() < 0.1);
}

#[test]
fn splitting_tasks_lowers_the_cost_of_the_policies_that_search() {
    for policy in ["greedy-cost", "master", "myopic-exhaustive"] {
        let cost = |offloading| {
            mean_metric(&json!({"devices": 10, "offloading": offloading}), policy, "cost")
        };
        assert!(cost("partial") < 0.98 * cost("binary"), "{policy}");
    }
}

#[test]
fn no_offloading_decision_is_cheaper_in_its_slot_than_the_exhaustive_searchs() {
    let keys = json!({"devices": 4, "servers": 2, "arrival_probability": 1, "edge_cpu_ghz": 3});
    let mut player = Player::new(&KIND, &keys);
    let mut splits_among_servers = 0;
    for seed in 0..30 {
        let searched = player.episode("myopic-exhaustive", seed).swap_remove(0).trace;
        splits_among_servers +=
            usize::from([1.0, 2.0].iter().all(|it| numbers(&searched["server"]).contains(it)));
        for code in 0..81 {
            player.reset(seed);
            player.act("local-all");
            for device in 0..4 {
                player.actions[3 * device] = (code / 3usize.pow(device as u32) % 3) as f32;
            }
            assert!(searched["cost"].as_f64() <= player.step().trace["cost"].as_f64());
        }
    }
    assert!(splits_among_servers > 10);
}

#[test]
fn the_exhaustive_search_is_offered_for_small_cells_alone() {
    let is_offered = |keys| {
        KIND.fixed_policies_for(&*build(&KIND, &keys).unwrap()).contains(&"myopic-exhaustive")
    };
    assert!(is_offered(json!({"devices": 20})) && is_offered(json!({"devices": 12, "servers": 2})));
    assert!(
        !is_offered(json!({"devices": [4, 21]}))
            && !is_offered(json!({"devices": 13, "servers": 2}))
    );
}
