//! A child process that ends with the test, and whose log is shown if the test fails.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

/// Only ever reached by a test that has failed.
const PATIENCE: Duration = Duration::from_secs(120);

#[track_caller]
pub fn wait_for<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(found) = look() {
            return found;
        }
        assert!(start.elapsed() < PATIENCE, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(100));
    }
}

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    wait_for(what, || holds().then_some(()));
}

/// The program beside this test's own executable, where `scripts/bundle-gpu-bench` puts it.
pub fn bundled(program: &str) -> Option<PathBuf> {
    Some(std::env::current_exe().unwrap().with_file_name(program)).filter(|path| path.exists())
}

pub fn brink_path() -> PathBuf {
    bundled("brink").unwrap_or_else(|| env!("CARGO_BIN_EXE_brink").into())
}

/// A server from a bundle, from `scripts/install-servers` or from PATH.
pub fn server(program: &str) -> Command {
    let installed =
        Path::new(env!("CARGO_MANIFEST_DIR")).join("../.tools/servers/bin").join(program);
    let path = bundled(program).or(installed.exists().then_some(installed));
    Command::new(path.unwrap_or_else(|| program.into()))
}

/// A port that was free a moment ago.
pub fn free_port() -> u16 {
    std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

pub struct Process {
    child: Child,
    log: PathBuf,
}

impl Process {
    pub fn start(command: &mut Command, folder: &Path) -> Self {
        let (file, log): (File, _) =
            tempfile::NamedTempFile::new_in(folder).unwrap().keep().unwrap();
        command.stdin(Stdio::null()).stdout(file.try_clone().unwrap()).stderr(file);
        let program = command.get_program().to_owned();
        let missing =
            |error| panic!("cannot start {program:?} ({error}): run scripts/install-servers");
        Self { child: command.spawn().unwrap_or_else(missing), log }
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&std::fs::read(&self.log).unwrap_or_default()).into_owned()
    }

    /// Waits for `text` in the log, and returns the word after it.
    #[track_caller]
    pub fn await_log(&self, text: &str) -> String {
        let word = |rest: &str| rest.split([' ', '\n', '"']).next().map(String::from);
        wait_for(&format!("{text:?} in a log"), || word(self.log().split_once(text)?.1))
    }

    /// `name` is such as `STOP`.
    pub fn signal(&self, name: &str) {
        let kill = format!("kill -s {name} {}", self.child.id());
        assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
    }

    /// `kill -9`, of a process that was still alive.
    pub fn kill(&mut self) {
        assert!(self.is_alive(), "it had already ended:\n{}", self.log());
        self.child.kill().unwrap();
        self.child.wait().unwrap();
    }

    pub fn is_alive(&mut self) -> bool {
        self.ended().is_none()
    }

    pub fn ended(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().unwrap()
    }

    #[track_caller]
    pub fn exit_code(&mut self) -> i32 {
        wait_for("a process to end", || self.ended()).code().expect("no signal")
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
        if std::thread::panicking() {
            let log = self.log();
            let lines: Vec<_> = log.lines().collect();
            eprintln!(
                "--- process {}\n{}",
                self.child.id(),
                lines[lines.len().saturating_sub(25)..].join("\n")
            );
        }
    }
}
