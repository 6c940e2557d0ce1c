//! Edits and upgrades through `submit`: each gives what it gives through `train`.

use crate::rig::process::wait_until;
use crate::rig::records::attribute_to_another_build;
use crate::rig::samples::{SAMPLES, assert_results_of_the_release, copy_samples};
use crate::rig::{EPISODES, Rig, experiment, list, results};

fn short_experiment(name: &str, episodes: u64) -> String {
    experiment(name, 1)
        .replace(&format!("episodes = {EPISODES}"), &format!("episodes = {episodes}"))
}

#[test]
fn a_releases_folders_are_carried_on_and_grown() {
    let rig = Rig::new();
    rig.set_throttled(false);
    copy_samples(&rig.path("store"));
    let _processes = [rig.start("learner"), rig.start("actor")];
    for sample in SAMPLES {
        rig.expect(0, &format!("submit store/{sample}.toml --wait --keep --set seeds=[1,2,3]"));
        let table = rig.path(&format!("store/{sample}/results.csv"));
        assert_results_of_the_release(sample, &table);
        assert!(results(&std::fs::read(table).unwrap()).iter().any(|row| row["seed"] == "3"));
    }
}

#[test]
fn runs_are_made_longer_evaluated_again_and_fine_tuned() {
    let mut rig = Rig::on_s3();
    rig.set_throttled(false);
    let learner = rig.start("learner");
    let _actor = rig.start("actor");
    rig.submit(&short_experiment("edited", 31));
    rig.finish();
    rig.submit(&short_experiment("edited", 62));
    rig.finish();
    rig.submit(&short_experiment("edited", 62).replace("episodes = 30", "episodes = 9"));
    rig.finish();
    for notice in ["carrying on from", "evaluating again"] {
        assert_eq!(learner.log().matches(notice).count(), 2, "{}", learner.log());
    }

    // No learner or actor can see this file.
    let private_folder = tempfile::tempdir().unwrap();
    let objects = rig.s3.as_ref().unwrap().objects();
    let (_, policy) = objects
        .iter()
        .find(|(path, _)| path.contains("/mr-mappo-") && path.ends_with("/policy.safetensors"))
        .unwrap();
    let path = private_folder.path().join("start.safetensors");
    std::fs::write(&path, policy).unwrap();
    let tuned = short_experiment("tuned", 31).replace("devices = 4", "devices = 6");
    rig.submit(&tuned.replace("epochs = 1", &format!("epochs = 1\ninit_from = {path:?}")));
    rig.finish();
    assert!(
        rig.s3
            .as_ref()
            .unwrap()
            .objects()
            .keys()
            .any(|path| path.contains("tuned/policies/policy-"))
    );
}

#[test]
fn other_builds_are_kept_or_trained_again_and_damage_is_mended() {
    let mut rig = Rig::new();
    let _learner = rig.start("learner --local-actors 1");
    rig.submit(&short_experiment("stale", 30));
    rig.finish();
    attribute_to_another_build(&rig.path("store/stale"));
    assert!(rig.expect(2, "submit it.toml").contains("another build of Brink made 3 runs"));
    assert!(rig.expect(0, "submit it.toml --wait --keep").contains("keeping them"));
    assert!(rig.expect(2, "submit it.toml --rerun ipo").contains("did you mean `ippo`?"));
    let log = rig.expect(0, "submit it.toml --wait --rerun ippo --rerun mr-mappo");
    assert!(log.contains("trained again: 2 runs"), "{log}");
    assert!(rig.expect(2, "submit it.toml").contains("made 1 run of greedy-cost;"));
    rig.expect(0, "submit it.toml --wait --rerun greedy-cost");
    rig.finish();

    let run = std::fs::read_dir(rig.path("store/stale/state")).unwrap().next().unwrap().unwrap();
    std::fs::write(run.path().join("000003.result.json"), "{\"form").unwrap();
    assert!(rig.expect(0, "submit it.toml --wait").contains("is damaged"));
    rig.finish();
}

#[test]
fn only_the_files_runs_train() {
    let mut rig = Rig::new();
    let _processes = [rig.start("learner --runs 2"), rig.start("actor")];
    let swept = |episodes: u64| {
        short_experiment("typo", 30) + &format!("[[sweep]]\nmethod.episodes = [{episodes}]")
    };
    rig.submit(&swept(100_000_000));
    wait_until("both long runs to start", || list(&rig.status()["learners"][0]["runs"]).len() == 2);
    rig.submit(&swept(30));
    rig.finish();
    assert_eq!(rig.experiment_status()["total"], 3);
    wait_until("the long runs to stop", || list(&rig.status()["learners"][0]["runs"]).is_empty());
}
