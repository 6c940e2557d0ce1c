//! An experiment grows by new runs only, and never reuses the runs of another build unasked.

use crate::folder::{Folder, SMALL, uninterrupted_outcome};
use crate::records::attribute_to_another_build;

#[test]
fn added_seeds_methods_and_sweep_values_train_only_the_new_runs() {
    let folder = Folder::with(SMALL);
    assert_eq!(folder.json("train x.toml --dry-run")["runs"][0]["method"], "mr-mappo");
    assert!(!folder.path("out").exists());
    folder.ok("train x.toml");
    let first = folder.results().remove(0);

    let twins =
        "[[method]]\nalgorithm = 'random'\n[[method]]\nname = 'twin'\nalgorithm = 'random'\n";
    let grown =
        format!("{}{twins}[[sweep]]\n'scenario.devices' = [4, 8]", SMALL.replace("[1]", "[1, 2]"));
    folder.write("x.toml", &grown);
    assert_eq!(folder.ok("train x.toml").stderr.lines().count(), 7, "8 distinct runs, 1 done");
    let results = folder.results();
    assert_eq!(results.len(), 12);
    assert_eq!(
        (&results[2]["scenario.devices"][..], &results[2]["policy"]),
        ("8", &first["policy"])
    );
    assert!(folder.runs().iter().all(|run| run["attempts"] == 1));
    assert!(folder.outcome() == uninterrupted_outcome(&grown));

    folder.write("x.toml", SMALL);
    assert_eq!(folder.ok("train x.toml").stderr, "");
    assert_eq!(folder.results().len(), 12, "finished runs are never dropped");
}

#[test]
fn a_changed_setting_or_another_experiment_is_refused_and_nothing_written() {
    let folder = Folder::with(SMALL);
    folder.ok("train x.toml");
    let before = folder.contents();
    folder.refuses("train x.toml --set method.clip=0.3", "`method.clip` = 0.2, and now it is 0.3");
    folder.refuses("train x.toml --set scenario.slots=9 --set seeds=[5]", "`scenario.slots` = 20");
    folder.refuses("train x.toml --set name=y --out out/x", "holds the experiment `x`, not `y`");
    assert!(folder.contents() == before);

    folder.write("results.csv", "mine");
    folder.refuses("train x.toml --out .", "results.csv that is not Brink's");
    assert_eq!(folder.read("results.csv"), "mine");
}

/// Returns a folder with two finished runs and an unfinished one, all of another fingerprint.
fn made_by_another_build() -> Folder {
    let folder = Folder::with(&format!(
        "{SMALL}[[method]]\nalgorithm = 'random'\n[[method]]\nalgorithm = 'mappo'\nepisodes = 5"
    ));
    folder.ok("train x.toml");
    let is_mappo = |path: &std::path::PathBuf| path.to_string_lossy().contains("/mappo-");
    std::fs::remove_file(folder.files("000001.result").into_iter().find(is_mappo).unwrap())
        .unwrap();
    attribute_to_another_build(&folder.path("out/x"));
    folder
}

#[test]
fn runs_of_another_build_are_never_reused_silently() {
    let folder = made_by_another_build();
    for command in ["train x.toml", "resume out/x"] {
        folder.refuses(command, "made 3 runs of mappo, mr-mappo, random; pass --rerun METHOD");
    }
    folder.refuses("train x.toml --rerun randon", "did you mean `random`?");

    let log = folder.ok("train x.toml --rerun mr-mappo --rerun mappo").stderr;
    assert!(log.contains("made 1 run of random; keeping") && !log.contains("resuming"), "{log}");
    assert_eq!(log.matches("seed 1: cost").count(), 2);
    folder.refuses("train x.toml", "made 1 run of random;");
    let before = folder.contents();
    folder.ok("train x.toml --keep");
    folder.ok("resume out/x");
    assert!(folder.contents() == before);
}

#[test]
fn runs_that_the_file_no_longer_lists_still_count() {
    let folder = made_by_another_build();
    folder.refuses("train x.toml --set seeds=[2]", "made 2 runs of mr-mappo, random");
    let log = folder.ok("train x.toml --set seeds=[2] --rerun random").stderr;
    assert!(log.contains("random seed 1: cost") && !log.contains("mappo seed 1"), "{log}");
    // The unfinished run counts again once it returns.
    folder.refuses("train x.toml", "made 2 runs of mappo, mr-mappo;");
}

#[test]
fn a_longer_run_does_not_take_over_another_builds_work_unasked() {
    let folder = Folder::with(SMALL);
    folder.ok("train x.toml");
    attribute_to_another_build(&folder.path("out/x"));
    folder.refuses("train x.toml --set method.episodes=50", "made 1 run of mr-mappo");
    let log = folder.ok("train x.toml --set method.episodes=50 --rerun mr-mappo").stderr;
    assert!(!log.contains("carrying on"), "{log}");
    assert!(
        folder.outcome() == uninterrupted_outcome(&SMALL.replace("episodes = 40", "episodes = 50"))
    );
}
