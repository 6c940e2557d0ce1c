//! `submit` and `cancel`, and a Redis that forgets them.

use crate::rig::process::wait_until;
use crate::rig::{Rig, done, experiment, list};

#[test]
fn redis_restarts_empty_midway_and_right_after_a_submit_and_a_cancel() {
    let mut rig = Rig::new();
    let _learners = [rig.start("learner"), rig.start("learner")];
    let _actors = rig.actors(2);
    rig.submit(&experiment("forgotten", 2));
    rig.restart_redis_empty();
    rig.await_progress();
    let mut submit = rig.start("submit it.toml --wait");
    submit.await_log("submitted");
    rig.restart_redis_empty();
    rig.await_progress();

    rig.expect(0, "cancel forgotten");
    rig.restart_redis_empty();
    assert_eq!(submit.exit_code(), 1);
    wait_until("the runs to stop", || {
        let status = rig.status();
        let is_idle = |learner: &&serde_json::Value| list(&learner["runs"]).is_empty();
        list(&status["learners"]).iter().filter(is_idle).count() == 2
            && status["experiments"][0]["state"] == "cancelled"
    });
    assert_eq!(rig.experiment_status()["left"], 0);

    rig.expect(0, "submit it.toml");
    let resumed = rig.await_progress();
    assert!(resumed["resumed_at_update"] != 0 && done(&resumed) > 0);
    rig.finish();
}

#[test]
fn a_request_waits_for_a_learner_through_a_restart_of_redis() {
    let mut rig = Rig::new();
    rig.write(&experiment("early", 0));
    assert!(rig.expect(1, "submit it.toml --timeout 1").contains("no learner"));
    let mut submit = rig.start("submit it.toml --wait");
    submit.await_log("waiting for a learner");
    rig.restart_redis_empty();
    let _learner = rig.start("learner --local-actors 1");
    assert_eq!(submit.exit_code(), 0);
    rig.finish();

    assert!(rig.expect(2, "submit it.toml --set method.epochs=2").contains("`method.epochs`"));
    assert!(rig.expect(2, "cancel unknown").contains("nothing was submitted"));
    assert!(rig.expect(2, "cancel ../early").contains("names a folder"));
    rig.write(&experiment("early", 0).replace("[7]", "[7, 8]"));
    rig.expect(0, "submit it.toml --wait");
    rig.finish();
    let runs =
        std::fs::read_dir(rig.path("store/early/runs")).unwrap().map(|run| run.unwrap().path());
    assert_eq!(runs.filter(|run| !run.join("attempt-2").exists()).count(), 6);
}

#[test]
fn a_run_that_diverges_fails_alone() {
    let mut rig = Rig::new();
    let _processes = [rig.start("learner"), rig.start("actor")];
    rig.set_throttled(false);
    rig.write(&experiment("diverges", 0).replace("'ippo'", "'ippo'\ncritic_learning_rate = 1e38"));
    assert!(rig.expect(1, "submit it.toml --wait").contains("not finite"));
    let status = rig.experiment_status();
    assert_eq!((&status["finished"], &status["failed"]), (&2.into(), &1.into()));
    assert!(rig.expect(0, "status").contains("not finite"));
}

#[test]
fn a_run_whose_learner_always_dies_fails_until_it_is_submitted_again() {
    let mut rig = Rig::new();
    let _actors = rig.actors(1);
    let learner_command = "learner --runs 1 --max-attempts 2 --checkpoint-every 3600";
    let mut learner = rig.start(learner_command);
    rig.submit(&experiment("poison", 0).replace("'ippo'", "'mr-mappo'\nname = 'twin'"));
    for _ in 0..2 {
        let name = crate::rig::name_of(&learner);
        rig.await_progress_of(|run| run["learner"] == name);
        learner.kill();
        rig.restart_redis_empty();
        learner = rig.start(learner_command);
    }
    wait_until("the run to fail", || rig.experiment_status()["state"] == "failed");
    assert!(rig.expect(0, "status").contains("2 attempts in a row"));
    rig.expect(0, "submit it.toml");
    rig.finish();
}

#[test]
fn last_attempts_run_side_by_side_once_they_have_checkpoints() {
    let mut rig = Rig::new();
    let _actors = rig.actors(1);
    let mut first = rig.start("learner --runs 3 --checkpoint-every 3600");
    rig.submit(&experiment("survivors", 0));
    wait_until("both runs", || rig.midway().len() == 2);
    first.kill();
    let second = rig.start("learner --runs 3 --max-attempts 2");
    let name = crate::rig::name_of(&second);
    wait_until("both runs to go on", || {
        rig.midway().iter().filter(|run| run["learner"] == name).count() == 2
    });
    rig.finish();
}

#[test]
fn keys_are_prefixed_and_expire_and_weights_are_announced_and_pruned() {
    let mut rig = Rig::new();
    let _processes = [rig.start("learner"), rig.start("actor")];
    rig.submit(&experiment("tidy", 2));
    let run = rig.await_progress();
    rig.redis_cli("subscribe brink:weights").await_log(run["run"].as_str().unwrap());
    let count_weights = || {
        let mut keys = rig.redis_cli("keys *");
        assert_eq!(keys.exit_code(), 0);
        assert!(keys.log().lines().all(|key| key.starts_with("brink:")), "{}", keys.log());
        let keyspace = rig.redis_cli("info keyspace").await_log("db0:keys=");
        let (key_count, rest) = keyspace.split_once(',').unwrap();
        assert!(rest.starts_with(&format!("expires={key_count},")), "{keyspace}");
        keys.log().matches(":weights:").count()
    };
    rig.await_progress();
    // Each run has three versions in play, and one that the next will replace.
    assert!((1..=8).contains(&count_weights()));
    rig.finish();
    assert_eq!(count_weights(), 0);
}
