//! The user's own data reaches learners and actors that cannot see its files.

use crate::rig::process::wait_until;
use crate::rig::{Rig, experiment};

#[test]
fn data_travels_to_the_store_and_once_to_each_actor() {
    let mut rig = Rig::new();
    let private_folder = tempfile::tempdir().unwrap();
    let files = ["positions", "tasks"].map(|kind| (kind, private_folder.path().join(kind)));
    let write_files = || {
        let shipped = concat!(env!("CARGO_MANIFEST_DIR"), "/../experiments/own-data");
        for (kind, path) in &files {
            std::fs::copy(format!("{shipped}/{kind}.csv"), path).unwrap();
        }
    };
    let keys: String =
        files.iter().map(|(kind, path)| format!("{kind}_file = {path:?}\n")).collect();
    let mut first_learner = rig.start("learner");
    write_files();
    rig.submit(&experiment("own", 0).replace("[scenario]\n", &format!("[scenario]\n{keys}")));
    files.iter().for_each(|(_, path)| std::fs::remove_file(path).unwrap());
    assert_eq!(std::fs::read_dir(rig.path("store/own/data")).unwrap().count(), 2);
    let early_actor = rig.start("actor");
    rig.await_progress();

    // Now only the store has the data.
    first_learner.kill();
    rig.restart_redis_empty();
    let _second_learner = rig.start("learner");
    rig.await_progress();
    // Redis loses the data again, after the learner has uploaded it.
    rig.restart_redis_empty();
    let late_actor = rig.start("actor");
    wait_until("the late actor to get the data", || late_actor.log().contains("fetched tasks-"));
    rig.set_throttled(false);
    wait_until("the experiment to finish", || rig.experiment_status()["state"] == "finished");
    for actor in [&early_actor, &late_actor] {
        assert_eq!(actor.log().matches("fetched ").count(), 2, "{}", actor.log());
    }
    // `brink train`, which the results are compared with, needs the files.
    write_files();
    rig.finish();
}
