//! The network on the user's own positions and tasks. It has no queues, so the tasks that a user
//! gets in one slot count as one, and a user that gets none is idle.

use super::keys::{MAX_CPUS, UcmecKeys};
use super::world::{BITS_PER_KB, Task};
use crate::data::{Arrival, DataKind, KeyResolver, TaskRanges};
use crate::keys::{KeyError, Setting};

const KB_PER_MB: f64 = 1e3;
const BITS_PER_MB: f64 = KB_PER_MB * BITS_PER_KB;
/// The cycles a bit that equal one gigacycle a megabyte.
const CYCLES_PER_BIT: f64 = 1e9 / BITS_PER_MB;
const CPU_POSITIONS: &str = "cpu_positions_m";

impl UcmecKeys {
    /// Adds the keys that are derived from the user's files.
    pub(super) fn derive_from_data(resolver: &mut KeyResolver) -> Result<(), KeyError> {
        let defaults = Self::default();
        resolver.derive_user_count("users")?;
        resolver.fit_area(defaults.area_m, 0.5)?;
        if let Some(positions) = resolver.data.positions() {
            let access_points = positions.access_points.len();
            let servers = positions.servers.len();
            if access_points > 0 {
                resolver.derive_count("access_points", access_points, DataKind::Positions)?;
            }
            if servers > MAX_CPUS {
                let reason = format!("has {servers} servers, and the limit is {MAX_CPUS}");
                return Err(KeyError::new(DataKind::Positions.key(), reason));
            }
            // The default positions stand in until `apply_data` replaces them.
            let given = resolver.table.get(CPU_POSITIONS);
            if servers > 0 || given.is_none_or(|given| *given == defaults.cpu_positions_m.write()) {
                resolver.derive(CPU_POSITIONS, defaults.cpu_positions_m, DataKind::Positions)?;
            }
        }
        let Some(ranges) = resolver.data.tasks().map(|tasks| tasks.ranges) else { return Ok(()) };
        resolver.derive("task_size_kb", size_range_kb(ranges), DataKind::Tasks)?;
        cycles_per_bit_range(ranges)
            .map_or(Ok(()), |range| resolver.derive("cycles_per_bit", range, DataKind::Tasks))
    }

    /// Sets the values that follow from the data and the other keys together.
    pub(super) fn apply_data(&mut self) {
        let defaults = Self::default();
        match self.data.positions().map(|file| &file.servers) {
            Some(servers) if !servers.is_empty() => self.cpu_positions_m.clone_from(servers),
            Some(_) if self.cpu_positions_m == defaults.cpu_positions_m => {
                let scale = self.area_m / defaults.area_m;
                for xy in &mut self.cpu_positions_m {
                    *xy = self.data.shifted(xy.map(|metres| metres * scale));
                }
            }
            _ => {}
        }
        if let Some(ranges) = self.data.ranges_of_sums(self.users) {
            self.task_size_kb = size_range_kb(ranges);
            self.cycles_per_bit = cycles_per_bit_range(ranges).unwrap_or(self.cycles_per_bit);
        }
    }
}

fn size_range_kb(ranges: TaskRanges) -> [f64; 2] {
    ranges.size_mb.map(|end| end * KB_PER_MB)
}

fn cycles_per_bit_range(ranges: TaskRanges) -> Option<[f64; 2]> {
    ranges.gcycles_per_mb.map(|range| range.map(|end| end * CYCLES_PER_BIT))
}

/// Replaces the drawn tasks with a slot's arrivals. An arrival that has no work keeps the drawn
/// cycles a bit.
pub fn replace_tasks<'a>(tasks: &mut [Task], arrivals: impl Iterator<Item = (usize, &'a Arrival)>) {
    tasks.iter_mut().for_each(|task| task.bits = 0.0);
    for (user, arrival) in arrivals {
        let task = &mut tasks[user];
        let cycles = task.work() + arrival.work_gcycles * 1e9;
        task.bits += arrival.size_mb * BITS_PER_MB;
        if arrival.work_gcycles > 0.0 {
            task.cycles_per_bit = cycles / task.bits;
        }
    }
}
