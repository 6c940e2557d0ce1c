//! One slot of a trace.

use super::action::ACTION;
use super::cell::Cell;
use super::pricing::Charge;
use crate::environment::TraceRecord;
use crate::trace::put_list;
use crate::units::decode;

impl Cell {
    /// To be called after pricing `actions` and before the world advances.
    pub(super) fn trace(&self, actions: &[f32], record: &mut TraceRecord) {
        let (world, devices) = (&self.world, &self.world.devices);
        let tasks = || world.servers.iter().flat_map(|server| &server.tasks);
        let gains = |server| (0..devices.len()).map(move |device| world.gain(server, device));
        put_list(record, "distance_m", world.channel.distance_m[..devices.len()].iter().copied());
        put_list(record, "gain", gains(0));
        put_list(record, "battery_j", devices.iter().map(|device| device.battery_j));
        put_list(record, "max_cpu_ghz", devices.iter().map(|device| device.cpu_ghz[1]));
        put_list(record, "queue_length", devices.iter().map(|device| device.queue_length));
        put_list(record, "size_mb", devices.iter().map(|device| device.head.size_mb));
        put_list(record, "work_gcycles", devices.iter().map(|device| device.head.work));
        put_list(record, "edge_size_mb", tasks().map(|task| task.size_mb));
        put_list(record, "edge_work_gcycles", tasks().map(|task| task.work));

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

        if world.servers.len() > 1 {
            let servers = || world.servers.iter().enumerate();
            put_list(record, "server_gain", servers().map(|(at, _)| Vec::from_iter(gains(at))));
            put_list(
                record,
                "edge_server",
                servers().flat_map(|(at, s)| vec![at + 1; s.tasks.len()]),
            );
            let mut asked = vec![0; devices.len()];
            let requests = self.pricer.bids.iter().filter(|bid| bid.request);
            requests.for_each(|bid| asked[bid.device] = bid.server + 1);
            put_list(record, "server", asked);
        }
        if !world.walks.are_still() {
            put_list(record, "xy_m", devices.iter().map(|device| device.xy_m));
        }
        if self.model.keys.outage_share > 0.0 {
            put_list(record, "server_up", world.outages.is_up.iter().copied());
        }
    }
}
