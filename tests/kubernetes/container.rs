//! A pod's container as a local command, with only its addresses and paths changed.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddr, TcpStream};
use std::path::PathBuf;
use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use crate::control_plane::{isolated, name, output_of, role, text};
use crate::install::Install;
use crate::rig::list;
use crate::rig::proxy::RUNTIME;

type Variables = BTreeMap<String, String>;

pub struct Container {
    pub address: Ipv4Addr,
    spec: Value,
    variables: Variables,
    /// What the pod says, and what stands for it here.
    changes: Vec<(String, String)>,
}

/// The keys of a Secret or ConfigMap, if it exists.
pub fn contents(install: &Install, kind: &str, name: &Value) -> Option<Variables> {
    let object = install.plane.get(&install.core(&format!("{kind}/{}", text(name))))?;
    let decode = |value: &Value| match kind {
        "secrets" => String::from_utf8(BASE64_STANDARD.decode(text(value)).unwrap()).unwrap(),
        _ => text(value).to_string(),
    };
    Some(object["data"].as_object()?.iter().map(|(key, it)| (key.clone(), decode(it))).collect())
}

/// A port's number, given that or its name.
pub fn port_number(container: &Value, port: &Value) -> u16 {
    let named = list(&container["ports"]).iter().find(|it| it["name"] == *port);
    named.map_or(port, |it| &it["containerPort"]).as_u64().expect("a declared port") as u16
}

/// Brink ignores a variable that it does not know, so a renamed one would go unnoticed.
pub fn assert_brink_knows(container: &Value) {
    let (subcommand, arguments) = list(&container["args"]).split_first().unwrap();
    let help = output_of(crate::rig::brink().args([text(subcommand), "--help"]));
    let known: Vec<_> = help.split([' ', '\n', '=', ']', ',']).collect();
    let flags = arguments.iter().map(|it| text(it).split('=').next().unwrap());
    let names = flags.chain(list(&container["env"]).iter().map(|it| text(&it["name"])));
    for name in names.filter(|name| name.starts_with("--") || name.starts_with("BRINK_")) {
        assert!(known.contains(&name), "`brink {}` has no {name}", text(subcommand));
    }
}

fn variables(install: &Install, container: &Value, address: Ipv4Addr) -> Option<Variables> {
    let mut all = Variables::new();
    for source in list(&container["envFrom"]) {
        all.extend(contents(install, "secrets", &source["secretRef"]["name"])?);
    }
    for variable in list(&container["env"]) {
        let from = &variable["valueFrom"];
        let value = if let Some(secret) = from.get("secretKeyRef") {
            contents(install, "secrets", &secret["name"])?[text(&secret["key"])].clone()
        } else if from["fieldRef"]["fieldPath"] == "status.podIP" {
            address.to_string()
        } else if from["resourceFieldRef"]["resource"] == "limits.cpu" {
            // The limits of pods that compute are whole CPUs, so there is nothing to round.
            text(&container["resources"]["limits"]["cpu"]).to_string()
        } else {
            text(&variable["value"]).to_string()
        };
        all.insert(text(&variable["name"]).to_string(), value);
    }
    Some(all)
}

/// The folder that stands for a volume.
fn mount(install: &Install, pod: &Value, volume: &Value) -> Option<PathBuf> {
    if let Some(claim) = volume["persistentVolumeClaim"]["claimName"].as_str() {
        let claim = install.plane.get(&install.core(&format!("persistentvolumeclaims/{claim}")))?;
        return Some(install.plane.path(claim["spec"]["volumeName"].as_str()?));
    }
    let (source, mut files) = match volume.get("secret") {
        Some(secret) => (secret, contents(install, "secrets", &secret["secretName"])?),
        None => (volume, contents(install, "configmaps", &volume["configMap"]["name"])?),
    };
    if let Some(items) = source["items"].as_array() {
        let pick = |item: &Value| (text(&item["path"]).into(), files[text(&item["key"])].clone());
        files = items.iter().map(pick).collect();
    }
    let folder = install.folder.path().join(name(pod)).join(text(&volume["name"]));
    std::fs::create_dir_all(&folder).unwrap();
    files.iter().for_each(|(name, text)| std::fs::write(folder.join(name), text).unwrap());
    Some(folder)
}

impl Container {
    /// `None` while a Secret, a ConfigMap or a volume is missing.
    pub fn of(install: &Install, pod: &Value) -> Option<Self> {
        let address = install.plane.address_of(pod);
        let [spec] = list(&pod["spec"]["containers"]) else { panic!("one container a pod") };
        let mut variables = variables(install, spec, address)?;
        variables.insert("HOSTNAME".into(), name(pod).into());
        let mut changes = Vec::new();
        for at in list(&spec["volumeMounts"]) {
            let volume = list(&pod["spec"]["volumes"]).iter().find(|it| it["name"] == at["name"]);
            let folder = mount(install, pod, volume.unwrap())?;
            changes.push((text(&at["mountPath"]).to_string(), folder.display().to_string()));
        }
        if role(pod) != "redis" {
            assert_brink_knows(spec);
        }
        Some(Self { address, spec: spec.clone(), variables, changes })
    }

    /// Sends what is meant for `service`, which is `HOST:PORT`, to a port on loopback.
    pub fn reroute(&mut self, service: &str, port: u16) {
        for value in self.variables.values_mut() {
            *value = value.replace(&format!("://{service}"), &format!("://localhost:{port}"));
        }
    }

    fn localise(&self, word: &str) -> String {
        let (flag, value) = word.split_at(word.find('=').map_or(0, |at| at + 1));
        let moved = |(from, to): &(String, String)| Some(to.clone() + value.strip_prefix(from)?);
        format!("{flag}{}", self.changes.iter().find_map(moved).as_deref().unwrap_or(value))
    }

    /// As `kubectl exec` would run it.
    pub fn exec<'a>(&self, words: impl IntoIterator<Item = &'a str>) -> Command {
        self.assert_stays_on_loopback();
        let mut words = words.into_iter().map(|word| self.localise(word));
        let mut command = match words.next().unwrap().as_str() {
            "brink" => isolated(env!("CARGO_BIN_EXE_brink")),
            other => isolated(other),
        };
        command.envs(self.variables.iter().map(|(name, value)| (name, self.localise(value))));
        command.args(words);
        command
    }

    pub fn command(&self) -> Command {
        let expand = |word: &Value| {
            let put = |word: String, (name, value): (_, &String)| {
                word.replace(&format!("$({name})"), value)
            };
            self.variables.iter().fold(text(word).to_string(), put)
        };
        let words = list(&self.spec["command"]).iter().chain(list(&self.spec["args"]));
        let words: Vec<_> = words.map(expand).collect();
        let mut command = self.exec(words.iter().map(String::as_str));
        if words[0] == "redis-server" {
            // In a pod, every address is the pod's.
            command.args(["--bind", &self.address.to_string()]);
        }
        command
    }

    fn assert_stays_on_loopback(&self) {
        for value in self.variables.values() {
            match value.split_once("://") {
                Some(("s3", _)) => {
                    for name in ["AWS_ENDPOINT", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"] {
                        assert!(self.variables.contains_key(name), "S3 without {name}");
                    }
                }
                Some((_, rest)) => assert!(
                    rest.starts_with("localhost:") || rest.starts_with("127.0.0.1:"),
                    "{value} names no Service"
                ),
                None => {}
            }
        }
    }

    pub fn socket(&self, port: &Value) -> SocketAddr {
        (self.address, port_number(&self.spec, port)).into()
    }

    pub fn passes_every_probe(&self, install: &Install) -> bool {
        let passes = |probe: &Value| {
            if let Some(get) = probe.get("httpGet") {
                let url = format!("http://{}{}", self.socket(&get["port"]), text(&get["path"]));
                let answer = RUNTIME.block_on(async { install.plane.http.get(url).send().await });
                answer.is_ok_and(|answer| answer.status().is_success())
            } else if let Some(tcp) = probe.get("tcpSocket") {
                TcpStream::connect(self.socket(&tcp["port"])).is_ok()
            } else {
                let own = self.address.to_string();
                let words = list(&probe["exec"]["command"]).iter().map(text);
                let words = words.map(|word| if word == "localhost" { &own } else { word });
                self.exec(words).output().unwrap().status.success()
            }
        };
        let probes = ["startupProbe", "livenessProbe", "readinessProbe"];
        probes.iter().filter_map(|probe| self.spec.get(probe)).all(passes)
    }
}
