//! The cell on the user's own positions and tasks.

use std::collections::VecDeque;

use super::keys::NomaKeys;
use super::world::Device;
use crate::data::{Arrival, Cast, Fitting, Playback, Point, Positions, Sort};
use crate::keys::KeyError;
use crate::mobility::distance_m;

/// Enough users to tell a typical distance.
const USERS_MEASURED: usize = 1000;

/// A cell's server stands at its base station, so either word in a file will do.
fn servers(positions: &Positions) -> &[Point] {
    if positions.servers.is_empty() { &positions.access_points } else { &positions.servers }
}

impl NomaKeys {
    pub(super) fn fit_to_data(fitting: &mut Fitting) -> Result<(), KeyError> {
        fitting.count_users("devices")?;
        fitting.lay_square(Self::default().area_m, 0.0)?;
        let counts =
            fitting.own.positions().map(|file| (file.access_points.len(), file.servers.len()));
        let [x, y] = fitting.own.shift_m;
        match counts {
            None => {}
            Some((0, 0)) => {
                let note = format!("servers stand as usual, about the centre ({x:.1}, {y:.1})");
                fitting.note(Sort::Positions, note);
            }
            Some((count, 0) | (0, count)) => fitting.derive("servers", count, Sort::Positions)?,
            Some((_, count)) => {
                fitting.note(Sort::Positions, "a cell has no access points, so those are left out");
                fitting.derive("servers", count, Sort::Positions)?;
            }
        }
        let Some(ranges) = fitting.own.tasks().map(|tasks| tasks.ranges) else { return Ok(()) };
        fitting.derive("arrival_probability", 0.0, Sort::Tasks)?;
        fitting.derive("task_size_mb", ranges.size_mb, Sort::Tasks)?;
        fitting.derive("task_mean_size_mb", ranges.size_mb[0], Sort::Tasks)?;
        (ranges.gcycles_per_mb.into_iter())
            .try_for_each(|range| fitting.derive("intensity_gcycles_per_mb", range, Sort::Tasks))
    }

    pub(super) fn own_servers(&self) -> Option<&[Point]> {
        self.own.positions().map(servers).filter(|servers| !servers.is_empty())
    }

    /// The mean, in dB, of the distances from the file's users to the servers.
    pub(super) fn own_distance_db(&self) -> Option<f64> {
        let users = &self.own.positions().filter(|file| !file.users.is_empty())?.users;
        let servers = self.own_servers().unwrap_or(std::slice::from_ref(&self.own.shift_m));
        let users = users.iter().step_by(users.len().div_ceil(USERS_MEASURED));
        let pairs = (users.len() * servers.len()) as f64;
        let distances = users.flat_map(|&user| servers.iter().map(move |&at| distance_m(user, at)));
        Some(distances.map(|metres| 10.0 * libm::log10(metres.max(1.0))).sum::<f64>() / pairs)
    }
}

/// An episode's users and recorded tasks.
#[derive(Debug, Default)]
pub struct Recording {
    cast: Cast,
    pub playback: Playback,
    /// By device: the tasks behind its head. Empty without a trace.
    waiting: Vec<VecDeque<Arrival>>,
}

impl Recording {
    /// Moves the devices to the file's places, if it has any.
    pub fn reset(&mut self, keys: &NomaKeys, devices: &mut [Device], seed: u64) {
        self.cast.draw(&keys.own, devices.len(), seed);
        devices
            .iter_mut()
            .zip(self.cast.places(&keys.own))
            .for_each(|(device, at)| device.xy_m = at);
        self.playback.rewind(&keys.own, &self.cast, keys.slots, seed);
        self.waiting.iter_mut().for_each(VecDeque::clear);
        self.waiting.resize_with(keys.own.tasks().map_or(0, |_| devices.len()), VecDeque::new);
    }

    /// Queues the next slot's tasks, and returns their number.
    pub fn arrive(&mut self, keys: &NomaKeys, devices: &mut [Device]) -> usize {
        let mut count = 0;
        for (device, arrival) in self.playback.advance(&keys.own, &self.cast) {
            self.waiting[device].push_back(*arrival);
            devices[device].queue_length += 1;
            count += 1;
        }
        count
    }

    #[inline]
    pub fn next_of(&mut self, device: usize) -> Option<Arrival> {
        self.waiting.get_mut(device)?.pop_front()
    }
}
