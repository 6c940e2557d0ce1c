//! The user's own positions and tasks, in place of drawn ones. The rules are in `docs/data.md`.
//!
//! A key holds the name of a [`Dataset`], which is a hash of its content. Whoever reads a file
//! [`register`]s the result, and a scenario finds it by that name.

mod content;
mod playback;
mod resolver;
mod timeline;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

pub(crate) use content::TaskRanges;
pub use content::{Arrival, Clock, Content, Dataset, Point, Positions, Tasks};
pub(crate) use playback::{Playback, UserSample, sample_indices};
pub(crate) use resolver::{KeyResolver, ScenarioData};
pub use timeline::Timeline;

pub use brink_common::Split;

use crate::keys::{Setting, Value};

crate::choices! {
    /// The sorts of data, by the word that begins a dataset's name.
    pub enum DataKind {
        Positions = "positions",
        Tasks = "tasks",
    }
}

impl DataKind {
    /// The number of hexadecimal digits of the hash in a dataset's name.
    pub const DIGITS: usize = 32;

    /// The scenario key that takes such data.
    pub const fn key(self) -> &'static str {
        ["positions_file", "tasks_file"][self as usize]
    }

    /// The sort of data that a dotted key takes, such as `scenario.tasks_file`.
    pub fn of_key(key: &str) -> Option<Self> {
        let key = key.strip_prefix("scenario.")?;
        Self::ALL.iter().copied().find(|sort| sort.key() == key)
    }

    /// The sort of the dataset with this name, or `None` for other text, such as a path. Text that
    /// passes is safe to use in a path.
    pub fn of_name(name: &str) -> Option<Self> {
        let (word, hash) = name.split_once('-')?;
        let is_digit = |byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f');
        let index = Self::WORDS.iter().position(|known| *known == word)?;
        (hash.len() == Self::DIGITS && hash.bytes().all(is_digit)).then_some(Self::ALL[index])
    }

    /// A check for [`keys!`](crate::keys!) that accepts only this sort of data.
    pub fn only(self) -> impl Fn(&DataKey) -> Result<(), String> {
        move |key| match &key.0 {
            Some(dataset) if dataset.content.sort() != self => {
                Err(format!("cannot take {}", dataset.name))
            }
            _ => Ok(()),
        }
    }
}

fn registry() -> MutexGuard<'static, BTreeMap<String, Arc<Dataset>>> {
    static DATASETS: Mutex<BTreeMap<String, Arc<Dataset>>> = Mutex::new(BTreeMap::new());
    DATASETS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Keeps the dataset for this process's scenarios, until [`evict_unused`].
pub fn register(dataset: Dataset) -> Arc<Dataset> {
    registry().entry(dataset.name.clone()).or_insert_with(|| Arc::new(dataset)).clone()
}

pub fn find(name: &str) -> Option<Arc<Dataset>> {
    registry().get(name).cloned()
}

/// Evicts the datasets that nothing else holds, but keeps as many as fit in `spare_rows` rows. A
/// process that outlives its experiments calls this to bound its memory.
pub fn evict_unused(mut spare_rows: usize) {
    registry().retain(|_, dataset| {
        if Arc::strong_count(dataset) > 1 {
            return true;
        }
        let Some(rows_left) = spare_rows.checked_sub(dataset.content.rows()) else { return false };
        spare_rows = rows_left;
        true
    });
}

/// A key that names a dataset. Empty text leaves it unset.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct DataKey(Option<Arc<Dataset>>);

impl DataKey {
    fn label(&self) -> &str {
        self.0.as_ref().map_or("", |dataset| &dataset.label)
    }

    pub fn positions(&self) -> Option<&Positions> {
        match &self.0.as_ref()?.content {
            Content::Positions(positions) => Some(positions),
            Content::Tasks(_) => None,
        }
    }

    pub fn tasks(&self) -> Option<&Tasks> {
        match &self.0.as_ref()?.content {
            Content::Tasks(tasks) => Some(tasks),
            Content::Positions(_) => None,
        }
    }
}

impl Setting for DataKey {
    fn read(value: &Value) -> Result<Self, String> {
        let name = String::read(value)?;
        match find(&name) {
            None if !name.is_empty() => Err(format!("names {value}, which has not been read")),
            dataset => Ok(Self(dataset)),
        }
    }

    fn write(&self) -> Value {
        self.0.as_ref().map_or(Value::Null, |dataset| dataset.name.as_str().into())
    }
}
