//! The two traits through which the rest of Brink sees a scenario.

use std::any::Any;

use crate::batch::{BatchEnvironment, Batching};
use crate::env_spec::EnvSpec;
use crate::keys::{InertKey, Table};
use crate::latency::TaskLatencies;
use crate::legend::Legend;
use crate::lockstep::Lockstep;
use crate::picture::{Breakdown, Picture};
use crate::random::Rng;
use crate::shapes::Shapes;

/// One line of a trace, less its `episode` and `slot`.
pub type TraceRecord = serde_json::Map<String, serde_json::Value>;

crate::choices! {
    /// How agents relate to each other. It may change what they observe and how they are rewarded,
    /// never the world or an episode's metrics.
    #[derive(serde::Serialize, serde::Deserialize)]
    #[serde(rename_all = "kebab-case")]
    pub enum Stance {
        /// Every agent gets the team's reward.
        Cooperative = "cooperative",
        /// Each agent gets its own reward.
        Independent = "independent",
    }
}

/// The stance under which agents observe, and the one under which they are rewarded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stances {
    pub observation: Stance,
    pub reward: Stance,
}

impl From<Stance> for Stances {
    fn from(stance: Stance) -> Self {
        Self { observation: stance, reward: stance }
    }
}

/// The part of a recorded trace that an episode is cut from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Split {
    #[default]
    Training,
    HeldOut,
}

/// A validated configuration of one kind of network.
pub trait Scenario: Send + Sync {
    /// Returns every key but `kind`, with defaults filled in. Keys that are derived from others are
    /// left out, so that they are derived again when a stored run's keys are changed.
    fn keys(&self) -> Table;

    /// The keys whose default was overridden by another key. A user who asked for that default is
    /// refused.
    fn overruled(&self) -> &[&'static str] {
        &[]
    }

    /// The keys that the other keys leave without effect. A user who sets one is told so.
    /// `stance` is the reward's.
    fn inert_keys(&self, _stance: Stance) -> Vec<InertKey> {
        Vec::new()
    }

    /// The keys that change nothing but the global state, and so have no effect on a method whose
    /// critics do not see it.
    fn state_keys(&self) -> &[&'static str] {
        &[]
    }

    /// The keys that change how agents observe, act, earn or are served, and not what an episode
    /// draws. Runs that differ only in these meet the same episodes, so they can be compared in
    /// pairs.
    fn design_keys(&self) -> Vec<&'static str> {
        Vec::new()
    }

    /// Says why a fixed policy, an index into [`crate::ScenarioKind::fixed_policies`], cannot play
    /// with these keys. The text reads on from the policy's name.
    fn refusal_of(&self, _policy: usize) -> Option<String> {
        None
    }

    /// The metric whose lowest value marks the best policy. Without one, the highest reward does.
    fn minimised_figure(&self) -> Option<&'static str> {
        None
    }

    /// Describes agents that are all alike and have no action masks. A scenario implements either
    /// this or [`Self::env_spec`], which is the one that Brink calls.
    fn shapes(&self, _stance: Stance) -> Shapes {
        panic!("a scenario must implement `shapes` or `env_spec`")
    }

    /// Describes the groups of agents, as they observe under `stance`.
    fn env_spec(&self, stance: Stance) -> EnvSpec {
        self.shapes(stance).into()
    }

    /// `run_seed` fixes whatever all of a run's episodes share, such as a layout.
    fn environment(&self, run_seed: u64, stance: Stance) -> Box<dyn Environment>;

    /// Makes an environment whose observations and rewards may follow different stances. By
    /// default that takes two environments, so a scenario that needs only one should override it.
    fn mixed_environment(&self, run_seed: u64, stances: Stances) -> Box<dyn Environment> {
        let rewarded = self.environment(run_seed, stances.reward);
        if stances.observation == stances.reward {
            return rewarded;
        }
        Box::new(Lockstep { observed: self.environment(run_seed, stances.observation), rewarded })
    }

    /// Says how its episodes are played together, if they are. Rollouts then ask for
    /// [`Self::batch_environment`] alone.
    fn batching(&self) -> Option<Batching> {
        None
    }

    fn batch_environment(&self, _run_seed: u64, _episodes: usize) -> Box<dyn BatchEnvironment> {
        panic!("a scenario with a `batching` must implement `batch_environment`")
    }

    /// Says what the numbers of the first group's observation and action mean.
    fn legend(&self, stance: Stance) -> Legend {
        Legend::plain(&self.env_spec(stance).groups[0])
    }

    /// Returns a legend for each group. By default the later groups' numbers stand for themselves.
    fn legends(&self, stance: Stance) -> Vec<Legend> {
        let groups = self.env_spec(stance).groups;
        [self.legend(stance)].into_iter().chain(groups[1..].iter().map(Legend::plain)).collect()
    }

    /// Returns the names of each group's agents, if they have any but their numbers.
    fn agent_names(&self) -> Vec<Vec<String>> {
        Vec::new()
    }

    /// The metrics that replace [`crate::ScenarioKind::main_figures`], where the keys call for
    /// others.
    fn main_figures(&self) -> Option<Vec<&'static str>> {
        None
    }

    /// Two metrics that a sweep may trade against each other. A report plots the trade-off if both
    /// are among the main metrics.
    fn trade(&self) -> Option<[&'static str; 2]> {
        None
    }

    /// What the user should know before it is played, such as how a trace is cut: a line each.
    fn notes(&self) -> &[String] {
        &[]
    }

    /// The metrics that a report stacks by part.
    fn breakdowns(&self) -> &'static [Breakdown] {
        &[]
    }
}

/// The buffers into which an environment writes the observations at a slot's start. Every element
/// but the padding of a narrower group is overwritten.
pub struct View<'a> {
    /// The agents' observations, as `[agents, observation]`.
    pub observations: &'a mut [f32],
    /// The global state, as `[state]`. It is empty when no central critic needs it.
    pub state: &'a mut [f32],
    /// Whether each agent has a decision to make. The actions of the others are ignored.
    pub active: &'a mut [bool],
}

/// Why an episode ended, in Gymnasium's terms.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// Nothing follows, so the final state is worth nothing.
    Terminated,
    /// A time limit was reached, so the final state's value is bootstrapped.
    Truncated,
}

/// The part of an episode that one agent is in. Outside it the agent is idle, and what it earns
/// counts only for the team.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Life {
    /// The view at the range's end holds the agent's final observation.
    pub slots: std::ops::Range<usize>,
    /// This is false if the agent was truncated, in which case its own value is bootstrapped.
    pub terminated: bool,
}

/// A simulator that plays one episode at a time. Actions are `[agents, action]`, row-major.
///
/// An episode depends on the run's seed, its own seed and the actions alone, never on earlier
/// episodes, and the world's random draws never depend on the actions.
pub trait Environment: Any + Send {
    /// Selects the part of a recorded trace that later episodes are cut from.
    fn set_split(&mut self, _split: Split) {}

    /// Begins slot 0 of a new episode and returns its number of agents.
    fn reset(&mut self, episode_seed: u64) -> usize;

    /// Writes the current observations. After the last step it gives the final ones.
    fn observe(&self, view: View<'_>);

    /// Forbids choices in the current slot, by clearing their flags in `masks`. That is
    /// `[agents, mask]` (see [`crate::AgentGroup::mask`]) and starts with every flag set. It is
    /// called only if a group is masked. A head that is left with no choice keeps them all.
    fn action_masks(&self, _masks: &mut [bool]) {}

    /// Plays the slot, writes a reward for every agent and begins the next slot.
    fn step(
        &mut self,
        actions: &[f32],
        rewards: &mut [f32],
        trace: Option<&mut TraceRecord>,
    ) -> Option<Ending>;

    /// The episode's metrics so far, in the order of [`crate::ScenarioKind::figures`].
    fn figures(&self) -> Vec<f64>;

    /// Returns the metrics of these indices so far, so that a constraint can charge each slot for
    /// what it adds. A ratio is best given as its numerator, and one that is not known yet as NaN.
    /// The values are scaled to end at the episode's metric.
    fn running_figures(&self, metrics: &[usize]) -> Vec<f64> {
        let values = self.figures();
        metrics.iter().map(|&metric| values[metric]).collect()
    }

    /// The latencies of the episode's tasks so far, whose distribution a report plots.
    fn task_latencies(&self) -> Option<TaskLatencies> {
        None
    }

    /// Each agent's part in the episode so far, or none if all take part throughout.
    fn lives(&self) -> Vec<Life> {
        Vec::new()
    }

    /// Writes the action of a fixed policy, an index into [`crate::ScenarioKind::fixed_policies`].
    fn act(&mut self, _policy: usize, _rng: &mut Rng, _actions: &mut [f32]) {
        panic!("a scenario that lists a fixed policy must implement `act`")
    }

    /// Runs the master refiner. If one of `candidates` (ascending indices into
    /// [`crate::ScenarioKind::candidates`]) is strictly better for the team in this slot than
    /// `actions`, overwrites `actions` with the best and returns it.
    fn refine(&mut self, _candidates: &[usize], _actions: &mut [f32]) -> Option<usize> {
        None
    }

    /// Describes the episode just played, for `brink simulate --picture`. `trace` is of its first
    /// slots.
    fn picture(&self, _trace: &[TraceRecord]) -> Option<Picture> {
        None
    }

    /// Draws the episode just played as SVG text, in place of a [`Self::picture`].
    fn render(&self) -> Option<String> {
        None
    }
}
