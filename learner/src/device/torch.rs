//! What a run on libtorch has besides its algorithm.

use std::sync::Arc;

use brink_common::{Halt, Stop, Trajectory};
use brink_nn::{Stream, Torch, Weights};
use brink_rl::Job;
use brink_rl::method::Learning;
use brink_rl::tensors::ReadError;

use super::trainer_on;
use crate::trainer::{Saved, Trainer};

/// A trainer that works in a stream of its own, and whose actor may run on the GPU in rollouts.
pub(super) struct TorchTrainer {
    trainer: Box<dyn Trainer>,
    stream: Stream,
    torch: Torch,
}

impl TorchTrainer {
    pub fn load(
        torch: Torch,
        job: &Arc<Job>,
        learning: &Learning,
        saved: &Saved,
    ) -> Result<Self, ReadError> {
        let stream = Stream::new(torch);
        let trainer = stream.enter(|| trainer_on(torch, job, learning, saved))?;
        Ok(Self { trainer, stream, torch })
    }
}

impl Trainer for TorchTrainer {
    fn statistics(&self) -> &'static [&'static str] {
        self.trainer.statistics()
    }

    fn update(&mut self, index: u64, paths: &[Trajectory], stop: &Stop) -> Result<Vec<f64>, Halt> {
        self.stream.enter(|| self.trainer.update(index, paths, stop))
    }

    fn actor(&self) -> Weights {
        let mut weights = self.stream.enter(|| self.trainer.actor());
        self.torch.offload_predictions(&mut weights);
        weights
    }

    fn save(&self) -> Saved {
        self.stream.enter(|| self.trainer.save())
    }
}

#[cfg(test)]
mod tests {
    use brink_common::RunSpec;
    use brink_experiment::Catalog;
    use brink_nn::Transfers;
    use brink_rl::method::Family;
    use serde_json::{Value, json};

    use super::*;
    use crate::{off_policy, ppo};

    const AGENTS: usize = 4;
    const SLOTS: usize = 10;
    const NARROW: usize = 3;
    const WIDE: usize = 50;

    /// What the third update moves, with an observation and a state of `width` numbers each. There
    /// is one new episode an update, and off-policy all three are in the buffer.
    fn transfers(torch: Torch, method: &Value, width: usize) -> Transfers {
        let mut settings =
            json!({"scenario.kind": "ucmec", "scenario.users": AGENTS, "scenario.slots": SLOTS});
        settings["method.episodes_per_update"] = json!(1);
        for (key, value) in method.as_object().unwrap() {
            settings[format!("method.{key}")] = value.clone();
        }
        let spec = RunSpec { settings: serde_json::from_value(settings).unwrap(), seed: 1 };
        let mut job = Catalog::default().job(&spec).unwrap();
        job.shapes.observation = width;
        job.shapes.state = width;
        let job = Arc::new(job);
        let learning = job.learning().unwrap();
        let saved = match &learning.family {
            Family::Ppo(keys) => ppo::untrained(&job, learning, keys),
            Family::OffPolicy(_) => off_policy::untrained(&job, learning),
        };
        let mut trainer = TorchTrainer::load(torch, &job, learning, &saved).unwrap();
        let paths = vec![trajectory(&job); 3];
        let [_, before, after] = [0, 1, 2].map(|index| {
            let first = if learning.off_policy().is_some() { 0 } else { index };
            trainer.update(index as u64, &paths[first..=index], &Stop::default()).unwrap();
            trainer.stream.transfers()
        });
        Transfers {
            uploads: after.uploads - before.uploads,
            uploaded_numbers: after.uploaded_numbers - before.uploaded_numbers,
            downloads: after.downloads - before.downloads,
        }
    }

    fn trajectory(job: &Job) -> Trajectory {
        Trajectory {
            agents: AGENTS,
            slots: SLOTS,
            observations: vec![0.5; (SLOTS + 1) * AGENTS * job.shapes.observation],
            states: vec![0.5; (SLOTS + 1) * job.state_width()],
            active: vec![true; (SLOTS + 1) * AGENTS],
            actions: vec![0.0; SLOTS * AGENTS * job.shapes.action()],
            log_probabilities: vec![-1.0; SLOTS * AGENTS],
            rewards: vec![1.0; SLOTS * AGENTS],
            guidance: vec![brink_common::Guidance::NotAsked; SLOTS],
            ..Trajectory::default()
        }
    }

    /// How many observations and states an update uploads.
    fn rows_uploaded(torch: Torch, method: &Value) -> usize {
        let [narrow, wide] = [NARROW, WIDE].map(|width| transfers(torch, method, width));
        (wide.uploaded_numbers - narrow.uploaded_numbers) / (WIDE - NARROW)
    }

    #[test]
    fn an_off_policy_update_uploads_only_its_new_episode_and_waits_once() {
        for torch in Torch::all().unwrap() {
            for (algorithm, rows_per_slot) in
                [("maddpg", AGENTS + 1), ("matd3", AGENTS + 1), ("iql", AGENTS)]
            {
                let method = json!({
                    "algorithm": algorithm, "steps_per_update": 6, "warmup_share": 0, "gamma": 0.9,
                });
                assert_eq!(rows_uploaded(torch, &method), (SLOTS + 1) * rows_per_slot, "{method}");
                assert_eq!(transfers(torch, &method, NARROW).downloads, 1, "{method}");
            }
        }
    }

    #[test]
    fn a_ppo_update_uploads_its_episodes_once_and_no_step_adds_a_transfer() {
        for torch in Torch::all().unwrap() {
            let [few_steps, many_steps] = [1, 5]
                .map(|count| json!({"algorithm": "mappo", "epochs": 3, "minibatches": count}));
            // The actor's rows with the one that pads, and the critic's with the final view.
            assert_eq!(rows_uploaded(torch, &many_steps), (SLOTS * AGENTS + 1) + (SLOTS + 1));
            let counts = transfers(torch, &many_steps, NARROW);
            assert_eq!(counts, transfers(torch, &few_steps, NARROW));
            // The logged metrics of the actor and of the critic, and the explained variance.
            assert_eq!(counts.downloads, 3);
        }
    }
}
