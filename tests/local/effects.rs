//! Settings that have no effect are named, and those that are named really have none.

use crate::folder::Folder;

/// Each case has the scenario, the algorithm, a setting, and another that leaves it without effect.
const CASES: [[&str; 4]; 16] = [
    ["noma", "mappo", "method.episodes_per_world = 8", "method.episodes_per_update=1"],
    ["noma", "mappo", "method.gae_lambda = 0.5", "method.gamma=0"],
    ["noma", "mr-mappo", "method.cloning_weight = 3", "method.guidance_episodes=0"],
    ["noma", "mr-mappo", "method.master_role = 'teacher'", "method.guidance_probability=0"],
    ["noma", "matd3", "method.target_noise = 2", "method.gamma=0"],
    ["noma", "matd3", "method.target_rate = 0.5", "method.gamma=0"],
    ["ucmec", "iql", "method.double_q = false", "method.gamma=0"],
    ["noma", "mappo", "scenario.sic_residual = 0.1", "scenario.receiver='co-channel'"],
    ["noma", "mappo", "scenario.marginal_delay_in_reward = false", "scenario.objective='latency'"],
    ["noma", "mappo", "scenario.held_out_share = 0.5", "scenario.tasks_file=''"],
    ["noma", "mappo", "scenario.outage_slots = 2", "scenario.outage_share=0"],
    ["ucmec", "mappo", "scenario.outage_slots = 2", "scenario.outage_share=0"],
    ["ucmec", "mappo", "scenario.blockage_per_m = 0.1", "scenario.fronthaul='ideal'"],
    ["ucmec", "mappo", "scenario.shadowing_ap_share = 0.1", "scenario.shadowing_db=0"],
    ["ucmec", "mappo", "scenario.slot_s = 2", "scenario.speed_m_per_s=[0,0]"],
    ["noma", "mappo", "evaluation.every_episodes = 2", "evaluation.periodic_episodes=0"],
];

fn file(kind: &str, algorithm: &str, settings: &[&str]) -> String {
    let section = |name: &str| {
        let own =
            settings.iter().filter_map(|setting| setting.strip_prefix(name)?.strip_prefix('.'));
        own.map(|line| format!("{line}\n")).collect::<String>()
    };
    let scenario = section("scenario");
    let method = section("method");
    let evaluation = section("evaluation");
    format!(
        "seeds = [1]\n[scenario]\nkind = '{kind}'\nslots = 5\n{scenario}[evaluation]\nepisodes = 2\n{evaluation}\
         [[method]]\nalgorithm = '{algorithm}'\nepisodes = 8\nactor_hidden = [4]\n{method}"
    )
}

#[test]
fn a_setting_that_another_leaves_without_effect_is_refused() {
    for [kind, algorithm, setting, cause] in CASES {
        let folder = Folder::with(&file(kind, algorithm, &[setting, cause]));
        let (key, _) = setting.split_once(' ').unwrap();
        folder.refuses("train x.toml", &format!("`{key}` has no effect"));
        assert!(!folder.path("out").exists());
    }
    for (kind, algorithm, setting) in [
        ("noma", "ippo", "scenario.critic_state = 'pooled'"),
        ("ucmec", "iql", "scenario.critic_state = 'pooled'"),
        ("noma", "maddpg", "method.warmup_share = 1"),
    ] {
        Folder::with(&file(kind, algorithm, &[setting])).refuses("train x.toml", "has no effect");
    }
}

#[test]
fn a_flag_may_switch_off_what_a_file_configures_and_the_setting_then_changes_no_bit() {
    for [kind, algorithm, setting, cause] in CASES {
        let outcome = |settings: &[&str]| {
            let folder = Folder::with(&file(kind, algorithm, settings));
            folder.ok(&format!("train x.toml --set {cause}"));
            let mut row = folder.outcome().remove(0);
            row.remove("run");
            (folder, row)
        };
        let (folder, row) = outcome(&[setting]);
        assert!(row == outcome(&[]).1, "{setting}");
        // Runs that a folder already has stay usable.
        folder.write("x.toml", file(kind, algorithm, &[setting, cause]));
        assert!(folder.ok("train x.toml").stderr.contains("has no effect"));
    }
}

#[test]
fn a_setting_that_counts_in_any_run_is_accepted() {
    let pooled = file("noma", "ippo", &["scenario.critic_state = 'pooled'"]);
    Folder::with(&format!("{pooled}[[method]]\nalgorithm = 'mappo'")).ok("train x.toml --dry-run");
    let outages = file("noma", "mappo", &["scenario.outage_slots = 2"]);
    Folder::with(&format!("{outages}[[sweep]]\nscenario.outage_share = [0, 0.1]"))
        .ok("train x.toml --dry-run");
    let swept = file("noma", "mappo", &[]) + "[[sweep]]\nscenario.outage_slots = [5, 2]";
    Folder::with(&swept).refuses("train x.toml", "`scenario.outage_slots` has no effect");
}
