//! Fitting a scenario's keys to the data. A key that follows from the data is left out of the
//! resolved keys, so that runs which differ in their file differ in nothing else.

use std::collections::HashMap;

use super::timeline::Timeline;
use super::{DataKey, Point, Positions, Sort, Tasks};
use crate::keys::{Count, InertKey, KeyError, Keys, Setting, Table};

const HELD_OUT_SHARE: &str = "held_out_share";

/// A scenario's data, and what follows from it. The default is to have none.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct OwnData {
    positions_file: DataKey,
    tasks_file: DataKey,
    /// The number of users, if a file tells it.
    pub(super) population: Option<usize>,
    /// By user of the trace: which of the population it is.
    pub(super) user_of: Vec<u32>,
    pub(super) timeline: Timeline,
    /// How far the scenario's square is moved, to hold the file's positions as they are.
    pub shift_m: Point,
    /// What the user should know of how the data is used.
    pub notes: Vec<String>,
    /// Each with the file that it follows from.
    derived: Vec<(&'static str, Sort)>,
}

impl OwnData {
    pub fn positions(&self) -> Option<&Positions> {
        self.positions_file.positions()
    }

    pub fn tasks(&self) -> Option<&Tasks> {
        self.tasks_file.tasks()
    }

    /// From the scenario's usual square into the file's.
    #[inline]
    pub fn shifted(&self, [x, y]: Point) -> Point {
        [x + self.shift_m[0], y + self.shift_m[1]]
    }

    /// `keys` without those that follow from the data, or that count only with data.
    pub fn resolved(&self, mut keys: Table) -> Table {
        for key in self.derived.iter().map(|(key, _)| key) {
            keys.remove(*key);
        }
        if self.tasks().is_none() {
            keys.remove(HELD_OUT_SHARE);
        }
        keys
    }

    pub fn inert_keys(&self) -> Vec<InertKey> {
        let has_no_trace = self.tasks().is_none();
        InertKey::when(has_no_trace, &[HELD_OUT_SHARE], Sort::Tasks.key(), "without a trace")
    }

    /// Joins the trace's users to the positions', by id or else by order.
    fn match_users(&mut self) -> Result<(), KeyError> {
        let placed = self.positions_file.positions().filter(|file| !file.users.is_empty());
        let ids = self.tasks_file.tasks().map_or(&[][..], |tasks| &tasks.user_ids);
        self.population =
            placed.map(|file| file.users.len()).or(Some(ids.len()).filter(|&n| n > 0));
        self.user_of = (0..ids.len() as u32).collect();
        let Some(Positions { users, user_ids, .. }) = placed.filter(|_| !ids.is_empty()) else {
            return Ok(());
        };
        let refuse = |reason| KeyError::new(Sort::Tasks.key(), reason);
        if user_ids.is_empty() && users.len() != ids.len() {
            return Err(refuse(format!(
                "has {} users and `positions_file` has {}: give that an `id` column",
                ids.len(),
                users.len()
            )));
        } else if !user_ids.is_empty() {
            let places: HashMap<_, _> = user_ids.iter().zip(0..).collect();
            let unknown = |id| refuse(format!("has the user {id:?}, whom `positions_file` lacks"));
            let place = |id| places.get(id).copied().ok_or_else(|| unknown(id));
            self.user_of = ids.iter().map(place).collect::<Result<_, _>>()?;
        }
        Ok(())
    }
}

/// The user's keys, while the data adds its own.
pub struct Fitting {
    pub table: Table,
    pub own: OwnData,
}

impl Fitting {
    pub fn new(table: &Table) -> Result<Self, KeyError> {
        let [positions_file, tasks_file] = [Sort::Positions, Sort::Tasks].map(|sort| {
            let key = table.get(sort.key()).map_or(Ok(DataKey::default()), DataKey::read);
            key.map_err(|reason| KeyError::new(sort.key(), reason))
        });
        let mut own = OwnData {
            positions_file: positions_file?,
            tasks_file: tasks_file?,
            ..OwnData::default()
        };
        own.match_users()?;
        Ok(Self { table: table.clone(), own })
    }

    pub fn note(&mut self, about: Sort, text: impl std::fmt::Display) {
        let file = [&self.own.positions_file, &self.own.tasks_file][about as usize].label();
        self.own.notes.push(format!("{file}: {text}"));
    }

    /// Gives a key the value that follows from a file. The user must not have given another.
    pub fn derive(
        &mut self,
        key: &'static str,
        value: impl Setting,
        from: Sort,
    ) -> Result<(), KeyError> {
        if self
            .table
            .insert(key.to_string(), value.write())
            .is_some_and(|given| given != value.write())
        {
            let reason = format!("follows from `{}`: leave it out", from.key());
            return Err(KeyError::new(key, reason).related_to(&[from.key()]));
        }
        self.own.derived.push((key, from));
        Ok(())
    }

    /// All that a file has, unless the user asks for fewer.
    pub fn count(&mut self, key: &'static str, there: usize, from: Sort) -> Result<(), KeyError> {
        match self.table.get(key).map(Count::read) {
            Some(Ok(Count { most, .. })) if most > there => {
                let reason =
                    format!("must not exceed the {there} in `{}`, but is {most}", from.key());
                Err(KeyError::new(key, reason))
            }
            Some(Ok(Count { least, .. })) if least < there => {
                self.note(from, format!("`{key}` are drawn from its {there}"));
                Ok(())
            }
            Some(_) => Ok(()),
            None => self.derive(key, there, from),
        }
    }

    pub fn count_users(&mut self, key: &'static str) -> Result<(), KeyError> {
        let is_placed = self.own.positions().is_some_and(|file| !file.users.is_empty());
        let from = if is_placed { Sort::Positions } else { Sort::Tasks };
        self.own.population.map_or(Ok(()), |users| self.count(key, users, from))
    }

    /// Lays the scenario's square around the positions. Its centre is usually `centre` times its
    /// side from the origin, on both axes, and stays there if that and `area_m` hold them all.
    pub fn lay_square(&mut self, usual_side_m: f64, centre: f64) -> Result<(), KeyError> {
        let Some(positions) = self.own.positions() else { return Ok(()) };
        let (middle_m, least_m) = positions.square();
        let given_m = self.table.get("area_m").and_then(|side| side.as_f64());
        let side_m = given_m.unwrap_or(least_m.max(if positions.users.is_empty() {
            usual_side_m
        } else {
            1.0
        }));
        if side_m < least_m {
            let reason =
                format!("must be left out, or at least the {least_m} that `positions_file` spans");
            return Err(KeyError::new("area_m", reason));
        }
        let is_inside = |metres: &f64| (metres - centre * side_m).abs() <= side_m / 2.0;
        let stays = given_m.is_some() && positions.all().flatten().all(is_inside);
        let counts = [&positions.users, &positions.access_points, &positions.servers].map(Vec::len);
        let [users, relays, servers] = counts;
        let found = format!("users: {users}, access points: {relays}, servers: {servers}");
        self.note(Sort::Positions, format!("{found}, in a square of {side_m:.0} m"));
        if !stays {
            self.own.shift_m = middle_m.map(|middle| middle - centre * side_m);
        }
        if given_m.is_none() { self.derive("area_m", side_m, Sort::Positions) } else { Ok(()) }
    }

    /// Reads and checks the keys with `resolve`, and lays a fault of a derived one on its file.
    pub fn read<K: Keys>(&self, resolve: fn(&Table) -> Result<K, KeyError>) -> Result<K, KeyError> {
        resolve(&self.table).map_err(|error| {
            match self.own.derived.iter().find(|(key, _)| *key == error.key) {
                Some((key, from)) => {
                    KeyError::new(from.key(), format!("sets `{key}`, which {}", error.reason))
                }
                None => error.related_to(&[Sort::Positions.key(), Sort::Tasks.key()]),
            }
        })
    }

    /// Cuts the trace, if there is one, into episodes of this many slots of this length.
    pub fn finish(mut self, slots: usize, slot_s: f64, held_out_share: f64) -> OwnData {
        if let Some(tasks) = self.own.tasks() {
            let (timeline, note) = Timeline::new(tasks, slots as u64, slot_s, held_out_share);
            self.own.timeline = timeline;
            self.note(Sort::Tasks, note);
        }
        self.own
    }
}
