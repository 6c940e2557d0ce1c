//! The example's binary, driven as its author would.
#![cfg(test)]

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

const BINARY: &str = env!("CARGO_BIN_EXE_brink-variants");
const UPLINK_ALGORITHMS: [&str; 4] = ["reinforce", "mappo", "ippo", "matd3"];

type Row = HashMap<String, String>;

/// Returns all that a command prints, which must succeed.
fn run(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert!(output.status.success(), "{text}");
    text
}

fn read_csv(path: &Path) -> Vec<Row> {
    csv::Reader::from_path(path).unwrap().deserialize().map(Result::unwrap).collect()
}

fn train_command(file: impl AsRef<Path>, out: &Path) -> Command {
    let mut command = Command::new(BINARY);
    command.arg("train").arg(file.as_ref()).arg("--out").arg(out);
    command
}

fn results(out: &Path) -> Vec<Row> {
    read_csv(&out.join("results.csv"))
}

fn train(file: impl AsRef<Path>, out: &Path) -> Vec<Row> {
    run(&mut train_command(file, out));
    results(out)
}

/// Runs the experiment `NAME.toml` on Redis, a learner and two actors.
fn train_on_cluster(name: &str, store: &Path) -> Vec<Row> {
    let mut cluster = Command::new("../../scripts/local-cluster");
    run(cluster.arg(format!("{name}.toml")).env("BRINK_BINARY", BINARY).env("BRINK_STORE", store));
    results(&store.join(name))
}

fn hashes_and_rewards(rows: &[Row]) -> Vec<[&str; 2]> {
    rows.iter().map(|row| ["weights_sha256", "reward"].map(|name| &*row[name])).collect()
}

/// Writes a copy of `uplink.toml` that has only this algorithm's method.
fn uplink_with_only(algorithm: &str, folder: &Path) -> PathBuf {
    let mut tables = include_str!("../uplink.toml").split("[[method]]");
    let head = tables.next().unwrap();
    let method = tables.find(|table| table.contains(&format!("{algorithm:?}"))).unwrap();
    let file = folder.join("uplink.toml");
    std::fs::write(&file, format!("{head}[[method]]{method}")).unwrap();
    file
}

fn has_checkpoint(folder: &Path) -> bool {
    std::fs::read_dir(folder).into_iter().flatten().flatten().any(|entry| {
        let name = entry.file_name().into_string().unwrap();
        let is_checkpoint = name.starts_with("checkpoint-") && name.ends_with(".safetensors");
        is_checkpoint || has_checkpoint(&entry.path())
    })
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

    let cluster_rows = train_on_cluster("battery", &folder.path().join("cluster"));
    assert_eq!(hashes_and_rewards(&cluster_rows), hashes_and_rewards(&rows));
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

#[test]
fn every_algorithm_learns_in_both_groups_within_the_masks_and_a_cluster_gives_the_same_bits() {
    let folder = tempfile::tempdir().unwrap();
    let out = folder.path().join("local");
    let rows = train("uplink.toml", &out);
    // In a slot, an untrained antenna loses ⅔ and a trained one nothing. An untrained radio earns
    // nothing, and one that takes the better free channel earns ⅓. So an episode's mean reward goes
    // from −2.2 to 2.2, and either group alone could raise it only to 0.
    for algorithm in UPLINK_ALGORITHMS {
        assert!(mean(&rows, algorithm, "reward") > 1.5, "{algorithm}: {rows:?}");
    }
    // The curve covers the training episodes, in which a busy channel is as tempting as any other.
    for row in &rows {
        let curve = read_csv(&out.join(&row["policy"]).with_file_name("curve.csv"));
        assert!(!curve.is_empty());
        for point in curve.iter().chain([row]) {
            assert_eq!(point["forbidden_choices"].parse(), Ok(0.0), "{}", row["method"]);
        }
    }
    let cluster_rows = train_on_cluster("uplink", &folder.path().join("cluster"));
    assert_eq!(hashes_and_rewards(&cluster_rows), hashes_and_rewards(&rows));
}

#[test]
fn the_new_algorithm_beats_its_untrained_policy_and_is_listed_and_reported() {
    let folder = tempfile::tempdir().unwrap();
    let file = uplink_with_only("reinforce", folder.path());
    let out = folder.path().join("trained");
    let rows = train(&file, &out);
    let untrained = folder.path().join("untrained");
    run(train_command(&file, &untrained).args(["--set", "method.actor_learning_rate=0"]));
    let untrained_reward = mean(&results(&untrained), "reinforce", "reward");
    assert!(mean(&rows, "reinforce", "reward") > untrained_reward + 2.0, "{untrained_reward}");

    let curve = read_csv(&out.join(&rows[0]["policy"]).with_file_name("curve.csv"));
    assert!(curve[0].contains_key("policy_loss") && curve[0].contains_key("entropy"));
    assert!(std::fs::read_to_string(out.join("report.html")).unwrap().contains("reinforce"));
    let keys = run(Command::new(BINARY).arg("keys"));
    assert!(keys.contains("| reinforce |"));
}

#[test]
fn a_larger_budget_carries_the_new_algorithm_on_to_the_weights_of_a_fresh_run() {
    let folder = tempfile::tempdir().unwrap();
    let file = uplink_with_only("reinforce", folder.path());
    let out = folder.path().join("extended");
    run(train_command(&file, &out).args(["--set", "method.episodes=320"]));
    let log = run(&mut train_command(&file, &out));
    assert!(log.contains("at update 20"), "{log}");
    let fresh_rows = train(&file, &folder.path().join("fresh"));
    assert_eq!(hashes_and_rewards(&results(&out)), hashes_and_rewards(&fresh_rows));
}

#[test]
fn an_interrupted_run_with_groups_resumes_to_the_same_weights() {
    for algorithm in UPLINK_ALGORITHMS {
        let folder = tempfile::tempdir().unwrap();
        let file = uplink_with_only(algorithm, folder.path());
        let out = folder.path().join("interrupted");
        let mut command = train_command(&file, &out);
        command.args(["--checkpoint-every", "0"]).stdout(Stdio::null()).stderr(Stdio::null());
        let mut process = command.spawn().unwrap();
        while !has_checkpoint(&out) {
            assert!(process.try_wait().unwrap().is_none(), "{algorithm} ended too soon");
            std::thread::sleep(Duration::from_millis(1));
        }
        run(Command::new("sh").args(["-c", &format!("kill -INT {}", process.id())]));
        assert_eq!(process.wait().unwrap().code(), Some(130), "{algorithm}");

        let log = run(Command::new(BINARY).arg("resume").arg(&out));
        assert!(log.contains("resuming at update"), "{log}");
        let fresh_rows = train(&file, &folder.path().join("fresh"));
        assert_eq!(hashes_and_rewards(&results(&out)), hashes_and_rewards(&fresh_rows));
    }
}

#[test]
fn a_policy_with_groups_is_played_whole_and_exported_by_group() {
    let folder = tempfile::tempdir().unwrap();
    let out = folder.path().join("out");
    run(train_command("uplink.toml", &out).args(["--set", "method.episodes=160"]));
    for row in results(&out) {
        let policy = out.join(&row["policy"]);
        let played =
            run(Command::new(BINARY).args(["simulate", "--json", "--policy"]).arg(&policy));
        assert!(played.contains(&row["reward"]), "{played} against {row:?}");

        let model = folder.path().join("actor.onnx");
        let export = || {
            let mut command = Command::new(BINARY);
            command.arg("export").arg(&policy).arg("--onnx").arg(&model);
            command
        };
        let refusal = export().output().unwrap();
        let message = String::from_utf8_lossy(&refusal.stderr);
        assert_eq!(refusal.status.code(), Some(2));
        assert!(message.contains(r#"["antenna", "radio"]"#), "{message}");
        let models = ["antenna", "radio"].map(|group| {
            run(export().args(["--group", group]));
            std::fs::read(&model).unwrap()
        });
        assert_ne!(models[0], models[1]);
    }
}
