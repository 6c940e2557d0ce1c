//! One small job, and the hash of what it computes.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;

use brink_actor::{LocalRollouts, play_in_turn};
use brink_common::random::Rng;
use brink_common::{Purpose, RunSpec, Scenario, ScenarioKind, Settings, Split};
use brink_common::{Stance, Stop, View, section};
use brink_experiment::{ALGORITHM_KEY, Catalog};
use brink_learner::{Device, Training};
use brink_rl::algorithm::BUILT_IN;
use brink_rl::method::MethodKind;
use brink_rl::{AlgorithmKind, Assignment, Job, Preset};
use brink_store::Build;
use sha2::{Digest, Sha256};

use super::{ScenarioProbe, toy};

/// The master is slow beside a step, so it is asked in only one slot of this many.
const SLOTS_A_REFINEMENT: usize = 4;
/// Random actions go past 1, so that a scenario's clamping is probed too.
const ACTION_BOUND: f64 = 1.2;

pub(super) enum Probe<'a> {
    /// An episode of a fixed policy or, without one, all that a learner gets to see in random play.
    Scenario {
        kind: &'static ScenarioKind,
        policy: Option<&'static str>,
        name: String,
        probe: ScenarioProbe,
    },
    /// A few updates in the toy scenario.
    Algorithm { algorithm: &'static AlgorithmKind, name: String, settings: &'a Settings },
}

pub(super) fn short_hash(hasher: Sha256) -> String {
    hex::encode(&hasher.finalize()[..5])
}

impl Probe<'_> {
    pub fn subject(&self) -> String {
        match self {
            Self::Scenario { kind, policy: None, .. } => kind.name.to_string(),
            Self::Scenario { kind, policy: Some(policy), .. } => {
                Build::policy_subject(kind.name, policy)
            }
            Self::Algorithm { algorithm, .. } => algorithm.name.to_string(),
        }
    }

    pub fn name(&self) -> &str {
        let (Self::Scenario { name, .. } | Self::Algorithm { name, .. }) = self;
        name
    }

    /// `None` if the algorithm cannot play the probe's scenario.
    pub fn run(&self) -> anyhow::Result<Option<String>> {
        let mut hasher = Sha256::new();
        match self {
            Self::Scenario { kind, policy, probe, .. } => {
                // A user's code that fails on a probe has failed in a way that the hash records,
                // and stops only the runs that meet the same fault.
                let _ = catch_unwind(AssertUnwindSafe(|| match policy {
                    Some(policy) => play_fixed(kind, policy, probe, &mut hasher),
                    None => play_at_random(kind, probe, &mut hasher),
                }));
            }
            Self::Algorithm { algorithm, settings, .. } => {
                let outcome =
                    catch_unwind(AssertUnwindSafe(|| train(algorithm, settings, &mut hasher)));
                match outcome {
                    Ok(Ok(true)) => {}
                    Ok(Ok(false)) => return Ok(None),
                    Ok(Err(error)) if is_built_in(algorithm) => return Err(error),
                    Err(panic) if is_built_in(algorithm) => resume_unwind(panic),
                    // A user's algorithm may refuse a probe's keys, and is then treated like a
                    // user's scenario that fails.
                    _ => hasher.update("failed"),
                }
            }
        }
        Ok(Some(short_hash(hasher)))
    }
}

fn is_built_in(algorithm: &AlgorithmKind) -> bool {
    BUILT_IN.iter().any(|other| other.name == algorithm.name)
}

/// Hashes the trained policies. It returns false if the algorithm cannot play the probe.
fn train(
    algorithm: &'static AlgorithmKind,
    settings: &Settings,
    hasher: &mut Sha256,
) -> anyhow::Result<bool> {
    let Some(job) = toy_job(algorithm, settings)? else { return Ok(false) };
    let mut training = Training::new(&job, job.learning().expect("it learns"), Device::Cpu);
    while !training.is_done() {
        training.advance(&LocalRollouts, &Stop::default())?;
    }
    hasher.update(training.selected().0.parameter_bytes());
    hasher.update(training.policy().parameter_bytes());
    Ok(true)
}

fn toy_job(
    algorithm: &'static AlgorithmKind,
    settings: &Settings,
) -> anyhow::Result<Option<Arc<Job>>> {
    let scenario = (toy::KIND.build)(&section(settings, "scenario"))?;
    let env_spec = scenario.env_spec(algorithm.needs.signals.observation_stance);
    if algorithm.refusal(&toy::KIND, &env_spec).is_some() {
        return Ok(None);
    }
    let own_keys = algorithm.keys(&env_spec);
    let mut settings = settings.clone();
    settings
        .retain(|key, _| key.strip_prefix("method.").is_none_or(|name| own_keys.contains(&name)));
    settings.insert(ALGORITHM_KEY.to_string(), algorithm.name.into());
    // Without the algorithm's own defaults: a change of those shows in a run's settings.
    let spec = RunSpec { settings, seed: 0 };
    let job = Job::new(&toy::KIND, MethodKind::Learned(algorithm), Preset::default(), &spec)?;
    Ok(Some(Arc::new(job)))
}

fn play_fixed(
    kind: &'static ScenarioKind,
    policy: &str,
    probe: &ScenarioProbe,
    hasher: &mut Sha256,
) -> Option<()> {
    let keys = probe.keys.iter().map(|(key, value)| (format!("scenario.{key}"), value.clone()));
    let settings = keys.chain([(ALGORITHM_KEY.to_string(), policy.into())]).collect();
    let job = Arc::new(Catalog::only(kind).restore(&RunSpec { settings, seed: 0 }).ok()?);
    let assignment = Assignment { job, purpose: Purpose::Evaluation, episodes: 0..1, policy: None };
    let episode = play_in_turn(&assignment, &Stop::default()).ok()?.pop()?;
    episode.metrics[..probe.metrics].iter().for_each(|metric| hasher.update(metric.to_le_bytes()));
    Some(())
}

fn play_at_random(kind: &ScenarioKind, probe: &ScenarioProbe, hasher: &mut Sha256) -> Option<()> {
    let scenario = (kind.build)(&probe.keys).ok()?;
    for stance in [Stance::Cooperative, Stance::Independent] {
        let metrics = random_episode(kind, &*scenario, stance, hasher);
        metrics[..probe.metrics].iter().for_each(|metric| hasher.update(metric.to_le_bytes()));
    }
    Some(())
}

/// Hashes what is observed, refined and earned in each slot, and returns the episode's metrics.
fn random_episode(
    kind: &ScenarioKind,
    scenario: &dyn Scenario,
    stance: Stance,
    hasher: &mut Sha256,
) -> Vec<f64> {
    let env_spec = scenario.env_spec(stance);
    let mut rng = Rng::new(&[stance as u64]);
    let mut environment = scenario.environment(0, stance);
    environment.set_split(Split::Training);
    let agents = environment.reset(stance as u64);
    let mut observations = vec![0.0; agents * env_spec.observation()];
    let mut state = vec![0.0; if stance == Stance::Cooperative { env_spec.state } else { 0 }];
    let mut active = vec![false; agents];
    let mut actions = vec![0.0; agents * env_spec.action()];
    let mut rewards = vec![0.0; agents];
    let candidates: Vec<usize> = (0..kind.candidates.len()).collect();
    let mut masks = vec![true; agents * env_spec.mask()];
    for slot in 0..env_spec.slots {
        environment.observe(View {
            observations: &mut observations,
            state: &mut state,
            active: &mut active,
        });
        env_spec.observe_masks(&*environment, &mut masks);
        env_spec.random_actions(&masks, ACTION_BOUND, &mut rng, &mut actions);
        if slot % SLOTS_A_REFINEMENT == 1 && !candidates.is_empty() {
            environment.refine(&candidates, &mut actions);
        }
        let ending = environment.step(&actions, &mut rewards, None);
        let numbers = [&observations, &state, &actions, &rewards].into_iter().flatten();
        numbers.for_each(|number| hasher.update(number.to_le_bytes()));
        hasher.update(Vec::from_iter(active.iter().chain(&masks).map(|&flag| u8::from(flag))));
        if let Some(ending) = ending {
            hasher.update([ending as u8]);
            break;
        }
    }
    environment.figures()
}
