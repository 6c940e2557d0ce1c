//! Plays episodes through the public traits.

use std::sync::Arc;

use brink_sim::keys::{KeyError, Table};
use brink_sim::random::Rng;
use brink_sim::{EnvSpec, Environment, Scenario, ScenarioKind, Stance, Stances, TraceRecord, View};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

pub fn seeded(cases: u32) -> ProptestConfig {
    let rng_seed = RngSeed::Fixed(1);
    ProptestConfig { cases, rng_seed, failure_persistence: None, ..ProptestConfig::default() }
}

pub fn build(kind: &ScenarioKind, keys: &Value) -> Result<Arc<dyn Scenario>, KeyError> {
    (kind.build)(&serde_json::from_value::<Table>(keys.clone()).unwrap())
}

/// Generates settings that take each key from its list in `options`, of those that the scenario
/// accepts.
pub fn settings(kind: &'static ScenarioKind, options: Value) -> impl Strategy<Value = Value> {
    let options: Vec<(String, Vec<Value>)> =
        serde_json::from_value::<std::collections::BTreeMap<_, _>>(options)
            .unwrap()
            .into_iter()
            .collect();
    let pick = |(key, values)| (Just(key), prop::sample::select::<Value>(values));
    let picks: Vec<_> = options.into_iter().map(pick).collect();
    picks
        .prop_map(|pairs| json!(Table::from_iter(pairs)))
        .prop_filter("refused", |keys| build(kind, keys).is_ok())
}

/// Lists the fixed policies that play at any size. The exhaustive search has tests of its own.
pub fn policies(kind: &ScenarioKind) -> Vec<&'static str> {
    kind.fixed_policies.iter().copied().filter(|&name| name != "myopic-exhaustive").collect()
}

pub fn merged(mut keys: Value, more: Value) -> Value {
    keys.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    keys
}

pub fn numbers(list: &Value) -> Vec<f64> {
    serde_json::from_value(list.clone()).unwrap()
}

#[derive(Debug, PartialEq)]
pub struct Slot {
    pub observations: Vec<f32>,
    pub state: Vec<f32>,
    pub rewards: Vec<f32>,
    pub trace: TraceRecord,
    /// Whether the episode ended with this slot.
    pub ended: bool,
}

pub struct Observed {
    pub observations: Vec<f32>,
    pub state: Vec<f32>,
}

pub struct Player {
    pub kind: &'static ScenarioKind,
    pub env_spec: EnvSpec,
    pub environment: Box<dyn Environment>,
    pub actions: Vec<f32>,
    rng: Rng,
}

impl Player {
    pub fn new(kind: &'static ScenarioKind, keys: &Value) -> Self {
        Self::with(kind, keys, 1, Stance::Cooperative)
    }

    pub fn with(kind: &'static ScenarioKind, keys: &Value, run_seed: u64, stance: Stance) -> Self {
        let scenario = build(kind, keys).unwrap();
        Self::of(kind, scenario.env_spec(stance), scenario.environment(run_seed, stance))
    }

    pub fn mixed(
        kind: &'static ScenarioKind,
        keys: &Value,
        run_seed: u64,
        stances: Stances,
    ) -> Self {
        let scenario = build(kind, keys).unwrap();
        let env_spec = scenario.env_spec(stances.observation);
        Self::of(kind, env_spec, scenario.mixed_environment(run_seed, stances))
    }

    fn of(
        kind: &'static ScenarioKind,
        env_spec: EnvSpec,
        environment: Box<dyn Environment>,
    ) -> Self {
        env_spec.check().unwrap();
        let actions = vec![f32::NAN; env_spec.agents() * env_spec.action()];
        Self { kind, env_spec, environment, actions, rng: Rng::new(&[]) }
    }

    pub fn reset(&mut self, seed: u64) {
        assert_eq!(self.environment.reset(seed), self.env_spec.agents());
        self.rng = Rng::new(&[seed, u64::MAX]);
    }

    pub fn act(&mut self, policy: &str) {
        let policy = self.kind.fixed_policies.iter().position(|name| *name == policy).unwrap();
        self.environment.act(policy, &mut self.rng, &mut self.actions);
    }

    /// The buffers start as NaN, so that an element left unwritten shows.
    pub fn observe(&self) -> Observed {
        let agents = self.env_spec.agents();
        let mut observations = vec![f32::NAN; agents * self.env_spec.observation()];
        let mut state = vec![f32::NAN; self.env_spec.state];
        let active = &mut vec![false; agents];
        self.environment.observe(View {
            observations: &mut observations,
            state: &mut state,
            active,
        });
        Observed { observations, state }
    }

    pub fn action_masks(&self) -> Vec<bool> {
        let mut masks = vec![true; self.env_spec.agents() * self.env_spec.mask()];
        self.environment.action_masks(&mut masks);
        masks
    }

    /// Plays `actions` for one slot.
    pub fn step(&mut self) -> Slot {
        let Observed { observations, state } = self.observe();
        let mut rewards = vec![f32::NAN; self.env_spec.agents()];
        let mut trace = TraceRecord::new();
        let ending = self.environment.step(&self.actions, &mut rewards, Some(&mut trace));
        Slot { observations, state, rewards, trace, ended: ending.is_some() }
    }

    pub fn episode(&mut self, policy: &str, seed: u64) -> Vec<Slot> {
        self.reset(seed);
        let slots = self.env_spec.slots;
        let play = |number| {
            self.act(policy);
            let slot = self.step();
            assert_eq!(slot.ended, number == slots);
            slot
        };
        (1..=slots).map(play).collect()
    }

    pub fn metric(&self, name: &str) -> f64 {
        self.environment.figures()[self.kind.figures.iter().position(|n| *n == name).unwrap()]
    }

    /// Checks the means of metrics over episodes against a reference.
    #[track_caller]
    pub fn assert_means(
        &mut self,
        policy: &str,
        episodes: u32,
        expected: &[(&str, f64)],
        tolerance: f64,
    ) {
        let mut sums = vec![0.0; expected.len()];
        let mut rewards = vec![0.0; self.env_spec.agents()];
        for seed in 0..episodes {
            self.reset(seed.into());
            for _ in 0..self.env_spec.slots {
                self.act(policy);
                self.environment.step(&self.actions, &mut rewards, None);
            }
            sums.iter_mut().zip(expected).for_each(|(sum, (name, _))| *sum += self.metric(name));
        }
        for (sum, (name, expected)) in sums.iter().zip(expected) {
            let mean = sum / f64::from(episodes);
            assert!(
                (mean / expected - 1.0).abs() < tolerance,
                "{policy}: {name} is {mean}, not {expected}"
            );
        }
    }
}

/// Checks the start of each refusal's message.
#[track_caller]
pub fn assert_refused(kind: &ScenarioKind, cases: &[(Value, &str)]) {
    for (keys, start) in cases {
        let error = build(kind, keys).err().unwrap_or_else(|| panic!("{keys} was accepted"));
        let message = error.to_string();
        assert!(message.starts_with(start) && !message.contains('\n'), "{keys}: {message}");
        // The error must be traceable to a line that the user wrote.
        assert!(error.related.iter().chain([&error.key]).any(|key| keys.get(key).is_some()));
    }
}
