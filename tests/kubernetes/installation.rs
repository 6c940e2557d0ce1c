//! A user's copy of `k8s/`, edited as the docs say, and the namespace that it is applied to.

use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;

use serde_json::Value;
use tempfile::TempDir;

use crate::control_plane::{ControlPlane, isolated, output_of, repository};

pub struct Installation {
    pub namespace: String,
    pub folder: TempDir,
    pub control_plane: Arc<ControlPlane>,
}

impl Installation {
    pub fn new(namespace: &str, components: &[&str]) -> Self {
        let folder = TempDir::new().unwrap();
        let control_plane = ControlPlane::shared();
        output_of(isolated("cp").arg("-r").arg(repository().join("k8s")).arg(folder.path()));
        let installation = Self { namespace: namespace.to_string(), folder, control_plane };
        installation.edit(
            "kustomization.yaml",
            "namespace: brink",
            &format!("namespace: {namespace}"),
        );
        for component in components {
            let line = format!("- components/{component}\n");
            installation.edit("kustomization.yaml", &format!("# {line}"), &line);
        }
        installation
    }

    fn file(&self, name: &str) -> PathBuf {
        self.folder.path().join("k8s").join(name)
    }

    pub fn edit(&self, file: &str, old: &str, new: &str) {
        let text = std::fs::read_to_string(self.file(file)).unwrap();
        assert!(text.contains(old), "{file} has no {old:?}");
        std::fs::write(self.file(file), text.replace(old, new)).unwrap();
    }

    pub fn set_experiment(&self, experiment: &str) {
        std::fs::write(self.file("base/experiment.toml"), experiment).unwrap();
    }

    fn command(&self, program: impl AsRef<std::ffi::OsStr>, words: &str) -> Command {
        let mut command = self.control_plane.client(program);
        command.args(["--namespace", &self.namespace]).args(words.split_whitespace());
        command.current_dir(&self.folder);
        command
    }

    pub fn make_secrets(&self, words: &str) -> Command {
        self.command(self.file("make-secrets"), words)
    }

    #[track_caller]
    pub fn kubectl(&self, words: &str) -> String {
        output_of(&mut self.command("kubectl", words))
    }

    #[track_caller]
    pub fn apply(&self) {
        self.kubectl("apply -k k8s --warnings-as-errors");
    }

    /// Applies the manifests, which must fail, and returns the error.
    pub fn apply_error(&self) -> String {
        let output = self.command("kubectl", "apply -k k8s --warnings-as-errors").output().unwrap();
        assert!(!output.status.success(), "{output:?}");
        String::from_utf8(output.stderr).unwrap()
    }

    /// Returns the API's path of a resource of the core group, such as `pods/redis-0`.
    pub fn core_path(&self, rest: &str) -> String {
        format!("/api/v1/namespaces/{}/{rest}", self.namespace)
    }

    pub fn pods(&self) -> Vec<Value> {
        self.control_plane.items(&self.core_path("pods"))
    }

    /// Lists the resources of one kind in an API group such as `batch/v1`.
    pub fn resources(&self, group: &str, kind: &str) -> Vec<Value> {
        self.control_plane.items(&format!("/apis/{group}/namespaces/{}/{kind}", self.namespace))
    }
}
