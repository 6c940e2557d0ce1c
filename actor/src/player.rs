//! Plays the episodes of one assignment.

use std::collections::BTreeSet;

use brink_common::picture::Picture;
use brink_common::random::Rng;
use brink_common::{Ending, Environment, Episode, Guidance, Purpose, TraceRecord, Trajectory};
use brink_common::{EnvSpec, View, seeding};
use brink_rl::Assignment;
use brink_rl::distribution::Sampler;
use brink_rl::method::{Learning, MasterRole, Method};

use crate::reference::ReferenceRollouts;

/// Receives each slot's number and record.
pub type TraceSink<'a> = &'a mut dyn FnMut(usize, TraceRecord);

pub struct Player<'a, E: ?Sized = dyn Environment> {
    assignment: &'a Assignment,
    /// This is the job's own, or that of a whole batch of its episodes.
    pub(crate) env_spec: &'a EnvSpec,
    pub(crate) environment: Box<E>,
    sampler: Option<Sampler<'a>>,
}

/// Grows `values` by `count` defaults and returns those.
fn appended<T: Clone + Default>(values: &mut Vec<T>, count: usize) -> &mut [T] {
    let start = values.len();
    values.resize(start + count, T::default());
    &mut values[start..]
}

impl<'a> Player<'a> {
    /// A policy must come with the assignment unless its job names a fixed one.
    pub fn new(assignment: &'a Assignment) -> Self {
        Self::of(assignment, &assignment.job.env_spec, assignment.job.environment())
    }

    /// The result depends on the assignment and `index` alone. Training episodes leave no trace.
    pub fn play(&mut self, index: u64, trace: Option<TraceSink<'_>>) -> Episode {
        let Assignment { job, purpose, .. } = self.assignment;
        let seed = self.episode_seed(index);
        let references = self.play_references(index, |environment| environment.reset(seed));
        let agents = self.environment.reset(seed);
        let trajectory = self.play_out(index, agents, trace);
        let is_final = *purpose == Purpose::Evaluation;
        let task_latencies = is_final.then(|| self.environment.task_latencies()).flatten();
        let mut episode =
            Episode { index, metrics: self.environment.figures(), trajectory, task_latencies };
        references.complete(job, *purpose, 0, &mut episode);
        episode
    }

    /// Describes the episode that was played last, from the trace of its first slots.
    pub fn picture(&self, trace: &[TraceRecord]) -> Option<Picture> {
        self.environment.picture(trace)
    }

    /// Returns the environment's own drawing of that episode.
    pub fn render(&self) -> Option<String> {
        self.environment.render()
    }
}

impl<'a, E: Environment + ?Sized> Player<'a, E> {
    pub(crate) fn of(
        assignment: &'a Assignment,
        env_spec: &'a EnvSpec,
        mut environment: Box<E>,
    ) -> Self {
        let sampler = assignment.policy.as_deref().map(|policy| Sampler::new(policy, env_spec));
        environment.set_split(assignment.job.split(assignment.purpose));
        Self { assignment, env_spec, environment, sampler }
    }

    pub(crate) fn episode_seed(&self, index: u64) -> u64 {
        let Assignment { job, purpose, .. } = self.assignment;
        let learning = job.learning().filter(|_| *purpose == Purpose::Training);
        let world = learning.map_or(index, |learning| learning.world_of(index));
        seeding::environment(job.spec.seed, *purpose, world)
    }

    /// Plays the episode that has just begun, and returns its trajectory if it is for training.
    pub(crate) fn play_out(
        &mut self,
        index: u64,
        agents: usize,
        trace: Option<TraceSink<'_>>,
    ) -> Option<Trajectory> {
        let Assignment { job, purpose, .. } = self.assignment;
        let rng = &mut seeding::action_sampling(job.spec.seed, *purpose, index);
        if *purpose == Purpose::Training {
            return Some(self.roll_out(index, agents, rng));
        }
        let fixed_policy = match job.method {
            Method::Fixed(policy) => Some(policy),
            Method::Learned(_) => None,
        };
        self.evaluate(fixed_policy, agents, rng, trace);
        None
    }

    /// Plays what the job's constraints need of an episode's world. `reset` begins that world, and
    /// returns its number of agents.
    pub(crate) fn play_references(
        &mut self,
        index: u64,
        reset: impl Fn(&mut E) -> usize,
    ) -> ReferenceRollouts {
        let Assignment { job, purpose, .. } = self.assignment;
        let is_training = *purpose == Purpose::Training;
        let is_measured =
            |learning: &&Learning| !is_training || learning.measures_constraints_in(index);
        let Some(Learning { constraints, .. }) = job.learning().filter(is_measured) else {
            return ReferenceRollouts::default();
        };
        let mut play = |fixed_policy| {
            let agents = reset(&mut self.environment);
            let rng = &mut seeding::action_sampling(job.spec.seed, *purpose, index);
            self.evaluate(fixed_policy, agents, rng, None);
            self.environment.figures()
        };
        let policies: BTreeSet<usize> = constraints.policies.iter().flatten().copied().collect();
        let fixed = policies.into_iter().map(|policy| (policy, play(Some(policy)))).collect();
        ReferenceRollouts { fixed, greedy: is_training.then(|| play(None)) }
    }

    /// Plays a fixed policy, or else the learned policy's likeliest actions.
    fn evaluate(
        &mut self,
        fixed_policy: Option<usize>,
        agents: usize,
        rng: &mut Rng,
        mut trace: Option<TraceSink<'_>>,
    ) {
        let env_spec = self.env_spec;
        let observations = &mut vec![0.0; agents * env_spec.observation()];
        let masks = &mut vec![true; agents * env_spec.mask()];
        let actions = &mut vec![0.0; agents * env_spec.action()];
        let active = &mut vec![false; agents];
        let rewards = &mut vec![0.0; agents];
        self.sampler.iter_mut().for_each(Sampler::reset);
        for slot in 0..env_spec.slots {
            match (fixed_policy, &mut self.sampler) {
                (Some(policy), _) => self.environment.act(policy, rng, actions),
                (None, Some(sampler)) => {
                    self.environment.observe(View { observations, state: &mut [], active });
                    env_spec.observe_masks(&*self.environment, masks);
                    sampler.forward(observations, active, masks);
                    sampler.mode(actions);
                }
                (None, None) => panic!("a learned method needs its weights"),
            }
            let mut record = trace.is_some().then(TraceRecord::new);
            let ending = self.environment.step(actions, rewards, record.as_mut());
            if let Some((sink, record)) = trace.as_mut().zip(record) {
                sink(slot, record);
            }
            if ending.is_some() {
                break;
            }
        }
    }

    fn roll_out(&mut self, index: u64, agents: usize, rng: &mut Rng) -> Trajectory {
        let job = &*self.assignment.job;
        let env_spec = self.env_spec;
        let learning = job.learning().expect("only an algorithm trains");
        let sampler = self.sampler.as_mut().expect("training needs a policy");
        sampler.reset();
        let guidance = learning.guidance.as_ref().map(|it| (it, it.probability(index)));
        let exploration = learning.exploration(index);
        let constrained_metrics = &learning.constraints.metrics;
        let mut gate = seeding::gate(job.spec.seed, index);
        let slots = env_spec.slots;
        let state_width = if job.state_width() > 0 { env_spec.state } else { 0 };
        let joint_observation = agents * env_spec.observation();
        let joint_mask = agents * env_spec.mask();
        let joint_action = agents * env_spec.action();
        let mut trajectory = Trajectory {
            agents,
            observations: Vec::with_capacity((slots + 1) * joint_observation),
            states: Vec::with_capacity((slots + 1) * state_width),
            active: Vec::with_capacity((slots + 1) * agents),
            action_masks: Vec::with_capacity((slots + 1) * joint_mask),
            actions: Vec::with_capacity(slots * joint_action),
            rewards: Vec::with_capacity(slots * agents),
            ..Trajectory::default()
        };
        let mut ending = None;
        loop {
            let observations = appended(&mut trajectory.observations, joint_observation);
            let state = appended(&mut trajectory.states, state_width);
            let active = appended(&mut trajectory.active, agents);
            let masks = appended(&mut trajectory.action_masks, joint_mask);
            self.environment.observe(View { observations, state, active });
            env_spec.observe_masks(&*self.environment, masks);
            if !constrained_metrics.is_empty() {
                let readings = self.environment.running_figures(constrained_metrics);
                trajectory.running_metrics.extend(readings.into_iter().map(|value| value as f32));
            }
            if ending.is_some() || trajectory.slots == slots {
                break;
            }
            let actions = appended(&mut trajectory.actions, joint_action);
            sampler.forward(observations, active, masks);
            match exploration {
                Some(exploration) => sampler.explore(exploration, rng, actions),
                None => {
                    sampler.sample(rng, actions);
                    sampler.record();
                }
            }
            trajectory.guidance.push(match guidance {
                Some((guidance, probability)) if gate.unit() < probability => {
                    let teacher_actions = appended(&mut trajectory.teacher_actions, joint_action);
                    teacher_actions.copy_from_slice(actions);
                    let chosen = self.environment.refine(&guidance.candidates, teacher_actions);
                    sampler.replace_forbidden(teacher_actions, actions);
                    if guidance.keys.master_role == MasterRole::Refiner {
                        actions.copy_from_slice(teacher_actions);
                    }
                    chosen.map_or(Guidance::KeptPolicy, |index| Guidance::Chose(index as u8))
                }
                _ => Guidance::NotAsked,
            });
            let rewards = appended(&mut trajectory.rewards, agents);
            ending = self.environment.step(actions, rewards, None);
            trajectory.slots += 1;
        }
        trajectory.terminated = ending == Some(Ending::Terminated);
        trajectory.lives = self.environment.lives();
        trajectory.log_probs = match exploration {
            Some(_) => vec![0.0; trajectory.rewards.len()],
            None => sampler.log_probs(&trajectory),
        };
        trajectory
    }
}
