//! A policy as a safetensors file, with the run that made it and what its numbers mean.

use std::path::Path;

use brink_common::legend::Legend;
use brink_common::{BadInput, RunSpec};
use brink_rl::tensors::{Format, ReadError, Tensors};
use brink_rl::{Job, Policy, PolicyLayout};
use brink_sim::data::{Content, Timeline};
use serde::{Deserialize, Serialize};

use crate::data::Sort;
use crate::file::Draft;
use crate::{Catalog, bytes_of, data};

const FORMAT: Format = Format { kind: "policy", version: 1 };
/// Twice the largest actor that can be trained.
pub(crate) const LARGEST_BYTES: u64 = 1 << 30;

pub struct PolicyFile {
    /// Its path, as the user gave it.
    pub name: String,
    pub policy: Policy,
    pub trained: RunSpec,
    /// Of the scenario that it was trained in.
    pub legend: Legend,
}

#[derive(Serialize, Deserialize)]
struct Header {
    layout: PolicyLayout,
    trained: RunSpec,
    legend: Legend,
}

impl PolicyFile {
    pub fn to_bytes(policy: &Policy, job: &Job) -> Vec<u8> {
        let mut tensors = Tensors::default();
        tensors.insert_weights("actor", policy.weights());
        let layout = policy.layout.clone();
        let legend = job.scenario.legend(job.stance);
        tensors.to_bytes(FORMAT, &Header { layout, trained: job.spec.clone(), legend })
    }

    pub fn from_bytes(name: &str, bytes: &[u8]) -> Result<Self, ReadError> {
        let (Header { layout, trained, legend }, tensors) = Tensors::from_bytes(FORMAT, bytes)?;
        let damaged = |reason: &str| Err(ReadError::Damaged(reason.to_string()));
        if !layout.is_sound() {
            return damaged("its network has an impossible shape");
        }
        // A file from elsewhere must not make Brink open other files.
        let mut data_keys = trained.settings.iter().filter(|(key, _)| Sort::of_key(key).is_some());
        if data_keys.any(|(_, value)| value.as_str().and_then(Sort::of_name).is_none()) {
            return damaged("it names its data by a path");
        }
        let weights = tensors.weights("actor", &layout.architecture, layout.networks)?;
        Ok(Self { name: name.to_string(), policy: Policy::new(layout, weights), trained, legend })
    }

    pub fn read(path: &Path) -> Result<Self, BadInput> {
        let name = path.display().to_string();
        let read = |bytes: Vec<u8>| Self::from_bytes(&name, &bytes).map_err(|why| why.to_string());
        bytes_of(path, LARGEST_BYTES)
            .and_then(read)
            .map_err(|why| BadInput(format!("{name} {why}")))
    }

    /// The scenario that it was trained in.
    pub fn draft(&self) -> Draft {
        Draft::from_scenario(&self.trained.settings, &self.name)
    }

    /// The job of playing it in the draft's scenario, which it must fit. The episodes and the
    /// seed are those of its own evaluation unless given.
    pub fn job(
        &self,
        catalog: &Catalog,
        draft: &Draft,
        episodes: Option<u64>,
        seed: Option<u64>,
    ) -> Result<Job, BadInput> {
        let own = |key: &'static str| {
            Some((key, self.trained.settings.get(key)?.clone(), &self.name[..]))
        };
        let episodes = episodes.map(|count| ("evaluation.episodes", count.into(), "--episodes"));
        let mut more = Vec::from_iter(own("method.algorithm"));
        more.extend(episodes.or(own("evaluation.episodes")));
        // Nothing is trained here, so the limits on an update's size should not bind.
        for (key, least) in [("method.episodes", 1.into()), ("method.critic_hidden", [1].into())] {
            more.extend(own(key).map(|(key, _, origin)| (key, least, origin)));
        }
        // A scenario key that is newer than the policy keeps the behaviour from before it existed.
        let kind = self.trained.text("scenario.kind").filter(|_| draft.is_scenario_of(&self.name));
        let keys = kind.and_then(|kind| catalog.find(kind).ok()).map(|kind| (kind.keys)());
        let added = keys.into_iter().flatten().filter(|key| key.is_added && !key.default.is_null());
        let added: Vec<_> =
            added.map(|key| (format!("scenario.{}", key.name), key.default)).collect();
        for (key, default) in added.iter().filter(|(key, _)| !draft.sets(key)) {
            more.push((key, default.clone(), &self.name));
        }
        let job = draft.job(catalog, &more, seed.unwrap_or(self.trained.seed))?;
        let misfit = |why| BadInput(format!("{} does not fit the scenario: {why}", self.name));
        self.check_fit(&job).map_err(misfit)?;
        Ok(job)
    }

    /// The scales under which it plays the job. They follow a scenario's keys, but not a change of
    /// data: one odd row of a file can move a scale a thousandfold.
    pub fn legend_for(&self, job: &Job) -> Legend {
        let given = job.scenario.legend(job.stance);
        let has_same_data =
            data::named_in(&self.trained.settings).eq(data::named_in(&job.spec.settings));
        if has_same_data { given } else { Legend { inputs: self.legend.inputs.clone(), ..given } }
    }

    pub fn into_policy_for(mut self, job: &Job) -> Policy {
        let (own, given) = (self.legend_for(job).inputs, job.scenario.legend(job.stance).inputs);
        if own != given {
            self.policy.rereading = own.into_iter().zip(given).map(<[_; 2]>::from).collect();
        }
        self.policy
    }

    /// Longer episodes hold more of a trace out, which must not reach into what was trained on.
    pub fn check_held_out(&self, job: &Job) -> Result<(), BadInput> {
        let timeline = |spec: &RunSpec| {
            let number = |key| spec.settings.get(key)?.as_f64();
            let dataset = data::find(spec.text("scenario.tasks_file")?)?;
            let Content::Tasks(tasks) = &dataset.content else { return None };
            let (slots, slot_s) = (number("scenario.slots")?, number("scenario.slot_s")?);
            let cut =
                Timeline::new(tasks, slots as u64, slot_s, number("scenario.held_out_share")?);
            Some((dataset.name.clone(), cut.0))
        };
        match timeline(&self.trained).zip(timeline(&job.spec)) {
            Some(((old, trained), (new, played)))
                if old == new
                    && played
                        .start_of_held_out()
                        .is_some_and(|start| start < trained.end_of_training()) =>
            {
                Err(BadInput(format!(
                    "{} was trained on tasks that these settings would call held out: lower \
                     `slots` or `held_out_share`, or set that to 0 to play the whole trace",
                    self.name
                )))
            }
            _ => Ok(()),
        }
    }

    /// Equal sizes are not enough: each number must also mean what it did in training.
    pub fn check_fit(&self, job: &Job) -> Result<(), String> {
        self.policy.layout.check_fit(&job.shapes)?;
        let own = &self.legend;
        let kind = self.trained.text("scenario.kind").unwrap_or_default();
        // Numbers without names mean the same only within one kind of scenario.
        if kind != job.kind.name && *own == Legend::plain(&job.shapes) {
            return Err(format!("it was trained in {kind:?}, not in {:?}", job.kind.name));
        }
        own.check_same_meaning(&job.scenario.legend(job.stance))
    }
}
