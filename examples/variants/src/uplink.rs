//! An environment with two groups of agents: an antenna points at a target, and radios each
//! choose a channel. One channel is busy in every slot, which only the action mask tells them.

use std::sync::Arc;

use brink::sim::keys::{Keys, Table, within};
use brink::sim::random::Rng;
use brink::sim::{AgentGroup, Distribution, Ending, EnvSpec, Environment, Head, Scenario};
use brink::sim::{ScenarioKind, Stance, TraceRecord, View, keys};

const CHANNELS: usize = 3;
/// Every agent's row is as wide as the widest group's: the radios' here.
const OBSERVATION_WIDTH: usize = CHANNELS;
/// The antenna's action is the widest, with one number for each axis.
const ACTION_WIDTH: usize = 2;

keys! {
    struct Uplink {
        /// Radios that each choose a channel.
        radios: usize = 2, within(1, 1000);
    }
}

pub static KIND: ScenarioKind = ScenarioKind {
    name: "uplink",
    figures: &["reward", "forbidden_choices"],
    main_figures: &["reward", "forbidden_choices"],
    fixed_policies: &[],
    candidates: &[],
    method_defaults: Table::new,
    keys: Uplink::docs,
    build: &|table| Ok(Arc::new(Uplink::read(table)?)),
};

impl Scenario for Uplink {
    fn keys(&self) -> Table {
        self.table()
    }

    fn env_spec(&self, _: Stance) -> EnvSpec {
        let one_head = |distribution| vec![Head { distribution, used_when: None }];
        let antenna = AgentGroup {
            name: "antenna".to_string(),
            agents: 1,
            observation: 2,
            heads: one_head(Distribution::Gaussian { size: 2 }),
            is_masked: false,
        };
        let radio = AgentGroup {
            name: "radio".to_string(),
            agents: self.radios,
            observation: CHANNELS,
            heads: one_head(Distribution::Categorical { choices: CHANNELS }),
            is_masked: true,
        };
        EnvSpec { groups: vec![antenna, radio], state: 2 + CHANNELS, slots: 10 }
    }

    fn environment(&self, _: u64, _: Stance) -> Box<dyn Environment> {
        let mut rng = Rng::new(&[]);
        let world = World::draw(&mut rng);
        Box::new(Link {
            radios: self.radios,
            rng,
            world,
            episode_return: 0.0,
            forbidden_choices: 0.0,
        })
    }
}

/// What each slot draws anew.
struct World {
    target: [f32; 2],
    gains: [f32; CHANNELS],
    busy_channel: usize,
}

impl World {
    fn draw(rng: &mut Rng) -> Self {
        Self {
            target: std::array::from_fn(|_| rng.between([-1.0, 1.0]) as f32),
            gains: std::array::from_fn(|_| rng.between([-1.0, 1.0]) as f32),
            busy_channel: rng.below(CHANNELS),
        }
    }
}

struct Link {
    radios: usize,
    rng: Rng,
    world: World,
    episode_return: f64,
    forbidden_choices: f64,
}

impl Environment for Link {
    fn reset(&mut self, episode_seed: u64) -> usize {
        self.rng = Rng::new(&[episode_seed]);
        self.world = World::draw(&mut self.rng);
        self.episode_return = 0.0;
        self.forbidden_choices = 0.0;
        1 + self.radios
    }

    fn observe(&self, view: View<'_>) {
        let World { target, gains, .. } = &self.world;
        let (antenna, radios) = view.observations.split_at_mut(OBSERVATION_WIDTH);
        antenna[..2].copy_from_slice(target);
        radios.chunks_exact_mut(OBSERVATION_WIDTH).for_each(|row| row.copy_from_slice(gains));
        view.state.iter_mut().zip(target.iter().chain(gains)).for_each(|(to, from)| *to = *from);
        view.active.fill(true);
    }

    /// The antenna has a row too, which is skipped.
    fn action_masks(&self, masks: &mut [bool]) {
        for row in masks.chunks_exact_mut(CHANNELS).skip(1) {
            row[self.world.busy_channel] = false;
        }
    }

    fn step(
        &mut self,
        actions: &[f32],
        rewards: &mut [f32],
        _: Option<&mut TraceRecord>,
    ) -> Option<Ending> {
        let error = |axis: usize| actions[axis].clamp(-1.0, 1.0) - self.world.target[axis];
        rewards[0] = -(error(0) * error(0) + error(1) * error(1));
        for (reward, action) in rewards.iter_mut().zip(actions.chunks_exact(ACTION_WIDTH)).skip(1) {
            let channel = action[0] as usize;
            self.forbidden_choices += f64::from(channel == self.world.busy_channel);
            *reward = self.world.gains[channel];
        }
        self.episode_return += f64::from(rewards.iter().sum::<f32>()) / rewards.len() as f64;
        self.world = World::draw(&mut self.rng);
        None
    }

    fn figures(&self) -> Vec<f64> {
        vec![self.episode_return, self.forbidden_choices]
    }
}
