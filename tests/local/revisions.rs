//! Edits that combine with failures, other edits, upgrades or a `train` that is still running.

use std::path::Path;

use crate::folder::{Folder, number};
use crate::process::wait_until;
use crate::samples::copy_samples;

const SETTING: &str = "seeds = [1]\n[scenario]\ndevices = 3\nslots = 6\n\
    [evaluation]\nepisodes = 3\nperiodic_episodes = 2\n";

fn method(algorithm: &str, keys: &str) -> String {
    format!(
        "[[method]]\nalgorithm = '{algorithm}'\nepisodes = 8\nepisodes_per_update = 2\n\
         actor_hidden = [8]\ncritic_hidden = [8]\n{keys}\n"
    )
}

fn trained(experiment: &str) -> Folder {
    let folder = Folder::with(experiment);
    folder.ok("train x.toml");
    folder
}

fn column(folder: &Folder, table: &str, name: &str) -> Vec<String> {
    folder.csv(format!("out/x/{table}.csv")).iter().map(|row| row[name].clone()).collect()
}

/// Returns the path of a file beside the first run's policy.
fn beside_policy(folder: &Folder, name: &str) -> std::path::PathBuf {
    folder.path(Path::new("out/x").join(&folder.results()[0]["policy"]).with_file_name(name))
}

#[test]
fn unlisted_failures_still_count_after_another_evaluation_or_budget() {
    let text = format!("{SETTING}{}", method("mappo", "actor_learning_rate = 3.2"));
    let folder = Folder::with(&text.replace("episodes = 8", "episodes = 20"));
    assert_eq!(folder.run("train x.toml --set seeds=[1,2,3,4,5,6]").code, 1);
    let survivors = column(&folder, "results", "seed");
    let failed = 6 - survivors.len();
    assert!((1..6).contains(&failed), "some seeds must diverge, and not all");
    let seeds = format!("--set seeds=[{}]", survivors.join(","));
    for edit in ["evaluation.episodes=5", "method.episodes=22"] {
        let closing = folder.run(&format!("train x.toml {seeds} --set {edit}")).stdout;
        let rows = folder.results();
        let counted = 6 - rows.len();
        assert!(counted >= failed && closing.contains(&format!("({counted} failed)")), "{closing}");
        assert!(rows.iter().all(|row| number(row, "failed_seeds") == counted as f64));
        assert!(folder.read("out/x/report.html").contains(&format!("{counted} of 6 seeds")));
    }
}

#[test]
fn keep_gives_the_folders_value_to_a_method_that_is_still_waiting() {
    let text = format!("{SETTING}{}{}", method("mappo", ""), method("ippo", ""));
    let folder = Folder::with(&text);
    folder.ok("train x.toml --shard 0/2");
    folder.write("x.toml", text.replace("devices = 3\n", ""));
    let log = folder.ok("train x.toml --keep").stderr;
    assert_eq!(log.matches("keeps `scenario.devices` = 3").count(), 2, "{log}");
    assert!(folder.outcome() == trained(&text).outcome());
}

#[test]
fn keep_holds_a_budget_and_an_evaluation_that_the_file_no_longer_sets() {
    let text = format!("{SETTING}{}", method("mr-mappo-plus", ""));
    let folder = trained(&text);
    let before = folder.results();
    folder.write("x.toml", text.replace("\nepisodes = 8", "").replace("\nepisodes = 3", ""));
    folder.refuses("train x.toml", "pass --keep");
    folder.ok("train x.toml --keep");
    assert_eq!(folder.results(), before);
}

#[test]
fn an_optional_key_is_a_changed_setting_whatever_happens_to_the_sweep() {
    let file = |keys: &str, values: &str| {
        format!("{SETTING}{}[[sweep]]\nmethod.gamma = {values}", method("mappo", keys))
    };
    let init_from = "init_from = 'start.safetensors'";
    let folder = trained(&file("", "[0.9]"));
    let policy = beside_policy(&folder, "policy.safetensors");
    std::fs::copy(policy, folder.path("start.safetensors")).unwrap();
    folder.write("tuned.toml", file(init_from, "[0.9]"));
    folder.ok("train tuned.toml --set name=x --out tuned");
    for values in ["[0.8, 0.9]", "[0.8]"] {
        folder.write("x.toml", file(init_from, values));
        folder.refuses("train x.toml", "`method.init_from` = unset");
        folder.write("x.toml", file("", values));
        folder.refuses("train x.toml --out tuned", "`method.init_from` = \"policy-");
    }
}

#[test]
fn a_key_that_only_some_of_a_methods_rows_set_gets_a_column() {
    let text = format!("{SETTING}{}", method("mappo", ""));
    let folder = trained(&text.replace("[1]", "[1, 2]"));
    folder.write("x.toml", format!("{text}select_by = 'highest reward'"));
    let closing = folder.json("train x.toml");
    assert_eq!(closing["summary"][0]["point"]["method.select_by"], "highest reward", "{closing}");
}

#[test]
fn the_report_shows_unswept_keys_in_which_rows_differ() {
    let folder = trained(&format!(
        "{SETTING}[[method]]\nalgorithm = 'master'\n[[method]]\nalgorithm = 'random'\n\
         scenario.slots = 4\n[[sweep]]\nname = 'line'\nscenario.devices = [3, 4]\n\
         [[sweep]]\nname = 'dots'\nscenario.receiver = ['sic', 'co-channel']"
    ));
    for table in [
        "tables/summary",
        "tables/line",
        "tables/dots",
        "figures/cost",
        "figures/delay-s-by-part",
        "figures/line-cost",
        "figures/dots-cost",
    ] {
        for row in folder.csv(format!("out/x/{table}.csv")) {
            let slots = if row["method"] == "random" { "4" } else { "6" };
            assert_eq!(row["scenario.slots"], slots, "{table}");
        }
    }
    for figure in ["cost", "delay-s-by-part", "line-cost", "dots-cost"] {
        let svg = folder.read(format!("out/x/figures/{figure}.svg"));
        assert!(svg.contains("random (slots = 4)"), "{figure}");
    }
}

#[test]
fn the_closing_table_names_design_keys_that_differ() {
    let text =
        format!("{SETTING}[[method]]\nalgorithm = 'master'\n[[method]]\nalgorithm = 'random'\n");
    assert!(!Folder::with(&text).ok("train x.toml").stdout.contains("also differ"));
    let folder = Folder::with(&format!("{text}scenario.receiver = 'co-channel'"));
    assert!(folder.ok("train x.toml").stdout.contains("also differ in receiver;"));
}

#[test]
fn stored_runs_with_an_inert_setting_can_be_extended_and_repeated() {
    let text = format!("{SETTING}{}", method("mappo", "gae_lambda = 0.5"));
    let folder = Folder::with(&text);
    folder.ok("train x.toml --set method.gamma=0");
    folder.write("x.toml", format!("{text}gamma = 0"));
    for edit in ["evaluation.episodes=4", "method.episodes=12"] {
        assert!(folder.ok(&format!("train x.toml --set {edit}")).stderr.contains("has no effect"));
    }
    folder.refuses("train x.toml --set method.gae_lambda=0.6", "has no effect");

    let repeat = format!("train {} --out again", beside_policy(&folder, "config.toml").display());
    folder.refuses(&format!("{repeat} --set method.gae_lambda=0.6"), "has no effect");
    assert!(folder.ok(&repeat).stderr.contains("has no effect"));
    assert_eq!(folder.csv("again/results.csv")[0]["run"], folder.results()[0]["run"]);
}

#[test]
fn a_running_train_skips_runs_that_are_removed_or_unlisted_meanwhile() {
    let long = method("ippo", "").replace("episodes = 8", "episodes = 20000");
    let folder = Folder::with(&format!("{SETTING}{long}"));
    let mut first = folder.start("train x.toml --threads 1 --set seeds=[1,2,3]");
    wait_until("the first run to start", || !folder.files("000001.claim").is_empty());
    first.signal("STOP");
    folder.ok("remove out/x --yes --where seed=2");
    let mut second = folder.start("train x.toml --threads 1");
    second.await_log("another process is training");
    first.signal("CONT");
    assert_eq!([first.exit_code(), second.exit_code()], [0, 0]);
    let log = first.log();
    assert!(log.matches("skipped").count() == 2 && !log.contains("unfinished"), "{log}");
    assert_eq!(folder.files("000001.claim").len(), 1);
}

#[test]
fn a_rename_is_followed_along_with_other_edits() {
    let file = |name: &str, devices: &str| {
        let method = method("mappo", &format!("name = '{name}'"));
        format!("{SETTING}{method}[[sweep]]\nscenario.devices = {devices}")
    };
    let folder = trained(&file("first", "[3, 4]"));
    folder.write("x.toml", file("second", "[3, 4]"));
    folder.ok("train x.toml --set method.episodes=12");
    assert_eq!(column(&folder, "results", "method"), ["second"; 2]);
    folder.write("x.toml", file("third", "[3]"));
    folder.ok("train x.toml --set method.episodes=12");
    assert_eq!(column(&folder, "results", "method"), ["third"; 2]);

    // A smaller budget is refused under the same name, so another name keeps both.
    folder.write("x.toml", file("short", "[3]"));
    folder.ok("train x.toml --set method.episodes=4");
    assert_eq!(column(&folder, "results", "method"), ["short", "third", "third"]);
}

#[test]
fn a_best_policy_that_is_no_longer_known_is_left_out_and_named() {
    let text = format!("{SETTING}{}", method("mappo", "actor_learning_rate = 0.05"))
        .replace("episodes = 8", "episodes = 40");
    let best =
        |folder: &Folder| std::fs::read(beside_policy(folder, "policy-best.safetensors")).ok();
    let last =
        |folder: &Folder| std::fs::read(beside_policy(folder, "policy-last.safetensors")).ok();
    for seed in 1..=4 {
        let train = format!("train x.toml --set seeds=[{seed}]");
        let folder = Folder::with(&text);
        folder.ok(&train);
        let log = folder.ok(&format!("{train} --set evaluation.periodic_episodes=9")).stderr;
        assert!(best(&folder).is_none() || best(&folder) == last(&folder), "seed {seed}");
        assert_eq!(log.contains("no policy-best.safetensors"), best(&folder).is_none(), "{log}");
    }
    let folder = trained(&text.replace("periodic_episodes = 2", "periodic_episodes = 0"));
    let log = folder.ok("train x.toml --set evaluation.periodic_episodes=2").stderr;
    assert!(log.contains("no policy-best.safetensors") && best(&folder).is_none(), "{log}");
}

#[test]
fn a_releases_run_that_is_taken_over_says_if_its_best_policy_is_gone() {
    let folder = Folder::with("");
    copy_samples(&folder.path(""));
    let log = folder.ok("train noma.toml --out noma --keep --set evaluation.episodes=5").stderr;
    let mut rows = folder.csv("noma/results.csv");
    rows.retain(|row| !row["policy"].is_empty());
    for row in rows {
        let policy = folder.path("noma").join(&row["policy"]);
        let notice = format!("\n{} seed {}: it gets no policy-best", row["method"], row["seed"]);
        assert_ne!(
            policy.with_file_name("policy-best.safetensors").exists(),
            log.contains(&notice)
        );
    }
    assert!(log.contains("no policy-best.safetensors"), "{log}");
}

#[test]
fn a_truncated_policy_or_evaluation_is_named_and_made_again() {
    let folder = trained(&format!("{SETTING}{}", method("mappo", "")));
    for name in ["policy.safetensors", "policy-best.safetensors", "evaluation.csv"] {
        let bytes = std::fs::read(beside_policy(&folder, name)).unwrap();
        folder.write(beside_policy(&folder, name), &bytes[..bytes.len() / 2]);
        assert_eq!(folder.runs()[0]["state"], "damaged", "{name}");
        let log = folder.ok("resume out/x").stderr;
        assert!(log.contains(&format!("{name} is damaged")), "{log}");
        assert!(log.contains("evaluating again") && !log.contains("resuming"), "{log}");
        assert!(std::fs::read(beside_policy(&folder, name)).unwrap() == bytes);
    }
}

#[test]
fn removing_a_middle_budget_brings_no_older_row_back() {
    let folder = trained(&format!("{SETTING}{}", method("mappo", "")));
    folder.ok("train x.toml --set method.episodes=12");
    folder.ok("train x.toml --set method.episodes=16");
    let before = folder.results();
    folder.ok("remove out/x --yes --where episodes=12");
    assert_eq!(folder.results(), before);
}

#[test]
fn an_emptied_folder_says_how_to_fill_it() {
    let folder = trained(&format!("{SETTING}[[method]]\nalgorithm = 'random'"));
    folder.ok("remove out/x --yes");
    for command in ["status out/x", "resume out/x"] {
        let ran = folder.ok(command);
        assert_eq!(ran.stdout, "out/x holds no run. To add some: brink train FILE --out out/x\n");
        assert_eq!(ran.stderr, "");
    }
}
