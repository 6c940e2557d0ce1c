//! Episodes as packed arrays.

use brink_common::{Episode, Guidance, Life, TaskLatencies, Trajectory};
use bytes::Bytes;

use crate::wire;

const _: () = assert!(cfg!(target_endian = "little"), "arrays are sent as they lie in memory");

/// Lends an array's memory to [`Bytes`], which saves a copy.
struct Packed(Vec<f32>);

impl AsRef<[u8]> for Packed {
    fn as_ref(&self) -> &[u8] {
        bytemuck::cast_slice(&self.0)
    }
}

fn pack(values: Vec<f32>) -> Bytes {
    Bytes::from_owner(Packed(values))
}

fn unpack(bytes: &[u8]) -> Result<Vec<f32>, String> {
    match bytes.len().is_multiple_of(size_of::<f32>()) {
        true => Ok(bytemuck::pod_collect_to_vec(bytes)),
        false => Err(format!("an array of {} bytes ends in the middle of a number", bytes.len())),
    }
}

fn pack_flags(flags: Vec<bool>) -> Bytes {
    flags.into_iter().map(u8::from).collect::<Vec<_>>().into()
}

/// `what` names one of the flags in a refusal.
fn unpack_flags(bytes: &[u8], what: &str) -> Result<Vec<bool>, String> {
    if bytes.iter().any(|&flag| flag > 1) {
        return Err(format!("{what} is neither 0 nor 1"));
    }
    Ok(bytes.iter().map(|&flag| flag == 1).collect())
}

impl From<Episode> for wire::Episode {
    fn from(Episode { index, metrics, trajectory, task_latencies }: Episode) -> Self {
        let task_latencies =
            task_latencies.map(|TaskLatencies { slot_s, finished, unfinished }| {
                wire::TaskLatencies { slot_s, finished, unfinished }
            });
        Self { index, metrics, trajectory: trajectory.map(Into::into), task_latencies }
    }
}

impl TryFrom<wire::Episode> for Episode {
    type Error = String;

    fn try_from(episode: wire::Episode) -> Result<Self, String> {
        let wire::Episode { index, metrics, trajectory, task_latencies } = episode;
        let trajectory = trajectory.map(TryInto::try_into).transpose()?;
        let task_latencies =
            task_latencies.map(|wire::TaskLatencies { slot_s, finished, unfinished }| {
                TaskLatencies { slot_s, finished, unfinished }
            });
        Ok(Self { index, metrics, trajectory, task_latencies })
    }
}

impl From<Trajectory> for wire::Trajectory {
    fn from(trajectory: Trajectory) -> Self {
        let code = |guidance| match guidance {
            Guidance::NotAsked => 0,
            Guidance::KeptPolicy => 1,
            Guidance::Chose(candidate) => 2 + u32::from(candidate),
        };
        let life = |Life { slots, terminated }| wire::Life {
            first: slots.start as u32,
            end: slots.end as u32,
            terminated,
        };
        Self {
            lives: trajectory.lives.into_iter().map(life).collect(),
            agents: trajectory.agents as u32,
            slots: trajectory.slots as u32,
            terminated: trajectory.terminated,
            observations: pack(trajectory.observations),
            states: pack(trajectory.states),
            active: pack_flags(trajectory.active),
            action_masks: pack_flags(trajectory.action_masks),
            actions: pack(trajectory.actions),
            log_probs: pack(trajectory.log_probs),
            rewards: pack(trajectory.rewards),
            guidance: trajectory.guidance.into_iter().map(code).collect(),
            teacher_actions: pack(trajectory.teacher_actions),
            running_metrics: pack(trajectory.running_metrics),
            violations: trajectory.violations,
        }
    }
}

impl TryFrom<wire::Trajectory> for Trajectory {
    type Error = String;

    fn try_from(trajectory: wire::Trajectory) -> Result<Self, String> {
        let guidance = |code: u32| match code {
            0 => Ok(Guidance::NotAsked),
            1 => Ok(Guidance::KeptPolicy),
            _ => u8::try_from(code - 2).map(Guidance::Chose).map_err(|_| "unknown guidance"),
        };
        let life = |wire::Life { first, end, terminated }| Life {
            slots: first as usize..end as usize,
            terminated,
        };
        Ok(Self {
            lives: trajectory.lives.into_iter().map(life).collect(),
            agents: trajectory.agents as usize,
            slots: trajectory.slots as usize,
            terminated: trajectory.terminated,
            observations: unpack(&trajectory.observations)?,
            states: unpack(&trajectory.states)?,
            active: unpack_flags(&trajectory.active, "an active flag")?,
            action_masks: unpack_flags(&trajectory.action_masks, "an action mask's flag")?,
            actions: unpack(&trajectory.actions)?,
            log_probs: unpack(&trajectory.log_probs)?,
            rewards: unpack(&trajectory.rewards)?,
            guidance: trajectory.guidance.into_iter().map(guidance).collect::<Result<_, _>>()?,
            teacher_actions: unpack(&trajectory.teacher_actions)?,
            running_metrics: unpack(&trajectory.running_metrics)?,
            violations: trajectory.violations,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mask_flag_other_than_0_or_1_is_refused() {
        let sent = wire::Trajectory { action_masks: vec![1, 2].into(), ..Default::default() };
        let refusal = Trajectory::try_from(sent).unwrap_err();
        assert_eq!(refusal, "an action mask's flag is neither 0 nor 1");
    }
}
