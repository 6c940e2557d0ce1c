//! One slot of a trace.

use super::action::Intent;
use super::cell::Cell;
use super::cost::{DelayEnergy, TaskOutcome};
use super::keys::Offloading;
use crate::TraceRecord;
use crate::trace::insert_list;
use crate::units::decode;

impl Cell {
    /// Writes the slot's record. Call it after the cost of `actions` is calculated and before the
    /// world advances.
    pub(super) fn trace(&self, actions: &[f32], record: &mut TraceRecord) {
        let world = &self.world;
        let devices = &self.world.devices;
        let tasks = || world.servers.iter().flat_map(|server| &server.tasks);
        let gains = |server| (0..devices.len()).map(move |device| world.gain(server, device));
        insert_list(
            record,
            "distance_m",
            world.channel.distance_m[..devices.len()].iter().copied(),
        );
        insert_list(record, "gain", gains(0));
        insert_list(record, "battery_j", devices.iter().map(|device| device.battery_j));
        insert_list(record, "max_cpu_ghz", devices.iter().map(|device| device.cpu_ghz[1]));
        insert_list(record, "queue_length", devices.iter().map(|device| device.queue_length));
        insert_list(record, "size_mb", devices.iter().map(|device| device.head.size_mb));
        insert_list(record, "work_gcycles", devices.iter().map(|device| device.head.work));
        insert_list(record, "edge_size_mb", tasks().map(|task| task.size_mb));
        insert_list(record, "edge_work_gcycles", tasks().map(|task| task.work));

        let keys = &self.model.keys;
        let intents = actions.chunks_exact(keys.action_size()).map(|row| Intent::read(keys, row));
        let chosen = || intents.clone().zip(devices);
        insert_list(
            record,
            "cpu_ghz",
            chosen().map(|(intent, device)| decode(intent.cpu, device.cpu_ghz)),
        );
        insert_list(
            record,
            "power_w",
            chosen().map(|(intent, _)| decode(intent.power, self.model.power_w)),
        );

        let mut requests = vec![false; devices.len()];
        let mut admissions = vec![false; devices.len()];
        let mut shares = vec![0.0; devices.len()];
        let mut delay_energies = vec![DelayEnergy::default(); devices.len()];
        for TaskOutcome { decision, admitted, delay_energy } in
            self.calculator.outcomes(&self.model)
        {
            requests[decision.device] = decision.request;
            admissions[decision.device] = admitted;
            shares[decision.device] = if admitted { decision.share } else { 0.0 };
            delay_energies[decision.device] = delay_energy;
        }
        insert_list(record, "request", requests);
        insert_list(record, "admitted", admissions);
        insert_list(record, "delay_s", delay_energies.iter().map(DelayEnergy::delay_s));
        insert_list(record, "energy_j", delay_energies.iter().map(DelayEnergy::energy_j));

        if self.model.keys.offloading == Offloading::Partial {
            insert_list(record, "offload_share", shares);
        }
        if world.servers.len() > 1 {
            let servers = || world.servers.iter().enumerate();
            insert_list(
                record,
                "server_gain",
                servers().map(|(index, _)| Vec::from_iter(gains(index))),
            );
            insert_list(
                record,
                "edge_server",
                servers().flat_map(|(index, server)| vec![index + 1; server.tasks.len()]),
            );
            let mut requested_servers = vec![0; devices.len()];
            for decision in self.calculator.decisions.iter().filter(|decision| decision.request) {
                requested_servers[decision.device] = decision.server + 1;
            }
            insert_list(record, "server", requested_servers);
        }
        if !world.mobility.is_static() {
            insert_list(record, "xy_m", devices.iter().map(|device| device.xy_m));
        }
        if self.model.keys.outage_share > 0.0 {
            insert_list(record, "server_up", world.outages.is_up.iter().copied());
        }
    }
}
