//! A run's settings, validated and ready to use. Everything past this point trusts them.

use std::sync::Arc;

use brink_common::keys::{InertKey, KeyDoc, KeyError, Keys, Table, within};
use brink_common::{Environment, RunId, RunSpec, Scenario, ScenarioKind, Settings, Shapes, Stance};
use brink_common::{Purpose, keys, section};
use brink_nn::Architecture;

use crate::PolicyLayout;
use crate::method::{Choice, Criterion, Learning, Method, Selected, Sharing};

const MOST_PERIODIC_EVALUATIONS: u64 = 100_000;
/// Periodic evaluations after the first, unless the user says how often.
const USUAL_EVALUATIONS: u64 = 10;

keys! {
    pub struct EvaluationKeys {
        /// Episodes of the final evaluation; none was trained on.
        episodes: u64 = 200, within(1, 1_000_000);
        /// Training episodes between periodic evaluations; 0 for a tenth of the training.
        every_episodes: u64 = 0, within(0, 1_000_000_000);
        /// Episodes of each periodic evaluation; 0 for none.
        periodic_episodes: u64 = 20, within(0, 1_000_000);
    }
}

impl EvaluationKeys {
    /// Training episodes between two periodic evaluations, in a run of this many.
    pub fn interval(&self, training_episodes: u64) -> u64 {
        match self.every_episodes {
            0 => training_episodes.div_ceil(USUAL_EVALUATIONS),
            every => every,
        }
    }
}

pub struct Job {
    /// With every default filled in.
    pub spec: RunSpec,
    pub kind: &'static ScenarioKind,
    pub scenario: Arc<dyn Scenario>,
    pub stance: Stance,
    pub shapes: Shapes,
    pub method: Method,
    pub evaluation: EvaluationKeys,
}

/// What the user set wins over the method's `defaults`.
pub fn read_scenario(
    kind: &ScenarioKind,
    defaults: Table,
    settings: &Settings,
) -> Result<Arc<dyn Scenario>, KeyError> {
    let mut keys = defaults;
    keys.extend(section(settings, "scenario"));
    keys.remove("kind");
    (kind.build)(&keys).map_err(|error| error.inside("scenario"))
}

/// What an algorithm gives to keys that the user leaves unset, in place of the declared defaults.
#[derive(Clone, Debug, Default)]
pub struct Preset {
    /// None of these changes what an episode draws.
    pub scenario: Table,
    pub method: Table,
}

impl Job {
    /// Resolves the settings, whose `kind` and `algorithm` have been looked up. Errors name dotted keys.
    pub fn new(
        kind: &'static ScenarioKind,
        choice: Choice,
        preset: Preset,
        spec: &RunSpec,
    ) -> Result<Self, KeyError> {
        let scenario = read_scenario(kind, preset.scenario, &spec.settings)?;
        let stance = choice.stance();
        let shapes = scenario.shapes(stance);
        let given = section(&spec.settings, "method");
        let (method, method_keys) = Method::read(choice, &given, preset.method, kind, &shapes)
            .map_err(|error| error.inside("method"))?;
        let evaluation = EvaluationKeys::read(&section(&spec.settings, "evaluation"))
            .map_err(|error| error.inside("evaluation"))?;

        let (mut scenario_keys, mut evaluation_keys) = (scenario.keys(), evaluation.table());
        scenario_keys.insert("kind".to_string(), kind.name.into());
        if let Method::Fixed(_) = method {
            evaluation_keys.retain(|key, _| key == "episodes");
        }
        let sections =
            [("scenario", scenario_keys), ("method", method_keys), ("evaluation", evaluation_keys)];
        let settings = sections.into_iter().flat_map(|(section, keys)| {
            keys.into_iter().map(move |(key, value)| (format!("{section}.{key}"), value))
        });
        let spec = RunSpec { settings: settings.collect(), seed: spec.seed };
        let job = Self { spec, kind, scenario, stance, shapes, method, evaluation };
        job.check_size().map_err(|error| error.inside("method"))?;
        job.check_periodic_evaluations()?;
        Ok(job)
    }

    /// The ids of its runs with these seeds. Added keys count only where they leave their default.
    pub fn ids(&self, seeds: &[u64]) -> Vec<RunId> {
        let method_keys = self.learning().map(|learning| learning.algorithm.declared_keys());
        let mut settings = self.spec.settings.clone();
        for (section, keys) in [
            ("scenario", (self.kind.keys)()),
            ("method", method_keys.unwrap_or_default()),
            ("evaluation", EvaluationKeys::docs()),
        ] {
            for KeyDoc { name, default, .. } in keys.into_iter().filter(|key| key.is_added) {
                let key = format!("{section}.{name}");
                if settings.get(&key) == Some(&default) {
                    settings.remove(&key);
                }
            }
        }
        RunId::all(&settings, seeds)
    }

    /// What makes one of its policies better than another.
    pub fn criterion(&self) -> Criterion {
        let chosen = self.learning().and_then(|learning| learning.policies.select_by.as_ref());
        let chosen = chosen.and_then(|text| Criterion::parse(text, self.kind).ok());
        let lowest = |metric| Criterion { metric, prefers_lower: true };
        chosen.or(self.scenario.minimised_figure().map(lowest)).unwrap_or(Criterion::HIGHEST_REWARD)
    }

    /// The dotted keys that its other settings leave without effect.
    pub fn inert_keys(&self) -> Vec<InertKey> {
        // A fixed policy has no critic, which makes it independent as far as keys go.
        let stance = if self.learning().is_some() { self.stance } else { Stance::Independent };
        let mut inert = Vec::new();
        let mut add = |section: &str, keys: Vec<InertKey>| {
            inert.extend(keys.into_iter().map(|InertKey { key, cause, reason }| InertKey {
                key: format!("{section}.{key}"),
                cause: format!("{section}.{cause}"),
                reason,
            }));
        };
        add("scenario", self.scenario.inert_keys(stance));
        add("method", self.learning().map(Learning::inert_keys).unwrap_or_default());
        let is_off = self.evaluation.periodic_episodes == 0;
        let reason = "without periodic evaluations";
        add("evaluation", InertKey::when(is_off, &["every_episodes"], "periodic_episodes", reason));
        inert
    }

    pub fn learning(&self) -> Option<&Learning> {
        match &self.method {
            Method::Fixed(_) => None,
            Method::Learned(learning) => Some(learning),
        }
    }

    /// The figures that tables show, the headline first.
    pub fn main_figures(&self) -> Vec<&'static str> {
        self.scenario.main_figures().unwrap_or_else(|| self.kind.main_figures.into())
    }

    pub fn environment(&self) -> Box<dyn Environment> {
        self.scenario.environment(self.spec.seed, self.stance)
    }

    /// Numbers that a trajectory keeps of each slot's state: none without a central critic.
    pub fn state_width(&self) -> usize {
        if self.stance == Stance::Cooperative { self.shapes.state } else { 0 }
    }

    /// An upper bound on the bytes that the numbers of one episode take.
    pub fn episode_bytes(&self, purpose: Purpose) -> usize {
        let numbers = if purpose == Purpose::Training { self.trajectory_numbers() } else { 0 };
        numbers * size_of::<f32>() + self.kind.figures.len() * size_of::<f64>()
    }

    /// An upper bound on the numbers in one trajectory.
    pub fn trajectory_numbers(&self) -> usize {
        let Shapes { agents, slots, observation, .. } = self.shapes;
        (slots + 1)
            * (agents * (observation + 2 * self.shapes.action() + 3) + self.state_width() + 1)
    }

    pub fn policy_layout(&self, learning: &Learning) -> PolicyLayout {
        let keys = &learning.networks;
        let networks = if keys.actor == Sharing::Shared { 1 } else { self.shapes.agents };
        let activation = keys.activation.into();
        let layout =
            PolicyLayout::new(&self.shapes, self.stance, networks, &keys.actor_hidden, activation);
        if learning.off_policy().is_some() { layout.without_spread() } else { layout }
    }

    /// The critics' architecture and number.
    pub fn critic_layout(&self, learning: &Learning) -> (Architecture, usize) {
        let (shapes, actor) = (&self.shapes, self.policy_layout(learning));
        let (inputs, networks) = match (learning.off_policy(), self.stance) {
            (Some(method), _) => {
                (shapes.state + shapes.agents * actor.architecture.outputs, method.critics())
            }
            (None, Stance::Cooperative) => (shapes.state, 1),
            (None, Stance::Independent) => (shapes.observation, actor.networks),
        };
        let hidden = learning.networks.critic_hidden.clone();
        (Architecture { inputs, hidden, outputs: 1, constants: 0, ..actor.architecture }, networks)
    }

    fn check_periodic_evaluations(&self) -> Result<(), KeyError> {
        let episodes = self.learning().map_or(0, |learning| learning.schedule.episodes);
        let least = episodes.div_ceil(MOST_PERIODIC_EVALUATIONS);
        if (1..least).contains(&self.evaluation.every_episodes) {
            let reason = format!("must be at least {least} for {episodes} training episodes");
            return Err(KeyError::new("evaluation.every_episodes", reason));
        }
        let selected = self.learning().map(|learning| learning.policies.select);
        if selected == Some(Selected::Best) && self.evaluation.periodic_episodes == 0 {
            let reason = "cannot be \"best\" while `evaluation.periodic_episodes` is 0";
            return Err(KeyError::new("method.select", reason));
        }
        Ok(())
    }
}
