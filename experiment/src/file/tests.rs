use super::{Draft, template};
use crate::{Catalog, Experiment};

const METHODS: &str = "[[method]]\nalgorithm = 'mr-mappo'\n[[method]]\nalgorithm = 'random'\n";

fn resolve(text: &str, flags: &[&str]) -> Result<Experiment, String> {
    let read = || {
        let mut draft = Draft::parse(text, "x.toml", "x")?;
        flags.iter().try_for_each(|flag| draft.set(flag))?;
        draft.resolve(&Catalog::default())
    };
    read().map_err(|error| error.to_string())
}

fn labels(text: &str, flags: &[&str]) -> Vec<String> {
    let experiment = resolve(text, flags).unwrap();
    experiment.rows().map(|row| row.label(&experiment.swept_keys())).collect()
}

#[test]
fn spelling_and_written_defaults_do_not_change_a_run() {
    let plain = resolve(METHODS, &[]).unwrap();
    let spelt = "\u{feff}# café\r\n[scenario]\r\nedge_cpu_ghz = 15.0\r\ndevices = 30.0\r\n\r\n\
                 [[method]]\r\nalgorithm = 'MR-MAPPO'\r\ncandidates = ['cost', 'edge', 'local']\r\n\
                 [[method]]\r\nalgorithm = 'random'\r\n";
    assert_eq!(resolve(spelt, &[]).unwrap(), plain);
}

#[test]
fn a_run_that_several_sweeps_or_methods_need_appears_once() {
    let text = format!(
        "seeds = [1]\n{METHODS}[[method]]\nname = 'again'\nalgorithm = 'random'\n\
         scenario.devices = 30\n\
         [[sweep]]\n'scenario.devices' = [20, 30]\n[[sweep]]\nmethod.clip = [0.1, 0.2]\n"
    );
    let expected = [
        "mr-mappo clip=0.2 devices=20 seed 1",
        "mr-mappo clip=0.2 devices=30 seed 1",
        "mr-mappo clip=0.1 devices=30 seed 1",
        "random devices=20 seed 1",
        "random devices=30 seed 1",
        "again devices=30 seed 1",
    ];
    assert_eq!(labels(&text, &[]), expected);
    let experiment = resolve(&text, &[]).unwrap();
    let runs = experiment.runs();
    assert_eq!(runs.len(), 5);
    assert_eq!(runs[2].label(&["scenario.devices"]), "mr-mappo devices=20 seed 1", "longest first");
}

#[test]
fn a_method_outside_every_sweep_runs_at_the_base_point() {
    let text =
        format!("seeds = [1]\n{METHODS}[[sweep]]\nmethods = ['random']\nscenario.slots = [5]");
    assert_eq!(labels(&text, &[]), ["mr-mappo slots=20 seed 1", "random slots=5 seed 1"]);
}

#[test]
fn a_flag_reaches_the_methods_that_have_the_key_and_pins_a_sweep() {
    let text = format!("{METHODS}[[sweep]]\n'method.episodes' = [5, 6]");
    let flags = ["seeds=[4]", "method.episodes=7", "scenario.receiver=co-channel"];
    assert_eq!(labels(&text, &flags), ["mr-mappo episodes=7 seed 4", "random seed 4"]);
}

#[test]
fn mistakes_are_named_with_their_place() {
    let after = |more: &str| format!("{METHODS}{more}");
    for (text, flag, message) in [
        (
            after("[scenario]\ndevcies = 3"),
            None,
            "x.toml:6: `scenario.devcies` is not a key here; did you mean `devices`?",
        ),
        (
            after("[scenario]\nslot_s = nan"),
            None,
            "x.toml:6: `scenario.slot_s` must be a finite number, not nan",
        ),
        (
            after("episodes = 5"),
            None,
            "x.toml:5: `method.episodes` has no effect on random here: remove it",
        ),
        (
            after("[evalution]"),
            None,
            "x.toml:5: `evalution` is not a key here; did you mean `evaluation`?",
        ),
        (
            after("[[method]]\nalgorithm = 'mapo'"),
            None,
            "x.toml:6: `method.algorithm` cannot be \"mapo\"; did you mean `mappo`? The choices are \
             mr-mappo, mr-mappo-plus, mappo, ippo, happo, maddpg, matd3, masac, iql, vdn, qmix, local-all, edge-all, random, greedy-cost, master, pso, myopic-exhaustive",
        ),
        (
            after("[[method]]\nAlgorithm = 'mappo'"),
            None,
            "x.toml:6: `Algorithm` is not a key here; did you mean `algorithm`?",
        ),
        (
            after("[[method]]\nalgorithm = 'random'"),
            None,
            "x.toml:5: `name` \"random\" is taken by another method: give this one its own",
        ),
        (
            after("name = '=1+1'"),
            None,
            "x.toml:5: `name` cannot be \"=1+1\", which a spreadsheet would read as a formula",
        ),
        (
            after("[[sweep]]\ndevices = [1]"),
            None,
            "x.toml:6: `devices` is not a key here; did you mean `scenario.devices`?",
        ),
        (
            after("[[sweep]]\nmethod.epochs = [1, 0]"),
            None,
            "x.toml:6: `method.epochs` must be between 1 and 1000, not 0",
        ),
        (
            after("[[sweep]]\nmethod.epochs = 3"),
            None,
            "x.toml:6: `method.epochs` must be a list of the values to try",
        ),
        (after(""), Some("seeds=[1,1]"), "--set seeds=[1,1]: `seeds` holds 1 twice"),
        (
            after(""),
            Some("seed=1"),
            "--set seed=1: `seed` is not a key here; did you mean `seeds`?",
        ),
        (
            after(""),
            Some("episodes=1"),
            "--set episodes=1: `episodes` is not a key here; did you mean `method.episodes`?",
        ),
        (
            after(""),
            Some("method.epoch=1"),
            "--set method.epoch=1: `method.epoch` is not a key here; did you mean `epochs`?",
        ),
        (String::new(), None, "x.toml: it has no [[method]]; `brink init` prints an example"),
    ] {
        assert_eq!(resolve(&text, flag.as_slice()).unwrap_err(), message);
    }
}

#[test]
fn oversized_experiments_are_refused_before_they_are_expanded() {
    let values = format!("{:?}", (1..=1000).collect::<Vec<_>>());
    let keys = ["scenario.devices", "scenario.slots", "method.epochs", "method.episodes"];
    let sweep: String = keys.map(|key| format!("{key} = {values}\n")).concat();
    let error = resolve(&format!("{METHODS}[[sweep]]\n{sweep}"), &[]).unwrap_err();
    assert!(error.ends_with("runs, and the limit is 100000"), "{error}");
    let flags =
        ["method.episodes=100000", "method.episodes_per_update=100000", "scenario.devices=1000"];
    assert!(resolve(METHODS, &flags).unwrap_err().contains("is too large for this scenario"));
    assert!(resolve(&format!("seeds = {}", "[".repeat(100_000)), &[]).is_err());
}

#[test]
fn the_template_is_valid_and_its_commented_keys_are_the_defaults() {
    for kind in Catalog::default().kinds() {
        let text = template(&Catalog::default(), kind);
        let is_key = |line: &&str| line.contains(" = ") && line.contains(" # ");
        let uncomment = |line| Some(line).filter(is_key).map_or(line, |line: &str| &line[2..]);
        let spelt_out: Vec<_> = text.lines().map(uncomment).collect();
        assert!(text.lines().filter(is_key).count() > 40);
        assert_eq!(resolve(&spelt_out.join("\n"), &[]).unwrap(), resolve(&text, &[]).unwrap());
    }
}

#[test]
fn a_runs_own_file_gives_the_same_run() {
    for row in resolve(METHODS, &["scenario.edge_capacitance=3e-28"]).unwrap().rows() {
        assert_eq!(resolve(&row.spec().to_toml(), &[]).unwrap().runs()[0].id, row.id);
    }
}

#[test]
fn a_method_key_reaches_just_the_sweep_points_that_have_it() {
    let swept =
        "seeds = [1]\n[[sweep]]\nscenario.servers = [1, 2]\n[[method]]\nalgorithm = 'maddpg'\n";
    let in_the_file = resolve(&format!("{swept}temperature = 7"), &[]).unwrap();
    assert_eq!(in_the_file, resolve(swept, &["method.temperature=7"]).unwrap());
    let temperatures =
        in_the_file.points().map(|(method, point)| method.text_at(point, "method.temperature"));
    assert_eq!(Vec::from_iter(temperatures), ["", "7"]);
    let error = resolve(swept, &["method.temperature=7", "scenario.servers=1"]).unwrap_err();
    assert!(error.ends_with("has no effect on maddpg here: remove it"), "{error}");
}

#[test]
fn a_scenario_key_that_every_method_sets_for_itself_cannot_be_varied() {
    let pinned = "[[method]]\nalgorithm = 'random'\nscenario.devices = 3\n";
    let swept = format!("{pinned}[[sweep]]\nscenario.devices = [5, 6]");
    for error in [resolve(pinned, &["scenario.devices=9"]), resolve(&swept, &[])] {
        assert!(error.unwrap_err().ends_with("has no effect on any of these methods"));
    }
}
