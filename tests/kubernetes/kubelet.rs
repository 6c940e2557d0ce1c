//! Stands in for a node: it runs a namespace's pods as processes, probes and stops them, reports
//! on them to the API server, and carries their calls to Services. It acts while a test waits.

use std::collections::BTreeMap;
use std::os::unix::process::ExitStatusExt;
use std::time::{Duration, Instant};

use reqwest::Method;
use serde_json::{Value, json};

use crate::container::Container;
use crate::control_plane::{name, output_of, role, text};
use crate::installation::Installation;
use crate::network::has_labels;
use crate::rig::list;
use crate::rig::process::{Process, wait_for};
use crate::rig::proxy::{Proxy, Target};

pub struct Kubelet {
    running: BTreeMap<String, Pod>,
    /// The pods that have ended, oldest first.
    pub exits: Vec<PodExit>,
    /// The roles whose pods are not started yet.
    pub held_back: Vec<&'static str>,
    /// The delay of actors' calls to Services. It slows runs down, at little cost, while a test
    /// disturbs the cluster.
    pub actors_delay: Duration,
    pub installation: Installation,
}

pub struct PodExit {
    pub pod: String,
    pub code: i32,
}

struct Pod {
    object: Value,
    container: Container,
    process: Process,
    routes: Vec<Route>,
    is_ready: bool,
    kill_at: Option<Instant>,
}

/// One pod's route to one port of a Service.
struct Route {
    selector: Value,
    target_port: Value,
    proxy: Proxy,
}

impl Kubelet {
    /// There is no collector to run, so the other pods see one that is unreachable.
    pub fn new(installation: Installation) -> Self {
        Self {
            running: BTreeMap::new(),
            exits: Vec::new(),
            held_back: vec!["collector"],
            actors_delay: Duration::ZERO,
            installation,
        }
    }

    #[track_caller]
    pub fn wait_for<T>(&mut self, what: &str, mut poll: impl FnMut(&Self) -> Option<T>) -> T {
        wait_for(what, || {
            self.sync();
            poll(self)
        })
    }

    #[track_caller]
    pub fn wait_until(&mut self, what: &str, mut condition: impl FnMut(&Self) -> bool) {
        self.wait_for(what, |node| condition(node).then_some(()));
    }

    fn pods(&self, wanted: &str) -> impl Iterator<Item = &Pod> {
        self.running.values().filter(move |pod| role(&pod.object) == wanted)
    }

    /// Waits until a role has that many pods, all ready, and returns their names.
    #[track_caller]
    pub fn await_ready(&mut self, role: &str, count: usize) -> Vec<String> {
        self.wait_for(&format!("{count} of {role} to be ready"), |node| {
            let ready = |pod: &Pod| pod.is_ready.then(|| name(&pod.object).to_string());
            node.pods(role).map(ready).collect::<Option<Vec<_>>>().filter(|all| all.len() == count)
        })
    }

    #[track_caller]
    pub fn await_exit(&mut self, pod: &str) -> i32 {
        let code = |node: &Self| Some(node.exits.iter().find(|exit| exit.pod == pod)?.code);
        self.wait_for(&format!("{pod} to end"), code)
    }

    pub fn has_logged(&self, role: &str, words: &str) -> bool {
        self.pods(role).any(|pod| pod.process.log().contains(words))
    }

    /// Runs `kubectl exec deploy/learner -- LINE`, and returns its output.
    #[track_caller]
    pub fn in_learner(&self, line: &str) -> String {
        let learner = self.pods("learner").find(|pod| pod.is_ready).unwrap();
        output_of(&mut learner.container.exec(line.split(' ')))
    }

    fn sync(&mut self) {
        for object in self.installation.pods() {
            let is_new = object["spec"]["nodeName"].is_null();
            match self.running.remove(name(&object)) {
                Some(pod) => self.sync_pod(Pod { object, ..pod }),
                None if is_new && !self.held_back.contains(&role(&object)) => self.start(object),
                None => {}
            }
        }
        for pod in self.running.values() {
            for route in &pod.routes {
                let serves =
                    |other: &&Pod| other.is_ready && has_labels(&other.object, &route.selector);
                let server = self.running.values().find(serves);
                let socket = server.map(|server| server.container.socket(&route.target_port));
                route.proxy.change(|rules| {
                    rules.target = socket.map_or(Target::Nowhere, Target::Tcp);
                    rules.delay = self.actors_delay * u32::from(role(&pod.object) == "actor");
                });
            }
        }
    }

    fn start(&mut self, object: Value) {
        let installation = &self.installation;
        let control_plane = &self.installation.control_plane;
        let Some(mut container) = Container::of(installation, &object) else {
            return;
        };
        let target =
            json!({ "metadata": { "name": name(&object) }, "target": { "name": "local" } });
        if control_plane.call(Method::POST, &self.path(&object, "/binding"), &target).is_err() {
            // It has been deleted meanwhile.
            return;
        }
        let mut routes = Vec::new();
        for service in control_plane.items(&installation.core_path("services")) {
            for port in list(&service["spec"]["ports"]) {
                let proxy = Proxy::to(Target::Nowhere);
                let selector = &service["spec"]["selector"];
                let host = format!("{}:{}", name(&service), port["port"]);
                container.reroute(&host, proxy.address.port());
                let target_port = port["targetPort"].clone();
                routes.push(Route { selector: selector.clone(), target_port, proxy });
            }
        }
        let process = Process::start(&mut container.command(), installation.folder.path());
        self.patch_status(&object, json!({ "phase": "Running", "podIP": container.address }));
        let pod = Pod { object, container, process, routes, is_ready: false, kill_at: None };
        self.running.insert(name(&pod.object).to_string(), pod);
    }

    fn sync_pod(&mut self, mut pod: Pod) {
        if let Some(status) = pod.process.ended() {
            return self.record_exit(
                &pod,
                status.code().or(status.signal().map(|signal| 128 + signal)).unwrap(),
            );
        }
        let grace = pod.object["metadata"]["deletionGracePeriodSeconds"].as_u64();
        match (grace, pod.kill_at) {
            (Some(grace), None) => {
                pod.process.signal("TERM");
                pod.is_ready = false;
                pod.kill_at = Some(Instant::now() + Duration::from_secs(grace));
            }
            (_, Some(kill_at)) if Instant::now() > kill_at => pod.process.signal("KILL"),
            (None, _) if !pod.is_ready && pod.container.passes_every_probe(&self.installation) => {
                pod.is_ready = true;
                let ready = json!({ "conditions": [{ "type": "Ready", "status": "True" }] });
                self.patch_status(&pod.object, ready);
            }
            _ => {}
        }
        self.running.insert(name(&pod.object).to_string(), pod);
    }

    fn record_exit(&mut self, pod: &Pod, code: i32) {
        let Pod { object, process, kill_at, .. } = pod;
        let may_end = kill_at.is_some() || object["spec"]["restartPolicy"] == "Never";
        assert!(may_end, "{} crashed with {code}:\n{}", name(object), process.log());
        self.exits.push(PodExit { pod: name(object).to_string(), code });
        let spec = &object["spec"]["containers"][0];
        let container = json!({
            "name": text(&spec["name"]), "image": text(&spec["image"]), "imageID": "",
            "ready": false, "restartCount": 0, "state": { "terminated": { "exitCode": code } },
        });
        let phase = if code == 0 { "Succeeded" } else { "Failed" };
        self.patch_status(object, json!({ "phase": phase, "containerStatuses": [container] }));
        if kill_at.is_some() {
            let path = self.path(object, "?gracePeriodSeconds=0");
            // A controller may have got there first.
            let _ = self.installation.control_plane.call(Method::DELETE, &path, &Value::Null);
        }
    }

    fn path(&self, pod: &Value, rest: &str) -> String {
        self.installation.core_path(&format!("pods/{}{rest}", name(pod)))
    }

    fn patch_status(&self, pod: &Value, status: Value) {
        let path = self.path(pod, "/status");
        let patch = json!({ "status": status });
        self.installation.control_plane.call(Method::PATCH, &path, &patch).unwrap();
    }
}
