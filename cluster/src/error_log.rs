//! Logging for operations that are retried.

/// Logs a failure when it begins or changes, and once more when it is over.
#[derive(Debug, Default)]
pub struct ErrorLog {
    cause: Option<String>,
}

impl ErrorLog {
    /// Records the result of one try, and returns its value if it succeeded.
    pub fn record<T>(&mut self, result: Result<T, impl std::fmt::Display>) -> Option<T> {
        let current = result.as_ref().err().map(|error| format!("{error:#}"));
        match (&self.cause, &current) {
            (previous, Some(cause)) if *previous != current => {
                tracing::warn!("{cause}; trying again")
            }
            (Some(cause), None) => tracing::info!("recovered from: {cause}"),
            _ => {}
        }
        self.cause = current;
        result.ok()
    }

    /// Returns the error of the latest try, if that failed.
    pub fn cause(&self) -> Option<&str> {
        self.cause.as_deref()
    }
}
