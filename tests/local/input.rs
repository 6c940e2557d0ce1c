//! How the commands treat bad, odd and shipped input.

use crate::folder::{CommandOutput, Folder, SMALL, uninterrupted_outcome};

#[test]
fn bad_input_gets_one_line_and_status_2_before_any_work() {
    let folder = Folder::with(SMALL);
    for (setting, reason) in [
        ("scenario.bandwith_mhz=5", "did you mean `bandwidth_mhz`?"),
        ("scenario.bandwidth_mhz=-30", "`scenario.bandwidth_mhz` must be between"),
        ("scenario.power_dbm=[24,14]", "is reversed"),
        ("scenario.edge_cpu_ghz=nan", "must be a finite number"),
        ("scenario.task_mean_size_mb=9", "`scenario.task_mean_size_mb`"),
        ("scenario.devices=0", "`scenario.devices` must be between 1 and"),
        ("scenario.devices=1000000000", "`scenario.devices` must be between 1 and"),
        ("scenario.devices=many", "must be a whole number"),
        ("scenario.kind=nomma", "did you mean `noma`?"),
    ] {
        folder.refuses(&format!("train x.toml --set {setting}"), reason);
        folder.refuses(&format!("simulate --policy master --trace out --set {setting}"), reason);
    }
    for (setting, reason) in [
        ("cluster_size=51", "access_points"),
        ("power_levels=[0.5,1.5]", "`scenario.power_levels`"),
        ("power_levels=[0]", "`scenario.power_levels`"),
        ("cpu_positions_m=[]", "`scenario.cpu_positions_m`"),
    ] {
        folder.refuses(
            &format!("simulate --scenario ucmec --policy search --set scenario.{setting}"),
            reason,
        );
    }
    folder.write("typo.toml", SMALL.replace("devices", "devics"));
    folder.write("prose.toml", format!("My experiment\n{SMALL}"));
    folder.write("latin.toml", b"# caf\xe9");
    for (line, reason) in [
        (
            "train typo.toml",
            "typo.toml:3: `scenario.devics` is not a key here; did you mean `devices`?",
        ),
        ("train prose.toml", "prose.toml:1: "),
        ("train latin.toml", "UTF-8"),
        ("train none.toml", "cannot read none.toml"),
        ("train /dev/zero", "over the limit"),
        ("train x.toml --out x.toml", "is a file, not a folder"),
        ("train x.toml --set name=../x", "names a folder"),
        ("train x.toml --set method.candidates=['best']", "`method.candidates`"),
        ("resume nowhere", "holds no experiment"),
        ("status nowhere", "holds no experiment"),
        ("init nomad", "did you mean `noma`?"),
        ("simulate --policy mastr", "did you mean `master`?"),
        ("simulate --policy mappo", "train it"),
        ("simulate --policy x.toml", "x.toml is damaged"),
        ("simulate --policy master --episodes 0", "--episodes"),
    ] {
        folder.refuses(line, reason);
    }
    assert!(!folder.path("out").exists() && !folder.path("nowhere").exists());
}

#[test]
fn a_methods_name_stays_plain_text() {
    let named =
        |name: &str| format!("seeds = [1]\n[[method]]\nalgorithm = 'random'\nname = '{name}'");
    Folder::with(&named("=1+1")).refuses("train x.toml", "formula");
    for name in ["../x", "<b>", "a,\"b\" {msg}", "café"] {
        let folder = Folder::with(&named(name));
        assert!(folder.ok("train x.toml").stdout.contains(name));
        assert_eq!(folder.results()[0]["method"], name);
        assert_eq!(folder.runs()[0]["method"], name);
        let config = folder.files("config.toml").remove(0);
        assert!(config.starts_with(folder.path("out/x/runs").join(&folder.results()[0]["run"])));
    }
}

#[test]
fn a_file_saved_on_windows_reads_like_a_clean_one() {
    let folder =
        Folder::with(&format!("\u{feff}# Expérience n° 1\n\n{SMALL}").replace('\n', "\r\n"));
    folder.ok("train x.toml");
    assert!(folder.outcome() == uninterrupted_outcome(SMALL));
    folder.ok("train x.toml --out out/../é#%41");
    assert!(folder.path("é#%41/results.csv").exists());
}

#[test]
fn init_and_every_shipped_experiment_are_valid() {
    let folder = Folder::with("");
    for kind in ["noma", "ucmec"] {
        folder.write("x.toml", folder.ok(&format!("init {kind}")).stdout);
        assert_eq!(folder.json("train x.toml --dry-run")["name"], format!("my-{kind}"));
    }
    let shipped = walkdir::WalkDir::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../experiments"));
    let is_toml = |entry: &walkdir::DirEntry| entry.path().extension() == Some("toml".as_ref());
    for file in shipped.into_iter().flatten().filter(is_toml) {
        // The file is read in place, since its data files are relative to it.
        let ran = CommandOutput::of(folder.command("train --dry-run --json").arg(file.path()));
        let listing: serde_json::Value = serde_json::from_str(&ran.stdout).expect(&ran.stderr);
        assert!(listing["counts"]["waiting"].as_u64() > Some(0));
    }
}
