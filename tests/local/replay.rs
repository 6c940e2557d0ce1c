//! The off-policy methods on the real binary: their keys, their bits and their replay segments.

use std::path::PathBuf;

use crate::folder::{Folder, number, undisturbed};
use crate::process::wait_until;

const NOMA: &str = "[scenario]\ndevices = 6\n[[method]]\nalgorithm = 'matd3'\ncritic_hidden = [8]";
const UCMEC: &str =
    "[scenario]\nkind = 'ucmec'\nusers = 3\nslots = 8\n[[method]]\nalgorithm = 'iql'";

/// The buffer fills and turns over many times.
fn experiment(start: &str, episodes: u64) -> String {
    format!(
        "seeds = [1]\n{start}\nepisodes = {episodes}\nepisodes_per_update = 2\npolicy_lag = 1\n\
         replay_episodes = 25\nsteps_per_update = 3\nbatch_slots = 16\nactor_hidden = [8]\n\
         [evaluation]\nepisodes = 5\nperiodic_episodes = 2\n"
    )
}

/// The numbers in the names of the files with this prefix, in order of path.
fn numbered(folder: &Folder, prefix: &str) -> Vec<(Vec<u64>, PathBuf)> {
    let numbers = |path: &PathBuf| {
        path.file_stem().unwrap().to_str().unwrap().split('-').flat_map(str::parse).collect()
    };
    folder.files(prefix).into_iter().map(|path| (numbers(&path), path)).collect()
}

fn saved_updates(folder: &Folder) -> u64 {
    numbered(folder, "checkpoint-").iter().map(|(numbers, _)| numbers[0]).max().unwrap_or(0)
}

/// Sends the signal once the run has checkpointed 20 more updates.
fn interrupt(folder: &Folder, signal: &str, threads: u64) {
    let before = saved_updates(folder);
    let mut process =
        folder.start(&format!("train x.toml --checkpoint-every 0 --threads {threads}"));
    wait_until("more checkpoints", || saved_updates(folder) > before + 20);
    process.signal(signal);
    wait_until("the process to end", || !process.is_alive());
    assert_eq!(folder.runs()[0]["state"], "interrupted");
    assert!(!process.log().contains("going back"), "{}", process.log());
    assert!(before == 0 || process.log().contains(&format!("resuming at update {before}\n")));
}

#[test]
fn kills_change_no_bit_and_a_finished_run_leaves_no_replay() {
    for experiment in [NOMA, UCMEC].map(|start| experiment(start, 4000)) {
        let folder = Folder::with(&experiment);
        (1..=4).for_each(|threads| interrupt(&folder, "KILL", threads));
        assert!(!folder.files("replay-").is_empty());
        folder.ok("resume out/x");
        assert!(folder.outcome() == undisturbed(&experiment));
        assert_eq!((folder.files("replay-").len(), folder.files("checkpoint-").len()), (0, 1));
    }
}

#[test]
fn just_the_segments_of_the_last_two_checkpoints_are_kept_and_all_are_the_attempts_own() {
    let folder = Folder::with(&experiment(NOMA, 4000));
    (1..=2).for_each(|threads| interrupt(&folder, "TERM", threads));
    let (segments, end) = (numbered(&folder, "replay-"), 2 * saved_updates(&folder));
    // The older checkpoint's 25 episodes begin in the middle of a segment.
    let wanted: Vec<_> = (end - 28..end).step_by(2).map(|first| vec![first, first + 2]).collect();
    assert!(segments.iter().map(|(episodes, _)| episodes).eq(&wanted), "{segments:?}");
    assert!(segments.iter().all(|(_, path)| path.parent().unwrap().ends_with("attempt-2")));
}

#[test]
fn a_bad_segment_is_named_and_an_earlier_checkpoint_used() {
    let experiment = experiment(UCMEC, 4000);
    let expected = undisturbed(&experiment);
    for fault in ["is damaged: its checksum", "is damaged: it holds episodes", "is missing"] {
        let folder = Folder::with(&experiment);
        interrupt(&folder, "TERM", 1);
        let (segments, updates) = (folder.files("replay-"), saved_updates(&folder));
        let newest = segments.last().unwrap();
        let mut bytes = std::fs::read(newest).unwrap();
        *bytes.iter_mut().nth_back(100).unwrap() ^= 1;
        match fault {
            "is missing" => std::fs::remove_file(newest).unwrap(),
            "is damaged: its checksum" => folder.write(newest, bytes),
            _ => folder.write(newest, std::fs::read(&segments[0]).unwrap()),
        }
        let (log, name) = (folder.ok("resume out/x").stderr, newest.file_name().unwrap().display());
        assert!(log.contains(&format!("attempt-1/{name} {fault}")), "{log}");
        assert!(log.contains(&format!("resuming at update {}\n", updates - 1)), "{log}");
        assert!(folder.outcome() == expected);
    }
}

#[test]
fn threads_change_no_bit_and_the_policy_file_plays_as_it_was_evaluated() {
    let gumbel = UCMEC.replace("iql", "maddpg");
    for (start, figure) in [(NOMA, "cost"), (UCMEC, "delay_ms"), (&gumbel, "delay_ms")] {
        let [one, five] = [1, 5].map(|threads| {
            let folder = Folder::with(&experiment(start, 12));
            // Batches large enough to be cut into pieces.
            folder.ok(&format!("train x.toml --threads {threads} --set method.batch_slots=600"));
            folder
        });
        assert!(one.outcome() == five.outcome());
        let row = one.results().remove(0);
        let played = one.json(&format!("simulate --episodes 5 --policy out/x/{}", row["policy"]));
        assert!((played[figure].as_f64().unwrap() / number(&row, figure) - 1.0).abs() < 1e-5);
    }
}

#[test]
fn a_run_that_turns_to_nan_stops_with_its_cause() {
    let folder = Folder::with(&experiment(NOMA, 40));
    assert_eq!(folder.run("train x.toml --set method.critic_learning_rate=1e30").code, 1);
    assert!(folder.runs()[0]["cause"].as_str().unwrap().contains("td_loss is not finite"));
}

#[test]
fn what_a_method_cannot_use_is_refused() {
    for (kind, algorithm, keys, reason) in [
        ("noma", "iql", "", "needs discrete actions, and the noma scenario's are continuous"),
        ("noma", "maddpg", "actor_delay = 2", "actor_delay` has no effect on maddpg"),
        ("noma", "maddpg", "temperature = 2", "temperature` has no effect on maddpg"),
        ("noma", "matd3", "epochs = 2", "epochs` has no effect on matd3"),
        ("noma", "mappo", "batch_slots = 2", "batch_slots` has no effect on mappo"),
        ("ucmec", "matd3", "target_noise = 1", "target_noise` has no effect on matd3"),
        ("ucmec", "iql", "critic_hidden = [8]", "critic_hidden` has no effect on iql"),
        ("ucmec", "iql", "epsilon = [2, 0]", "epsilon` must be between 0 and 1, not 2"),
        ("ucmec", "iql", "replay_episodes = 2\nepisodes_per_update = 3", "an update's 3 episodes"),
        ("ucmec", "maddpg", "replay_episodes = 9000\nepisodes = 9000", "numbers of replay"),
        ("noma", "matd3", "batch_slots = 1e6\nactor_hidden = [999]", "activations a minibatch"),
        ("noma", "matd3", "steps_per_update = 1e6", "rows an update"),
    ] {
        let file =
            format!("[scenario]\nkind = '{kind}'\n[[method]]\nalgorithm = '{algorithm}'\n{keys}");
        Folder::with(&file).refuses("train x.toml", reason);
    }
    let listed = ["noma", "ucmec"].map(|kind| Folder::with("").ok(&format!("init {kind}")).stdout);
    assert_eq!(
        listed.map(|file| [file.contains("matd3"), file.contains("iql")]),
        [[true, false], [true, true]]
    );
}
