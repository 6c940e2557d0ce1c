//! A run's settings, validated and ready to use. Everything past this point trusts them.

use std::sync::Arc;

use brink_common::Split;
use brink_common::keys::{InertKey, KeyDoc, KeyError, Keys, Table, any, within};
use brink_common::{EnvSpec, Environment, Purpose, RunId, RunSpec, Scenario, ScenarioKind};
use brink_common::{Settings, Stance, Stances, keys, section};

use crate::constraints::Constraint;
use crate::method::{Criterion, Learning, Method, MethodKind, PolicySelection, Score};

const MAX_PERIODIC_EVALUATIONS: u64 = 100_000;
/// The number of periodic evaluations after the first, unless the user says how often.
const DEFAULT_EVALUATIONS: u64 = 10;

keys! {
    pub struct EvaluationKeys {
        /// Episodes of the final evaluation; none was trained on.
        episodes: u64 = 200, within(1, 1_000_000);
        /// Training episodes between periodic evaluations; 0 for a tenth of the training.
        every_episodes: u64 = 0, within(0, 1_000_000_000);
        /// Episodes of each periodic evaluation; 0 for none.
        periodic_episodes: u64 = 20, within(0, 1_000_000);
        /// Set by `brink tune` on its trials, so that they are never evaluated on held-out data.
        tuning: bool = false, any, added;
    }
}

impl EvaluationKeys {
    /// Counts the training episodes between two periodic evaluations, in a run of this many.
    pub fn interval(&self, training_episodes: u64) -> u64 {
        match self.every_episodes {
            0 => training_episodes.div_ceil(DEFAULT_EVALUATIONS),
            every => every,
        }
    }
}

pub struct Job {
    /// Every default is filled in here.
    pub spec: RunSpec,
    pub kind: &'static ScenarioKind,
    pub scenario: Arc<dyn Scenario>,
    /// The stance under which its agents observe.
    pub stance: Stance,
    pub env_spec: EnvSpec,
    pub method: Method,
    pub evaluation: EvaluationKeys,
}

/// Builds the scenario. What the user set wins over the method's `defaults`.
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
    /// Resolves settings whose `kind` and `algorithm` have been looked up. Errors name dotted keys.
    pub fn new(
        kind: &'static ScenarioKind,
        method_kind: MethodKind,
        preset: Preset,
        spec: &RunSpec,
    ) -> Result<Self, KeyError> {
        let scenario = read_scenario(kind, preset.scenario, &spec.settings)?;
        let given = section(&spec.settings, "method");
        let in_method = |error: KeyError| error.inside("method");
        let keys = preset.method.clone().into_iter().chain(given.clone()).collect();
        let stance = method_kind.stance(&keys).map_err(in_method)?;
        let env_spec = scenario.env_spec(stance);
        env_spec
            .check()
            .map_err(|why| KeyError::new("scenario.kind", format!("is unusable: {why}")))?;
        let method =
            Method::read(method_kind, &given, preset.method, kind, &env_spec).map_err(in_method)?;
        let evaluation = EvaluationKeys::read(&section(&spec.settings, "evaluation"))
            .map_err(|error| error.inside("evaluation"))?;

        let mut scenario_keys = scenario.keys();
        scenario_keys.insert("kind".to_string(), kind.name.into());
        let method_keys = method.resolved_keys(kind, &env_spec);
        let mut evaluation_keys = evaluation.table();
        if let Method::Fixed(_) = method {
            evaluation_keys.retain(|key, _| key == "episodes");
        }
        let sections =
            [("scenario", scenario_keys), ("method", method_keys), ("evaluation", evaluation_keys)];
        let settings = sections.into_iter().flat_map(|(section, keys)| {
            keys.into_iter().map(move |(key, value)| (format!("{section}.{key}"), value))
        });
        let spec = RunSpec { settings: settings.collect(), seed: spec.seed };
        let job = Self { spec, kind, scenario, stance, env_spec, method, evaluation };
        job.check_size().map_err(|error| error.inside("method"))?;
        job.check_periodic_evaluations()?;
        job.check_fixed_policies()?;
        Ok(job)
    }

    /// Returns the ids of its runs with these seeds. An added key counts only off its default.
    pub fn ids(&self, seeds: &[u64]) -> Vec<RunId> {
        let method_keys = self.learning().map(|learning| learning.kind.declared_keys());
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

    /// Says what makes one of its policies better than another.
    pub fn criterion(&self) -> Criterion {
        let chosen = self.learning().and_then(|learning| learning.policies.select_by.as_ref());
        let chosen = chosen.and_then(|text| Criterion::parse(text, self.kind).ok());
        let lowest = |metric| Criterion { metric, prefers_lower: true };
        chosen.or(self.scenario.minimised_figure().map(lowest)).unwrap_or(Criterion::HIGHEST_REWARD)
    }

    /// Scores a policy, given the means of an evaluation's metrics by name.
    pub fn score(&self, mean_of: impl Fn(&str) -> Option<f64>) -> Option<Score> {
        let verdicts = self.constraints().iter().map(|constraint| constraint.verdict(&mean_of));
        let violations = verdicts.map(|verdict| Some(verdict?.relative_violation));
        let Criterion { metric, prefers_lower } = self.criterion();
        let value = mean_of(metric)?;
        let signed_metric = if prefers_lower { value } else { -value };
        Some(Score { violation: violations.sum::<Option<f64>>()?, signed_metric })
    }

    /// Lists the dotted keys that its other settings leave without effect.
    pub fn inert_keys(&self) -> Vec<InertKey> {
        // A fixed policy has no team to learn for, which makes it independent as far as keys go.
        let stance = self.learning().map_or(Stance::Independent, |it| it.signals.stances().reward);
        let mut inert = Vec::new();
        let mut add = |section: &str, keys: Vec<InertKey>| {
            inert.extend(keys.into_iter().map(|InertKey { key, cause, reason }| InertKey {
                key: format!("{section}.{key}"),
                cause: format!("{section}.{cause}"),
                reason,
            }));
        };
        add("scenario", self.scenario.inert_keys(stance));
        let state_keys = self.scenario.state_keys();
        let is_unseen = self.state_width() == 0;
        add("scenario", InertKey::when(is_unseen, state_keys, "kind", "without a central critic"));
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

    pub fn constraints(&self) -> &[Constraint] {
        self.learning().map_or(&[], |learning| &learning.constraints.list)
    }

    /// Names an episode's metrics. Outside training, each constraint's limit follows the scenario's.
    pub fn metric_names(&self, purpose: Purpose) -> Vec<String> {
        let limits = self.constraints().iter().filter(|_| purpose != Purpose::Training);
        self.kind
            .figures
            .iter()
            .map(|name| name.to_string())
            .chain(limits.map(Constraint::name))
            .collect()
    }

    pub fn metric_count(&self, purpose: Purpose) -> usize {
        let limits = if purpose == Purpose::Training { 0 } else { self.constraints().len() };
        self.kind.figures.len() + limits
    }

    /// Returns the part of any recorded data that episodes are cut from.
    pub fn split(&self, purpose: Purpose) -> Split {
        if self.evaluation.tuning { Split::Training } else { purpose.split() }
    }

    /// Lists the metrics that tables show, the headline first.
    pub fn main_metrics(&self) -> Vec<&'static str> {
        self.scenario.main_figures().unwrap_or_else(|| self.kind.main_figures.into())
    }

    pub fn environment(&self) -> Box<dyn Environment> {
        let stances = self.learning().map_or(Stances::from(self.stance), |it| it.signals.stances());
        self.scenario.mixed_environment(self.spec.seed, stances)
    }

    /// Returns how many numbers of each slot's state a trajectory keeps.
    pub fn state_width(&self) -> usize {
        self.learning().map_or(0, |learning| learning.state_width(&self.env_spec))
    }

    /// Returns an upper bound on the bytes that the numbers of one episode take.
    pub fn episode_bytes(&self, purpose: Purpose) -> usize {
        /// Protocol Buffers take at most this much for a count.
        const COUNT_BYTES: usize = 10;
        // The violations of a training episode take as much room as the limits of another.
        let metrics = self.metric_count(Purpose::Evaluation);
        let details = match purpose {
            Purpose::Training => self.trajectory_numbers() * size_of::<f32>(),
            Purpose::Validation => 0,
            Purpose::Evaluation => 2 * (self.env_spec.slots + 1) * COUNT_BYTES,
        };
        details + metrics * size_of::<f64>()
    }

    /// Returns an upper bound on the numbers in one trajectory.
    pub fn trajectory_numbers(&self) -> usize {
        let env_spec = &self.env_spec;
        let per_agent = env_spec.observation() + env_spec.mask() + 2 * env_spec.action() + 3;
        let shared = self.state_width() + self.constraints().len() + 1;
        (env_spec.slots + 1) * (env_spec.agents() * per_agent + shared)
    }

    /// Refuses a fixed policy that cannot play this scenario, as the method or as a limit.
    fn check_fixed_policies(&self) -> Result<(), KeyError> {
        let check = |key: &str, policy: usize| match self.scenario.refusal_of(policy) {
            Some(reason) => {
                let reason = format!("names {}, which {reason}", self.kind.fixed_policies[policy]);
                Err(KeyError::new(key, reason).inside("method"))
            }
            None => Ok(()),
        };
        match &self.method {
            Method::Fixed(policy) => check("algorithm", *policy),
            Method::Learned(learning) => {
                let mut limits =
                    learning.constraints.list.iter().zip(&learning.constraints.policies);
                limits.try_for_each(|(constraint, policy)| {
                    policy.map_or(Ok(()), |policy| check(constraint.bound.key(), policy))
                })
            }
        }
    }

    fn check_periodic_evaluations(&self) -> Result<(), KeyError> {
        let episodes = self.learning().map_or(0, |learning| learning.schedule.episodes);
        let least = episodes.div_ceil(MAX_PERIODIC_EVALUATIONS);
        if (1..least).contains(&self.evaluation.every_episodes) {
            let reason = format!("must be at least {least} for {episodes} training episodes");
            return Err(KeyError::new("evaluation.every_episodes", reason));
        }
        let selected = self.learning().map(|learning| learning.policies.select);
        if selected == Some(PolicySelection::Best) && self.evaluation.periodic_episodes == 0 {
            let reason = "cannot be \"best\" while `evaluation.periodic_episodes` is 0";
            return Err(KeyError::new("method.select", reason));
        }
        Ok(())
    }
}
