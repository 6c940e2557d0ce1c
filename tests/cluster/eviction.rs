//! A managed Redis, which evicts single keys and gives its users no channels.

use crate::rig::{Rig, experiment};

#[test]
fn no_evicted_key_ends_an_experiment_early_or_stalls_it() {
    let mut rig = Rig::new();
    let _processes = [rig.start("learner"), rig.start("actor")];
    rig.write(&experiment("evicted", 2));
    let mut submit = rig.start("submit it.toml --wait");
    rig.await_progress();
    for pattern in [
        "queue:*",
        "runs:*",
        "experiment:*",
        "experiments",
        "unfinished",
        "lease:*",
        "weights:*",
        "learners*",
    ] {
        rig.evict(&format!("brink:{pattern}"), None);
        rig.await_progress();
        assert!(submit.is_alive(), "after {pattern}: {}", submit.log());
    }
    rig.finish();
    assert_eq!(submit.exit_code(), 0);
}

#[test]
fn a_user_without_channels_trains() {
    let mut rig = Rig::new();
    rig.redis_cli("acl setuser default resetchannels").await_log("OK");
    rig.redis_cli("publish brink:weights x").await_log("NOPERM");
    let _processes = [rig.start("learner"), rig.start("actor")];
    rig.submit(&experiment("no channels", 0));
    rig.finish();
}
