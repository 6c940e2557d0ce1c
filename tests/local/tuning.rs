//! `brink tune`.

use std::collections::BTreeSet;

use crate::folder::{CsvRow, Folder};
use crate::process::wait_until;

const EXPERIMENT: &str = "seeds = [1, 1000000001]\n[scenario]\ndevices = 5\nslots = 8\n\
    [evaluation]\nepisodes = 10\nperiodic_episodes = 0\n\
    [[method]]\nalgorithm = 'mappo'\nepisodes = 64\nactor_hidden = [8]\n\
    [[method]]\nalgorithm = 'master'\n\
    [[method]]\nname = 'off \"policy\"'\nalgorithm = 'matd3'\nepisodes = 8\n\
    [[sweep]]\nname = 'sizes'\n'scenario.devices' = [30, 32]\n";

fn trials(folder: &Folder, out: &str) -> Vec<CsvRow> {
    folder.csv(format!("{out}/results.csv"))
}

#[test]
fn every_learned_method_gets_the_same_trials_on_seeds_of_their_own() {
    let folder = Folder::with(EXPERIMENT);
    let found = folder.json("tune x.toml --trials 12 --out t --set method.gamma=0.7");
    let rows = trials(&folder, "t");
    // The sweep lacks the file's five devices, so one of its own points is tuned.
    assert_eq!(found["methods"][0]["point"], "mappo devices=30");
    let seeds = BTreeSet::from_iter(rows.iter().map(|row| &row["seed"][..]));
    assert_eq!(Vec::from_iter(seeds), ["1000000002", "1000000003", "1000000004"]);
    for (index, method) in ["mappo", "off \"policy\""].into_iter().enumerate() {
        let own = || rows.iter().filter(|row| row["method"].starts_with(method));
        let rates = BTreeSet::from_iter(own().map(|row| &row["method.actor_learning_rate"]));
        assert_eq!(rates.len(), 12);
        let mean_cost = |name: &String| {
            let costs =
                own().filter(|row| row["method"] == *name).map(|row| row["cost"].parse::<f64>());
            let costs: Vec<f64> = costs.map(Result::unwrap).collect();
            (costs.len() == 3).then(|| costs.iter().sum::<f64>() / 3.0)
        };
        let least = own().filter_map(|row| mean_cost(&row["method"])).fold(f64::MAX, f64::min);
        let best = &found["methods"][index];
        assert_eq!(best["tuned"], least);
        assert_eq!(mean_cost(&format!("{method} #{}", best["trial"])), Some(least));
        assert_eq!(best["untuned"], mean_cost(&format!("{method} #1")).unwrap());
    }

    // The tuned file is the first with those settings. What the user set is as it was.
    folder.ok("train t/tuned.toml");
    let results = folder.csv("out/x-tuned/results.csv");
    assert_eq!(results.len(), 3 * 2 * 2);
    let mut tuned_keys = 0;
    for best in found["methods"].as_array().unwrap() {
        let row = results.iter().find(|row| best["method"] == row["method"]).unwrap();
        let config = folder.path("out/x-tuned").join(&row["policy"]).with_file_name("config.toml");
        let config: toml::Table = folder.read(config).parse().unwrap();
        let keys = serde_json::to_value(&config["method"][0]).unwrap();
        assert_eq!(keys["gamma"], 0.7);
        assert!(keys["algorithm"] != "mappo" || keys["actor_hidden"][0] == 8);
        let settings = best["settings"].as_object().unwrap();
        assert!(settings.iter().all(|(key, value)| keys[key] == *value), "{keys}");
        tuned_keys += settings.len();
    }
    assert!(tuned_keys > 5);
}

#[test]
fn a_search_gives_the_same_file_after_a_kill_and_after_other_numbers_of_trials() {
    let folder = Folder::with(EXPERIMENT);
    folder.ok("tune x.toml --trials 11 --out fresh --threads 1");
    let mut process = folder.start("tune x.toml --trials 25 --out out/t");
    wait_until("a trial to finish", || !folder.files("policy.").is_empty());
    process.kill();
    for count in [3, 25, 11] {
        folder.ok(&format!("tune x.toml --trials {count} --out out/t --threads 3"));
    }
    assert_eq!(folder.read("out/t/tuned.toml"), folder.read("fresh/tuned.toml"));
    let policies = folder.files("policy.");
    folder.ok("tune x.toml --trials 11 --out out/t");
    assert_eq!(folder.files("policy."), policies);
}

#[test]
fn the_users_ranges_replace_the_built_in_ones_and_failed_trials_are_passed_over() {
    let folder = Folder::with(
        "[scenario]\ndevices = 4\n[[method]]\nalgorithm = 'mappo'\nepisodes = 6\n\
         tune.critic_learning_rate = [1e-3, 1e38]\n\
         [tune]\nepochs = { low = 1, high = 3 }\n'method.gamma' = { low = 0, high = 1 }",
    );
    let found = folder.json("tune x.toml --trials 30 --out t");
    assert!(found["methods"][0]["failed_trials"].as_u64().unwrap() > 3);
    let rows = trials(&folder, "t");
    let values = |key: &str| BTreeSet::from_iter(rows.iter().map(|row| row[key].clone()));
    assert_eq!(Vec::from_iter(values("method.epochs")), ["1", "2", "3", "5"]);
    assert!(values("method.gamma").len() > 5 && !rows[0].contains_key("method.clip"));
    folder.ok("train x.toml --dry-run");
}

#[test]
fn trials_never_see_the_held_out_tasks_and_the_tuned_file_finds_its_data() {
    let tuned_with = |held_out_size: &str| {
        let folder = Folder::with(
            "seeds = [1]\n[scenario]\ntasks_file = 'tasks.csv'\nslots = 4\nheld_out_share = 0.5\n\
             [[method]]\nalgorithm = 'mappo'\nepisodes = 8",
        );
        let size = |time: usize| if time < 20 { ["1", "3"][time % 2] } else { held_out_size };
        let rows = (0..40).map(|time| format!("{time},u{},{}\n", time % 3, size(time)));
        folder.write("tasks.csv", format!("time_s,user,size_mb\n{}", String::from_iter(rows)));
        let tuned = folder.json("tune x.toml --trials 3")["methods"].clone();
        let results = folder.json("train out/x-tuning/tuned.toml")["summary"][0].clone();
        (tuned, results["figures"]["cost"].clone())
    };
    let (small, large) = (tuned_with("1"), tuned_with("3"));
    assert_eq!(small.0, large.0);
    assert_ne!(small.1, large.1);
}

#[test]
fn a_bad_range_is_refused_before_any_trial() {
    for (range, reason) in [
        ("gama = [0.5]", "x.toml:22: `tune.gama` is not a key here; did you mean `gamma`?"),
        ("gamma = 0.5", "must be a list of values, or a range"),
        ("gamma = { low = 0.5, hi = 1 }", "must be a list of values, or a range"),
        ("gamma = { low = 0.5, high = 2 }", "x.toml:22: `method.gamma` must be between 0 and 1"),
        ("gamma = { low = 0, high = 1, log = true }", "must have `low` above 0"),
        ("gamma = { low = 1, high = 0 }", "must have `low` below `high`"),
        ("episodes = [5, 9]", "cannot be tuned"),
        ("scenario.devices = [5, 9]", "only a method's keys can"),
        ("cloning_weight = [1]", "has no effect on the methods"),
    ] {
        let folder = Folder::with(&format!("{EXPERIMENT}[tune]\n{range}"));
        folder.refuses("tune x.toml", reason);
        assert!(folder.files("").is_empty());
    }
    Folder::with("[[method]]\nalgorithm = 'master'").refuses("tune x.toml", "no learned method");
}
