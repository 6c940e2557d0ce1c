//! A stack of networks in training, grouped the way its back end likes.

use std::ops::Range;

use crate::backend::{Backend, Network, Part};
use crate::weights::Weights;

/// Everything that training a stack depends on, in host memory.
#[derive(Clone, Debug, PartialEq)]
pub struct Snapshot {
    pub weights: Weights,
    pub first_moment: Weights,
    pub second_moment: Weights,
}

impl Snapshot {
    pub fn untrained(weights: Weights) -> Self {
        let zeros = Weights::zeros(weights.architecture(), weights.networks());
        Self { weights, first_moment: zeros.clone(), second_moment: zeros }
    }
}

/// Networks that are computed together: one on the CPU, where each stays in a core's cache for a
/// whole update, and all of them on a GPU, as one batched product.
pub struct Group<B: Backend> {
    /// Their places in the stack.
    pub members: Range<usize>,
    pub network: B::Network,
}

pub struct Ensemble<B: Backend> {
    pub groups: Vec<Group<B>>,
}

impl<B: Backend> Ensemble<B> {
    pub fn new(backend: &B, snapshot: &Snapshot) -> Self {
        let count = snapshot.weights.networks();
        let size = backend.group_size(count);
        let group = |first: usize| {
            let members = first..count.min(first + size);
            let network = backend.network(Snapshot {
                weights: snapshot.weights.slice(members.clone()),
                first_moment: snapshot.first_moment.slice(members.clone()),
                second_moment: snapshot.second_moment.slice(members.clone()),
            });
            Group { members, network }
        };
        Self { groups: (0..count).step_by(size).map(group).collect() }
    }

    pub fn networks(&self) -> usize {
        self.groups.last().map_or(0, |group| group.members.end)
    }

    pub fn download(&self, part: Part) -> Weights {
        let mut whole = self.groups[0].network.download(part);
        for group in &self.groups[1..] {
            whole.networks.extend(group.network.download(part).networks);
        }
        whole
    }

    pub fn snapshot(&self) -> Snapshot {
        Snapshot {
            weights: self.download(Part::Parameters),
            first_moment: self.download(Part::FirstMoment),
            second_moment: self.download(Part::SecondMoment),
        }
    }
}
