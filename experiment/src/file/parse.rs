//! Parses TOML text into blocks of dotted keys that remember their lines.

use brink_common::keys::{KeyError, Value};
use brink_common::{BadInput, RunSpec};
use serde::Deserialize;
use serde::de::IntoDeserializer;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::{Block, Draft, SourcedValue};
use crate::is_table_key;

const TOP_KEYS: &[&str] =
    &["name", "seeds", "scenario", "method", "sweep", "evaluation", "tune", "import_from"];

/// Maps byte offsets in a file to the lines that messages name.
struct Source<'a> {
    file: &'a str,
    line_ends: Vec<usize>,
}

impl Draft {
    /// `file` is for messages; `default_name` is used if the text gives no `name`.
    pub fn parse(text: &str, file: &str, default_name: &str) -> Result<Self, BadInput> {
        let line_ends = text.match_indices('\n').map(|(offset, _)| offset).collect();
        let source = Source { file, line_ends };
        let document = DeTable::parse(text).map_err(|error| {
            let span = error.span().unwrap_or_default();
            let line = text.lines().nth(source.line(span.start) - 1).unwrap_or_default();
            let line: String = line.trim().chars().take(60).collect();
            BadInput(format!("{}: {}, in {line:?}", source.origin(span.start), error.message()))
        })?;
        let mut draft = Self { default_name: default_name.to_string(), ..Self::default() };
        draft.top.origin = file.to_string();
        for (key, value) in document.into_inner() {
            let here = SourcedValue { value: Value::Null, origin: source.origin(key.span().start) };
            let key = key.into_inner();
            match (&*key, value.get_ref().is_table()) {
                ("method", _) => draft.methods = source.blocks(&key, value)?,
                ("sweep", _) => draft.sweeps = source.blocks(&key, value)?,
                ("name" | "seeds" | "import_from", false)
                | ("scenario" | "evaluation" | "tune", true) => {
                    source.flatten(key.to_string(), value, &mut draft.top)?;
                }
                ("name" | "seeds" | "import_from", true) => {
                    return Err(here.error_at(&key, "must not be a table"));
                }
                ("scenario" | "evaluation" | "tune", false) => {
                    return Err(here.error_at(&key, format!("must be one table: write [{key}]")));
                }
                _ => return Err(here.error_at(&key, KeyError::unknown(&key, TOP_KEYS).reason)),
            }
        }
        draft.ranges = draft.top.take_ranges("tune")?;
        let method_ranges = draft.methods.iter_mut().map(|method| method.take_ranges("tune"));
        draft.method_ranges = method_ranges.collect::<Result<_, _>>()?;
        let import_from = draft.top.read::<String>("import_from", |_| Ok(()))?;
        draft.top.keys.remove("import_from");
        draft.is_stored_run =
            draft.only_run().is_some_and(|spec| spec.to_toml().lines().eq(text.lines()));
        draft.resolve_paths_against(file);
        draft.import_folder = draft.folder.join(import_from.unwrap_or_default());
        Ok(draft)
    }

    /// Returns the settings as they are written, if they name their scenario and have one method
    /// and one seed.
    fn only_run(&self) -> Option<RunSpec> {
        let [method] = &self.methods[..] else { return None };
        let mut settings = self.top.settings();
        let seeds = settings.remove("seeds")?;
        let [seed] = &seeds.as_array()?[..] else { return None };
        let method_settings = method.settings().into_iter();
        settings.extend(method_settings.map(|(key, value)| (format!("method.{key}"), value)));
        let seed = seed.as_u64()?;
        settings.contains_key("scenario.kind").then_some(RunSpec { settings, seed })
    }
}

impl Block {
    /// Parses one of Brink's own files.
    pub(super) fn parse(text: &str) -> Self {
        let source = Source { file: "a preset", line_ends: Vec::new() };
        let mut block = Self::default();
        for (key, value) in DeTable::parse(text).expect("it is TOML").into_inner() {
            source.flatten(key.into_inner().to_string(), value, &mut block).expect("it is valid");
        }
        block
    }
}

impl Source<'_> {
    fn line(&self, offset: usize) -> usize {
        self.line_ends.partition_point(|&end| end < offset) + 1
    }

    fn origin(&self, offset: usize) -> String {
        format!("{}:{}", self.file, self.line(offset))
    }

    /// Reads the blocks of `[[name]]`; a lone `[name]` counts as one.
    fn blocks(&self, name: &str, value: Spanned<DeValue<'_>>) -> Result<Vec<Block>, BadInput> {
        let tables = value.get_ref().as_array().map(|tables| tables.to_vec());
        let block = |table: Spanned<DeValue<'_>>| {
            let mut block = Block { origin: self.origin(table.span().start), ..Block::default() };
            let DeValue::Table(table) = table.into_inner() else {
                let reason = format!("must be a table: write [[{name}]], then its keys");
                return Err(block.error_at(KeyError::new(name, reason)));
            };
            for (key, value) in table {
                self.flatten(key.into_inner().to_string(), value, &mut block)?;
            }
            Ok(block)
        };
        tables.unwrap_or(vec![value]).into_iter().map(block).collect()
    }

    /// Adds a value to the block, or each value of a table under its dotted key.
    fn flatten(
        &self,
        key: String,
        value: Spanned<DeValue<'_>>,
        block: &mut Block,
    ) -> Result<(), BadInput> {
        if let Some(table) = value.get_ref().as_table().filter(|table| !is_whole_value(&key, table))
        {
            return table.iter().try_for_each(|(inner, value)| {
                self.flatten(format!("{key}.{}", inner.get_ref()), value.clone(), block)
            });
        }
        let origin = self.origin(value.span().start);
        let value = toml::Value::deserialize(value.into_deserializer())
            .map_err(|error| BadInput(format!("{origin}: {}", error.message())))?;
        let given = SourcedValue::new(&key, value, origin)?;
        match block.keys.insert(key.clone(), given) {
            Some(earlier) => Err(earlier.error_at(&key, "is given twice")),
            None => Ok(()),
        }
    }
}

/// Returns whether a table is one key's value. A sweep's table of lists sets its entries one by one.
fn is_whole_value(key: &str, table: &DeTable<'_>) -> bool {
    is_table_key(key) && !table.values().any(|value| value.get_ref().is_array())
}

impl SourcedValue {
    pub(super) fn new(key: &str, value: toml::Value, origin: String) -> Result<Self, BadInput> {
        let here = Self { value: Value::Null, origin };
        match to_setting_value(value, is_table_key(key)) {
            Ok(value) => Ok(Self { value, ..here }),
            Err(reason) => Err(here.error_at(key, reason)),
        }
    }
}

fn to_setting_value(value: toml::Value, allows_tables: bool) -> Result<Value, String> {
    let convert = |item| to_setting_value(item, allows_tables);
    match value {
        toml::Value::String(text) => Ok(text.into()),
        toml::Value::Integer(number) => Ok(number.into()),
        toml::Value::Float(number) if number.is_finite() => Ok(number.into()),
        toml::Value::Float(_) => Err(format!("must be a finite number, not {value}")),
        toml::Value::Boolean(boolean) => Ok(boolean.into()),
        toml::Value::Array(items) => items.into_iter().map(convert).collect(),
        toml::Value::Table(entries) if allows_tables => {
            entries.into_iter().map(|(name, entry)| Ok((name, convert(entry)?))).collect()
        }
        toml::Value::Datetime(_) | toml::Value::Table(_) => {
            Err(format!("cannot hold a {}", value.type_str()))
        }
    }
}
