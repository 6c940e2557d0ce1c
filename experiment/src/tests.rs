use std::sync::Arc;

use brink_common::keys;
use brink_common::keys::{Keys, Table, any};
use brink_common::{
    EnvSpec, Environment, RunId, RunSpec, Scenario, ScenarioKind, Settings, Stance,
};
use brink_sim::noma;

use super::*;
use crate::Catalog;
use crate::file::Draft;

const METHODS: &str =
    "seeds = [1]\n[[method]]\nalgorithm = 'mr-mappo'\n[[method]]\nalgorithm = 'random'\n";

/// A folder in which every run has come equally far.
struct Folder {
    catalog: Catalog,
    stored: Option<StoredExperiment>,
    completion: Completion,
}

impl Folder {
    fn with(text: &str) -> Self {
        let mut folder =
            Self { catalog: Catalog::default(), stored: None, completion: Completion::Finished };
        folder.revise(text, "").unwrap();
        folder
    }

    /// `flags` holds `keep`, `rerun=METHOD` and assignments. Returns the labels of the shown rows.
    fn revise(&mut self, text: &str, flags: &str) -> Result<Vec<String>, String> {
        let mut draft = Draft::parse(text, "x.toml", "x").unwrap();
        let mut rerun = Vec::new();
        for flag in flags.split_whitespace().filter(|&flag| flag != "keep") {
            match flag.strip_prefix("rerun=") {
                Some(method) => rerun.push(method),
                None => draft.set(flag).unwrap(),
            }
        }
        let restore = |settings: &Settings| {
            let spec = RunSpec { settings: settings.clone(), seed: 0 };
            self.catalog.restore(&spec).map_err(|error| error.to_string())
        };
        let completion = |_: &RunId| self.completion;
        let reviser = Reviser {
            restore: &restore,
            completion: &completion,
            keep: flags.contains("keep"),
            rerun: &rerun,
        };
        let file = draft.submission(&self.catalog).unwrap();
        let stored =
            reviser.revise(self.stored.as_ref(), &file).map_err(|refusal| refusal.0)?.stored;
        let again = reviser.revise(Some(&stored), &file).unwrap().stored;
        assert_eq!(again, stored, "the same file makes no further revision");
        let shown = stored.shown(completion);
        self.stored = Some(stored);
        Ok(shown.rows().map(|row| row.label(&shown.table_keys(&self.catalog))).collect())
    }

    fn listed(&self) -> Experiment {
        self.stored.as_ref().unwrap().listed()
    }

    fn ids(&self) -> Vec<RunId> {
        self.listed().rows().map(|row| row.id.clone()).collect()
    }
}

#[test]
fn an_experiment_may_grow_and_not_change() {
    let text =
        format!("{METHODS}[[sweep]]\nscenario.devices = [20]\n[[sweep]]\nscenario.slots = [5]");
    let grow = |text_now: &str, flags| Folder::with(&text).revise(text_now, flags);
    assert_eq!(grow(&text.replace("[20]", "[10, 20]"), "seeds=[1,2]").unwrap().len(), 12);
    let refusal = grow(&text, "method.clip=0.3 seeds=[2]").unwrap_err();
    assert!(
        refusal.starts_with("its runs of `mr-mappo` have `method.clip` = 0.2, and now it is 0.3")
    );
    let moved_base = format!("{text}\n[scenario]\ndevices = 40");
    assert!(grow(&moved_base, "").unwrap_err().contains("`scenario.devices` = 30"));
    assert!(grow(&text, "name=y").unwrap_err().contains("holds the experiment `x`"));
    assert_eq!(grow(&text, "method.clip=0.3 rerun=mr-mappo").unwrap().len(), 4);

    let shrunk = grow("seeds = [2]\n[[method]]\nalgorithm = 'random'", "").unwrap();
    let expected = ["30 slots=20 seed 2", "20 slots=20 seed 1", "30 slots=5 seed 1"];
    assert_eq!(shrunk[..3], expected.map(|rest| format!("random devices={rest}")));
}

#[test]
fn only_results_bind_an_edit() {
    for completion in [Completion::Waiting, Completion::Begun, Completion::Failed] {
        let mut folder = Folder { completion, ..Folder::with(METHODS) };
        assert_eq!(folder.revise(METHODS, "method.clip=0.3").unwrap().len(), 2);
        assert_eq!(folder.revise(METHODS, "method.clip=0.3 method.episodes=5").unwrap().len(), 2);
    }
}

#[test]
fn keys_that_come_and_go_with_a_swept_one_are_no_edit() {
    let text =
        "seeds = [1]\n[[method]]\nalgorithm = 'maddpg'\n[[sweep]]\nscenario.servers = [1, 2]";
    let labels = Folder::with(text).revise(&text.replace("[1, 2]", "[2, 3]"), "").unwrap();
    assert_eq!(labels, [2, 3, 1].map(|servers| format!("maddpg servers={servers} seed 1")));
}

#[test]
fn a_renamed_method_takes_its_runs_along_and_frees_its_name() {
    let mut folder = Folder::with(&METHODS.replace("[1]", "[1, 2]"));
    let renamed = METHODS.replace("'mr-mappo'", "'mr-mappo'\nname = 'first'");
    let labels =
        folder.revise(&format!("{renamed}[[method]]\nalgorithm = 'mr-mappo'\nclip = 0.3"), "");
    let expected =
        ["first seed 1", "first seed 2", "random seed 1", "random seed 2", "mr-mappo seed 1"];
    assert_eq!(labels.unwrap(), expected);
}

#[test]
fn a_longer_run_replaces_the_shorter_until_the_file_goes_back() {
    let mut folder = Folder::with(&METHODS.replace("[1]", "[1, 2]"));
    let short = folder.ids();
    let labels = folder.revise(METHODS, "method.episodes=4000").unwrap();
    assert_eq!(labels[..2], ["mr-mappo episodes=4000 seed 1", "mr-mappo episodes=3000 seed 2"]);
    let origins = folder.stored.as_ref().unwrap().origins_of(&folder.ids()[0]).to_vec();
    assert_eq!(origins[0].run, short[0]);
    assert_eq!(origins[0].changes[EPISODES_KEY], 3000);
    assert!(
        folder
            .revise(METHODS, "method.episodes=3500")
            .unwrap_err()
            .contains("= 4000, and now it is 3500")
    );
    assert_eq!(folder.revise(METHODS, "").unwrap()[..2], ["mr-mappo seed 1", "mr-mappo seed 2"]);
    assert_eq!(folder.ids()[0], short[0]);
}

#[test]
fn a_result_is_shown_again_if_its_successor_leaves_the_file_unfinished() {
    let mut folder = Folder::with(METHODS);
    let short = folder.ids().remove(0);
    folder.revise(METHODS, "method.episodes=4000").unwrap();
    folder.revise(METHODS, "method.episodes=4000 seeds=[2]").unwrap();
    let completion =
        |id: &RunId| if *id == short { Completion::Finished } else { Completion::Begun };
    let shown = folder.stored.unwrap().shown(completion);
    assert_eq!(
        Vec::from_iter(shown.rows().filter(|row| row.seed == 1).map(|row| row.id)),
        [&short]
    );
}

#[test]
fn a_schedule_that_follows_the_budget_is_named() {
    for (method, key) in [
        ("'mr-mappo-plus'", "final_learning_rate_share"),
        ("'mr-mappo'\nguidance_share = 0.1", "guidance_share"),
        ("'matd3'", "exploration_share"),
    ] {
        let text = format!("[[method]]\nname = 'it'\nalgorithm = {method}");
        let mut folder = Folder::with(&text);
        let refusal = folder.revise(&text, "method.episodes=40000").unwrap_err();
        assert!(refusal.contains(key) && refusal.contains("`init_from`"), "{refusal}");
        assert_eq!(folder.revise(&text, "method.episodes=40000 rerun=it").unwrap().len(), 3);
    }
}

keys! {
    struct NewKeys {
        /// This key is marked `added`, as the manual asks.
        marked: f64 = 0.0, any, added;
        /// This key lacks the mark, as a user's might.
        unmarked: f64 = 0.0, any;
    }
}

/// The cell as a later release might have it.
struct LaterScenario {
    base: Arc<dyn Scenario>,
    new_keys: Table,
}

impl Scenario for LaterScenario {
    fn keys(&self) -> Table {
        self.base.keys().into_iter().chain(self.new_keys.clone()).collect()
    }

    fn env_spec(&self, stance: Stance) -> EnvSpec {
        self.base.env_spec(stance)
    }

    fn environment(&self, seed: u64, stance: Stance) -> Box<dyn Environment> {
        self.base.environment(seed, stance)
    }
}

fn later_release(new_key: &'static str, method_defaults: fn() -> Table) -> Catalog {
    let build = move |table: &Table| -> Result<Arc<dyn Scenario>, _> {
        let mut table = table.clone();
        let value = table.remove(new_key).unwrap_or(0.into());
        let new_keys = [(new_key.to_string(), value)].into();
        Ok(Arc::new(LaterScenario { base: (noma::KIND.build)(&table)?, new_keys }))
    };
    let keys = || [(noma::KIND.keys)(), NewKeys::docs()].concat();
    let build = Box::leak(Box::new(build));
    Catalog::only(Box::leak(Box::new(ScenarioKind { keys, build, method_defaults, ..noma::KIND })))
}

#[test]
fn a_new_key_changes_no_id() {
    let ids = Folder::with(METHODS).ids();
    for new_key in ["marked", "unmarked"] {
        let catalog = later_release(new_key, Table::new);
        let mut folder = Folder { catalog, ..Folder::with(METHODS) };
        assert_eq!(folder.revise(METHODS, "").unwrap().len(), 2);
        assert_eq!(folder.ids(), ids);
        let refusal = folder.revise(METHODS, &format!("scenario.{new_key}=1")).unwrap_err();
        assert!(refusal.contains("= 0, and now it is 1"), "{refusal}");

        folder.stored = None;
        folder.revise(METHODS, "").unwrap();
        assert_eq!(
            folder.ids() == ids,
            new_key == "marked",
            "only that is the same in a new folder"
        );
    }
}

#[test]
fn a_changed_default_is_kept_or_taken_as_the_user_says() {
    let of_an_old_key = || serde_json::from_str(r#"{"clip": 0.1}"#).unwrap();
    let of_a_new_key =
        || serde_json::from_str(r#"{"mr-mappo": {"scenario": {"marked": 1}}}"#).unwrap();
    for (defaults, key, stored_value, new_value) in [
        (of_an_old_key as fn() -> Table, "method.clip", "0.2", "0.1"),
        (of_a_new_key, "scenario.marked", "0", "1"),
    ] {
        let mut folder =
            Folder { catalog: later_release("marked", defaults), ..Folder::with(METHODS) };
        let first = folder.ids().remove(0);
        let value = |folder: &Folder, method: usize| {
            let method = &folder.listed().methods[method];
            method.text_at(&method.points[0], key)
        };
        folder.completion = Completion::Begun;
        let refusal = folder.revise(METHODS, "").unwrap_err();
        assert!(refusal.contains(&format!(
            "`{key}` = {stored_value}, and now its default is {new_value}; pass --keep"
        )));

        let grown =
            format!("{METHODS}[[method]]\nname = 'new'\nalgorithm = 'mr-mappo'\nepochs = 1");
        folder.revise(&grown, "keep seeds=[1,2]").unwrap();
        assert_eq!(folder.ids()[0], first);
        assert_eq!(value(&folder, 0), stored_value);
        assert_eq!(value(&folder, 2), stored_value);

        folder.completion = Completion::Finished;
        let labels = folder.revise(&grown, "rerun=mr-mappo rerun=new").unwrap();
        assert_eq!(labels.iter().filter(|label| label.starts_with("mr-mappo")).count(), 1);
        assert_eq!(value(&folder, 0), new_value);
        assert_eq!(folder.revise(&grown, "").unwrap(), labels);
    }
}
