//! Environments that are observed under one stance and rewarded under the other.

use std::sync::Arc;

use brink_sim::keys::Table;
use brink_sim::random::Rng;
use brink_sim::{AgentGroup, Distribution, Ending, EnvSpec, Environment, Head, Scenario};
use brink_sim::{ScenarioKind, Stance, Stances, TraceRecord, View, noma, ucmec};
use serde_json::json;

use crate::player::{Player, Slot, build};
use crate::variant;

const MIXED_STANCES: [Stances; 2] = [
    Stances { observation: Stance::Cooperative, reward: Stance::Independent },
    Stances { observation: Stance::Independent, reward: Stance::Cooperative },
];

fn assert_stances_mix(kind: &'static ScenarioKind) {
    let keys = json!({});
    for stances in MIXED_STANCES {
        let mut mixed = Player::mixed(kind, &keys, 1, stances);
        let mut observed = Player::with(kind, &keys, 1, stances.observation);
        let mut rewarded = Player::with(kind, &keys, 1, stances.reward);
        let observed_slots = observed.episode("random", 7);
        let rewarded_slots = rewarded.episode("random", 7);
        let mut pairs = observed_slots.iter().zip(&rewarded_slots);
        assert!(pairs.any(|(observed, rewarded)| observed.rewards != rewarded.rewards));

        let pairs = observed_slots.into_iter().zip(rewarded_slots);
        let expected = pairs.map(|(Slot { observations, state, .. }, rewarded)| Slot {
            observations,
            state,
            ..rewarded
        });
        assert_eq!(mixed.episode("random", 7), Vec::from_iter(expected), "{}", kind.name);
        assert_eq!(mixed.observe().observations, observed.observe().observations);
        assert_eq!(mixed.action_masks(), observed.action_masks());
        assert_eq!(mixed.environment.figures(), rewarded.environment.figures());
    }
}

#[test]
fn the_built_in_scenarios_and_a_variant_mix_stances() {
    [&noma::KIND, &ucmec::KIND, &variant::KIND].into_iter().for_each(assert_stances_mix);
}

#[test]
fn a_scenario_mixes_stances_with_no_code_of_its_own() {
    assert_stances_mix(&TALLY);
}

#[test]
fn the_critics_state_is_a_state_key_and_inert_under_no_reward() {
    for kind in [&noma::KIND, &ucmec::KIND, &variant::KIND] {
        let scenario = build(kind, &json!({})).unwrap();
        let inert_keys = scenario.inert_keys(Stance::Independent);
        assert_eq!(scenario.state_keys(), ["critic_state"]);
        assert!(inert_keys.iter().all(|inert| inert.key != "critic_state"));
    }
}

static TALLY: ScenarioKind = ScenarioKind {
    name: "tally",
    figures: &["total"],
    main_figures: &["total"],
    fixed_policies: &["random"],
    candidates: &[],
    method_defaults: Table::new,
    keys: Vec::new,
    build: &|_| Ok(Arc::new(TallyScenario)),
};

const AGENTS: usize = 2;
const CHOICES: usize = 4;
const SLOTS: usize = 8;

/// Each agent adds its action to a tally. Under the cooperative stance it sees and earns the sum of
/// the tallies, and under the independent one its own.
struct TallyScenario;

impl Scenario for TallyScenario {
    fn keys(&self) -> Table {
        Table::new()
    }

    fn env_spec(&self, _: Stance) -> EnvSpec {
        let distribution = Distribution::Categorical { choices: CHOICES };
        let group = AgentGroup {
            name: AgentGroup::ONLY_NAME.to_string(),
            agents: AGENTS,
            observation: 1,
            heads: vec![Head { distribution, used_when: None }],
            is_masked: true,
        };
        EnvSpec { groups: vec![group], state: AGENTS, slots: SLOTS }
    }

    fn environment(&self, _: u64, stance: Stance) -> Box<dyn Environment> {
        Box::new(Tally { stance, tallies: [0.0; AGENTS], slot: 0 })
    }
}

struct Tally {
    stance: Stance,
    tallies: [f32; AGENTS],
    slot: usize,
}

impl Tally {
    fn scores(&self) -> [f32; AGENTS] {
        match self.stance {
            Stance::Cooperative => [self.tallies.iter().sum(); AGENTS],
            Stance::Independent => self.tallies,
        }
    }
}

impl Environment for Tally {
    fn reset(&mut self, episode_seed: u64) -> usize {
        self.tallies = [episode_seed as f32; AGENTS];
        self.slot = 0;
        AGENTS
    }

    fn observe(&self, view: View<'_>) {
        view.observations.copy_from_slice(&self.scores());
        view.state.copy_from_slice(&self.tallies);
        view.active.fill(true);
    }

    fn action_masks(&self, masks: &mut [bool]) {
        masks[self.slot % CHOICES] = false;
    }

    fn step(
        &mut self,
        actions: &[f32],
        rewards: &mut [f32],
        trace: Option<&mut TraceRecord>,
    ) -> Option<Ending> {
        self.tallies.iter_mut().zip(actions).for_each(|(tally, action)| *tally += action);
        rewards.copy_from_slice(&self.scores());
        if let Some(record) = trace {
            record.insert("tallies".into(), json!(self.tallies));
        }
        self.slot += 1;
        (self.slot == SLOTS).then_some(Ending::Truncated)
    }

    fn figures(&self) -> Vec<f64> {
        vec![self.tallies.iter().sum::<f32>().into()]
    }

    fn act(&mut self, _: usize, rng: &mut Rng, actions: &mut [f32]) {
        actions.fill_with(|| rng.below(CHOICES) as f32);
    }
}
