//! What a release stored opens whole, and carries on as the release would have, but for rounding.

use brink_experiment::PolicyFile;

use crate::folder::{Folder, number};
use crate::samples::{SAMPLES, assert_results_of_the_release, copy_samples};

fn samples() -> Folder {
    let folder = Folder::with("");
    copy_samples(&folder.path(""));
    folder
}

#[test]
fn a_releases_runs_are_listed_reported_played_and_exported() {
    let folder = samples();
    for sample in SAMPLES.into_iter().chain(["python"]) {
        let finished = folder.csv(format!("{sample}/results.csv"));
        let counts = &folder.json(&format!("status {sample}"))["counts"];
        assert_eq!(counts["finished"], finished.len(), "{sample}");
        assert!(
            counts["interrupted"].as_u64() > Some(0) && counts["damaged"].is_null(),
            "{counts}"
        );
        let warnings = folder.ok(&format!("report {sample}")).stderr;
        assert!(!warnings.contains("Mixed") && !warnings.contains("Damaged"), "{warnings}");
        let summary = folder.read(format!("{sample}/tables/summary.csv"));
        assert!(finished.iter().all(|row| summary.contains(&row["method"])));

        for row in finished.iter().filter(|row| !row["policy"].is_empty()) {
            let policy = format!("{sample}/{}", row["policy"]);
            folder.ok(&format!("export {policy} --onnx actor.onnx"));
            if sample != "python" {
                let played = folder.json(&format!("simulate --policy {policy}"));
                assert_eq!(played["reward"].as_f64(), Some(number(row, "reward")));
            }
        }
    }
}

/// Asserts that two folders have the same runs, with weights that differ by rounding at most. A
/// checkpoint that had lost anything, such as Adam's moments, would leave far larger differences.
#[track_caller]
fn assert_same_runs(folder: &Folder, name: &str, other_name: &str) {
    let rows = |name: &str| {
        let mut rows = folder.csv(format!("{name}/results.csv"));
        rows.retain(|row| row["method"] != "threshold");
        rows
    };
    let weights = |name: &str, policy: &str| -> Vec<f32> {
        let file = PolicyFile::read(&folder.path(format!("{name}/{policy}"))).unwrap();
        let bytes = file.policy.parameter_bytes();
        bytes.as_chunks().0.iter().copied().map(f32::from_le_bytes).collect()
    };
    assert_eq!(rows(name).len(), rows(other_name).len());
    for (row, other) in rows(name).iter().zip(&rows(other_name)) {
        let run = &row["run"];
        assert_eq!(*run, other["run"]);
        let is_metric = |column: &&String| *column == "reward" || column.starts_with("validation_");
        for column in row.keys().filter(is_metric).filter(|&column| row[column] != other[column]) {
            let ratio = number(row, column) / number(other, column);
            assert!((ratio - 1.0).abs() < 1e-5, "{column} of {run} is off by {ratio}");
        }
        if !row["policy"].is_empty() {
            let pairs = weights(name, &row["policy"])
                .into_iter()
                .zip(weights(other_name, &other["policy"]));
            let error = pairs.map(|(own, other)| (own - other).abs()).fold(0.0, f32::max);
            assert!(error < 1e-5, "the weights of {run} are off by {error}");
        }
    }
}

/// Writes a sample's file again, with the changelog's keys for the release's `mr-mappo-plus`.
fn write_released_recipe(folder: &Folder, sample: &str) {
    let (_, rest) = include_str!("../../CHANGELOG.md").split_once("```toml\n").unwrap();
    let (recipe, _) = rest.split_once("```").unwrap();
    let is_unset =
        |line: &&str| !line.starts_with("episodes ") && !line.starts_with("episodes_per_update");
    let recipe = Vec::from_iter(recipe.lines().filter(is_unset)).join("\n");
    let file = folder.read(format!("{sample}.toml"));
    let file = file.replace("[[method]]\nalgorithm = \"mr-mappo-plus\"", &recipe);
    folder.write(format!("released-{sample}.toml"), file);
}

#[test]
fn only_the_methods_that_now_compute_otherwise_raise_a_question() {
    let folder = samples();
    folder.refuses("train noma.toml --out noma", "its default is");
    write_released_recipe(&folder, "noma");
    let refusal = folder.run("train released-noma.toml --out noma").stderr;
    let (methods, _) = refusal.split_once("; pass --rerun").unwrap();
    assert!(methods.ends_with("runs of maddpg, matd3, mr-mappo, mr-mappo-plus"), "{refusal}");
}

#[test]
fn a_releases_runs_are_kept_on_request_and_carry_on() {
    for command in ["resume SAMPLE", "train SAMPLE.toml --out SAMPLE"] {
        let folder = samples();
        for sample in SAMPLES {
            let command = command.replace("SAMPLE", sample);
            let log = folder.ok(&format!("{command} --keep")).stderr;
            assert!(log.contains("seed 2: resuming at update") && !log.contains("seed 1"), "{log}");
            assert!(!log.contains("damaged"), "{log}");
            let report = folder.ok(&format!("report {sample}")).stderr;
            assert!(report.contains("Mixed"), "two builds have trained its second seed: {report}");
            assert_results_of_the_release(sample, &folder.path(format!("{sample}/results.csv")));
        }
        let scored =
            folder.csv("noma/results.csv").into_iter().filter(|row| row["method"] == "threshold");
        assert_eq!(scored.count(), 2);
    }
}

#[test]
fn a_releases_folder_grows_as_a_new_one_does() {
    let folder = samples();
    for sample in SAMPLES {
        let mut edits =
            vec!["--set seeds=[1,2,3]", "--set evaluation.episodes=5", "--set method.select=best"];
        edits.extend(
            ["own-data", "cluster"].contains(&sample).then_some("--set method.episodes=36"),
        );
        for count in 1..=edits.len() {
            let flags = edits[..count].join(" ");
            let log =
                folder.ok(&format!("train {sample}.toml --out {sample} --keep {flags}")).stderr;
            assert_eq!(log.contains("seed 1: evaluating again"), count == 2, "{flags}: {log}");
            assert_eq!(log.contains("seed 1: carrying on from"), count == 4, "{flags}: {log}");
            let fresh = format!("fresh-{sample}-{count}");
            write_released_recipe(&folder, sample);
            folder.ok(&format!("train released-{sample}.toml --out {fresh} {flags}"));
            assert_same_runs(&folder, sample, &fresh);
        }
    }
    // Selecting the best policy has trained the release's runs again from the start.
    assert!(!folder.ok("report own-data fresh-own-data-4").stderr.contains("Mixed"));
}

#[test]
fn a_releases_run_is_made_longer_and_fine_tuned() {
    let folder = samples();
    let weights =
        |name: &str| folder.csv(format!("{name}/results.csv"))[0]["weights_sha256"].clone();
    let log =
        folder.ok("train own-data.toml --out own-data --keep --set method.episodes=36").stderr;
    assert!(log.contains("seed 1: resuming at update 12"), "{log}");
    folder.ok("train own-data.toml --out fresh --set method.episodes=36");
    assert_same_runs(&folder, "own-data", "fresh");

    let source = folder.csv("cluster/results.csv").remove(0);
    let frozen = format!(
        "--set method.init_from=cluster/{} --set method.actor_learning_rate=0",
        source["policy"]
    );
    folder.ok(&format!("train own-data.toml --out tuned {frozen}"));
    assert_eq!(weights("tuned"), source["weights_sha256"]);
}

#[test]
fn a_stored_runs_own_file_gives_its_id() {
    let folder = samples();
    for sample in SAMPLES {
        for row in folder
            .csv(format!("{sample}/results.csv"))
            .iter()
            .filter(|row| row["method"] != "threshold")
        {
            let config = format!("{sample}/runs/{}/attempt-1/config.toml", row["run"]);
            assert_eq!(
                folder.json(&format!("train {config} --dry-run"))["runs"][0]["run"],
                row["run"]
            );
        }
    }
}

#[test]
fn a_changed_digit_in_a_releases_result_is_found() {
    let folder = samples();
    let row = folder.csv("ucmec/results.csv").remove(0);
    let result = format!("ucmec/state/{}/000001.result.json", row["run"]);
    folder.write(&result, folder.read(&result).replace(&row["delay_ms"], "1.5"));
    assert_eq!(folder.json("status ucmec")["runs"][0]["state"], "damaged");
    assert!(
        folder.ok("resume ucmec --keep").stderr.contains("does not match the run's evaluation.csv")
    );
    assert_results_of_the_release("ucmec", &folder.path("ucmec/results.csv"));
}
