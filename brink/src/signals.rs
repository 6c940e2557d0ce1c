//! Ctrl-C, SIGTERM and a terminal that closes.

use std::process::ExitCode;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use brink_common::Stop;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use crate::output::say;

/// Time for the runs that notice the end of their grace by themselves to do so.
const WIND_DOWN: Duration = Duration::from_millis(250);

pub struct Interruption {
    pub stop: Stop,
    signal: Arc<OnceLock<i32>>,
}

/// The signals that ask a process to stop. Under `nohup`, SIGHUP stays ignored.
pub fn stop_signals() -> Vec<i32> {
    [SIGINT, SIGTERM]
        .into_iter()
        .chain(Some(SIGHUP).filter(|&signal| !is_ignored(signal)))
        .collect()
}

#[allow(unsafe_code)]
fn is_ignored(signal: i32) -> bool {
    // SAFETY: all zeros are a valid `sigaction`, and without a new action the call only writes the
    // current one to it.
    unsafe {
        let mut current: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &raw mut current) == 0
            && current.sa_sigaction == libc::SIG_IGN
    }
}

/// The shell's convention.
fn exit_status(signal: i32) -> i32 {
    128 + signal
}

impl Interruption {
    /// The first signal requests `stop`, and a second Ctrl-C ends the process at once. So does the end
    /// of the grace, but for checkpoints under way: one step of a large network can outlast it.
    pub fn watch(location: &str) -> std::io::Result<Self> {
        let mut signals = signal_hook::iterator::Signals::new(stop_signals())?;
        let watch = Self { stop: Stop::default(), signal: Arc::default() };
        let stop = watch.stop.clone();
        let first = watch.signal.clone();
        let location = location.to_string();
        std::thread::spawn(move || {
            for signal in &mut signals {
                if first.set(signal).is_ok() {
                    stop.request();
                    let (stop, location) = (stop.clone(), location.clone());
                    std::thread::spawn(move || end_after_grace(&stop, &location, signal));
                } else if signal == SIGINT {
                    std::process::exit(exit_status(signal));
                }
            }
        });
        Ok(watch)
    }

    /// If there was a signal.
    pub fn exit_code(&self) -> Option<ExitCode> {
        self.signal.get().map(|&signal| ExitCode::from(exit_status(signal) as u8))
    }
}

fn end_after_grace(stop: &Stop, location: &str, signal: i32) {
    std::thread::sleep(Stop::GRACE + WIND_DOWN);
    let _no_checkpoints = stop.between_checkpoints();
    say!("dropped the work under way. To carry on: brink resume {location}");
    std::process::exit(exit_status(signal));
}
