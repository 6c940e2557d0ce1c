//! Plays the episodes of one assignment.

use brink_common::picture::Picture;
use brink_common::random::Rng;
use brink_common::seeding;
use brink_common::{
    Ending, Environment, Episode, Guidance, Purpose, TraceRecord, Trajectory, View,
};
use brink_rl::Assignment;
use brink_rl::method::{MasterRole, Method};

use crate::decision::Decider;

/// Receives each slot's number and record.
pub type TraceSink<'a> = &'a mut dyn FnMut(usize, TraceRecord);

pub struct Player<'a> {
    assignment: &'a Assignment,
    environment: Box<dyn Environment>,
    decider: Option<Decider<'a>>,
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
        let decider = assignment.policy.as_deref().map(Decider::new);
        let mut environment = assignment.job.environment();
        environment.set_split(assignment.purpose.split());
        Self { assignment, environment, decider }
    }

    /// The result depends on the assignment and `index` alone. Training episodes leave no trace.
    pub fn play(&mut self, index: u64, trace: Option<TraceSink<'_>>) -> Episode {
        let (seed, purpose) = (self.assignment.job.spec.seed, self.assignment.purpose);
        let learning = self.assignment.job.learning().filter(|_| purpose == Purpose::Training);
        let world = learning.map_or(index, |learning| learning.world_of(index));
        let agents = self.environment.reset(seeding::world(seed, purpose, world));
        let rng = &mut seeding::acting(seed, purpose, index);
        let trajectory = match purpose {
            Purpose::Training => Some(self.explore(index, agents, rng)),
            Purpose::Validation | Purpose::Evaluation => {
                self.perform(agents, rng, trace);
                None
            }
        };
        Episode { index, figures: self.environment.figures(), trajectory }
    }

    /// Of the episode played last, from the trace of its first slots.
    pub fn picture(&self, trace: &[TraceRecord]) -> Option<Picture> {
        self.environment.picture(trace)
    }

    fn perform(&mut self, agents: usize, rng: &mut Rng, mut trace: Option<TraceSink<'_>>) {
        let job = &*self.assignment.job;
        let observations = &mut vec![0.0; agents * job.shapes.observation];
        let actions = &mut vec![0.0; agents * job.shapes.action()];
        let (active, rewards) = (&mut vec![false; agents], &mut vec![0.0; agents]);
        for slot in 0..job.shapes.slots {
            match (&mut self.decider, &job.method) {
                (Some(decider), _) => {
                    self.environment.observe(View { observations, state: &mut [], active });
                    decider.look(observations, active);
                    decider.choose(None, actions);
                }
                (None, Method::Fixed(policy)) => self.environment.act(*policy, rng, actions),
                (None, Method::Learned(_)) => panic!("a learned method needs its weights"),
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

    fn explore(&mut self, index: u64, agents: usize, rng: &mut Rng) -> Trajectory {
        let job = &*self.assignment.job;
        let decider = self.decider.as_mut().expect("training needs a policy");
        let master = job.learning().and_then(|learning| learning.master.as_ref());
        let master = master.map(|master| (master, master.probability(index)));
        let exploration = job.learning().and_then(|learning| {
            Some(learning.off_policy()?.exploration(&learning.schedule, index))
        });
        let mut gate = seeding::gate(job.spec.seed, index);
        let (slots, seen) = (job.shapes.slots, agents * job.shapes.observation);
        let mut path = Trajectory {
            agents,
            observations: Vec::with_capacity((slots + 1) * seen),
            states: Vec::with_capacity((slots + 1) * job.state_width()),
            active: Vec::with_capacity((slots + 1) * agents),
            actions: Vec::with_capacity(slots * agents * job.shapes.action()),
            log_probabilities: Vec::with_capacity(slots * agents),
            rewards: Vec::with_capacity(slots * agents),
            ..Trajectory::default()
        };
        let mut ending = None;
        loop {
            let observations = appended(&mut path.observations, seen);
            let state = appended(&mut path.states, job.state_width());
            let active = appended(&mut path.active, agents);
            self.environment.observe(View { observations, state, active });
            if ending.is_some() || path.slots == slots {
                let terminated = ending == Some(Ending::Terminated);
                return Trajectory { terminated, lives: self.environment.lives(), ..path };
            }
            let actions = appended(&mut path.actions, agents * job.shapes.action());
            decider.look(observations, active);
            match exploration {
                Some(exploration) => decider.explore(exploration, rng, actions),
                None => decider.choose(Some(rng), actions),
            }
            path.guidance.push(match master {
                Some((master, beta)) if gate.unit() < beta => {
                    let lesson = appended(&mut path.teacher_actions, actions.len());
                    lesson.copy_from_slice(actions);
                    let chosen = self.environment.refine(&master.candidates, lesson);
                    if master.keys.master_role == MasterRole::Refiner {
                        actions.copy_from_slice(lesson);
                    }
                    chosen.map_or(Guidance::KeptPolicy, |index| Guidance::Chose(index as u8))
                }
                _ => Guidance::NotAsked,
            });
            let log_probabilities = appended(&mut path.log_probabilities, agents);
            if exploration.is_none() {
                decider.score(actions, log_probabilities);
            }
            ending = self.environment.step(actions, appended(&mut path.rewards, agents), None);
            path.slots += 1;
        }
    }
}
