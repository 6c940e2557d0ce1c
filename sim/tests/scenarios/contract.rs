//! What every scenario promises, on ordinary settings and at the limits of its keys.

use brink_experiment::Catalog;
use brink_sim::{ScenarioKind, Stance};
use proptest::prelude::*;
use serde_json::{Value, json};

use crate::player::{Player, build, policies, seeded};
use crate::{noma, ucmec};

type Setting = (&'static ScenarioKind, Value);

fn either(
    noma: impl Strategy<Value = Value>,
    ucmec: impl Strategy<Value = Value>,
) -> impl Strategy<Value = Setting> {
    prop_oneof![(Just(&brink_sim::noma::KIND), noma), (Just(&brink_sim::ucmec::KIND), ucmec)]
}

fn ordinary() -> impl Strategy<Value = Setting> {
    either(noma::ordinary(), ucmec::ordinary())
}

fn extreme() -> impl Strategy<Value = Setting> {
    either(noma::extreme(), ucmec::extreme())
}

fn stances() -> impl Strategy<Value = Stance> {
    prop_oneof![Just(Stance::Cooperative), Just(Stance::Independent)]
}

proptest! {
    #![proptest_config(seeded(3000))]

    #[test]
    fn any_accepted_setting_gives_finite_numbers(
        (kind, keys) in extreme(), stance in stances(), seed: u64,
    ) {
        let mut player = Player::with(kind, &keys, seed, stance);
        for policy in policies(kind).into_iter().filter(|&name| name != "pso" || seed % 8 == 0) {
            for slot in player.episode(policy, seed) {
                let numbers = [slot.observations, slot.state, slot.rewards].concat();
                prop_assert!(numbers.iter().all(|x| x.is_finite()), "{policy}: {numbers:?}");
                // JSON has null in place of a number that is not finite.
                prop_assert!(!json!(slot.trace).to_string().contains("null"), "{policy}");
            }
            let metrics = player.environment.figures();
            prop_assert!(metrics.iter().all(|x| x.is_finite()), "{policy}: {metrics:?}");
            prop_assert!(player.observe().state.iter().all(|x| x.is_finite()));
        }
    }
}

proptest! {
    #![proptest_config(seeded(96))]

    #[test]
    fn an_episode_is_independent_of_the_one_before((kind, keys) in ordinary(), seed: u64) {
        let mut used = Player::new(kind, &keys);
        for policy in policies(kind) {
            let mut fresh = Player::new(kind, &keys);
            used.episode("edge-all", !seed);
            prop_assert_eq!(used.episode(policy, seed), fresh.episode(policy, seed));
            prop_assert_eq!(used.environment.figures(), fresh.environment.figures());
        }
    }

    #[test]
    fn the_stance_changes_neither_world_nor_metrics((kind, keys) in ordinary(), seed: u64) {
        let play = |stance| {
            let mut player = Player::with(kind, &keys, 1, stance);
            let slots = player.episode("random", seed);
            (Vec::from_iter(slots.into_iter().map(|slot| slot.trace)), player.environment.figures())
        };
        prop_assert_eq!(play(Stance::Cooperative), play(Stance::Independent));
    }

    #[test]
    fn the_master_is_never_worse_than_the_policy(
        (kind, keys) in ordinary(), policy: prop::sample::Index, subset in 0..8usize, seed: u64,
    ) {
        let policy = *policy.get(&policies(kind));
        let candidates: Vec<_> = (0..kind.candidates.len()).filter(|c| subset >> c & 1 == 1).collect();
        let mut guided = Player::new(kind, &keys);
        let mut unguided = Player::new(kind, &keys);
        let mut history: Vec<Vec<f32>> = Vec::new();
        guided.reset(seed);
        for _ in 0..guided.env_spec.slots {
            guided.act(policy);
            // The unguided player replays the episode so far, and then plays the policy's own
            // action.
            unguided.reset(seed);
            let mut policy_reward = 0.0;
            for actions in history.iter().chain([&guided.actions]) {
                unguided.actions.clone_from(actions);
                policy_reward = unguided.step().rewards[0];
            }
            match guided.environment.refine(&candidates, &mut guided.actions) {
                Some(winner) => prop_assert!(candidates.contains(&winner) && guided.actions != unguided.actions),
                None => prop_assert_eq!(&guided.actions, &unguided.actions),
            }
            prop_assert_eq!(guided.environment.refine(&candidates, &mut guided.actions), None);
            prop_assert!(guided.step().rewards[0] >= policy_reward);
            history.push(guided.actions.clone());
        }
    }

    #[test]
    fn resolved_keys_resolve_to_themselves((kind, keys) in prop_oneof![ordinary(), extreme()]) {
        let resolved = build(kind, &keys).unwrap().keys();
        prop_assert_eq!((kind.build)(&resolved).unwrap().keys(), resolved);
    }
}

#[test]
fn every_kind_names_its_metrics() {
    for kind in Catalog::default().kinds() {
        let mut player = Player::new(kind, &json!({}));
        let slots = player.episode("random", 0);
        assert_eq!(player.environment.figures().len(), kind.figures.len());
        assert!(kind.main_figures.iter().all(|name| kind.figures.contains(name)));
        let reward: f64 = slots.iter().map(|slot| f64::from(slot.rewards[0])).sum();
        assert!((reward / player.metric("reward") - 1.0).abs() < 1e-6);
    }
}
