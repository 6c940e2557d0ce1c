//! Stored records as another build would have written them.

use std::path::Path;

/// Changes a record's text, and makes its checksum good again.
pub fn edit_record(path: &Path, edit: impl Fn(&str) -> String) {
    let text = std::fs::read_to_string(path).unwrap();
    let (covered, _) = text.rsplit_once(",\"crc32c\":").unwrap();
    let edited = edit(covered);
    let checksum = crc32c::crc32c(edited.as_bytes());
    std::fs::write(path, format!("{edited},\"crc32c\":{checksum}}}")).unwrap();
}

/// Makes every run in the folder one of a build whose scenario computed something else.
pub fn attribute_to_another_build(folder: &Path) {
    for entry in walkdir::WalkDir::new(folder.join("state")).into_iter().flatten() {
        if entry.file_type().is_file() {
            edit_record(entry.path(), |text| {
                text.replace("\"paper\":\"", "\"paper\":\"other")
                    .replace("\"fingerprint\":\"", "\"fingerprint\":\"other")
            });
        }
    }
}
