//! What an episode must pass before it is trained on, whoever played it.

use brink_common::{
    Distribution, EnvSpec, Episode, Guidance, Life, Purpose, TaskLatencies, Trajectory,
};

use crate::Job;

impl Job {
    /// Checks that the episode fits the job and holds only finite numbers. After this, indexing
    /// by the documented shapes cannot fail.
    pub fn check_episode(&self, episode: &Episode, purpose: Purpose) -> Result<(), String> {
        let checked = || {
            check_length("metrics", episode.metrics.len(), self.metric_count(purpose))?;
            episode.task_latencies.iter().try_for_each(|it| check_latencies(it, &self.env_spec))?;
            match (&episode.trajectory, purpose == Purpose::Training) {
                (Some(trajectory), true) => check_trajectory(trajectory, self)?,
                (None, false) => {}
                (None, true) => return Err("the trajectory is missing".to_string()),
                (Some(_), false) => return Err("a trajectory was not asked for".to_string()),
            }
            match episode.metrics.iter().position(|metric| !metric.is_finite()) {
                Some(index) => {
                    Err(format!("`{}` is not finite", self.metric_names(purpose)[index]))
                }
                None => Ok(()),
            }
        };
        checked().map_err(|reason| format!("episode {}: {reason}", episode.index))
    }
}

fn check_trajectory(trajectory: &Trajectory, job: &Job) -> Result<(), String> {
    let Trajectory { agents, slots, .. } = *trajectory;
    let env_spec = &job.env_spec;
    if !(1..=env_spec.agents()).contains(&agents) || !(1..=env_spec.slots).contains(&slots) {
        return Err(format!("{agents} agents over {slots} slots do not fit the scenario"));
    }
    let views = (slots + 1) * agents;
    check_length("active", trajectory.active.len(), views)?;
    check_length("action masks", trajectory.action_masks.len(), views * env_spec.mask())?;
    check_length("guidance", trajectory.guidance.len(), slots)?;
    let guided = trajectory.guidance.iter().filter(|&&slot| slot != Guidance::NotAsked).count();
    let constraints = job.constraints().len();
    if !trajectory.violations.is_empty() {
        check_length("violations", trajectory.violations.len(), constraints)?;
    }
    if !trajectory.violations.iter().all(|&violation| (violation as f32).is_finite()) {
        return Err("a constrained metric or its limit is not finite".to_string());
    }
    for (name, values, length) in [
        ("constrained metrics", &trajectory.running_metrics, slots * constraints),
        ("observations", &trajectory.observations, views * env_spec.observation()),
        ("states", &trajectory.states, (slots + 1) * job.state_width()),
        ("actions", &trajectory.actions, slots * agents * env_spec.action()),
        ("log-probabilities", &trajectory.log_probs, slots * agents),
        ("rewards", &trajectory.rewards, slots * agents),
        ("teacher's actions", &trajectory.teacher_actions, guided * agents * env_spec.action()),
    ] {
        check_length(name, values.len(), length)?;
        if !brink_nn::all_finite(values) {
            return Err(format!("its {name} are not all finite"));
        }
    }
    let candidates = job.kind.candidates.len();
    let is_unknown =
        |slot: &Guidance| matches!(*slot, Guidance::Chose(it) if usize::from(it) >= candidates);
    if trajectory.guidance.iter().any(is_unknown) {
        return Err("the master chose a candidate that does not exist".to_string());
    }
    check_lives(trajectory)?;
    for actions in [&trajectory.actions, &trajectory.teacher_actions] {
        check_choices(actions, agents, env_spec).map_err(|bad| bad.reason)?;
    }
    Ok(())
}

fn check_latencies(latencies: &TaskLatencies, env_spec: &EnvSpec) -> Result<(), String> {
    let TaskLatencies { slot_s, finished, unfinished } = latencies;
    check_length("unfinished tasks", unfinished.len(), finished.len())?;
    // The counts of a million episodes must add up without overflow.
    let counts = finished.iter().chain(unfinished).map(|&count| count as f64);
    match slot_s.is_finite() && finished.len() <= env_spec.slots + 1 && counts.sum::<f64>() < 1e12 {
        true => Ok(()),
        false => Err("the tasks' latencies do not fit the scenario".to_string()),
    }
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

/// An action that an environment cannot take.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BadAction {
    pub row: usize,
    pub reason: String,
}

/// Checks `[joint actions, agents, action]`.
pub fn check_actions(actions: &[f32], agents: usize, env_spec: &EnvSpec) -> Result<(), BadAction> {
    if !brink_nn::all_finite(actions) {
        let index = actions.iter().position(|number| !number.is_finite()).unwrap_or(0);
        let reason = format!("{} is not a finite number", actions[index]);
        return Err(BadAction { row: index / env_spec.action(), reason });
    }
    check_choices(actions, agents, env_spec)
}

fn check_choices(actions: &[f32], agents: usize, env_spec: &EnvSpec) -> Result<(), BadAction> {
    let stride = env_spec.action();
    for (index, group) in env_spec.groups.iter().enumerate() {
        let members = env_spec.members(index);
        let mut column = 0;
        for head in &group.heads {
            if let Distribution::Categorical { choices } = head.distribution {
                let values = actions.iter().copied().skip(column).step_by(stride).enumerate();
                let is_bad = |x: f32| x as u32 as usize >= choices || x as u32 as f32 != x;
                let mut bad = values.filter(|&(_, value)| is_bad(value));
                if let Some((row, value)) = bad.find(|(row, _)| members.contains(&(row % agents))) {
                    let reason = format!("{value} is not one of a head's {choices} choices");
                    return Err(BadAction { row, reason });
                }
            }
            column += head.distribution.action_width();
        }
    }
    Ok(())
}
