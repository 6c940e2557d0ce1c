//! A stack of networks in training, and the slow copy that its targets come from.

use brink_nn::{Adam, Architecture, Array, Backend, Ensemble, Network, Part, Snapshot};
use brink_rl::tensors::ReadError;

use crate::trainer::Saved;

pub(super) struct Tracked<B: Backend> {
    pub online: Ensemble<B>,
    pub target: Ensemble<B>,
    adam: Adam,
}

pub(super) fn target_of(name: &str) -> String {
    format!("{name}.target")
}

impl<B: Backend> Tracked<B> {
    pub fn load(
        backend: &B,
        saved: &Saved,
        name: &str,
        (architecture, networks): (&Architecture, usize),
        adam: Adam,
    ) -> Result<Self, ReadError> {
        let target = saved.tensors.weights(&target_of(name), architecture, networks)?;
        Ok(Self {
            online: Ensemble::new(backend, &saved.snapshot(name, architecture, networks)?),
            target: Ensemble::new(backend, &Snapshot::untrained(target)),
            adam,
        })
    }

    pub fn save(&self, name: &str, saved: &mut Saved) {
        saved.insert(name, &self.online.snapshot());
        saved.tensors.insert_weights(&target_of(name), &self.target.download(Part::Parameters));
    }

    /// Adam's step `number`, from 1, on the gradient by the last forward result.
    pub fn descend(&mut self, backend: &B, by_outputs: &Array<B>, number: u64) {
        self.online.descend(backend, by_outputs, self.adam.step(number));
    }

    pub fn move_target(&mut self, share: f64) {
        for (target, online) in self.target.groups.iter_mut().zip(&self.online.groups) {
            target.network.move_toward(&online.network, share as f32);
        }
    }
}
