//! One NOMA cell: devices with batteries and queues of tasks, and one edge server.
//! The model is set out in `docs/noma.md`.

mod cell;
mod defaults;
mod figures;
mod keys;
mod model;
mod observation;
mod picture;
mod policies;
mod pricing;
mod server;
mod sizes;
mod swarm;
#[cfg(test)]
mod tests;
mod trace;
mod world;

use std::sync::Arc;

use self::cell::Cell;
use self::keys::NomaKeys;
use self::model::Model;
use self::observation::{BINS, OBSERVATION};
use self::policies::{Candidate, Policy};
use crate::keys::{Keys, Table};
use crate::picture::Breakdown;
use crate::{Distribution, Environment, Head, Scenario, ScenarioKind, Shapes, Stance};

/// Numbers in a device's action: whether to offload, CPU speed, transmit power.
const ACTION: usize = 3;

pub static KIND: ScenarioKind = ScenarioKind {
    name: "noma",
    figures: &figures::FIGURES,
    main_figures: &["cost", "delay_s", "energy_j", "latency_s", "completed_share"],
    fixed_policies: Policy::WORDS,
    candidates: Candidate::WORDS,
    method_defaults: defaults::method_defaults,
    keys: NomaKeys::docs,
    build: |table| Ok(Arc::new(Noma(Arc::new(Model::new(NomaKeys::resolve(table)?))))),
};

struct Noma(Arc<Model>);

impl Scenario for Noma {
    fn keys(&self) -> Table {
        self.0.keys.table()
    }

    fn shapes(&self, _: Stance) -> Shapes {
        let NomaKeys { devices, slots, .. } = self.0.keys;
        let distribution = Distribution::Gaussian { size: ACTION };
        Shapes {
            agents: devices,
            slots,
            observation: OBSERVATION,
            state: devices * OBSERVATION + BINS,
            heads: vec![Head { distribution, used_when: None }],
        }
    }

    fn breakdowns(&self) -> &'static [Breakdown] {
        &picture::BREAKDOWNS
    }

    fn environment(&self, _: u64, stance: Stance) -> Box<dyn Environment> {
        Box::new(Cell::new(self.0.clone(), stance))
    }
}
