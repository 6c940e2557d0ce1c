//! Building a [`TraceRecord`].

use serde_json::Value;

use crate::TraceRecord;

/// Adds a field that lists one value for each of `items`.
pub(crate) fn insert_list<T: Into<Value>>(
    record: &mut TraceRecord,
    name: &str,
    items: impl IntoIterator<Item = T>,
) {
    record.insert(name.to_string(), items.into_iter().collect());
}
