//! Whole runs of `brink train`.

use std::path::Path;

use brink_learner::Device;
use brink_nn::Torch;
use tempfile::TempDir;

use crate::bare_command;
use crate::rig::process::{Process, brink_path, wait_until};
use crate::rig::{Results, brink, results};

const SEEDS: usize = 4;
const LEARNING: &str = "seeds = [1, 2, 3, 4]\n[scenario]\ndevices = 10\n\
    [[method]]\nalgorithm = 'mappo'\nepisodes = 800\nepisodes_per_update = 8\nminibatches = 2\n\
    actor_learning_rate = 1e-3\nactor_hidden = [32, 32]\ncritic_hidden = [32, 32]\n\
    [evaluation]\nperiodic_episodes = 0";

pub fn torch_devices() -> impl Iterator<Item = &'static str> {
    Torch::all().unwrap().into_iter().map(|torch| Device::Torch(torch).name())
}

fn folder_with(experiment: &str) -> TempDir {
    let folder = TempDir::new().unwrap();
    std::fs::write(folder.path().join("it.toml"), format!("name = 'it'\n{experiment}")).unwrap();
    folder
}

fn run(folder: &Path, words: &str) -> Results {
    let output = brink().args(words.split_whitespace()).current_dir(folder).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    results(&std::fs::read(folder.join("out/it/results.csv")).unwrap())
}

/// `experiment` has no name.
pub fn train(experiment: &str, flags: &str) -> Results {
    run(folder_with(experiment).path(), &format!("train it.toml {flags}"))
}

/// The mean and the standard deviation.
fn cost(rows: &Results) -> (f64, f64) {
    let costs: Vec<f64> = rows.iter().map(|row| row["cost"].parse().unwrap()).collect();
    let mean = costs.iter().sum::<f64>() / costs.len() as f64;
    let squares: f64 = costs.iter().map(|cost| (cost - mean) * (cost - mean)).sum();
    (mean, (squares / (costs.len() - 1) as f64).sqrt())
}

#[test]
fn training_reaches_the_native_cost_within_the_spread_of_the_seeds() {
    let (untrained, _) = cost(&train(LEARNING, "--set method.episodes=1"));
    let (native, spread) = cost(&train(LEARNING, ""));
    assert!(untrained - native > 3.0 * spread, "{untrained} to {native} ± {spread} proves nothing");
    for device in torch_devices() {
        let rows = train(LEARNING, &format!("--device {device}"));
        assert!(rows.len() == SEEDS && rows.iter().all(|row| row["device"] == device));
        let (found, _) = cost(&rows);
        println!("parity: training on {device}: {found:.3}, native {native:.3} ± {spread:.3}");
        assert!((found - native).abs() < spread);
    }
}

#[test]
fn threads_change_no_bit_of_a_result() {
    // Batches large enough for libtorch to share them out, if it were let.
    let experiment = "seeds = [1]\n[[method]]\nalgorithm = 'ippo'\nepisodes = 64\n\
        episodes_per_update = 32\nepochs = 1\n[evaluation]\nepisodes = 2\nperiodic_episodes = 0";
    for device in torch_devices() {
        let on = |threads| train(experiment, &format!("--device {device} --threads {threads}"));
        assert_eq!(on(1), on(3));
    }
}

#[test]
fn tf32_is_recorded_and_changes_the_bits_but_not_the_cost() {
    if !torch_devices().any(|device| device == "cuda") {
        let refusal = "cuda-tf32".parse::<Device>().unwrap_err();
        return assert!(refusal.contains("no GPU") || refusal.contains("no CUDA"), "{refusal}");
    }
    let [full, tf32] =
        ["cuda", "cuda-tf32"].map(|device| train(LEARNING, &format!("--device {device}")));
    assert!(tf32.iter().all(|row| row["device"] == "cuda-tf32"));
    assert_ne!(tf32[0]["weights_sha256"], full[0]["weights_sha256"]);
    assert_eq!(tf32, train(LEARNING, "--device cuda-tf32 --threads 1"));
    let (wanted, spread) = cost(&full);
    let (found, _) = cost(&tf32);
    println!("parity: training on cuda-tf32: {found:.3}, cuda {wanted:.3} ± {spread:.3}");
    assert!((found - wanted).abs() < spread);
}

#[test]
fn a_run_begun_on_one_back_end_is_resumed_on_the_other() {
    let experiment = "seeds = [1]\n[[method]]\nalgorithm = 'mr-mappo'\nepisodes = 1500\n\
        guidance_episodes = 0\npolicy_lag = 1\nepochs = 1\nminibatches = 1\nactor_hidden = [8]\n\
        critic_hidden = [8]\n[evaluation]\nperiodic_episodes = 0";
    let cost_of = |rows: &Results| rows[0]["cost"].parse::<f64>().unwrap();
    let unbroken = train(experiment, "");
    for [first, second] in torch_devices().flat_map(|device| [["cpu", device], [device, "cpu"]]) {
        let folder = folder_with(experiment);
        let mut command = brink();
        command.args(["train", "it.toml", "--checkpoint-every", "0", "--device", first]);
        let mut begun = Process::start(command.current_dir(&folder), folder.path());
        let curve = format!("out/it/runs/{}/attempt-1/curve.csv", unbroken[0]["run"]);
        wait_until("a checkpoint, which the curve follows", || folder.path().join(&curve).exists());
        begun.signal("TERM");
        assert_ne!(begun.exit_code(), 0, "it is over too soon");

        let rows = run(folder.path(), &format!("resume out/it --device {second}"));
        assert_eq!(rows[0]["device"], format!("{first}+{second}"));
        assert_eq!(rows[0]["mixed"], "false");
        assert!((cost_of(&rows) / cost_of(&unbroken) - 1.0).abs() < 0.02, "{rows:?} {unbroken:?}");
    }
}

#[test]
fn a_want_of_memory_names_the_keys_to_lower_and_spares_the_other_runs() {
    let folder = folder_with(
        "seeds = [1]\n[scenario]\ndevices = 200\narrival_probability = 1\n\
         [[method]]\nalgorithm = 'mappo'\nepisodes = 250\nepisodes_per_update = 250\n\
         minibatches = 1\nactor_hidden = [4096]\n[[method]]\nalgorithm = 'local-all'\n\
         [evaluation]\nepisodes = 1\nperiodic_episodes = 0",
    );
    // The hidden layer takes 16 GB, and the process may have 8.
    let script = "ulimit -d 8000000 && exec \"$0\" train it.toml --device torch-cpu --threads 2";
    let mut shell = bare_command("sh");
    shell.args(["-c", script]).arg(brink_path()).current_dir(&folder);
    let output = shell.output().unwrap();
    let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert_eq!(output.status.code(), Some(1), "{said}");
    assert!(said.contains("out of memory: lower method.episodes_per_update"), "{said}");
    assert!(!said.contains("panicked") && !said.contains("frame #"), "{said}");
    let rows = results(&std::fs::read(folder.path().join("out/it/results.csv")).unwrap());
    assert_eq!(rows.iter().map(|row| &row["method"]).collect::<Vec<_>>(), ["local-all"]);
}

#[test]
fn an_off_policy_run_is_killed_and_resumed_to_the_same_bits() {
    let experiment = "seeds = [1]\n[scenario]\ndevices = 4\n[[method]]\nalgorithm = 'matd3'\n\
        episodes = 400\nreplay_episodes = 20\nsteps_per_update = 2\nactor_hidden = [8]\n\
        critic_hidden = [8]\n[evaluation]\nperiodic_episodes = 0";
    for device in torch_devices() {
        let unbroken = train(experiment, &format!("--device {device} --threads 1"));
        let (folder, mut command) = (folder_with(experiment), brink());
        command.args(["train", "it.toml", "--checkpoint-every", "0", "--device", device]);
        let mut begun = Process::start(command.current_dir(&folder), folder.path());
        let curve = format!("out/it/runs/{}/attempt-1/curve.csv", unbroken[0]["run"]);
        let rows = || std::fs::read_to_string(folder.path().join(&curve)).unwrap_or_default();
        wait_until("the buffer to turn over", || rows().lines().count() > 30);
        begun.kill();
        assert!(rows().lines().count() < 400, "it is over too soon");
        let resume = format!("resume out/it --device {device} --threads 3");
        assert_eq!(run(folder.path(), &resume), unbroken);
    }
}
