//! The cell on the user's own positions and tasks.

use std::collections::VecDeque;

use super::keys::NomaKeys;
use super::world::Device;
use crate::data::{Arrival, DataKind, KeyResolver, Playback, Point, Positions, UserSample};
use crate::keys::KeyError;
use crate::mobility::distance_m;

/// This many users are enough to estimate a typical distance.
const USERS_SAMPLED: usize = 1000;

/// A cell's server stands at its base station, so either word in a file will do.
fn servers(positions: &Positions) -> &[Point] {
    if positions.servers.is_empty() { &positions.access_points } else { &positions.servers }
}

impl NomaKeys {
    /// Adds the keys that are derived from the user's files.
    pub(super) fn derive_from_data(resolver: &mut KeyResolver) -> Result<(), KeyError> {
        resolver.derive_user_count("devices")?;
        resolver.fit_area(Self::default().area_m, 0.0)?;
        let counts =
            resolver.data.positions().map(|file| (file.access_points.len(), file.servers.len()));
        let [x, y] = resolver.data.shift_m;
        match counts {
            None => {}
            Some((0, 0)) => {
                let note = format!("servers stand as usual, about the centre ({x:.1}, {y:.1})");
                resolver.note(DataKind::Positions, note);
            }
            Some((count, 0) | (0, count)) => {
                resolver.derive("servers", count, DataKind::Positions)?
            }
            Some((_, count)) => {
                resolver.note(
                    DataKind::Positions,
                    "a cell has no access points, so those are left out",
                );
                resolver.derive("servers", count, DataKind::Positions)?;
            }
        }
        let Some(ranges) = resolver.data.tasks().map(|tasks| tasks.ranges) else { return Ok(()) };
        resolver.derive("arrival_probability", 0.0, DataKind::Tasks)?;
        resolver.derive("task_size_mb", ranges.size_mb, DataKind::Tasks)?;
        resolver.derive("task_mean_size_mb", ranges.size_mb[0], DataKind::Tasks)?;
        (ranges.gcycles_per_mb.into_iter()).try_for_each(|range| {
            resolver.derive("intensity_gcycles_per_mb", range, DataKind::Tasks)
        })
    }

    /// The servers' positions, if a file gives them.
    pub(super) fn server_positions(&self) -> Option<&[Point]> {
        self.data.positions().map(servers).filter(|servers| !servers.is_empty())
    }

    /// The mean, in dB, of the distances from the file's users to the servers.
    pub(super) fn mean_distance_db(&self) -> Option<f64> {
        let users = &self.data.positions().filter(|file| !file.users.is_empty())?.users;
        let servers = self.server_positions().unwrap_or(std::slice::from_ref(&self.data.shift_m));
        let users = users.iter().step_by(users.len().div_ceil(USERS_SAMPLED));
        let pairs = (users.len() * servers.len()) as f64;
        let distances =
            users.flat_map(|&user| servers.iter().map(move |&server| distance_m(user, server)));
        Some(distances.map(|metres| 10.0 * libm::log10(metres.max(1.0))).sum::<f64>() / pairs)
    }
}

/// An episode's users and recorded tasks.
#[derive(Debug, Default)]
pub struct EpisodeData {
    user_sample: UserSample,
    pub playback: Playback,
    /// For each device, the tasks behind its head. It is empty without a trace.
    waiting: Vec<VecDeque<Arrival>>,
}

impl EpisodeData {
    /// Samples the episode's users and its window of the trace, and moves the devices to the file's
    /// positions if it has any.
    pub fn reset(&mut self, keys: &NomaKeys, devices: &mut [Device], seed: u64) {
        self.user_sample.draw(&keys.data, devices.len(), seed);
        for (device, xy_m) in devices.iter_mut().zip(self.user_sample.positions(&keys.data)) {
            device.xy_m = xy_m;
        }
        self.playback.seek_episode_start(&keys.data, &self.user_sample, keys.slots, seed);
        self.waiting.iter_mut().for_each(VecDeque::clear);
        self.waiting.resize_with(keys.data.tasks().map_or(0, |_| devices.len()), VecDeque::new);
    }

    /// Queues the next slot's tasks, and returns their number.
    pub fn enqueue_arrivals(&mut self, keys: &NomaKeys, devices: &mut [Device]) -> usize {
        let mut count = 0;
        for (device, arrival) in self.playback.advance(&keys.data, &self.user_sample) {
            self.waiting[device].push_back(*arrival);
            devices[device].queue_length += 1;
            count += 1;
        }
        count
    }

    #[inline]
    pub fn dequeue(&mut self, device: usize) -> Option<Arrival> {
        self.waiting.get_mut(device)?.pop_front()
    }
}
