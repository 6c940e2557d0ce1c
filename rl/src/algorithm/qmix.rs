//! Value decomposition: VDN (Sunehag et al. 2018) and QMIX (Rashid et al. 2018).
//!
//! The team's value is a monotonic mix of the agents' utilities, so each agent's best action is
//! also the team's. A utility is what IQL calls Q. The team's reward is a mean over the agents, so
//! the mixers take means where the papers take sums, which only changes the utilities' unit.

use brink_common::keys::{InertKey, KeyDoc, KeyError, Table, any, within};
use brink_common::{EnvSpec, Halt, keys};
use brink_nn::{Array, Backend, Var};

use super::KeySet;
use super::dqn::{best_target_values, q_values};
use crate::method::Learning;
use crate::replay::{CriticRows, ReplayBatch, TD_METRICS, gradient_steps, minimise_td_error};
use crate::{Algorithm, CriticLayout, Model, Update};

keys! {
    pub(super) struct Vdn {
        /// Whether the learning network picks the action that the target network values.
        double_q: bool = true, any;
    }
}

keys! {
    pub(super) struct Qmix {
        /// Whether the learning network picks the action that the target network values.
        double_q: bool = true, any;
        /// Width of the mixing network's hidden layer.
        mixing_width: usize = 32, within(1, 1024);
    }
}

/// The way in which utilities make the team's value. One network of the state helps with that.
pub(super) trait Mixer: KeySet + Send + Sync + 'static {
    fn double_q(&self) -> bool;

    /// Counts the outputs of the network of the state.
    fn outputs(&self, agents: usize) -> usize;

    /// Takes `[transitions, agents]`, which is 0 for the idle, and that network's outputs.
    fn mix<'n, B: Backend>(
        &self,
        batch: &ReplayBatch<'_, B>,
        utilities: Var<'n, B>,
        outputs: Var<'n, B>,
    ) -> Var<'n, B>;
}

/// The mix is the mean. An idle agent has no action to value, so a value of the state stands in for
/// its utility.
impl Mixer for Vdn {
    fn double_q(&self) -> bool {
        self.double_q
    }

    fn outputs(&self, _agents: usize) -> usize {
        1
    }

    fn mix<'n, B: Backend>(
        &self,
        batch: &ReplayBatch<'_, B>,
        utilities: Var<'n, B>,
        state_values: Var<'n, B>,
    ) -> Var<'n, B> {
        let agents = batch.update.job.env_spec.agents();
        let idle_counts = batch.transitions.iter().map(|transition| {
            (0..agents).filter(|&agent| !transition.is_active(agent)).count() as f32
        });
        let idle_counts = batch.update.backend.upload(idle_counts.collect(), 1);
        (agents as f32).recip() * (utilities.row_sums() + state_values * idle_counts)
    }
}

/// The mix is a network with one hidden layer of ELUs. The network of the state is its hypernetwork:
/// it gives the weights, whose absolute values are taken, and the biases. The weights are offset by 1,
/// so that it starts near VDN. Near 0, it can mute an agent whose utility is still wrong, which then
/// gets no gradient to mend it.
impl Mixer for Qmix {
    fn double_q(&self) -> bool {
        self.double_q
    }

    fn outputs(&self, agents: usize) -> usize {
        (agents + 2) * self.mixing_width + 1
    }

    fn mix<'n, B: Backend>(
        &self,
        batch: &ReplayBatch<'_, B>,
        utilities: Var<'n, B>,
        outputs: Var<'n, B>,
    ) -> Var<'n, B> {
        let agents = batch.update.job.env_spec.agents();
        let width = self.mixing_width;
        let parts = outputs.split(&[width * agents, width, width, 1]);
        let [weights, biases, output_weights, output_bias] = &parts[..] else { unreachable!() };
        let products = weights.affine(1.0, 1.0).abs() * Var::concat(&vec![utilities; width]);
        let means = (agents as f32).recip() * products.reshape(agents).row_sums().reshape(width);
        let units = (means + biases).elu();
        (width as f32).recip() * (output_weights.affine(1.0, 1.0).abs() * units).row_sums()
            + output_bias
    }
}

pub(super) struct Decomposition<M>(M);

impl<M: KeySet> KeySet for Decomposition<M> {
    fn key_docs() -> Vec<KeyDoc> {
        M::key_docs()
    }

    fn read_keys(table: &Table) -> Result<Self, KeyError> {
        M::read_keys(table).map(Self)
    }

    fn key_table(&self) -> Table {
        self.0.key_table()
    }
}

impl<M: Mixer> Algorithm for Decomposition<M> {
    const METRICS: &'static [&'static str] = TD_METRICS;
    const UNUSED_KEYS: &'static [&'static str] = &["reward", "critic_input"];

    fn update<B: Backend>(
        &self,
        model: &mut Model<B>,
        update: &Update<'_, B>,
    ) -> Result<Vec<f64>, Halt> {
        gradient_steps(model, update, |model, batch, _| step(&self.0, model, batch))
    }

    fn critics(&self, env_spec: &EnvSpec, _: &Learning) -> Vec<CriticLayout> {
        let name = "mixer".to_string();
        let outputs = self.0.outputs(env_spec.agents());
        vec![CriticLayout {
            name,
            inputs: env_spec.state,
            outputs,
            networks: 1,
            is_recurrent: false,
        }]
    }

    fn dependence_on_budget(&self) -> Option<&'static str> {
        None
    }

    fn inert_keys(&self, learning: &Learning) -> Vec<InertKey> {
        learning.inert_without_discount(&["double_q"])
    }
}

/// Takes one step of all networks on the team's TD error.
fn step<B: Backend>(
    mixer: &impl Mixer,
    model: &mut Model<B>,
    batch: &ReplayBatch<'_, B>,
) -> Array<B> {
    let Update { backend, learning, .. } = batch.update;
    let rows = CriticRows::new(batch);
    let mut targets = rows.rewards();
    if batch.keys().gamma > 0.0 {
        targets = next_values(mixer, model, &batch.next()) * &rows.discounts() + &targets;
    }

    let Model { actors, critics, .. } = model;
    let mut utilities = Vec::new();
    for (networks, decisions) in actors.iter_mut().zip(batch.decisions()) {
        utilities.push(decisions.join(&q_values(decisions.forward(networks), &decisions)));
    }
    let team_values = mixer.mix(batch, Var::concat(&utilities), critics[0].forward(batch.states()));
    drop(utilities);
    let metrics = minimise_td_error(*backend, team_values, &targets, &rows.weights());

    let keys = &learning.networks;
    let actor_step = keys.adam(keys.actor_learning_rate).step(model.steps);
    model.actors.iter_mut().for_each(|networks| networks.step(actor_step));
    model.critics[0].step(keys.adam(keys.critic_learning_rate).step(model.steps));
    model.update_targets(batch.keys().target_rate);
    metrics
}

/// Returns the target networks' value of the team's best action.
fn next_values<B: Backend>(
    mixer: &impl Mixer,
    model: &Model<B>,
    next: &ReplayBatch<'_, B>,
) -> Array<B> {
    let mut utilities = Vec::new();
    for decisions in next.decisions() {
        let best_values = best_target_values(model, &decisions, mixer.double_q());
        utilities.push(decisions.join(&best_values.into()));
    }
    let outputs = model.target_critics[0].predict(&next.states());
    mixer.mix(next, Var::concat(&utilities), outputs.into()).into_value()
}
