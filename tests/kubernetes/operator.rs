//! What an operator does and looks at, by the steps of docs/kubernetes.md.

use std::collections::HashMap;
use std::time::Duration;

use reqwest::Method;
use serde_json::{Value, json};

use crate::control_plane::{output_of, text};
use crate::installation::Installation;
use crate::kubelet::Kubelet;
use crate::rig::{EPISODES, done, list};

#[derive(Debug, PartialEq, Eq)]
pub struct JobOutcome {
    /// Whether the Job's condition is `Complete` rather than `Failed`.
    pub is_complete: bool,
    pub failed_pods: u64,
}

impl Kubelet {
    /// Stands in for a storage class: an empty volume for a claim, which goes when the claim does.
    pub fn provision(&self, claim: &str, generation: u8) {
        let Installation { namespace, control_plane, .. } = &self.installation;
        let name = format!("{namespace}-{claim}-{generation}");
        std::fs::create_dir(control_plane.path(&name)).unwrap();
        let volume = json!({ "metadata": { "name": name }, "spec": {
            "capacity": { "storage": "1Ti" }, "accessModes": ["ReadWriteOnce", "ReadWriteMany"],
            "claimRef": { "namespace": namespace, "name": claim },
            "persistentVolumeReclaimPolicy": "Delete", "hostPath": { "path": control_plane.path(&name) },
        }});
        control_plane.call(Method::POST, "/api/v1/persistentvolumes", &volume).unwrap();
    }

    pub fn launch(&self) {
        self.provision("data-redis-0", 1);
        self.provision("store", 1);
        self.installation.apply();
        output_of(&mut self.installation.make_secrets(""));
    }

    pub fn status(&self) -> Value {
        serde_json::from_str(&self.in_learner("brink status --json")).unwrap()
    }

    /// Waits until one of the learner's runs has made progress and has further to go, and returns
    /// it.
    #[track_caller]
    pub fn await_progress(&mut self, learner: &str) -> Value {
        let mut first_seen = HashMap::new();
        self.wait_for(&format!("progress on {learner}"), |node| {
            let experiment = &node.status()["experiments"][0];
            assert_ne!(experiment["state"], "finished", "it is over too soon");
            let is_further = |run: &&Value| {
                run["learner"].as_str().is_some_and(|name| name.starts_with(learner))
                    && (1..EPISODES).contains(&done(run))
                    && done(run) > *first_seen.entry(run["run"].to_string()).or_insert(done(run))
            };
            list(&experiment["runs"]).iter().find(is_further).cloned()
        })
    }

    /// Evicts a pod as `kubectl drain` does, and returns its exit code.
    pub fn evict(&mut self, pod: &str) -> i32 {
        let eviction =
            json!({ "apiVersion": "policy/v1", "kind": "Eviction", "metadata": { "name": pod } });
        let path = self.installation.core_path(&format!("pods/{pod}/eviction"));
        self.installation.control_plane.call(Method::POST, &path, &eviction).unwrap();
        self.await_exit(pod)
    }

    pub fn delete_namespace(&mut self) {
        self.installation
            .kubectl(&format!("delete namespace {} --wait=false", self.installation.namespace));
        self.wait_until("the namespace to go", |node| {
            node.installation.control_plane.get(&node.installation.core_path("")).is_none()
        });
    }

    #[track_caller]
    pub fn await_job(&mut self) -> JobOutcome {
        self.actors_delay = Duration::ZERO;
        self.wait_for("the Job to end", |node| {
            let status = &node.installation.resources("batch/v1", "jobs")[0]["status"];
            let mut kinds =
                list(&status["conditions"]).iter().map(|condition| text(&condition["type"]));
            let end = kinds.find(|kind| ["Complete", "Failed"].contains(kind))?;
            let failed_pods = status["failed"].as_u64().unwrap_or(0);
            Some(JobOutcome { is_complete: end == "Complete", failed_pods })
        })
    }

    /// Asserts that the run whose status was `before` is resumed no earlier than that point.
    #[track_caller]
    pub fn assert_progress_kept(&mut self, before: &Value) {
        let resumed_at = self.wait_for("the run to be resumed", |node| {
            let status = node.status();
            let is_resumed = |run: &&Value| {
                run["run"] == before["run"]
                    && run["learner"] != before["learner"]
                    && done(run) > done(before)
            };
            list(&status["experiments"][0]["runs"]).iter().find(is_resumed)?["resumed_at_update"]
                .as_u64()
        });
        assert!(3 * resumed_at >= done(before), "resumed at update {resumed_at} after {before}");
    }

    pub fn results(&self, experiment: &str) -> Vec<u8> {
        self.in_learner(&format!("cat /data/store/{experiment}/results.csv")).into_bytes()
    }
}
