//! `brink export`, which writes a trained actor as an ONNX model.

use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use brink_common::keys::pick;
use brink_common::{BadInput, counted};
use brink_experiment::PolicyFile;
use brink_export::Interface;
use serde_json::json;

use crate::Program;
use crate::input::{ScenarioFlags, check_target};
use crate::output::{Output, table};

/// A user-centric policy can observe thousands of columns.
const MAX_COLUMNS_SHOWN: usize = 40;

#[derive(clap::Args)]
pub struct Export {
    /// A trained policy: the file in the `policy` column of results.csv
    policy_file: PathBuf,
    /// Write the actor, with its input scaling and action decoding, as an ONNX model
    #[arg(long, value_name = "FILE")]
    onnx: PathBuf,
    /// The group of agents whose actor to write, if the policy has several
    #[arg(long, value_name = "NAME")]
    group: Option<String>,
    #[command(flatten)]
    scenario: ScenarioFlags,
}

impl Export {
    pub fn run(self, program: Program<'_>, output: Output) -> anyhow::Result<ExitCode> {
        let file = PolicyFile::read(&self.policy_file)?;
        check_target("--onnx", &self.onnx, &self.policy_file)?;
        let group = self.group_in(&file)?;
        let legends = if self.scenario.is_empty() {
            file.legends.clone()
        } else {
            let (draft, scenarios) = self.scenario.load(program, Some(&file))?;
            file.legends_for(&file.job(scenarios.catalog(), &draft, None, None)?)
        };
        let (model, interface) =
            brink_export::to_onnx(&file.policy, group, &legends[group], &file.trained)
                .map_err(|why| BadInput(format!("cannot export {}: {why}", file.name)))?;
        write_atomically(&self.onnx, &model).map_err(|why| {
            BadInput(format!("cannot write {}: {}", self.onnx.display(), why.kind()))
        })?;

        let mut json = json!(interface);
        if let Some(names) = file.agent_names.get(group) {
            json["agent_names"] = json!(names);
        }
        json["onnx"] = self.onnx.to_string_lossy().into();
        output.print(&json, || format!("{}wrote {}", describe(&interface), self.onnx.display()))?;
        Ok(ExitCode::SUCCESS)
    }

    fn group_in(&self, file: &PolicyFile) -> Result<usize, BadInput> {
        let names: Vec<_> = file.policy.layout.actors.iter().map(|actor| &*actor.group).collect();
        match &self.group {
            Some(name) => pick(name, &names).map_err(|why| BadInput(format!("--group {why}"))),
            None if names.len() == 1 => Ok(0),
            None => Err(BadInput(format!(
                "{} has an actor for each of the groups {names:?}: choose one with --group",
                file.name
            ))),
        }
    }
}

/// The file appears whole or not at all.
fn write_atomically(path: &Path, bytes: &[u8]) -> std::io::Result<()> {
    // If the path is a symbolic link, its target is replaced and the link is kept.
    let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
    if path.exists() && !path.is_file() {
        return Err(std::io::ErrorKind::IsADirectory.into());
    }
    let mut file = tempfile::Builder::new()
        .permissions(PermissionsExt::from_mode(0o666))
        .tempfile_in(path.parent().unwrap_or(&path))?;
    file.write_all(bytes)?;
    file.as_file().sync_all()?;
    Ok(file.persist(path).map(drop)?)
}

fn describe(interface: &Interface) -> String {
    let Interface { inputs, agents, action_mask, outputs, .. } = interface;
    let mut rows = Vec::new();
    let mut add_row =
        |cells: [&str; 3]| rows.push(cells.map(|cell| cell.replace(char::is_control, " ")).into());
    for (column, input) in inputs.iter().enumerate().take(MAX_COLUMNS_SHOWN) {
        add_row([&format!("observation[:, {column}]"), &input.name, &input.unit]);
    }
    if let Some(more @ 1..) = inputs.len().checked_sub(MAX_COLUMNS_SHOWN) {
        add_row(["…", &format!("--json lists the other {}", counted(more, "column")), ""]);
    }
    if let Some(agents) = agents {
        let default = if interface.is_agent_optional { "; if left out, each in turn" } else { "" };
        add_row(["agent", &format!("whose row it is, 0 to {}{default}", agents - 1), ""]);
    }
    if let Some(flags) = action_mask {
        add_row(["action_mask", &format!("1 for each allowed choice of {flags}, else 0"), ""]);
    }
    outputs
        .iter()
        .for_each(|output| add_row(["output", &output.quantity.name, &output.quantity.unit]));
    if let Some(size) = interface.state {
        add_row(["state", &format!("{size} zeros, and later the agent's last `next_state`"), ""]);
        add_row(["next_state", "the memory to keep for the agent's next decision", ""]);
    }
    table(["tensor", "quantity", "unit"], rows)
}
