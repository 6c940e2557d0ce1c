//! The rollouts' sampler against the textbook's distributions.

use brink_common::Trajectory;
use brink_common::random::Rng;
use brink_rl::Policy;
use brink_rl::distribution::Sampler;
use brink_rl::method::Exploration;
use serde_json::{Value, json};

use crate::case::{self, Case};

fn setup(method: &Value) -> (Case, Policy) {
    let case = Case::new(&case::mixed_groups(), &[&json!({"algorithm": "mr-mappo"}), method]);
    let layout = case.learning().policy_layout(&case.job.env_spec);
    let policy = Policy::read(&layout, &case.untrained().tensors, "actor").unwrap();
    (case, policy)
}

fn forward(sampler: &mut Sampler<'_>, trajectory: &Trajectory, slot: usize) {
    fn row<'a, T>(values: &'a [T], trajectory: &Trajectory, slot: usize) -> &'a [T] {
        values.chunks(values.len() / (trajectory.slots + 1)).nth(slot).unwrap()
    }
    let Trajectory { observations, active, action_masks, .. } = trajectory;
    sampler.forward(
        row(observations, trajectory, slot),
        row(active, trajectory, slot),
        row(action_masks, trajectory, slot),
    );
}

#[test]
fn an_episodes_log_probs_are_the_textbooks() {
    let methods = ["none", "gru"].map(|memory| {
        ["shared", "per-agent"].map(|actor| json!({"actor": actor, "memory": memory}))
    });
    for (case, policy) in methods.as_flattened().iter().map(setup) {
        let mut sampler = Sampler::new(&policy, &case.job.env_spec);
        for trajectory in case.trajectories() {
            sampler.reset();
            for slot in 0..trajectory.slots {
                forward(&mut sampler, &trajectory, slot);
                sampler.record();
            }
            for (index, found) in sampler.log_probs(&trajectory).into_iter().enumerate() {
                let at = case.at(&trajectory, index / trajectory.agents, index % trajectory.agents);
                let outputs = at.outputs(&case.actors(&case.untrained(), at.group, ""));
                let wanted =
                    if at.is_active() { at.evaluate(&outputs, at.action()).log_prob } else { 0.0 };
                assert!(
                    (f64::from(found) - wanted).abs() < 1e-5 * (1.0 + wanted.abs()),
                    "{found}, not {wanted}"
                );
            }
        }
    }
}

#[test]
fn no_way_of_choosing_makes_a_forbidden_choice_and_every_allowed_one_is_explored() {
    let (case, policy) = setup(&json!({}));
    let env_spec = &case.job.env_spec;
    let mut sampler = Sampler::new(&policy, env_spec);
    let trajectory = &case.trajectories()[0];
    let rng = &mut Rng::new(&[1]);
    let mut forbidden_choices = 0;
    for slot in 0..trajectory.slots {
        forward(&mut sampler, trajectory, slot);
        let mut joint_actions = vec![vec![0.0; env_spec.agents() * env_spec.action()]; 400];
        for (index, actions) in joint_actions.iter_mut().enumerate() {
            let exploration = Exploration { noise: None, epsilon: 0.5, samples: index % 8 < 4 };
            match index % 4 {
                0 => sampler.mode(actions),
                1 => sampler.sample(rng, actions),
                _ => sampler.explore(exploration, rng, actions),
            }
        }
        // A teacher picks choice 1 for every head, and gives way where that is forbidden.
        let mut teacher_actions = vec![1.0; joint_actions[0].len()];
        sampler.replace_forbidden(&mut teacher_actions, &joint_actions[0]);
        let agents = (0..env_spec.agents()).map(|agent| case.at(trajectory, slot, agent));
        for at in agents.filter(|at| at.is_active()) {
            let row = at.agent * env_spec.action()..(at.agent + 1) * env_spec.action();
            let mut is_teacher_allowed = true;
            for head in at.heads().iter().filter(|columns| !columns.head.is_continuous()) {
                let choices =
                    joint_actions.iter().map(|it| it[row.start + head.action.start] as usize);
                let choices = Vec::from_iter(choices.collect::<std::collections::BTreeSet<_>>());
                assert_eq!(choices, at.allowed(head));
                forbidden_choices += head.output.len() - choices.len();
                is_teacher_allowed &= choices.contains(&1) || !head.head.is_used(&[1.0]);
            }
            let wanted = if is_teacher_allowed {
                vec![1.0; row.len()]
            } else {
                joint_actions[0][row.clone()].to_vec()
            };
            assert_eq!(teacher_actions[row], wanted);
        }
    }
    assert!(forbidden_choices > 0);
}

#[test]
fn a_squashed_policy_adds_its_own_noise_before_tanh() {
    let (case, policy) = setup(&json!({"algorithm": "masac"}));
    let env_spec = &case.job.env_spec;
    let mut trajectory = case.trajectories().swap_remove(0);
    trajectory.active.fill(true);
    let mut sampler = Sampler::new(&policy, env_spec);
    forward(&mut sampler, &trajectory, 0);
    let mut actions = vec![0.0; env_spec.agents() * env_spec.action()];
    let exploration = case.learning().exploration(2999).unwrap();
    sampler.explore(exploration, &mut Rng::new(&[1]), &mut actions);

    let outputs = case.at(&trajectory, 0, 0).outputs(&case.actors(&case.untrained(), 0, ""));
    let mut rng = Rng::new(&[1]);
    for (index, &found) in actions[..2].iter().enumerate() {
        let std = libm::exp(3.5 * libm::tanh(outputs[2 + index]) - 1.5);
        let wanted = libm::tanh(outputs[index] + std * rng.normal());
        assert!((f64::from(found) - wanted).abs() < 1e-5, "{found}, not {wanted}");
    }
}
