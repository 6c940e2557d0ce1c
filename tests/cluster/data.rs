//! The user's own data reaches learners and actors that cannot see its files.

use crate::rig::process::wait_until;
use crate::rig::{Rig, experiment};

#[test]
fn data_travels_to_the_store_and_once_to_each_actor() {
    let (mut rig, private) = (Rig::new(), tempfile::tempdir().unwrap());
    let files = ["positions", "tasks"].map(|sort| (sort, private.path().join(sort)));
    let put_files = || {
        let shipped = concat!(env!("CARGO_MANIFEST_DIR"), "/../experiments/own-data");
        for (sort, path) in &files {
            std::fs::copy(format!("{shipped}/{sort}.csv"), path).unwrap();
        }
    };
    let keys: String =
        files.iter().map(|(sort, path)| format!("{sort}_file = {path:?}\n")).collect();
    let mut first = rig.start("learner");
    put_files();
    rig.submit(&experiment("own", 0).replace("[scenario]\n", &format!("[scenario]\n{keys}")));
    files.iter().for_each(|(_, path)| std::fs::remove_file(path).unwrap());
    assert_eq!(std::fs::read_dir(rig.path("store/own/data")).unwrap().count(), 2);
    let early = rig.start("actor");
    rig.await_progress();

    // Now only the store has the data.
    first.kill();
    rig.restart_redis_empty();
    let _second = rig.start("learner");
    rig.await_progress();
    // And Redis loses it again, after the learner has offered it.
    rig.restart_redis_empty();
    let late = rig.start("actor");
    wait_until("the late actor to get the data", || late.log().contains("fetched tasks-"));
    rig.set_crawling(false);
    wait_until("the experiment to finish", || rig.experiment_status()["state"] == "finished");
    for actor in [&early, &late] {
        assert_eq!(actor.log().matches("fetched ").count(), 2, "{}", actor.log());
    }
    // For `brink train`, which the results are compared with.
    put_files();
    rig.finish();
}
