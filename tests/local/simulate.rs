//! What `brink simulate` prints and traces.

use serde_json::Value;

use crate::folder::{Folder, SMALL, number};

#[test]
fn simulate_repeats_a_runs_evaluation() {
    let folder = Folder::with(&format!("{SMALL}[[method]]\nalgorithm = 'random'"));
    folder.ok("train x.toml");
    let results = folder.results();
    let trained = format!("out/x/{}", results[0]["policy"]);
    for (row, flags) in results.iter().zip([&trained, "random --scenario x.toml --seed 1"]) {
        let metrics = folder.json(&format!("simulate --policy {flags}"));
        for (name, value) in metrics.as_object().unwrap() {
            assert_eq!(value.as_f64(), Some(number(row, name)), "{name}");
        }
    }
    let larger = folder.json(&format!("simulate --policy {trained} --set scenario.devices=50"));
    assert!(
        larger["battery_spent_j"].as_f64().unwrap() > 2.0 * number(&results[0], "battery_spent_j")
    );
    folder
        .refuses(&format!("simulate --policy {trained} --scenario ucmec"), "it observes 6 numbers");
    let checkpoint = folder.files("checkpoint-").remove(0);
    folder.refuses(
        &format!("simulate --policy {}", checkpoint.display()),
        "holds a checkpoint, not a policy",
    );
}

#[test]
fn a_trace_has_every_slot_and_adds_up_to_the_metrics() {
    let folder = Folder::with("");
    let line = "simulate --policy master --episodes 3";
    let metrics = folder.json(&format!("{line} --trace t.jsonl"));
    assert_eq!(metrics, folder.json(line));
    let slots: Vec<Value> = folder
        .read("t.jsonl")
        .lines()
        .map(|record| serde_json::from_str(record).unwrap())
        .collect();
    assert_eq!(
        (slots.len(), &slots[59]["episode"], &slots[59]["slot"]),
        (60, &2.into(), &19.into())
    );
    let cost: f64 = slots.iter().map(|slot| slot["cost"].as_f64().unwrap()).sum();
    assert!((cost / 3.0 - metrics["cost"].as_f64().unwrap()).abs() < 1e-9);
}
