//! Streams that close, terminals that hang up, and stops in the midst of long steps.

use std::process::{Command, Stdio};

use crate::folder::{CommandOutput, Folder, SMALL, uninterrupted_outcome};
use crate::process::{Process, wait_until};

const BINARY: &str = env!("CARGO_BIN_EXE_brink");

fn shell(folder: &Folder, script: &str) -> Command {
    let mut command = Command::new("sh");
    command.args(["-c", script, BINARY]).current_dir(folder.path(""));
    command
}

fn await_training(folder: &Folder) {
    wait_until("the run to start", || {
        folder.runs().first().is_some_and(|run| run["state"] == "running")
    });
}

#[test]
fn training_goes_on_when_nobody_can_read_its_messages() {
    let text = SMALL.replace("[1]", "[1, 2, 3]");
    let expected = uninterrupted_outcome(&text);
    let full = Folder::with(&text);
    assert_eq!(
        CommandOutput::of(&mut shell(&full, "exec \"$0\" train x.toml 2>/dev/full")).code,
        0
    );
    assert_eq!(
        CommandOutput::of(&mut shell(&full, "exec \"$0\" train none.toml 2>/dev/full")).code,
        2
    );

    let closed = Folder::with(&text);
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let mut train = closed.command("train x.toml");
    train.stdout(Stdio::from(writer.try_clone().unwrap())).stderr(Stdio::from(writer));
    assert_eq!(train.status().unwrap().code(), Some(0));
    for folder in [full, closed] {
        assert!(folder.outcome() == expected && folder.path("out/x/report.html").exists());
    }
}

#[test]
fn a_hang_up_checkpoints_unless_it_is_ignored() {
    let folder = Folder::with(&SMALL.replace("episodes = 40", "episodes = 100_000_000"));
    let start = |script| {
        let process = Process::start(&mut shell(&folder, script), &folder.path(""));
        await_training(&folder);
        wait_until("an update", || folder.runs()[0]["episodes_done"] != 0);
        process.signal("HUP");
        process
    };
    // Both streams fail, as those of a closed terminal do.
    let mut hung_up = start("exec \"$0\" train x.toml --checkpoint-every 9999 >/dev/full 2>&1");
    assert_eq!(hung_up.exit_code(), 129);
    assert_eq!(folder.files("checkpoint-").len(), 1);

    let mut under_nohup = start("trap '' HUP; exec \"$0\" train x.toml");
    under_nohup.signal("TERM");
    assert_eq!(under_nohup.exit_code(), 143, "the first signal that it heeds gives the status");
}

#[test]
fn a_stop_does_not_wait_for_wide_layers_to_be_initialised() {
    let layers = format!("{:?}", [4096; 7]);
    let folder = Folder::with(&SMALL.replace("[16]", &layers));
    let mut process = folder.start("train x.toml");
    await_training(&folder);
    process.signal("TERM");
    assert_eq!(process.exit_code(), 143);
    assert!(process.log().contains("1 run unfinished") && !process.log().contains("dropped"));
}

#[test]
fn a_step_that_outlasts_the_grace_is_dropped() {
    // One episode of this is hours of the swarm's search.
    let folder = Folder::with(
        "seeds = [1]\n[scenario]\ndevices = 1000\nslots = 20000\n[[method]]\nalgorithm = 'pso'",
    );
    let mut process = folder.start("train x.toml");
    await_training(&folder);
    process.signal("TERM");
    assert_eq!(process.exit_code(), 143);
    assert!(process.log().contains("dropped the work under way. To carry on: brink resume out/x"));
    assert_eq!(folder.runs()[0]["state"], "interrupted");
}
