//! A played episode, as it goes from an actor to a learner.

use brink_sim::{Distribution, Life, Shapes};

use crate::{Job, Purpose};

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
/// A head's mask follows from the action, by [`brink_sim::Head::is_used`].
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

    /// Checks that the episode fits the job and holds only finite numbers. After this, indexing
    /// by the documented shapes cannot fail.
    pub fn check(&self, job: &Job, purpose: Purpose) -> Result<(), String> {
        let checked = || {
            check_length("figures", self.figures.len(), job.kind.figures.len())?;
            match (&self.trajectory, purpose == Purpose::Training) {
                (Some(trajectory), true) => trajectory.check(job)?,
                (None, false) => {}
                (None, true) => return Err("the trajectory is missing".to_string()),
                (Some(_), false) => return Err("a trajectory was not asked for".to_string()),
            }
            match self.figures.iter().position(|figure| !figure.is_finite()) {
                Some(index) => Err(format!("`{}` is not finite", job.kind.figures[index])),
                None => Ok(()),
            }
        };
        checked().map_err(|reason| format!("episode {}: {reason}", self.index))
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

    fn check(&self, job: &Job) -> Result<(), String> {
        let (Self { agents, slots, .. }, shapes) = (self, &job.shapes);
        if !(1..=shapes.agents).contains(agents) || !(1..=shapes.slots).contains(slots) {
            return Err(format!("{agents} agents over {slots} slots do not fit the scenario"));
        }
        check_length("active", self.active.len(), (slots + 1) * agents)?;
        check_length("guidance", self.guidance.len(), *slots)?;
        let guided = self.guidance.iter().filter(|&&slot| slot != Guidance::NotAsked).count();
        for (name, values, length) in [
            ("observations", &self.observations, (slots + 1) * agents * shapes.observation),
            ("states", &self.states, (slots + 1) * job.state_width()),
            ("actions", &self.actions, slots * agents * shapes.action()),
            ("log-probabilities", &self.log_probabilities, slots * agents),
            ("rewards", &self.rewards, slots * agents),
            ("teacher's actions", &self.teacher_actions, guided * agents * shapes.action()),
        ] {
            check_length(name, values.len(), length)?;
            if !brink_nn::all_finite(values) {
                return Err(format!("its {name} are not all finite"));
            }
        }
        let is_unknown = |slot: &Guidance| matches!(*slot, Guidance::Chose(index) if usize::from(index) >= job.kind.candidates.len());
        if self.guidance.iter().any(is_unknown) {
            return Err("the master chose a candidate that does not exist".to_string());
        }
        self.check_lives()?;
        let choices = [&self.actions, &self.teacher_actions].map(|all| check_choices(all, shapes));
        choices.into_iter().try_for_each(|checked| checked.map_err(|(_, reason)| reason))
    }

    fn check_lives(&self) -> Result<(), String> {
        if !self.lives.is_empty() {
            check_length("lives", self.lives.len(), self.agents)?;
        }
        for (agent, Life { slots, .. }) in self.lives.iter().enumerate() {
            let acts_outside =
                |slot| !slots.contains(&slot) && self.active[slot * self.agents + agent];
            if slots.end > self.slots || (0..self.slots).any(acts_outside) {
                return Err(format!("the life of agent {agent}, slots {slots:?}, does not fit it"));
            }
        }
        Ok(())
    }
}

fn check_length(name: &str, found: usize, wanted: usize) -> Result<(), String> {
    match found == wanted {
        true => Ok(()),
        false => Err(format!("{name}: {found} numbers where {wanted} are expected")),
    }
}

/// The first row of `[rows, action]` that an environment cannot take, and why.
pub fn check_actions(actions: &[f32], shapes: &Shapes) -> Result<(), (usize, String)> {
    if !brink_nn::all_finite(actions) {
        let at = actions.iter().position(|number| !number.is_finite()).unwrap_or(0);
        return Err((at / shapes.action(), format!("{} is not a finite number", actions[at])));
    }
    check_choices(actions, shapes)
}

fn check_choices(actions: &[f32], shapes: &Shapes) -> Result<(), (usize, String)> {
    let mut column = 0;
    for head in &shapes.heads {
        if let Distribution::Categorical { choices } = head.distribution {
            let mut values = actions.iter().copied().skip(column).step_by(shapes.action()).zip(0..);
            let is_bad = |x: f32| x as u32 as usize >= choices || x as u32 as f32 != x;
            if let Some((bad, row)) = values.find(|&(x, _)| is_bad(x)) {
                return Err((row, format!("{bad} is not one of a head's {choices} choices")));
            }
        }
        column += head.distribution.action_width();
    }
    Ok(())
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
