//! Standard output: a command's one answer, for people or as JSON.

use std::io::{ErrorKind, Write};

use serde::Serialize;

#[derive(Clone, Copy)]
pub struct Output {
    pub json: bool,
}

impl Output {
    pub fn print(
        self,
        value: &impl Serialize,
        text: impl FnOnce() -> String,
    ) -> anyhow::Result<()> {
        let answer = if self.json { serde_json::to_string(value)? } else { text() };
        match writeln!(std::io::stdout(), "{}", answer.trim_end()) {
            // The reader, such as `head`, has all it wants.
            Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
            written => Ok(written?),
        }
    }
}

pub fn table<'a>(
    header: impl IntoIterator<Item = &'a str>,
    rows: impl IntoIterator<Item = Vec<String>>,
) -> String {
    let mut table = comfy_table::Table::new();
    table
        .load_style(comfy_table::presets::NOTHING)
        .set_header(header.into_iter().collect::<Vec<_>>());
    for column in table.add_rows(rows).column_iter_mut() {
        column.set_padding((0, 2));
    }
    table.trim_fmt() + "\n"
}
