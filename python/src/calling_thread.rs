//! Long work runs on threads of its own, which never take the GIL. The thread that called from
//! Python meanwhile handles signals and runs the tasks that they send it, so the user's code runs
//! where they expect it to, and nothing that holds the GIL waits for anything.

use std::panic::resume_unwind;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::ThreadId;
use std::time::Duration;

use brink_common::Stop;
use pyo3::prelude::*;

use crate::input::{to_py_err, value_error};

pub const POLL_INTERVAL: Duration = Duration::from_millis(50);
const MAX_THREADS: i64 = 4096;
/// The work has as much stack as it would have on a process's main thread.
const STACK_BYTES: usize = 8 << 20;

enum Message {
    Task(Box<dyn FnOnce(Python<'_>) + Send>),
    WorkEnded,
}

pub struct CallingThread {
    id: ThreadId,
    sender: Sender<Message>,
    receiver: Mutex<Receiver<Message>>,
    /// This is requested with the first exception.
    pub stop: Stop,
    exception: Mutex<Option<PyErr>>,
}

/// Tells the calling thread that the work has ended, however it has.
struct EndNotice<'a>(&'a Sender<Message>);

impl Drop for EndNotice<'_> {
    fn drop(&mut self) {
        let _ = self.0.send(Message::WorkEnded);
    }
}

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl CallingThread {
    pub fn current() -> Arc<Self> {
        let (sender, receiver) = channel();
        Arc::new(Self {
            id: std::thread::current().id(),
            sender,
            receiver: receiver.into(),
            stop: Stop::default(),
            exception: None.into(),
        })
    }

    /// Queues a task, and returns where its result will arrive.
    pub fn spawn<T: Send + 'static>(
        &self,
        task: impl FnOnce(Python<'_>) -> T + Send + 'static,
    ) -> Receiver<T> {
        let (reply, receiver) = channel();
        let task = move |py: Python<'_>| drop(reply.send(task(py)));
        self.sender.send(Message::Task(Box::new(task))).expect("it holds the receiver too");
        receiver
    }

    /// Runs a task and waits for it.
    pub fn call<T: Send + 'static>(
        &self,
        task: impl FnOnce(Python<'_>) -> T + Send + 'static,
    ) -> T {
        match std::thread::current().id() == self.id {
            true => Python::attach(task),
            false => self.spawn(task).recv().expect("tasks are run for as long as the work lasts"),
        }
    }

    /// Asks the work to stop. The first exception is raised once it has.
    pub fn raise(&self, exception: PyErr) {
        lock(&self.exception).get_or_insert(exception);
        self.stop.request();
    }

    pub fn take_exception(&self) -> Option<PyErr> {
        lock(&self.exception).take()
    }

    /// Runs `work` on another thread, and its tasks on this one.
    pub fn serve<T: Send>(&self, py: Python<'_>, work: impl FnOnce() -> T + Send) -> PyResult<T> {
        let result = std::thread::scope(|scope| {
            let worker = std::thread::Builder::new().stack_size(STACK_BYTES);
            let worker = worker.spawn_scoped(scope, || {
                let _notice = EndNotice(&self.sender);
                work()
            })?;
            loop {
                match py.detach(|| lock(&self.receiver).recv_timeout(POLL_INTERVAL)) {
                    Ok(Message::Task(task)) => task(py),
                    Err(RecvTimeoutError::Timeout) => {}
                    Ok(Message::WorkEnded) | Err(RecvTimeoutError::Disconnected) => break,
                }
                if let Err(exception) = py.check_signals() {
                    self.raise(exception);
                }
            }
            // The tasks that are left are of withdrawn orders, and would keep the environment alive.
            lock(&self.receiver).try_iter().for_each(drop);
            Ok(py.detach(|| worker.join()))
        });
        match (self.take_exception(), result) {
            (Some(exception), _) | (None, Err(exception)) => Err(exception),
            (None, Ok(ended)) => Ok(ended.unwrap_or_else(|panic| resume_unwind(panic))),
        }
    }

    /// Does what [`Self::serve`] does, with the work in a new `rayon` pool.
    pub fn serve_in_pool<T: Send>(
        &self,
        py: Python<'_>,
        threads: Option<i64>,
        work: impl FnOnce() -> anyhow::Result<T> + Send,
    ) -> PyResult<T> {
        if let Some(count) = threads.filter(|count| !(1..=MAX_THREADS).contains(count)) {
            return Err(value_error(format!(
                "`threads` must be between 1 and {MAX_THREADS}, not {count}"
            )));
        }
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads.unwrap_or(0) as usize);
        let pool = pool.build().map_err(to_py_err)?;
        self.serve(py, || pool.install(work))?.map_err(to_py_err)
    }
}
