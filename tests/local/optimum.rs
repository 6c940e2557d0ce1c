//! The off-policy methods on a task whose optimum is known, on every back end of this build.
//!
//! Each agent sees a cue, pays for an investment in the first slot and is paid for it in the
//! second. A learner that does not look ahead invests nothing.

use std::sync::Arc;

use brink_actor::LocalRollouts;
use brink_common::keys::Table;
use brink_common::random::Rng;
use brink_common::{
    Condition, Distribution, Ending, Environment, Head, Purpose, RunSpec, Scenario,
};
use brink_common::{ScenarioKind, Shapes, Stance, Stop, TraceRecord, View, mean_rows};
use brink_experiment::Catalog;
use brink_learner::{Device, Training, evaluate};
use serde_json::{Value, json};

const AGENTS: usize = 2;
/// The cue one-hot, in the first slot only; then what is owed.
const SEEN: usize = 4;

static KIND: ScenarioKind = ScenarioKind {
    name: "investment",
    figures: &["reward", "optimum"],
    main_figures: &["reward"],
    fixed_policies: &[],
    candidates: &[],
    method_defaults: Table::new,
    keys: Vec::new,
    build: &|keys| {
        Ok(Arc::new(Market { is_discrete: keys["discrete"] == true, ..Market::default() }))
    },
};

#[derive(Clone, Default)]
struct Market {
    is_discrete: bool,
    is_team: bool,
    cues: [usize; AGENTS],
    owed: Option<[f32; AGENTS]>,
    earned: f64,
}

impl Market {
    /// What an action costs now, and what it pays later.
    fn terms(&self, cue: usize, action: &[f32]) -> (f32, f32) {
        match self.is_discrete {
            // Buy nothing, or one of two goods. With the third cue neither pays.
            true => (0.5 * action[0], action[0] * f32::from(action[1] as usize == cue)),
            // The best amount is half of −1, 0 or 1.
            false => {
                let amount = action[0].clamp(-1.0, 1.0);
                (amount * amount, amount * (cue as f32 - 1.0))
            }
        }
    }
}

impl Scenario for Market {
    fn keys(&self) -> Table {
        [("discrete".to_string(), self.is_discrete.into())].into()
    }

    fn shapes(&self, _: Stance) -> Shapes {
        let choice =
            |used_when| Head { distribution: Distribution::Categorical { choices: 2 }, used_when };
        let heads = match self.is_discrete {
            true => vec![choice(None), choice(Some(Condition { column: 0, is_zero: false }))],
            false => {
                vec![Head { distribution: Distribution::Gaussian { size: 1 }, used_when: None }]
            }
        };
        Shapes { agents: AGENTS, slots: 2, observation: SEEN, state: AGENTS * SEEN, heads }
    }

    fn environment(&self, _: u64, stance: Stance) -> Box<dyn Environment> {
        Box::new(Self { is_team: stance == Stance::Cooperative, ..self.clone() })
    }
}

impl Environment for Market {
    fn reset(&mut self, episode_seed: u64) -> usize {
        let mut rng = Rng::new(&[episode_seed]);
        (self.cues, self.owed, self.earned) = ([(); AGENTS].map(|()| rng.below(3)), None, 0.0);
        AGENTS
    }

    fn observe(&self, view: View<'_>) {
        view.observations.fill(0.0);
        for (agent, row) in view.observations.chunks_mut(SEEN).enumerate() {
            match self.owed {
                None => row[self.cues[agent]] = 1.0,
                Some(owed) => row[3] = owed[agent],
            }
        }
        view.state.copy_from_slice(&view.observations[..view.state.len()]);
        view.active.fill(true);
    }

    fn step(
        &mut self,
        actions: &[f32],
        rewards: &mut [f32],
        _: Option<&mut TraceRecord>,
    ) -> Option<Ending> {
        let terms: [_; AGENTS] = std::array::from_fn(|agent| {
            self.terms(self.cues[agent], &actions[agent * actions.len() / AGENTS..])
        });
        let owed = self.owed.replace(terms.map(|(_, pay)| pay));
        rewards.copy_from_slice(&owed.unwrap_or(terms.map(|(cost, _)| -cost)));
        let total: f32 = rewards.iter().sum();
        self.earned += f64::from(total);
        if self.is_team {
            rewards.fill(total);
        }
        owed.map(|_| Ending::Terminated)
    }

    fn figures(&self) -> Vec<f64> {
        let best = if self.is_discrete { [0.5, 0.5, 0.0] } else { [0.25, 0.0, 0.25] };
        vec![self.earned, self.cues.iter().map(|&cue| best[cue]).sum()]
    }

    fn act(&mut self, _: usize, _: &mut Rng, _: &mut [f32]) {
        unreachable!("there is no fixed policy")
    }
}

/// Trains one run in this process, and returns the means of its evaluation's metrics.
pub fn train_and_evaluate(
    kind: &'static ScenarioKind,
    settings: Value,
    device: Device,
) -> Vec<f64> {
    let spec = RunSpec { settings: serde_json::from_value(settings).unwrap(), seed: 1 };
    let job = Arc::new(Catalog::default().with(kind).job(&spec).unwrap());
    let mut training = Training::new(&job, job.learning().unwrap(), device);
    let stop = &Stop::default();
    rayon::scope(|_| {
        while !training.is_done() {
            training.advance(&LocalRollouts, stop).unwrap();
        }
    });
    let policy = Some(training.policy());
    let evaluation =
        evaluate(&LocalRollouts, &job, policy, Purpose::Evaluation, 100, stop, drop).unwrap();
    mean_rows(evaluation.metrics.chunks(kind.figures.len()))
}

pub fn devices() -> impl Iterator<Item = Device> {
    ["cpu", "torch-cpu", "cuda"].into_iter().flat_map(str::parse)
}

fn share_of_optimum(algorithm: &str, is_discrete: bool, gamma: f64, device: Device) -> f64 {
    let mut settings = json!({
        "scenario.kind": KIND.name, "scenario.discrete": is_discrete,
        "method.algorithm": algorithm, "method.gamma": gamma, "method.actor": "per-agent",
        "method.episodes": 1000, "method.episodes_per_update": 10, "method.steps_per_update": 12,
        "method.actor_hidden": [16], "method.actor_learning_rate": 5e-3, "method.target_rate": 0.05,
        "method.warmup_share": 0.3, "evaluation.periodic_episodes": 0,
    });
    if algorithm != "iql" {
        settings["method.critic_hidden"] = json!([32, 32]);
        settings["method.critic_learning_rate"] = 5e-3.into();
        settings["method.activation"] = "relu".into();
    }
    if ["maddpg", "matd3"].contains(&algorithm) {
        // With less, an agent may settle on buying nothing before it has found the right good.
        settings["method.output_penalty"] = 0.1.into();
    }
    let means = train_and_evaluate(&KIND, settings, device);
    means[0] / means[1]
}

fn assert_solved(algorithm: &str, is_discrete: bool, least: f64) {
    for device in devices() {
        let share = share_of_optimum(algorithm, is_discrete, 1.0, device);
        assert!((least..1.0001).contains(&share), "{algorithm} on {device:?} earns {share}");
    }
    let myopic = share_of_optimum(algorithm, is_discrete, 0.0, Device::Cpu);
    assert!(myopic < 0.3, "{algorithm} earns {myopic} without looking ahead");
}

#[test]
fn maddpg_finds_the_best_amount_and_the_best_choice() {
    assert_solved("maddpg", false, 0.95);
    assert_solved("maddpg", true, 1.0);
}

#[test]
fn matd3_finds_the_best_amount_and_the_best_choice() {
    assert_solved("matd3", false, 0.95);
    assert_solved("matd3", true, 1.0);
}

#[test]
fn iql_finds_the_best_choice() {
    assert_solved("iql", true, 1.0);
}

#[test]
fn masac_finds_the_best_amount_and_the_best_choice() {
    assert_solved("masac", false, 0.9);
    assert_solved("masac", true, 1.0);
}
