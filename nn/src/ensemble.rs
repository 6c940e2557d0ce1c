//! A stack of networks in training, grouped the way its back end likes.

use std::ops::Range;

use crate::adam::AdamStep;
use crate::array::Array;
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

    /// As [`Network::predict`], for the whole stack.
    pub fn predict(&self, backend: &B, inputs: &Array<B>) -> Array<B> {
        if let [only] = &self.groups[..] {
            return only.network.predict(inputs);
        }
        let jobs = self.groups.iter().zip(self.blocks(inputs)).collect();
        stacked(backend.map(jobs, |(group, rows)| group.network.predict(&inputs.rows(rows))))
    }

    /// As [`Network::forward`], for the whole stack.
    pub fn forward(&mut self, backend: &B, inputs: Array<B>) -> Array<B> {
        if let [only] = &mut self.groups[..] {
            return only.network.forward(inputs);
        }
        let jobs = self.blocks(&inputs).into_iter().zip(&mut self.groups).collect();
        stacked(backend.map(jobs, |(rows, group)| group.network.forward(inputs.rows(rows))))
    }

    /// [`Network::backward`], then [`Network::step`], for the whole stack.
    pub fn descend(&mut self, backend: &B, by_outputs: &Array<B>, step: AdamStep) {
        let jobs = self.blocks(by_outputs).into_iter().zip(&mut self.groups).collect();
        backend.map(jobs, |(rows, group)| {
            group.network.backward(&by_outputs.rows(rows));
            group.network.step(step);
        });
    }

    /// Each group's rows of an array.
    fn blocks(&self, array: &Array<B>) -> Vec<Range<usize>> {
        let each = array.row_count() / self.networks();
        self.groups
            .iter()
            .map(|group| group.members.start * each..group.members.end * each)
            .collect()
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

/// One below another.
fn stacked<B: Backend>(parts: Vec<Array<B>>) -> Array<B> {
    let columns = parts[0].column_count();
    let flat = |part: Array<B>| {
        let numbers = part.row_count() * columns;
        part.reshape(numbers)
    };
    Array::side_by_side(&parts.into_iter().map(flat).collect::<Vec<_>>()).reshape(columns)
}
