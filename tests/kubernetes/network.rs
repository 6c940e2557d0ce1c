//! What a namespace's NetworkPolicies allow, by the rules in Kubernetes' API reference.

use serde_json::Value;

use crate::control_plane::text;
use crate::rig::list;

pub fn has_labels(object: &Value, labels: &Value) -> bool {
    let mut labels = labels.as_object().into_iter().flatten();
    labels.all(|(key, value)| object["metadata"]["labels"][key] == *value)
}

fn selects(selector: &Value, pod: &Value) -> bool {
    let holds = |expression: &Value| {
        assert_eq!(expression["operator"], "In");
        list(&expression["values"]).contains(&pod["metadata"]["labels"][text(&expression["key"])])
    };
    has_labels(pod, &selector["matchLabels"])
        && list(&selector["matchExpressions"]).iter().all(holds)
}

/// Returns whether the policies allow a TCP connection. Each end is a pod of the namespace, or null
/// for a host outside the cluster.
pub fn allows(policies: &[Value], from: &Value, to: &Value, port: u16) -> bool {
    let permits = |pod: &Value, direction: &str, peers_key: &str, peer: &Value| {
        let is_peer = |entry: &Value| {
            entry
                .get("podSelector")
                .is_some_and(|selector| !peer.is_null() && selects(selector, peer))
        };
        let is_port = |entry: &Value| entry["port"] == port && entry["protocol"] == "TCP";
        let matches = |rule: &Value| {
            rule.get(peers_key).is_none_or(|peers| list(peers).iter().any(is_peer))
                && rule.get("ports").is_none_or(|ports| list(ports).iter().any(is_port))
        };
        let applies = |spec: &&Value| {
            list(&spec["policyTypes"]).contains(&direction.into())
                && selects(&spec["podSelector"], pod)
        };
        let specs: Vec<_> = policies.iter().map(|policy| &policy["spec"]).filter(applies).collect();
        let mut rules = specs.iter().flat_map(|spec| list(&spec[direction.to_lowercase()]));
        pod.is_null() || specs.is_empty() || rules.any(matches)
    };
    permits(from, "Egress", "to", to) && permits(to, "Ingress", "from", from)
}
