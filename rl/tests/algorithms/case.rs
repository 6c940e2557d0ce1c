//! Small jobs on made-up environments, and random trajectories for them.

use std::sync::Arc;

use brink_common::keys::Table;
use brink_common::random::Rng;
use brink_common::{
    AgentGroup, Condition, Distribution, EnvSpec, Environment, Guidance, Head, Life,
};
use brink_common::{RunSpec, Scenario, ScenarioKind, Stance, Stop, Trajectory};
use brink_nn::Architecture;
use brink_rl::algorithm::BUILT_IN;
use brink_rl::method::{Learning, MethodKind};
use brink_rl::{Device, Job, Preset, StateDict, stack_name};
use serde_json::{Value, json};

use crate::textbook::Networks;

pub const SLOTS: usize = 5;
const GAUSSIAN: Distribution = Distribution::Gaussian { size: 2 };
const CATEGORICAL: Distribution = Distribution::Categorical { choices: 3 };

/// A scenario that is nothing but the description in its one key.
struct Described(EnvSpec);

static KIND: ScenarioKind = ScenarioKind {
    name: "described",
    figures: &["reward"],
    main_figures: &["reward"],
    fixed_policies: &[],
    candidates: &["any"],
    method_defaults: Table::new,
    keys: Vec::new,
    build: &|keys| {
        Ok(Arc::new(Described(serde_json::from_value(keys["env_spec"].clone()).unwrap())))
    },
};

impl Scenario for Described {
    fn keys(&self) -> Table {
        Table::new()
    }

    fn env_spec(&self, _: Stance) -> EnvSpec {
        self.0.clone()
    }

    fn environment(&self, _: u64, _: Stance) -> Box<dyn Environment> {
        unreachable!("its trajectories are made up")
    }
}

/// Later heads count only where the first is choice 0, or only where it is not, in turn.
fn group(name: &str, agents: usize, observation: usize, heads: &[Distribution]) -> AgentGroup {
    let head = |(index, &distribution): (usize, _)| Head {
        distribution,
        used_when: (index > 0).then_some(Condition { column: 0, is_zero: index % 2 == 0 }),
    };
    let heads = heads.iter().enumerate().map(head).collect();
    AgentGroup { name: name.to_string(), agents, observation, heads, is_masked: false }
}

fn env_spec(groups: Vec<AgentGroup>) -> EnvSpec {
    EnvSpec { groups, state: 3, slots: SLOTS }
}

pub fn continuous() -> EnvSpec {
    env_spec(vec![group("agent", 3, 2, &[GAUSSIAN])])
}

pub fn discrete() -> EnvSpec {
    env_spec(vec![group("agent", 3, 2, &[CATEGORICAL; 2])])
}

/// Two unlike groups, of which the second is masked. `other` is the sort of some of their heads.
fn two_groups(other: Distribution) -> EnvSpec {
    let masked = group("users", 2, 2, &[CATEGORICAL, other, CATEGORICAL]);
    env_spec(vec![group("drones", 2, 3, &[other]), AgentGroup { is_masked: true, ..masked }])
}

pub fn mixed_groups() -> EnvSpec {
    two_groups(GAUSSIAN)
}

pub fn discrete_groups() -> EnvSpec {
    two_groups(Distribution::Categorical { choices: 2 })
}

/// Every back end of this build.
pub fn devices() -> Vec<Device> {
    #[cfg(feature = "torch")]
    let others = brink_nn::Torch::all().unwrap().into_iter().map(Device::Torch);
    #[cfg(not(feature = "torch"))]
    let others = [];
    [Device::Cpu].into_iter().chain(others).collect()
}

#[derive(Clone)]
pub struct Case {
    pub name: String,
    pub job: Arc<Job>,
    method: Table,
}

impl Case {
    /// The keys of `method` that its algorithm does not heed are dropped. Adam is set so that its
    /// first moment is the last step's gradient, where a checkpoint shows it.
    pub fn new(env_spec: &EnvSpec, method: &[&Value]) -> Self {
        let defaults = json!({
            "actor_hidden": [3], "critic_hidden": [3], "actor_head_gain": 1,
            "adam_beta1": 0, "max_gradient_norm": 1e30,
        });
        let tables = [&defaults].into_iter().chain(method.iter().copied());
        let keys: Table = tables.flat_map(|table| table.as_object().unwrap().clone()).collect();
        let algorithm = BUILT_IN.iter().find(|it| keys["algorithm"] == it.name).unwrap();
        let heeded = algorithm.keys(env_spec);
        let own = keys.iter().filter(|(key, _)| heeded.contains(&key.as_str()));
        let settings = own.map(|(key, value)| (format!("method.{key}"), value.clone()));
        let settings = settings.chain([("scenario.env_spec".to_string(), json!(env_spec))]);
        let spec = RunSpec { settings: settings.collect(), seed: 1 };
        let job =
            Job::new(&KIND, MethodKind::Learned(algorithm), Preset::default(), &spec).unwrap();
        let name = format!("{} in {} groups", json!(method), env_spec.groups.len());
        Self { name, job: Arc::new(job), method: keys }
    }

    pub fn with(&self, changes: &Value) -> Self {
        Self::new(&self.job.env_spec, &[&json!(self.method), changes])
    }

    pub fn learning(&self) -> &Learning {
        self.job.learning().unwrap()
    }

    /// Returns the resolved value of a method's key, or 0 if it has no such key.
    pub fn number(&self, key: &str) -> f64 {
        self.job.spec.settings.get(&format!("method.{key}")).map_or(0.0, |it| it.as_f64().unwrap())
    }

    pub fn untrained(&self) -> StateDict {
        StateDict::untrained(&self.job, self.learning(), None)
    }

    /// Makes the first update from `state`, and returns the model and the metrics after it.
    pub fn update(
        &self,
        device: Device,
        state: &StateDict,
        trajectories: &[Trajectory],
    ) -> (StateDict, Vec<f64>) {
        let mut trainer = device.trainer(&self.job, state).unwrap();
        let metrics = trainer.update(0, trajectories, &Stop::default()).unwrap();
        (trainer.state_dict(), metrics)
    }

    /// Reads a group's actors, or with a `suffix` such as ".target" what lies beside them.
    pub fn actors(&self, state: &StateDict, group: usize, suffix: &str) -> Networks<f64> {
        let layout = &self.learning().policy_layout(&self.job.env_spec).actors[group];
        let name = stack_name("actor", group) + suffix;
        Networks::new(&state.tensors.weights(&name, &layout.architecture, layout.networks).unwrap())
    }

    pub fn critics(
        &self,
        state: &StateDict,
        name: &str,
        [inputs, outputs]: [usize; 2],
        networks: usize,
    ) -> Networks<f64> {
        let keys = &self.learning().networks;
        let hidden = keys.critic_hidden.clone();
        let activation = keys.activation.into();
        let is_recurrent =
            self.learning().memory.is_recurrent() && self.learning().replay.is_none();
        let architecture =
            Architecture { inputs, hidden, activation, outputs, constants: 0, is_recurrent };
        Networks::new(&state.tensors.weights(name, &architecture, networks).unwrap())
    }

    /// Makes a full episode, a short one with fewer agents that terminates, and one whose agents
    /// come and go. Some agents are idle, and the teacher's actions are not those executed.
    pub fn trajectories(&self) -> Vec<Trajectory> {
        let agents = self.job.env_spec.agents();
        let rng = &mut Rng::new(&[3]);
        let full = self.trajectory(agents, SLOTS, rng);
        let short = Trajectory { terminated: true, ..self.trajectory(agents - 1, 3, rng) };
        let mut changing = self.trajectory(agents, SLOTS, rng);
        let lives = [
            Life { slots: 0..2, terminated: true },
            Life { slots: 0..3, terminated: false },
            Life { slots: 1..SLOTS, terminated: false },
        ];
        changing.lives = lives.into_iter().cycle().take(agents).collect();
        for (index, is_active) in changing.active.iter_mut().enumerate() {
            *is_active = changing.lives[index % agents].slots.contains(&(index / agents));
        }
        vec![full, short, changing]
    }

    fn trajectory(&self, agents: usize, slots: usize, rng: &mut Rng) -> Trajectory {
        let env_spec = &self.job.env_spec;
        let normals = |rng: &mut Rng, count| (0..count).map(|_| rng.normal() as f32).collect();
        let views = (slots + 1) * agents;
        let mut trajectory = Trajectory {
            agents,
            slots,
            observations: normals(rng, views * env_spec.observation()),
            states: normals(rng, (slots + 1) * self.job.state_width()),
            active: (0..views).map(|_| rng.below(4) > 0).collect(),
            action_masks: (0..views * env_spec.mask()).map(|_| rng.below(3) > 0).collect(),
            rewards: normals(rng, slots * agents),
            log_probs: vec![0.0; slots * agents],
            ..Trajectory::default()
        };
        // Every other choice is allowed, so that each head has one.
        for row in trajectory.action_masks.chunks_mut(env_spec.mask().max(1)) {
            row.iter_mut().step_by(2).for_each(|flag| *flag = true);
        }
        for slot in 0..slots {
            let is_guided = self.learning().guidance.is_some() && slot % 2 == 0;
            trajectory.guidance.push(if is_guided {
                Guidance::Chose(0)
            } else {
                Guidance::NotAsked
            });
            for agent in 0..agents {
                let action = self.random_action(&trajectory, slot, agent, rng);
                trajectory.actions.extend(action);
                if is_guided {
                    let action = self.random_action(&trajectory, slot, agent, rng);
                    trajectory.teacher_actions.extend(action);
                }
            }
        }
        trajectory
    }

    fn random_action(
        &self,
        trajectory: &Trajectory,
        slot: usize,
        agent: usize,
        rng: &mut Rng,
    ) -> Vec<f32> {
        let at = self.at(trajectory, slot, agent);
        let mut action = Vec::new();
        for columns in at.heads() {
            if columns.head.is_continuous() {
                action.extend(columns.output.map(|_| rng.normal() as f32));
            } else {
                let allowed = at.allowed(&columns);
                action.push(allowed[rng.below(allowed.len())] as f32);
            }
        }
        action.resize(self.job.env_spec.action(), 0.0);
        action
    }
}
