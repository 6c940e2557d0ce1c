//! A new algorithm: REINFORCE (Williams 1992), with a mean baseline and an entropy bonus.

use brink::rl::algorithm::CRITIC_KEYS;
use brink::rl::method::{CriticInput, Reward, SignalKeys};
use brink::rl::on_policy::{ActorBatch, Decision, Minibatch, Minibatches};
use brink::rl::{Algorithm, AlgorithmKind, Needs, PolicyType};
use brink::rl::{Array, Backend, Halt, Model, Trajectory, Update, Var};
use brink::sim::keys;
use brink::sim::keys::within;

keys! {
    struct Reinforce {
        /// Discount γ of the returns.
        gamma: f64 = 0.9, within(0.0, 1.0);
        /// Weight of the entropy bonus.
        entropy_weight: f64 = 0.01, within(0.0, 1e3);
    }
}

const NEEDS: Needs = Needs {
    // No critic sees the global state, so trajectories need not keep it.
    signals: SignalKeys { critic_input: CriticInput::Observation, ..SignalKeys::CENTRALISED },
    policy: PolicyType::Stochastic,
    teacher: false,
};

pub static KIND: AlgorithmKind =
    AlgorithmKind::new::<Reinforce>("reinforce", NEEDS).with_preset(include_str!("reinforce.toml"));

impl Algorithm for Reinforce {
    const METRICS: &'static [&'static str] = &["policy_loss", "entropy"];
    const UNUSED_KEYS: &'static [&'static str] = CRITIC_KEYS;

    fn update<B: Backend>(
        &self,
        model: &mut Model<B>,
        update: &Update<'_, B>,
    ) -> Result<Vec<f64>, Halt> {
        let batches = ActorBatch::all(update);
        let advantages = self.advantages(update, &batches);
        let loss_fn = |group: usize, minibatch: &Minibatch<'_, B>, outputs: Var<'static, B>| {
            // The distribution leaves out forbidden choices, so masks need no code here.
            let policy = batches[group].policy(minibatch, &outputs);
            let actions = batches[group].actions(minibatch);
            let advantages = Var::from(minibatch.gather(&advantages[group]));
            let policy_loss = -(policy.log_prob(&actions) * &advantages);
            let entropy = policy.entropy(&actions);
            let loss = &policy_loss - self.entropy_weight as f32 * entropy.clone();
            minibatch.mean(&loss, || vec![policy_loss.detach(), entropy.detach()])
        };

        // The gradient holds only for the policy that played, so the default of one step is kept.
        let minibatches = Minibatches::new(update, self.passes(), &mut model.steps);
        let keys = &update.learning.networks;
        let adam = keys.adam(keys.actor_learning_rate);
        minibatches.minimise(&mut model.actors, &batches, adam, loss_fn)
    }

    /// Nothing here follows the budget, so a larger one carries stored runs on.
    fn dependence_on_budget(&self) -> Option<&'static str> {
        None
    }
}

impl Reinforce {
    /// Returns a column for each group: each decision's return, less the mean of the group's.
    fn advantages<B: Backend>(
        &self,
        update: &Update<'_, B>,
        batches: &[ActorBatch<'_, B>],
    ) -> Vec<Array<B>> {
        let reward = update.learning.signals.reward;
        let returns = Vec::from_iter(update.trajectories.iter().map(|it| self.returns(it, reward)));
        let return_of = |it: Decision<'_>| returns[it.episode()][it.slot()][it.agent()];
        let column = |batch: &ActorBatch<'_, B>| {
            let decisions = batch.decisions();
            let total: f64 = decisions.iter().map(return_of).sum();
            let baseline = total / decisions.iter().count().max(1) as f64;
            batch.column(|decision| (return_of(decision) - baseline) as f32)
        };
        batches.iter().map(column).collect()
    }

    /// Returns Gₜ = rₜ + γ·Gₜ₊₁ by slot and agent. Without a critic, nothing is bootstrapped.
    fn returns(&self, trajectory: &Trajectory, reward: Reward) -> Vec<Vec<f64>> {
        let mut running_returns = vec![0.0; trajectory.agents];
        let mut returns = vec![Vec::new(); trajectory.slots];
        for slot in (0..trajectory.slots).rev() {
            let reward_of = reward.in_slot(trajectory, slot);
            for (agent, running_return) in running_returns.iter_mut().enumerate() {
                // What an agent earns after it has left counts only for the team.
                if reward == Reward::Team || trajectory.life(agent).slots.contains(&slot) {
                    *running_return = reward_of(agent) + self.gamma * *running_return;
                }
            }
            returns[slot].clone_from(&running_returns);
        }
        returns
    }
}
