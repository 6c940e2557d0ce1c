//! Ctrl-C and SIGTERM.

use std::process::ExitCode;
use std::sync::{Arc, OnceLock};

use brink_common::Stop;
use signal_hook::consts::{SIGINT, SIGTERM};

pub struct Interruption {
    pub stop: Stop,
    signal: Arc<OnceLock<i32>>,
}

impl Interruption {
    /// The first signal requests `stop`; a second Ctrl-C ends the process at once.
    pub fn watch() -> std::io::Result<Self> {
        let mut signals = signal_hook::iterator::Signals::new([SIGINT, SIGTERM])?;
        let watch = Self { stop: Stop::default(), signal: Arc::default() };
        let (stop, first) = (watch.stop.clone(), watch.signal.clone());
        std::thread::spawn(move || {
            for signal in &mut signals {
                if first.set(signal).is_err() && signal == SIGINT {
                    std::process::exit(128 + signal);
                }
                stop.request();
            }
        });
        Ok(watch)
    }

    /// The shell's convention, if there was a signal: 128 plus its number.
    pub fn exit_code(&self) -> Option<ExitCode> {
        self.signal.get().map(|&signal| ExitCode::from(128 + signal as u8))
    }
}
