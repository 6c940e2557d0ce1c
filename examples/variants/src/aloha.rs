//! A new environment: stations share a channel, which carries a packet if just one of them sends.
//! Each sees only its own gain, and a packet is worth its sender's gain.

use std::sync::Arc;

use brink::sim::keys::{Keys, Table, within};
use brink::sim::random::Rng;
use brink::sim::{Distribution, Ending, Environment, Head, Scenario, ScenarioKind};
use brink::sim::{Shapes, Stance, TraceRecord, View, keys};

keys! {
    struct Aloha {
        /// Stations that share the channel.
        stations: usize = 4, within(1, 1000);
        /// Slots in an episode.
        slots: usize = 20, within(1, 10_000);
    }
}

pub static KIND: ScenarioKind = ScenarioKind {
    name: "aloha",
    figures: &["reward", "collisions"],
    main_figures: &["reward", "collisions"],
    fixed_policies: &["one-in-n"],
    candidates: &[],
    method_defaults: Table::new,
    keys: Aloha::docs,
    build: &|table| Ok(Arc::new(Aloha::read(table)?)),
};

impl Scenario for Aloha {
    fn keys(&self) -> Table {
        self.table()
    }

    fn shapes(&self, _: Stance) -> Shapes {
        let send = Head { distribution: Distribution::Categorical { choices: 2 }, used_when: None };
        let Self { stations, slots } = *self;
        Shapes { agents: stations, slots, observation: 1, state: stations, heads: vec![send] }
    }

    /// Independent stations get the team's reward too.
    fn environment(&self, _: u64, _: Stance) -> Box<dyn Environment> {
        let gains = vec![0.0; self.stations];
        Box::new(Channel { gains, rng: Rng::new(&[]), episode_return: 0.0, collisions: 0.0 })
    }
}

struct Channel {
    gains: Vec<f32>,
    rng: Rng,
    episode_return: f64,
    collisions: f64,
}

impl Channel {
    fn draw_gains(&mut self) {
        self.gains.fill_with(|| self.rng.unit() as f32);
    }
}

impl Environment for Channel {
    /// Every draw comes from this seed, which is what makes a result repeatable.
    fn reset(&mut self, episode_seed: u64) -> usize {
        self.rng = Rng::new(&[episode_seed]);
        self.episode_return = 0.0;
        self.collisions = 0.0;
        self.draw_gains();
        self.gains.len()
    }

    fn observe(&self, view: View<'_>) {
        for features in [view.observations, view.state] {
            features
                .iter_mut()
                .zip(&self.gains)
                .for_each(|(feature, gain)| *feature = 4.0 * gain - 2.0);
        }
        view.active.fill(true);
    }

    /// Never ends an episode itself: Brink cuts it off after `slots`.
    fn step(
        &mut self,
        actions: &[f32],
        rewards: &mut [f32],
        _: Option<&mut TraceRecord>,
    ) -> Option<Ending> {
        let senders: f32 = actions.iter().sum();
        let sent: f32 = actions.iter().zip(&self.gains).map(|(send, gain)| send * gain).sum();
        rewards.fill(if senders == 1.0 { sent } else { 0.0 });
        self.episode_return += f64::from(rewards[0]);
        self.collisions += f64::from(senders > 1.0);
        self.draw_gains();
        None
    }

    fn figures(&self) -> Vec<f64> {
        vec![self.episode_return, self.collisions]
    }

    fn act(&mut self, _: usize, rng: &mut Rng, actions: &mut [f32]) {
        actions.fill_with(|| f32::from(rng.below(self.gains.len()) == 0));
    }
}
