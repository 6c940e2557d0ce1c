//! A seeded schedule of mixed faults. `CHAOS_SEED` picks another.

use std::time::Duration;

use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

use crate::rig::process::{wait_for, wait_until};
use crate::rig::proxy::Target;
use crate::rig::{Rig, done, experiment, list, name_of};

#[derive(Clone, Copy, Debug)]
enum Fault {
    KillActor,
    KillAllActors,
    FreezeActor,
    KillLearner,
    EvictLearner,
    FreezeLearner,
    EmptyRedis,
    EvictKeys,
    CancelAndEmptyRedis,
    CutConnections,
    StallStreams,
    StallRedis,
    StoreAway,
}
use Fault::*;

const FAULTS: [Fault; 13] = [
    KillActor,
    KillAllActors,
    FreezeActor,
    KillLearner,
    EvictLearner,
    FreezeLearner,
    EmptyRedis,
    EvictKeys,
    CancelAndEmptyRedis,
    CutConnections,
    StallStreams,
    StallRedis,
    StoreAway,
];

/// Injects faults, each while a run is midway, and often before the cluster has recovered from the
/// one before.
fn survive_faults(fault_count: usize) {
    let seed = std::env::var("CHAOS_SEED").map_or(1, |seed| seed.parse().unwrap());
    let rng = &mut Xoshiro256PlusPlus::seed_from_u64(seed);
    let mut schedule: Vec<_> = FAULTS.into_iter().cycle().take(fault_count).collect();
    schedule.shuffle(rng);

    let mut rig = Rig::on_s3();
    let mut learners = [rig.proxied_learner(), rig.proxied_learner()];
    let mut actors = rig.actors(3);
    rig.submit(&experiment("chaos 0", 2));
    for (step, fault) in schedule.into_iter().enumerate() {
        let (run, learner_index) = wait_for("a run that is midway", || {
            let status = rig.experiment_status();
            if list(&status["runs"]).iter().any(|run| done(run) > crate::rig::EPISODES / 2) {
                rig.finish();
                rig.set_throttled(true);
                rig.submit(&experiment(&format!("chaos {}", step + 1), 2 * rng.random_range(0..2)));
            }
            rig.midway().into_iter().find_map(|run| {
                let learner_index =
                    learners.iter().position(|(process, ..)| run["learner"] == name_of(process))?;
                Some((run, learner_index))
            })
        });
        eprintln!("fault {step}: {fault:?}, {} episodes into {}", done(&run), rig.name);
        let (learner, to_learner, to_s3) = &mut learners[learner_index];
        let actor = rng.random_range(0..3);
        let pause = Duration::from_millis(rng.random_range(0..1500));
        match fault {
            KillActor => {
                actors[actor].kill();
                actors[actor] = rig.start("actor");
            }
            KillAllActors => {
                actors.iter_mut().for_each(|actor| actor.kill());
                actors = rig.actors(3);
            }
            FreezeActor => {
                actors[actor].signal("STOP");
                std::thread::sleep(2 * pause);
                actors[actor].signal("CONT");
            }
            KillLearner => {
                learner.kill();
                learners[learner_index] = rig.proxied_learner();
            }
            EvictLearner => {
                learner.signal("TERM");
                assert_eq!(learner.exit_code(), 0);
                learners[learner_index] = rig.proxied_learner();
            }
            FreezeLearner => {
                learner.signal("STOP");
                wait_until("its lease to run out", || {
                    list(&rig.status()["learners"])
                        .iter()
                        .all(|other| other["name"] != run["learner"])
                });
                std::thread::sleep(pause);
                learner.signal("CONT");
            }
            EmptyRedis => rig.restart_redis_empty(),
            EvictKeys => rig.evict("*", Some(rng.random())),
            CancelAndEmptyRedis => {
                assert_eq!(rig.spawn(rig.command("cancel").arg(&rig.name)).exit_code(), 0);
                rig.restart_redis_empty();
                wait_until("the cancellation", || rig.experiment_status()["state"] == "cancelled");
                rig.expect(0, "submit it.toml");
                rig.restart_redis_empty();
            }
            CutConnections => {
                [to_learner, to_s3, &rig.to_redis, &rig.actors_to_redis]
                    .iter()
                    .for_each(|proxy| proxy.cut());
            }
            StallStreams => to_learner.stall(),
            StallRedis => [&rig.to_redis, &rig.actors_to_redis][actor % 2].stall(),
            StoreAway => {
                let targets =
                    learners.each_ref().map(|(.., to_s3)| to_s3.redirect(Target::Nowhere));
                std::thread::sleep(4 * pause);
                learners
                    .iter()
                    .zip(targets)
                    .for_each(|((.., to_s3), target)| _ = to_s3.redirect(target));
            }
        }
        std::thread::sleep(pause);
    }
    rig.finish();
}

#[test]
fn one_fault_of_each_kind() {
    survive_faults(FAULTS.len());
}

#[test]
#[ignore = "takes about seven minutes"]
fn two_hundred_faults() {
    survive_faults(200);
}
