//! Configuration keys. One [`keys!`](crate::keys!) declaration gives a key its type, default,
//! check and documentation, so that none of them can drift from the others.

mod checks;
mod names;
mod setting;

use std::collections::BTreeMap;

pub use checks::{any, count_within, each, if_set, range_within, within};
pub use names::{pick, suggestion};
pub use serde_json::Value;
pub use setting::{Count, Setting};

pub type Table = BTreeMap<String, Value>;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("`{key}` {reason}")]
pub struct KeyError {
    pub key: String,
    /// The rest of a sentence that begins with the key's name: "must be at least 1, not 0".
    pub reason: String,
    /// Other keys that are involved, so that the error can point at one that the user did set.
    pub related: Vec<String>,
}

impl KeyError {
    pub fn new(key: impl Into<String>, reason: impl Into<String>) -> Self {
        Self { key: key.into(), reason: reason.into(), related: Vec::new() }
    }

    pub fn unknown(key: &str, known: &[&str]) -> Self {
        Self::new(key, format!("is not a key here; {}", suggestion(key, known)))
    }

    /// The same error with its keys named by their section, such as `scenario`.
    #[must_use]
    pub fn inside(self, section: &str) -> Self {
        let dotted = |key: &String| format!("{section}.{key}");
        Self { key: dotted(&self.key), related: self.related.iter().map(dotted).collect(), ..self }
    }

    #[must_use]
    pub fn related_to(mut self, keys: &[&str]) -> Self {
        self.related.extend(keys.iter().map(|key| key.to_string()));
        self
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct KeyDoc {
    pub name: &'static str,
    pub about: &'static str,
    /// The default value, which is null for a key that is unset by default.
    pub default: Value,
    /// The check as it is written in the declaration, such as `within(1, 10)`.
    pub check: &'static str,
    /// Whether it is declared as `added`: see [`keys!`](crate::keys!).
    pub is_added: bool,
}

/// A key that cannot change a result, because of another setting.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct InertKey {
    pub key: String,
    /// The key whose value leaves this one without effect.
    pub cause: String,
    /// The rest of a sentence that begins "has no effect", such as "without outages".
    pub reason: &'static str,
}

impl InertKey {
    /// Marks each of `keys` as inert if `condition` holds, and otherwise returns none.
    pub fn when(condition: bool, keys: &[&str], cause: &str, reason: &'static str) -> Vec<Self> {
        let inert = |key: &&str| Self { key: key.to_string(), cause: cause.to_string(), reason };
        keys.iter().filter(|_| condition).map(inert).collect()
    }
}

/// A set of keys, declared with [`keys!`](crate::keys!).
pub trait Keys: Default {
    const NAMES: &'static [&'static str];

    /// Checks each key on its own; rules that span keys are the caller's.
    fn read(table: &Table) -> Result<Self, KeyError>;

    /// Returns every key that has a value. Equal settings give equal tables, however they were
    /// spelt.
    fn table(&self) -> Table;

    fn docs() -> Vec<KeyDoc>;
}

/// Declares a struct whose fields are keys: `name: Type = default, check;`. It may be followed by
/// `with name: Type;`, a field that is no key.
///
/// A key that stored runs lack is declared as `name: Type = default, check, added;`. Its default
/// must give the behaviour from before it existed, and must never change, because a run's id leaves
/// the key out while it has that value. A method that wants another value sets it in its defaults.
#[macro_export]
macro_rules! keys {
    (@is_added) => { false };
    (@is_added added) => { true };
    (
        $(#[$meta:meta])*
        $vis:vis struct $name:ident {
            $(
                $(#[doc = $about:literal])+
                $key:ident: $type:ty = $default:expr, $check:expr $(, $added:ident)?;
            )+
        }
        $(with $extra:ident: $extra_type:ty;)?
    ) => {
        $(#[$meta])*
        #[derive(Clone, Debug, PartialEq)]
        $vis struct $name {
            $($(#[doc = $about])+ pub $key: $type,)+
            $(pub(crate) $extra: $extra_type,)?
        }

        impl Default for $name {
            fn default() -> Self {
                Self { $($key: $default,)+ $($extra: Default::default(),)? }
            }
        }

        impl $crate::keys::Keys for $name {
            const NAMES: &'static [&'static str] = &[$(stringify!($key)),+];

            fn read(table: &$crate::keys::Table) -> Result<Self, $crate::keys::KeyError> {
                let mut keys = Self::default();
                for (key, value) in table {
                    let key_error = |reason| $crate::keys::KeyError::new(key, reason);
                    match key.as_str() {
                        $(stringify!($key) => {
                            keys.$key = $crate::keys::Setting::read(value).map_err(key_error)?;
                            $check(&keys.$key).map_err(key_error)?;
                        })+
                        _ => return Err($crate::keys::KeyError::unknown(key, Self::NAMES)),
                    }
                }
                Ok(keys)
            }

            fn table(&self) -> $crate::keys::Table {
                [$((stringify!($key), $crate::keys::Setting::write(&self.$key))),+]
                    .into_iter()
                    .filter(|(_, value)| !value.is_null())
                    .map(|(key, value)| (key.to_string(), value))
                    .collect()
            }

            fn docs() -> Vec<$crate::keys::KeyDoc> {
                let defaults = Self::default();
                vec![$($crate::keys::KeyDoc {
                    name: stringify!($key),
                    about: concat!($($about),+).trim(),
                    default: $crate::keys::Setting::write(&defaults.$key),
                    check: stringify!($check),
                    is_added: $crate::keys!(@is_added $($added)?),
                }),+]
            }
        }
    };
}

/// Declares an enum that users spell as one of a few words.
#[macro_export]
macro_rules! choices {
    (
        $(#[$meta:meta])*
        $vis:vis enum $name:ident { $($(#[$about:meta])* $variant:ident = $word:literal,)+ }
    ) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        $vis enum $name {
            $($(#[$about])* $variant,)+
        }

        impl $name {
            pub const ALL: &'static [Self] = &[$(Self::$variant),+];
            pub const WORDS: &'static [&'static str] = &[$($word),+];
        }

        impl $crate::keys::Setting for $name {
            fn read(value: &$crate::keys::Value) -> Result<Self, String> {
                let word = <String as $crate::keys::Setting>::read(value)?;
                Ok(Self::ALL[$crate::keys::pick(&word, Self::WORDS)?])
            }

            fn write(&self) -> $crate::keys::Value {
                Self::WORDS[*self as usize].into()
            }
        }
    };
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    choices! {
        enum Colour {
            Red = "red",
            DarkBlue = "dark-blue",
        }
    }

    keys! {
        struct Sample {
            /// How many.
            count: usize = 3, within(1, 10);
            /// How fast.
            speed_ghz: [f64; 2] = [0.5, 2.0], range_within(0.1, 100.0);
            /// Which.
            colour: Colour = Colour::Red, any;
            /// Unset by default.
            pin: Option<u64> = None, any;
        }
    }

    fn read(table: Value) -> Result<Sample, String> {
        Sample::read(&serde_json::from_value(table).unwrap()).map_err(|error| error.to_string())
    }

    #[test]
    fn spellings_of_one_setting_give_one_table() {
        let plain = read(json!({"count": 4, "speed_ghz": [1, 2], "colour": "dark-blue"}));
        let other = read(json!({"count": 4.0, "speed_ghz": [1.0, 2.0], "colour": "Dark-Blue"}));
        let table = plain.unwrap().table();
        assert_eq!(table, other.unwrap().table());
        assert_eq!(json!(table), json!({"count": 4, "speed_ghz": [1, 2], "colour": "dark-blue"}));
    }

    #[test]
    fn mistakes_are_named() {
        for (table, message) in [
            (json!({"cuont": 1}), "`cuont` is not a key here; did you mean `count`?"),
            (json!({"count": 0}), "`count` must be between 1 and 10, not 0"),
            (json!({"count": 1.5}), "`count` must be a whole number from 0 up, not 1.5"),
            (json!({"count": "2"}), "`count` must be a whole number from 0 up, not \"2\""),
            (json!({"speed_ghz": [2, 1]}), "`speed_ghz` is reversed: write [1, 2], low end first"),
            (json!({"speed_ghz": 2}), "`speed_ghz` must be a pair such as [1, 2], not 2"),
            (json!({"colour": "rde"}), "`colour` cannot be \"rde\"; did you mean `red`?"),
        ] {
            assert_eq!(read(table).unwrap_err(), message);
        }
    }
}
