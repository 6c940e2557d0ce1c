//! etcd, kube-apiserver and kube-controller-manager on loopback, with a kubeconfig of their own.

use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use reqwest::{Certificate, Client, Method};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::rig::list;
use crate::rig::process::{Process, free_port, wait_for};
use crate::rig::proxy::RUNTIME;

const CONTROLLERS: &str = "deployment,replicaset,job,statefulset,serviceaccount,namespace,\
    garbagecollector,horizontalpodautoscaling,persistentvolume-binder,pvc-protection";

pub struct ControlPlane {
    servers: Vec<Process>,
    pub http: Client,
    port: u16,
    token: String,
    /// The uids of the pods that have an address.
    pod_uids: Mutex<Vec<Value>>,
    folder: TempDir,
}

/// Returns a command with none of the caller's variables, and so none of their clusters or keys
/// either.
pub fn isolated(program: impl AsRef<std::ffi::OsStr>) -> Command {
    let installed = repository().join(".tools/servers/bin");
    let mut command = Command::new(program);
    let path = format!("{}:{}", installed.display(), std::env::var("PATH").unwrap());
    command.env_clear().env("PATH", path);
    command
}

pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// Returns the standard output of a command that must succeed.
#[track_caller]
pub fn output_of(command: &mut Command) -> String {
    let output = command.output().expect("a program is missing: run scripts/install-servers");
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

impl ControlPlane {
    /// Tests that overlap share one, each in its own namespace. The last to end stops it.
    pub fn shared() -> Arc<Self> {
        static RUNNING: Mutex<Weak<ControlPlane>> = Mutex::new(Weak::new());
        let mut running = RUNNING.lock().unwrap_or_else(PoisonError::into_inner);
        let control_plane = running.upgrade().unwrap_or_else(|| Arc::new(Self::start()));
        *running = Arc::downgrade(&control_plane);
        control_plane
    }

    fn start() -> Self {
        let folder = TempDir::new().unwrap();
        let port = free_port();
        let command = |line: &str| {
            let mut words = line.split_whitespace();
            let mut command = isolated(words.next().unwrap());
            command.args(words).current_dir(&folder);
            command
        };
        let start = |line: &str| Process::start(&mut command(line), folder.path());
        let write = |name, text: String| std::fs::write(folder.path().join(name), text).unwrap();

        let token = output_of(&mut command("openssl rand -hex 16")).trim().to_string();
        output_of(&mut command(
            "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test \
             -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE \
             -keyout api.key -out api.crt",
        ));
        write("tokens", format!("{token},tester,1,system:masters"));
        let cluster = json!({
            "server": format!("https://127.0.0.1:{port}"), "certificate-authority": "api.crt",
        });
        let kubeconfig = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "test",
            "clusters": [{ "name": "test", "cluster": cluster }],
            "users": [{ "name": "test", "user": { "token": token } }],
            "contexts": [{ "name": "test", "context": { "cluster": "test", "user": "test" } }],
        });
        write("kubeconfig", kubeconfig.to_string());

        let client_url = format!("http://127.0.0.1:{}", free_port());
        let peer_url = format!("http://127.0.0.1:{}", free_port());
        let etcd = start(&format!(
            "etcd --data-dir etcd --listen-client-urls {client_url} --advertise-client-urls {client_url} \
             --listen-peer-urls {peer_url} --initial-advertise-peer-urls {peer_url} \
             --initial-cluster default={peer_url}"
        ));
        let api_server = start(&format!(
            "kube-apiserver --etcd-servers {client_url} --bind-address 127.0.0.1 --secure-port {port} \
             --advertise-address 127.0.0.1 --endpoint-reconciler-type none --anonymous-auth=false \
             --tls-cert-file api.crt --tls-private-key-file api.key --token-auth-file tokens \
             --service-account-key-file api.crt --service-account-signing-key-file api.key \
             --service-account-issuer test --service-cluster-ip-range 10.96.0.0/24"
        ));
        let mut controllers = command(&format!(
            "kube-controller-manager --kubeconfig kubeconfig --secure-port 0 --leader-elect=false \
             --controllers {CONTROLLERS} --horizontal-pod-autoscaler-sync-period 1s \
             --pvclaimbinder-sync-period 2s --flex-volume-plugin-dir plugins"
        ));

        #[allow(deprecated, reason = "it is the provider that Brink is built with")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let certificate = std::fs::read(folder.path().join("api.crt")).unwrap();
        let http = Client::builder().tls_certs_only(Certificate::from_pem(&certificate));
        let http = http.no_proxy().build().unwrap();
        let servers = vec![api_server, etcd];
        let mut control_plane =
            Self { servers, http, port, token, pod_uids: Mutex::default(), folder };
        wait_for("the API server", || {
            control_plane.call(Method::GET, "/readyz", &Value::Null).ok()
        });
        control_plane
            .servers
            .insert(0, Process::start(&mut controllers, control_plane.folder.path()));
        control_plane
    }

    /// Returns a command whose `kubectl` knows this cluster and no other.
    pub fn client(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = isolated(program);
        command.env("KUBECONFIG", self.path("kubeconfig")).env("HOME", self.folder.path());
        command
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Returns a loopback address for a pod. The API server's port is part of it, which keeps two
    /// control planes' pods apart.
    pub fn address_of(&self, pod: &Value) -> Ipv4Addr {
        let mut pod_uids = self.pod_uids.lock().unwrap();
        let uid = &pod["metadata"]["uid"];
        let index = pod_uids.iter().position(|known| known == uid).unwrap_or_else(|| {
            pod_uids.push(uid.clone());
            pod_uids.len() - 1
        });
        let [high, low] = self.port.to_be_bytes();
        Ipv4Addr::new(127, high, low, u8::try_from(index + 1).unwrap())
    }

    pub fn call(&self, method: Method, path: &str, body: &Value) -> anyhow::Result<Value> {
        let kind = if method == Method::PATCH { "strategic-merge-patch+json" } else { "json" };
        let request = self.http.request(method, format!("https://127.0.0.1:{}{path}", self.port));
        let request = request.header("content-type", format!("application/{kind}"));
        let body = if body.is_null() { String::new() } else { body.to_string() };
        RUNTIME.block_on(async {
            let response = request.bearer_auth(&self.token).body(body).send().await?;
            let status = response.status();
            let text = response.text().await?;
            anyhow::ensure!(status.is_success(), "{path}: {text}");
            Ok(serde_json::from_str(&text).unwrap_or_default())
        })
    }

    pub fn get(&self, path: &str) -> Option<Value> {
        self.call(Method::GET, path, &Value::Null).ok()
    }

    pub fn items(&self, path: &str) -> Vec<Value> {
        list(&self.call(Method::GET, path, &Value::Null).unwrap()["items"]).to_vec()
    }
}

#[track_caller]
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is no string"))
}

pub fn name(object: &Value) -> &str {
    text(&object["metadata"]["name"])
}

/// Returns a pod's role, such as `learner` or `redis`.
pub fn role(pod: &Value) -> &str {
    name(pod).split('-').next().unwrap()
}
