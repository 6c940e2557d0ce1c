//! The cell as an [`Environment`].

use std::sync::Arc;

use super::action::Intent;
use super::cost::{CostCalculator, TaskOutcome};
use super::keys::Objective;
use super::metrics::{EpisodeTotals, METRIC_NAMES};
use super::model::Model;
use super::policies::{FixedPolicy, Saving};
use super::service::{ServiceMetrics, late_task_count, squared_latency_sum};
use super::swarm::ParticleSwarm;
use super::world::{Device, World};
use crate::TaskLatencies;
use crate::data::Split;
use crate::master::Master;
use crate::picture::Picture;
use crate::random::Rng;
use crate::{Base, Ending, Environment, Outcome, ScenarioKind, Stance, TraceRecord, View};

/// The NOMA cell's environment.
#[derive(Debug)]
pub struct Cell {
    pub model: Arc<Model>,
    pub world: World,
    reward_stance: Stance,
    totals: EpisodeTotals,
    // The rest are scratch buffers, kept so that a slot allocates nothing.
    pub(super) calculator: CostCalculator,
    pub(super) savings: Vec<Saving>,
    /// An action for each active device, which a search improves.
    pub(super) intents: Vec<Intent>,
    pub(super) swarm: ParticleSwarm,
    pub(super) proposal: Vec<f32>,
}

impl Cell {
    pub(super) fn new(model: Arc<Model>, reward_stance: Stance) -> Self {
        Self {
            model,
            world: World::empty(),
            reward_stance,
            totals: EpisodeTotals::default(),
            calculator: CostCalculator::default(),
            savings: Vec::new(),
            intents: Vec::new(),
            swarm: ParticleSwarm::default(),
            proposal: Vec::new(),
        }
    }

    fn latencies(&self) -> TaskLatencies {
        self.world.tracker.latencies(self.world.slot, self.model.keys.slot_s)
    }

    /// Carries out the action whose cost was calculated last, and returns the slot's latency cost.
    fn advance(&mut self, mut agent_rewards: Option<&mut [f32]>) -> f64 {
        let Self { model, world, totals, .. } = self;
        let waited_s = world.tasks() as f64 * model.keys.slot_s;
        let mut slot_energy_j = 0.0;
        totals.arrived += world.arrivals;
        totals.waited_s += waited_s;
        for server in &mut world.servers {
            slot_energy_j += server.spent_j;
            server.serve(|task| world.tracker.finish_part(task, world.slot));
        }
        for TaskOutcome { decision, admitted, delay_energy } in self.calculator.outcomes(model) {
            let device = &mut world.devices[decision.device];
            let queued_s = f64::from(device.queue_length) * model.keys.slot_s;
            let mut spent_j = 0.0;
            if admitted {
                totals.add_admitted(&delay_energy, decision.share);
                let task = world.tracker.split_head(decision.device);
                world.servers[decision.server].admit(task, decision.size_mb, decision.work);
                device.head.size_mb -= decision.size_mb;
                device.head.work -= decision.work;
                spent_j = delay_energy.uplink_j;
            } else {
                totals.local.add(&delay_energy);
            }
            spent_j += run_head_task(model, device, decision.cpu_ghz, device.battery_j - spent_j);
            if device.head.work == 0.0 {
                device.drop_head();
                world.tracker.pop_head(decision.device, world.slot);
            }
            totals.battery_spent_j += spent_j;
            slot_energy_j += spent_j;
            device.battery_j = (device.battery_j - spent_j).max(0.0);
            if let Some(rewards) = &mut agent_rewards {
                let cost_reward = delay_energy.cost(model).reward(model.reward_marginal_weight());
                // A server's tasks have no owner, so a device pays for one when it is admitted.
                rewards[decision.device] = match model.keys.objective {
                    Objective::Cost => cost_reward,
                    Objective::Latency if admitted => cost_reward - model.cost_of(queued_s, 0.0),
                    Objective::Latency => -model.cost_of(queued_s, spent_j),
                } as f32;
            }
        }
        totals.spent_energy_j += slot_energy_j;
        world.next_slot(model);
        model.cost_of(waited_s, slot_energy_j) / world.devices.len() as f64
    }
}

/// Runs a device's head task for a slot, as far as `available_j` pays, and returns the energy spent.
fn run_head_task(model: &Model, device: &mut Device, cpu_ghz: f64, available_j: f64) -> f64 {
    let j_per_gcycle = model.device_j_per_gcycle(cpu_ghz);
    let mut work_done = device.head.work.min(cpu_ghz * model.keys.slot_s);
    if work_done * j_per_gcycle > available_j {
        work_done = work_done.min(available_j / j_per_gcycle);
    }
    device.head.work -= work_done;
    work_done * j_per_gcycle
}

impl Environment for Cell {
    fn set_split(&mut self, split: Split) {
        self.world.episode_data.playback.split = split;
    }

    fn reset(&mut self, episode_seed: u64) -> usize {
        self.totals = EpisodeTotals::default();
        self.world.reset(&self.model, episode_seed);
        self.world.devices.len()
    }

    fn observe(&self, view: View<'_>) {
        self.model.sight.observe(&self.model, &self.world, view);
    }

    fn action_masks(&self, masks: &mut [bool]) {
        self.world.outages.write_action_masks(masks, self.model.keys.mask_size());
    }

    fn step(
        &mut self,
        actions: &[f32],
        rewards: &mut [f32],
        mut trace: Option<&mut TraceRecord>,
    ) -> Option<Ending> {
        let cost = self.calculator.joint_cost(&self.model, &self.world, actions);
        if let Some(record) = &mut trace {
            self.trace(actions, record);
        }
        let is_independent = self.reward_stance == Stance::Independent;
        if is_independent {
            rewards.fill(0.0);
        }
        let latency_cost = self.advance(is_independent.then_some(rewards));
        let reward = match self.model.keys.objective {
            Objective::Cost => cost.reward(self.model.reward_marginal_weight()),
            Objective::Latency => 0.0 - latency_cost,
        };
        if !is_independent {
            rewards.fill(reward as f32);
        }
        if let Some(record) = trace {
            record.insert("cost".into(), cost.direct.into());
            record.insert("reward".into(), reward.into());
        }
        self.totals.cost += cost.direct;
        self.totals.reward += reward;
        self.totals.latency_cost += latency_cost;
        (self.world.slot >= self.model.keys.slots).then_some(Ending::Truncated)
    }

    fn figures(&self) -> Vec<f64> {
        let World { tracker, slot, .. } = &self.world;
        let service = ServiceMetrics::measure(&self.model.keys, tracker, *slot);
        self.totals.metrics(tracker.finished_count(), service).into()
    }

    fn running_figures(&self, metrics: &[usize]) -> Vec<f64> {
        let running = |&metric: &usize| match METRIC_NAMES[metric] {
            "completed_share" => self.world.tracker.finished_count() as f64,
            "late_share" => late_task_count(&self.model.keys, &self.latencies()) as f64,
            "latency_p95_s" => squared_latency_sum(&self.latencies()),
            name => self.totals.numerator_of(name).unwrap_or_else(|| self.figures()[metric]),
        };
        metrics.iter().map(running).collect()
    }

    fn task_latencies(&self) -> Option<TaskLatencies> {
        Some(self.latencies())
    }

    fn act(&mut self, policy: usize, rng: &mut Rng, actions: &mut [f32]) {
        self.play(FixedPolicy::ALL[policy], rng, actions);
    }

    fn refine(&mut self, candidates: &[usize], actions: &mut [f32]) -> Option<usize> {
        self.keep_best(candidates, actions)
    }

    fn picture(&self, trace: &[TraceRecord]) -> Option<Picture> {
        Some(super::picture::draw(&self.model, &self.world, trace))
    }
}

impl Base for Cell {
    const KIND: &'static ScenarioKind = &super::KIND;

    fn foresee(&mut self, actions: &[f32], outcomes: &mut Vec<Outcome>) {
        self.calculator.joint_cost(&self.model, &self.world, actions);
        for TaskOutcome { decision, admitted, delay_energy } in
            self.calculator.outcomes(&self.model)
        {
            outcomes.push(Outcome {
                agent: decision.device,
                server: admitted.then_some(decision.server),
                delay_s: delay_energy.delay_s(),
                energy_j: delay_energy.energy_j(),
            });
        }
    }
}
