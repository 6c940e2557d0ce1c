//! Small games that only a right implementation solves, on every back end of this build. In each,
//! two agents choose between 0 and 1 and share a reward at the end.

use std::sync::Arc;

use brink_common::keys::Table;
use brink_common::random::Rng;
use brink_common::{Distribution, Ending, Environment, Head, Scenario};
use brink_common::{ScenarioKind, Shapes, Stance, TraceRecord, View};
use brink_learner::Device;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::optimum::{devices, train_and_evaluate};

const AGENTS: usize = 2;
const OBSERVATION: usize = 3;
const CUE_SLOTS: usize = 6;

static KIND: ScenarioKind = ScenarioKind {
    name: "game",
    figures: &["reward"],
    main_figures: &["reward"],
    fixed_policies: &[],
    candidates: &[],
    method_defaults: Table::new,
    keys: Vec::new,
    build: &|keys| Ok(Arc::new(Play::new(serde_json::from_value(keys["game"].clone()).unwrap()))),
};

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
enum Game {
    /// Each agent sees a bit in its first decision, and must name it in the last slot. It is idle in
    /// random slots before and between, where it is shown a bit that means nothing.
    Cue,
    /// QMIX's example: the first agent chooses a sure 7, or a game that pays 8 only if both choose 1.
    TwoStep,
    /// HAPPO's example: unlike choices pay 2, two zeros 0, and two ones −1.
    Unlike,
}

#[derive(Clone)]
struct Play {
    game: Game,
    slot: usize,
    /// These are each agent's activity in each slot, and the bit that it is shown.
    active: [[bool; CUE_SLOTS + 1]; AGENTS],
    bits: [[usize; CUE_SLOTS + 1]; AGENTS],
    first_choice: usize,
    earned: f32,
}

impl Play {
    fn new(game: Game) -> Self {
        let active = [[true; CUE_SLOTS + 1]; AGENTS];
        Self { game, slot: 0, active, bits: Default::default(), first_choice: 0, earned: 0.0 }
    }

    fn slots(&self) -> usize {
        match self.game {
            Game::Cue => CUE_SLOTS,
            Game::TwoStep => 2,
            Game::Unlike => 1,
        }
    }

    fn cue_slot(&self, agent: usize) -> usize {
        self.active[agent].iter().position(|&is_active| is_active).unwrap()
    }

    /// Returns which of the observation's numbers is 1, if any.
    fn shown(&self, agent: usize) -> Option<usize> {
        match self.game {
            Game::Cue if self.slot == CUE_SLOTS - 1 => Some(2),
            Game::Cue if self.active[agent][self.slot] && self.slot > self.cue_slot(agent) => None,
            Game::Cue => Some(self.bits[agent][self.slot]),
            Game::TwoStep if self.slot > 0 => Some(1 + self.first_choice),
            Game::TwoStep | Game::Unlike => Some(0),
        }
    }

    fn payoff(&self, choices: [usize; AGENTS]) -> f32 {
        let is_right = |agent: &usize| choices[*agent] == self.bits[*agent][self.cue_slot(*agent)];
        let ones = choices[0] + choices[1];
        match self.game {
            Game::Cue => (0..AGENTS).filter(is_right).count() as f32 / AGENTS as f32,
            Game::TwoStep => [[7.0; 3], [0.0, 1.0, 8.0]][self.first_choice][ones],
            Game::Unlike => [0.0, 2.0, -1.0][ones],
        }
    }
}

impl Scenario for Play {
    fn keys(&self) -> Table {
        [("game".to_string(), json!(self.game))].into()
    }

    fn shapes(&self, _: Stance) -> Shapes {
        let heads =
            vec![Head { distribution: Distribution::Categorical { choices: 2 }, used_when: None }];
        let state = AGENTS * OBSERVATION;
        Shapes { agents: AGENTS, slots: self.slots(), observation: OBSERVATION, state, heads }
    }

    fn environment(&self, _: u64, _: Stance) -> Box<dyn Environment> {
        Box::new(self.clone())
    }
}

impl Environment for Play {
    fn reset(&mut self, episode_seed: u64) -> usize {
        *self = Self::new(self.game);
        let mut rng = Rng::new(&[episode_seed]);
        if self.game == Game::Cue {
            self.bits.as_flattened_mut().fill_with(|| rng.below(2));
            for active in &mut self.active {
                active[..CUE_SLOTS - 1].fill_with(|| rng.below(2) == 0);
                active[rng.below(2)] = true;
            }
        }
        AGENTS
    }

    fn observe(&self, view: View<'_>) {
        view.observations.fill(0.0);
        for (agent, row) in view.observations.chunks_mut(OBSERVATION).enumerate() {
            self.shown(agent).into_iter().for_each(|index| row[index] = 1.0);
            view.active[agent] = self.active[agent][self.slot];
        }
        view.state.copy_from_slice(&view.observations[..view.state.len()]);
    }

    fn step(
        &mut self,
        actions: &[f32],
        rewards: &mut [f32],
        _: Option<&mut TraceRecord>,
    ) -> Option<Ending> {
        let choices = [actions[0] as usize, actions[1] as usize];
        if self.slot == 0 {
            self.first_choice = choices[0];
        }
        self.slot += 1;
        let is_over = self.slot == self.slots();
        self.earned = if is_over { self.payoff(choices) } else { 0.0 };
        rewards.fill(self.earned);
        is_over.then_some(Ending::Terminated)
    }

    fn figures(&self) -> Vec<f64> {
        vec![self.earned.into()]
    }

    fn act(&mut self, _: usize, _: &mut Rng, _: &mut [f32]) {
        unreachable!("there is no fixed policy")
    }
}

/// Returns the reward of the policy that these keys of a method learn.
fn reward(game: Game, methods: &[&Value], device: Device) -> f64 {
    let mut settings = json!({
        "scenario.kind": KIND.name, "scenario.game": game, "evaluation.periodic_episodes": 0,
    });
    for (key, value) in methods.iter().flat_map(|method| method.as_object().unwrap()) {
        settings[format!("method.{key}")] = value.clone();
    }
    train_and_evaluate(&KIND, settings, device)[0]
}

#[test]
fn a_cue_is_remembered_across_idle_slots_only_with_memory() {
    let networks = json!({"actor_hidden": [16], "actor_learning_rate": 0.01, "gamma": 0.95});
    let ppo = json!({"episodes": 3200, "episodes_per_update": 64, "epochs": 3, "minibatches": 1, "critic_hidden": [8]});
    let replay = json!({
        "episodes": 1600, "episodes_per_update": 16, "steps_per_update": 4, "batch_slots": 192,
        "target_rate": 0.1, "epsilon": [1, 0.3],
    });
    for (algorithm, keys) in [("mappo", &ppo), ("happo", &ppo), ("iql", &replay), ("qmix", &replay)]
    {
        let learned = |memory: &str, device| {
            let method = json!({"algorithm": algorithm, "memory": memory});
            reward(Game::Cue, &[&networks, keys, &method], device)
        };
        for device in devices() {
            assert_eq!(learned("gru", device), 1.0, "{algorithm} on {device:?}");
        }
        let guessed = learned("none", Device::Cpu);
        assert!(guessed < 0.65, "{algorithm} earns {guessed} without memory");
    }
}

#[test]
fn qmix_solves_the_two_step_game_where_vdn_falls_short() {
    // As in its paper, every training episode is played at random.
    let keys = json!({
        "episodes": 2000, "episodes_per_update": 20, "steps_per_update": 10, "gamma": 0.99,
        "warmup_share": 1, "target_rate": 0.1, "actor": "per-agent", "actor_hidden": [16],
        "critic_hidden": [16], "actor_learning_rate": 0.01, "critic_learning_rate": 0.01,
    });
    for device in devices() {
        let learned = ["vdn", "qmix"]
            .map(|name| reward(Game::TwoStep, &[&keys, &json!({"algorithm": name})], device));
        assert_eq!(learned, [7.0, 8.0], "{device:?}");
    }
}

#[test]
fn happo_finds_unlike_choices_where_simultaneous_updates_chase_each_other() {
    // Without clipping, each update is a soft best response to the other agent.
    let keys = json!({
        "episodes_per_update": 2000, "epochs": 40, "minibatches": 1, "clip": 1e6,
        "entropy_weight": 0.3, "actor": "per-agent", "actor_hidden": [4], "critic_hidden": [4],
        "actor_learning_rate": 0.05, "adam_beta1": 0.5,
    });
    for device in devices() {
        let after = |algorithm: &str, updates: u64| {
            let method = json!({"algorithm": algorithm, "episodes": 2000 * updates});
            reward(Game::Unlike, &[&keys, &method], device)
        };
        assert_eq!([3, 4].map(|updates| after("mappo", updates)), [0.0, -1.0], "{device:?}");
        assert_eq!([3, 4].map(|updates| after("happo", updates)), [2.0, 2.0], "{device:?}");
    }
}
