//! The number of actors and learners changes nothing.

use crate::rig::process::wait_until;
use crate::rig::{Rig, experiment, list, name_of};

#[test]
fn any_number_of_actors_and_learners_gives_the_bits_of_train() {
    for (actors, learners) in [(1, 1), (3, 2), (8, 1)] {
        let mut rig = Rig::new();
        let _actors = rig.actors(actors);
        let learners: Vec<_> = (0..learners).map(|_| rig.start("learner")).collect();
        for lag in [0, 2] {
            rig.set_throttled(true);
            rig.submit(&experiment(&format!("lag {lag}"), lag));
            for name in learners.iter().map(name_of) {
                rig.await_progress_of(|run| run["learner"] == name);
            }
            wait_until("every actor to have played", || {
                list(&rig.status()["actors"]).iter().filter(|actor| actor["episodes"] != 0).count()
                    == actors
            });
            rig.finish();
        }
    }
}

#[test]
fn actors_and_learners_come_and_go_midway() {
    for lag in [0, 2] {
        let mut rig = Rig::new();
        let mut first_learner = rig.start("learner");
        rig.submit(&experiment("café", lag));
        first_learner.await_log("waiting for actors");
        assert_eq!(rig.status()["bottleneck"], "no-actors");
        let mut actors = rig.actors(1);
        rig.await_progress();
        actors.extend(rig.actors(2));
        let second_learner = rig.start("learner");
        let name = name_of(&second_learner);
        rig.await_progress_of(|run| run["learner"] == name && run["resumed_at_update"] != 0);
        first_learner.await_log("handing it over");
        for process in actors[..2].iter_mut().chain([&mut first_learner]) {
            process.signal("TERM");
            assert_eq!(process.exit_code(), 0);
        }
        rig.await_progress();
        rig.finish();
    }
}

#[test]
fn a_learner_with_local_actors_needs_no_others() {
    let mut rig = Rig::new();
    let _learner = rig.start("learner --local-actors 2");
    rig.write(&experiment("alone", 2));
    assert!(rig.expect(0, "submit it.toml --wait").contains("store/alone"));
    assert_eq!(rig.experiment_status()["state"], "finished");
    rig.finish();
}

#[test]
fn trajectories_above_the_message_limit_of_grpc_arrive() {
    let mut rig = Rig::new();
    let _processes = [rig.start("learner"), rig.start("actor --threads 2")];
    // 500 devices × 500 slots × 11 numbers is 11 MB.
    rig.submit(
        "name = 'large'\nseeds = [1]\n[scenario]\ndevices = 500\nslots = 500\n[[method]]\n\
         algorithm = 'ippo'\nactor = 'shared'\nepisodes = 4\nepisodes_per_update = 2\nepochs = 1\n\
         actor_hidden = [4]\ncritic_hidden = [4]\n[evaluation]\nepisodes = 1\nperiodic_episodes = 0",
    );
    rig.finish();
}
