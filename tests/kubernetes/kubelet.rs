//! Stands in for a node: it runs a namespace's pods as processes, probes and stops them, reports
//! on them to the API server, and carries their calls to Services. It acts while a test waits.

use std::collections::BTreeMap;
use std::os::unix::process::ExitStatusExt;
use std::time::{Duration, Instant};

use reqwest::Method;
use serde_json::{Value, json};

use crate::container::Container;
use crate::control_plane::{name, output_of, role, text};
use crate::install::Install;
use crate::network::has_labels;
use crate::rig::list;
use crate::rig::process::{Process, wait_for};
use crate::rig::proxy::{Proxy, Target};

pub struct Kubelet {
    running: BTreeMap<String, Pod>,
    /// Each pod that has ended, with its exit code.
    pub ended: Vec<(String, i32)>,
    /// Roles whose pods are not started yet.
    pub held_back: Vec<&'static str>,
    /// Of actors' calls to Services. It makes runs crawl, at little cost, while a test meddles.
    pub actors_delay: Duration,
    pub install: Install,
}

struct Pod {
    object: Value,
    container: Container,
    process: Process,
    routes: Vec<Route>,
    is_ready: bool,
    kill_at: Option<Instant>,
}

/// One pod's way to one port of a Service.
struct Route {
    selector: Value,
    target_port: Value,
    proxy: Proxy,
}

impl Kubelet {
    /// No collector is at hand to run, so to the others it is one that is away.
    pub fn new(install: Install) -> Self {
        let (running, ended, held_back) = (BTreeMap::new(), Vec::new(), vec!["collector"]);
        Self { running, ended, held_back, actors_delay: Duration::ZERO, install }
    }

    #[track_caller]
    pub fn wait_for<T>(&mut self, what: &str, mut look: impl FnMut(&Self) -> Option<T>) -> T {
        wait_for(what, || {
            self.sync();
            look(self)
        })
    }

    #[track_caller]
    pub fn wait_until(&mut self, what: &str, mut holds: impl FnMut(&Self) -> bool) {
        self.wait_for(what, |node| holds(node).then_some(()));
    }

    fn pods(&self, wanted: &str) -> impl Iterator<Item = &Pod> {
        self.running.values().filter(move |pod| role(&pod.object) == wanted)
    }

    /// Returns their names once a role has that many pods, all ready.
    #[track_caller]
    pub fn await_ready(&mut self, role: &str, count: usize) -> Vec<String> {
        self.wait_for(&format!("{count} of {role} to be ready"), |node| {
            let ready = |pod: &Pod| pod.is_ready.then(|| name(&pod.object).to_string());
            node.pods(role).map(ready).collect::<Option<Vec<_>>>().filter(|all| all.len() == count)
        })
    }

    #[track_caller]
    pub fn await_exit(&mut self, pod: &str) -> i32 {
        let code = |node: &Self| Some(node.ended.iter().find(|(name, _)| name == pod)?.1);
        self.wait_for(&format!("{pod} to end"), code)
    }

    pub fn has_logged(&self, role: &str, words: &str) -> bool {
        self.pods(role).any(|pod| pod.process.log().contains(words))
    }

    /// `kubectl exec deploy/learner -- LINE`
    #[track_caller]
    pub fn in_learner(&self, line: &str) -> String {
        let learner = self.pods("learner").find(|pod| pod.is_ready).unwrap();
        output_of(&mut learner.container.exec(line.split(' ')))
    }

    fn sync(&mut self) {
        for object in self.install.pods() {
            let is_new = object["spec"]["nodeName"].is_null();
            match self.running.remove(name(&object)) {
                Some(pod) => self.tend(Pod { object, ..pod }),
                None if is_new && !self.held_back.contains(&role(&object)) => self.start(object),
                None => {}
            }
        }
        for (pod, route) in self.running.values().flat_map(|p| p.routes.iter().map(move |r| (p, r)))
        {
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

    fn start(&mut self, object: Value) {
        let (install, plane) = (&self.install, &self.install.plane);
        let Some(mut container) = Container::of(install, &object) else {
            return;
        };
        let target =
            json!({ "metadata": { "name": name(&object) }, "target": { "name": "local" } });
        if plane.call(Method::POST, &self.path(&object, "/binding"), &target).is_err() {
            // It has been deleted meanwhile.
            return;
        }
        let mut routes = Vec::new();
        for service in plane.items(&install.core("services")) {
            for port in list(&service["spec"]["ports"]) {
                let (proxy, selector) = (Proxy::to(Target::Nowhere), &service["spec"]["selector"]);
                let host = format!("{}:{}", name(&service), port["port"]);
                container.reroute(&host, proxy.address.port());
                let target_port = port["targetPort"].clone();
                routes.push(Route { selector: selector.clone(), target_port, proxy });
            }
        }
        let process = Process::start(&mut container.command(), install.folder.path());
        self.report(&object, json!({ "phase": "Running", "podIP": container.address }));
        let pod = Pod { object, container, process, routes, is_ready: false, kill_at: None };
        self.running.insert(name(&pod.object).to_string(), pod);
    }

    fn tend(&mut self, mut pod: Pod) {
        if let Some(status) = pod.process.ended() {
            return self.bury(&pod, status.code().or(status.signal().map(|it| 128 + it)).unwrap());
        }
        let grace = pod.object["metadata"]["deletionGracePeriodSeconds"].as_u64();
        match (grace, pod.kill_at) {
            (Some(grace), None) => {
                pod.process.signal("TERM");
                (pod.is_ready, pod.kill_at) =
                    (false, Some(Instant::now() + Duration::from_secs(grace)));
            }
            (_, Some(kill_at)) if Instant::now() > kill_at => pod.process.signal("KILL"),
            (None, _) if !pod.is_ready && pod.container.passes_every_probe(&self.install) => {
                pod.is_ready = true;
                let ready = json!({ "conditions": [{ "type": "Ready", "status": "True" }] });
                self.report(&pod.object, ready);
            }
            _ => {}
        }
        self.running.insert(name(&pod.object).to_string(), pod);
    }

    fn bury(&mut self, Pod { object, process, kill_at, .. }: &Pod, code: i32) {
        let may_end = kill_at.is_some() || object["spec"]["restartPolicy"] == "Never";
        assert!(may_end, "{} crashed with {code}:\n{}", name(object), process.log());
        self.ended.push((name(object).to_string(), code));
        let spec = &object["spec"]["containers"][0];
        let container = json!({
            "name": text(&spec["name"]), "image": text(&spec["image"]), "imageID": "",
            "ready": false, "restartCount": 0, "state": { "terminated": { "exitCode": code } },
        });
        let phase = if code == 0 { "Succeeded" } else { "Failed" };
        self.report(object, json!({ "phase": phase, "containerStatuses": [container] }));
        if kill_at.is_some() {
            let path = self.path(object, "?gracePeriodSeconds=0");
            // A controller may have got there first.
            let _ = self.install.plane.call(Method::DELETE, &path, &Value::Null);
        }
    }

    fn path(&self, pod: &Value, rest: &str) -> String {
        self.install.core(&format!("pods/{}{rest}", name(pod)))
    }

    fn report(&self, pod: &Value, status: Value) {
        let (path, patch) = (self.path(pod, "/status"), json!({ "status": status }));
        self.install.plane.call(Method::PATCH, &path, &patch).unwrap();
    }
}
