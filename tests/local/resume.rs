//! Runs that are killed, signalled or shared between processes end with the same bits.

use std::time::Duration;

use brink_common::random::Rng;

use crate::folder::{Folder, SMALL, uninterrupted_outcome};
use crate::process::{Process, wait_for, wait_until};

const FREQUENT_CHECKPOINTS: &str = "--checkpoint-every 0.002";

/// Returns the update that the one run's newest checkpoint holds.
fn saved_updates(folder: &Folder) -> u64 {
    let update = |path: std::path::PathBuf| {
        path.file_stem()?.to_str()?.strip_prefix("checkpoint-")?.parse().ok()
    };
    folder.files("checkpoint-").into_iter().filter_map(update).max().unwrap_or(0)
}

fn long_experiment(episodes: u64, extra_keys: &str) -> String {
    SMALL.replace(
        "episodes = 40\nguidance_episodes = 20",
        &format!("episodes = {episodes}\n{extra_keys}"),
    )
}

fn survives_twenty_kills(lag: u64) {
    const GUIDED_UPDATES: u64 = 200;
    let experiment = long_experiment(
        6000,
        &format!("episodes_per_update = 2\nguidance_episodes = 400\npolicy_lag = {lag}"),
    );
    let folder = Folder::with(&experiment);
    let mut rng = Rng::new(&[lag]);
    let mut resumed_updates = Vec::new();
    for kill in 0..20 {
        let command = if kill == 0 { "train x.toml" } else { "resume out/x" };
        let before = saved_updates(&folder);
        let mut process = folder
            .start(&format!("{command} {FREQUENT_CHECKPOINTS} --threads {}", 1 + rng.below(4)));
        while saved_updates(&folder) == before {
            assert!(process.is_alive(), "{}", process.log());
            std::thread::sleep(Duration::from_millis(1));
        }
        std::thread::sleep(Duration::from_micros(rng.below(15_000) as u64));
        process.kill();
        if kill > 0 {
            assert_eq!(process.await_log("resuming at update "), before.to_string());
            resumed_updates.push(before);
        }
        assert_eq!(folder.runs()[0]["state"], "interrupted");
    }
    assert!(
        resumed_updates[0] > 0
            && resumed_updates[0] < GUIDED_UPDATES
            && resumed_updates.is_sorted(),
        "{resumed_updates:?}"
    );
    let half_written = folder.files("checkpoint-")[0].with_extension("safetensors#1");
    folder.write(&half_written, "");
    folder.ok("resume out/x --threads 3");
    assert!(!half_written.exists());
    assert!(folder.outcome() == uninterrupted_outcome(&experiment));
    assert_eq!((folder.files("checkpoint-").len(), folder.files("events.out").len()), (2, 1));
}

#[test]
fn twenty_kills_change_no_bit() {
    survives_twenty_kills(0);
}

#[test]
fn twenty_kills_change_no_bit_with_a_lag() {
    survives_twenty_kills(2);
}

fn start_and_await_progress(folder: &Folder, line: &str) -> Process {
    let process = folder.start(line);
    wait_until("the run to start", || {
        folder.runs().first().is_some_and(|run| run["state"] == "running")
    });
    process
}

#[test]
fn a_signal_checkpoints_and_train_carries_on() {
    let ucmec = "seeds = [1]\n[scenario]\nkind = 'ucmec'\nusers = 4\nslots = 40\n\
                 [[method]]\nalgorithm = 'ippo'\nepisodes = 2800\npolicy_lag = 1\nminibatches = 4";
    for (experiment, signal, code) in
        [(&long_experiment(6000, "")[..], "INT", 130), (ucmec, "TERM", 143)]
    {
        let folder = Folder::with(experiment);
        let mut process = start_and_await_progress(&folder, "train x.toml --checkpoint-every 9999");
        std::thread::sleep(Duration::from_millis(50));
        process.signal(signal);
        assert_eq!(process.exit_code(), code);
        assert!(process.log().contains("To carry on: brink resume out/x"));
        let saved = saved_updates(&folder);
        assert!(saved > 0 && folder.runs()[0]["state"] == "interrupted");
        assert!(
            folder.ok("train x.toml").stderr.contains(&format!("resuming at update {saved}\n"))
        );
        assert!(folder.outcome() == uninterrupted_outcome(experiment));

        let before = folder.contents();
        folder.ok("resume out/x");
        assert!(folder.contents() == before, "a finished experiment is left alone");
    }
}

#[test]
fn status_follows_a_run_and_a_second_train_keeps_off_it() {
    let folder = Folder::with(&long_experiment(100_000_000, ""));
    let mut first = start_and_await_progress(&folder, "train x.toml --threads 1");
    let run =
        wait_for("time left", || folder.runs().pop().filter(|run| run["seconds_left"].is_f64()));
    assert!(run["episodes_done"].as_u64() > Some(0) && run["figure"].is_f64(), "{run}");
    assert!(folder.ok("status out/x").stdout.contains("x: 1 run, 1 running"));

    let second = folder.start("train x.toml --threads 1");
    second.await_log("another process is training 1 of the runs");
    assert_eq!(folder.runs()[0]["attempts"], 1);
    first.kill();
    wait_until("the second to take over", || folder.runs()[0]["attempts"] == 2);
}

#[test]
fn shards_share_a_folder() {
    let experiment = format!(
        "{SMALL}[[method]]\nalgorithm = 'random'\n[[sweep]]\nscenario.slots = [3, 4, 5, 6]"
    );
    let folder = Folder::with(&experiment);
    assert_eq!(folder.json("train x.toml --shard 3/3 --dry-run")["counts"]["waiting"], 3);
    let shards = [1, 2].map(|index| folder.start(&format!("train x.toml --shard {index}/3")));
    assert_eq!(shards.map(|mut shard| shard.exit_code()), [0, 0]);
    assert_eq!(folder.results().len(), 5);
    folder.ok("resume out/x --shard 0/3");
    assert!(folder.outcome() == uninterrupted_outcome(&experiment));
    assert!(folder.runs().iter().all(|run| run["attempts"] == 1));
}

#[test]
fn a_later_attempt_leaves_the_files_of_a_run_that_has_finished_meanwhile() {
    let experiment = long_experiment(3000, "");
    let folder = Folder::with(&experiment);
    let mut first = start_and_await_progress(&folder, "train x.toml");
    first.signal("STOP");
    // This imitates two machines, where no lock keeps the second writer out.
    std::fs::remove_dir_all(folder.path("out/x/locks")).unwrap();
    let mut second = folder.start("resume out/x");
    wait_until("a second attempt", || !folder.files("000002.progress").is_empty());
    std::thread::sleep(Duration::from_millis(20));
    second.signal("STOP");
    first.signal("CONT");
    assert_eq!(first.exit_code(), 0);
    second.signal("TERM");
    second.signal("CONT");
    assert_eq!(second.exit_code(), 0);
    assert!(folder.outcome() == uninterrupted_outcome(&experiment));
    assert_eq!(saved_updates(&folder), 3000);
}
