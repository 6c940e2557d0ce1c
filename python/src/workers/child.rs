//! What a worker does: it plays its parent's tasks, one at a time.

use std::collections::HashMap;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, channel};
use std::time::Instant;

use brink::UserEnvironment;
use brink_actor::play_in_turn;
use brink_common::Stop;
use brink_experiment::python_env::EnvRequirement;
use brink_proto::worker::{WorkerReply, WorkerRequest, read_frame, write_frame};
use brink_proto::{Answer, Task};
use brink_rl::{Assignment, Job, Policy};
use bytes::Bytes;
use pyo3::prelude::*;
use rustix::process::{Signal, kill_current_process_group};

use super::process::CLOSING_TIME;
use crate::calling_thread::lock;
use crate::user_env::{Caller, UserEnv};

/// An actor's worker forgets its jobs once it has so many.
const MAX_JOBS: usize = 256;

struct WorkerState<'py> {
    /// This is `brink._worker.Host`.
    host: Bound<'py, PyAny>,
    /// The environments by their first keys, as JSON.
    environments: HashMap<String, UserEnv>,
    /// The jobs by their encoded settings and requirement, each with its environment's key.
    jobs: HashMap<[Bytes; 2], (Arc<Job>, String)>,
    weights: Bytes,
}

/// Serves the parent whose socket is this process's standard input, until that closes.
#[pyfunction]
pub fn serve_worker(host: Bound<'_, PyAny>) -> PyResult<()> {
    let py = host.py();
    let mut socket = UnixStream::from(std::io::stdin().as_fd().try_clone_to_owned()?);
    let setup = read_frame(&mut socket)?;
    let requests = std::sync::Mutex::new(listen(socket.try_clone()?));
    let complaint: String = host.call_method1("set_up", (&setup[..],))?.extract()?;
    write_frame(&mut socket, complaint.as_bytes())?;
    let mut state = WorkerState {
        host,
        environments: HashMap::new(),
        jobs: HashMap::new(),
        weights: Bytes::new(),
    };
    while let Ok(request) = py.detach(|| lock(&requests).recv()) {
        if state.answer(request)?.write(&mut socket).is_err() {
            break;
        }
    }
    state.host.call_method0("close").map(drop)
}

/// Reads requests on a thread that needs no GIL, so the parent's end is seen even if the user's code
/// never returns.
fn listen(mut socket: UnixStream) -> Receiver<WorkerRequest> {
    let (sender, receiver) = channel();
    std::thread::spawn(move || {
        while WorkerRequest::read(&mut socket).is_ok_and(|request| sender.send(request).is_ok()) {}
        drop(sender);
        // The parent takes the end of this socket to mean that the worker has closed.
        drop(socket);
        std::thread::sleep(CLOSING_TIME);
        let _ = kill_current_process_group(Signal::KILL);
    });
    receiver
}

impl WorkerState<'_> {
    fn answer(&mut self, WorkerRequest { task, weights }: WorkerRequest) -> PyResult<WorkerReply> {
        if !weights.is_empty() {
            self.weights = weights;
        }
        let (job, environment) = match self.job(&task) {
            Ok(found) => found,
            Err(reason) => return Ok(Answer::Unfit(format!("{reason:#}")).into()),
        };
        let start = Instant::now();
        let layout = job.learning().map(|learning| learning.policy_layout(&job.env_spec));
        let policy = layout.map(|layout| Policy::from_parameter_bytes(layout, &self.weights));
        let policy = match policy.transpose() {
            Ok(policy) => policy.map(Arc::new),
            Err(reason) => return Ok(Answer::Unfit(reason).into()),
        };
        let assignment =
            Assignment { job, purpose: task.purpose, episodes: task.episodes.clone(), policy };
        let played = play_in_turn(&assignment, &Stop::default());
        let Some(exception) = self.environments[&environment].thread().take_exception() else {
            return Ok(Answer::of(&task, played, start.elapsed()).into());
        };
        let exception = exception.into_value(self.host.py());
        let (summary, pickled): (String, Vec<u8>) =
            self.host.call_method1("describe", (exception,))?.extract()?;
        Ok(WorkerReply { answer: Answer::Failed(summary), exception: pickled.into() })
    }

    /// Builds the task's job, if this process's copy of the environment behaves as required.
    fn job(&mut self, task: &Task) -> anyhow::Result<(Arc<Job>, String)> {
        let identity = [task.spec.clone(), task.requirement.clone()];
        if let Some(found) = self.jobs.get(&identity) {
            return Ok(found.clone());
        }
        let requirement: EnvRequirement = serde_json::from_slice(&task.requirement)?;
        let first_keys = serde_json::to_string(&requirement.first_keys)?;
        if !self.environments.contains_key(&first_keys) {
            let opened = self.host.call_method1("source_for", (requirement.name(),))?;
            let (source, name, folder): (Bound<'_, PyAny>, Option<String>, PathBuf) =
                opened.extract()?;
            let caller = Caller::new(&source)?;
            let environment = caller.open(name.as_deref(), &folder, &requirement.first_keys)?;
            self.environments.insert(first_keys.clone(), environment);
        }
        let environment = &self.environments[&first_keys];
        let spec = task.decode_spec().map_err(anyhow::Error::msg)?;
        let job = environment.catalog().restore(&spec);
        let own = environment.requirement(&spec.settings);
        // An exception here says only that this copy is unfit, which the errors above do too.
        environment.thread().take_exception();
        let job = Arc::new(job?);
        anyhow::ensure!(own? == requirement, "its copy of the environment behaves differently");
        if self.jobs.len() == MAX_JOBS {
            self.jobs.clear();
        }
        self.jobs.insert(identity, (job.clone(), first_keys.clone()));
        Ok((job, first_keys))
    }
}
