//! `--shard I/N`, which partitions an experiment's runs among processes.

use std::collections::HashSet;

use brink_experiment::{Experiment, Row};

#[derive(Clone, Copy, Debug)]
pub struct Shard {
    index: usize,
    count: usize,
}

impl std::str::FromStr for Shard {
    type Err = String;

    /// Shard N is shard 0, so job arrays may count from 0 or from 1.
    fn from_str(text: &str) -> Result<Self, String> {
        let numbers = text.split_once('/').map(|(i, n)| (i.parse::<usize>(), n.parse::<usize>()));
        match numbers {
            Some((Ok(index), Ok(count @ 1..))) if index <= count => {
                Ok(Self { index: index % count, count })
            }
            _ => Err("write I/N with N at least 1 and I at most N, such as 0/4".to_string()),
        }
    }
}

impl Shard {
    pub const WHOLE: Self = Self { index: 0, count: 1 };

    /// Runs are assigned round-robin, longest first and whatever their state, so all shards agree.
    pub fn runs_of(self, experiment: &Experiment) -> Vec<Row<'_>> {
        experiment.runs().into_iter().skip(self.index).step_by(self.count).collect()
    }

    /// Returns the experiment with only this shard's runs.
    pub fn part_of(self, experiment: &Experiment) -> Experiment {
        let ids: HashSet<_> = self.runs_of(experiment).into_iter().map(|run| run.id).collect();
        experiment.filtered(|row| ids.contains(row.id))
    }
}
