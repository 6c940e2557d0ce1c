//! Constraints, tasks' latencies and searches give on a cluster what they give on one machine.

use crate::rig::{Rig, brink};

const EXPERIMENT: &str = "name = 'limited'\nseeds = [7]\n[scenario]\ndevices = 4\noffloading = 'partial'\n\
    [[method]]\nalgorithm = 'mr-mappo-plus'\nepisodes = 160\npolicy_lag = 1\n\
    at_least = { fairness = 0.99 }\n[evaluation]\nepisodes = 30\nperiodic_episodes = 3\n";

#[test]
fn a_search_and_its_tuned_file_are_the_same_on_a_cluster() {
    let mut rig = Rig::new();
    rig.set_throttled(false);
    let _learner = rig.start("learner");
    let _actors = rig.actors(2);
    rig.write(EXPERIMENT);
    rig.expect(0, "tune it.toml --trials 4 --out on-cluster");
    assert!(rig.path("store/limited-tuning/results.csv").exists());
    let mut local = brink();
    local.args("tune it.toml --trials 4 --out local".split(' ')).current_dir(rig.path(""));
    assert_eq!(rig.spawn(&mut local).exit_code(), 0);
    let read = |path: &str| std::fs::read_to_string(rig.path(path)).unwrap();
    let tuned = read("on-cluster/tuned.toml");
    assert_eq!(tuned, read("local/tuned.toml"));

    let (_, after_name) = tuned.split_once("-tuned\"").unwrap();
    rig.submit(&format!("name = 'tuned'{after_name}"));
    rig.finish();
    let files = walkdir::WalkDir::new(rig.path("store/tuned")).into_iter().flatten();
    assert_eq!(files.filter(|file| file.file_name() == "latency.csv").count(), 1);
}
