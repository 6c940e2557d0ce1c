//! Reading a user's file whole.

use std::io::Read;
use std::path::{Path, PathBuf};

/// Looks for a file of an experiment from `folder` upwards, since a run's own files lie below it.
pub fn find_in_ancestors(stored_path: &str, folder: &Path) -> Result<PathBuf, String> {
    let folder = Path::new(".").join(folder).canonicalize();
    let ancestors = folder.iter().flat_map(|folder| folder.ancestors());
    ancestors.map(|ancestor| ancestor.join(stored_path)).find(|path| path.is_file()).ok_or_else(|| {
        format!(
            "needs {stored_path} from the experiment's folder: copy it here, or --set the key to a file"
        )
    })
}

/// Reads a file of at most `max_bytes`. The error is worded to follow the file's name.
pub fn read_limited(path: &Path, max_bytes: u64) -> Result<Vec<u8>, String> {
    let too_large = || format!("is over the limit of {} MiB", max_bytes >> 20);
    let unreadable = |error| format!("cannot be read: {error}");
    let file = std::fs::File::open(path).map_err(unreadable)?;
    let size = file.metadata().map_err(unreadable)?.len();
    if size > max_bytes {
        return Err(too_large());
    }
    // A pipe does not tell its size.
    let mut bytes = Vec::with_capacity(size as usize);
    file.take(max_bytes + 1).read_to_end(&mut bytes).map_err(unreadable)?;
    if bytes.len() as u64 > max_bytes { Err(too_large()) } else { Ok(bytes) }
}
