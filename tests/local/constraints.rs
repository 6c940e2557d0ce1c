//! `at_most` and `at_least`, through the commands.

use crate::folder::{CsvRow, Folder, SMALL, number, uninterrupted_outcome};
use crate::process::wait_until;

const CELL: &str = "seeds = [1]\n[scenario]\ndevices = 8\n[evaluation]\nperiodic_episodes = 0\n";

fn last_row(folder: &Folder, result: &CsvRow) -> CsvRow {
    let curve = folder.path("out/x").join(&result["policy"]).with_file_name("curve.csv");
    folder.csv(curve).pop().unwrap()
}

#[test]
fn the_default_recipe_serves_as_well_as_the_master_and_the_unconstrained_one_does_not() {
    let folder = Folder::with(&format!(
        "{CELL}[[method]]\nalgorithm = 'mr-mappo-plus'\n[[method]]\nalgorithm = 'master'\n\
         [[method]]\nname = 'free'\nalgorithm = 'mr-mappo-plus'\nat_most = {{}}"
    ));
    let table = folder.ok("train x.toml").stdout;
    let [plus, master, free] = &folder.results()[..] else { panic!("three rows") };
    let ratio = |row, metric| number(row, metric) / number(master, metric);
    assert!(ratio(plus, "latency_s") < 1.02 && ratio(plus, "cost") < 1.03, "{table}");
    assert!(ratio(plus, "latency_p95_s") < 1.1 && ratio(plus, "fairness") > 0.97, "{table}");
    assert!(ratio(free, "latency_s") > 1.2, "{table}");
    assert_eq!(plus["latency_s_at_most"], master["latency_s"]);
    assert_eq!([&free["latency_s_at_most"], &free["latency_s_at_most_held"]], ["", ""]);
    assert!(table.contains("mr-mappo-plus: latency_s ≤ that of master: "), "{table}");
    for figure in ["training-latency-s-at-most-multiplier.svg", "latency-cdf.svg"] {
        assert_eq!(folder.files(figure).len(), 1, "{figure}");
    }

    // A run's own file repeats it, with or without limits.
    for row in [plus, free] {
        let config = folder.path("out/x").join(&row["policy"]).with_file_name("config.toml");
        let listing = folder.json(&format!("train {} --out y --dry-run", config.display()));
        assert_eq!(listing["runs"][0]["run"], row["run"]);
    }
}

#[test]
fn a_swept_limit_binds_where_it_can_and_one_that_cannot_is_reported() {
    let folder = Folder::with(&format!(
        "{CELL}[[method]]\nalgorithm = 'mr-mappo-plus'\nat_most = {{}}\n\
         [[sweep]]\n'method.at_most.latency_s' = [0.5, 2.5, 100]"
    ));
    let table = folder.ok("train x.toml").stdout;
    let rows = folder.results();
    let column = |name: &str| Vec::from_iter(rows.iter().map(|row| row[name].clone()));
    assert_eq!(column("method.at_most.latency_s"), ["0.5", "2.5", "100"]);
    assert_eq!(column("latency_s_at_most_held"), ["false", "true", "true"], "{table}");
    assert!(rows.is_sorted_by(|a, b| number(a, "latency_s") < number(b, "latency_s")), "{table}");
    assert!(number(&rows[1], "latency_s") > 2.2, "{table}");
    let multiplier = |row| number(&last_row(&folder, row), "latency_s_at_most_multiplier");
    assert!(multiplier(&rows[0]).is_normal() && multiplier(&rows[2]) == 0.0);
    assert!(table.contains("latency_s ≤ 0.5: not met") && table.contains("≤ 100: held"), "{table}");
    assert!(folder.read("out/x/report.html").contains("<td>not met</td>"));

    // Another value joins the sweep like that of any key.
    folder.write("x.toml", folder.read("x.toml").replace("[0.5, 2.5, 100]", "[50]"));
    folder.ok("train x.toml");
    assert_eq!(folder.results().len(), 4);
    folder.ok("remove out/x --where at_most.latency_s=2.5 --yes");
    assert_eq!(folder.results().len(), 3);
}

#[test]
fn multipliers_survive_a_kill_and_a_larger_budget() {
    let limits = "episodes_per_update = 2\nfinal_learning_rate_share = 1\npolicy_lag = 1\nat_most = { latency_s = 'master' }\n\
                  at_least = { fairness = 0.99, completed_share = 'edge-all' }\n";
    let experiment = |episodes: u64| {
        SMALL.replace("episodes = 40\n", &format!("episodes = {episodes}\n{limits}"))
    };
    let folder = Folder::with(&experiment(1000));
    let mut process = folder.start("train x.toml --checkpoint-every 0.002 --threads 3");
    wait_until("a checkpoint", || !folder.files("checkpoint-").is_empty());
    process.kill();
    folder.ok("resume out/x");
    folder.write("x.toml", experiment(1400));
    assert!(folder.ok("train x.toml").stderr.contains("update 500"));
    let fresh = uninterrupted_outcome(&experiment(1400));
    for column in ["weights_sha256", "curve.csv", "evaluation.csv"] {
        assert_eq!(folder.outcome()[0][column], fresh[0][column]);
    }
}

#[test]
fn the_best_policy_is_the_best_of_those_that_hold_their_limits() {
    let folder = Folder::with(&format!(
        "{SMALL}select = 'best'\nselect_by = 'highest latency_s'\nfinal_learning_rate_share = 1\n"
    ));
    folder.ok("train x.toml");
    let latencies = |folder: &Folder| {
        let rows = folder.csv(&folder.files("periodic.csv")[0]);
        Vec::from_iter(rows.iter().map(|row| (number(row, "latency_s"), number(row, "cost"))))
    };
    let slowest = latencies(&folder).into_iter().map(|(latency, _)| latency).fold(0.0, f64::max);
    let limit = 0.98 * slowest;
    let limited = Folder::with(&folder.read("x.toml"));
    limited.ok(&format!("train x.toml --set method.at_most.latency_s={limit}"));
    let (allowed, violating): (Vec<_>, Vec<_>) =
        latencies(&limited).into_iter().partition(|&(latency, _)| latency <= limit);
    assert!(!violating.is_empty());
    let (_, cost) = allowed.into_iter().max_by(|a, b| a.0.total_cmp(&b.0)).unwrap();
    assert_eq!(number(&limited.results()[0], "validation_cost"), cost);
}

#[test]
fn a_bad_limit_is_refused_with_its_line() {
    for (line, reason) in [
        ("at_most = 3", "x.toml:13: `method.at_most` must be a table such as"),
        ("at_most = { latncy_s = 3 }", "did you mean `latency_s`?"),
        ("at_most.cost = 'mastr'", "did you mean `master`?"),
        ("at_most.cost = true", "must give `cost` a number within ±1e30 or a fixed policy's name"),
        ("at_most.cost = nan", "must be a finite number"),
        ("at_most.cost = 1\nat_least.cost = 2", "holds `cost` above 2, and `at_most` below 1"),
        ("at_most = { cost = 1, Cost = 2 }", "twice"),
        ("at_most.cost = 'myopic-exhaustive'\nscenario.servers = 9", "at most 6 devices"),
        ("[[method]]\nalgorithm = 'matd3'\nat_most.cost = 1", "has no effect on matd3"),
    ] {
        Folder::with(&format!("{SMALL}{line}")).refuses("train x.toml", reason);
    }
}

#[test]
fn one_limit_from_a_flag_or_a_sweep_joins_the_others_and_a_table_replaces_them() {
    let folder =
        Folder::with(&format!("{CELL}[[method]]\nalgorithm = 'mr-mappo-plus'\nepisodes = 8\n"));
    let limits = |flag: &str, out: &str| {
        let closing = folder.json(&format!("train x.toml --set {flag} --out {out}"));
        closing["summary"][0]["limits"].as_array().map_or(0, Vec::len)
    };
    assert_eq!(limits("method.at_most.late_share=0.1", "a"), 3);
    assert_eq!(limits("method.at_most={late_share=0.1}", "b"), 1);
    assert_eq!(limits("method.at_most={}", "c"), 0);
}
