//! A cluster whose learners train on torch, fed by actors on the native back end.

use crate::rig::process::wait_until;
use crate::rig::{Rig, experiment, name_of, results};
use crate::training::{torch_devices, train};

#[test]
fn a_killed_torch_learners_runs_go_on_to_the_same_bits() {
    for device in torch_devices() {
        let (mut rig, text) = (Rig::new(), experiment("killed", 1));
        let learner = format!("learner --device {device}");
        let (mut first, _actors) = (rig.start(&learner), rig.actors(2));
        rig.submit(&text);
        let run = rig.await_progress();
        let curve =
            format!("store/killed/runs/{}/attempt-1/curve.csv", run["run"].as_str().unwrap());
        wait_until("a checkpoint, which the curve follows", || rig.path(&curve).exists());
        first.kill();

        let second = rig.start(&learner);
        let name = name_of(&second);
        let resumed =
            rig.await_progress_of(|now| now["run"] == run["run"] && now["learner"] == name);
        assert_ne!(resumed["resumed_at_update"], 0);
        rig.set_throttled(false);
        wait_until("the experiment to finish", || rig.experiment_status()["state"] == "finished");

        let rows = results(&std::fs::read(rig.path("store/killed/results.csv")).unwrap());
        assert_eq!(rows.iter().map(|row| &row["device"]).collect::<Vec<_>>(), [device, device, ""]);
        assert_eq!(rows, train(text.split_once('\n').unwrap().1, &format!("--device {device}")));
    }
}

#[test]
fn a_policy_that_train_plays_on_the_gpu_ends_as_it_does_with_actors() {
    // Wide enough, and with enough agents, for the GPU to run the policy.
    let unnamed = "seeds = [1]\n[scenario]\ndevices = 60\n[[method]]\nalgorithm = 'mr-mappo'\n\
        episodes = 12\nepisodes_per_update = 3\nguidance_episodes = 6\npolicy_lag = 1\nepochs = 1\n\
        actor_hidden = [512, 512]\n[evaluation]\nepisodes = 4\nperiodic_episodes = 0";
    for device in torch_devices() {
        let mut rig = Rig::new();
        rig.set_throttled(false);
        let _learner = rig.start(&format!("learner --device {device}"));
        let _actors = rig.actors(2);
        rig.submit(&format!("name = 'wide'\n{unnamed}"));
        wait_until("the experiment to finish", || rig.experiment_status()["state"] == "finished");

        let rows = results(&std::fs::read(rig.path("store/wide/results.csv")).unwrap());
        assert_eq!(rows[0]["device"], device);
        assert_eq!(rows, train(unnamed, &format!("--device {device}")));
    }
}
