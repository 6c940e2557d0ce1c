//! A played episode, as it goes from an actor to a learner.

use crate::{Life, Split, TaskLatencies};

/// What an episode is played for. Each purpose has episodes of its own, which these numbers seed,
/// so none may ever change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Purpose {
    /// Actions are sampled, the master may guide them, and the trajectory is kept.
    Training = 0,
    /// This is the periodic evaluation during training. It plays the likeliest action and keeps
    /// only the metrics.
    Validation = 1,
    /// This is the final evaluation, which is played in the same way.
    Evaluation = 2,
}

impl Purpose {
    pub fn split(self) -> Split {
        if self == Self::Training { Split::Training } else { Split::HeldOut }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Episode {
    pub index: u64,
    /// The metrics are in the order of the scenario's names for them. Outside training, the limits
    /// of the method's constraints follow.
    pub metrics: Vec<f64>,
    /// Only training episodes have one.
    pub trajectory: Option<Trajectory>,
    /// Only the final evaluation has them, in a scenario that follows its tasks.
    pub task_latencies: Option<TaskLatencies>,
}

/// The master's part in one slot.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Guidance {
    NotAsked,
    KeptPolicy,
    /// It chose the scenario's candidate of this index.
    Chose(u8),
}

/// What happened in an episode, as row-major arrays whose widths [`crate::EnvSpec`] gives. Those
/// with `slots + 1` rows end with the view after the last step.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Trajectory {
    pub agents: usize,
    pub slots: usize,
    /// This is false if a time limit cut the episode short.
    pub terminated: bool,
    /// `[agents]`, or empty if all take part throughout: see [`Self::life`].
    pub lives: Vec<Life>,
    /// `[slots + 1, agents, observation]`
    pub observations: Vec<f32>,
    /// `[slots + 1, state]`, or empty if no critic sees the state.
    pub states: Vec<f32>,
    /// `[slots + 1, agents]`
    pub active: Vec<bool>,
    /// `[slots + 1, agents, mask]`, true for the allowed choices. It is empty without masks.
    pub action_masks: Vec<bool>,
    /// `[slots, agents, action]`, as executed.
    pub actions: Vec<f32>,
    /// `[slots, agents]`, of the executed action under the policy that played. Off-policy it is 0.
    pub log_probs: Vec<f32>,
    /// `[slots, agents]`
    pub rewards: Vec<f32>,
    /// `[slots]`
    pub guidance: Vec<Guidance>,
    /// `[slots in which the master was asked, agents, action]`
    pub teacher_actions: Vec<f32>,
    /// `[slots, constraints]`: each constrained metric after each slot.
    pub running_metrics: Vec<f32>,
    /// `[constraints]`: how far beyond each limit the policy goes in this episode's world when it does
    /// not explore. It is empty in most episodes.
    pub violations: Vec<f64>,
}

impl Episode {
    pub fn trajectory_slots(&self) -> u64 {
        self.trajectory.as_ref().map_or(0, |trajectory| trajectory.slots as u64)
    }
}

impl Trajectory {
    pub fn life(&self, agent: usize) -> Life {
        self.lives.get(agent).cloned().unwrap_or_else(|| self.team_life())
    }

    /// Returns the mean of all agents' rewards in a slot.
    pub fn team_reward(&self, slot: usize) -> f64 {
        let rewards = &self.rewards[slot * self.agents..][..self.agents];
        rewards.iter().copied().map(f64::from).sum::<f64>() / self.agents as f64
    }

    pub fn team_life(&self) -> Life {
        Life { slots: 0..self.slots, terminated: self.terminated }
    }
}

/// Returns the mean of each column, summed in the order of the rows.
pub fn mean_rows<'a>(rows: impl IntoIterator<Item = &'a [f64]>) -> Vec<f64> {
    let mut totals = Vec::new();
    let mut count = 0.0;
    for row in rows {
        totals.resize(row.len(), 0.0);
        totals.iter_mut().zip(row).for_each(|(total, value)| *total += value);
        count += 1.0;
    }
    totals.into_iter().map(|total| total / count).collect()
}
