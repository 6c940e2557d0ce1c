//! What `brink report` says, and when `train` and `resume` write it.

#![allow(clippy::unwrap_used)]

use crate::folder::{CsvRow, Folder, SMALL, number};

const FIXED_POLICIES: &str = "seeds = [1, 2, 3]\n[scenario]\nslots = 4\n[evaluation]\nepisodes = 6\n\
    [[method]]\nalgorithm = 'master'\n[[method]]\nalgorithm = 'random'\n";

fn trained(experiment: &str) -> Folder {
    let folder = Folder::with(experiment);
    folder.ok("train x.toml");
    folder
}

fn page(folder: &Folder) -> String {
    folder.read("out/x/report.html")
}

/// Reads one of the report's CSV files.
fn rows(folder: &Folder, name: &str) -> Vec<CsvRow> {
    folder.csv(format!("out/x/{name}.csv"))
}

fn column(folder: &Folder, name: &str, column: &str) -> Vec<String> {
    rows(folder, name).iter().map(|row| row[column].clone()).collect()
}

/// Asserts that the row holds the samples' mean, with bounds that many standard errors either side.
#[track_caller]
fn assert_interval(row: &CsvRow, samples: &[f64], standard_errors: f64) {
    let count = samples.len() as f64;
    let mean = samples.iter().sum::<f64>() / count;
    let squares: f64 = samples.iter().map(|sample| (sample - mean) * (sample - mean)).sum();
    let half_width = standard_errors * (squares / (count - 1.0) / count).sqrt();
    for (name, expected) in
        [("value", mean), ("low", mean - half_width), ("high", mean + half_width)]
    {
        assert!((number(row, name) - expected).abs() < 1e-6, "{name}: {expected} {row:?}");
    }
}

#[test]
fn figures_hold_the_results_statistics() {
    const T_CRITICAL_VALUE: f64 = 4.302_652_729_7;
    let folder = trained(FIXED_POLICIES);
    let costs: Vec<f64> = folder.results().iter().map(|row| number(row, "cost")).collect();
    assert_interval(&rows(&folder, "figures/cost")[0], &costs[..3], T_CRITICAL_VALUE);
    let paired: Vec<f64> = (0..3).map(|seed| costs[3 + seed] - costs[seed]).collect();
    let difference = rows(&folder, "figures/difference-cost").remove(0);
    assert_interval(&difference, &paired, T_CRITICAL_VALUE);
    let parts = rows(&folder, "figures/delay-s-by-part").remove(0);
    let sum: f64 = ["local", "uplink", "edge"]
        .map(|part| number(&parts, &format!("{part}_delay_s")))
        .iter()
        .sum();
    assert!((sum - number(&rows(&folder, "figures/delay-s")[0], "value")).abs() < 1e-9);

    assert!(folder.ok("report out/x --interval bootstrap").stderr.contains("too narrow"));
    assert!(
        costs
            .iter()
            .any(|cost| (cost - number(&rows(&folder, "figures/cost")[0], "low")).abs() < 1e-9)
    );
    assert_eq!(rows(&folder, "figures/difference-cost")[0], difference);

    folder.ok("report out/x --interval episodes");
    let episodes =
        folder.files("evaluation.csv").into_iter().take(3).flat_map(|path| folder.csv(path));
    let episodes: Vec<f64> = episodes.map(|row| number(&row, "cost")).collect();
    assert_interval(&rows(&folder, "figures/cost")[0], &episodes, 18f64.sqrt());
}

#[test]
fn a_difference_is_marked_where_its_interval_spans_zero() {
    let folder =
        trained(&format!("{FIXED_POLICIES}[[method]]\nalgorithm = 'master'\nname = 'twin'"));
    assert_eq!(
        column(&folder, "figures/difference-cost", "verdict"),
        ["excludes zero", "spans zero"]
    );
    assert!(folder.read("out/x/tables/differences.tex").contains("twin & master & 0.000 n.s."));
}

#[test]
fn methods_are_picked_and_relabelled_and_keep_their_colour() {
    let folder = trained(FIXED_POLICIES);
    folder.write("out/x/figures/mine.svg", "kept");
    folder.ok("report out/x --method random --label random=ε=1");
    assert_eq!(column(&folder, "figures/cost", "method"), ["ε=1"]);
    assert!(page(&folder).contains("#d55e00") && !page(&folder).contains("#0072b2"));
    assert!(folder.files("difference-cost").is_empty(), "what is no longer made is removed");
    assert_eq!(folder.read("out/x/figures/mine.svg"), "kept");

    let before = folder.contents();
    folder.ok("resume out/x");
    folder.refuses("report out/x --method mastre", "master");
    folder.refuses("report out/x --label random", "NAME=LABEL");
    folder.refuses("report out/x --label random==1+1", "formula");
    folder.refuses("report out/x --label random=master", "two methods");
    folder.refuses("report out/x --method master --against random", "is shown");
    folder.refuses("report out/x --at devices=3", "needs a sweep");
    folder.refuses("report out/x --statistic iqm --interval episodes", "goes with the mean");
    folder.refuses("report out/x out/none", "holds no experiment");
    assert!(folder.contents() == before);
}

#[test]
fn folders_merge_unless_their_methods_differ() {
    let folder = trained(FIXED_POLICIES);
    folder.ok("train x.toml --out more --set seeds=[3,4]");
    folder.ok("train x.toml --out other --set scenario.devices=5");
    folder.ok("report out/x more other");
    let methods = ["master", "random", "master (folder 3)", "random (folder 3)"];
    assert_eq!(column(&folder, "figures/cost", "method"), methods);
    assert_eq!(column(&folder, "figures/cost", "seeds"), ["4", "4", "3", "3"]);
    // The third folder has other devices, and so other episodes.
    assert_eq!(column(&folder, "figures/difference-cost", "seeds"), ["4"]);
    assert!(page(&folder).contains("master (folder 3) has devices = 5"));

    folder
        .write("u.toml", "[scenario]\nkind = 'ucmec'\nslots = 2\n[[method]]\nalgorithm = 'random'");
    folder.ok("train u.toml");
    assert!(folder.csv("out/u/figures/delay-ms-by-part.csv")[0].contains_key("fronthaul_delay_ms"));
    folder.refuses("report out/x out/u", "report on each by itself");
}

#[test]
fn sweeps_are_drawn_and_methods_are_compared_at_the_most_common_point() {
    let folder = trained(&format!(
        "{FIXED_POLICIES}[[method]]\nalgorithm = 'edge-all'\nscenario.devices = 7\n\
         [[sweep]]\nname = 'grid'\n'scenario.devices' = [40, 20, 30]\n'scenario.edge_cpu_ghz' = [5, 15]"
    ));
    let line = rows(&folder, "figures/grid-cost-15");
    let devices: Vec<_> = line.iter().map(|row| &row["scenario.devices"]).collect();
    assert_eq!(devices, ["20", "30", "40", "20", "30", "40", ""]);
    assert!(page(&folder).contains("edge-all (devices = 7)"));
    assert_eq!(rows(&folder, "figures/cost")[0]["value"], line[1]["value"]);
    // No point has the seven devices of `edge-all`, so only `random` is paired with `master`.
    assert_eq!(column(&folder, "tables/grid-differences", "method"), ["random"; 6 * 5]);
    folder.ok("report out/x --at devices=40.0");
    assert_eq!(rows(&folder, "figures/cost")[0]["value"], line[2]["value"]);
    folder.refuses("report out/x --at devices=41", "no run has");
}

#[test]
fn a_method_whose_own_key_is_swept_is_compared_at_its_default() {
    let folder = trained(&format!("{SMALL}[[sweep]]\n'method.epochs' = [1, 5, 6]"));
    assert_eq!(column(&folder, "figures/cost", "value"), [folder.results()[1]["cost"].clone()]);
    assert!(page(&folder).contains("mr-mappo has epochs = 5"));
}

#[test]
fn it_warns_of_unfinished_mixed_or_damaged_runs_and_a_single_seed() {
    let folder = trained(&format!("{SMALL}[[method]]\nalgorithm = 'random'"));
    assert!(page(&folder).contains("One seed, so no interval."));
    assert_eq!(column(&folder, "figures/cost", "low"), ["", ""]);
    let curve = folder.csv(&folder.files("curve.csv")[0]);
    assert_eq!(rows(&folder, "figures/training-reward")[39]["value"], curve[39]["reward"]);

    let results = folder.files("000001.result");
    let other = r#""builds":[{"version":"0","fingerprint":"other"},"#;
    crate::records::edit_record(&results[1], |text| text.replace(r#""builds":["#, other));
    std::fs::remove_file(&results[0]).unwrap();
    let warnings = folder.ok("report out/x").stderr;
    assert!(warnings.contains("Unfinished: 1 of 2 runs") && warnings.contains("Mixed builds"));
    assert_eq!(column(&folder, "figures/cost", "method"), ["random †"]);
    assert_eq!(rows(&folder, "figures/training-reward").len(), 41);

    std::fs::remove_file(&results[1]).unwrap();
    folder.write(&folder.files("curve.csv")[0], "nonsense");
    folder.ok("report out/x");
    assert!(page(&folder).contains("Unfinished: 2 of 2") && page(&folder).contains("is damaged"));
}

#[test]
fn a_report_that_cannot_be_written_loses_no_result() {
    let folder = Folder::with(FIXED_POLICIES);
    std::fs::create_dir_all(folder.path("out/x")).unwrap();
    folder.write("out/x/figures", "in the way");
    assert!(folder.ok("train x.toml").stderr.contains("but not the report"));
    assert_eq!((folder.results().len(), folder.run("report out/x").code), (6, 1));
    std::fs::remove_file(folder.path("out/x/figures")).unwrap();
    folder.ok("resume out/x");
    assert_eq!(page(&folder), page(&trained(FIXED_POLICIES)));
}

#[test]
fn racing_shards_leave_the_whole_report() {
    let folder = Folder::with(FIXED_POLICIES);
    let shards = [0, 1, 2].map(|shard| folder.start(&format!("train x.toml --shard {shard}/3")));
    assert_eq!(shards.map(|mut shard| shard.exit_code()), [0; 3]);
    let left = folder.contents();
    folder.ok("report out/x");
    assert!(folder.contents() == left);
}
