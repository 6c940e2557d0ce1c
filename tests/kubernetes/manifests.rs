//! What the API server and its controllers make of the manifests.

use serde_json::{Value, json};

use crate::container::{assert_known_flags_and_variables, contents};
use crate::control_plane::{ControlPlane, output_of, repository, role, text};
use crate::installation::Installation;
use crate::network::allows;
use crate::rig::list;
use crate::rig::process::wait_for;

#[test]
fn every_component_makes_its_pods_in_a_restricted_namespace() {
    let _control_plane = ControlPlane::shared();
    let folders = std::fs::read_dir(repository().join("k8s/components")).unwrap();
    let mut all: Vec<_> =
        folders.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    all.sort();
    let all: Vec<_> = all.iter().map(String::as_str).collect();
    let choices = [&[][..]].into_iter().chain(all.chunks(1)).chain([&all[..]]);
    for (index, components) in choices.enumerate() {
        let installation = Installation::new(&format!("choice{index}"), components);
        let has_component = |component| components.contains(&component);
        installation.apply();
        let namespace = installation.control_plane.get(&installation.core_path("")).unwrap();
        let level = &namespace["metadata"]["labels"]["pod-security.kubernetes.io/enforce"];
        assert_eq!(level, "restricted");
        assert!(installation.control_plane.items(&installation.core_path("secrets")).is_empty());

        let mut roles = Vec::new();
        roles.extend((!has_component("learners-only")).then_some("actor"));
        roles.extend(has_component("telemetry").then_some("collector"));
        roles.extend(vec![
            "learner";
            if has_component("learners-only") || has_component("s3") { 3 } else { 1 }
        ]);
        roles.extend(["redis", "submit"]);
        let pods = wait_for(&format!("the pods of {components:?}"), || {
            Some(installation.pods()).filter(|pods| pods.iter().map(role).eq(roles.iter().copied()))
        });
        pods.iter().for_each(|pod| check_pod(pod, &has_component));
        check_network(&installation, &pods, has_component("s3"));
    }
}

fn check_pod(pod: &Value, has_component: &dyn Fn(&'static str) -> bool) {
    let role = role(pod);
    let container = &pod["spec"]["containers"][0];
    let env_variable =
        |name: &str| list(&container["env"]).iter().find(|variable| variable["name"] == name);
    for bound in ["requests", "limits"] {
        let bounds = &container["resources"][bound];
        assert!(bounds["cpu"].is_string() && bounds["memory"].is_string(), "{role}'s {bound}");
    }
    for probe in ["livenessProbe", "readinessProbe"] {
        assert_eq!(container[probe].is_object(), role != "submit", "{role}'s {probe}");
    }
    if container["name"] == "brink" {
        assert_known_flags_and_variables(container);
        let is_on_gpu = role == "learner" && has_component("gpu");
        assert_eq!(text(&container["image"]).starts_with("brink-cuda:"), is_on_gpu);
        assert_eq!(container["resources"]["limits"]["nvidia.com/gpu"] == "1", is_on_gpu);
        let has_python = role != "learner" && has_component("python");
        assert_eq!(text(&container["image"]).starts_with("brink-python:"), has_python);
        let has_model = pod["spec"]["volumes"].to_string().contains("\"environment-");
        assert_eq!(has_model, has_python, "{role}'s model");
        assert_eq!(env_variable("BRINK_ENV").is_some(), has_python && role == "actor");
    }
    if ["learner", "actor"].contains(&role) {
        // On loopback, where the other tests run them, Brink would not insist on these.
        assert!(env_variable("BRINK_TOKEN").unwrap()["valueFrom"]["secretKeyRef"].is_object());
        assert_eq!(
            env_variable("BRINK_PLAINTEXT").is_some_and(|variable| variable["value"] == "true"),
            !has_component("tls")
        );
    }
    let has_key = pod["spec"]["volumes"].to_string().contains("tls.key");
    assert_eq!(
        has_key,
        has_component("tls") && ["learner", "redis"].contains(&role),
        "{role}'s key"
    );
}

fn check_network(installation: &Installation, pods: &[Value], has_s3: bool) {
    let policies = installation.resources("networking.k8s.io/v1", "networkpolicies");
    let stranger = json!({ "metadata": { "name": "stranger" } });
    for from in pods.iter().chain([&stranger]) {
        let source = role(from);
        for to in pods {
            let ports = list(&to["spec"]["containers"][0]["ports"]).iter();
            for port in ports.filter_map(|port| port["containerPort"].as_u64()) {
                let is_needed = match (role(to), port) {
                    ("redis", 6379) => ["learner", "actor", "submit"].contains(&source),
                    ("learner", 7700) => source == "actor",
                    ("collector", 4318) => ["learner", "actor"].contains(&source),
                    _ => false,
                };
                let is_allowed = allows(&policies, from, to, port as u16);
                assert_eq!(is_allowed, is_needed, "{source} to {}:{port}", role(to));
            }
        }
    }
    for pod in pods {
        let allows_egress_on = |port| allows(&policies, pod, &Value::Null, port);
        let needs_https = role(pod) == "collector" || (role(pod) == "learner" && has_s3);
        assert_eq!(
            [53, 80, 443].map(allows_egress_on),
            [true, false, needs_https],
            "{}",
            role(pod)
        );
    }
}

#[test]
fn a_pod_that_is_not_restricted_fails_the_apply() {
    let installation = Installation::new("unrestricted", &[]);
    installation.edit("base/restricted/pod.yaml", "runAsNonRoot: true", "runAsNonRoot: false");
    assert!(installation.apply_error().contains("would violate PodSecurity"));
}

#[test]
fn secrets_are_random_never_shown_and_never_replaced() {
    let installation = Installation::new("secrets", &[]);
    installation.kubectl("create namespace secrets");
    let refused = installation.make_secrets("s3://bucket").output().unwrap();
    assert_eq!(refused.status.code(), Some(2));
    assert!(installation.control_plane.items(&installation.core_path("secrets")).is_empty());

    let read = || contents(&installation, "secrets", &"brink".into()).unwrap();
    let shown = output_of(&mut installation.make_secrets(""));
    let first = read();
    assert_ne!(first["token"], first["redis-password"]);
    assert!(first.values().all(|secret| secret.len() == 64 && !shown.contains(secret)));
    output_of(&mut installation.make_secrets(""));
    assert_eq!(read(), first);
}
