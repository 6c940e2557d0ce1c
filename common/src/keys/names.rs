//! Matching what a user typed against the valid names.

/// The Jaro-Winkler similarity below which a word is unlikely to be a misspelling of a name.
const MIN_SIMILARITY: f64 = 0.55;

/// The index of `word` among `names`, in any letter case.
pub fn pick(word: &str, names: &[&str]) -> Result<usize, String> {
    (names.iter().position(|name| name.eq_ignore_ascii_case(word)))
        .ok_or_else(|| format!("cannot be {word:?}; {}", suggestion(word, names)))
}

/// Suggests the nearest valid name, or lists all of them when none is near.
pub fn suggestion(word: &str, names: &[&str]) -> String {
    let word = word.to_lowercase();
    let scored = names.iter().map(|name| (strsim::jaro_winkler(&word, name), name));
    match scored.max_by(|a, b| a.0.total_cmp(&b.0)) {
        Some((score, name)) if score >= MIN_SIMILARITY => format!("did you mean `{name}`?"),
        Some(_) => format!("use one of {}", names.join(", ")),
        None => "there is none to choose from".to_string(),
    }
}
