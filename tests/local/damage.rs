//! Damaged checkpoints, failed writes and diverged runs harm nothing else.

use std::os::unix::process::CommandExt;
use std::process::Command;

use crate::folder::{CommandOutput, Folder, SMALL, uninterrupted_outcome};

/// Returns a folder whose run has its last two checkpoints and no result.
fn unfinished() -> Folder {
    let folder = Folder::with(SMALL);
    folder.ok("train x.toml --checkpoint-every 0");
    std::fs::remove_file(&folder.files("000001.result.json")[0]).unwrap();
    folder
}

fn edit_newest_checkpoint(folder: &Folder, edit: impl Fn(&mut Vec<u8>)) {
    let newest = folder.files("checkpoint-").pop().unwrap();
    let mut bytes = std::fs::read(&newest).unwrap();
    edit(&mut bytes);
    folder.write(newest, bytes);
}

#[test]
fn a_damaged_checkpoint_is_named_and_the_one_before_it_used() {
    let expected = uninterrupted_outcome(SMALL);
    let damages: [fn(&mut Vec<u8>); 3] = [
        |bytes| bytes.truncate(bytes.len() / 2),
        |bytes| *bytes.iter_mut().nth_back(5000).unwrap() ^= 1,
        Vec::clear,
    ];
    for damage in damages {
        let folder = unfinished();
        edit_newest_checkpoint(&folder, damage);
        let log = folder.ok("resume out/x").stderr;
        assert!(log.contains("attempt-1/checkpoint-0000000040.safetensors is damaged"), "{log}");
        assert!(log.contains("resuming at update 39"), "{log}");
        assert!(folder.outcome() == expected);
    }
}

#[test]
fn a_checkpoint_from_a_newer_format_is_refused_by_name_and_kept() {
    let folder = unfinished();
    edit_newest_checkpoint(&folder, |bytes| {
        let key = br#"\"format\":1"#;
        let start = bytes.windows(key.len()).position(|window| window == key).unwrap();
        bytes[start + key.len() - 1] = b'2';
    });
    let before = folder.files("checkpoint-");
    folder.refuses("resume out/x", "checkpoint-0000000040.safetensors is in checkpoint format 2");
    assert_eq!(folder.files("checkpoint-"), before);
}

/// Runs `brink` where writing fails, then checks that nothing stored was harmed.
fn fails_cleanly(folder: &Folder, command: &mut Command, cause: &str, repair: impl Fn()) {
    let before = folder.contents();
    let CommandOutput { code, stderr, .. } =
        CommandOutput::of(command.current_dir(folder.path(".")));
    let error = stderr.lines().last().unwrap();
    assert!(code == 1 && error.starts_with("error: cannot ") && error.contains(cause), "{stderr}");
    let after = folder.contents();
    assert!(before.iter().all(|file| after.contains(file)));
    repair();
    folder.ok("resume out/x");
    assert!(folder.outcome() == uninterrupted_outcome(SMALL));
}

#[test]
fn a_write_that_runs_out_of_room_harms_nothing() {
    let folder = unfinished();
    std::fs::remove_file(folder.files("checkpoint-").pop().unwrap()).unwrap();
    // A limit on file size cuts a write short just as a full disk does, and needs no privileges.
    let script =
        format!("trap '' XFSZ; ulimit -f 8; exec '{}' resume out/x", env!("CARGO_BIN_EXE_brink"));
    fails_cleanly(&folder, Command::new("sh").args(["-c", &script]), "File too large", || ());
}

#[test]
fn an_unwritable_folder_harms_nothing() {
    use std::os::unix::fs::MetadataExt;
    const NOBODY: u32 = 65534;
    let folder = unfinished();
    std::fs::copy(env!("CARGO_BIN_EXE_brink"), folder.path("brink")).unwrap();
    let chmod = |mode| {
        assert_eq!(
            CommandOutput::of(Command::new("chmod").args(["-R", mode]).arg(folder.path("."))).code,
            0
        )
    };
    chmod("a=rX");
    let mut command = Command::new(folder.path("brink"));
    // Permissions do not bind root.
    if folder.path(".").metadata().unwrap().uid() == 0 {
        command.uid(NOBODY);
    }
    fails_cleanly(&folder, command.args(["resume", "out/x"]), "Permission denied", || chmod("u+w"));
}

#[test]
fn a_run_that_turns_to_nan_stops_alone_and_can_be_mended() {
    let wild =
        "[[method]]\nname = 'wild'\nalgorithm = 'mappo'\nepisodes = 30\nactor_learning_rate = 1e6";
    let folder = Folder::with(&format!("{SMALL}{wild}"));
    let ran = folder.run("train x.toml --threads 1");
    assert!(ran.code == 1 && ran.stdout.contains("Failed: wild seed 1"), "{}", ran.stdout);
    let runs = folder.runs();
    assert_eq!([&runs[0]["state"], &runs[1]["state"]], ["finished", "failed"]);
    assert!(runs[1]["cause"].as_str().unwrap().contains("not finite"));
    assert!(folder.ok("status out/x").stdout.contains("not finite"));
    // The failed run only adds columns, for the settings in which it differs.
    let survivor = folder.outcome().remove(0);
    assert!(
        uninterrupted_outcome(SMALL)[0].iter().all(|(column, value)| survivor[column] == *value)
    );
    assert_eq!(folder.files("curve.csv").len(), 2);
    assert_eq!(folder.run("resume out/x").code, 1);

    folder.write("x.toml", format!("{SMALL}{}", wild.replace("1e6", "1e-3")));
    folder.ok("train x.toml");
    assert_eq!((folder.results().len(), folder.runs().len()), (2, 2));
}
