//! One worker, as its parent sees it.

use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use brink_common::Stop;
use brink_proto::Task;
use brink_proto::worker::{WorkerReply, WorkerRequest, read_frame, write_frame};
use bytes::Bytes;
use pyo3::prelude::*;
use rustix::process::{Pid, Signal, kill_process_group};

use crate::calling_thread::POLL_INTERVAL;

/// A worker that is no longer needed has this long to close its environments.
pub const CLOSING_TIME: Duration = Duration::from_secs(2);

/// How to start a worker. This is `brink._worker.Launch`.
#[derive(FromPyObject)]
pub struct Launch {
    command: Vec<String>,
    python_path: String,
    /// The first message to the worker, which tells it what it may play.
    setup: Vec<u8>,
}

pub struct Worker {
    child: Child,
    socket: UnixStream,
    /// The hash of the weights that it holds.
    weights_sha256: String,
}

/// A worker's socket, on which waiting fails with [`ErrorKind::TimedOut`] at a deadline or a stop.
struct Conversation<'a> {
    socket: &'a UnixStream,
    deadline: Instant,
    stop: &'a Stop,
}

impl Worker {
    pub fn spawn(launch: &Launch) -> io::Result<Self> {
        let (socket, other_end) = UnixStream::pair()?;
        socket.set_read_timeout(Some(POLL_INTERVAL))?;
        socket.set_write_timeout(Some(POLL_INTERVAL))?;
        let child = Command::new(&launch.command[0])
            .args(&launch.command[1..])
            .env("PYTHONPATH", &launch.python_path)
            .stdin(OwnedFd::from(other_end))
            // Ctrl-C then reaches only the parent, and a kill also reaches what the worker started.
            .process_group(0)
            .spawn()?;
        Ok(Self { child, socket, weights_sha256: String::new() })
    }

    /// Sends the setup, and returns why the worker cannot use it, if it cannot.
    pub fn set_up(
        &self,
        launch: &Launch,
        limit: Duration,
        stop: &Stop,
    ) -> io::Result<Option<String>> {
        let conversation = &mut self.conversation(limit, stop);
        write_frame(conversation, &launch.setup)?;
        let complaint = read_frame(conversation)?;
        Ok((!complaint.is_empty()).then(|| String::from_utf8_lossy(&complaint).into_owned()))
    }

    pub fn play(
        &mut self,
        task: &Task,
        weights: &Bytes,
        limit: Duration,
        stop: &Stop,
    ) -> io::Result<WorkerReply> {
        let has_weights = self.weights_sha256 == task.weights_sha256;
        self.weights_sha256.clone_from(&task.weights_sha256);
        let weights = if has_weights { Bytes::new() } else { weights.clone() };
        let conversation = &mut self.conversation(limit, stop);
        WorkerRequest { task: task.clone(), weights }.write(conversation)?;
        WorkerReply::read(conversation)
    }

    /// Asks it to end, and does not wait.
    pub fn dismiss(&self) {
        let _ = self.socket.shutdown(std::net::Shutdown::Write);
    }

    /// Waits a little for a dismissed worker to end by itself.
    pub fn await_end(&self) {
        let _ = self.conversation(CLOSING_TIME, &Stop::default()).read(&mut [0]);
    }

    /// Ends it, and says how it ended.
    pub fn end(mut self) -> String {
        // It has not been waited for yet, so its id cannot have gone to another process.
        let _ = kill_process_group(Pid::from_child(&self.child), Signal::KILL);
        self.child.wait().map_or_else(|error| error.to_string(), |status| status.to_string())
    }

    fn conversation<'a>(&'a self, limit: Duration, stop: &'a Stop) -> Conversation<'a> {
        Conversation { socket: &self.socket, deadline: Instant::now() + limit, stop }
    }
}

impl Conversation<'_> {
    fn wait_for<T>(&self, mut transfer: impl FnMut(&UnixStream) -> io::Result<T>) -> io::Result<T> {
        loop {
            match transfer(self.socket) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                result => return result,
            }
            if self.stop.is_requested() || Instant::now() > self.deadline {
                return Err(ErrorKind::TimedOut.into());
            }
        }
    }
}

impl Read for Conversation<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.wait_for(|mut socket| socket.read(buffer))
    }
}

impl Write for Conversation<'_> {
    fn write(&mut self, buffer: &[u8]) -> io::Result<usize> {
        self.wait_for(|mut socket| socket.write(buffer))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
