//! The off-policy methods on the real binary: their keys, their bits and their replay segments.

use std::path::PathBuf;

use crate::folder::{Folder, number, uninterrupted_outcome};
use crate::process::wait_until;

const NOMA: &str = "[scenario]\ndevices = 6\n[[method]]\nalgorithm = 'matd3'\ncritic_hidden = [8]";
const UCMEC: &str =
    "[scenario]\nkind = 'ucmec'\nusers = 3\nslots = 8\n[[method]]\nalgorithm = 'iql'";

/// Returns an experiment whose replay buffer fills and turns over many times.
fn experiment(start: &str, episodes: u64) -> String {
    format!(
        "seeds = [1]\n{start}\nepisodes = {episodes}\nepisodes_per_update = 2\npolicy_lag = 1\n\
         replay_episodes = 25\nsteps_per_update = 3\nbatch_slots = 16\nactor_hidden = [8]\n\
         [evaluation]\nepisodes = 5\nperiodic_episodes = 2\n"
    )
}

/// A checkpoint, whose name holds its update, or a segment, whose name holds its range of episodes.
#[derive(Debug)]
struct NumberedFile {
    numbers: Vec<u64>,
    path: PathBuf,
}

/// Returns the files with this prefix, in order of path.
fn numbered_files(folder: &Folder, prefix: &str) -> Vec<NumberedFile> {
    let numbers = |path: &PathBuf| {
        path.file_stem().unwrap().to_str().unwrap().split('-').flat_map(str::parse).collect()
    };
    folder
        .files(prefix)
        .into_iter()
        .map(|path| NumberedFile { numbers: numbers(&path), path })
        .collect()
}

fn saved_updates(folder: &Folder) -> u64 {
    numbered_files(folder, "checkpoint-").iter().map(|file| file.numbers[0]).max().unwrap_or(0)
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
    let soft = NOMA.replace("matd3", "masac");
    let recurrent =
        UCMEC.replace("'iql'", "'qmix'\nmemory = 'gru'\nsequence_length = 5\ncritic_hidden = [8]");
    for experiment in [NOMA, UCMEC, &soft, &recurrent].map(|start| experiment(start, 4000)) {
        let folder = Folder::with(&experiment);
        (1..=4).for_each(|threads| interrupt(&folder, "KILL", threads));
        assert!(!folder.files("replay-").is_empty());
        folder.ok("resume out/x");
        assert!(folder.outcome() == uninterrupted_outcome(&experiment));
        assert_eq!((folder.files("replay-").len(), folder.files("checkpoint-").len()), (0, 1));
    }
}

#[test]
fn just_the_segments_of_the_last_two_checkpoints_are_kept_and_all_are_the_attempts_own() {
    let folder = Folder::with(&experiment(NOMA, 4000));
    (1..=2).for_each(|threads| interrupt(&folder, "TERM", threads));
    let segments = numbered_files(&folder, "replay-");
    let end = 2 * saved_updates(&folder);
    // The older checkpoint's 25 episodes begin in the middle of a segment.
    let expected: Vec<_> = (end - 28..end).step_by(2).map(|first| vec![first, first + 2]).collect();
    assert!(segments.iter().map(|segment| &segment.numbers).eq(&expected), "{segments:?}");
    assert!(segments.iter().all(|segment| segment.path.parent().unwrap().ends_with("attempt-2")));
}

#[test]
fn a_bad_segment_is_named_and_an_earlier_checkpoint_used() {
    let experiment = experiment(UCMEC, 4000);
    let expected = uninterrupted_outcome(&experiment);
    for fault in ["is damaged: its checksum", "is damaged: it holds episodes", "is missing"] {
        let folder = Folder::with(&experiment);
        interrupt(&folder, "TERM", 1);
        let segments = folder.files("replay-");
        let updates = saved_updates(&folder);
        let newest = segments.last().unwrap();
        let mut bytes = std::fs::read(newest).unwrap();
        *bytes.iter_mut().nth_back(100).unwrap() ^= 1;
        match fault {
            "is missing" => std::fs::remove_file(newest).unwrap(),
            "is damaged: its checksum" => folder.write(newest, bytes),
            _ => folder.write(newest, std::fs::read(&segments[0]).unwrap()),
        }
        let log = folder.ok("resume out/x").stderr;
        let name = newest.file_name().unwrap().display();
        assert!(log.contains(&format!("attempt-1/{name} {fault}")), "{log}");
        assert!(log.contains(&format!("resuming at update {}\n", updates - 1)), "{log}");
        assert!(folder.outcome() == expected);
    }
}

#[test]
fn threads_change_no_bit_and_the_policy_file_plays_as_it_was_evaluated() {
    let gumbel = UCMEC.replace("iql", "maddpg");
    let soft = NOMA.replace("matd3", "masac");
    let on_grid = NOMA.replace("'matd3'", "'vdn'\nmemory = 'gru'\ndueling = true");
    for (start, metric) in [
        (NOMA, "cost"),
        (UCMEC, "delay_ms"),
        (&gumbel, "delay_ms"),
        (&soft, "cost"),
        (&on_grid, "cost"),
    ] {
        let train_on = |threads: usize| {
            let folder = Folder::with(&experiment(start, 12));
            // These batches are large enough to be split between threads.
            folder.ok(&format!("train x.toml --threads {threads} --set method.batch_slots=600"));
            folder
        };
        let one = train_on(1);
        let five = train_on(5);
        assert!(one.outcome() == five.outcome());
        let row = one.results().remove(0);
        let played = one.json(&format!("simulate --episodes 5 --policy out/x/{}", row["policy"]));
        assert!((played[metric].as_f64().unwrap() / number(&row, metric) - 1.0).abs() < 1e-5);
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
        ("noma", "iql", "scenario.action_levels = 0", "set `scenario.action_levels` to 2 or more"),
        ("noma", "qmix", "scenario.action_levels = 1", "must be at least 2 for a grid"),
        ("noma", "vdn", "reward = 'own'", "reward` has no effect on vdn"),
        ("noma", "masac", "memory = 'gru'", "memory` has no effect on masac"),
        ("noma", "masac", "action_noise = [1, 1]", "action_noise` has no effect on masac"),
        ("noma", "iql", "sequence_length = 5", "sequence_length` has no effect without memory"),
        (
            "noma",
            "iql",
            "memory = 'gru'\nsequence_length = 2\nscenario.slots = 5000\nepisodes = 9\nactor_hidden = [128]",
            "activations a step",
        ),
        ("noma", "qmix", "mixing_width = 1024\nbatch_slots = 40000", "activations a minibatch"),
        ("noma", "happo", "actor = 'shared'", "updates one actor after another"),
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
        [[true, true], [true, true]]
    );
}
