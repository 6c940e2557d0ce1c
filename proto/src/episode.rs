//! Episodes as packed arrays.

use brink_common::{Episode, Guidance, Life, Trajectory};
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

impl From<Episode> for wire::Episode {
    fn from(Episode { index, figures, trajectory }: Episode) -> Self {
        Self { index, figures, trajectory: trajectory.map(Into::into) }
    }
}

impl TryFrom<wire::Episode> for Episode {
    type Error = String;

    fn try_from(episode: wire::Episode) -> Result<Self, String> {
        let wire::Episode { index, figures, trajectory } = episode;
        Ok(Self { index, figures, trajectory: trajectory.map(TryInto::try_into).transpose()? })
    }
}

impl From<Trajectory> for wire::Trajectory {
    fn from(path: Trajectory) -> Self {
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
            lives: path.lives.into_iter().map(life).collect(),
            agents: path.agents as u32,
            slots: path.slots as u32,
            terminated: path.terminated,
            observations: pack(path.observations),
            states: pack(path.states),
            active: path.active.into_iter().map(u8::from).collect::<Vec<_>>().into(),
            actions: pack(path.actions),
            log_probabilities: pack(path.log_probabilities),
            rewards: pack(path.rewards),
            guidance: path.guidance.into_iter().map(code).collect(),
            teacher_actions: pack(path.teacher_actions),
        }
    }
}

impl TryFrom<wire::Trajectory> for Trajectory {
    type Error = String;

    fn try_from(path: wire::Trajectory) -> Result<Self, String> {
        let guidance = |code: u32| match code {
            0 => Ok(Guidance::NotAsked),
            1 => Ok(Guidance::KeptPolicy),
            _ => u8::try_from(code - 2).map(Guidance::Chose).map_err(|_| "unknown guidance"),
        };
        if path.active.iter().any(|&flag| flag > 1) {
            return Err("an active flag is neither 0 nor 1".to_string());
        }
        let life = |wire::Life { first, end, terminated }| Life {
            slots: first as usize..end as usize,
            terminated,
        };
        Ok(Self {
            lives: path.lives.into_iter().map(life).collect(),
            agents: path.agents as usize,
            slots: path.slots as usize,
            terminated: path.terminated,
            observations: unpack(&path.observations)?,
            states: unpack(&path.states)?,
            active: path.active.iter().map(|&flag| flag == 1).collect(),
            actions: unpack(&path.actions)?,
            log_probabilities: unpack(&path.log_probabilities)?,
            rewards: unpack(&path.rewards)?,
            guidance: path.guidance.into_iter().map(guidance).collect::<Result<_, _>>()?,
            teacher_actions: unpack(&path.teacher_actions)?,
        })
    }
}
