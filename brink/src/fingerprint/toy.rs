//! The scenario that algorithms are probed in, so that a change of a real one does not count against
//! them. It has what algorithms branch on: both sorts of head, a head that only some actions use, idle
//! agents, an agent that leaves early, both endings, a master, groups and action masks. Never change
//! what it computes.

use std::sync::Arc;

use brink_common::keys::{Keys, Table, any};
use brink_common::random::Rng;
use brink_common::{AgentGroup, EnvSpec, ScenarioKind, Stance, TraceRecord, View, keys};
use brink_common::{Condition, Distribution, Ending, Environment, Head, Life, Scenario};

const SLOTS: usize = 6;
/// The slot at which the first agent leaves.
const DEPARTURE: usize = 3;

keys! {
    struct Toy {
        /// Agents, each of which should echo a signal.
        agents: usize = 3, any;
        /// Whether the second head is categorical, and not Gaussian.
        is_discrete: bool = false, any;
        /// Whether the first agent is a group of its own, and the others have action masks.
        has_groups: bool = false, any;
    }
}

pub static KIND: ScenarioKind = ScenarioKind {
    name: "toy",
    figures: &["reward"],
    main_figures: &["reward"],
    fixed_policies: &[],
    candidates: &["copy", "rest"],
    method_defaults: Table::new,
    keys: Toy::docs,
    build: &|table| Ok(Arc::new(Toy::read(table)?)),
};

impl Scenario for Toy {
    fn keys(&self) -> Table {
        self.table()
    }

    fn env_spec(&self, _: Stance) -> EnvSpec {
        let first =
            Head { distribution: Distribution::Categorical { choices: 3 }, used_when: None };
        let second = Head {
            distribution: match self.is_discrete {
                true => Distribution::Categorical { choices: 2 },
                false => Distribution::Gaussian { size: 1 },
            },
            used_when: Some(Condition { column: 0, is_zero: false }),
        };
        let group = |name: &str, agents, is_masked| {
            let heads = vec![first, second];
            AgentGroup { name: name.to_string(), agents, observation: 1, heads, is_masked }
        };
        let groups = match self.has_groups {
            true => vec![group("first", 1, false), group("others", self.agents - 1, true)],
            false => vec![group(AgentGroup::ONLY_NAME, self.agents, false)],
        };
        EnvSpec { groups, state: self.agents, slots: SLOTS }
    }

    fn environment(&self, _: u64, _: Stance) -> Box<dyn Environment> {
        let signals = vec![0.0; self.agents];
        Box::new(Echo { signals, rng: Rng::new(&[]), slot: 0, terminates: false, total: 0.0 })
    }
}

struct Echo {
    signals: Vec<f32>,
    rng: Rng,
    slot: usize,
    /// Whether the episode ends by itself, a slot before the limit.
    terminates: bool,
    total: f64,
}

impl Echo {
    fn draw_signals(&mut self) {
        self.signals.fill_with(|| self.rng.between([-1.0, 1.0]) as f32);
    }
}

impl Environment for Echo {
    fn reset(&mut self, episode_seed: u64) -> usize {
        self.rng = Rng::new(&[episode_seed]);
        self.slot = 0;
        self.total = 0.0;
        self.terminates = self.rng.unit() < 0.5;
        self.draw_signals();
        self.signals.len()
    }

    fn observe(&self, view: View<'_>) {
        view.observations.copy_from_slice(&self.signals);
        view.state.iter_mut().zip(&self.signals).for_each(|(seen, signal)| *seen = *signal);
        view.active.iter_mut().zip(&self.signals).for_each(|(is, signal)| *is = *signal > -0.6);
        view.active[0] &= self.slot < DEPARTURE;
    }

    fn action_masks(&self, masks: &mut [bool]) {
        let rows = masks.chunks_mut(masks.len() / self.signals.len());
        rows.zip(&self.signals).for_each(|(row, signal)| row[1] = *signal > 0.0);
    }

    fn step(
        &mut self,
        actions: &[f32],
        rewards: &mut [f32],
        _: Option<&mut TraceRecord>,
    ) -> Option<Ending> {
        for ((reward, action), signal) in
            rewards.iter_mut().zip(actions.chunks(2)).zip(&self.signals)
        {
            *reward = 0.1 * action[0] - (action[1] - signal).abs();
            self.total += f64::from(*reward);
        }
        self.slot += 1;
        self.draw_signals();
        (self.terminates && self.slot + 1 == SLOTS).then_some(Ending::Terminated)
    }

    fn figures(&self) -> Vec<f64> {
        vec![self.total]
    }

    fn lives(&self) -> Vec<Life> {
        let mut lives =
            vec![Life { slots: 0..self.slot, terminated: self.terminates }; self.signals.len()];
        lives[0] = Life { slots: 0..DEPARTURE, terminated: !self.terminates };
        lives
    }

    fn act(&mut self, _: usize, _: &mut Rng, _: &mut [f32]) {
        unreachable!("it lists no fixed policy")
    }

    fn refine(&mut self, candidates: &[usize], actions: &mut [f32]) -> Option<usize> {
        let candidate = *candidates.get(self.slot % 3)?;
        for (action, &signal) in actions.chunks_mut(2).zip(&self.signals) {
            action.copy_from_slice(&[1.0 - candidate as f32, f32::from(signal > 0.5)]);
        }
        Some(candidate)
    }
}
