//! A played episode, as it goes from an actor to a learner.

use crate::{Life, Split};

/// Each purpose has episodes of its own. The numbers seed them: never change one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Purpose {
    /// Sampled actions, the master's guidance, and a trajectory.
    Training = 0,
    /// The periodic evaluation during training: the likeliest action, figures only.
    Validation = 1,
    /// The final evaluation, played in the same way.
    Evaluation = 2,
}

impl Purpose {
    pub fn split(self) -> Split {
        if self == Self::Training { Split::Training } else { Split::HeldOut }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Episode {
    pub index: u64,
    /// In the order of the scenario's figure names.
    pub figures: Vec<f64>,
    /// Training episodes only.
    pub trajectory: Option<Trajectory>,
}

/// The master's part in one slot.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Guidance {
    NotAsked,
    KeptPolicy,
    /// An index into the scenario's candidates.
    Chose(u8),
}

/// Row-major arrays. Those with `slots + 1` rows end with the view after the last step.
/// A head's mask follows from the action, by [`crate::Head::is_used`].
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Trajectory {
    pub agents: usize,
    pub slots: usize,
    /// False if a time limit cut the episode short.
    pub terminated: bool,
    /// `[agents]`, or empty if all take part throughout: see [`Self::life`].
    pub lives: Vec<Life>,
    /// `[slots + 1, agents, observation]`
    pub observations: Vec<f32>,
    /// `[slots + 1, state]`, or empty if the method has no central critic.
    pub states: Vec<f32>,
    /// `[slots + 1, agents]`
    pub active: Vec<bool>,
    /// `[slots, agents, action]`, as executed.
    pub actions: Vec<f32>,
    /// `[slots, agents]`: of the executed action, under the policy that played; 0 off-policy.
    pub log_probabilities: Vec<f32>,
    /// `[slots, agents]`
    pub rewards: Vec<f32>,
    /// `[slots]`
    pub guidance: Vec<Guidance>,
    /// `[slots in which the master was asked, agents, action]`
    pub teacher_actions: Vec<f32>,
}

impl Episode {
    pub fn trajectory_slots(&self) -> u64 {
        self.trajectory.as_ref().map_or(0, |trajectory| trajectory.slots as u64)
    }
}

impl Trajectory {
    pub fn life(&self, agent: usize) -> Life {
        self.lives.get(agent).cloned().unwrap_or_else(|| self.whole())
    }

    /// The team's life.
    pub fn whole(&self) -> Life {
        Life { slots: 0..self.slots, terminated: self.terminated }
    }
}

/// The mean of each column, summed in the order of the rows.
pub fn mean_rows<'a>(rows: impl IntoIterator<Item = &'a [f64]>) -> Vec<f64> {
    let (mut totals, mut count) = (Vec::new(), 0.0);
    for row in rows {
        totals.resize(row.len(), 0.0);
        totals.iter_mut().zip(row).for_each(|(total, value)| *total += value);
        count += 1.0;
    }
    totals.into_iter().map(|total| total / count).collect()
}
