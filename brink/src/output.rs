//! A command's result on standard output, as text or as JSON, and its messages on standard error.

use std::io::{ErrorKind, IsTerminal, Write};

use brink_store::Store;
use serde::Serialize;

/// Writes a line on standard error. Unlike `eprintln!` it does not panic when that is full or
/// closed, since a message that nobody can read is no reason to stop training.
macro_rules! say {
    ($($message:tt)+) => {{
        use std::io::Write;
        let _ = writeln!(std::io::stderr(), $($message)+);
    }};
}
pub(crate) use say;

#[derive(Clone, Copy)]
pub struct Output {
    pub json: bool,
}

impl Output {
    /// Prints `value` if JSON was asked for, and else what `text` returns.
    pub fn print(
        self,
        value: &impl Serialize,
        text: impl FnOnce() -> String,
    ) -> anyhow::Result<()> {
        let output = if self.json { serde_json::to_string(value)? } else { text() };
        match writeln!(std::io::stdout(), "{}", output.trim_end()) {
            // The reader, such as `head`, has all it wants.
            Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
            written => Ok(written?),
        }
    }
}

/// Says that a folder has no run to show, as after `brink remove`, and how to add some.
pub fn no_runs_text(store: &Store) -> String {
    format!("{0} holds no run. To add some: brink train FILE --out {0}", store.location())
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

/// Asks for consent, which only a person at a terminal can give.
pub fn has_consent(question: &str) -> std::io::Result<bool> {
    if !std::io::stdin().is_terminal() {
        return Ok(false);
    }
    say!("{question} [y/N]");
    let mut answer = String::new();
    std::io::stdin().read_line(&mut answer)?;
    Ok(["y", "yes"].contains(&answer.trim().to_lowercase().as_str()))
}
