//! Names, units and numbers as people read them, and users' text made safe for each format.

use brink_experiment::short_key;
use statrs::statistics::{Data, Median};

/// The unit suffixes of keys and metrics. The first match wins, so `_m_per_s` comes before `_s`.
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
const MAX_SLUG_LENGTH: usize = 120;

/// Splits a key's or a metric's name into its stem and the unit that its suffix names.
pub fn unit_of(name: &str) -> Option<(&str, &'static str)> {
    UNITS.iter().find_map(|(suffix, unit)| Some((name.strip_suffix(suffix)?, *unit)))
}

/// Returns a key or a metric in words, such as "edge CPU (GHz)" for `scenario.edge_cpu_ghz`.
pub fn display_name(key: &str) -> String {
    let name = short_key(key);
    if let Some(constraint) = name.strip_suffix("_multiplier") {
        let upper = constraint.strip_suffix("_at_most").map(|metric| ("upper", metric));
        if let Some((side, metric)) =
            upper.or(constraint.strip_suffix("_at_least").map(|metric| ("lower", metric)))
        {
            return format!("multiplier, {side} limit on {}", display_name(metric));
        }
    }
    let unit = unit_of(name);
    let spell_out = |word| match word {
        "cpu" => "CPU",
        "ap" => "AP",
        "sic" => "SIC",
        "p95" => "95th percentile",
        "train" => "training time",
        other => other,
    };
    let words: Vec<_> =
        unit.map_or(name, |(stem, _)| stem).split(['_', '.']).map(spell_out).collect();
    words.join(" ") + &unit.map(|(_, unit)| format!(" ({unit})")).unwrap_or_default()
}

/// Returns [`display_name`] with a capital letter, for a heading or an axis.
pub fn display_title(key: &str) -> String {
    capitalised(&display_name(key))
}

pub fn capitalised(text: &str) -> String {
    let mut characters = text.chars();
    characters.next().into_iter().flat_map(char::to_uppercase).chain(characters).collect()
}

/// One format for a set of numbers, with the decimals that give their median three or four digits.
#[derive(Clone, Copy)]
pub struct NumberFormat {
    /// The number of decimals, or `None` for scientific notation.
    decimals: Option<usize>,
}

impl NumberFormat {
    pub fn suited_to(values: impl IntoIterator<Item = f64>) -> Self {
        let magnitudes: Vec<_> =
            values.into_iter().map(f64::abs).filter(|&magnitude| magnitude > 0.0).collect();
        let median = if magnitudes.is_empty() { 1.0 } else { Data::new(magnitudes).median() };
        let decimals =
            [0.01, 0.1, 10.0, 100.0, 1000.0].iter().filter(|&&limit| median < limit).count();
        Self { decimals: (1e-4..1e9).contains(&median).then_some(decimals) }
    }

    pub fn format(self, value: f64) -> String {
        let text = match self.decimals {
            // Adding zero turns −0 into 0.
            Some(decimals) => format!("{:.decimals$}", value + 0.0),
            None => format!("{value:.2e}"),
        };
        text.replace('-', "−")
    }

    pub fn format_signed(self, value: f64) -> String {
        format!("{}{}", if value > 0.0 { "+" } else { "" }, self.format(value))
    }
}

/// Makes part of a file name that every file system, URL and `\includegraphics` takes.
pub fn slug(text: &str) -> String {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let mut slug = words.collect::<Vec<_>>().join("-").to_ascii_lowercase();
    slug.truncate(MAX_SLUG_LENGTH);
    slug.trim_end_matches('-').to_string()
}

/// Escapes text for HTML and SVG, in an element or an attribute.
pub fn escape_xml(text: &str) -> String {
    let is_forbidden = |c: char| c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}');
    quick_xml::escape::escape(text.replace(is_forbidden, "\u{fffd}")).into_owned()
}

pub fn escape_latex(text: &str) -> String {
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
        '≤' => "$\\leq$".into(),
        '≥' => "$\\geq$".into(),
        '†' => "\\dag{}".into(),
        other => other.into(),
    };
    text.chars().map(escape).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_suffix_of_a_name_is_its_unit() {
        let names = ["scenario.edge_cpu_ghz", "delay_ms", "blockage_per_m", "train_s", "cost"];
        assert_eq!(
            names.map(display_title),
            ["Edge CPU (GHz)", "Delay (ms)", "Blockage (1/m)", "Training time (s)", "Cost"]
        );
    }

    #[test]
    fn special_characters_are_escaped() {
        assert_eq!(slug("../By Devices/é.tex"), "by-devices-tex");
        assert_eq!(escape_xml("<a b=\"&\">\u{ffff}"), "&lt;a b=&quot;&amp;&quot;&gt;\u{fffd}");
        assert_eq!(escape_latex(r"[5%] \input{x_1}"), r"{[}5\%] \textbackslash{}input\{x\_1\}");
    }
}
