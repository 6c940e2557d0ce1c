//! What a release stored opens whole, and carries on to the bits that the release would have given.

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

#[test]
fn a_releases_runs_carry_on_with_no_question_asked() {
    for command in ["resume SAMPLE", "train SAMPLE.toml --out SAMPLE"] {
        let folder = samples();
        for sample in SAMPLES {
            let log = folder.ok(&command.replace("SAMPLE", sample)).stderr;
            assert!(log.contains("seed 2: resuming at update") && !log.contains("seed 1"), "{log}");
            assert!(!log.contains("damaged") && !log.contains("another build"), "{log}");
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
    let reproducible_rows = |name: &str| {
        let mut rows = folder.csv(format!("{name}/results.csv"));
        rows.retain(|row| row["method"] != "threshold");
        let kept = ["method", "seed", "reward", "weights_sha256", "run", "mixed"];
        rows.iter_mut().for_each(|row| {
            row.retain(|column, _| kept.contains(&&column[..]) || column.starts_with("validation_"))
        });
        rows
    };
    for sample in SAMPLES {
        let mut edits =
            vec!["--set seeds=[1,2,3]", "--set evaluation.episodes=5", "--set method.select=best"];
        edits.extend(
            ["own-data", "cluster"].contains(&sample).then_some("--set method.episodes=36"),
        );
        for count in 1..=edits.len() {
            let flags = edits[..count].join(" ");
            let log = folder.ok(&format!("train {sample}.toml --out {sample} {flags}")).stderr;
            assert_eq!(log.contains("seed 1: evaluating again"), count == 2, "{flags}: {log}");
            assert_eq!(log.contains("seed 1: carrying on from"), count == 4, "{flags}: {log}");
            let fresh = format!("fresh-{sample}-{count}");
            folder.ok(&format!("train {sample}.toml --out {fresh} {flags}"));
            assert_eq!(reproducible_rows(sample), reproducible_rows(&fresh), "{sample} {flags}");
        }
    }
    assert!(!folder.ok("report own-data fresh-own-data-4").stderr.contains("Mixed"));
}

#[test]
fn a_releases_run_is_made_longer_and_fine_tuned() {
    let folder = samples();
    let weights =
        |name: &str| folder.csv(format!("{name}/results.csv"))[0]["weights_sha256"].clone();
    let log = folder.ok("train own-data.toml --out own-data --set method.episodes=36").stderr;
    assert!(log.contains("seed 1: resuming at update 12"), "{log}");
    folder.ok("train own-data.toml --out fresh --set method.episodes=36");
    assert_eq!(weights("own-data"), weights("fresh"));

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
    assert!(folder.ok("resume ucmec").stderr.contains("does not match the run's evaluation.csv"));
    assert_results_of_the_release("ucmec", &folder.path("ucmec/results.csv"));
}
