//! What an episode must pass before it is trained on, whoever played it.

use brink_common::{Distribution, Episode, Guidance, Life, Purpose, Shapes, Trajectory};

use crate::Job;

impl Job {
    /// Checks that the episode fits the job and holds only finite numbers. After this, indexing
    /// by the documented shapes cannot fail.
    pub fn check_episode(&self, episode: &Episode, purpose: Purpose) -> Result<(), String> {
        let checked = || {
            check_length("figures", episode.figures.len(), self.kind.figures.len())?;
            match (&episode.trajectory, purpose == Purpose::Training) {
                (Some(trajectory), true) => check_trajectory(trajectory, self)?,
                (None, false) => {}
                (None, true) => return Err("the trajectory is missing".to_string()),
                (Some(_), false) => return Err("a trajectory was not asked for".to_string()),
            }
            match episode.figures.iter().position(|figure| !figure.is_finite()) {
                Some(index) => Err(format!("`{}` is not finite", self.kind.figures[index])),
                None => Ok(()),
            }
        };
        checked().map_err(|reason| format!("episode {}: {reason}", episode.index))
    }
}

fn check_trajectory(trajectory: &Trajectory, job: &Job) -> Result<(), String> {
    let Trajectory { agents, slots, .. } = trajectory;
    let shapes = &job.shapes;
    if !(1..=shapes.agents).contains(agents) || !(1..=shapes.slots).contains(slots) {
        return Err(format!("{agents} agents over {slots} slots do not fit the scenario"));
    }
    check_length("active", trajectory.active.len(), (slots + 1) * agents)?;
    check_length("guidance", trajectory.guidance.len(), *slots)?;
    let guided = trajectory.guidance.iter().filter(|&&slot| slot != Guidance::NotAsked).count();
    for (name, values, length) in [
        ("observations", &trajectory.observations, (slots + 1) * agents * shapes.observation),
        ("states", &trajectory.states, (slots + 1) * job.state_width()),
        ("actions", &trajectory.actions, slots * agents * shapes.action()),
        ("log-probabilities", &trajectory.log_probabilities, slots * agents),
        ("rewards", &trajectory.rewards, slots * agents),
        ("teacher's actions", &trajectory.teacher_actions, guided * agents * shapes.action()),
    ] {
        check_length(name, values.len(), length)?;
        if !brink_nn::all_finite(values) {
            return Err(format!("its {name} are not all finite"));
        }
    }
    let is_unknown = |slot: &Guidance| matches!(*slot, Guidance::Chose(index) if usize::from(index) >= job.kind.candidates.len());
    if trajectory.guidance.iter().any(is_unknown) {
        return Err("the master chose a candidate that does not exist".to_string());
    }
    check_lives(trajectory)?;
    let choices =
        [&trajectory.actions, &trajectory.teacher_actions].map(|all| check_choices(all, shapes));
    choices.into_iter().try_for_each(|checked| checked.map_err(|(_, reason)| reason))
}

fn check_lives(trajectory: &Trajectory) -> Result<(), String> {
    if !trajectory.lives.is_empty() {
        check_length("lives", trajectory.lives.len(), trajectory.agents)?;
    }
    for (agent, Life { slots, .. }) in trajectory.lives.iter().enumerate() {
        let acts_outside =
            |slot| !slots.contains(&slot) && trajectory.active[slot * trajectory.agents + agent];
        if slots.end > trajectory.slots || (0..trajectory.slots).any(acts_outside) {
            return Err(format!("the life of agent {agent}, slots {slots:?}, does not fit it"));
        }
    }
    Ok(())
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
