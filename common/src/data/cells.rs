//! Numbers, ids and words, as people type them and spreadsheets save them.

const LONGEST_ID: usize = 64;
/// Between groups of digits, whatever the decimal mark.
const SPACERS: [char; 6] = [' ', '\u{a0}', '\u{202f}', '\u{2009}', '\'', '’'];

/// Between a number's whole part and its fraction. The other of the two may group thousands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mark {
    Point,
    Comma,
}

impl Mark {
    pub const BOTH: [Self; 2] = [Self::Point, Self::Comma];

    /// `None` unless the text is a finite number when written with this mark.
    pub fn read(self, text: &str) -> Option<f64> {
        let (decimal, grouping) = if self == Self::Point { ('.', ',') } else { (',', '.') };
        let plain = text.parse().ok().filter(|_| !text.contains(grouping));
        let respelt = || {
            let text = text.replace('−', "-").replace(SPACERS, &grouping.to_string());
            let (whole, fraction) = text.split_once(decimal).unwrap_or((&text, ""));
            let mut groups = whole.trim_start_matches(['-', '+']).split(grouping);
            let first = groups.next()?;
            let is_grouped = (1..=3).contains(&first.len())
                && !first.starts_with('0')
                && !whole.contains(['e', 'E'])
                && groups.all(|group| group.len() == 3);
            let is_sound =
                (is_grouped || !whole.contains(grouping)) && !fraction.contains(grouping);
            text.replace(grouping, "").replace(decimal, ".").parse().ok().filter(|_| is_sound)
        };
        // Adding zero turns -0 into 0.
        plain.or_else(respelt).filter(|number: &f64| number.is_finite()).map(|number| number + 0.0)
    }
}

/// Without padding, and without the apostrophe or `="…"` that keeps a spreadsheet's cell text.
pub fn bare(cell: &str) -> &str {
    let cell =
        cell.trim_matches(|c: char| c.is_whitespace() || matches!(c, '\u{200b}' | '\u{feff}'));
    let quoted = cell.strip_prefix('=').unwrap_or(cell).strip_prefix('"');
    let inner = quoted.and_then(|rest| rest.strip_suffix('"'));
    inner.unwrap_or(cell.strip_prefix('\'').unwrap_or(cell))
}

/// Only the letters and digits, in lower case: `Size (MB)` is `size_mb`.
pub fn word(text: &str) -> String {
    text.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

/// One spelling for `Phone` and `phone`, and for `7`, `007` and `7.0`.
pub fn id(text: &str) -> Result<String, String> {
    let is_odd = |c: char| c.is_control() || matches!(c, '"' | char::REPLACEMENT_CHARACTER);
    let lower = text.to_lowercase();
    if text.is_empty() {
        return Err("names no user".to_string());
    } else if ["total", "grand total", "sum"].contains(&&lower[..]) {
        return Err("marks a row of totals: delete it".to_string());
    } else if lower.len() > LONGEST_ID {
        return Err(format!("is longer than an id's limit of {LONGEST_ID} bytes"));
    } else if text.contains(is_odd) {
        return Err("has a character that an id cannot hold; is the file UTF-8?".to_string());
    } else if !text.starts_with(|c: char| c.is_alphanumeric() || "_#".contains(c)) {
        // The stored copy would otherwise hold formulas.
        return Err("is no id: those start with a letter or a digit".to_string());
    }
    let whole = [".0", ",0", ".00", ",00"].iter().find_map(|zero| text.strip_suffix(zero));
    Ok(whole.unwrap_or(text).parse().map_or(lower, |number: u128| number.to_string()))
}
