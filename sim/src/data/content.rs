//! What a file of positions or of tasks holds, free of how it was spelt.

use super::DataKind;

pub type Point = [f64; 2];

pub struct Dataset {
    /// The name, of the form `SORT-HASH`.
    pub name: String,
    /// The name of the file that it was first read from, to show to people.
    pub label: String,
    pub content: Content,
}

#[derive(Debug, PartialEq)]
pub enum Content {
    Positions(Positions),
    Tasks(Tasks),
}

/// The positions of a file, in metres east and north. Each list is in the file's order.
#[derive(Debug, Default, PartialEq)]
pub struct Positions {
    pub users: Vec<Point>,
    /// An id for each user, or none at all.
    pub user_ids: Vec<String>,
    pub access_points: Vec<Point>,
    pub servers: Vec<Point>,
}

/// The unit of a trace's times.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Clock {
    Slots,
    Microseconds,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Arrival {
    /// The time of arrival, in the unit of the trace's [`Clock`].
    pub time: u64,
    /// An index into the trace's users, or 0 if it names none.
    pub user: u32,
    pub size_mb: f64,
    /// The task's work, or 0 if the trace gives none.
    pub work_gcycles: f64,
}

#[derive(Debug, PartialEq)]
pub struct Tasks {
    pub clock: Clock,
    /// The users' ids in natural order, `ue2` before `ue10`. It is empty if the trace names none.
    pub user_ids: Vec<String>,
    /// The arrivals, sorted by time and then by user. There is at least one.
    pub arrivals: Vec<Arrival>,
    pub(crate) ranges: TaskRanges,
}

/// The minimum and the maximum size and intensity of some tasks.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct TaskRanges {
    pub size_mb: [f64; 2],
    /// The range of intensities, or `None` if the tasks come without work.
    pub gcycles_per_mb: Option<[f64; 2]>,
}

impl TaskRanges {
    pub const NONE: Self = Self { size_mb: EMPTY_RANGE, gcycles_per_mb: None };

    pub fn widen(&mut self, size_mb: f64, work_gcycles: f64) {
        self.size_mb = widened(self.size_mb, size_mb);
        if work_gcycles > 0.0 {
            let range = self.gcycles_per_mb.unwrap_or(EMPTY_RANGE);
            self.gcycles_per_mb = Some(widened(range, work_gcycles / size_mb));
        }
    }
}

const EMPTY_RANGE: [f64; 2] = [f64::INFINITY, f64::NEG_INFINITY];

fn widened([low, high]: [f64; 2], value: f64) -> [f64; 2] {
    [low.min(value), high.max(value)]
}

impl Tasks {
    /// `arrivals` must not be empty. Those of one user at one time keep their order.
    pub fn new(clock: Clock, user_ids: Vec<String>, mut arrivals: Vec<Arrival>) -> Self {
        arrivals.sort_by_key(|arrival| (arrival.time, arrival.user));
        arrivals.shrink_to_fit();
        let mut ranges = TaskRanges::NONE;
        arrivals.iter().for_each(|task| ranges.widen(task.size_mb, task.work_gcycles));
        Self { clock, user_ids, arrivals, ranges }
    }

    pub fn has_work(&self) -> bool {
        self.ranges.gcycles_per_mb.is_some()
    }
}

impl Positions {
    pub fn all(&self) -> impl Iterator<Item = &Point> {
        self.users.iter().chain(&self.access_points).chain(&self.servers)
    }

    /// The centre and the side of the smallest square around them all.
    pub fn square(&self) -> (Point, f64) {
        let bounds =
            [0, 1].map(|axis| self.all().map(|point| point[axis]).fold(EMPTY_RANGE, widened));
        let [width, height] = bounds.map(|[low, high]| high - low);
        (bounds.map(|[low, high]| f64::midpoint(low, high)), width.max(height))
    }
}

impl Content {
    pub fn sort(&self) -> DataKind {
        match self {
            Self::Positions(_) => DataKind::Positions,
            Self::Tasks(_) => DataKind::Tasks,
        }
    }

    pub fn rows(&self) -> usize {
        match self {
            Self::Positions(positions) => positions.all().count(),
            Self::Tasks(tasks) => tasks.arrivals.len(),
        }
    }

    /// The keys, of any scenario, whose values are derived from this data. When a trained policy is
    /// given the data, its stored values of these keys are dropped.
    pub fn decides(&self) -> Vec<&'static str> {
        let mut keys = Vec::new();
        match self {
            Self::Positions(positions) => {
                keys.push("area_m");
                if !positions.users.is_empty() {
                    keys.extend(["devices", "users"]);
                }
                if !positions.access_points.is_empty() {
                    keys.extend(["access_points", "servers"]);
                }
                if !positions.servers.is_empty() {
                    keys.extend(["servers", "cpu_positions_m"]);
                }
            }
            Self::Tasks(tasks) => {
                keys.extend([
                    "arrival_probability",
                    "task_size_mb",
                    "task_mean_size_mb",
                    "task_size_kb",
                ]);
                if !tasks.user_ids.is_empty() {
                    keys.extend(["devices", "users"]);
                }
                if tasks.has_work() {
                    keys.extend(["intensity_gcycles_per_mb", "cycles_per_bit"]);
                }
            }
        }
        keys
    }
}

impl PartialEq for Dataset {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl std::fmt::Debug for Dataset {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(&self.name)
    }
}
