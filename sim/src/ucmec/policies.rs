//! The fixed policies and the master's candidates.

use super::ACTION;
use super::episode::Episode;
use super::figures::team_reward;
use crate::choices;
use crate::master::Master;
use crate::mobility::distance_m;
use crate::random::Rng;

choices! {
    pub enum Policy {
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
fn write(actions: &mut [f32], mut action_of: impl FnMut(usize) -> [usize; ACTION]) {
    for (user, action) in actions.as_chunks_mut().0.iter_mut().enumerate() {
        *action = action_of(user).map(|index| index as f32);
    }
}

impl Episode {
    pub(super) fn play(&mut self, policy: Policy, rng: &mut Rng, actions: &mut [f32]) {
        match policy {
            Policy::LocalAll => self.propose(Candidate::LocalAll as usize, actions),
            Policy::EdgeAll => self.propose(Candidate::EdgeAll as usize, actions),
            Policy::Search => self.propose(Candidate::Search as usize, actions),
            Policy::Random => {
                let keys = &self.world.keys;
                write(actions, |_| {
                    [rng.below(keys.cpus() + 1), rng.below(keys.power_levels.len())]
                });
            }
        }
    }

    /// From all local, moves one user after another until none can lower the total delay, and
    /// leaves the result in the pricer. It ends because every move lowers that total.
    fn search(&mut self) {
        let users = self.world.keys.users;
        (0..users).for_each(|user| self.pricer.choose(&self.world.keys, user, 0, 0));
        let (mut total_s, mut settled) = (self.pricer.price_choices(&self.world), 0);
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
    /// the new total. Prices the uplink once a level and the fronthaul once a CPU.
    fn move_user(&mut self, user: usize, total_s: f64) -> f64 {
        let Self { world, pricer, trial_rates, .. } = self;
        if world.tasks[user].is_none() {
            return total_s;
        }
        let keys = &*world.keys;
        let mut best = (total_s, pricer.choices[user], pricer.levels[user]);
        let mut consider = |total_s: f64, choice, level| {
            if total_s < best.0 {
                best = (total_s, choice, level);
            }
        };
        if pricer.choices[user] > 0 {
            pricer.choose(keys, user, 0, 0);
            consider(pricer.price_choices(world), 0, 0);
        }
        trial_rates.clear();
        for level in 0..keys.power_levels.len() {
            pricer.choose(keys, user, 1, level);
            pricer.transmit(world);
            trial_rates.extend_from_slice(&pricer.uplink_bps);
        }
        for choice in (1..=keys.cpus()).filter(|&choice| world.is_open(choice)) {
            pricer.choices[user] = choice;
            pricer.relay(world);
            for (level, rates) in trial_rates.chunks_exact(keys.users).enumerate() {
                pricer.uplink_bps.copy_from_slice(rates);
                consider(pricer.compute(world), choice, level);
            }
        }
        pricer.choose(keys, user, best.1, best.2);
        best.0
    }
}

impl Master for Episode {
    fn propose(&mut self, candidate: usize, actions: &mut [f32]) {
        match Candidate::ALL[candidate] {
            Candidate::LocalAll => actions.fill(0.0),
            Candidate::EdgeAll => {
                let (world, keys, full) =
                    (&self.world, &self.world.keys, self.world.keys.full_level());
                write(actions, |user| {
                    let xy = world.network.layout.user_xy_m[user];
                    let cpus = (1..).zip(&keys.cpu_positions_m).filter(|cpu| world.is_open(cpu.0));
                    let distances = cpus.map(|(choice, &cpu)| (choice, distance_m(xy, cpu)));
                    [distances.min_by(|a, b| a.1.total_cmp(&b.1)).map_or(0, |cpu| cpu.0), full]
                });
            }
            Candidate::Search => {
                self.search();
                write(actions, |user| [self.pricer.choices[user], self.pricer.levels[user]]);
            }
        }
    }

    fn appraise(&mut self, actions: &[f32]) -> f64 {
        team_reward(&self.world.keys, self.pricer.price(&self.world, actions))
    }

    fn spare(&mut self) -> &mut Vec<f32> {
        &mut self.proposal
    }
}
