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

use brink_sim::data::Content;
pub use brink_sim::data::{Dataset, Sort, find};
use sha2::{Digest, Sha256};

use crate::{Settings, bytes_of, stored_near};

const LARGEST_FILE_BYTES: u64 = 1 << 30;
/// Redis takes no value over 512 MiB.
const LARGEST_STORED_BYTES: usize = 400 << 20;
const LONGEST_LABEL: usize = 60;
/// Where an experiment's folder keeps its datasets.
pub const FOLDER: &str = "data";
/// Rows of datasets that a learner or an actor keeps when no run uses them (about 160 MB).
const SPARE_ROWS: usize = tasks::MOST_TASKS;

/// Reads a file as its user saved it. The error reads on from the file's name.
pub fn parse(sort: Sort, file_name: &str, bytes: &[u8]) -> Result<Dataset, String> {
    let content = read_content(sort, bytes)?;
    let csv = to_csv(&content);
    if csv.len() > LARGEST_STORED_BYTES {
        let most = LARGEST_STORED_BYTES >> 20;
        return Err(format!("has over {most} MiB in the columns that are used: shorten its ids"));
    }
    Ok(Dataset { name: name_of(sort, &csv), label: label_of(Path::new(file_name)), content })
}

/// A file's name in a form that is safe to show in terminals and spreadsheets.
pub(crate) fn label_of(path: &Path) -> String {
    let file_name = path.file_name().unwrap_or_default().to_string_lossy();
    let label = file_name.trim_start_matches(|c: char| !c.is_alphanumeric());
    label.chars().filter(|c| !c.is_control()).take(LONGEST_LABEL).collect()
}

/// Like [`parse`], and keeps the dataset for this process's scenarios.
pub fn read_file(sort: Sort, path: &Path) -> Result<Arc<Dataset>, String> {
    let bytes = bytes_of(path, LARGEST_FILE_BYTES)?;
    parse(sort, &path.to_string_lossy(), &bytes).map(brink_sim::data::register)
}

/// The one spelling of some content that is stored, sent and hashed.
pub fn to_csv(content: &Content) -> Vec<u8> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    let written = match content {
        Content::Positions(positions) => positions::write(positions, &mut writer),
        Content::Tasks(tasks) => tasks::write(tasks, &mut writer),
    };
    written.ok().and_then(|()| writer.into_inner().ok()).expect("rows of one width go into memory")
}

/// Takes back what [`to_csv`] gave for the dataset of this name.
pub fn restore(name: &str, csv: &[u8]) -> Result<Arc<Dataset>, String> {
    let sort = Sort::of_name(name).filter(|&sort| name_of(sort, csv) == name);
    let content = read_content(sort.ok_or("is damaged: it does not match its name")?, csv)?;
    Ok(brink_sim::data::register(Dataset { name: name.into(), label: name.into(), content }))
}

/// For a learner or an actor, which would otherwise keep every dataset that it has ever seen.
pub fn forget_unused() {
    brink_sim::data::forget_unused(SPARE_ROWS);
}

/// The datasets that resolved settings name.
pub fn named_in(settings: &Settings) -> impl Iterator<Item = &str> {
    let keys = settings.iter().filter(|(key, _)| Sort::of_key(key).is_some());
    keys.filter_map(|(_, value)| value.as_str()).filter(|name| Sort::of_name(name).is_some())
}

/// Relative to an experiment's folder.
pub fn stored_path(name: &str) -> String {
    format!("{FOLDER}/{name}.csv")
}

/// Looks for a stored dataset from `folder` upwards.
pub(crate) fn find_near(name: &str, folder: &Path) -> Result<Arc<Dataset>, String> {
    if let Some(dataset) = find(name) {
        return Ok(dataset);
    }
    let path = stored_near(&stored_path(name), folder)?;
    (bytes_of(&path, LARGEST_FILE_BYTES).and_then(|bytes| restore(name, &bytes)))
        .map_err(|reason| format!("needs {}, which {reason}", path.display()))
}

fn read_content(sort: Sort, bytes: &[u8]) -> Result<Content, String> {
    if bytes.starts_with(b"PK\x03\x04") || bytes.starts_with(b"\xd0\xcf\x11\xe0") {
        return Err("is a workbook or an archive: save it as CSV".to_string());
    }
    // A byte-order mark selects UTF-16. What is not UTF-8 matters only in an id, which says so.
    let (text, ..) = encoding_rs::UTF_8.decode(bytes);
    match sort {
        Sort::Positions => positions::read(&text).map(Content::Positions),
        Sort::Tasks => tasks::read(&text).map(Content::Tasks),
    }
}

fn name_of(sort: Sort, csv: &[u8]) -> String {
    let hash = hex::encode(&Sha256::digest(csv)[..Sort::DIGITS / 2]);
    format!("{}-{hash}", Sort::WORDS[sort as usize])
}
