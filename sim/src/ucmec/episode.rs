//! The network as an [`Environment`].

use super::delay::DelayCalculator;
use super::metrics::{EpisodeTotals, agent_reward, team_reward};
use super::observation::PreviousStep;
use super::policies::FixedPolicy;
use super::trace;
use super::world::World;
use crate::data::Split;
use crate::master::Master;
use crate::picture::Picture;
use crate::random::Rng;
use crate::{Base, Ending, Environment, Outcome, ScenarioKind, Stance, TraceRecord, View};

/// The user-centric network's environment.
#[derive(Debug)]
pub struct Episode {
    pub world: World,
    reward_stance: Stance,
    previous_step: PreviousStep,
    totals: EpisodeTotals,
    // The rest are scratch buffers, kept so that a slot allocates nothing.
    pub(super) calculator: DelayCalculator,
    /// The uplink rates for each power level of the user that the search is moving, as
    /// `[level, user]`.
    pub(super) trial_rates: Vec<f64>,
    pub(super) proposal: Vec<f32>,
}

impl Episode {
    pub(super) fn new(world: World, reward_stance: Stance) -> Self {
        Self {
            reward_stance,
            previous_step: PreviousStep::new(&world.keys),
            totals: EpisodeTotals::default(),
            calculator: DelayCalculator::new(&world.keys),
            trial_rates: Vec::new(),
            proposal: Vec::new(),
            world,
        }
    }
}

impl Environment for Episode {
    fn set_split(&mut self, split: Split) {
        self.world.playback.split = split;
    }

    fn reset(&mut self, episode_seed: u64) -> usize {
        self.world.reset(episode_seed);
        self.previous_step.clear();
        self.totals = EpisodeTotals::default();
        self.world.keys.users
    }

    fn observe(&self, view: View<'_>) {
        self.previous_step.observe(&self.world, view);
    }

    fn action_masks(&self, masks: &mut [bool]) {
        let keys = &*self.world.keys;
        let width = 1 + keys.cpus() + keys.power_levels.len();
        self.world.outages.write_action_masks(masks, width);
    }

    fn step(
        &mut self,
        actions: &[f32],
        rewards: &mut [f32],
        trace: Option<&mut TraceRecord>,
    ) -> Option<Ending> {
        let keys = &*self.world.keys;
        let total_delay_s = self.calculator.total_delay(&self.world, actions);
        match self.reward_stance {
            Stance::Cooperative => rewards.fill(team_reward(keys, total_delay_s) as f32),
            Stance::Independent => {
                for (reward, delay) in rewards.iter_mut().zip(&self.calculator.delays) {
                    *reward = agent_reward(keys, delay.capped_s(keys.delay_cap_s())) as f32;
                }
            }
        }
        if let Some(record) = trace {
            trace::write(&self.world, &self.calculator, record);
        }
        self.totals.add(keys, &self.calculator, total_delay_s);
        self.previous_step.record(&self.world, &self.calculator, total_delay_s);
        self.world.next_slot();
        (self.world.slot >= self.world.keys.slots).then_some(Ending::Truncated)
    }

    fn figures(&self) -> Vec<f64> {
        self.totals.metrics().into()
    }

    fn act(&mut self, policy: usize, rng: &mut Rng, actions: &mut [f32]) {
        self.play(FixedPolicy::ALL[policy], rng, actions);
    }

    fn refine(&mut self, candidates: &[usize], actions: &mut [f32]) -> Option<usize> {
        self.keep_best(candidates, actions)
    }

    fn picture(&self, trace: &[TraceRecord]) -> Option<Picture> {
        Some(super::picture::draw(&self.world, trace))
    }
}

impl Base for Episode {
    const KIND: &'static ScenarioKind = &super::KIND;

    fn foresee(&mut self, actions: &[f32], outcomes: &mut Vec<Outcome>) {
        self.calculator.total_delay(&self.world, actions);
        let DelayCalculator { choices, delays, powers_w, .. } = &self.calculator;
        let tasks =
            delays.iter().enumerate().filter(|&(user, _)| !self.world.tasks[user].is_none());
        outcomes.extend(tasks.map(|(agent, delay)| Outcome {
            agent,
            server: choices[agent].checked_sub(1),
            delay_s: delay.capped_s(self.world.keys.delay_cap_s()),
            energy_j: powers_w[agent] * delay.uplink_s,
        }));
    }
}
