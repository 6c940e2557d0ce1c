//! A policy as a safetensors file, with the run that made it and what its numbers mean.

use std::path::Path;

use brink_common::legend::Legend;
use brink_common::{BadInput, RunSpec, Stance};
use brink_rl::tensors::{Format, ReadError, Tensors};
use brink_rl::{ActorLayout, InputRescaling, Job, OutputForm, Policy, PolicyLayout};
use brink_sim::data::{Content, Timeline};
use serde::{Deserialize, Serialize};

use crate::data::DataKind;
use crate::file::Draft;
use crate::{Catalog, PYTHON_KIND, data, read_limited};

/// Format 2 adds groups of agents, action masks, statistics, codes for the agents and their names. A
/// policy with none of those is written in format 1, which every release reads.
const FORMAT: Format = Format { kind: "policy", version: 2 };
const PLAIN_FORMAT: Format = Format { version: 1, ..FORMAT };
/// This is twice the largest actor that can be trained.
pub(crate) const MAX_POLICY_BYTES: u64 = 1 << 30;

pub struct PolicyFile {
    /// Its path, as the user gave it.
    pub name: String,
    pub policy: Policy,
    pub trained: RunSpec,
    /// There is one for each group, from the scenario that it was trained in.
    pub legends: Vec<Legend>,
    /// These are [`brink_common::Scenario::agent_names`].
    pub agent_names: Vec<Vec<String>>,
}

/// The first group is described at the top, as the only one is in format 1.
#[derive(Serialize, Deserialize)]
struct Header {
    layout: FirstLayout,
    trained: RunSpec,
    legend: Legend,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    later_groups: Vec<GroupHeader>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    agent_names: Vec<Vec<String>>,
}

#[derive(Serialize, Deserialize)]
struct FirstLayout {
    #[serde(flatten)]
    actor: ActorLayout,
    stance: Stance,
}

#[derive(Serialize, Deserialize)]
struct GroupHeader {
    layout: ActorLayout,
    legend: Legend,
}

impl PolicyFile {
    pub fn to_bytes(policy: &Policy, job: &Job) -> Vec<u8> {
        let mut tensors = Tensors::default();
        policy.write(&mut tensors, "actor");
        let PolicyLayout { actors, stance } = policy.layout.clone();
        let groups = actors.into_iter().zip(job.scenario.legends(job.stance));
        let mut later_groups: Vec<_> =
            groups.map(|(layout, legend)| GroupHeader { layout, legend }).collect();
        let GroupHeader { layout: actor, legend } = later_groups.remove(0);
        let agent_names = job.scenario.agent_names();
        let has_new_network = actor.architecture.is_recurrent || actor.form != OutputForm::Plain;
        let has_additions =
            has_new_network || actor.is_masked || actor.is_normalized || actor.identities > 0;
        let is_plain = !has_additions && later_groups.is_empty() && agent_names.is_empty();
        let layout = FirstLayout { actor, stance };
        let header =
            Header { layout, trained: job.spec.clone(), legend, later_groups, agent_names };
        tensors.to_bytes(if is_plain { PLAIN_FORMAT } else { FORMAT }, &header)
    }

    pub fn from_bytes(name: &str, bytes: &[u8]) -> Result<Self, ReadError> {
        let (header, tensors) = Tensors::from_bytes(FORMAT, bytes)?;
        let Header { layout, trained, legend, later_groups, agent_names } = header;
        let FirstLayout { actor, stance } = layout;
        let groups = [GroupHeader { layout: actor, legend }].into_iter().chain(later_groups);
        let (actors, legends): (Vec<_>, _) = groups.map(|it| (it.layout, it.legend)).unzip();
        let damaged = |reason: &str| Err(ReadError::Damaged(reason.to_string()));
        if !actors.iter().all(ActorLayout::is_valid) {
            return damaged("its network has an impossible shape");
        }
        // A file from elsewhere must not make Brink open other files.
        let mut data_keys =
            trained.settings.iter().filter(|(key, _)| DataKind::of_key(key).is_some());
        let has_data_keys = trained.text("scenario.kind") != Some(PYTHON_KIND);
        if has_data_keys
            && data_keys.any(|(_, value)| value.as_str().and_then(DataKind::of_name).is_none())
        {
            return damaged("it names its data by a path");
        }
        let policy = Policy::read(&PolicyLayout { actors, stance }, &tensors, "actor")?;
        Ok(Self { name: name.to_string(), policy, trained, legends, agent_names })
    }

    pub fn read(path: &Path) -> Result<Self, BadInput> {
        let name = path.display().to_string();
        let read = |bytes: Vec<u8>| Self::from_bytes(&name, &bytes).map_err(|why| why.to_string());
        read_limited(path, MAX_POLICY_BYTES)
            .and_then(read)
            .map_err(|why| BadInput(format!("{name} {why}")))
    }

    /// Returns the scenario that it was trained in.
    pub fn draft(&self) -> Draft {
        Draft::from_scenario(&self.trained.settings, &self.name)
    }

    /// Makes the job of playing it in the draft's scenario, which it must fit. The episodes and
    /// the seed are those of its own evaluation unless given.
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
        more.extend(own("method.observation_stance"));
        more.extend(episodes.or(own("evaluation.episodes")));
        // Nothing is trained here, so the limits on an update's size should not bind.
        for (key, least) in [("method.episodes", 1.into()), ("method.critic_hidden", [1].into())] {
            more.extend(own(key).map(|(key, _, origin)| (key, least, origin)));
        }
        // A preset's limits concern training, and would have their fixed policies played too.
        let algorithm =
            self.trained.text(crate::ALGORITHM_KEY).and_then(|name| catalog.algorithm(name));
        if algorithm.is_some_and(|algorithm| !algorithm.needs.replay()) {
            let no_limits = serde_json::json!({});
            more.extend(
                crate::experiment::TABLE_KEYS.map(|key| (key, no_limits.clone(), &self.name[..])),
            );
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

    /// Returns the scales under which it plays the job. They follow a scenario's keys, but not a
    /// change of data: one odd row of a file can move a scale a thousandfold.
    pub fn legends_for(&self, job: &Job) -> Vec<Legend> {
        let mut legends = job.scenario.legends(job.stance);
        if !data::named_in(&self.trained.settings).eq(data::named_in(&job.spec.settings)) {
            for (legend, own) in legends.iter_mut().zip(&self.legends) {
                legend.inputs.clone_from(&own.inputs);
            }
        }
        legends
    }

    pub fn into_policy_for(mut self, job: &Job) -> Policy {
        let legends = self.legends_for(job).into_iter().zip(job.scenario.legends(job.stance));
        for (rescalings, (own, given)) in self.policy.rescalings.iter_mut().zip(legends) {
            if own.inputs != given.inputs {
                let inputs = own.inputs.into_iter().zip(given.inputs);
                *rescalings =
                    inputs.map(|(trained, given)| InputRescaling { trained, given }).collect();
            }
        }
        self.policy
    }

    /// Longer episodes hold more of a trace out, which must not reach into what was trained on.
    pub fn check_held_out(&self, job: &Job) -> Result<(), BadInput> {
        let timeline = |spec: &RunSpec| {
            let number = |key| spec.settings.get(key)?.as_f64();
            let dataset = data::find(spec.text("scenario.tasks_file")?)?;
            let Content::Tasks(tasks) = &dataset.content else { return None };
            let slots = number("scenario.slots")?;
            let slot_s = number("scenario.slot_s")?;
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
        self.policy.layout.check_fit(&job.env_spec)?;
        let kind = self.trained.text("scenario.kind").unwrap_or_default();
        // Numbers without names mean the same only within one kind of scenario.
        if kind != job.kind.name && self.legends[0] == Legend::plain(&job.env_spec.groups[0]) {
            return Err(format!("it was trained in {kind:?}, not in {:?}", job.kind.name));
        }
        let mut legends = self.legends.iter().zip(job.scenario.legends(job.stance));
        legends.try_for_each(|(own, given)| own.check_same_meaning(&given))
    }
}
