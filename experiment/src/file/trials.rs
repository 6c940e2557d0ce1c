//! The settings that one method tries in a search. They are drawn at random (Bergstra and Bengio
//! 2012), so that all trials can run at once.

use brink_common::keys::{KeyError, Table, Value};
use brink_common::{BadInput, RunSpec, Settings};
use brink_rl::Job;

use super::SourcedValue;
use super::policies::NETWORK_KEYS;
use super::ranges::{Domain, Ranges, SearchRange, built_in_ranges};
use crate::{Catalog, InitialPolicy};

/// One learned method's settings, and the ranges around them.
pub(super) struct SearchSpace<'a> {
    pub catalog: &'a Catalog,
    /// The method as the file has it.
    pub job: Job,
    /// The keys that the file sets or sweeps for it, without their section.
    pub set_keys: Vec<String>,
}

impl SearchSpace<'_> {
    /// Returns whether the key has an effect on the method.
    pub fn has_key(&self, key: &str) -> bool {
        self.job
            .learning()
            .is_some_and(|learning| learning.kind.keys(&self.job.env_spec).contains(&key))
    }

    /// Returns the keys that each trial changes. The first changes none, so that the search can keep
    /// the file's own settings.
    pub fn draw_trials(&self, own_ranges: Ranges, trials: usize) -> Result<Vec<Table>, BadInput> {
        let mut ranges = if own_ranges.is_empty() { self.default_ranges() } else { own_ranges };
        for (key, range) in &mut ranges {
            self.check(key, range)?;
        }
        let draws = (2..=trials).map(|trial| self.draw(&ranges, trial));
        std::iter::once(Ok(Table::new())).chain(draws).collect()
    }

    /// Returns the built-in ranges of the keys that the user has left open.
    fn default_ranges(&self) -> Ranges {
        let starts_from_policy = self.job.spec.settings.contains_key(InitialPolicy::KEY);
        let follows_policy =
            |key: &str| starts_from_policy && NETWORK_KEYS.contains(&&*format!("method.{key}"));
        let mut ranges = built_in_ranges(self.job.learning().is_some_and(|it| it.replay.is_some()));
        ranges.retain(|key, _| {
            self.has_key(key) && !self.set_keys.contains(key) && !follows_policy(key)
        });
        if self.job.learning().is_some_and(|learning| learning.memory.is_recurrent()) {
            // The built-in sizes of a batch would be only a window or two.
            ranges.remove("batch_slots");
        }
        ranges
    }

    /// Refuses a user's range that leaves its key's limits, and finds out if the key is a whole number.
    fn check(&self, key: &str, range: &mut SearchRange) -> Result<(), BadInput> {
        let Some(origin) = &range.origin else { return Ok(()) };
        let job_with = |value| self.job_with(&Table::from([(key.to_string(), value)]));
        for value in range.domain.extremes() {
            job_with(value).map_err(|error| error_at(origin, error))?;
        }
        if let Domain::Interval { low, high, is_whole, .. } = &mut range.domain {
            let are_ends_whole = low.fract() == 0.0 && high.fract() == 0.0;
            *is_whole = are_ends_whole && job_with((*low + 0.5).into()).is_err();
        }
        Ok(())
    }

    /// Leaves out each draw that has no effect, and each built-in one that the job cannot take.
    fn draw(&self, ranges: &Ranges, trial: usize) -> Result<Table, BadInput> {
        let draws = ranges.iter().map(|(key, range)| (key.clone(), range.domain.draw(key, trial)));
        let mut draws: Table = draws.collect();
        let short = |key: &String| crate::short_key(key).to_string();
        loop {
            let unwanted = match self.job_with(&draws) {
                Ok(job) => {
                    let suspects = job.inert_keys().into_iter().flat_map(|inert| {
                        // No draw may take the effect from a key that the user has set.
                        let is_set = self.set_keys.contains(&short(&inert.key));
                        [Some(short(&inert.key)), is_set.then(|| short(&inert.cause))]
                    });
                    suspects.flatten().find(|key| draws.contains_key(key))
                }
                Err(error) => {
                    let mut suspects = std::iter::once(&error.key).chain(&error.related).map(short);
                    let key = suspects.find(|key| draws.contains_key(key));
                    let key =
                        key.or(draws.keys().next().cloned()).expect("the method alone is valid");
                    if let Some(origin) = &ranges[&key].origin {
                        return Err(error_at(origin, error));
                    }
                    Some(key)
                }
            };
            match unwanted {
                Some(key) => draws.remove(&key),
                None => return Ok(draws),
            };
        }
    }

    fn job_with(&self, changes: &Table) -> Result<Job, KeyError> {
        let mut settings: Settings = self.job.spec.settings.clone();
        for key in changes.keys().filter_map(|key| alternative_to(key)) {
            settings.remove(&format!("method.{key}"));
        }
        settings
            .extend(changes.iter().map(|(key, value)| (format!("method.{key}"), value.clone())));
        self.catalog.restore(&RunSpec { settings, seed: 0 })
    }
}

/// Returns the key that says the same as this one in other units, and that a draw therefore replaces.
pub(super) fn alternative_to(key: &str) -> Option<&'static str> {
    match key {
        "guidance_episodes" => Some("guidance_share"),
        "guidance_share" => Some("guidance_episodes"),
        _ => None,
    }
}

fn error_at(origin: &str, error: KeyError) -> BadInput {
    SourcedValue { value: Value::Null, origin: origin.to_string() }
        .error_at(&error.key, error.reason)
}
