//! Logging for steps that are tried again and again.

/// Logs a failure when it begins or changes, and once more when it is over.
#[derive(Debug, Default)]
pub struct Trouble(Option<String>);

impl Trouble {
    pub fn note<T>(&mut self, outcome: Result<T, impl std::fmt::Display>) -> Option<T> {
        let now = outcome.as_ref().err().map(|error| format!("{error:#}"));
        match (&self.0, &now) {
            (before, Some(cause)) if *before != now => tracing::warn!("{cause}; trying again"),
            (Some(cause), None) => tracing::info!("recovered from: {cause}"),
            _ => {}
        }
        self.0 = now;
        outcome.ok()
    }

    pub fn cause(&self) -> Option<&str> {
        self.0.as_deref()
    }
}
