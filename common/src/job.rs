//! A run's settings, validated and ready to use. Everything past this point trusts them.

use std::sync::Arc;

use brink_nn::Architecture;
use brink_sim::keys::{KeyError, Keys, Setting, within};
use brink_sim::{Catalog, Environment, Scenario, ScenarioKind, Shapes, Stance, keys};

use crate::method::{Choice, Learning, Method, Sharing};
use crate::spec::section;
use crate::{PolicyLayout, RunSpec, Settings};

const MOST_PERIODIC_EVALUATIONS: u64 = 100_000;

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

fn inside(section: &str) -> impl Fn(KeyError) -> KeyError {
    move |error| KeyError {
        key: format!("{section}.{}", error.key),
        related: error.related.iter().map(|key| format!("{section}.{key}")).collect(),
        ..error
    }
}

/// The kind that `scenario.kind` names, or the catalogue's first.
pub(crate) fn read_kind(
    catalog: &Catalog,
    settings: &Settings,
) -> Result<&'static ScenarioKind, KeyError> {
    let Some(name) = settings.get("scenario.kind") else { return Ok(catalog.kinds()[0]) };
    let name = String::read(name).map_err(|reason| KeyError::new("kind", reason));
    name.and_then(|name| catalog.find(&name)).map_err(inside("scenario"))
}

/// What the user set wins over what the method would.
pub(crate) fn read_scenario(
    kind: &ScenarioKind,
    choice: Choice,
    settings: &Settings,
) -> Result<Arc<dyn Scenario>, KeyError> {
    let mut keys = choice.scenario_keys(kind);
    keys.extend(section(settings, "scenario"));
    keys.remove("kind");
    (kind.build)(&keys).map_err(inside("scenario"))
}

pub(crate) fn read_choice(settings: &Settings, kind: &ScenarioKind) -> Result<Choice, KeyError> {
    Choice::read(&section(settings, "method"), kind).map_err(inside("method"))
}

impl Job {
    /// Errors name dotted keys.
    pub fn new(catalog: &Catalog, spec: &RunSpec) -> Result<Self, KeyError> {
        let kind = read_kind(catalog, &spec.settings)?;
        let choice = read_choice(&spec.settings, kind)?;
        let scenario = read_scenario(kind, choice, &spec.settings)?;
        let (stance, shapes) = (choice.stance(), scenario.shapes(choice.stance()));
        let (method, method_keys) =
            Method::read(choice, &section(&spec.settings, "method"), kind, &shapes)
                .map_err(inside("method"))?;
        let evaluation = EvaluationKeys::read(&section(&spec.settings, "evaluation"))
            .map_err(inside("evaluation"))?;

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
        job.check_size().map_err(inside("method"))?;
        job.check_periodic_evaluations()?;
        Ok(job)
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
        Ok(())
    }
}
