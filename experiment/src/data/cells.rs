//! Numbers, ids and words, as people type them and spreadsheets save them.

const MAX_ID_BYTES: usize = 64;
/// The characters that may separate groups of digits, whatever the decimal mark.
const GROUP_SEPARATORS: [char; 6] = [' ', '\u{a0}', '\u{202f}', '\u{2009}', '\'', '’'];

/// The character between a number's whole part and its fraction. The other of the two may
/// separate thousands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DecimalMark {
    Point,
    Comma,
}

impl DecimalMark {
    /// Returns `None` unless the text is a finite number when written with this mark.
    pub fn parse(self, text: &str) -> Option<f64> {
        let plain = text.parse().ok().filter(|_| !text.contains(self.thousands_separator()));
        let number: f64 = plain.or_else(|| self.parse_localised(text))?;
        // Adding zero turns -0 into 0.
        number.is_finite().then_some(number + 0.0)
    }

    /// Parses a number that may have grouped digits, a decimal comma or a typographic minus.
    fn parse_localised(self, text: &str) -> Option<f64> {
        let decimal = self.character();
        let separator = self.thousands_separator();
        let text = text.replace('−', "-").replace(GROUP_SEPARATORS, &separator.to_string());
        let (whole, fraction) = text.split_once(decimal).unwrap_or((&text, ""));
        let mut groups = whole.trim_start_matches(['-', '+']).split(separator);
        let first_group = groups.next()?;
        let is_grouped = (1..=3).contains(&first_group.len())
            && !first_group.starts_with('0')
            && !whole.contains(['e', 'E'])
            && groups.all(|group| group.len() == 3);
        let is_well_formed =
            (is_grouped || !whole.contains(separator)) && !fraction.contains(separator);
        text.replace(separator, "").replace(decimal, ".").parse().ok().filter(|_| is_well_formed)
    }

    fn character(self) -> char {
        match self {
            Self::Point => '.',
            Self::Comma => ',',
        }
    }

    fn thousands_separator(self) -> char {
        match self {
            Self::Point => ',',
            Self::Comma => '.',
        }
    }
}

/// Strips padding, and the apostrophe or `="…"` that makes a spreadsheet treat a cell as text.
pub fn trim_cell(cell: &str) -> &str {
    let cell =
        cell.trim_matches(|c: char| c.is_whitespace() || matches!(c, '\u{200b}' | '\u{feff}'));
    let quoted = cell.strip_prefix('=').unwrap_or(cell).strip_prefix('"');
    let inner = quoted.and_then(|rest| rest.strip_suffix('"'));
    inner.unwrap_or(cell.strip_prefix('\'').unwrap_or(cell))
}

/// Keeps only the letters and digits, in lower case, so that `Size (MB)` matches `size_mb`.
pub fn normalise_name(text: &str) -> String {
    text.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

/// Gives `Phone` and `phone` one spelling, and likewise `7`, `007` and `7.0`.
pub fn canonical_id(text: &str) -> Result<String, String> {
    let is_forbidden = |c: char| c.is_control() || matches!(c, '"' | char::REPLACEMENT_CHARACTER);
    let lower = text.to_lowercase();
    if text.is_empty() {
        return Err("names no user".to_string());
    } else if ["total", "grand total", "sum"].contains(&&lower[..]) {
        return Err("marks a row of totals: delete it".to_string());
    } else if lower.len() > MAX_ID_BYTES {
        return Err(format!("is longer than an id's limit of {MAX_ID_BYTES} bytes"));
    } else if text.contains(is_forbidden) {
        return Err("has a character that an id cannot hold; is the file UTF-8?".to_string());
    } else if !text.starts_with(|c: char| c.is_alphanumeric() || "_#".contains(c)) {
        // The stored copy would otherwise hold formulas.
        return Err("is no id: those start with a letter or a digit".to_string());
    }
    let whole = [".0", ",0", ".00", ",00"].iter().find_map(|zero| text.strip_suffix(zero));
    Ok(whole.unwrap_or(text).parse().map_or(lower, |number: u128| number.to_string()))
}
