//! `mr-mappo-plus`, the latency objective and the extensions, through the commands.

use crate::folder::{Folder, number, uninterrupted_outcome};

const SHORT_RUN: &str = "seeds = [1]\n[evaluation]\nepisodes = 20\n\
    [[method]]\nalgorithm = 'mr-mappo-plus'\nepisodes = 70\n";

#[test]
fn a_teacher_changes_the_weights_and_never_the_episode() {
    let curve_with = |key: &str| {
        let folder = Folder::with(SHORT_RUN);
        folder.ok(&format!("train x.toml --set method.{key}"));
        folder.csv(&folder.files("curve.csv")[0])
    };
    let with_teacher = curve_with("guidance_share=1");
    let unguided = curve_with("guidance_share=0");
    let with_refiner = curve_with("master_role=refiner");
    assert!(number(&with_teacher[0], "master_cost") > 0.5);
    assert_eq!(with_teacher[0]["cost"], unguided[0]["cost"]);
    assert_ne!(with_teacher[1]["cost"], unguided[1]["cost"]);
    assert!(number(&with_refiner[0], "cost") < 0.9 * number(&unguided[0], "cost"));
}

#[test]
fn what_the_user_sets_wins_over_the_preset_and_stays_with_the_policy() {
    let folder = Folder::with(&format!(
        "{SHORT_RUN}guidance_episodes = 9\n[scenario]\nobservation = 'paper'"
    ));
    folder.ok("train x.toml");
    let row = &folder.results()[0];
    let resolved = folder.read(&folder.files("config.toml")[0]);
    for line in ["observation = \"paper\"", "demand_broadcast = true", "guidance_episodes = 9"] {
        assert!(resolved.contains(line) && !resolved.contains("guidance_share"), "{resolved}");
    }
    let replayed = folder.json(&format!("simulate --policy out/x/{}", row["policy"]));
    assert_eq!(replayed["cost"], number(row, "cost"));
    folder.refuses("train x.toml --out y --set method.guidance_share=0.5", "give one of them");
}

#[test]
fn every_algorithm_learns_on_every_extension_with_the_same_bits_on_any_threads() {
    let shared_keys = "slots = 6\nspeed_m_per_s = [1, 5]\noutage_share = 0.2";
    let noma = "devices = [3, 9]\nservers = 2\nfading_correlation = 0.8\nsic_residual = 0.01";
    for keys in [noma, "objective = 'latency'", "kind = 'ucmec'\nobservation = 'full'"] {
        let mut experiment = format!("{SHORT_RUN}[scenario]\n{shared_keys}\n{keys}\n");
        for algorithm in ["mr-mappo", "ippo", "matd3"] {
            experiment += &format!("[[method]]\nalgorithm = '{algorithm}'\nepisodes = 14\n");
        }
        experiment +=
            "[[method]]\nname = 'own'\nalgorithm = 'ippo'\nactor = 'per-agent'\nepisodes = 3\n";
        let folder = Folder::with(&experiment);
        folder.ok("train x.toml --threads 3");
        assert_eq!(folder.outcome(), uninterrupted_outcome(&experiment));
    }
}

#[test]
fn the_latency_objective_leads_the_tables_and_its_tradeoff_is_drawn() {
    let folder = Folder::with(
        "seeds = [1, 2]\n[scenario]\nobjective = 'latency'\n[[method]]\nalgorithm = 'master'\n\
         [[sweep]]\nname = 'weights'\n'scenario.delay_weight' = [0.9, 0.1]",
    );
    assert!(folder.ok("train x.toml").stdout.contains("latency_cost"));
    assert_eq!(folder.json("status out/x")["headline"], "latency_cost");
    let rows = folder.csv(&folder.files("weights-trade.csv")[0]);
    let order: Vec<_> = rows.iter().map(|row| &row["figure"][..]).collect();
    assert_eq!(order, ["spent_energy_j", "latency_s", "spent_energy_j", "latency_s"]);
    assert_eq!(rows[0]["scenario.delay_weight"], "0.1");
    assert_eq!(folder.files("weights-trade.svg").len(), 1);
}

#[test]
fn tables_show_the_metrics_of_every_objective_in_a_sweep() {
    let sweep = "[[sweep]]\n'scenario.objective' = ['cost', 'latency']";
    let table = Folder::with(&format!("{SHORT_RUN}{sweep}")).ok("train x.toml").stdout;
    assert!(table.contains("latency_cost") && table.contains(" energy_j"), "{table}");
}

/// Options and extensions that are off must change no bit of the papers' method. A deliberate change
/// of the arithmetic needs new hashes, and a line in the changelog.
#[test]
fn the_papers_method_is_as_it_was() {
    for (keys, hash) in
        [("kind = 'noma'", "8876b69585ce4a8f"), ("kind = 'ucmec'\nslots = 30", "9dfbb88c07cde952")]
    {
        let method = "[[method]]\nalgorithm = 'mr-mappo'\nepisodes = 42";
        let rows = uninterrupted_outcome(&format!("seeds = [1]\n[scenario]\n{keys}\n{method}"));
        assert_eq!(&rows[0]["weights_sha256"][..16], hash);
    }
}

#[test]
fn learning_rates_start_in_full_and_decay_with_the_updates() {
    let first_and_last_kl = |share: f64| {
        let folder = Folder::with(SHORT_RUN);
        folder.ok(&format!(
            "train x.toml --set method.final_learning_rate_share={share} --set method.episodes=1280 \
             --set method.guidance_share=0"
        ));
        let curve = folder.csv(&folder.files("curve.csv")[0]);
        [0, 39].map(|update| number(&curve[update], "approximate_kl"))
    };
    let [first, last] = first_and_last_kl(0.0);
    let [steady_first, steady_last] = first_and_last_kl(1.0);
    assert!(first == steady_first && last < 0.2 * steady_last, "{last} against {steady_last}");
}

#[test]
fn a_value_that_the_other_keys_rule_out_is_refused_and_never_reported() {
    let sweep =
        "[scenario]\nservers = 2\n[[sweep]]\n'scenario.offload_head' = ['categorical', 'gaussian']";
    let folder = Folder::with(&format!("{SHORT_RUN}{sweep}"));
    folder.refuses("train x.toml", "x.toml:10: `scenario.offload_head` cannot be \"gaussian\"");
    let flags = "--set scenario.battery_capacity_j=10 --set scenario.initial_battery_j=[30,100]";
    folder.refuses(&format!("simulate --policy master {flags}"), "cannot be [30,100] with");
}
