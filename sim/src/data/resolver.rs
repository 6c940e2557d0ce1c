//! Resolving a scenario's keys against the user's data. A key that is derived from the data is left
//! out of the resolved keys, so that runs which differ in their file differ in nothing else.

use std::collections::HashMap;

use super::timeline::Timeline;
use super::{DataKey, DataKind, Point, Positions, Tasks};
use crate::keys::{Count, InertKey, KeyError, Keys, Setting, Table};

const HELD_OUT_SHARE: &str = "held_out_share";

/// A scenario's data, and what follows from it. The default is to have none.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ScenarioData {
    positions_file: DataKey,
    tasks_file: DataKey,
    /// The number of users, if a file tells it.
    pub(super) population: Option<usize>,
    /// For each user of the trace, this has its index in the population.
    pub(super) user_of: Vec<u32>,
    pub(super) timeline: Timeline,
    /// How far the scenario's square is moved, to hold the file's positions as they are.
    pub shift_m: Point,
    /// What the user should know of how the data is used.
    pub notes: Vec<String>,
    derived: Vec<DerivedKey>,
}

/// A key whose value comes from a data file.
#[derive(Clone, Debug, PartialEq)]
struct DerivedKey {
    key: &'static str,
    source: DataKind,
}

impl ScenarioData {
    pub fn positions(&self) -> Option<&Positions> {
        self.positions_file.positions()
    }

    pub fn tasks(&self) -> Option<&Tasks> {
        self.tasks_file.tasks()
    }

    /// Translates a point from the scenario's default square into the file's.
    #[inline]
    pub fn shifted(&self, [x, y]: Point) -> Point {
        [x + self.shift_m[0], y + self.shift_m[1]]
    }

    /// Returns `keys` without those that are derived from the data, or that count only with data.
    pub fn resolved(&self, mut keys: Table) -> Table {
        for derived in &self.derived {
            keys.remove(derived.key);
        }
        if self.tasks().is_none() {
            keys.remove(HELD_OUT_SHARE);
        }
        keys
    }

    pub fn inert_keys(&self) -> Vec<InertKey> {
        let has_no_trace = self.tasks().is_none();
        InertKey::when(has_no_trace, &[HELD_OUT_SHARE], DataKind::Tasks.key(), "without a trace")
    }

    /// Joins the trace's users to the positions', by id or else by order.
    fn match_users(&mut self) -> Result<(), KeyError> {
        let user_positions = self.positions_file.positions().filter(|file| !file.users.is_empty());
        let ids = self.tasks_file.tasks().map_or(&[][..], |tasks| &tasks.user_ids);
        self.population =
            user_positions.map(|file| file.users.len()).or(Some(ids.len()).filter(|&n| n > 0));
        self.user_of = (0..ids.len() as u32).collect();
        let Some(Positions { users, user_ids, .. }) = user_positions.filter(|_| !ids.is_empty())
        else {
            return Ok(());
        };
        let key_error = |reason| KeyError::new(DataKind::Tasks.key(), reason);
        if user_ids.is_empty() && users.len() != ids.len() {
            return Err(key_error(format!(
                "has {} users and `positions_file` has {}: give that an `id` column",
                ids.len(),
                users.len()
            )));
        } else if !user_ids.is_empty() {
            let index_by_id: HashMap<_, _> = user_ids.iter().zip(0..).collect();
            let unknown =
                |id| key_error(format!("has the user {id:?}, whom `positions_file` lacks"));
            let index_of = |id| index_by_id.get(id).copied().ok_or_else(|| unknown(id));
            self.user_of = ids.iter().map(index_of).collect::<Result<_, _>>()?;
        }
        Ok(())
    }
}

/// Holds the user's keys while those that are derived from the data are added to them.
pub struct KeyResolver {
    pub table: Table,
    pub data: ScenarioData,
}

impl KeyResolver {
    pub fn new(table: &Table) -> Result<Self, KeyError> {
        let read_key = |sort: DataKind| {
            let key = table.get(sort.key()).map_or(Ok(DataKey::default()), DataKey::read);
            key.map_err(|reason| KeyError::new(sort.key(), reason))
        };
        let mut data = ScenarioData {
            positions_file: read_key(DataKind::Positions)?,
            tasks_file: read_key(DataKind::Tasks)?,
            ..ScenarioData::default()
        };
        data.match_users()?;
        Ok(Self { table: table.clone(), data })
    }

    pub fn note(&mut self, about: DataKind, text: impl std::fmt::Display) {
        let file = [&self.data.positions_file, &self.data.tasks_file][about as usize].label();
        self.data.notes.push(format!("{file}: {text}"));
    }

    /// Gives a key the value that follows from a file. The user must not have given another.
    pub fn derive(
        &mut self,
        key: &'static str,
        value: impl Setting,
        source: DataKind,
    ) -> Result<(), KeyError> {
        let given = self.table.insert(key.to_string(), value.write());
        if given.is_some_and(|given| given != value.write()) {
            let reason = format!("follows from `{}`: leave it out", source.key());
            return Err(KeyError::new(key, reason).related_to(&[source.key()]));
        }
        self.data.derived.push(DerivedKey { key, source });
        Ok(())
    }

    /// Sets a count to the number that a file has, unless the user asks for fewer.
    pub fn derive_count(
        &mut self,
        key: &'static str,
        available: usize,
        source: DataKind,
    ) -> Result<(), KeyError> {
        match self.table.get(key).map(Count::read) {
            Some(Ok(Count { most, .. })) if most > available => {
                let reason =
                    format!("must not exceed the {available} in `{}`, but is {most}", source.key());
                Err(KeyError::new(key, reason))
            }
            Some(Ok(Count { least, .. })) if least < available => {
                self.note(source, format!("`{key}` are drawn from its {available}"));
                Ok(())
            }
            Some(_) => Ok(()),
            None => self.derive(key, available, source),
        }
    }

    pub fn derive_user_count(&mut self, key: &'static str) -> Result<(), KeyError> {
        let has_user_positions = self.data.positions().is_some_and(|file| !file.users.is_empty());
        let source = if has_user_positions { DataKind::Positions } else { DataKind::Tasks };
        self.data.population.map_or(Ok(()), |users| self.derive_count(key, users, source))
    }

    /// Fits the scenario's square around the positions. By default its centre is `centre` times its
    /// side from the origin, on both axes. It stays there if the user gives an `area_m` that holds
    /// all the positions, and otherwise moves to their middle.
    pub fn fit_area(&mut self, default_side_m: f64, centre: f64) -> Result<(), KeyError> {
        let Some(positions) = self.data.positions() else { return Ok(()) };
        let (middle_m, span_m) = positions.square();
        let given_m = self.table.get("area_m").and_then(|side| side.as_f64());
        // Without positions for users, they are drawn over at least the default square.
        let min_side_m = if positions.users.is_empty() { default_side_m } else { 1.0 };
        let side_m = given_m.unwrap_or(span_m.max(min_side_m));
        if side_m < span_m {
            let reason =
                format!("must be left out, or at least the {span_m} that `positions_file` spans");
            return Err(KeyError::new("area_m", reason));
        }
        let is_inside = |metres: &f64| (metres - centre * side_m).abs() <= side_m / 2.0;
        let keeps_centre = given_m.is_some() && positions.all().flatten().all(is_inside);
        let users = positions.users.len();
        let access_points = positions.access_points.len();
        let servers = positions.servers.len();
        let summary = format!("users: {users}, access points: {access_points}, servers: {servers}");
        self.note(DataKind::Positions, format!("{summary}, in a square of {side_m:.0} m"));
        if !keeps_centre {
            self.data.shift_m = middle_m.map(|middle| middle - centre * side_m);
        }
        if given_m.is_none() { self.derive("area_m", side_m, DataKind::Positions) } else { Ok(()) }
    }

    /// Reads and checks the keys with `resolve`. An error in a derived key is reported against the
    /// file that it came from.
    pub fn read<K: Keys>(&self, resolve: fn(&Table) -> Result<K, KeyError>) -> Result<K, KeyError> {
        resolve(&self.table).map_err(|error| {
            match self.data.derived.iter().find(|derived| derived.key == error.key) {
                Some(DerivedKey { key, source }) => {
                    KeyError::new(source.key(), format!("sets `{key}`, which {}", error.reason))
                }
                None => error.related_to(&[DataKind::Positions.key(), DataKind::Tasks.key()]),
            }
        })
    }

    /// Cuts the trace, if there is one, into episodes of this many slots of this length.
    pub fn finish(mut self, slots: usize, slot_s: f64, held_out_share: f64) -> ScenarioData {
        if let Some(tasks) = self.data.tasks() {
            let (timeline, note) = Timeline::new(tasks, slots as u64, slot_s, held_out_share);
            self.data.timeline = timeline;
            self.note(DataKind::Tasks, note);
        }
        self.data
    }
}
