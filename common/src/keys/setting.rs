//! The types that a key can have.

use serde_json::Value;

/// Whole numbers up to here are exact as `f64`.
const MAX_EXACT_INTEGER: f64 = (1u64 << 53) as f64;

/// A type that a key's value can have.
pub trait Setting: Sized {
    /// Parses a value. The error is the rest of a sentence that begins with the key's name.
    fn read(value: &Value) -> Result<Self, String>;
    fn write(&self) -> Value;
}

fn type_error(expected: &str, found: &Value) -> String {
    format!("must be {expected}, not {found}")
}

fn is_whole(number: f64) -> bool {
    number.fract() == 0.0 && number.abs() <= MAX_EXACT_INTEGER
}

impl Setting for f64 {
    fn read(value: &Value) -> Result<Self, String> {
        // Adding zero turns -0 into 0, which is how it is written back.
        value.as_f64().map(|number| number + 0.0).ok_or_else(|| type_error("a number", value))
    }

    fn write(&self) -> Value {
        if is_whole(*self) { (*self as i64).into() } else { (*self).into() }
    }
}

impl Setting for u64 {
    fn read(value: &Value) -> Result<Self, String> {
        let spelt_as_float = || value.as_f64().filter(|&x| x >= 0.0 && is_whole(x));
        (value.as_u64().or_else(|| spelt_as_float().map(|x| x as u64)))
            .ok_or_else(|| type_error("a whole number from 0 up", value))
    }

    fn write(&self) -> Value {
        (*self).into()
    }
}

impl Setting for usize {
    fn read(value: &Value) -> Result<Self, String> {
        u64::read(value)?.try_into().map_err(|_| type_error("smaller", value))
    }

    fn write(&self) -> Value {
        (*self).into()
    }
}

impl Setting for bool {
    fn read(value: &Value) -> Result<Self, String> {
        value.as_bool().ok_or_else(|| type_error("true or false", value))
    }

    fn write(&self) -> Value {
        (*self).into()
    }
}

impl Setting for String {
    fn read(value: &Value) -> Result<Self, String> {
        value.as_str().map(str::to_string).ok_or_else(|| type_error("text in quotes", value))
    }

    fn write(&self) -> Value {
        self.as_str().into()
    }
}

impl<T: Setting> Setting for Option<T> {
    fn read(value: &Value) -> Result<Self, String> {
        T::read(value).map(Some)
    }

    fn write(&self) -> Value {
        self.as_ref().map_or(Value::Null, T::write)
    }
}

impl<T: Setting> Setting for Vec<T> {
    fn read(value: &Value) -> Result<Self, String> {
        let items = value.as_array().ok_or_else(|| type_error("a list in [brackets]", value))?;
        let entry = |item| T::read(item).map_err(|reason| format!("has an entry that {reason}"));
        items.iter().map(entry).collect()
    }

    fn write(&self) -> Value {
        self.iter().map(T::write).collect()
    }
}

/// A number of things, or a uniform range of such numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Count {
    pub least: usize,
    pub most: usize,
}

impl From<usize> for Count {
    fn from(count: usize) -> Self {
        Self { least: count, most: count }
    }
}

impl Setting for Count {
    fn read(value: &Value) -> Result<Self, String> {
        match value.as_array().map(Vec::as_slice) {
            None => usize::read(value).map(Self::from),
            Some([least, most]) => {
                Ok(Self { least: usize::read(least)?, most: usize::read(most)? })
            }
            Some(_) => Err(type_error("a whole number, or a range such as [20, 60]", value)),
        }
    }

    fn write(&self) -> Value {
        if self.least == self.most { self.most.into() } else { [self.least, self.most].into() }
    }
}

impl Setting for [f64; 2] {
    fn read(value: &Value) -> Result<Self, String> {
        let pair = Vec::read(value).ok().and_then(|numbers| numbers.try_into().ok());
        pair.ok_or_else(|| type_error("a pair such as [1, 2]", value))
    }

    fn write(&self) -> Value {
        self.iter().map(f64::write).collect()
    }
}
