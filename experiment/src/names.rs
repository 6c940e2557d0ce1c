//! What an experiment, a method and a sweep may be called.

const LONGEST_NAME: usize = 80;

/// An experiment's name becomes a folder and part of Redis keys.
pub fn check_name(name: &str) -> Result<(), String> {
    check_label(name)?;
    let is_safe = |c: char| !c.is_ascii() || c.is_ascii_alphanumeric() || " -_.+,()".contains(c);
    match name.starts_with(char::is_alphanumeric) && name.chars().all(is_safe) {
        true => Ok(()),
        false => Err(format!(
            "names a folder, so it must start with a letter or digit and hold no punctuation \
             but - _ . + , ( ), unlike {name:?}"
        )),
    }
}

/// A method's or sweep's name never becomes a path, but it is shown in terminals and spreadsheets.
pub fn check_label(name: &str) -> Result<(), String> {
    if !(1..=LONGEST_NAME).contains(&name.len()) {
        return Err(format!("must be 1 to {LONGEST_NAME} bytes long"));
    }
    if name.trim() != name || name.contains(char::is_control) {
        return Err(format!("must be one line with no space at either end, not {name:?}"));
    }
    if name.starts_with(['=', '+', '-', '@']) {
        return Err(format!("cannot be {name:?}, which a spreadsheet would read as a formula"));
    }
    Ok(())
}
