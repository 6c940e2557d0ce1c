//! Searches for the joint action with the best reward in the current slot. They know the whole cell,
//! and are myopic: what an action does to later slots does not count.

use super::action::Intent;
use super::cell::Cell;
use super::keys::{NomaKeys, Offloading};
use super::policies::default_intent;

/// The exhaustive search prices at most this many offloading decisions in a slot.
const MAX_JOINT_DECISIONS: f64 = (1 << 20) as f64;
/// The powers and the shares that are tried, as numbers of an action.
const POWERS: [f32; 5] = [-1.0, -0.5, 0.0, 0.5, 1.0];
const SHARES: [f32; 8] = [-1.0, -0.75, -0.5, 0.0, 0.25, 0.5, 0.75, 1.0];
/// Later passes of a coordinate search gain next to nothing.
const PASSES: usize = 2;

/// Says why the cell is too large for the exhaustive search, if it is.
pub fn exhaustive_search_refusal(keys: &NomaKeys) -> Option<String> {
    let choices = (1 + keys.servers) as f64;
    let devices = keys.devices.most;
    let most = (1..).take_while(|&count| libm::pow(choices, count.into()) <= MAX_JOINT_DECISIONS);
    let most = most.count();
    (devices > most).then(|| {
        format!(
            "tries every joint decision, so it plays at most {most} devices here, and the cell has \
             {devices}: lower `scenario.devices`"
        )
    })
}

impl Cell {
    /// Writes the cheapest of all the ways to send each task to a server or keep it. Powers and any
    /// shares are then improved one device at a time.
    pub(super) fn search_exhaustively(&mut self, actions: &mut [f32]) {
        let choices = 1 + self.model.keys.servers;
        let decision_count = choices.pow(self.world.active.len() as u32);
        let mut best_code = 0;
        let mut best_reward = f64::NEG_INFINITY;
        for code in 0..decision_count {
            self.set_decisions(code);
            let reward = self.reward_of_intents(0.0);
            if reward > best_reward {
                best_code = code;
                best_reward = reward;
            }
        }
        self.set_decisions(best_code);
        if self.model.keys.offloading == Offloading::Partial {
            self.search_shares(0.0);
        }
        self.search_coordinates(0.0, &POWERS, |intent, _, power| Intent { power, ..intent });
        self.offload([], actions);
        self.write_intents(actions);
    }

    /// Changes the shares that `actions` send, wherever that improves the reward.
    pub(super) fn improve_shares(&mut self, marginal_weight: f64, actions: &mut [f32]) {
        let keys = &self.model.keys;
        let size = keys.action_size();
        let rows = self.world.active.iter().map(|active| &actions[active.device * size..][..size]);
        self.intents.clear();
        self.intents.extend(rows.map(|action| Intent::read(keys, action)));
        self.search_shares(marginal_weight);
        self.write_intents(actions);
    }

    fn search_shares(&mut self, marginal_weight: f64) {
        self.search_coordinates(marginal_weight, &SHARES, |intent, strongest_server, share| {
            match share > -1.0 {
                true => {
                    Intent { server: intent.server.or(Some(strongest_server)), share, ..intent }
                }
                false => Intent { server: None, share: 1.0, ..intent },
            }
        });
    }

    /// Gives each active device in turn the best of `values`, with the others held. `with_value`
    /// makes an intent from the current one, the device's strongest server and a value.
    fn search_coordinates(
        &mut self,
        marginal_weight: f64,
        values: &[f32],
        with_value: impl Fn(Intent, usize, f32) -> Intent,
    ) {
        let mut best_reward = self.reward_of_intents(marginal_weight);
        for index in std::iter::repeat_n(0..self.intents.len(), PASSES).flatten() {
            let mut best = self.intents[index];
            for &value in values {
                self.intents[index] = with_value(best, self.world.active[index].server, value);
                let reward = self.reward_of_intents(marginal_weight);
                if reward > best_reward {
                    best = self.intents[index];
                    best_reward = reward;
                }
            }
            self.intents[index] = best;
        }
    }

    /// Reads `code` as a digit for each active device: 0 to compute locally, or a server from 1.
    fn set_decisions(&mut self, mut code: usize) {
        let choices = 1 + self.model.keys.servers;
        self.intents.clear();
        for active in &self.world.active {
            let server = (code % choices).checked_sub(1);
            self.intents.push(default_intent(&self.world.devices[active.device], server));
            code /= choices;
        }
    }

    fn reward_of_intents(&mut self, marginal_weight: f64) -> f64 {
        let Self { model, world, calculator, intents, .. } = self;
        calculator.decode(model, world, |index, _| intents[index]);
        calculator.cost_of_decisions(model, &world.servers).reward(marginal_weight)
    }

    fn write_intents(&self, actions: &mut [f32]) {
        let keys = &self.model.keys;
        let size = keys.action_size();
        for (active, intent) in self.world.active.iter().zip(&self.intents) {
            intent.write(keys, &mut actions[active.device * size..][..size]);
        }
    }
}
