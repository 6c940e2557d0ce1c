//! The losses of IQL, VDN and QMIX.

use brink_rl::StateDict;

use crate::case::{Case, SLOTS};
use crate::off_policy::Step;
use crate::scalar::{Scalar, mean, sum};
use crate::textbook::{At, Networks, constants};

/// Returns the inputs and outputs of the network of the state, if the case has one.
pub fn mixer_sizes(case: &Case) -> Option<[usize; 2]> {
    let env_spec = &case.job.env_spec;
    match case.learning().kind.name {
        "vdn" => Some([env_spec.state, 1]),
        "qmix" => Some([
            env_spec.state,
            (env_spec.agents() + 2) * case.number("mixing_width") as usize + 1,
        ]),
        _ => None,
    }
}

/// Returns the heads' values. A dueling network's first are V + A − mean A.
fn head_values<S: Scalar>(at: &At<'_>, networks: &Networks<S>) -> Vec<S> {
    let mut outputs = at.outputs(networks);
    let heads = at.heads();
    if let Some(state_value) = outputs.get(heads[heads.len() - 1].output.end).cloned() {
        let advantages = &mut outputs[heads[0].output.clone()];
        let shift = state_value - mean(advantages.to_vec());
        advantages.iter_mut().for_each(|value| *value = value.clone() + shift.clone());
    }
    outputs
}

fn executed_value<S: Scalar>(at: &At<'_>, networks: &Networks<S>) -> S {
    let outputs = head_values(at, networks);
    let heads = at.heads().into_iter().enumerate().filter(|(_, it)| it.head.is_used(at.action()));
    sum(heads.map(|(index, head)| {
        let values = &outputs[head.output.clone()];
        let chosen = values[at.action()[head.action.start] as usize].clone();
        if index == 0 { chosen } else { chosen - values[at.best(&head, values)].clone() }
    }))
}

impl Step<'_> {
    fn best_target_value(&self, at: &At<'_>) -> f64 {
        let is_double = self.case.job.spec.settings["method.double_q"] == true;
        let values = |suffix| head_values(at, &self.case.actors(&self.before, at.group, suffix));
        values(".target")[at.best(&at.heads()[0], &values(if is_double { "" } else { ".target" }))]
    }

    pub fn check_dqn<S: Scalar>(&self) {
        let target_of = |(_, at): &(usize, At<'_>)| {
            let life = at.trajectory.life(at.agent);
            let is_next = |slot: &usize| *slot == life.slots.end || at.in_slot(*slot).is_active();
            let next = at.in_slot((at.slot + 1..=SLOTS).find(is_next).unwrap());
            let is_terminal = life.terminated && next.slot == life.slots.end;
            let next_value = if is_terminal { 0.0 } else { self.best_target_value(&next) };
            (at.slot..next.slot)
                .rfold(next_value, |value, it| 2.0 * at.in_slot(it).reward() + 0.8 * value)
        };
        let groups = self.case.job.env_spec.groups.len();
        let decisions: Vec<_> = (0..groups).map(|group| self.decisions(group, 0)).collect();
        let targets: Vec<Vec<_>> =
            decisions.iter().map(|it| it.iter().map(target_of).collect()).collect();
        let loss =
            |actors: &[Networks<S>]| {
                sum((0..groups).map(|group| {
                    let pairs = decisions[group].iter().zip(&targets[group]);
                    mean(pairs.map(|((_, at), &y)| {
                        (executed_value(at, &actors[group]) - y.into()).square()
                    }))
                }))
            };
        self.check_actors(loss);
        self.assert_td_loss(loss(&self.actors("")).value() / groups as f64);
    }

    /// Returns the team's value, where `utility` gives each active agent's.
    fn mix<S: Scalar>(
        &self,
        mixer: &Networks<S>,
        agents: &[At<'_>],
        utility: impl Fn(&At<'_>) -> S,
    ) -> S {
        let outputs = mixer.outputs(0, &constants(agents[0].state()));
        let utilities = agents.iter().map(|at| at.is_active().then(|| utility(at)));
        if self.case.learning().kind.name == "vdn" {
            return mean(utilities.map(|utility| utility.unwrap_or(outputs[0].clone())));
        }
        let utilities: Vec<S> = utilities.map(|utility| utility.unwrap_or(0.0.into())).collect();
        let width = self.case.number("mixing_width") as usize;
        let (weights, rest) = outputs.split_at(width * agents.len());
        let weight_of = |x: &S| (x.clone() + 1.0.into()).larger(S::from(-1.0) - x.clone());
        let terms = weights.chunks(agents.len()).enumerate().map(|(unit, weights)| {
            let products = weights.iter().zip(&utilities).map(|(w, q)| weight_of(w) * q.clone());
            let total = mean(products) + rest[unit].clone();
            let elu = if total.value() > 0.0 { total } else { total.exp() - 1.0.into() };
            weight_of(&rest[width + unit]) * elu
        });
        mean(terms) + rest[2 * width].clone()
    }

    pub fn check_decomposition<S: Scalar>(&self) {
        let Self { case, before, after, .. } = self;
        let mixer =
            |state: &StateDict, name| case.critics(state, name, mixer_sizes(case).unwrap(), 1);
        let target_of = |term @ (index, _)| {
            let next = self.agents(index, 1);
            let next_value =
                self.mix(&mixer(before, "mixer.target"), &next, |at| self.best_target_value(at));
            (self.agents(index, 0), self.td_target(term, next_value))
        };
        let targets: Vec<_> = self.terms().into_iter().map(target_of).collect();
        let loss = |actors: &[Networks<S>], mixer: &Networks<S>| {
            mean(targets.iter().map(|(agents, target)| {
                let value = self.mix(mixer, agents, |at| executed_value(at, &actors[at.group]));
                (value - (*target).into()).square()
            }))
        };
        let online = mixer(before, "mixer");
        self.check_actors(|actors| loss(actors, &online.constant()));
        let found: Vec<_> = after.iter().map(|state| mixer(state, "mixer.adam_m")).collect();
        let what = format!("the mixer of {}", case.name);
        online.assert_gradient(&found, &what, |mixer| loss(&self.actors(""), mixer));
        self.assert_td_loss(loss(&self.actors(""), &online.constant()).value());
    }
}
