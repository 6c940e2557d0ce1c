//! Edits and accidents after which a table could be silently wrong.

use crate::folder::{Folder, SMALL, number, uninterrupted_outcome};

#[test]
fn failed_seeds_stay_counted_while_their_siblings_are_shown() {
    let text = "seeds = [1, 2, 3, 4, 5, 6]\n[scenario]\ndevices = 5\n[evaluation]\nepisodes = 5\n\
        [[method]]\nalgorithm = 'mappo'\nepisodes = 60\nactor_hidden = [16]\ncritic_hidden = [16]\n\
        [[sweep]]\nmethod.actor_learning_rate = [0.01, 2.2, 1e6]";
    let folder = Folder::with(text);
    assert_eq!(folder.run("train x.toml").code, 1);
    let survivors = || {
        let mut rows = folder.results();
        rows.retain(|row| row["method.actor_learning_rate"] == "2.2");
        rows
    };
    let failed = 6 - survivors().len();
    assert!((1..6).contains(&failed), "some seeds must diverge, and not all");

    folder.write("x.toml", text.replace("2.2, 1e6", "0.02"));
    let closing = folder.ok("train x.toml").stdout;
    let count = format!("{} ({failed} failed)", 6 - failed);
    assert!(closing.contains(&count) && closing.matches("Failed: ").count() == failed, "{closing}");
    assert!(survivors().iter().all(|row| number(row, "failed_seeds") == failed as f64));
    assert_eq!(folder.json("status out/x")["counts"]["failed"], failed);
    let page = folder.read("out/x/report.html");
    assert!(page.contains(&count) && page.contains(&format!("{failed} of 6 seeds of mappo at")));
}

#[test]
fn methods_in_other_settings_get_a_column_and_no_paired_difference() {
    let file = |devices, methods: &str| {
        format!("seeds = [1, 2]\n[scenario]\ndevices = {devices}\n{methods}")
    };
    let ablation = "[[method]]\nalgorithm = 'random'\n[[method]]\nname = 'no SIC'\nalgorithm = 'random'\nscenario.receiver = 'co-channel'";
    let folder = Folder::with(&file(60, "[[method]]\nalgorithm = 'edge-all'"));
    folder.ok("train x.toml");
    folder.write("x.toml", file(5, ablation));
    let closing = folder.json("train x.toml");
    let devices = closing["summary"]
        .as_array()
        .unwrap()
        .iter()
        .map(|line| &line["point"]["scenario.devices"]);
    assert_eq!(Vec::from_iter(devices), [5, 5, 60]);
    assert_eq!(folder.runs()[5]["point"]["scenario.devices"], 60);
    let rows = folder.results();
    assert_eq!([&rows[2]["scenario.receiver"], &rows[5]["scenario.devices"]], ["co-channel", "60"]);

    let differences = folder.read("out/x/tables/differences.csv");
    assert!(
        differences.contains("no SIC,random,cost") && !differences.contains("edge-all"),
        "{differences}"
    );
    assert!(!folder.read("out/x/figures/difference-cost.csv").contains("edge-all"));
    assert!(folder.read("out/x/tables/summary.tex").contains("Devices"));
    assert!(folder.read("out/x/report.html").contains("Other episodes: edge-all did not meet"));
}

#[test]
fn removed_seeds_and_a_new_name_leave_one_answer() {
    let folder = Folder::with(SMALL);
    folder.ok("train x.toml --set seeds=[1,2,3]");
    folder.write("x.toml", format!("{SMALL}name = 'renamed'"));
    let closing = folder.json("train x.toml");
    let rows = folder.results();
    assert_eq!(Vec::from_iter(rows.iter().map(|row| &row["method"])), ["renamed"; 3]);
    let mean = rows.iter().map(|row| number(row, "cost")).sum::<f64>() / 3.0;
    let reported = number(&folder.csv("out/x/figures/cost.csv")[0], "value");
    let closing_mean = closing["summary"][0]["figures"]["cost"]["mean"].as_f64().unwrap();
    assert!((reported - mean).abs() < 1e-9 && (closing_mean - mean).abs() < 1e-9, "{closing}");
}

#[test]
fn a_run_whose_files_are_gone_is_named_and_trained_again() {
    let text = format!("{SMALL}[[method]]\nalgorithm = 'random'");
    let folder = Folder::with(&text);
    folder.ok("train x.toml");
    std::fs::remove_dir_all(folder.path("out/x/runs")).unwrap();
    assert_eq!(folder.json("status out/x")["counts"]["damaged"], 2);
    assert!(folder.ok("report out/x").stderr.contains("Damaged: 2 of 2 runs"));
    let log = folder.ok("train x.toml").stderr;
    assert!(log.contains("policy.safetensors is missing; training it again"), "{log}");
    assert!(folder.outcome() == uninterrupted_outcome(&text));
    assert_eq!(folder.json("status out/x")["counts"]["finished"], 2);
}

#[test]
fn a_damaged_result_is_named_and_the_others_go_on() {
    let text = format!("{SMALL}[[method]]\nalgorithm = 'random'");
    let expected = uninterrupted_outcome(&text);
    let damages: [&dyn Fn(&str) -> String; 3] = [
        &|text| text.replace(&expected[0]["cost"], &expected[0]["cost"].replacen('.', "0.", 1)),
        &|text| text[..text.len() / 2].to_string(),
        &|text| text.replace("\"format\":2", "\"format\":3"),
    ];
    for damage in damages {
        let folder = Folder::with(&text);
        folder.ok("train x.toml");
        let result = &folder.files("000001.result")[0];
        folder.write(result, damage(&folder.read(result)));
        let runs = folder.runs();
        assert_eq!([&runs[0]["state"], &runs[1]["state"]], ["damaged", "finished"]);
        assert!(runs[0]["cause"].as_str().unwrap().contains("000001.result.json is damaged"));
        assert!(folder.ok("report out/x").stderr.contains("Damaged: 1 of 2 runs"));
        assert_eq!(folder.csv("out/x/figures/cost.csv").len(), 1);
        assert!(folder.ok("resume out/x").stderr.contains("evaluating again"));
        assert!(folder.outcome() == expected);
    }
}

#[test]
fn a_result_in_a_newer_format_is_refused_and_kept() {
    let folder = Folder::with(SMALL);
    folder.ok("train x.toml");
    crate::records::edit_record(&folder.files("000001.result")[0], |text| {
        text.replace("\"format\":2", "\"format\":3")
    });
    let before = folder.contents();
    folder.refuses("train x.toml", "is in format 3, and this Brink reads up to 2");
    assert!(folder.contents() == before);
}
