//! The fixed policies and the master's candidates.

use super::ACTION_SIZE;
use super::episode::Episode;
use super::metrics::team_reward;
use crate::choices;
use crate::master::Master;
use crate::mobility::distance_m;
use crate::random::Rng;

choices! {
    pub enum FixedPolicy {
        LocalAll = "local-all",
        EdgeAll = "edge-all",
        Random = "random",
        Search = "search",
    }
}

choices! {
    pub enum Candidate {
        LocalAll = "local-all",
        EdgeAll = "edge-all",
        Search = "search",
    }
}

/// Writes the choice and level that `action_of` gives each user.
fn write_actions(actions: &mut [f32], mut action_of: impl FnMut(usize) -> [usize; ACTION_SIZE]) {
    for (user, action) in actions.as_chunks_mut().0.iter_mut().enumerate() {
        *action = action_of(user).map(|index| index as f32);
    }
}

/// One user's action, with the total delay that it leads to.
struct Move {
    total_s: f64,
    choice: usize,
    level: usize,
}

impl Episode {
    pub(super) fn play(&mut self, policy: FixedPolicy, rng: &mut Rng, actions: &mut [f32]) {
        match policy {
            FixedPolicy::LocalAll => self.propose(Candidate::LocalAll as usize, actions),
            FixedPolicy::EdgeAll => self.propose(Candidate::EdgeAll as usize, actions),
            FixedPolicy::Search => self.propose(Candidate::Search as usize, actions),
            FixedPolicy::Random => {
                let keys = &self.world.keys;
                write_actions(actions, |_| {
                    [rng.below(keys.cpus() + 1), rng.below(keys.power_levels.len())]
                });
            }
        }
    }

    /// Runs a best-response search. From all local, it moves one user after another until none can
    /// lower the total delay, and leaves the result in the calculator. It ends because every move
    /// lowers that total.
    fn search(&mut self) {
        let users = self.world.keys.users;
        (0..users).for_each(|user| self.calculator.set_action(&self.world.keys, user, 0, 0));
        let mut total_s = self.calculator.total_delay_of_choices(&self.world);
        let mut settled = 0;
        for user in (0..users).cycle() {
            let moved_s = self.move_user(user, total_s);
            // A user that has just moved is at its best too.
            settled = if moved_s < total_s { 1 } else { settled + 1 };
            total_s = moved_s;
            if settled == users {
                break;
            }
        }
    }

    /// Gives `user` the action with the least total delay, if that is below `total_s`, and returns
    /// the new total. It calculates the uplink once a level and the fronthaul once a CPU.
    fn move_user(&mut self, user: usize, total_s: f64) -> f64 {
        let Self { world, calculator, trial_rates, .. } = self;
        if world.tasks[user].is_none() {
            return total_s;
        }
        let keys = &*world.keys;
        let mut best =
            Move { total_s, choice: calculator.choices[user], level: calculator.levels[user] };
        let mut consider = |total_s: f64, choice, level| {
            if total_s < best.total_s {
                best = Move { total_s, choice, level };
            }
        };
        if calculator.choices[user] > 0 {
            calculator.set_action(keys, user, 0, 0);
            consider(calculator.total_delay_of_choices(world), 0, 0);
        }
        trial_rates.clear();
        for level in 0..keys.power_levels.len() {
            calculator.set_action(keys, user, 1, level);
            calculator.calculate_uplink_rates(world);
            trial_rates.extend_from_slice(&calculator.uplink_bps);
        }
        for choice in (1..=keys.cpus()).filter(|&choice| world.is_open(choice)) {
            calculator.choices[user] = choice;
            calculator.calculate_fronthaul_rates(world);
            for (level, rates) in trial_rates.chunks_exact(keys.users).enumerate() {
                calculator.uplink_bps.copy_from_slice(rates);
                consider(calculator.calculate_delays(world), choice, level);
            }
        }
        calculator.set_action(keys, user, best.choice, best.level);
        best.total_s
    }
}

impl Master for Episode {
    fn propose(&mut self, candidate: usize, actions: &mut [f32]) {
        match Candidate::ALL[candidate] {
            Candidate::LocalAll => actions.fill(0.0),
            Candidate::EdgeAll => {
                let world = &self.world;
                let keys = &self.world.keys;
                let full_level = self.world.keys.full_level();
                write_actions(actions, |user| {
                    let xy = world.network.layout.user_xy_m[user];
                    let cpus = (1..)
                        .zip(&keys.cpu_positions_m)
                        .filter(|&(choice, _)| world.is_open(choice));
                    let distances = cpus.map(|(choice, &cpu)| (choice, distance_m(xy, cpu)));
                    let nearest = distances.min_by(|(_, a), (_, b)| a.total_cmp(b));
                    [nearest.map_or(0, |(choice, _)| choice), full_level]
                });
            }
            Candidate::Search => {
                self.search();
                write_actions(actions, |user| {
                    [self.calculator.choices[user], self.calculator.levels[user]]
                });
            }
        }
    }

    fn appraise(&mut self, actions: &[f32]) -> f64 {
        team_reward(&self.world.keys, self.calculator.total_delay(&self.world, actions))
    }

    fn spare(&mut self) -> &mut Vec<f32> {
        &mut self.proposal
    }
}
