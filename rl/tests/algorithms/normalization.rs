//! What normalising and the agents' codes promise, for every algorithm and back end.

use brink_common::Trajectory;
use brink_nn::{Activation, Native};
use brink_rl::distribution::Sampler;
use brink_rl::{ActorLayout, Policy, StateDict};
use serde_json::json;

use crate::case::{self, Case, devices};

fn normalized(algorithm: &str) -> Case {
    let keys = json!({
        "algorithm": algorithm, "normalize_observations": true, "normalize_values": true,
        "agent_id": true, "reward": "own", "episodes_per_update": 3, "warmup_share": 0,
        "actor_delay": 1,
    });
    Case::new(&case::discrete_groups(), &[&keys])
}

/// Factors that are powers of two change no mantissa.
fn in_other_units(mut trajectory: Trajectory) -> Trajectory {
    let scale = |values: &mut [f32], exponent| {
        values.iter_mut().for_each(|value| *value = libm::ldexpf(*value, exponent));
    };
    scale(&mut trajectory.observations, 80);
    scale(&mut trajectory.states, -90);
    scale(&mut trajectory.rewards, -70);
    trajectory
}

#[test]
fn units_change_no_bit_of_an_update() {
    for algorithm in ["mappo", "maddpg", "matd3", "iql"] {
        let case = normalized(algorithm);
        let before = case.untrained();
        let plain = case.trajectories();
        let scaled: Vec<_> = plain.iter().cloned().map(in_other_units).collect();
        for device in devices() {
            let (expected, expected_metrics) = case.update(device, &before, &plain);
            let (found, metrics) = case.update(device, &before, &scaled);
            assert_eq!(metrics, expected_metrics, "{algorithm}");
            for group in 0..2 {
                let weights = |state| case.actors(state, group, "").parameters;
                assert!(
                    weights(&found) == weights(&expected) && weights(&found) != weights(&before)
                );
            }
        }
    }
}

fn trained_policy(case: &Case) -> Policy {
    let (state, _) = case.update(devices()[0], &case.untrained(), &case.trajectories());
    Policy::read(&case.learning().policy_layout(&case.job.env_spec), &state.tensors, "actor")
        .unwrap()
}

#[test]
fn the_statistics_travel_with_the_weights() {
    let case = normalized("mappo");
    let policy = trained_policy(&case);
    let received = Policy::from_parameter_bytes(policy.layout.clone(), &policy.parameter_bytes());
    assert_eq!(received.unwrap().normalizers(), policy.normalizers());
    let state = StateDict::untrained(&case.job, case.learning(), Some(&policy));
    let started = Policy::read(&policy.layout, &state.tensors, "actor").unwrap();
    assert_eq!(started.sha256(), policy.sha256());
    assert!(policy.normalizers().iter().flatten().all(|it| !it.scales().contains(&0.0)));
}

#[test]
fn rollouts_and_replay_give_a_network_the_same_inputs() {
    let policy = trained_policy(&normalized("iql"));
    let encoder = policy.encoder(1);
    let observations = [0.3, -2.0, 40.0, 0.1];
    let mut expected = [9.0; 8];
    for (member, input) in expected.chunks_mut(4).enumerate() {
        encoder.encode(&observations[2 * member..][..2], member, input);
    }
    let uploaded = brink_nn::Backend::upload(&Native, observations.into(), 2);
    assert_eq!(encoder.encode_all(&Native, uploaded, 0..2).download(), expected);
    assert_eq!([&expected[2..4], &expected[6..]], [[2.0, 0.0], [0.0, 2.0]]);
}

#[test]
fn a_large_groups_codes_are_short_and_distinct() {
    let mut group = case::continuous().groups.remove(0);
    group.agents = 1000;
    let layout = ActorLayout::new(&group, 1, &[4], Activation::Tanh).with_identities(1000);
    let code = |member| {
        let mut code = vec![0.0; layout.identity_width()];
        layout.write_identity(member, &mut code);
        Vec::from_iter(code.iter().map(|flag| flag.to_bits()))
    };
    assert_eq!(layout.identity_width(), 64);
    assert_eq!(std::collections::BTreeSet::from_iter((0..1000).map(code)).len(), 1000);
    assert_eq!(code(1003), code(3));
}

#[test]
fn a_run_with_more_agents_starts_with_the_policys_own_actions() {
    let keys = json!({"algorithm": "mappo", "agent_id": true, "normalize_observations": true});
    let mut env_spec = case::continuous();
    let policy = trained_policy(&Case::new(&env_spec, &[&keys]));
    env_spec.groups[0].agents = 5;
    let larger = Case::new(&env_spec, &[&keys]);
    let state = StateDict::untrained(&larger.job, larger.learning(), Some(&policy));
    let layout = larger.learning().policy_layout(&env_spec);
    let started = Policy::read(&layout, &state.tensors, "actor").unwrap();
    let actions = |policy| {
        let mut sampler = Sampler::new(policy, &env_spec);
        let mut actions = [0.0; 10];
        sampler.forward(&[0.5; 10], &[true; 5], &[]);
        sampler.mode(&mut actions);
        actions
    };
    let expected = actions(&policy);
    assert_eq!(actions(&started), expected);
    assert!(expected[..2] != expected[2..4] && expected[..4] == expected[6..]);
}
