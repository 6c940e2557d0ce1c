//! What the PPO methods learn and record, through the real binary.

use crate::folder::{CsvRow, Folder, SMALL, number};

fn mean(rows: &[CsvRow], method: &str, metric: &str) -> f64 {
    let values: Vec<_> = rows.iter().filter(|row| row["method"] == method).collect();
    assert!(!values.is_empty(), "no {method}");
    values.iter().map(|row| number(row, metric)).sum::<f64>() / values.len() as f64
}

#[test]
fn the_quick_starts_learners_beat_the_master_without_slowing_its_tasks() {
    let folder = Folder::with(include_str!("../../experiments/quickstart.toml"));
    let table = folder.ok("train x.toml --out out/x").stdout;
    let results = folder.results();
    assert_eq!(results.len(), 27);
    for method in ["mr-mappo-plus", "mr-mappo", "mappo"] {
        let ratio = |metric| mean(&results, method, metric) / mean(&results, "master", metric);
        assert!(ratio("cost") < 1.0 && ratio("latency_s") < 1.02, "{table}");
    }
}

#[test]
fn the_papers_settings_beat_its_best_cost_and_the_master_speeds_the_start() {
    let folder = Folder::with(
        "seeds = [37, 42, 100]\n[[method]]\nalgorithm = 'mr-mappo'\n[[method]]\nalgorithm = 'mappo'",
    );
    let table = folder.ok("train x.toml").stdout;
    let results = folder.results();
    let mut after_300 = Vec::new();
    for row in &results {
        let periodic = folder
            .csv(format!("out/x/{}", row["policy"].replace("policy.safetensors", "periodic.csv")));
        assert_eq!((periodic.len(), periodic[1]["episodes"].as_str()), (11, "300"));
        after_300.push(row.clone().into_iter().chain(periodic[1].clone()).collect());
    }
    for method in ["mr-mappo", "mappo"] {
        let cost = mean(&results, method, "cost");
        assert!(cost <= 7.79, "{method}: {cost}");
        assert!(table.contains(&format!("{cost:.3} ± ")), "{table}");
    }
    let guided = mean(&after_300, "mr-mappo", "cost");
    let plain = mean(&after_300, "mappo", "cost");
    assert!(guided < 0.95 * plain, "{guided} against {plain}");
}

#[test]
fn threads_change_no_bit_and_seeds_do() {
    // In every variant of PPO, these minibatches are large enough to be split between threads.
    let keys = "episodes = 24\nepisodes_per_update = 12\nminibatches = 2\nepochs = 2\n";
    let noma = format!(
        "seeds = [1, 2]\n[evaluation]\nepisodes = 9\n[[method]]\nalgorithm = 'mr-mappo'\n{keys}\
         [[method]]\nalgorithm = 'ippo'\nactor = 'per-agent'\nactor_hidden = [8]\n{keys}\
         [[method]]\nalgorithm = 'happo'\nactor_hidden = [8]\n{keys}\
         [[method]]\nname = 'gru'\nalgorithm = 'mappo'\nmemory = 'gru'\nsequence_length = 8\n\
         actor_hidden = [8]\ncritic_hidden = [8]\n{keys}"
    );
    let ucmec = format!(
        "{noma}[[method]]\nalgorithm = 'mappo'\n{keys}[scenario]\nkind = 'ucmec'\nslots = 50"
    );
    for experiment in [noma, ucmec] {
        let outcome_on = |threads: usize| {
            let folder = Folder::with(&experiment);
            folder.ok(&format!("train x.toml --threads {threads}"));
            folder.outcome()
        };
        let one = outcome_on(1);
        assert!(one == outcome_on(2) && one == outcome_on(7));
        assert_ne!(one[0]["weights_sha256"], one[1]["weights_sha256"]);
    }
}

#[test]
fn curves_record_the_losses_and_the_masters_choices() {
    let folder = Folder::with(SMALL);
    folder.ok("train x.toml --set method.candidates=['edge'] --set method.epochs=1 --set method.minibatches=1");
    let curve = folder.csv(&folder.files("curve.csv")[0]);
    assert_eq!(curve.len(), 40);
    let total = |name| curve.iter().map(|row| number(row, name)).sum::<f64>();
    assert!((7.0..12.0).contains(&total("master_asked")), "Σβ is 9.5");
    assert!((total("master_policy") + total("master_edge") - total("master_asked")).abs() < 1e-4);
    assert!(total("master_edge") > 0.0 && total("master_local") + total("master_cost") == 0.0);
    for (update, row) in curve.iter().enumerate() {
        assert_eq!(number(row, "cloning_loss") > 0.0, number(row, "master_asked") > 0.0);
        assert!(update < 19 || number(row, "master_asked") == 0.0);
        // The only step sees the weights that played, so the learner's π must equal the actor's.
        assert!(number(row, "approximate_kl").abs() < 1e-6 && number(row, "clip_fraction") == 0.0);
        assert!(number(row, "value_loss") > 0.0 && number(row, "explained_variance") <= 1.0);
    }
}

#[test]
fn a_recurrent_actor_is_trained_in_the_states_that_it_played_in() {
    let folder = Folder::with(SMALL);
    folder.ok(
        "train x.toml --set method.memory=gru --set method.sequence_length=7 --set method.epochs=1 \
         --set method.minibatches=1 --set method.actor_head_gain=3 --set method.episodes_per_update=2",
    );
    for row in folder.csv(&folder.files("curve.csv")[0]) {
        assert!(number(&row, "approximate_kl").abs() < 1e-6, "{row:?}");
    }
}

#[test]
fn with_a_lag_older_weights_play() {
    let initial_updates = [0, 2].map(|lag| {
        let folder = Folder::with(SMALL);
        folder.ok(&format!(
            "train x.toml --set method.policy_lag={lag} --set method.guidance_episodes=0"
        ));
        let frozen = "--set method.actor_learning_rate=0 --set method.guidance_episodes=0";
        folder.ok(&format!("train x.toml {frozen} --out out/y"));
        let curves = folder.files("curve.csv");
        let trained = folder.csv(&curves[0]);
        let frozen = folder.csv(&curves[1]);
        trained.iter().zip(frozen).take_while(|(a, b)| a["cost"] == b["cost"]).count()
    });
    assert_eq!(initial_updates, [1, 3], "updates that the initial weights play");
}

#[test]
fn a_long_run_keeps_a_bounded_curve() {
    let folder = Folder::with(SMALL);
    folder
        .ok("train x.toml --set method.episodes=8193 --set scenario.slots=1 --set method.epochs=1");
    let curve = folder.csv(&folder.files("curve.csv")[0]);
    assert_eq!(
        (curve.len(), &curve[0]["episodes"][..], &curve[2730]["episodes"][..]),
        (2731, "3", "8193")
    );
}

#[test]
fn extreme_but_valid_settings_give_finite_metrics() {
    for setting in [
        "devices=1",
        "arrival_probability=0",
        "initial_battery_j=[0,0] --set scenario.harvest_j=0",
        "edge_cache_mb=0",
        "slots=1",
    ] {
        let folder = Folder::with(&format!(
            "{SMALL}[[method]]\nalgorithm='ippo'\nepisodes=5\n[[method]]\nalgorithm='master'"
        ));
        folder.ok(&format!("train x.toml --set scenario.{setting}"));
        let results = folder.results();
        assert_eq!(results.len(), 3);
        assert!(results.iter().all(|row| number(row, "cost").is_finite()), "{setting}");
    }
}
