//! `tests/samples/format-N` is an experiment as format version N stored it, with one run finished
//! and two interrupted. Every release must open each of them whole. Never regenerate one.

use std::process::Command;

use crate::folder::{Folder, Ran, number};

#[test]
fn format_1_opens_and_carries_on_marked_as_mixed() {
    let folder = Folder::with("");
    let sample = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/samples/format-1");
    std::fs::create_dir(folder.path("out")).unwrap();
    assert_eq!(Ran::of(Command::new("cp").args(["-R", sample]).arg(folder.path("out/x"))).code, 0);
    let (runs, finished) = (folder.runs(), folder.results().remove(0));
    let states: Vec<_> = runs.iter().map(|run| &run["state"]).collect();
    assert_eq!(states, ["finished", "interrupted", "interrupted"]);

    let replayed = folder.json(&format!("simulate --policy out/x/{}", finished["policy"]));
    assert!((replayed["cost"].as_f64().unwrap() / number(&finished, "cost") - 1.0).abs() < 1e-4);

    folder.refuses("resume out/x", "another build of Brink made 3 runs");
    let log = folder.ok("resume out/x --keep").stderr;
    assert!(log.contains("mappo seed 1: resuming at update 3\n"), "{log}");
    assert!(log.contains("matd3 seed 1: resuming at update 4\n"), "{log}");
    let results = folder.results();
    assert_eq!(results[0], finished);
    assert_eq!((&results[0]["mixed"][..], &results[1]["mixed"][..]), ("false", "true"));
    assert!(folder.ok("status out/x").stdout.contains("mixed builds"));
}
