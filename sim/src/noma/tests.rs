//! Slots worked out by hand.
//!
//! Noise is 1 mW, every sender uses 1 W and the band is 8 MHz, so a gain of `n`·10⁻³ is heard at
//! `n` times the noise, and an upload takes (size in MB) / log₂(1 + SINR) seconds. The server runs
//! at 15 GHz and holds tasks of 1 and 16 Gcycles. A cost is 0.1 a second and 0.2 a joule.

use std::sync::Arc;

use serde_json::{Value, json};

use super::cell::Cell;
use super::keys::NomaKeys;
use super::model::Model;
use super::policies::{Candidate, FixedPolicy};
use super::world::Task;
use crate::keys::Table;
use crate::master::Master;
use crate::random::Rng;
use crate::{Environment, Stance, TraceRecord, View};

struct TestDevice {
    gain: f64,
    size_mb: f64,
    work: f64,
}

/// The last device is idle.
const DEVICES: [TestDevice; 4] = [
    TestDevice { gain: 3e-3, size_mb: 1.0, work: 1.0 },
    TestDevice { gain: 28e-3, size_mb: 3.0, work: 4.0 },
    TestDevice { gain: 1e-3, size_mb: 2.0, work: 2.0 },
    TestDevice { gain: 1.0, size_mb: 0.0, work: 0.0 },
];
/// All ask to offload but device 2, and all run at 0.5 GHz if they stay local.
const TWO_OFFLOAD: [f32; 12] = [0.0, 0.0, 0.0, 9.0, 0.0, 0.0, -0.1, 0.0, 0.0, 1.0, 0.0, 0.0];

fn cell(changes: Value, stance: Stance) -> Cell {
    let table = |keys| serde_json::from_value::<Table>(keys).unwrap();
    let mut keys = table(json!({
        "devices": 4, "noise_dbm": 0, "power_dbm": [30, 30], "bandwidth_mhz": 8,
        "arrival_probability": 0, "device_max_cpu_ghz": [0.9, 0.9], "initial_battery_j": [50, 50],
    }));
    keys.extend(table(changes));
    let mut cell = Cell::new(Arc::new(Model::new(NomaKeys::resolve(&keys).unwrap())), stance);
    cell.reset(0);
    for (device, TestDevice { size_mb, work, .. }) in cell.world.devices.iter_mut().zip(DEVICES) {
        if work > 0.0 {
            device.queue_length = 1;
            device.head = Task { size_mb, intensity: work / size_mb, work };
        }
    }
    let channel = &mut cell.world.channel;
    for (link, TestDevice { gain, .. }) in (0..channel.fading.len()).zip(DEVICES.iter().cycle()) {
        channel.path_gain[link] = gain / 2.0;
        channel.log_path_gain[link] = libm::log(gain / 2.0);
    }
    channel.fading.fill(2.0);
    cell.world.arrivals = 3;
    cell.world.queued = 3;
    admit(&mut cell, 4.0, 1.0);
    admit(&mut cell, 6.0, 16.0);
    cell.world.update_derived_state(&cell.model);
    cell
}

/// Puts a task of the idle device on the first server.
fn admit(cell: &mut Cell, size_mb: f64, work: f64) {
    let task = cell.world.tracker.begin(3, 0);
    cell.world.servers[0].admit(task, size_mb, work);
}

struct Played {
    /// The trace of the slot.
    slot: TraceRecord,
    /// The trace of the slot after it.
    next: TraceRecord,
    rewards: [f32; 4],
}

fn play(mut cell: Cell, actions: &[f32]) -> Played {
    let mut slot = TraceRecord::new();
    let mut next = TraceRecord::new();
    let mut rewards = [9.0; 4];
    cell.step(actions, &mut rewards, Some(&mut slot));
    cell.step(actions, &mut [0.0; 4], Some(&mut next));
    Played { slot, next, rewards }
}

#[track_caller]
fn assert_near(found: impl serde::Serialize, expected: &[f64]) {
    let found = json!(found);
    let numbers = found.as_array().map_or(std::slice::from_ref(&found), Vec::as_slice);
    let near = |(a, b): (&Value, &f64)| (a.as_f64().unwrap() - b).abs() <= 1e-6 * b.abs();
    assert!(
        numbers.len() == expected.len() && numbers.iter().zip(expected).all(near),
        "{found} is not {expected:?}"
    );
}

#[test]
fn cancellation_and_square_root_shares() {
    let Played { slot, next, rewards } = play(cell(json!({}), Stance::Cooperative), &TWO_OFFLOAD);
    // SINRs are 3/1 and 28/(1+3), so uploads take 1/2 and 3/3 s. The server's tasks get 3 and
    // 12 Gcycles, leaving one with 4. Roots 2 + 1 + 2 share 15 GHz: the senders get 3 and 6.
    assert_eq!(slot["request"], json!([true, true, false, false]));
    assert_eq!(slot["admitted"], json!([true, true, false, false]));
    assert_near(&slot["delay_s"], &[0.5 + 1.0 / 3.0, 1.0 + 4.0 / 6.0, 4.0, 0.0]);
    assert_near(&slot["energy_j"], &[0.5 + 0.9, 1.0 + 14.4, 2.5, 0.0]);
    assert_near(&slot["cost"], &[(0.65 + 3.86) / 3.0]);
    // Marginal delays are 1·2/15 and 2·2/15.
    assert_near(rewards, &[-(4.51 + 0.15 * 0.4) / 3.0; 4]);

    assert_near(&next["edge_work_gcycles"], &[4.0, 4.0, 1.0]);
    assert_near(&next["edge_size_mb"], &[6.0, 3.0, 1.0]);
    assert_near(&next["work_gcycles"], &[0.0, 0.0, 1.5, 0.0]);
    assert_near(&next["battery_j"], &[50.0, 49.5, 50.5 - 0.625, 50.5]);
}

#[test]
fn an_independent_device_pays_its_own_shaped_cost() {
    let Played { rewards, .. } = play(cell(json!({}), Stance::Independent), &TWO_OFFLOAD);
    assert_near(rewards, &[-(0.5 / 6.0 + 0.28 + 0.02), -(0.5 / 3.0 + 3.08 + 0.04), -0.9, 0.0]);
}

#[test]
fn a_co_channel_receiver_hears_the_stronger_sender_too() {
    let Played { slot, .. } =
        play(cell(json!({"receiver": "co-channel"}), Stance::Cooperative), &TWO_OFFLOAD);
    let weak_upload_s = 1.0 / libm::log2(1.0 + 3.0 / 29.0);
    assert_near(&slot["delay_s"], &[weak_upload_s + 1.0 / 3.0, 1.0 + 4.0 / 6.0, 4.0, 0.0]);
}

#[test]
fn first_come_first_served() {
    let cell = cell(json!({"edge_scheduler": "fcfs"}), Stance::Cooperative);
    let Played { slot, next, rewards } = play(cell, &TWO_OFFLOAD);
    // 2 Gcycles survive; the stronger sender's 4 come next, then the weaker's 1.
    assert_near(&slot["delay_s"], &[0.5 + 7.0 / 15.0, 1.0 + 6.0 / 15.0, 4.0, 0.0]);
    assert_near(&slot["energy_j"], &[0.5 + 22.5, 1.0 + 90.0, 2.5, 0.0]);
    assert_near(&slot["cost"], &[-f64::from(rewards[0])]);
    assert_near(&next["edge_work_gcycles"], &[2.0, 4.0, 1.0]);
}

#[test]
fn a_task_too_large_for_the_cache_is_skipped_and_a_weaker_one_taken() {
    // 2 MB are free: the 4 MB task that finishes in this slot makes no room yet.
    let Played { slot, .. } =
        play(cell(json!({"edge_cache_mb": 12}), Stance::Cooperative), &TWO_OFFLOAD);
    assert_eq!(slot["admitted"], json!([true, false, false, false]));
    assert_near(&slot["delay_s"], &[0.5 + 1.0 / 5.0, 8.0, 4.0, 0.0]);
}

#[test]
fn a_sender_that_cannot_pay_is_dropped_and_the_rest_speed_up() {
    let mut cell = cell(json!({}), Stance::Cooperative);
    cell.world.devices[0].battery_j = 0.25;
    let Played { slot, next, .. } = play(cell, &TWO_OFFLOAD);
    assert_eq!(slot["admitted"], json!([false, true, false, false]));
    assert_near(&slot["delay_s"], &[2.0, 3.0 / libm::log2(29.0) + 4.0 / 7.5, 4.0, 0.0]);
    // At 1.25 J a Gcycle, the battery pays for 0.2 of them and is left with the harvest.
    assert_near(&next["work_gcycles"][0], &[0.8]);
    assert_near(&next["battery_j"][0], &[0.5]);
}

#[test]
fn the_metrics_of_one_slot() {
    let mut cell = cell(json!({}), Stance::Cooperative);
    cell.step(&TWO_OFFLOAD, &mut [0.0; 4], None);
    let thirds = |sums: &[f64]| sums.iter().map(|sum| sum / 3.0).collect::<Vec<_>>();
    let metrics = cell.figures();
    assert_near(&metrics[..6], &thirds(&[4.51, -4.57, 6.5, 1.5, 1.0, 4.0]));
    assert_near(&metrics[6..10], &[19.3, 1.5, 15.3, 2.5]);
    assert_near(&metrics[10..14], &thirds(&[2.0, 5.0, 1.0, 3.0 * 2.125]));
}

#[test]
fn observations_have_the_papers_scales_at_the_defaults() {
    let mut observations = [9.0; 24];
    let mut state = [9.0; 34];
    let mut active = [true; 4];
    let view = View { observations: &mut observations, state: &mut state, active: &mut active };
    cell(json!({}), Stance::Cooperative).observe(view);
    assert_eq!(active, [true, true, true, false]);
    assert_near(&observations[12..18], &[(85.0 - 30.0) / 15.0, 0.5, 0.4, 0.5, 0.2, 0.1]);
    assert_near(&observations[18..], &[85.0 / 15.0, 0.5, 0.0, 0.0, 0.0, 0.1]);
    assert_eq!(state[..24], observations);
    assert_eq!(state[24..], [0.0, 0.25, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.25]);
}

#[test]
fn the_edge_candidate_offloads_the_stronger_half_rounded_up() {
    let mut actions = [0.0; 12];
    cell(json!({}), Stance::Cooperative).propose(Candidate::Edge as usize, &mut actions);
    assert_eq!([actions[0], actions[3], actions[6], actions[9]], [0.25, 0.25, -0.25, -0.25]);
}

#[test]
fn the_best_local_speed_follows_the_delay_weight() {
    for (delay_weight, ghz) in [(0.0, 0.1), (0.5, libm::cbrt(0.05)), (1.0, 0.9)] {
        let mut cell = cell(json!({"delay_weight": delay_weight}), Stance::Cooperative);
        let mut actions = [0.0; 12];
        cell.act(FixedPolicy::LocalAll as usize, &mut Rng::new(&[]), &mut actions);
        assert_near(&play(cell, &actions).slot["cpu_ghz"], &[ghz; 4]);
    }
}

#[test]
fn a_residual_of_the_stronger_sender_still_interferes() {
    let slot = |keys| play(cell(keys, Stance::Cooperative), &TWO_OFFLOAD).slot;
    // The weaker sender hears 28/14 of the noise on top of it: its SINR is 1, so it takes 1 s.
    let delays = &slot(json!({"sic_residual": 1.0 / 14.0}))["delay_s"];
    assert_near(delays, &[1.0 + 1.0 / 3.0, 1.0 + 4.0 / 6.0, 4.0, 0.0]);
    assert_eq!(slot(json!({"sic_residual": 1})), slot(json!({"receiver": "co-channel"})));
}

#[test]
fn each_server_has_its_own_band_and_cpu() {
    let actions = [2.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0, 0.0, 0.0, 2.0, 0.0, 0.0];
    let Played { slot, next, .. } =
        play(cell(json!({"servers": 2}), Stance::Cooperative), &actions);
    // Device 0 has the idle server to itself. Device 1 shares the other with a root of 2.
    let second = 3.0 / libm::log2(29.0) + 4.0 / 7.5;
    assert_near(&slot["delay_s"], &[0.5 + 1.0 / 15.0, second, 4.0, 0.0]);
    assert_eq!(slot["server"], json!([2, 1, 0, 0]));
    assert_eq!(next["edge_server"], json!([1, 1, 2]));
    assert_near(&next["edge_work_gcycles"], &[4.0, 4.0, 1.0]);
}

#[test]
fn a_server_that_is_down_admits_nothing_and_keeps_its_tasks() {
    for scheduler in ["sqrt-share", "fcfs"] {
        let mut cell = cell(json!({"edge_scheduler": scheduler}), Stance::Cooperative);
        cell.world.outages.is_up[0] = false;
        cell.world.servers[0].tasks.clear();
        admit(&mut cell, 4.0, 1.0);
        cell.world.update_derived_state(&cell.model);
        let Played { slot, next, .. } = play(cell, &TWO_OFFLOAD);
        assert_eq!(slot["admitted"], json!([false, false, false, false]));
        assert_near(&next["edge_work_gcycles"], &[1.0]);
    }
}

#[test]
fn the_latency_objective_charges_every_task_and_the_energy_spent() {
    let latency = json!({"objective": "latency"});
    let Played { slot, rewards, .. } =
        play(cell(latency.clone(), Stance::Cooperative), &TWO_OFFLOAD);
    // Five tasks wait a second. The server does 1 Gcycle at 3 GHz and 12 at 12 GHz; the devices
    // spend 1.5 J on sending, and 0.625 J on half a Gcycle.
    let spent_j = 0.1 * (9.0 + 12.0 * 144.0) + 2.125;
    assert_near(rewards, &[-(0.5 + 0.2 * spent_j) / 4.0; 4]);
    assert_near(&slot["cost"], &[4.51 / 3.0]);
    let Played { rewards: agent_rewards, .. } =
        play(cell(latency, Stance::Independent), &TWO_OFFLOAD);
    assert_near(&agent_rewards[2..], &[-(0.1 + 0.2 * 0.625), 0.0]);
}

#[test]
fn the_full_observation_shows_what_its_legend_says() {
    let cell = cell(json!({"observation": "full", "demand_broadcast": true}), Stance::Cooperative);
    let inputs = &cell.model.sight.inputs;
    let mut observations = [9.0; 4 * 16];
    cell.observe(View { observations: &mut observations, state: &mut [], active: &mut [true; 4] });
    // This checks device 1, which has 4 Gcycles. If all were offloaded it would get 2 of 2 + 3 + √2
    // shares.
    let best_local_ghz = libm::cbrt(0.05);
    let demand = 3.0 + 2f64.sqrt();
    let edge = 15.0 * 2.0 / (2.0 + demand);
    let cost_ratio = (0.1 / edge + 0.02 * edge * edge)
        / (0.1 / best_local_ghz + best_local_ghz * best_local_ghz);
    let paper = [28e-3, 50.0, 3.0, 4.0 / 3.0, 4.0, 10.0];
    let full = [0.9, 1.0, 4.0, 4.0 / best_local_ghz, 4.0, 2.0 / 15.0];
    let quantities = [&paper[..], &full, &[3.0, demand / 15.0, 21f64.sqrt(), cost_ratio]].concat();
    for ((input, quantity), found) in inputs.iter().zip(quantities).zip(&observations[16..32]) {
        assert!((input.observe(quantity) - found).abs() < 1e-5, "{}", input.name);
    }
}

#[test]
fn a_split_task_runs_in_both_places_and_finishes_with_its_last_part() {
    let mut cell = cell(json!({"offloading": "partial"}), Stance::Cooperative);
    // Device 1 sends three quarters of its task, and the others compute locally at 0.5 GHz.
    let local = [-1.0, 0.0, 0.0, 0.0];
    let actions = [local, [1.0, 0.0, 0.0, 0.5], local, local].concat();
    let mut slot = TraceRecord::new();
    cell.step(&actions, &mut [0.0; 4], Some(&mut slot));
    // The Gcycle that stays takes 2 s and 1.25 J, which outlasts the part that is sent.
    let uplink_s = 2.25 / libm::log2(29.0);
    let edge_ghz = 15.0 * 3f64.sqrt() / (2.0 + 3f64.sqrt());
    assert_near(&slot["delay_s"], &[2.0, 2.0, 4.0, 0.0]);
    assert_near(&slot["energy_j"][1], &[uplink_s + 0.3 * edge_ghz * edge_ghz + 1.25]);
    let device = &cell.world.devices[1];
    assert_near([device.head.size_mb, device.head.work], &[0.75, 0.5]);
    assert_near(device.battery_j, &[50.5 - uplink_s - 0.625]);
    let metrics = cell.figures();
    assert_near(metrics[2], &[metrics[3..6].iter().sum()]);
    assert_near(metrics[6], &[metrics[7..10].iter().sum()]);
    assert_near(metrics[10], &[0.25]);
    // One of the five tasks has finished, and the split one counts once.
    assert_eq!(cell.world.tasks(), 4);
    cell.step(&[local; 4].concat(), &mut [0.0; 4], None);
    assert_eq!(cell.task_latencies().unwrap().finished, [0, 1, 3]);
}

#[test]
fn the_late_share_the_95th_percentile_and_fairness_of_known_latencies() {
    let service_after = |slots: usize| {
        let mut cell = cell(json!({"deadline_s": 2}), Stance::Cooperative);
        for _ in 0..slots {
            cell.step(&[[-1.0, 0.0, 0.0]; 4].concat(), &mut [0.0; 4], None);
        }
        cell.figures()[16..].to_vec()
    };
    let jain = |means: [f64; 4]| {
        let sum: f64 = means.iter().sum();
        sum * sum / (4.0 * means.iter().map(|mean| mean * mean).sum::<f64>())
    };
    // The three devices' tasks take 2, 8 and 4 slots, and the two on the server 1 and 2.
    assert_near(service_after(8), &[0.4, 8.0, jain([2.0, 8.0, 4.0, 1.5])]);
    // After three slots, the two unfinished tasks are late and take at least four. A share that
    // falls to 0.4 in every three slots passes 0.05 in the tenth.
    assert_near(service_after(3), &[0.4, 10.0, jain([2.0, 4.0, 4.0, 1.5])]);
}
