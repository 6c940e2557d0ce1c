//! Off-policy and recurrent runs through a cluster, replay included.

use crate::rig::process::wait_until;
use crate::rig::{EPISODES, Rig, name_of};

#[test]
fn a_frozen_learners_replay_passes_to_the_next_and_its_waking_harms_nothing() {
    let keys = format!(
        "episodes = {EPISODES}\nepisodes_per_update = 3\npolicy_lag = 1\nreplay_episodes = 20\n\
         steps_per_update = 2\nbatch_slots = 8\nactor_hidden = [8]"
    );
    let experiment = format!(
        "name = 'replay'\nseeds = [7]\n[scenario]\nkind = 'ucmec'\nusers = 3\nslots = 5\n\
         [[method]]\nalgorithm = 'matd3'\ncritic_hidden = [8]\n{keys}\n\
         [[method]]\nalgorithm = 'iql'\n{keys}\n[evaluation]\nepisodes = 9\nperiodic_episodes = 3\n"
    );
    let mut rig = Rig::on_s3();
    let first_learner = rig.start("learner");
    let _actors = rig.actors(2);
    rig.submit(&experiment);
    let run = rig.await_progress()["run"].as_str().unwrap().to_string();
    let store_has =
        |part: &str| rig.s3.as_ref().unwrap().objects().keys().any(|path| path.contains(part));
    wait_until("a checkpoint", || store_has(&format!("{run}/attempt-1/checkpoint-")));
    first_learner.signal("STOP");

    let second_learner = rig.start("learner");
    let name = name_of(&second_learner);
    let resumed =
        rig.await_progress_of(|current| current["run"] == run && current["learner"] == name);
    assert_ne!(resumed["resumed_at_update"], 0);
    wait_until("replay under the new fence", || store_has(&format!("{run}/attempt-2/replay-")));
    first_learner.signal("CONT");
    rig.finish();
    assert!(!second_learner.log().contains("going back"), "{}", second_learner.log());
}

#[test]
fn memory_turns_mixers_and_temperatures_give_the_bits_of_one_machine() {
    let methods = [
        "'happo'\nmemory = 'gru'\nsequence_length = 3",
        "'masac'",
        "'vdn'\ndueling = true",
        "'qmix'\nmemory = 'gru'",
    ];
    let mut experiment = "name = 'new'\nseeds = [7]\n[scenario]\ndevices = 3\nslots = 5\n\
        [evaluation]\nepisodes = 9\nperiodic_episodes = 3\n"
        .to_string();
    for method in methods {
        experiment += &format!(
            "[[method]]\nalgorithm = {method}\nepisodes = 30\nepisodes_per_update = 3\n\
             actor_hidden = [8]\ncritic_hidden = [8]\n"
        );
    }
    let mut rig = Rig::new();
    let _learner = rig.start("learner");
    let _actors = rig.actors(2);
    rig.submit(&experiment);
    rig.finish();
}
