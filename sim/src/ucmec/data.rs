//! The network on the user's own positions and tasks. It has no queues, so the tasks that a user
//! gets in one slot count as one, and a user that gets none is idle.

use super::keys::{MOST_CPUS, UcmecKeys};
use super::world::{BITS_PER_KB, Task};
use crate::data::{Arrival, Fitting, Ranges, Sort};
use crate::keys::{KeyError, Setting};

const KB_PER_MB: f64 = 1e3;
const BITS_PER_MB: f64 = KB_PER_MB * BITS_PER_KB;
/// Of one gigacycle a megabyte.
const CYCLES_PER_BIT: f64 = 1e9 / BITS_PER_MB;
const CPU_POSITIONS: &str = "cpu_positions_m";

impl UcmecKeys {
    pub(super) fn fit_to_data(fitting: &mut Fitting) -> Result<(), KeyError> {
        let usual = Self::default();
        fitting.count_users("users")?;
        fitting.lay_square(usual.area_m, 0.5)?;
        let counts =
            fitting.own.positions().map(|file| (file.access_points.len(), file.servers.len()));
        if let Some((access_points, servers)) = counts {
            if access_points > 0 {
                fitting.count("access_points", access_points, Sort::Positions)?;
            }
            if servers > MOST_CPUS {
                let reason = format!("has {servers} servers, and the limit is {MOST_CPUS}");
                return Err(KeyError::new(Sort::Positions.key(), reason));
            }
            // `take_from_data` replaces the usual places.
            let given = fitting.table.get(CPU_POSITIONS);
            if servers > 0 || given.is_none_or(|given| *given == usual.cpu_positions_m.write()) {
                fitting.derive(CPU_POSITIONS, usual.cpu_positions_m, Sort::Positions)?;
            }
        }
        let Some(ranges) = fitting.own.tasks().map(|tasks| tasks.ranges) else { return Ok(()) };
        let (size_kb, cycles_per_bit) = in_own_units(ranges);
        fitting.derive("task_size_kb", size_kb, Sort::Tasks)?;
        cycles_per_bit.map_or(Ok(()), |range| fitting.derive("cycles_per_bit", range, Sort::Tasks))
    }

    /// What follows from the data and the other keys together.
    pub(super) fn take_from_data(&mut self) {
        let usual = Self::default();
        match self.own.positions().map(|file| &file.servers) {
            Some(servers) if !servers.is_empty() => self.cpu_positions_m.clone_from(servers),
            Some(_) if self.cpu_positions_m == usual.cpu_positions_m => {
                let scale = self.area_m / usual.area_m;
                for xy in &mut self.cpu_positions_m {
                    *xy = self.own.shifted(xy.map(|metres| metres * scale));
                }
            }
            _ => {}
        }
        if let Some(ranges) = self.own.ranges_of_sums(self.users) {
            let (size_kb, cycles_per_bit) = in_own_units(ranges);
            self.task_size_kb = size_kb;
            self.cycles_per_bit = cycles_per_bit.unwrap_or(self.cycles_per_bit);
        }
    }
}

fn in_own_units(ranges: Ranges) -> ([f64; 2], Option<[f64; 2]>) {
    let density = ranges.gcycles_per_mb.map(|range| range.map(|end| end * CYCLES_PER_BIT));
    (ranges.size_mb.map(|end| end * KB_PER_MB), density)
}

/// Puts a slot's arrivals in place of the drawn tasks, whose density stays if they have no work.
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
