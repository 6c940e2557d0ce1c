//! A run carries on to its end from a changed checkpoint or replay segment, or goes back before it.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use brink_actor::LocalRollouts;
use brink_common::{Progress, Purpose, Stop};
use brink_learner::{Device, Observer, Outcome, Session};
use brink_rl::{Assignment, Delivery, Job, Rollouts};
use brink_store::{Build, Claim, Store, StoreError};
use tempfile::TempDir;

use crate::mutation::{Opened, pick};
use crate::{assert_is_overflow, fuzz, jobs};

#[derive(Default)]
struct Watcher {
    notices: Mutex<Vec<String>>,
    stop: Stop,
    /// The run is stopped when it orders this training episode.
    last_episode: Option<u64>,
}

impl Observer for Watcher {
    fn progress(&self, _: &Progress) {}

    fn notice(&self, message: &str) {
        self.notices.lock().unwrap().push(message.to_string());
    }
}

impl Rollouts for Watcher {
    fn order(&self, assignment: Assignment) -> Box<dyn Delivery> {
        if assignment.purpose == Purpose::Training
            && Some(assignment.episodes.start) == self.last_episode
        {
            self.stop.request();
        }
        LocalRollouts.order(assignment)
    }
}

/// In memory, since every case has the store sync a dozen files.
fn scratch() -> TempDir {
    TempDir::new_in("/dev/shm").unwrap()
}

/// Returns the outcome of one more attempt in the folder.
fn attempt(folder: &TempDir, job: &Arc<Job>, watcher: &Watcher) -> Result<Outcome, StoreError> {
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
        rollouts: watcher,
        device: Device::Cpu,
        stop: &watcher.stop,
        checkpoint_every: Duration::MAX,
        report_every: Duration::MAX,
        observer: watcher,
    };
    session.run()
}

/// A run that was stopped half-way.
struct Stopped {
    job: Arc<Job>,
    /// Its claim, and its checkpoint and segments.
    files: Vec<(PathBuf, Vec<u8>)>,
    /// By index into `files`.
    opened: Vec<(usize, Opened)>,
}

impl Stopped {
    fn new(job: Arc<Job>) -> Self {
        let folder = scratch();
        let watcher = Watcher { last_episode: Some(4), ..Watcher::default() };
        assert_eq!(attempt(&folder, &job, &watcher).unwrap(), Outcome::Stopped);
        let (mut files, mut opened) = (Vec::new(), Vec::new());
        for entry in walkdir::WalkDir::new(&folder).sort_by_file_name().into_iter().flatten() {
            let name = entry.file_name().to_string_lossy();
            let kind = ["checkpoint", "replay"].into_iter().find(|kind| name.starts_with(kind));
            if kind.is_some() || name.ends_with("claim.json") {
                let bytes = std::fs::read(entry.path()).unwrap();
                opened.extend(kind.map(|kind| (files.len(), Opened::new(kind, &bytes))));
                files.push((entry.path().strip_prefix(&folder).unwrap().to_path_buf(), bytes));
            }
        }
        Self { job, files, opened }
    }

    /// Resumes with one file replaced, and returns what the run had to say of its files.
    fn resume(&self, replaced: usize, replacement: &[u8]) -> Option<String> {
        let (folder, watcher) = (scratch(), Watcher::default());
        for (index, (path, bytes)) in self.files.iter().enumerate() {
            let path = folder.path().join(path);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, if index == replaced { replacement } else { bytes }).unwrap();
        }
        match attempt(&folder, &self.job, &watcher) {
            Ok(Outcome::Failed(cause)) => assert_is_overflow(&cause),
            Ok(_) => {}
            // A newer format is refused, since going back before it would lose work.
            Err(refusal) => {
                assert!(refusal.to_string().ends_with("upgrade Brink"), "{refusal}");
                return Some(refusal.to_string());
            }
        }
        watcher.notices.into_inner().unwrap().pop()
    }
}

#[test]
fn checkpoints_and_segments() {
    let runs: Vec<_> = jobs().into_iter().map(Stopped::new).collect();
    assert!(runs.iter().all(|run| run.resume(0, &run.files[0].1).is_none()));
    fuzz(300, |rng| {
        let run = pick(rng, &runs);
        let (index, file) = pick(rng, &run.opened);
        run.resume(*index, &file.mutated(rng)).is_none()
    });
}

/// What the mutations have found.
#[test]
fn a_file_that_cannot_be_trained_on_is_passed_over() {
    let run = Stopped::new(jobs().pop().unwrap());
    let notice = |kind: &str, spoil: fn(&mut Opened)| {
        let is_meant =
            |entry: &&(usize, Opened)| run.files[entry.0].0.to_string_lossy().contains(kind);
        let (index, mut file) = run.opened.iter().find(is_meant).unwrap().clone();
        spoil(&mut file);
        run.resume(index, &file.sealed()).unwrap_or_default()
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
        let (shape, values) = file.tensors.get_mut("periodic").unwrap();
        shape[1] += 1;
        values.resize(shape[0] * shape[1], 0.0);
    });
    assert!(extra_column.contains("its curves are not this run's"), "{extra_column}");
    let no_choice = notice("replay", |file| file.tensors.get_mut("0.actions").unwrap().1[0] = 1e30);
    assert!(no_choice.contains("is not one of a head's"), "{no_choice}");
}
