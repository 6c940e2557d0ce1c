//! One slot of a trace.

use super::ACTION;
use super::cell::Cell;
use super::pricing::{Charge, Price};

use crate::environment::TraceRecord;
use crate::trace::put_list;
use crate::units::decode;

impl Cell {
    /// To be called after pricing `actions` and before the world advances.
    pub(super) fn trace(&self, actions: &[f32], price: Price, record: &mut TraceRecord) {
        let (devices, server) = (&self.world.devices, &self.world.server.tasks);
        put_list(record, "distance_m", devices.iter().map(|device| device.distance_m));
        put_list(record, "gain", self.world.gains());
        put_list(record, "battery_j", devices.iter().map(|device| device.battery_j));
        put_list(record, "max_cpu_ghz", devices.iter().map(|device| device.cpu_ghz[1]));
        put_list(record, "queue_length", devices.iter().map(|device| device.queue_length));
        put_list(record, "size_mb", devices.iter().map(|device| device.head.size_mb));
        put_list(record, "work_gcycles", devices.iter().map(|device| device.head.work));
        put_list(record, "edge_size_mb", server.iter().map(|task| task.size_mb));
        put_list(record, "edge_work_gcycles", server.iter().map(|task| task.work));

        let chosen = || actions.as_chunks::<ACTION>().0.iter().zip(devices);
        put_list(record, "cpu_ghz", chosen().map(|(row, device)| decode(row[1], device.cpu_ghz)));
        put_list(record, "power_w", chosen().map(|(row, _)| decode(row[2], self.model.power_w)));

        let mut outcomes = vec![(false, false, Charge::default()); devices.len()];
        for (bid, admitted, charge) in self.pricer.outcomes(&self.model) {
            outcomes[bid.device] = (bid.request, admitted, charge);
        }
        put_list(record, "request", outcomes.iter().map(|(request, ..)| *request));
        put_list(record, "admitted", outcomes.iter().map(|(_, admitted, _)| *admitted));
        put_list(record, "delay_s", outcomes.iter().map(|(.., charge)| charge.delay_s()));
        put_list(record, "energy_j", outcomes.iter().map(|(.., charge)| charge.energy_j()));
        record.insert("cost".into(), price.cost.into());
        record.insert("reward".into(), price.reward(self.model.keys.marginal_delay_weight).into());
    }
}
