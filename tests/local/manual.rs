//! Checks the manual's own text: its commands run, and its links lead somewhere.

use std::path::Path;
use std::process::Command;

use crate::folder::{CommandOutput, Folder};

#[test]
fn the_tutorial_runs_as_it_is_written() {
    let blocks = include_str!("../../docs/tutorial.md").split("```sh\n").skip(1);
    let script: String = blocks.map(|block| block.split_once("```").unwrap().0).collect();
    let binaries = Path::new(env!("CARGO_BIN_EXE_brink")).parent().unwrap();
    let path = format!("{}:{}", binaries.display(), std::env::var("PATH").unwrap());
    let folder = Folder::with("");
    let mut shell = Command::new("bash");
    let ran = CommandOutput::of(
        shell.args(["-euc", &script]).env("PATH", path).current_dir(folder.path("")),
    );
    assert_eq!(ran.code, 0, "{}", ran.stderr);
    assert_eq!(folder.csv("out/study/results.csv").len(), 20);
    for made in ["episode.svg", "out/study/report.html", "out/felt/report.html", "actor.onnx"] {
        assert!(folder.path(made).is_file(), "{made}");
    }
}

#[test]
fn the_page_of_keys_is_what_the_code_prints() {
    let printed = Folder::with("").ok("keys").stdout;
    assert!(printed == include_str!("../../docs/keys.md"), "run `brink keys > docs/keys.md`");
}

#[test]
fn every_link_between_pages_leads_to_a_file_and_a_heading() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let docs = root.join("docs").read_dir().unwrap().map(|entry| entry.unwrap().path());
    let pages = docs.chain(["README.md", "CHANGELOG.md"].map(|name| root.join(name)));
    let anchor = |heading: &str| {
        let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        words.replace(|c: char| !c.is_alphanumeric() && !"-_".contains(c), "")
    };
    let mut links = 0;
    for page in pages.filter(|path| path.extension().is_some_and(|extension| extension == "md")) {
        let text = std::fs::read_to_string(&page).unwrap();
        let targets = text.split("](").skip(1).map(|rest| rest.split_once(')').unwrap().0);
        for target in targets.filter(|target| !target.starts_with("http")) {
            let (file, heading) = target.split_once('#').unwrap_or((target, ""));
            let file = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let has_heading = || {
                let text = std::fs::read_to_string(&file).unwrap();
                text.lines().any(|line| line.starts_with('#') && anchor(line) == heading)
            };
            assert!(file.exists() && (heading.is_empty() || has_heading()), "{page:?}: {target}");
            links += 1;
        }
    }
    assert!(links > 50);
}
