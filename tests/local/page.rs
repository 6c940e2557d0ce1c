//! The report and the pictures, as a browser and a PDF reader see them.

#![allow(clippy::unwrap_used)]

use serde_json::{Value, json};

use crate::browser::Page;
use crate::folder::{CommandOutput, Folder, SMALL};
use crate::process::server;

/// This script gives each drawing's width, texts, count of marks, and elements outside its frame.
const INSPECT_DRAWINGS: &str = "[...document.querySelectorAll('svg')].map(svg => {
    const frame = svg.getBoundingClientRect(), all = [...svg.querySelectorAll('text, polygon, polyline')];
    const isOut = e => { const box = e.getBoundingClientRect();
        return box.left < frame.left - 1 || box.right > frame.right + 1
            || box.top < frame.top - 1 || box.bottom > frame.bottom + 1; };
    return { width: frame.width, texts: [...svg.querySelectorAll('text')].map(e => e.textContent),
        marks: all.filter(e => e.tagName == 'polygon' && e.getBBox().width > 0).length,
        outside: all.filter(isOut).map(e => e.outerHTML) };
})";

/// Asserts that every drawing is drawn within its frame, offline and with no error, and returns
/// them.
fn checked_drawings(page: &mut Page) -> Vec<Value> {
    let drawings = page.evaluate(INSPECT_DRAWINGS).as_array().unwrap().clone();
    for drawing in &drawings {
        let is_drawn = drawing["width"].as_f64() > Some(300.0) && drawing["marks"] != 0;
        assert!(is_drawn && drawing["outside"] == json!([]), "{drawing}");
    }
    assert!(page.console_events().is_empty(), "{:?}", page.console_events());
    assert!(
        matches!(page.requests()[..], [own] if own.starts_with("file:")),
        "{:?}",
        page.requests()
    );
    drawings
}

fn shows(drawing: &Value, text: &str) -> bool {
    drawing["texts"].as_array().unwrap().contains(&text.into())
}

#[test]
fn the_page_draws_every_figure_offline_and_shows_names_as_text() {
    let folder = Folder::with(&format!(
        "{SMALL}[[method]]\nalgorithm = 'random'\nname = '<script>'\n\
         [[method]]\nalgorithm = 'master'\nname = 'β) \\x & 5%'\n\
         [[sweep]]\nname = '../<img src=x>'\n'scenario.edge_cpu_ghz' = [5, 15]\n\
         [[sweep]]\n'scenario.receiver' = ['sic', 'co-channel']"
    ));
    folder.ok("train x.toml --set seeds=[1,2,3]");
    let mut page = Page::open(&folder.path("out/x/report.html"));
    let drawings = checked_drawings(&mut page);
    let files = folder.csv("out/x/report-files.csv");
    let count_with_extension = |end| files.iter().filter(|row| row["file"].ends_with(end)).count();
    // The figures are 5 main metrics as bars and as differences, 2 breakdowns, the training time,
    // 4 curves, the latency CDF, and 6 for each of 2 sweeps.
    assert_eq!(
        [drawings.len(), count_with_extension(".svg"), count_with_extension(".pdf")],
        [30; 3]
    );
    // The fixed policy is in all but the three figures of training time.
    assert_eq!(drawings.iter().filter(|drawing| shows(drawing, "<script>")).count(), 27);
    assert!(
        drawings
            .iter()
            .any(|drawing| shows(drawing, "Edge CPU (GHz)") && shows(drawing, "Delay (s)"))
    );
    assert_eq!(page.evaluate("document.querySelectorAll('script, img').length"), 0);
    let text = page.evaluate("document.body.innerText");
    assert!(text.as_str().unwrap().contains("Sweep: ../<img src=x>"));
    let links = page.evaluate("[...document.querySelectorAll('figure a')].map(a => a.pathname)");
    assert_eq!(links.as_array().unwrap().len(), files.len());
    assert!(
        links.as_array().unwrap().iter().all(|link| folder.path(link.as_str().unwrap()).is_file())
    );

    let pdf = folder.path("out/x/figures/img-src-x-delay-s.pdf");
    let read = CommandOutput::of(server("pdftotext").arg("-bbox-layout").arg(&pdf).arg("-"));
    assert!(read.stdout.contains(r#"<page width="252.0"#), "{}", read.stdout);
    let CommandOutput { stdout, stderr, .. } =
        CommandOutput::of(server("pdftotext").arg(&pdf).arg("-"));
    assert_eq!(stderr, "");
    assert!(
        ["<script>", r"β) \x & 5%", "Delay (s)"].iter().all(|text| stdout.contains(text)),
        "{stdout}"
    );
    assert!(folder.read("out/x/tables/summary.tex").contains(r"β) \textbackslash{}x \& 5\% & 3 &"));
}

#[test]
fn both_scenarios_have_a_picture_and_it_changes_no_metric() {
    let folder = Folder::with("");
    for (line, texts) in [
        ("--policy master", ["Device", "offloaded", "Queued tasks", "Server (Gcycles)"]),
        ("--scenario ucmec --policy random", ["User", "CPU 3", "access point", "Load (Gcycles)"]),
    ] {
        let line = format!("simulate --episodes 2 {line}");
        assert_eq!(folder.json(&format!("{line} --picture p.svg")), folder.json(&line));
        let drawing = checked_drawings(&mut Page::open(&folder.path("p.svg"))).remove(0);
        assert!(texts.iter().all(|text| shows(&drawing, text)), "{drawing}");
    }
    folder.refuses("simulate --policy master --picture p.png", "writes SVG");
    folder.refuses("simulate --policy master --picture none/p.svg", "cannot write none/p.svg");
}

#[test]
fn a_picture_shows_who_offloaded_and_is_bounded() {
    let folder = Folder::with("");
    let offloads = |policy| {
        folder.ok(&format!("simulate --episodes 1 --picture p.svg --policy {policy}"));
        // Only the timeline's cells have no outline.
        folder.read("p.svg").matches(r##"fill="#0072b2"/>"##).count()
    };
    assert!(offloads("local-all") == 0 && offloads("edge-all") > 50);
    offloads("random --set scenario.devices=200 --set scenario.slots=400");
    let svg = folder.read("p.svg");
    assert!(svg.contains("first 300 of 400 slots") && svg.contains("first 60 of 200 devices"));
}
