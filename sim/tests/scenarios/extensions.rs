//! What goes beyond the papers, each against a known result.

use brink_sim::{Stance, noma, ucmec};
use serde_json::{Value, json};

use crate::player::{Player, Slot, assert_refused, numbers};

fn episode(kind: &'static brink_sim::ScenarioKind, keys: Value, policy: &str) -> Vec<Slot> {
    Player::new(kind, &keys).episode(policy, 3)
}

fn points(list: &Value) -> Vec<[f64; 2]> {
    serde_json::from_value(list.clone()).unwrap()
}

fn distance([a, b]: [f64; 2], [x, y]: [f64; 2]) -> f64 {
    libm::hypot(a - x, b - y)
}

/// Rayleigh fading's power is Exp(1), and its autocorrelation is that of the coefficient, squared.
#[test]
fn fading_has_the_autocorrelation_of_a_gauss_markov_channel() {
    for correlation in [0.0, 0.6, 0.95] {
        let keys = json!({
            "devices": 20_000, "slots": 6, "fading_correlation": correlation,
            "path_loss_exponent": 0, "reference_gain_db": 0,
        });
        let slots = episode(&noma::KIND, keys, "local-all");
        let powers: Vec<_> = slots.iter().map(|slot| numbers(&slot.trace["gain"])).collect();
        for (lag, later) in powers.iter().enumerate() {
            let products = powers[0].iter().zip(later).map(|(a, b)| (a - 1.0) * (b - 1.0));
            let expected = libm::pow(correlation, 2.0 * lag as f64);
            assert!((products.sum::<f64>() / 2e4 - expected).abs() < 0.06, "{correlation}, {lag}");
            assert!((later.iter().sum::<f64>() / 2e4 - 1.0).abs() < 0.03);
        }
    }
}

#[test]
fn walkers_cover_their_speed_and_their_gains_follow() {
    let keys =
        json!({"speed_m_per_s": [4, 4], "slot_s": 0.5, "area_m": 1e4, "fading_correlation": 1});
    let slots = episode(&noma::KIND, keys, "master");
    let first = &slots[0].trace;
    let last = &slots[19].trace;
    for (device, (from, to)) in
        points(&first["xy_m"]).into_iter().zip(points(&last["xy_m"])).enumerate()
    {
        assert!((distance(from, to) - 38.0).abs() < 1e-6);
        let change = numbers(&last["gain"])[device] / numbers(&first["gain"])[device];
        assert!(
            (change * libm::pow(distance(to, [0.0; 2]) / distance(from, [0.0; 2]), 4.0) - 1.0)
                .abs()
                < 1e-9
        );
    }

    let slots = episode(&ucmec::KIND, json!({"speed_m_per_s": [1, 1], "slots": 11}), "search");
    let first = &slots[0].trace["layout"];
    let last = &slots[10].trace["layout"];
    let from = points(&first["user_xy_m"])[0];
    let to = points(&last["user_xy_m"])[0];
    assert!((distance(from, to) - 1.0).abs() < 1e-9);
    for (index, ap) in points(&first["ap_xy_m"]).into_iter().enumerate() {
        let change = numbers(&last["gain"][0])[index] / numbers(&first["gain"][0])[index];
        assert!(
            (change * libm::pow(distance(to, ap) / distance(from, ap), 3.5) - 1.0).abs() < 1e-9
        );
    }
}

#[test]
fn no_policy_sends_to_a_server_that_is_down() {
    for policy in crate::player::policies(&noma::KIND) {
        let keys = json!({"servers": 3, "outage_share": 0.4, "outage_slots": 2, "edge_cpu_ghz": 4});
        let mut sent = 0;
        let mut down = 0;
        for Slot { trace, .. } in episode(&noma::KIND, keys, policy) {
            let servers = numbers(&trace["server"]).into_iter().enumerate();
            for (_, server) in servers.filter(|&(device, _)| trace["admitted"][device] == true) {
                assert_eq!(trace["server_up"][server as usize - 1], true, "{policy}");
                sent += 1;
            }
            down += usize::from(trace["server_up"][0] == false);
        }
        assert!(down > 0 && (sent > 20) == (policy != "local-all"), "{policy}: {sent}");
    }
    for policy in &ucmec::KIND.fixed_policies[1..] {
        let slots = episode(&ucmec::KIND, json!({"outage_share": 0.4, "slots": 40}), policy);
        assert!(slots.iter().any(|slot| slot.trace["cpu_up"][0] == false));
        for Slot { trace, .. } in slots {
            let cpus = numbers(&trace["choice"]).into_iter().filter(|&choice| choice > 0.0);
            assert!(cpus.into_iter().all(|cpu| trace["cpu_up"][cpu as usize - 1] == true));
        }
    }
}

/// This is what lets a run with an extension be paired with the run without it.
#[test]
fn an_extension_leaves_the_tasks_as_they_were() {
    let tasks = |keys| {
        let slots = episode(&noma::KIND, keys, "local-all").into_iter();
        Vec::from_iter(
            slots.map(|slot| ["work_gcycles", "battery_j"].map(|f| slot.trace[f].clone())),
        )
    };
    let all = json!({
        "servers": 3, "speed_m_per_s": [1, 2], "fading_correlation": 0.5, "sic_residual": 0.1,
        "outage_share": 0.2,
    });
    assert_eq!(tasks(all), tasks(json!({})));
}

#[test]
fn what_an_algorithm_may_set_changes_no_metric_but_the_reward() {
    let plus = json!({
        "observation": "full", "demand_broadcast": true, "offload_head": "categorical",
        "critic_state": "pooled", "marginal_delay_in_reward": false,
    });
    for policy in crate::player::policies(&noma::KIND) {
        let metrics = |keys: &Value| {
            let mut player = Player::new(&noma::KIND, keys);
            player.episode(policy, 1);
            player.environment.figures()
        };
        let paper_metrics = metrics(&json!({}));
        let mut plus_metrics = metrics(&plus);
        // The first two metrics are the cost and the reward.
        assert_eq!(plus_metrics[1], -plus_metrics[0]);
        plus_metrics[1] = paper_metrics[1];
        assert_eq!(plus_metrics, paper_metrics, "{policy}");
    }
}

#[test]
fn the_latency_cost_is_made_of_the_latency_and_the_energy_spent() {
    let keys = json!({"objective": "latency", "arrival_probability": 1, "servers": 2});
    let mut player = Player::new(&noma::KIND, &keys);
    player.episode("master", 0);
    let waited_s = player.metric("latency_s") * 600.0;
    let expected = (0.1 * waited_s + 0.2 * player.metric("spent_energy_j")) / 30.0;
    assert!((player.metric("latency_cost") / expected - 1.0).abs() < 1e-12);
    assert_eq!(player.metric("reward"), -player.metric("latency_cost"));
}

#[test]
fn a_range_of_devices_is_drawn_from_evenly() {
    let mut player = Player::with(&noma::KIND, &json!({"devices": [3, 6]}), 1, Stance::Cooperative);
    let mut counts = [0; 7];
    (0..4000).for_each(|seed| counts[player.environment.reset(seed)] += 1);
    assert!(counts[3..].iter().all(|count| (900..1100).contains(count)), "{counts:?}");
}

#[test]
fn impossible_extensions_are_refused_with_the_reason() {
    let outages = (json!({"outage_share": 0.9}), "`outage_share` can be at most 0.833 unless");
    let cases = [
        (json!({"devices": [60, 20]}), "`devices` is reversed: write [20, 60]"),
        (json!({"devices": [20, 40, 60]}), "`devices` must be a whole number, or a range"),
        outages.clone(),
    ];
    assert_refused(&noma::KIND, &cases);
    assert_refused(&ucmec::KIND, &[outages]);
}
