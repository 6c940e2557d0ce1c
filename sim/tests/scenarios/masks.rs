//! Action masks, which forbid the servers that are down.

use brink_sim::{ScenarioKind, Stance, noma, ucmec};
use serde_json::{Value, json};

use crate::player::{Player, build, merged};
use crate::variant;

const SLOTS: usize = 30;

/// A setting with outages, in which the action is a choice of server.
struct Case {
    kind: &'static ScenarioKind,
    keys: Value,
    /// The trace's field that says which servers are up.
    up_field: &'static str,
}

impl Case {
    fn player(&self, more_keys: Value) -> Player {
        Player::new(self.kind, &merged(self.keys.clone(), more_keys))
    }
}

fn cases() -> [Case; 5] {
    let outages = json!({"outage_share": 0.4, "outage_slots": 2, "slots": SLOTS});
    let case = |kind, keys, up_field| Case { kind, keys: merged(outages.clone(), keys), up_field };
    [
        case(&noma::KIND, json!({"offload_head": "categorical"}), "server_up"),
        case(&noma::KIND, json!({"servers": 3}), "server_up"),
        case(&noma::KIND, json!({"action_levels": 3, "offloading": "partial"}), "server_up"),
        case(&ucmec::KIND, json!({}), "cpu_up"),
        case(&variant::KIND, json!({}), "cpu_up"),
    ]
}

#[test]
fn masks_forbid_the_servers_that_are_down_and_nothing_else() {
    for case in cases() {
        // An episode that is one slot longer shows which servers are up after the last step.
        let slots = case.player(json!({"slots": SLOTS + 1})).episode("random", 3);
        let mut player = case.player(json!({"mask_outages": true}));
        let mut forbidden = 0;
        player.reset(3);
        for (index, slot) in slots.iter().enumerate() {
            let is_up: Vec<bool> =
                serde_json::from_value(slot.trace[case.up_field].clone()).unwrap();
            let mut mask = vec![true; player.env_spec.mask()];
            mask[1..=is_up.len()].copy_from_slice(&is_up);
            assert_eq!(player.action_masks(), mask.repeat(player.env_spec.agents()), "{index}");
            forbidden += usize::from(mask.contains(&false));
            if index < SLOTS {
                player.act("random");
                player.step();
            }
        }
        assert!(forbidden > 0, "{}", case.keys);
    }
}

#[test]
fn masking_changes_no_draw() {
    for case in cases() {
        let mut masked = case.player(json!({"mask_outages": true}));
        let mut unmasked = case.player(json!({}));
        assert_eq!(unmasked.env_spec.mask(), 0);
        assert_eq!(masked.episode("random", 5), unmasked.episode("random", 5));
        assert_eq!(masked.environment.figures(), unmasked.environment.figures());
        assert!(build(case.kind, &case.keys).unwrap().design_keys().contains(&"mask_outages"));
    }
}

#[test]
fn the_key_is_listed_where_it_has_an_effect() {
    for Case { kind, keys, .. } in cases() {
        let scenario = build(kind, &merged(keys, json!({"mask_outages": true}))).unwrap();
        let inert_keys = scenario.inert_keys(Stance::Cooperative);
        assert_eq!(scenario.keys()["mask_outages"], true);
        assert!(inert_keys.iter().all(|inert| inert.key != "mask_outages"));
    }
}

#[test]
fn the_key_is_inert_and_left_out_where_there_is_nothing_to_mask() {
    for (kind, keys, cause) in [
        (&noma::KIND, json!({"servers": 3}), "outage_share"),
        (&noma::KIND, json!({"outage_share": 0.4}), "offload_head"),
        (&ucmec::KIND, json!({}), "outage_share"),
        (&variant::KIND, json!({}), "outage_share"),
    ] {
        let scenario = build(kind, &merged(keys, json!({"mask_outages": true}))).unwrap();
        let inert_keys = scenario.inert_keys(Stance::Cooperative);
        assert!(inert_keys.iter().any(|inert| inert.key == "mask_outages" && inert.cause == cause));
        assert!(!scenario.keys().contains_key("mask_outages"));
        assert_eq!(scenario.env_spec(Stance::Cooperative).mask(), 0);
    }
}
