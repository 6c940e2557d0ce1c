//! These tests inject one fault at a time. `await_progress` before and after a fault shows that it
//! struck in the middle of a run.

use crate::rig::process::{Process, wait_for, wait_until};
use crate::rig::proxy::Target;
use crate::rig::{Rig, done, experiment, list, name_of, s3};
use crate::telemetry::metric;

#[test]
fn actors_are_frozen_and_killed() {
    let mut rig = Rig::new();
    let learner = rig.start("learner --metrics 127.0.0.1:0");
    let mut actors = rig.actors(3);
    rig.submit(&experiment("actors", 2));
    wait_until("the actors", || metric(&learner, "brink_learner_actors") == 3.0);
    rig.await_progress();

    actors[0].signal("STOP");
    wait_until("its work to go to others", || {
        metric(&learner, "brink_learner_reissued_total") > 0.0
    });
    rig.await_progress();
    actors[0].signal("CONT");
    rig.await_progress();

    actors[1].kill();
    rig.await_progress();
    actors[0].kill();
    actors[2].kill();
    wait_until("no actors", || rig.status()["bottleneck"] == "no-actors");
    let _new_actors = rig.actors(2);
    rig.await_progress();
    rig.finish();
}

#[test]
fn a_killed_learners_runs_go_on_from_their_checkpoints() {
    let mut rig = Rig::new();
    let mut first_learner = rig.start("learner");
    let _actors = rig.actors(2);
    rig.submit(&experiment("killed", 2));
    let run = rig.await_progress();
    let folder = rig.path(&format!("store/killed/runs/{}/attempt-1", run["run"].as_str().unwrap()));
    wait_until("a checkpoint and then curves", || {
        folder.join("curve.csv").exists() && {
            let names = folder.read_dir().unwrap().map(|entry| entry.unwrap().file_name());
            names.into_iter().any(|name| name.to_string_lossy().ends_with(".safetensors"))
        }
    });
    first_learner.kill();
    let second_learner = rig.start("learner");
    let name = name_of(&second_learner);
    let resumed =
        rig.await_progress_of(|current| current["run"] == run["run"] && current["learner"] == name);
    assert_ne!(resumed["resumed_at_update"], 0);
    rig.finish();
}

#[test]
fn sigterm_checkpoints_and_gives_the_leases_back() {
    let mut rig = Rig::new();
    // Without the checkpoint the second learner would start from nothing, and without the release
    // of the lease it would start in an hour.
    let mut first_learner = rig.start("learner --lease 3600 --checkpoint-every 3600");
    let _actors = rig.actors(1);
    rig.submit(&experiment("evicted", 0));
    let run = rig.await_progress();
    first_learner.signal("TERM");
    assert_eq!(first_learner.exit_code(), 0);
    assert!(list(&rig.status()["learners"]).is_empty());
    let _second_learner = rig.start("learner");
    let resumed = rig.await_progress_of(|current| current["run"] == run["run"]);
    assert!(resumed["resumed_at_update"].as_u64().unwrap() * 3 >= done(&run));
    rig.finish();
}

#[test]
fn a_learner_frozen_in_the_middle_of_a_write_changes_nothing_when_it_wakes() {
    let mut rig = Rig::on_s3();
    let (mut frozen_learner, _, to_s3) = rig.proxied_learner();
    let _actors = rig.actors(2);
    rig.submit(&experiment("frozen", 2));
    rig.await_progress();
    to_s3.change(|rules| rules.hold_patterns = vec!["PUT ", "/checkpoint-"]);
    let request = wait_for("a checkpoint on its way", || to_s3.rules().held_request);
    let delayed_path = request.split(' ').nth(1).unwrap().strip_prefix("/bucket/").unwrap();
    frozen_learner.signal("STOP");
    let _successor = rig.start("learner");
    rig.finish();

    let s3 = rig.s3.as_ref().unwrap();
    let before = s3.objects();
    assert!(!before.contains_key(delayed_path));
    to_s3.change(|rules| rules.hold_patterns.clear());
    frozen_learner.signal("CONT");
    frozen_learner.await_log("another learner has taken it");
    wait_until("its runs to end", || {
        let status = rig.status();
        let learners = list(&status["learners"]);
        learners.len() == 2 && learners.iter().all(|learner| list(&learner["runs"]).is_empty())
    });
    frozen_learner.signal("TERM");
    assert_eq!(frozen_learner.exit_code(), 0);
    let after = s3.objects();
    assert_ne!(before, after, "the frozen learner wrote nothing");
    let is_from_first_attempt =
        |path: &str| path.contains("/attempt-1/") || path.ends_with("000001.progress.json");
    for (path, bytes) in before.iter().filter(|(path, _)| !is_from_first_attempt(path)) {
        assert!(after.get(path) == Some(bytes), "{path} has changed");
    }
    rig.restart_redis_empty();
    rig.finish();
}

#[test]
fn connections_are_cut_and_stalled() {
    let mut rig = Rig::new();
    let (_learner, to_learner, _) = rig.proxied_learner();
    let _actors = rig.actors(2);
    rig.submit(&experiment("cables", 0));
    rig.await_progress();
    let proxies = [&to_learner, &rig.to_redis, &rig.actors_to_redis];
    for proxy in proxies {
        let connection_count = proxy.rules().connection_count;
        proxy.cut();
        rig.await_progress();
        assert!(proxy.rules().connection_count > connection_count);
    }
    let connection_count = to_learner.rules().connection_count;
    proxies.iter().for_each(|proxy| proxy.stall());
    wait_until("an actor to hang up and call again", || {
        to_learner.rules().connection_count > connection_count
    });
    rig.await_progress();
    rig.finish();
}

#[test]
fn s3_is_away_for_a_while_and_is_read_by_status_and_resume() {
    let mut rig = Rig::on_s3();
    let (mut learner, _, to_s3) = rig.proxied_learner();
    let _actors = rig.actors(2);
    rig.submit(&experiment("über s3", 0));
    rig.await_progress();
    let s3_server = to_s3.redirect(Target::Nowhere);
    learner.await_log("cannot write s3://");
    wait_until("`status` to say so", || rig.status()["learners"][0]["trouble"].is_string());
    to_s3.redirect(s3_server);
    rig.await_progress_of(|run| run["resumed_at_update"] != 0);
    learner.signal("TERM");
    assert_eq!(learner.exit_code(), 0);
    assert!(!learner.log().contains(s3::SECRET_KEY));

    let run_on_store = |subcommand| {
        let mut process: Process =
            rig.spawn(rig.command(subcommand).arg(format!("{}/über s3", s3::STORE)));
        assert_eq!(process.exit_code(), 0);
        process.log()
    };
    assert!(run_on_store("status").contains("interrupted"));
    run_on_store("resume");
    assert!(!run_on_store("status").contains("interrupted"));
    // Redis still has the runs as waiting, and the store corrects it.
    let _next_learner = rig.start("learner");
    rig.finish();
}

#[test]
fn a_folder_that_goes_missing_is_not_taken_for_an_empty_store() {
    let mut rig = Rig::new();
    let learner = rig.start("learner");
    rig.submit(&experiment("unmounted", 0));
    std::fs::rename(rig.path("store"), rig.path("away")).unwrap();
    let _actors = rig.actors(1);
    learner.await_log("is gone");
    assert!(rig.expect(1, "cancel unmounted --timeout 1").contains("no learner"));
    assert!(!rig.path("store").exists());
    rig.restart_redis_empty();
    std::fs::rename(rig.path("away"), rig.path("store")).unwrap();
    rig.await_progress();
    rig.finish();
}
