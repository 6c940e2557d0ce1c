//! The shape of a policy: each group's networks, and where each action head lies in their rows.

use std::ops::Range;

use brink_common::{AgentGroup, Distribution, EnvSpec, Head, Stance};
use brink_nn::{Activation, Architecture};
use serde::{Deserialize, Serialize};

/// An agent's index is one-hot in a group of up to so many. In a larger one it is two one-hot digits
/// to this base, so that the inputs do not grow with the square of the agents.
const IDENTITY_BASE: usize = 32;
/// The value of a hot digit. At 1 a new tanh network is nearly linear in it, and often never learns
/// that two agents should answer one observation in opposite ways.
const IDENTITY_LEVEL: f32 = 2.0;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PolicyLayout {
    /// There is one for each group of agents.
    pub actors: Vec<ActorLayout>,
    /// The stance under which it observes.
    pub stance: Stance,
}

/// The networks of one group of agents. A network's output row holds each head's means (before
/// tanh) or logits, and then each Gaussian's log σ if the policy learns one.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ActorLayout {
    pub architecture: Architecture,
    /// The number of networks: one that the group's agents share, or one for each.
    pub networks: usize,
    pub heads: Vec<Head>,
    /// Policy files of format 1 have neither this field nor those after it.
    #[serde(default = "only_name", skip_serializing_if = "is_only_name")]
    pub group: String,
    /// Whether it was trained with action masks, and so cannot be trusted without them.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_masked: bool,
    /// Whether the policy holds statistics that standardise the observations.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_normalized: bool,
    /// The number of agents that a shared network tells apart by a code after the observation, or 0.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub identities: usize,
    #[serde(default, skip_serializing_if = "OutputForm::is_plain")]
    pub form: OutputForm,
}

/// What a network outputs after its heads. The likeliest action depends on none of it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum OutputForm {
    #[default]
    Plain,
    /// The last output is the state's value, and the first head holds advantages (Wang et al. 2016).
    Dueling,
    /// Each log σ is an output, and the noise is added before tanh (Haarnoja et al. 2018).
    Squashed,
}

impl OutputForm {
    fn is_plain(&self) -> bool {
        *self == Self::Plain
    }
}

/// The columns of one action head, in an action, in a network's output row and in an action mask.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HeadColumns {
    pub head: Head,
    pub action: Range<usize>,
    pub output: Range<usize>,
    /// This range is empty unless the head is Gaussian and the policy learns its σ.
    pub log_std: Range<usize>,
    /// This range is empty unless the head is categorical.
    pub mask: Range<usize>,
}

fn only_name() -> String {
    AgentGroup::ONLY_NAME.to_string()
}

fn is_only_name(name: &str) -> bool {
    name == AgentGroup::ONLY_NAME
}

fn is_zero(count: &usize) -> bool {
    *count == 0
}

impl PolicyLayout {
    /// Counts the parameters of all its networks.
    pub fn parameter_count(&self) -> usize {
        self.actors.iter().map(|actor| actor.architecture.parameters() * actor.networks).sum()
    }

    /// Checks that the policy can play an environment, and says why if it cannot.
    pub fn check_fit(&self, env_spec: &EnvSpec) -> Result<(), String> {
        let own: Vec<_> = self.actors.iter().map(|actor| &actor.group).collect();
        let given: Vec<_> = env_spec.groups.iter().map(|group| &group.name).collect();
        if own != given && (own.len() > 1 || given.len() > 1) {
            return Err(format!("it has the groups {own:?}, and the scenario has {given:?}"));
        }
        let mut pairs = self.actors.iter().zip(&env_spec.groups);
        pairs.try_for_each(|(actor, group)| actor.check_fit(group))
    }
}

impl ActorLayout {
    /// Describes networks that learn a log σ for each continuous action.
    pub fn new(
        group: &AgentGroup,
        networks: usize,
        hidden: &[usize],
        activation: Activation,
    ) -> Self {
        let width = |head: &Head| head.distribution.output_width();
        let architecture = Architecture {
            inputs: group.observation,
            is_recurrent: false,
            hidden: hidden.to_vec(),
            activation,
            outputs: group.heads.iter().map(width).sum(),
            constants: group.heads.iter().filter(|head| head.is_continuous()).map(width).sum(),
        };
        let heads = group.heads.clone();
        Self {
            architecture,
            networks,
            heads,
            group: group.name.clone(),
            is_masked: group.is_masked,
            is_normalized: false,
            identities: 0,
            form: OutputForm::Plain,
        }
    }

    /// Returns the same layout with inputs that tell so many agents apart.
    #[must_use]
    pub fn with_identities(mut self, agents: usize) -> Self {
        let observation = self.observation_width();
        self.identities = agents;
        self.architecture.inputs = observation + self.identity_width();
        self
    }

    /// Counts the inputs that hold the observation, which come first.
    pub fn observation_width(&self) -> usize {
        self.architecture.inputs - self.identity_width()
    }

    /// Counts the inputs that hold the code of the agent's index.
    pub fn identity_width(&self) -> usize {
        match self.identities {
            few @ ..=IDENTITY_BASE => few,
            many => IDENTITY_BASE + many.div_ceil(IDENTITY_BASE),
        }
    }

    /// Writes the code of the group's agent of this index. In a larger group than it was trained
    /// on, the indices start again from 0.
    pub fn write_identity(&self, member: usize, code: &mut [f32]) {
        let index = member % self.identities;
        code.fill(0.0);
        code[index % IDENTITY_BASE] = IDENTITY_LEVEL;
        if self.identities > IDENTITY_BASE {
            code[IDENTITY_BASE + index / IDENTITY_BASE] = IDENTITY_LEVEL;
        }
    }

    /// Returns the same layout with no log σ, for a policy whose noise comes from outside.
    #[must_use]
    pub fn without_log_std(mut self) -> Self {
        self.architecture.constants = 0;
        self
    }

    /// Returns the same layout with the outputs that the form adds, and no log σ besides.
    #[must_use]
    pub fn with_form(mut self, form: OutputForm) -> Self {
        self.form = form;
        self.architecture.outputs = self.action_outputs() + self.form_outputs();
        self.without_log_std()
    }

    /// Counts the outputs of the heads, which come first. An action is encoded in as many numbers.
    pub fn action_outputs(&self) -> usize {
        self.heads.iter().map(|head| head.distribution.output_width()).sum()
    }

    fn form_outputs(&self) -> usize {
        match self.form {
            OutputForm::Plain => 0,
            OutputForm::Dueling => 1,
            OutputForm::Squashed => self.continuous_outputs(),
        }
    }

    fn continuous_outputs(&self) -> usize {
        let continuous = self.heads.iter().filter(|head| head.is_continuous());
        continuous.map(|head| head.distribution.output_width()).sum()
    }

    /// Describes a group of so many agents that it can play.
    pub fn agent_group(&self, agents: usize) -> AgentGroup {
        AgentGroup {
            name: self.group.clone(),
            agents,
            observation: self.observation_width(),
            heads: self.heads.clone(),
            is_masked: self.is_masked,
        }
    }

    /// Returns the network of the group's agent of this index, which in a batch of episodes goes
    /// on counting through them.
    pub fn network_of(&self, member: usize) -> usize {
        if self.networks == 1 { 0 } else { member % self.networks }
    }

    pub fn head_columns(&self) -> Vec<HeadColumns> {
        let mut next_action = 0;
        let mut next_output = 0;
        let mut next_log_std = self.action_outputs();
        let has_log_std = self.architecture.constants > 0 || self.form == OutputForm::Squashed;
        let mut next_flag = 0;
        let take = |next: &mut usize, width| {
            let start = *next;
            *next += width;
            start..*next
        };
        let columns = |&head: &Head| HeadColumns {
            head,
            action: take(&mut next_action, head.distribution.action_width()),
            output: take(&mut next_output, head.distribution.output_width()),
            log_std: match head.distribution {
                Distribution::Gaussian { size } if has_log_std => take(&mut next_log_std, size),
                _ => 0..0,
            },
            mask: take(&mut next_flag, head.distribution.mask_width()),
        };
        self.heads.iter().map(columns).collect()
    }

    /// Returns whether a layout that was read from outside is consistent and safe to compute with.
    pub fn is_valid(&self) -> bool {
        let Architecture { outputs, constants, .. } = self.architecture;
        let mut widths = self.heads.iter().map(|head| head.distribution.output_width());
        if self.networks == 0
            || self.heads.is_empty()
            || (self.form == OutputForm::Dueling && self.heads.iter().any(Head::is_continuous))
            || !self.architecture.is_valid()
            || self.identity_width() >= self.architecture.inputs
            || widths.any(|width| !(1..=outputs).contains(&width))
            || self.action_outputs() + self.form_outputs() != outputs
            || (constants > 0 && (constants != self.continuous_outputs() || !self.form.is_plain()))
            || (self.is_masked && self.heads.iter().all(Head::is_continuous))
        {
            return false;
        }
        // Whether a head is used may depend only on the actions of the heads before it.
        let has_valid_condition = |columns: &HeadColumns| {
            columns.head.used_when.is_none_or(|when| when.column < columns.action.start)
        };
        self.head_columns().iter().all(has_valid_condition)
    }

    fn check_fit(&self, group: &AgentGroup) -> Result<(), String> {
        let networks = self.networks;
        let inputs = self.observation_width();
        if inputs != group.observation {
            let observed = group.observation;
            return Err(format!("it observes {inputs} numbers, and the scenario gives {observed}"));
        }
        if self.heads != group.heads {
            return Err("the scenario's actions are not those that it was trained on".to_string());
        }
        if networks != 1 && networks != group.agents {
            let agents = group.agents;
            return Err(format!("it has a network for each of {networks} agents, not {agents}"));
        }
        Ok(())
    }
}
