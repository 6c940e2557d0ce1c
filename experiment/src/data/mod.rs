//! Files of positions and of tasks: from CSV to a dataset that is named by its content, and back.

mod cells;
mod globe;
mod positions;
mod sheet;
mod tasks;
#[cfg(test)]
mod tests;

use std::path::Path;
use std::sync::Arc;

use brink_common::Settings;
use brink_sim::data::Content;
pub use brink_sim::data::{DataKind, Dataset, find};
use sha2::{Digest, Sha256};

use crate::{find_in_ancestors, read_limited};

const MAX_FILE_BYTES: u64 = 1 << 30;
/// Redis takes no value over 512 MiB.
const MAX_STORED_BYTES: usize = 400 << 20;
const MAX_LABEL_CHARS: usize = 60;
/// The subfolder in which an experiment keeps its datasets.
pub const FOLDER: &str = "data";
/// The rows of datasets that a learner or an actor keeps when no run uses them (about 160 MB).
const MAX_UNUSED_ROWS: usize = tasks::MAX_TASKS;

/// Reads a file as its user saved it. The error is worded to follow the file's name.
pub fn parse(sort: DataKind, file_name: &str, bytes: &[u8]) -> Result<Dataset, String> {
    let content = read_content(sort, bytes)?;
    let csv = to_csv(&content);
    if csv.len() > MAX_STORED_BYTES {
        let limit_mib = MAX_STORED_BYTES >> 20;
        return Err(format!(
            "has over {limit_mib} MiB in the columns that are used: shorten its ids"
        ));
    }
    Ok(Dataset {
        name: content_name(sort, &csv),
        label: display_name(Path::new(file_name)),
        content,
    })
}

/// Returns a file's name in a form that is safe to show in terminals and spreadsheets.
pub(crate) fn display_name(path: &Path) -> String {
    let file_name = path.file_name().unwrap_or_default().to_string_lossy();
    let label = file_name.trim_start_matches(|c: char| !c.is_alphanumeric());
    label.chars().filter(|c| !c.is_control()).take(MAX_LABEL_CHARS).collect()
}

/// Parses a file as [`parse`] does, and registers the dataset for this process's scenarios.
pub fn read_file(sort: DataKind, path: &Path) -> Result<Arc<Dataset>, String> {
    let bytes = read_limited(path, MAX_FILE_BYTES)?;
    parse(sort, &path.to_string_lossy(), &bytes).map(brink_sim::data::register)
}

/// Returns the canonical CSV of some content, which is what is stored, sent and hashed.
pub fn to_csv(content: &Content) -> Vec<u8> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    let written = match content {
        Content::Positions(positions) => positions::write(positions, &mut writer),
        Content::Tasks(tasks) => tasks::write(tasks, &mut writer),
    };
    written.ok().and_then(|()| writer.into_inner().ok()).expect("rows of one width go into memory")
}

/// Checks what [`to_csv`] returned against the dataset's name, and registers the dataset.
pub fn restore(name: &str, csv: &[u8]) -> Result<Arc<Dataset>, String> {
    let sort = DataKind::of_name(name).filter(|&sort| content_name(sort, csv) == name);
    let content = read_content(sort.ok_or("is damaged: it does not match its name")?, csv)?;
    Ok(brink_sim::data::register(Dataset { name: name.into(), label: name.into(), content }))
}

/// Evicts unused datasets. A learner or an actor would otherwise keep every dataset that it has
/// ever seen.
pub fn evict_unused() {
    brink_sim::data::evict_unused(MAX_UNUSED_ROWS);
}

/// Returns the names of the datasets that resolved settings refer to.
pub fn named_in(settings: &Settings) -> impl Iterator<Item = &str> {
    let keys = settings.iter().filter(|(key, _)| DataKind::of_key(key).is_some());
    keys.filter_map(|(_, value)| value.as_str()).filter(|name| DataKind::of_name(name).is_some())
}

/// Returns a dataset's path, relative to an experiment's folder.
pub fn stored_path(name: &str) -> String {
    format!("{FOLDER}/{name}.csv")
}

/// Looks for a stored dataset from `folder` upwards.
pub(crate) fn find_near(name: &str, folder: &Path) -> Result<Arc<Dataset>, String> {
    if let Some(dataset) = find(name) {
        return Ok(dataset);
    }
    let path = find_in_ancestors(&stored_path(name), folder)?;
    (read_limited(&path, MAX_FILE_BYTES).and_then(|bytes| restore(name, &bytes)))
        .map_err(|reason| format!("needs {}, which {reason}", path.display()))
}

fn read_content(sort: DataKind, bytes: &[u8]) -> Result<Content, String> {
    if bytes.starts_with(b"PK\x03\x04") || bytes.starts_with(b"\xd0\xcf\x11\xe0") {
        return Err("is a workbook or an archive: save it as CSV".to_string());
    }
    // A byte-order mark selects UTF-16. Invalid UTF-8 matters only in an id, and is refused there.
    let (text, ..) = encoding_rs::UTF_8.decode(bytes);
    match sort {
        DataKind::Positions => positions::read(&text).map(Content::Positions),
        DataKind::Tasks => tasks::read(&text).map(Content::Tasks),
    }
}

/// Names a dataset by its sort and the hash of its canonical CSV.
fn content_name(sort: DataKind, csv: &[u8]) -> String {
    let hash = hex::encode(&Sha256::digest(csv)[..DataKind::DIGITS / 2]);
    format!("{}-{hash}", DataKind::WORDS[sort as usize])
}
