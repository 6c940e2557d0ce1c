//! What a file of positions or of tasks holds, free of how it was spelt.

use super::Sort;

pub type Point = [f64; 2];

pub struct Dataset {
    /// `SORT-HASH`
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

/// In metres, east and north, each list in the file's order.
#[derive(Debug, Default, PartialEq)]
pub struct Positions {
    pub users: Vec<Point>,
    /// One for each user, or none.
    pub user_ids: Vec<String>,
    pub access_points: Vec<Point>,
    pub servers: Vec<Point>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Clock {
    Slots,
    Microseconds,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Arrival {
    /// By the trace's [`Clock`].
    pub time: u64,
    /// An index into the trace's users; 0 if it names none.
    pub user: u32,
    pub size_mb: f64,
    /// 0 if the trace gives no work.
    pub work_gcycles: f64,
}

#[derive(Debug, PartialEq)]
pub struct Tasks {
    pub clock: Clock,
    /// In natural order, `ue2` before `ue10`. Empty if the trace names none.
    pub user_ids: Vec<String>,
    /// At least one, by time and then by user.
    pub arrivals: Vec<Arrival>,
    pub(crate) ranges: Ranges,
}

/// The least and the most of some tasks.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Ranges {
    pub size_mb: [f64; 2],
    /// `None` if they come without work.
    pub gcycles_per_mb: Option<[f64; 2]>,
}

impl Ranges {
    pub const NONE: Self = Self { size_mb: NO_RANGE, gcycles_per_mb: None };

    pub fn widen(&mut self, (size_mb, work_gcycles): (f64, f64)) {
        self.size_mb = widened(self.size_mb, size_mb);
        if work_gcycles > 0.0 {
            let range = self.gcycles_per_mb.unwrap_or(NO_RANGE);
            self.gcycles_per_mb = Some(widened(range, work_gcycles / size_mb));
        }
    }
}

const NO_RANGE: [f64; 2] = [f64::INFINITY, f64::NEG_INFINITY];

fn widened([low, high]: [f64; 2], value: f64) -> [f64; 2] {
    [low.min(value), high.max(value)]
}

impl Tasks {
    /// `arrivals` must not be empty. Those of one user at one time keep their order.
    pub fn new(clock: Clock, user_ids: Vec<String>, mut arrivals: Vec<Arrival>) -> Self {
        arrivals.sort_by_key(|arrival| (arrival.time, arrival.user));
        arrivals.shrink_to_fit();
        let mut ranges = Ranges::NONE;
        arrivals.iter().for_each(|task| ranges.widen((task.size_mb, task.work_gcycles)));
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
        let ends = [0, 1].map(|axis| self.all().map(|point| point[axis]).fold(NO_RANGE, widened));
        let [width, height] = ends.map(|[low, high]| high - low);
        (ends.map(|[low, high]| f64::midpoint(low, high)), width.max(height))
    }
}

impl Content {
    pub fn sort(&self) -> Sort {
        match self {
            Self::Positions(_) => Sort::Positions,
            Self::Tasks(_) => Sort::Tasks,
        }
    }

    pub fn rows(&self) -> usize {
        match self {
            Self::Positions(positions) => positions.all().count(),
            Self::Tasks(tasks) => tasks.arrivals.len(),
        }
    }

    /// The keys, of any scenario, whose values follow from this data. A trained policy's own
    /// values of them give way when it is handed the data.
    pub fn decides(&self) -> Vec<&'static str> {
        let groups: Vec<(bool, &[&str])> = match self {
            Self::Positions(positions) => vec![
                (true, &["area_m"]),
                (!positions.users.is_empty(), &["devices", "users"]),
                (!positions.access_points.is_empty(), &["access_points", "servers"]),
                (!positions.servers.is_empty(), &["servers", "cpu_positions_m"]),
            ],
            Self::Tasks(tasks) => vec![
                (
                    true,
                    &["arrival_probability", "task_size_mb", "task_mean_size_mb", "task_size_kb"],
                ),
                (!tasks.user_ids.is_empty(), &["devices", "users"]),
                (tasks.has_work(), &["intensity_gcycles_per_mb", "cycles_per_bit"]),
            ],
        };
        groups.into_iter().filter(|group| group.0).flat_map(|group| group.1).copied().collect()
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
