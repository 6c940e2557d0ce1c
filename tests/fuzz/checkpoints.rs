//! A run carries on to its end from a changed checkpoint or replay segment, or goes back before it.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use brink_actor::LocalRollouts;
use brink_common::{Progress, Purpose, Stop};
use brink_learner::{Device, Observer, Session, SessionOutcome};
use brink_rl::{Assignment, Delivery, Job, Rollouts};
use brink_store::{Build, Claim, Store, StoreError};
use tempfile::TempDir;

use crate::mutation::{Tensor, TensorFile, pick};
use crate::{assert_is_overflow, fuzz, jobs};

/// The observer and the rollouts of a run under test.
#[derive(Default)]
struct Harness {
    notices: Mutex<Vec<String>>,
    stop: Stop,
    /// The run is stopped when it orders this training episode.
    last_episode: Option<u64>,
}

impl Observer for Harness {
    fn progress(&self, _: &Progress) {}

    fn notice(&self, message: &str) {
        self.notices.lock().unwrap().push(message.to_string());
    }
}

impl Rollouts for Harness {
    fn order(&self, assignment: Assignment) -> Box<dyn Delivery> {
        if assignment.purpose == Purpose::Training
            && Some(assignment.episodes.start) == self.last_episode
        {
            self.stop.request();
        }
        LocalRollouts.order(assignment)
    }
}

/// Makes a folder in memory, since every case has the store sync a dozen files.
fn scratch_folder() -> TempDir {
    TempDir::new_in("/dev/shm").unwrap()
}

/// Returns the outcome of one more attempt in the folder.
fn attempt(
    folder: &TempDir,
    job: &Arc<Job>,
    harness: &Harness,
) -> Result<SessionOutcome, StoreError> {
    let store = Store::open(folder.path().to_str().unwrap()).unwrap();
    let build = Build::default();
    let attempt = store
        .claim(&job.ids(&[job.spec.seed])[0], Claim { build, locked: false })
        .unwrap()
        .unwrap();
    let session = Session {
        job: job.clone(),
        attempt: &attempt,
        origins: &[],
        rollouts: harness,
        device: Device::Cpu,
        stop: &harness.stop,
        checkpoint_every: Duration::MAX,
        report_every: Duration::MAX,
        observer: harness,
    };
    session.run()
}

/// A run that was stopped half-way.
struct StoppedRun {
    job: Arc<Job>,
    /// Its claim, its checkpoint and its replay segments.
    files: Vec<StoredFile>,
    /// Those of the files that hold tensors.
    targets: Vec<MutationTarget>,
}

struct StoredFile {
    /// The path within the experiment's folder.
    path: PathBuf,
    bytes: Vec<u8>,
}

#[derive(Clone)]
struct MutationTarget {
    /// The file's index in [`StoppedRun::files`].
    index: usize,
    file: TensorFile,
}

impl StoppedRun {
    fn new(job: Arc<Job>) -> Self {
        let folder = scratch_folder();
        let harness = Harness { last_episode: Some(4), ..Harness::default() };
        assert_eq!(attempt(&folder, &job, &harness).unwrap(), SessionOutcome::Stopped);
        let mut files = Vec::new();
        let mut targets = Vec::new();
        for entry in walkdir::WalkDir::new(&folder).sort_by_file_name().into_iter().flatten() {
            let name = entry.file_name().to_string_lossy();
            let kind = ["checkpoint", "replay"].into_iter().find(|kind| name.starts_with(kind));
            if kind.is_some() || name.ends_with("claim.json") {
                let bytes = std::fs::read(entry.path()).unwrap();
                targets.extend(kind.map(|kind| MutationTarget {
                    index: files.len(),
                    file: TensorFile::new(kind, &bytes),
                }));
                let path = entry.path().strip_prefix(&folder).unwrap().to_path_buf();
                files.push(StoredFile { path, bytes });
            }
        }
        Self { job, files, targets }
    }

    /// Resumes with one file replaced, and returns what the run had to say of its files.
    fn resume(&self, replaced: usize, replacement: &[u8]) -> Option<String> {
        let folder = scratch_folder();
        let harness = Harness::default();
        for (index, StoredFile { path, bytes }) in self.files.iter().enumerate() {
            let path = folder.path().join(path);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, if index == replaced { replacement } else { bytes }).unwrap();
        }
        match attempt(&folder, &self.job, &harness) {
            Ok(SessionOutcome::Failed(cause)) => assert_is_overflow(&cause),
            Ok(_) => {}
            // A newer format is refused, since going back before it would lose work.
            Err(refusal) => {
                assert!(refusal.to_string().ends_with("upgrade Brink"), "{refusal}");
                return Some(refusal.to_string());
            }
        }
        harness.notices.into_inner().unwrap().pop()
    }
}

#[test]
fn checkpoints_and_segments() {
    let runs: Vec<_> = jobs().into_iter().map(StoppedRun::new).collect();
    assert!(runs.iter().all(|run| run.resume(0, &run.files[0].bytes).is_none()));
    fuzz(300, |rng| {
        let run = pick(rng, &runs);
        let MutationTarget { index, file } = pick(rng, &run.targets);
        run.resume(*index, &file.mutated(rng)).is_none()
    });
}

/// These are regression cases that the mutations found.
#[test]
fn a_file_that_cannot_be_trained_on_is_passed_over() {
    let run = StoppedRun::new(jobs().pop().unwrap());
    let notice = |kind: &str, corrupt: fn(&mut TensorFile)| {
        let is_of_kind = |target: &&MutationTarget| {
            run.files[target.index].path.to_string_lossy().contains(kind)
        };
        let MutationTarget { index, mut file } =
            run.targets.iter().find(is_of_kind).unwrap().clone();
        corrupt(&mut file);
        run.resume(index, &file.to_bytes()).unwrap_or_default()
    };
    let more_agents = notice("replay", |file| file.resize(3, 4));
    assert!(more_agents.contains("4 agents over 4 slots do not fit"), "{more_agents}");
    let no_slots = notice("replay", |file| {
        file.resize(3, 1);
        file.resize(4, 0);
    });
    assert!(no_slots.contains("is damaged"), "{no_slots}");
    let extra_column = notice("checkpoint", |file| {
        file.header["history"]["periodic"]["names"].as_array_mut().unwrap().push("other".into());
        let Tensor { shape, values } = file.tensors.get_mut("periodic").unwrap();
        shape[1] += 1;
        values.resize(shape[0] * shape[1], 0.0);
    });
    assert!(extra_column.contains("its curves are not this run's"), "{extra_column}");
    let no_choice =
        notice("replay", |file| file.tensors.get_mut("0.actions").unwrap().values[0] = 1e30);
    assert!(no_choice.contains("is not one of a head's"), "{no_choice}");
}
