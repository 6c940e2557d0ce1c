//! Names, units and numbers as people read them, and users' text made safe for each format.

use brink_experiment::short_key;
use statrs::statistics::{Data, Median};

/// The endings of keys and figures, the longer before any that ends it.
const UNITS: [(&str, &str); 20] = [
    ("_m_per_s", "m/s"),
    ("_gcycles_per_mb", "Gcycles/MB"),
    ("_dbm_per_hz", "dBm/Hz"),
    ("_per_m", "1/m"),
    ("_gcycles", "Gcycles"),
    ("_mbps", "Mbit/s"),
    ("_ghz", "GHz"),
    ("_mhz", "MHz"),
    ("_dbm", "dBm"),
    ("_deg", "°"),
    ("_db", "dB"),
    ("_kb", "kB"),
    ("_mb", "MB"),
    ("_ms", "ms"),
    ("_us", "µs"),
    ("_hz", "Hz"),
    ("_j", "J"),
    ("_m", "m"),
    ("_s", "s"),
    ("_w", "W"),
];
const LONGEST_SLUG: usize = 120;

/// A key's name without its unit's ending, and that unit.
pub fn unit_of(name: &str) -> Option<(&str, &'static str)> {
    UNITS.iter().find_map(|(ending, unit)| Some((name.strip_suffix(ending)?, *unit)))
}

/// Such as "edge CPU (GHz)" for `scenario.edge_cpu_ghz`.
pub fn phrase(key: &str) -> String {
    let name = short_key(key);
    let unit = unit_of(name);
    let spelt = |word| match word {
        "cpu" => "CPU",
        "ap" => "AP",
        "sic" => "SIC",
        "train" => "training time",
        other => other,
    };
    let words: Vec<_> = unit.map_or(name, |(stem, _)| stem).split('_').map(spelt).collect();
    words.join(" ") + &unit.map(|(_, unit)| format!(" ({unit})")).unwrap_or_default()
}

pub fn title(key: &str) -> String {
    capitalised(&phrase(key))
}

pub fn capitalised(text: &str) -> String {
    let mut rest = text.chars();
    rest.next().into_iter().flat_map(char::to_uppercase).chain(rest).collect()
}

/// Writes numbers alike, with the decimals that give a middling one three or four digits.
#[derive(Clone, Copy)]
pub struct Digits(Option<usize>);

impl Digits {
    pub fn to_suit(values: impl IntoIterator<Item = f64>) -> Self {
        let sizes: Vec<_> = values.into_iter().map(f64::abs).filter(|&size| size > 0.0).collect();
        let size = if sizes.is_empty() { 1.0 } else { Data::new(sizes).median() };
        let decimals = [0.01, 0.1, 10.0, 100.0, 1000.0].iter().filter(|&&limit| size < limit);
        Self((1e-4..1e9).contains(&size).then_some(decimals.count()))
    }

    pub fn show(self, value: f64) -> String {
        let text = match self.0 {
            Some(decimals) => format!("{:.decimals$}", value + 0.0),
            None => format!("{value:.2e}"),
        };
        text.replace('-', "−")
    }

    pub fn signed(self, value: f64) -> String {
        format!("{}{}", if value > 0.0 { "+" } else { "" }, self.show(value))
    }
}

/// Part of a file's name that every file system, URL and `\includegraphics` takes.
pub fn slug(text: &str) -> String {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let mut slug = words.collect::<Vec<_>>().join("-").to_ascii_lowercase();
    slug.truncate(LONGEST_SLUG);
    slug.trim_end_matches('-').to_string()
}

/// For HTML and SVG, in an element or an attribute.
pub fn markup(text: &str) -> String {
    let is_forbidden = |c: char| c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}');
    quick_xml::escape::escape(text.replace(is_forbidden, "\u{fffd}")).into_owned()
}

pub fn latex(text: &str) -> String {
    let escape = |character: char| match character {
        '#' | '$' | '%' | '&' | '_' | '{' | '}' => format!("\\{character}"),
        // After a row's `\\` a bracket or a star would be read as its option; hyphens would join.
        '[' | '*' | '-' | '`' => format!("{{{character}}}"),
        '\\' => "\\textbackslash{}".into(),
        '^' => "\\textasciicircum{}".into(),
        '~' => "\\textasciitilde{}".into(),
        '<' => "\\textless{}".into(),
        '>' => "\\textgreater{}".into(),
        '|' => "\\textbar{}".into(),
        '"' => "\\texttt{\\char34}".into(),
        '−' => "$-$".into(),
        '†' => "\\dag{}".into(),
        other => other.into(),
    };
    text.chars().map(escape).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_names_ending_is_its_unit() {
        let titles = ["scenario.edge_cpu_ghz", "delay_ms", "blockage_per_m", "train_s", "cost"];
        assert_eq!(
            titles.map(title),
            ["Edge CPU (GHz)", "Delay (ms)", "Blockage (1/m)", "Training time (s)", "Cost"]
        );
    }

    #[test]
    fn text_stays_text() {
        assert_eq!(slug("../By Devices/é.tex"), "by-devices-tex");
        assert_eq!(markup("<a b=\"&\">\u{ffff}"), "&lt;a b=&quot;&amp;&quot;&gt;\u{fffd}");
        assert_eq!(latex(r"[5%] \input{x_1}"), r"{[}5\%] \textbackslash{}input\{x\_1\}");
    }
}
