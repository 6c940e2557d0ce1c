//! The example's binary, driven as its author would.
#![cfg(test)]

use std::collections::HashMap;
use std::path::Path;
use std::process::Command;

const BINARY: &str = env!("CARGO_BIN_EXE_brink-variants");

type Row = HashMap<String, String>;

fn run(command: &mut Command) {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

fn read_csv(path: &Path) -> Vec<Row> {
    csv::Reader::from_path(path).unwrap().deserialize().map(Result::unwrap).collect()
}

fn train(file: &str, out: &Path) -> Vec<Row> {
    run(Command::new(BINARY).args(["train", file, "--out"]).arg(out));
    read_csv(&out.join("results.csv"))
}

fn mean(rows: &[Row], method: &str, metric: &str) -> f64 {
    let method_rows: Vec<_> = rows.iter().filter(|row| row["method"] == method).collect();
    method_rows.iter().map(|row| row[metric].parse::<f64>().unwrap()).sum::<f64>()
        / method_rows.len() as f64
}

#[test]
fn the_variant_changes_what_is_learned_and_a_cluster_gives_the_same_bits() {
    let folder = tempfile::tempdir().unwrap();
    let out = folder.path().join("local");
    let rows = train("battery.toml", &out);
    let strained = |method| mean(&rows, method, "strained_slots");
    assert!(strained("mr-mappo-plus") < 0.7 * strained("unaware"), "{rows:?}");
    assert!(strained("offload-the-low") < 0.1 * strained("master"), "{rows:?}");
    let unexplained = mean(&rows, "mr-mappo-plus", "reward")
        + mean(&rows, "mr-mappo-plus", "cost")
        + 0.2 * strained("mr-mappo-plus");
    assert!(unexplained.abs() < 1e-6, "{unexplained}");
    let curve = read_csv(&out.join(&rows[0]["policy"]).with_file_name("curve.csv"));
    assert!(curve.iter().any(|row| row["master_low"].parse::<f64>().unwrap() > 0.0));

    let store = folder.path().join("cluster");
    let mut cluster = Command::new("../../scripts/local-cluster");
    run(cluster.arg("battery.toml").env("BRINK_BINARY", BINARY).env("BRINK_STORE", &store));
    let hashes_and_rewards = |rows: &[Row]| {
        Vec::from_iter(
            rows.iter().map(|row| ["weights_sha256", "reward"].map(|name| row[name].clone())),
        )
    };
    assert_eq!(
        hashes_and_rewards(&read_csv(&store.join("battery/results.csv"))),
        hashes_and_rewards(&rows)
    );
}

#[test]
fn the_new_environment_is_learned_to_its_known_optimum() {
    let folder = tempfile::tempdir().unwrap();
    let rows = train("aloha.toml", folder.path());
    // Sending above a gain of t earns 4·t³·(1 − t²)/2 a slot, which is most at t² = 0.6.
    assert!((mean(&rows, "mappo", "reward") / (20.0 * 0.3718) - 1.0).abs() < 0.03, "{rows:?}");
    // At random, 4·¼·¾³ of the slots carry a packet, worth ½.
    assert!((mean(&rows, "one-in-n", "reward") / (20.0 * 0.2109) - 1.0).abs() < 0.03, "{rows:?}");
}
