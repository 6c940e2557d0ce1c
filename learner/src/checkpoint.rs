//! A [`Training`] as bytes: everything that the rest of the run depends on.

use std::ops::Range;
use std::sync::Arc;

use brink_common::{Halt, LearningCurve, RunId};
use brink_rl::method::Learning;
use brink_rl::tensors::{Format, ReadError, Tensors};
use brink_rl::{Job, StateDict};
use serde::{Deserialize, Serialize};

use crate::training::History;
use crate::{Device, Training};

const FORMAT: Format = Format { kind: "checkpoint", version: 1 };

#[derive(Serialize, Deserialize)]
struct Header<H> {
    run: RunId,
    steps: u64,
    history: H,
    /// The episodes of each replay segment, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    replay: Vec<Range<u64>>,
}

fn shape(curve: &LearningCurve) -> Vec<usize> {
    vec![curve.marks.len(), curve.names.len()]
}

impl Training {
    /// Fails if an update was broken off, or if any number is not finite.
    pub(crate) fn to_checkpoint(
        &self,
        run: &RunId,
        replay: Vec<Range<u64>>,
    ) -> Result<Vec<u8>, Halt> {
        let StateDict { mut tensors, steps } =
            self.trainer.as_ref().ok_or(Halt::Stopped)?.state_dict();
        self.save_policies(&mut tensors);
        let history = &self.history;
        for (name, curve) in [("curve", &history.curve), ("periodic", &history.periodic)] {
            tensors.insert(name, shape(curve), curve.values.clone());
        }
        if let Some(name) = tensors.non_finite() {
            let updates = history.updates;
            return Err(Halt::Failed(format!("after {updates} updates, `{name}` is not finite")));
        }
        Ok(tensors.to_bytes(FORMAT, &Header { run: run.clone(), steps, history, replay }))
    }

    /// Also returns the replay segments that it lists, which are still to be read.
    pub(crate) fn from_checkpoint(
        job: &Arc<Job>,
        learning: &Learning,
        run: &RunId,
        device: Device,
        bytes: &[u8],
    ) -> Result<(Self, Vec<Range<u64>>), ReadError> {
        let (header, tensors) = Tensors::from_bytes::<Header<History>>(FORMAT, bytes)?;
        let mut history = header.history;
        if header.run != *run || history.updates > learning.schedule.updates() {
            return Err(ReadError::Damaged(format!("it belongs to the run {}", header.run)));
        }
        for (name, curve) in [("curve", &mut history.curve), ("periodic", &mut history.periodic)] {
            curve.values = tensors.get(name, &shape(curve))?.to_vec();
        }
        let state = StateDict { tensors, steps: header.steps };
        let training = Self::load(job, learning, device, history, &state)?;
        let History { updates, curve, periodic, multipliers, .. } = &training.history;
        let takes = |curve: &LearningCurve, names: &[String]| {
            curve.select_columns(names, vec![0.0; names.len()]).len() == curve.names.len()
        };
        let is_begun = *updates == 0 || !curve.marks.is_empty();
        if !(is_begun
            && takes(curve, &training.columns)
            && takes(periodic, &training.periodic_columns))
        {
            return Err(ReadError::Damaged("its curves are not this run's".to_string()));
        }
        if multipliers.len() != job.constraints().len() {
            return Err(ReadError::Damaged("its multipliers are not this run's".to_string()));
        }
        Ok((training, header.replay))
    }
}
