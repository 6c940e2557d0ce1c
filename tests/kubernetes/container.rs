//! A pod's container as a local command, with only its addresses and paths changed.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddr, TcpStream};
use std::path::PathBuf;
use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use crate::control_plane::{isolated, name, output_of, role, text};
use crate::installation::Installation;
use crate::rig::list;
use crate::rig::proxy::RUNTIME;

type Variables = BTreeMap<String, String>;

pub struct Container {
    pub address: Ipv4Addr,
    spec: Value,
    variables: Variables,
    mounts: Vec<Mount>,
}

/// A volume's path in the pod, and the local folder that stands for it.
struct Mount {
    pod_path: String,
    local_path: String,
}

/// Returns the keys of a Secret or ConfigMap, if it exists.
pub fn contents(installation: &Installation, kind: &str, name: &Value) -> Option<Variables> {
    let path = installation.core_path(&format!("{kind}/{}", text(name)));
    let object = installation.control_plane.get(&path)?;
    let decode = |value: &Value| match kind {
        "secrets" => String::from_utf8(BASE64_STANDARD.decode(text(value)).unwrap()).unwrap(),
        _ => text(value).to_string(),
    };
    let data = object["data"].as_object()?;
    Some(data.iter().map(|(key, value)| (key.clone(), decode(value))).collect())
}

/// Returns a port's number, given either its number or its name.
pub fn port_number(container: &Value, port: &Value) -> u16 {
    let named = list(&container["ports"]).iter().find(|declared| declared["name"] == *port);
    let number = named.map_or(port, |declared| &declared["containerPort"]);
    number.as_u64().expect("a declared port") as u16
}

/// Brink ignores a variable that it does not know, so a renamed one would go unnoticed.
pub fn assert_known_flags_and_variables(container: &Value) {
    let (subcommand, arguments) = list(&container["args"]).split_first().unwrap();
    let help = output_of(crate::rig::brink().args([text(subcommand), "--help"]));
    let known: Vec<_> = help.split([' ', '\n', '=', ']', ',']).collect();
    let flags = arguments.iter().map(|argument| text(argument).split('=').next().unwrap());
    let names = flags.chain(list(&container["env"]).iter().map(|variable| text(&variable["name"])));
    for name in names.filter(|name| name.starts_with("--") || name.starts_with("BRINK_")) {
        assert!(known.contains(&name), "`brink {}` has no {name}", text(subcommand));
    }
}

fn variables(
    installation: &Installation,
    container: &Value,
    address: Ipv4Addr,
) -> Option<Variables> {
    let mut all = Variables::new();
    for source in list(&container["envFrom"]) {
        all.extend(contents(installation, "secrets", &source["secretRef"]["name"])?);
    }
    for variable in list(&container["env"]) {
        let from = &variable["valueFrom"];
        let value = if let Some(secret) = from.get("secretKeyRef") {
            contents(installation, "secrets", &secret["name"])?[text(&secret["key"])].clone()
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

/// Returns the local folder that stands for a volume.
fn volume_folder(installation: &Installation, pod: &Value, volume: &Value) -> Option<PathBuf> {
    if let Some(claim) = volume["persistentVolumeClaim"]["claimName"].as_str() {
        let path = installation.core_path(&format!("persistentvolumeclaims/{claim}"));
        let claim = installation.control_plane.get(&path)?;
        return Some(installation.control_plane.path(claim["spec"]["volumeName"].as_str()?));
    }
    let (source, mut files) = match volume.get("secret") {
        Some(secret) => (secret, contents(installation, "secrets", &secret["secretName"])?),
        None => (volume, contents(installation, "configmaps", &volume["configMap"]["name"])?),
    };
    if let Some(items) = source["items"].as_array() {
        let pick = |item: &Value| (text(&item["path"]).into(), files[text(&item["key"])].clone());
        files = items.iter().map(pick).collect();
    }
    let folder = installation.folder.path().join(name(pod)).join(text(&volume["name"]));
    std::fs::create_dir_all(&folder).unwrap();
    files.iter().for_each(|(name, text)| std::fs::write(folder.join(name), text).unwrap());
    Some(folder)
}

impl Container {
    /// Returns `None` while a Secret, a ConfigMap or a volume is missing.
    pub fn of(installation: &Installation, pod: &Value) -> Option<Self> {
        let address = installation.control_plane.address_of(pod);
        let [spec] = list(&pod["spec"]["containers"]) else { panic!("one container a pod") };
        let mut variables = variables(installation, spec, address)?;
        variables.insert("HOSTNAME".into(), name(pod).into());
        let mut mounts = Vec::new();
        for volume_mount in list(&spec["volumeMounts"]) {
            let volume = list(&pod["spec"]["volumes"])
                .iter()
                .find(|volume| volume["name"] == volume_mount["name"]);
            let folder = volume_folder(installation, pod, volume.unwrap())?;
            mounts.push(Mount {
                pod_path: text(&volume_mount["mountPath"]).to_string(),
                local_path: folder.display().to_string(),
            });
        }
        if role(pod) != "redis" {
            assert_known_flags_and_variables(spec);
        }
        Some(Self { address, spec: spec.clone(), variables, mounts })
    }

    /// Sends what is meant for `service`, which is `HOST:PORT`, to a port on loopback.
    pub fn reroute(&mut self, service: &str, port: u16) {
        for value in self.variables.values_mut() {
            *value = value.replace(&format!("://{service}"), &format!("://localhost:{port}"));
        }
    }

    /// Replaces a path in the pod with its local one, in a bare argument or in `--flag=PATH`.
    fn localise(&self, word: &str) -> String {
        let (flag, value) = word.split_at(word.find('=').map_or(0, |index| index + 1));
        let to_local =
            |mount: &Mount| Some(mount.local_path.clone() + value.strip_prefix(&mount.pod_path)?);
        format!("{flag}{}", self.mounts.iter().find_map(to_local).as_deref().unwrap_or(value))
    }

    /// Returns a command as `kubectl exec` would run it.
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
            let substitute = |word: String, (name, value): (_, &String)| {
                word.replace(&format!("$({name})"), value)
            };
            self.variables.iter().fold(text(word).to_string(), substitute)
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

    pub fn passes_every_probe(&self, installation: &Installation) -> bool {
        let passes = |probe: &Value| {
            if let Some(get) = probe.get("httpGet") {
                let url = format!("http://{}{}", self.socket(&get["port"]), text(&get["path"]));
                let response = RUNTIME
                    .block_on(async { installation.control_plane.http.get(url).send().await });
                response.is_ok_and(|response| response.status().is_success())
            } else if let Some(tcp) = probe.get("tcpSocket") {
                TcpStream::connect(self.socket(&tcp["port"])).is_ok()
            } else {
                let pod_address = self.address.to_string();
                let words = list(&probe["exec"]["command"]).iter().map(text);
                let words = words.map(|word| if word == "localhost" { &pod_address } else { word });
                self.exec(words).output().unwrap().status.success()
            }
        };
        let probes = ["startupProbe", "livenessProbe", "readinessProbe"];
        probes.iter().filter_map(|probe| self.spec.get(probe)).all(passes)
    }
}
