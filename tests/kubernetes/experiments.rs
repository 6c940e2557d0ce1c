//! Experiments on the manifests' own pods.

use std::time::Duration;

use serde_json::json;

use crate::control_plane::{output_of, text};
use crate::installation::Installation;
use crate::kubelet::Kubelet;
use crate::operator::JobOutcome;
use crate::rig::s3::{self, S3};
use crate::rig::{EPISODES, experiment, list, results, trained};

const ACTORS_DELAY: Duration = Duration::from_millis(200);
const COMPLETE: JobOutcome = JobOutcome { is_complete: true, failed_pods: 0 };
const FAILED_ONCE: JobOutcome = JobOutcome { is_complete: false, failed_pods: 1 };

fn new_node(namespace: &str, components: &[&str], experiment: &str) -> Kubelet {
    let node = Kubelet::new(Installation::new(namespace, components));
    node.installation.set_experiment(experiment);
    node
}

#[test]
fn scaling_eviction_and_a_deleted_namespace_leave_the_bits_of_train() {
    let experiment = experiment("base", 0);
    let mut node = new_node("base", &[], &experiment);
    node.actors_delay = ACTORS_DELAY;
    node.held_back.push("redis");
    node.launch();
    node.wait_until("the others to miss Redis", |node| {
        ["learner", "actor", "submit"].iter().all(|role| node.has_logged(role, "Redis at"))
    });
    node.held_back.pop();
    let first = node.await_ready("learner", 1).remove(0);
    node.await_ready("actor", 1);
    node.await_progress(&first);
    let status = node.status();
    assert_eq!([&status["learners"][0]["threads"], &status["actors"][0]["threads"]], [2, 1]);

    node.installation.kubectl("scale deployment actor --replicas=4");
    node.installation.kubectl("scale deployment learner --replicas=2");
    node.installation.apply();
    node.await_ready("actor", 4);
    for learner in node.await_ready("learner", 2) {
        node.await_progress(&learner);
    }
    node.wait_until("four actors to have played", |node| {
        list(&node.status()["actors"]).iter().filter(|actor| actor["episodes"] != 0).count() == 4
    });
    node.installation.kubectl(r#"patch hpa actor -p {"spec":{"minReplicas":1,"maxReplicas":1}}"#);
    node.installation.kubectl("scale deployment learner --replicas=1");
    node.await_ready("actor", 1);
    let last = node.await_ready("learner", 1).remove(0);

    let submit_pod = node.await_ready("submit", 1).remove(0);
    assert_ne!(node.evict(&submit_pod), 0);
    let before = node.await_progress(&last);
    assert_eq!(node.evict(&last), 0, "it must end by itself within the grace period");
    let next = node.await_ready("learner", 1).remove(0);
    node.await_progress(&next);
    node.assert_progress_kept(&before);
    node.await_ready("submit", 1);
    assert!(node.installation.resources("batch/v1", "jobs")[0]["status"]["failed"].is_null());

    let before = node.await_progress(&next);
    let volume = node.installation.kubectl("get pvc store -o jsonpath={.spec.volumeName}");
    let patch = |node: &Kubelet, spec| {
        node.installation.kubectl(&format!("patch pv {volume} -p {}", json!({ "spec": spec })))
    };
    patch(&node, json!({ "persistentVolumeReclaimPolicy": "Retain" }));
    node.delete_namespace();
    patch(&node, json!({ "claimRef": { "uid": null, "resourceVersion": null } }));
    node.provision("data-redis-0", 2);
    node.installation.apply();
    output_of(&mut node.installation.make_secrets(""));
    node.await_ready("learner", 1);
    node.assert_progress_kept(&before);

    assert_eq!(node.await_job(), COMPLETE);
    assert_eq!(results(&node.results("base")), trained(&experiment));
    node.in_learner("brink report /data/store/base");
    assert!(node.in_learner("cat /data/store/base/report.html").contains("mr-mappo"));
    for exit in node.exits.iter().filter(|exit| !exit.pod.starts_with("submit")) {
        assert_eq!(exit.code, 0, "{}", exit.pod);
    }
}

#[test]
fn learners_on_s3_with_tls_finish_after_the_namespace_is_deleted() {
    let experiment = experiment("bucket", 2);
    let mut node = new_node("bucket", &["s3", "telemetry", "tls"], &experiment);
    let s3 = S3::start(node.installation.folder.path());
    let launch = |node: &mut Kubelet, generation| {
        node.provision("data-redis-0", generation);
        node.installation.apply();
        let mut make_secrets = node.installation.make_secrets(&format!("tls {}", s3::STORE));
        output_of(make_secrets.envs(s3::variables(s3.address)));
        node.await_ready("learner", 3);
    };
    node.actors_delay = ACTORS_DELAY;
    launch(&mut node, 1);
    let before = node.await_progress("learner");
    assert!(text(&node.status()["learners"][0]["url"]).starts_with("https://127."));
    node.delete_namespace();
    launch(&mut node, 2);
    node.assert_progress_kept(&before);
    assert_eq!(node.await_job(), COMPLETE);
    assert_eq!(results(&s3.objects()["some/prefix/bucket/results.csv"]), trained(&experiment));
}

#[test]
fn learners_alone_take_one_experiment_after_another_and_the_job_ends_as_each_does() {
    let first = experiment("alone", 0);
    let mut node = new_node("alone", &["learners-only"], &first);
    node.launch();
    node.await_ready("learner", 3);
    assert_eq!(node.await_job(), COMPLETE);
    assert_eq!(results(&node.results("alone")), trained(&first));

    node.installation.set_experiment("name = 'mistaken'\nseds = [1]");
    assert!(node.installation.apply_error().contains("field is immutable"));
    let submit_again = |node: &Kubelet| {
        node.installation.kubectl("delete job submit");
        node.installation.apply();
    };
    submit_again(&node);
    assert_eq!(node.await_job(), FAILED_ONCE);
    assert_eq!(node.exits.last().unwrap().code, 2);

    let endless = experiment("endless", 0).replace(&EPISODES.to_string(), "1_000_000");
    node.installation.set_experiment(&endless);
    submit_again(&node);
    node.wait_until("the submission", |node| node.has_logged("submit", "submitted endless"));
    node.in_learner("brink cancel endless");
    assert_eq!(node.await_job(), FAILED_ONCE);
    assert_eq!(node.exits.last().unwrap().code, 1);
}

#[test]
#[should_panic(expected = "`brink learner` has no --advertize")]
fn a_renamed_flag_fails_these_tests() {
    let mut node = new_node("renamed", &[], &experiment("renamed", 0));
    node.installation.edit("base/learner.yaml", "--advertise", "--advertize");
    node.launch();
    node.await_ready("learner", 1);
}
