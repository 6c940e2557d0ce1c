//! The user's own positions and tasks, through every command.

use std::collections::BTreeSet;
use std::fmt::Write;

use serde_json::{Value, json};

use crate::folder::{Folder, number};
use crate::process::wait_until;

const POSITIONS: &str = "Kind,ID,X,Y,note\nuser,b,1030,2040,\nserver,,1000,2000,roof\n\
    user,a,1000,1988,\nap,,1010,2000,\nap,,990,2020,\nuser,quiet,1005,2000,\n";
const DATA_FLAGS: &str = "--set scenario.positions_file=p.csv --set scenario.tasks_file=t.csv";

/// Returns a trace of tasks. User `a` has one in every slot, whose size is 1 + slot / 1000, and `b`
/// has one in every third.
fn task_trace(slots: usize) -> String {
    let mut text = "slot,user,size_mb,work_gcycles\n".to_string();
    for slot in 0..slots {
        writeln!(text, "{slot},a,{},0.01", 1.0 + slot as f64 / 1e3).unwrap();
        if slot % 3 == 0 {
            writeln!(text, "{slot},b,0.25,0.5").unwrap();
        }
    }
    text
}

fn folder_with_data(experiment: &str) -> Folder {
    let folder = Folder::with(experiment);
    folder.write("p.csv", POSITIONS);
    folder.write("t.csv", task_trace(100));
    folder
}

fn experiment(episodes: u64) -> String {
    format!(
        "seeds = [1]\n[scenario]\nslots = 5\npositions_file = 'p.csv'\ntasks_file = 't.csv'\n\
         [evaluation]\nepisodes = 10\nperiodic_episodes = 2\n[[method]]\nalgorithm = 'mr-mappo'\n\
         episodes = {episodes}\nactor_hidden = [8]\ncritic_hidden = [8]\n"
    )
}

/// Simulates with the flags, and returns the record of each slot.
fn traced_slots(folder: &Folder, flags: &str) -> Vec<Value> {
    folder.ok(&format!("simulate {flags} --trace trace.jsonl"));
    folder.read("trace.jsonl").lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn a_cell_plays_the_files_positions_and_tasks_in_order() {
    let folder = folder_with_data("");
    folder.write("t.csv", "time_s,user,size_kb,work_gcycles\n0.1,a,300,1\n0.9,a,200,2\n2,b,100,3");
    let slots = traced_slots(&folder, &format!("--policy edge-all --episodes 1 {DATA_FLAGS}"));
    assert_eq!(slots[0]["distance_m"], json!([50.0, 12.0, 5.0]));
    let first_four = |name| Value::from_iter(slots[..4].iter().map(|slot| slot[name].clone()));
    assert_eq!(first_four("queue_length"), json!([[0, 2, 0], [0, 1, 0], [1, 0, 0], [0, 0, 0]]));
    assert_eq!((&slots[1]["size_mb"][1], &slots[1]["work_gcycles"][1]), (&json!(0.2), &json!(2.0)));

    // The tasks are smaller than any drawn one, and so is the cache.
    let small_cache =
        format!("simulate --policy edge-all {DATA_FLAGS} --set scenario.edge_cache_mb=0.15");
    assert!(folder.json(&small_cache)["offload_share"].as_f64().unwrap() > 0.0);
    assert!(folder.ok(&small_cache).stderr.contains("evaluation is on the tasks trained on"));
}

#[test]
fn a_user_centric_network_adds_up_a_slots_tasks_and_idles_the_rest() {
    let folder = folder_with_data("");
    folder
        .write("t.csv", "time_ms,user,size_kb,cycles_per_bit\n0,a,30,100\n99,a,10,500\n100,b,5,80");
    let flags = format!(
        "--scenario ucmec {DATA_FLAGS} --set scenario.cluster_size=2 --set scenario.slots=2"
    );
    for policy in ["edge-all", "search", "random"] {
        let slots = traced_slots(&folder, &format!("--policy {policy} --episodes 1 {flags}"));
        let layout = &slots[0]["layout"];
        assert_eq!(
            layout["user_xy_m"],
            json!([[1030.0, 2040.0], [1000.0, 1988.0], [1005.0, 2000.0]])
        );
        assert_eq!(layout["ap_xy_m"], json!([[1010.0, 2000.0], [990.0, 2020.0]]));
        assert_eq!(layout["cpu_xy_m"], json!([[1000.0, 2000.0]]));
        assert_eq!(slots[0]["size_bits"], json!([0.0, 320_000.0, 0.0]));
        assert!((slots[0]["cycles_per_bit"][1].as_f64().unwrap() - 200.0).abs() < 1e-9);
        assert_eq!([&slots[0]["choice"][0], &slots[1]["choice"][1]], [0, 0]);
        let delays = [&slots[0]["delay_ms"][1], &slots[1]["delay_ms"][0]]
            .map(|delay| delay.as_f64().unwrap());
        let metrics = folder.json(&format!("simulate --policy {policy} --episodes 1 {flags}"));
        assert!(
            (metrics["delay_ms"].as_f64().unwrap() - (delays[0] + delays[1]) / 2.0).abs() < 1e-9
        );
    }
}

#[test]
fn evaluation_plays_only_the_held_out_end_and_training_never_does() {
    let folder = folder_with_data(&experiment(60));
    let played = |more: &str| {
        let flags = format!("--policy local-all --scenario x.toml --episodes 1000 {more}");
        let slot =
            |line: &Value| ((line["size_mb"][1].as_f64().unwrap() - 1.0) * 1e3).round() as u64;
        BTreeSet::from_iter(traced_slots(&folder, &flags).iter().map(slot))
    };
    assert_eq!(played(""), BTreeSet::from_iter(80..100));
    assert_eq!(played("--set scenario.held_out_share=0"), BTreeSet::from_iter(0..100));

    // The held-out tasks change within their range, so the observation's scales do not.
    let train = |trace: String| {
        let folder = folder_with_data(&experiment(60));
        folder.write("t.csv", trace);
        assert!(folder.ok("train x.toml").stderr.contains("the last 20 slots are held out"));
        folder.results().remove(0)
    };
    let original = train(task_trace(100));
    let changed = |slot: u64| {
        train(task_trace(100).replace(&format!("\n{slot},a,1."), &format!("\n{slot},a,0.5")))
    };
    assert_eq!(changed(80)["weights_sha256"], original["weights_sha256"], "slot 80 is held out");
    assert_ne!(changed(40)["weights_sha256"], original["weights_sha256"], "slot 40 is trained on");
    assert_ne!(changed(90)["cost"], original["cost"]);
}

#[test]
fn the_page_gives_the_notes_of_every_run_as_text() {
    let folder = folder_with_data(&experiment(2).replace("t.csv", "t<b>.csv"));
    folder.write("t<b>.csv", task_trace(100));
    let has = |page: &str, text| folder.read(format!("{page}/report.html")).contains(text);
    let held_out = "are held out for evaluation";
    let not_held_out = "evaluation is on the tasks trained on";
    folder.ok("train x.toml");
    assert!(has("out/x", held_out) && !has("out/x", not_held_out));
    assert!(has("out/x", "t&lt;b&gt;.csv: ") && !has("out/x", "<b>"));

    let nothing_held = "train x.toml --set scenario.held_out_share=0";
    folder.ok(&format!("{nothing_held} --out merged"));
    folder.ok("report merged out/x");
    assert!(has("merged", held_out) && has("merged", not_held_out));

    // The first method's runs stay in the folder, though the file no longer lists them.
    folder.write("x.toml", experiment(2).replace("mr-mappo", "mappo"));
    folder.ok(nothing_held);
    assert!(has("out/x", held_out) && has("out/x", not_held_out));
}

#[test]
fn everything_carries_on_when_the_files_are_gone() {
    let text = experiment(6000);
    let folder = folder_with_data(&text);
    let uninterrupted_outcome = folder_with_data(&text);
    uninterrupted_outcome.ok("train x.toml");
    let mut training = folder.start("train x.toml --checkpoint-every 0");
    wait_until("a checkpoint", || !folder.files("checkpoint-").is_empty());
    training.kill();
    ["p.csv", "t.csv"].iter().for_each(|file| std::fs::remove_file(folder.path(file)).unwrap());

    folder.ok("resume out/x");
    assert_eq!(folder.outcome(), uninterrupted_outcome.outcome());
    let row = folder.results().remove(0);
    let policy = format!("out/x/{}", row["policy"]);
    assert_eq!(folder.json(&format!("simulate --policy {policy}"))["cost"], number(&row, "cost"));
    folder.ok("report out/x");
    let config = policy.replace("policy.safetensors", "config.toml");
    folder.ok(&format!("train {config} --dry-run"));

    // Away from its folder, a policy can be exported, and played on other data.
    std::fs::copy(folder.path(&policy), folder.path("alone.safetensors")).unwrap();
    folder.ok("export alone.safetensors --onnx alone.onnx");
    folder.refuses("simulate --policy alone.safetensors", "needs data/positions-");
    folder.write("p.csv", POSITIONS);
    folder.write("t.csv", task_trace(30));
    folder.ok(&format!("simulate --policy alone.safetensors {DATA_FLAGS}"));

    let stored = folder.files("tasks-").remove(0);
    folder.write(&stored, task_trace(99));
    folder.refuses(&format!("simulate --policy {policy}"), "is damaged");
}

#[test]
fn a_run_is_named_by_the_datas_content_and_files_can_be_swept() {
    let folder = folder_with_data("");
    std::fs::create_dir(folder.path("study")).unwrap();
    folder.write("study/t.csv", task_trace(60));
    let resaved = task_trace(60).replace(',', ";").replace('.', ",").replace('\n', "\r\n");
    folder.write("study/resaved.csv", format!("\u{feff}March\r\n{resaved}"));
    folder.write("study/=other.csv", task_trace(70));
    let sweep = "[[sweep]]\nscenario.tasks_file = ['t.csv', 'resaved.csv', '=other.csv', '']";
    folder.write(
        "study/x.toml",
        format!("seeds = [1, 2]\n[[method]]\nalgorithm = 'random'\n{sweep}"),
    );
    folder.ok("train study/x.toml");
    let files = BTreeSet::from_iter(folder.results().into_iter().map(|mut row| {
        let label = row.remove("scenario.tasks_file").or(row.remove("tasks_file")).unwrap();
        label.split(' ').next().unwrap().to_string()
    }));
    assert_eq!(files, ["", "other.csv", "t.csv"].map(String::from).into());
    assert_eq!((folder.runs().len(), folder.files("tasks-").len()), (6, 2));

    // A flag's path is relative to where the command is typed.
    folder.ok("train study/x.toml --set scenario.tasks_file=t.csv");
    assert_eq!((folder.runs().len(), folder.files("tasks-").len()), (8, 3));
}

#[test]
fn counts_follow_the_files_unless_fewer_are_asked_for() {
    let folder = folder_with_data(
        &experiment(1).replace("positions_file", "#").replace("tasks_file", "devices = 7 #"),
    );
    folder.ok("train x.toml");
    let policy = format!("--policy out/x/{}", folder.results()[0]["policy"]);
    assert_eq!(
        traced_slots(&folder, &format!("{policy} {DATA_FLAGS}"))[0]["gain"]
            .as_array()
            .unwrap()
            .len(),
        3
    );
    let pairs = traced_slots(
        &folder,
        &format!("{policy} {DATA_FLAGS} --set scenario.devices=2 --episodes 30"),
    );
    let pairs = BTreeSet::from_iter(pairs.iter().map(|slot| slot["distance_m"].to_string()));
    assert_eq!(pairs, ["[12.0,5.0]", "[50.0,12.0]", "[50.0,5.0]"].map(String::from).into());

    folder.write("t.csv", "slot,size_mb\n0,1\n0,2\n0,3\n0,4");
    let first_slot = traced_slots(&folder, &format!("--policy random {DATA_FLAGS}")).remove(0);
    assert_eq!(
        (&first_slot["size_mb"], &first_slot["queue_length"]),
        (&json!([1.0, 2.0, 3.0]), &json!([2, 1, 1]))
    );
}

#[test]
fn mistakes_are_named_before_anything_is_written() {
    let folder = folder_with_data(&experiment(1));
    folder.write("bad.csv", "slot,user,size_mb\n\n0,a,1\n1,a,n/a\n");
    folder.write("stranger.csv", "slot,user,size_mb\n0,zed,1\n");
    folder.write("wide.csv", "id,x,y\na,0,0\nb,500000,0\n");
    folder.write("nameless.csv", "x,y\n0,0\n");
    for (setting, reason) in [
        ("tasks_file=bad.csv", "bad.csv row 4, column 3 (`size_mb`): \"n/a\" is not a number"),
        ("tasks_file=none.csv", "none.csv cannot be read"),
        ("tasks_file=p.csv", "p.csv row 1: the header must have `slot` or `time_s`"),
        ("tasks_file=3", "must be text in quotes"),
        ("tasks_file=stranger.csv", "has the user \"zed\", whom `positions_file` lacks"),
        ("positions_file=nameless.csv", "give that an `id` column"),
        (
            "positions_file=wide.csv",
            "`scenario.positions_file` sets `area_m`, which must be between",
        ),
        ("devices=4", "must not exceed the 3 in `positions_file`"),
        ("area_m=10", "at least the 52 that `positions_file` spans"),
        ("arrival_probability=0.5", "follows from `tasks_file`: leave it out"),
    ] {
        folder.refuses(&format!("train x.toml --set scenario.{setting}"), reason);
    }
    assert!(!folder.path("out").exists());
}

#[test]
fn quiet_stretches_of_a_trace_do_not_count_as_no_delay() {
    for gap in [200, 200_000] {
        let folder = folder_with_data("");
        let rows = (0..10).map(|burst| format!("{},a,0.075,0.45\n", burst * gap));
        folder
            .write("t.csv", format!("slot,user,size_mb,work_gcycles\n{}", String::from_iter(rows)));
        let metrics = folder.json(
            "simulate --scenario ucmec --policy local-all --set scenario.tasks_file=t.csv \
             --set scenario.slots=20 --set scenario.local_cpu_ghz=[5,5]",
        );
        assert!((metrics["delay_ms"].as_f64().unwrap() - 90.0).abs() < 1e-6, "{metrics}");
    }
}

#[test]
fn a_trained_policy_keeps_its_scales_on_other_data_and_is_not_tested_on_its_own_tasks() {
    let folder = folder_with_data(&experiment(64).replace("mr-mappo", "mr-mappo-plus"));
    folder.ok("train x.toml");
    let simulate = format!("simulate --policy out/x/{}", folder.results()[0]["policy"]);
    // Evaluation never reaches this row, but it moves the scale of work a thousandfold.
    folder.write("odd.csv", task_trace(100) + "0,b,0.001,2\n");
    let cost_on = |file: &str| {
        folder.json(&format!("{simulate} --set scenario.tasks_file={file}"))["cost"]
            .as_f64()
            .unwrap()
    };
    let same = cost_on("t.csv");
    let odd = cost_on("odd.csv");
    assert!((odd / same - 1.0).abs() < 1e-4, "{same} against {odd}");
    folder.ok(&format!("{simulate} --set scenario.slots=20"));
    folder.refuses(&format!("{simulate} --set scenario.slots=21"), "would call held out");
}
