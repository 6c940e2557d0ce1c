//! The life of a run: made longer, evaluated again, selected from, fine-tuned and removed.

use std::path::Path;

use crate::folder::{CsvRow, Folder, SMALL, number, uninterrupted_outcome};
use crate::process::wait_until;

const NETWORKS: &str = "actor_hidden = [8]\ncritic_hidden = [8]\n";

fn experiment(method: &str, evaluation: &str) -> String {
    format!(
        "seeds = [1]\n[scenario]\ndevices = 4\nslots = 8\n[evaluation]\nepisodes = 5\n\
         periodic_episodes = 3\n{evaluation}\n[[method]]\n{NETWORKS}{method}\n"
    )
}

/// Trains the experiment in a new folder.
fn fresh(text: &str, flags: &str) -> Folder {
    let folder = Folder::with(text);
    folder.ok(&format!("train x.toml {flags}"));
    folder
}

fn without_periodic_curve(mut outcome: Vec<CsvRow>) -> Vec<CsvRow> {
    outcome.iter_mut().for_each(|row| drop(row.remove("periodic.csv")));
    outcome
}

/// Returns the path of a file beside the first run's policy.
fn beside_policy(folder: &Folder, name: &str) -> String {
    let policy = Path::new("out/x").join(&folder.results()[0]["policy"]);
    policy.with_file_name(name).display().to_string()
}

#[test]
fn a_larger_budget_costs_only_the_added_updates_and_gives_a_fresh_runs_bits() {
    let steady =
        "warmup_share = 0\nexploration_share = 0\nreplay_episodes = 9\nsteps_per_update = 2";
    for (method, resumed_at) in [
        ("algorithm = 'mr-mappo'\nguidance_episodes = 30".to_string(), 20),
        ("algorithm = 'ippo'\npolicy_lag = 2\nepisodes_per_update = 2".to_string(), 10),
        // The shorter run's last update had two episodes, so it is made again.
        ("algorithm = 'mappo'\nepisodes_per_update = 6\nselect = 'best'".to_string(), 3),
        (format!("algorithm = 'matd3'\n{steady}"), 20),
        (format!("algorithm = 'maddpg'\nepisodes_per_update = 3\n{steady}"), 6),
    ] {
        let text = experiment(&method, "every_episodes = 7");
        let folder = fresh(&text, "--set method.episodes=20");
        let log = folder.ok("train x.toml --set method.episodes=47").stderr;
        assert!(log.contains(&format!("resuming at update {resumed_at}\n")), "{method}: {log}");
        let expected = fresh(&text, "--set method.episodes=47");
        assert!(folder.outcome() == expected.outcome(), "{method}");
        let best = |folder: &Folder| {
            std::fs::read(folder.path(beside_policy(folder, "policy-best.safetensors"))).unwrap()
        };
        assert!(best(&folder) == best(&expected), "{method}");

        assert_eq!(
            folder.ok("train x.toml --set method.episodes=20").stderr,
            "",
            "nothing was lost"
        );
        assert!(folder.outcome() == fresh(&text, "--set method.episodes=20").outcome());
    }
}

#[test]
fn evaluations_that_follow_the_budget_change_no_row() {
    let text = experiment("algorithm = 'mappo'\nepochs = 1\nminibatches = 1", "");
    let folder = fresh(&text, "--set method.episodes=3000");
    // The curve's rows become means of two updates, and every evaluation that is due took place.
    assert!(folder.ok("train x.toml --set method.episodes=6000").stderr.contains("at update 3000"));
    assert!(folder.outcome() == fresh(&text, "--set method.episodes=6000").outcome());
    assert!(folder.ok("train x.toml --set method.episodes=6500").stderr.contains("at update 6000"));
    let expected = fresh(&text, "--set method.episodes=6500");
    assert!(without_periodic_curve(folder.outcome()) == without_periodic_curve(expected.outcome()));

    let best = "--set method.episodes=6500 --set method.select=best";
    assert!(folder.ok(&format!("train x.toml {best}")).stderr.contains("training from the start"));
    assert!(folder.outcome() == fresh(&text, best).outcome());
}

#[test]
fn other_evaluation_keys_evaluate_again_without_training() {
    for algorithm in ["mr-mappo-plus", "matd3"] {
        let text = experiment(&format!("algorithm = '{algorithm}'\nepisodes = 48"), "")
            + "[[method]]\nalgorithm = 'random'";
        let folder = fresh(&text, "");
        let trained_s = folder.results()[0]["train_s"].clone();
        for key in ["episodes=9", "periodic_episodes=5", "every_episodes=13", "periodic_episodes=0"]
        {
            let flag = format!("--set evaluation.{key}");
            assert!(folder.ok(&format!("train x.toml {flag}")).stderr.contains("evaluating again"));
            assert_eq!(folder.results()[0]["train_s"], trained_s);
            let expected = without_periodic_curve(fresh(&text, &flag).outcome());
            assert!(without_periodic_curve(folder.outcome()) == expected, "{algorithm} {key}");
        }
    }
}

#[test]
fn the_best_and_the_last_policy_are_both_stored_and_select_picks_one() {
    let text = experiment("algorithm = 'mappo'\nepisodes = 60\nactor_learning_rate = 0.05", "");
    let folder = fresh(&text, "");
    let periodic = folder.csv(beside_policy(&folder, "periodic.csv"));
    let extreme = |metric, pick: fn(f64, f64) -> f64| {
        periodic.iter().map(|row| number(row, metric)).reduce(pick).unwrap()
    };
    let last = folder.results().remove(0);
    assert_eq!(last["validation_cost"], periodic[10]["cost"]);
    assert!(extreme("cost", f64::min) < number(&last, "validation_cost"), "the last is the best");
    let cost_of = |name| {
        folder.json(&format!("simulate --policy {}", beside_policy(&folder, name)))["cost"].as_f64()
    };
    let costs = ["policy-last.safetensors", "policy-best.safetensors"].map(cost_of);

    assert!(folder.ok("train x.toml --set method.select=best").stderr.contains("evaluating again"));
    assert!(folder.outcome() == fresh(&text, "--set method.select=best").outcome());
    let best = folder.results().remove(0);
    assert_eq!(number(&best, "validation_cost"), extreme("cost", f64::min));
    assert_eq!(costs, [&last, &best].map(|row| Some(number(row, "cost"))));
    assert_eq!(["policy-last.safetensors", "policy.safetensors"].map(cost_of), costs);

    let worst = fresh(&format!("{text}select = 'best'\nselect_by = 'Highest  cost'"), "");
    assert_eq!(number(&worst.results()[0], "validation_cost"), extreme("cost", f64::max));
    folder.refuses("train x.toml --set method.select_by=cost", "must be \"lowest METRIC\"");
    folder.refuses(
        "train x.toml --set method.select=best --set evaluation.periodic_episodes=0",
        "cannot be \"best\"",
    );
}

#[test]
fn a_policy_is_fine_tuned_in_another_setting_and_kept_in_the_folder() {
    let source =
        fresh(&experiment("algorithm = 'mappo'\nepisodes = 300\nactivation = 'relu'", ""), "");
    let policy = source.path(beside_policy(&source, "policy.safetensors"));
    let folder = Folder::with(
        "seeds = [1]\n[scenario]\ndevices = 6\nslots = 8\n[evaluation]\nepisodes = 5\n\
         [[method]]\nalgorithm = 'mappo'\nepisodes = 10\ninit_from = 'start.safetensors'\n\
         [[method]]\nalgorithm = 'matd3'\nepisodes = 10\ninit_from = 'copy.safetensors'\nactor = 'per-agent'",
    );
    for name in ["start.safetensors", "copy.safetensors"] {
        std::fs::copy(&policy, folder.path(name)).unwrap();
    }
    for (setting, reason) in [
        ("method.actor_hidden=[9]", "its `actor_hidden` is [8]"),
        ("scenario.observation=full", "does not fit: it observes 6 numbers"),
        ("method.init_from=x.toml", "x.toml is damaged"),
        ("method.init_from=nowhere", "nowhere cannot be read"),
    ] {
        folder.refuses(&format!("train x.toml --set {setting}"), reason);
    }
    folder.ok("train x.toml --shard 0/2");
    assert_eq!(folder.path("out/x/policies").read_dir().unwrap().count(), 1);
    ["start.safetensors", "copy.safetensors"]
        .iter()
        .for_each(|name| std::fs::remove_file(folder.path(name)).unwrap());
    folder.ok("resume out/x");

    // Before its first update, each run plays as the source does.
    let flags = "--set scenario.devices=6 --episodes 5";
    let expected = folder.json(&format!("simulate --policy {} {flags}", policy.display()))["cost"]
        .as_f64()
        .unwrap();
    for row in folder.results() {
        let config = Path::new("out/x").join(&row["policy"]).with_file_name("config.toml");
        let config = config.display();
        assert_eq!(folder.json(&format!("train {config} --dry-run"))["runs"][0]["run"], row["run"]);
        assert_ne!(number(&row, "cost"), expected);
        let out = &row["method"];
        folder.ok(&format!("train {config} --out {out} --set method.actor_learning_rate=0"));
        let frozen = number(&folder.csv(format!("{out}/results.csv"))[0], "cost");
        assert!((frozen / expected - 1.0).abs() < 1e-5, "{frozen} against {expected}");
    }
}

#[test]
fn an_unfinished_run_that_leaves_the_file_waits_until_it_returns() {
    let long = SMALL.replace("episodes = 40", "episodes = 4000");
    let folder = Folder::with(&long);
    let mut process = folder.start("train x.toml --checkpoint-every 0");
    wait_until("a checkpoint", || !folder.files("checkpoint-").is_empty());
    folder.refuses_after_a_listing("remove out/x --yes", "mr-mappo seed 1 is being trained");
    process.kill();

    folder.write("x.toml", "seeds = [1]\n[[method]]\nalgorithm = 'random'");
    assert!(!folder.ok("train x.toml").stdout.contains("unfinished"));
    assert_eq!(folder.ok("resume out/x").stderr, "");
    assert_eq!(folder.json("status out/x")["set_aside"], 1);
    folder.write("x.toml", &long);
    assert!(folder.ok("train x.toml").stderr.contains("resuming at update"));
    assert_eq!(
        folder.results()[0]["weights_sha256"],
        uninterrupted_outcome(&long)[0]["weights_sha256"]
    );
}

#[test]
fn remove_lists_the_runs_and_deletes_them_with_consent() {
    let twins =
        "[[method]]\nalgorithm = 'random'\n[[method]]\nname = 'twin'\nalgorithm = 'random'\n";
    let folder = fresh(
        &format!("{SMALL}{twins}[[sweep]]\nscenario.edge_cpu_ghz = [5, 7.5]"),
        "--set seeds=[1,2]",
    );
    let before = folder.contents();
    let listing = folder.refuses_after_a_listing("remove out/x --where seed=2", "pass --yes");
    assert!(listing.contains("6 runs, 6 finished"), "{listing}");
    folder.refuses("remove out/x --yes --method randon", "did you mean `random`?");
    folder.refuses("remove out/x --yes --where devics=8", "did you mean `devices`?");
    folder.refuses("remove out/x --yes --where devices=9", "no run in out/x matches");
    assert!(folder.contents() == before);

    let run_folders = || folder.path("out/x/runs").read_dir().unwrap().count();
    folder.ok("remove out/x --yes --method twin");
    assert_eq!(folder.results().len(), 8);
    assert_eq!(run_folders(), 8, "`random` shares its runs");
    folder.ok("remove out/x --yes --method mr-mappo --where edge_cpu_ghz=5.0 --where episodes=40");
    assert_eq!([folder.results().len(), folder.runs().len(), run_folders()], [6; 3]);
    assert!(!folder.read("out/x/report.html").contains("twin"));
    assert_eq!(folder.ok("resume out/x").stderr, "");

    folder.ok("remove out/x --yes");
    assert_eq!((folder.results().len(), run_folders()), (0, 0));
    assert!(!folder.path("out/x/report.html").exists());
    folder.ok("train x.toml --set method.clip=0.3");
    assert_eq!(folder.results().len(), 6);
}

#[test]
fn a_recurrent_policy_starts_only_methods_that_can_have_memory() {
    let source = fresh(&experiment("algorithm = 'mappo'\nepisodes = 4\nmemory = 'gru'", ""), "");
    let policy = source.path(beside_policy(&source, "policy.safetensors"));
    let folder = Folder::with(&format!(
        "seeds = [1]\n[scenario]\ndevices = 3\n[evaluation]\nepisodes = 2\n\
         [[method]]\nalgorithm = 'happo'\nepisodes = 2\ninit_from = {policy:?}"
    ));
    folder.refuses("train x.toml --set method.memory=none", "it has another `memory`");
    folder.ok("train x.toml");
    folder.write("y.toml", folder.read("x.toml").replace("happo", "masac"));
    folder.refuses("train y.toml", "memory, which masac cannot train");
}
