//! A variant of the NOMA cell that spares devices whose battery is low.

use brink::sim::keys::within;
use brink::sim::noma::Cell;
use brink::sim::random::Rng;
use brink::sim::{Outcome, Variant, keys};

keys! {
    pub struct BatteryAware {
        /// A battery below this is low.
        low_battery_j: f64 = 50.0, within(0.0, 1e9);
        /// What the team loses when a device with a low battery computes locally.
        low_battery_penalty: f64 = 0.1, within(0.0, 1e3);
    }
}

impl BatteryAware {
    fn is_low(&self, cell: &Cell, device: usize) -> bool {
        cell.world.devices[device].battery_j < self.low_battery_j
    }

    /// The number of devices that compute locally on a low battery.
    fn count_strained(&self, cell: &Cell, outcomes: &[Outcome]) -> f64 {
        let local = outcomes.iter().filter(|outcome| outcome.server.is_none());
        local.filter(|outcome| self.is_low(cell, outcome.agent)).count() as f64
    }

    fn offload_low_batteries(&self, cell: &Cell, actions: &mut [f32]) {
        let low = cell.world.active.iter().filter(|active| self.is_low(cell, active.device));
        cell.offload(low.map(|active| (active.device, active.server)), actions);
    }
}

impl Variant for BatteryAware {
    type Base = Cell;

    const KIND: &str = "battery-aware";
    const OBSERVATIONS: &[&str] = &["is_low"];
    const FIGURES: &[&str] = &["strained_slots"];
    const POLICIES: &[&str] = &["offload-the-low"];
    const CANDIDATES: &[&str] = &["low"];

    fn observe(&self, cell: &Cell, device: usize, features: &mut [f32]) {
        features[0] = self.is_low(cell, device).into();
    }

    fn reward(&self, cell: &Cell, outcomes: &[Outcome]) -> f64 {
        -self.low_battery_penalty * self.count_strained(cell, outcomes)
    }

    fn measure(&self, cell: &Cell, outcomes: &[Outcome], metrics: &mut [f64]) {
        metrics[0] += self.count_strained(cell, outcomes);
    }

    fn act(&self, cell: &mut Cell, _: usize, _: &mut Rng, actions: &mut [f32]) {
        self.offload_low_batteries(cell, actions);
    }

    fn propose(&self, cell: &mut Cell, _: usize, actions: &mut [f32]) {
        self.offload_low_batteries(cell, actions);
    }
}
