//! What `export` and `simulate` refuse of a policy. python/tests runs the models themselves.

use crate::folder::{Folder, SMALL};

/// Trains the experiment, and copies its first policy to the file `policy`.
fn trained(experiment: &str) -> Folder {
    let folder = Folder::with(experiment);
    folder.ok("train x.toml");
    let policy = folder.path("out/x").join(&folder.results()[0]["policy"]);
    std::fs::copy(policy, folder.path("policy")).unwrap();
    folder
}

#[test]
fn a_scenario_that_does_not_fit_is_refused_with_the_reason() {
    let folder = trained(
        "seeds = [1]\n[scenario]\nkind = 'ucmec'\nusers = 2\nslots = 4\n[evaluation]\nepisodes = 1\n\
         [[method]]\nalgorithm = 'ippo'\nepisodes = 2\nminibatches = 1\nactor_hidden = [4]",
    );
    for command in ["export policy --onnx m.onnx", "simulate --policy policy"] {
        for (flags, reason) in [
            ("--scenario noma", "it observes 12 numbers, and the scenario gives 6"),
            ("--set scenario.users=3", "it has a network for each of 2 agents, not 3"),
            // The sizes all match in these.
            (
                "--set scenario.power_levels=[1,0.8,0.6,0.4,0.2]",
                "levels of \"power_w\" in another order",
            ),
            (
                "--set scenario.power_levels=[0.2,0.4,0.6,0.8] \
                 --set scenario.cpu_positions_m=[[1,1],[2,2],[3,3],[4,4]]",
                "actions are not those that it was trained on",
            ),
        ] {
            folder.refuses(&format!("{command} {flags}"), reason);
        }
    }
    assert!(!folder.path("m.onnx").exists());
    folder.ok("export policy --onnx m.onnx --set scenario.max_power_w=0.2");
}

#[test]
fn equal_widths_with_other_meanings_are_refused() {
    // The full observation with outages has 16 numbers here, as has the paper's with four users.
    let folder = trained(
        "seeds = [1]\n[scenario]\nkind = 'ucmec'\nusers = 2\nslots = 4\npower_levels = [1]\n\
         cpu_positions_m = [[1, 1]]\noutage_share = 0.1\n[evaluation]\nepisodes = 1\n\
         [[method]]\nalgorithm = 'mr-mappo-plus'\nepisodes = 2\nminibatches = 1",
    );
    let flags =
        "--set scenario.observation=paper --set scenario.users=4 --set scenario.outage_share=0";
    for command in ["export policy --onnx m.onnx", "simulate --policy policy"] {
        let reason =
            "it observes \"cpu_up_1\" at 6, where the scenario has \"other_1_last_choice_is_0\"";
        folder.refuses(&format!("{command} {flags}"), reason);
    }
}

#[test]
fn an_export_replaces_its_file_whole_and_never_a_policy() {
    let folder = trained(SMALL);
    let policy = std::fs::read(folder.path("policy")).unwrap();
    let stored = folder.contents();
    std::os::unix::fs::symlink("policy", folder.path("link.onnx")).unwrap();
    let other = format!("out/x/{}", folder.results()[0]["policy"]);
    for target in ["policy", "out/../policy", "link.onnx", &other] {
        folder.refuses(&format!("export policy --onnx {target}"), "would overwrite a policy");
    }
    folder.refuses("simulate --policy policy --trace policy", "would overwrite a policy");
    folder.refuses("export policy --onnx none/m.onnx", "cannot write none/m.onnx");
    folder.refuses("export policy --onnx out", "cannot write out");

    folder.write("m.onnx", "an earlier model");
    folder.write("cut", &policy[..policy.len() - 1]);
    folder.refuses("export cut --onnx m.onnx", "cut is damaged");
    // A file may hold one block here, so the write fails part-way.
    let limited = format!(
        "trap '' XFSZ; ulimit -f 1; exec '{}' export policy --onnx m.onnx",
        env!("CARGO_BIN_EXE_brink")
    );
    let ran = crate::folder::CommandOutput::of(
        std::process::Command::new("sh").args(["-c", &limited]).current_dir(folder.path("")),
    );
    assert!(ran.code == 2 && ran.stderr.contains("cannot write m.onnx"), "{}", ran.stderr);
    assert_eq!(folder.read("m.onnx"), "an earlier model");
    assert_eq!(std::fs::read_dir(folder.path("")).unwrap().count(), 6);
    assert_eq!(
        (std::fs::read(folder.path("policy")).unwrap(), folder.contents()),
        (policy, stored)
    );

    let answer = folder.json("export policy --onnx m.onnx");
    assert_eq!(answer["outputs"][2]["unit"], "W");
    assert!(std::fs::metadata(folder.path("m.onnx")).unwrap().len() > 1000);
}
