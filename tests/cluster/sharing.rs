//! Several experiments on one cluster: taking turns, and deleting one.

use crate::rig::process::wait_until;
use crate::rig::{Rig, experiment, list};

fn is_idle(rig: &Rig) -> bool {
    list(&rig.status()["learners"]).iter().all(|learner| list(&learner["runs"]).is_empty())
}

#[test]
fn a_short_experiment_gets_a_turn_behind_a_long_one_whose_bits_stay() {
    let mut rig = Rig::new();
    let processes = [rig.start("learner --runs 1"), rig.start("actor")];
    rig.submit(&experiment("long", 0));
    rig.await_progress();
    let short = "name = 'short'\nseeds = [1]\n[[method]]\nalgorithm = 'local-all'";
    std::fs::write(rig.path("short.toml"), short).unwrap();
    rig.expect(0, "submit short.toml --wait");
    assert_eq!(rig.experiment_status()["finished"], 0);
    assert_eq!(processes[0].log().matches("pausing it").count(), 1);
    rig.finish();
    assert!(!processes[0].log().contains("it was cancelled"));
}

#[test]
fn a_running_experiment_is_deleted_with_consent_and_its_name_is_free_again() {
    for mut rig in [Rig::new(), Rig::on_s3()] {
        let _processes = [rig.start("learner"), rig.start("actor")];
        rig.submit(&experiment("unwanted", 0));
        rig.await_progress();
        assert!(rig.expect(2, "delete unwanted").contains("pass --yes"));
        assert!(rig.expect(2, "delete unknown --yes").contains("nothing was submitted"));
        rig.await_progress();

        rig.expect(0, "delete unwanted --yes");
        assert!(rig.experiment_status().is_null() && is_idle(&rig));
        let objects = rig.s3.iter().flat_map(|s3| s3.objects().into_keys());
        assert_eq!(objects.filter(|path| path.contains("unwanted")).count(), 0);
        assert!(!rig.path("store/unwanted").exists());
        // Other settings would be refused if anything of the first were left.
        rig.submit(&experiment("unwanted", 2));
        rig.finish();
    }
}

#[test]
fn the_runs_of_an_experiment_whose_folder_is_gone_stop() {
    let mut rig = Rig::new();
    let processes = [rig.start("learner --checkpoint-every 3600"), rig.start("actor")];
    rig.submit(&experiment("lost", 0));
    rig.await_progress();
    std::fs::rename(rig.path("store/lost"), rig.path("elsewhere")).unwrap();
    processes[0].await_log("it was cancelled or deleted");
    wait_until("the runs to stop", || is_idle(&rig));
    assert!(rig.experiment_status().is_null());
}
