//! A cluster of real processes. Its actors reach Redis through a proxy that delays them, so runs
//! crawl, at little cost, until the test has done its worst and calls [`Rig::finish`].

pub mod process;
pub mod proxy;
pub mod records;
pub mod s3;
pub mod samples;

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{LazyLock, Mutex};
use std::time::Duration;

use serde_json::Value;
use tempfile::TempDir;

use process::{Process, brink_path, server, wait_for, wait_until};
use proxy::{Proxy, Target};

pub const PASSWORD: &str = "password-of-redis";
pub const EPISODES: u64 = 2400;
const ACTORS_DELAY: Duration = Duration::from_millis(50);

/// Two learned runs and a fixed policy, all small.
pub fn experiment(name: &str, lag: u64) -> String {
    let learning = format!(
        "episodes = {EPISODES}\nepisodes_per_update = 3\npolicy_lag = {lag}\nepochs = 1\n\
         minibatches = 1\nactor_hidden = [8]\ncritic_hidden = [8]"
    );
    format!(
        "name = '{name}'\nseeds = [7]\n[scenario]\ndevices = 4\n\
         [[method]]\nalgorithm = 'mr-mappo'\n{learning}\n[[method]]\nalgorithm = 'ippo'\n{learning}\n\
         [[method]]\nalgorithm = 'greedy-cost'\n[evaluation]\nepisodes = 30\nperiodic_episodes = 3\n"
    )
}

/// The rows of a `results.csv`, less the time and the path: `weights_sha256` and every metric.
pub type Results = Vec<BTreeMap<String, String>>;

pub fn results(table: &[u8]) -> Results {
    let mut rows: Results =
        csv::Reader::from_reader(table).deserialize().map(Result::unwrap).collect();
    for row in &mut rows {
        assert!(row.contains_key("weights_sha256"));
        row.retain(|column, _| !["train_s", "policy"].contains(&&column[..]));
    }
    rows
}

/// The binary, with none of the caller's settings.
pub fn brink() -> Command {
    let mut command = Command::new(brink_path());
    for (name, _) in std::env::vars() {
        if ["BRINK_", "OTEL_", "AWS_"].iter().any(|prefix| name.starts_with(prefix)) {
            command.env_remove(name);
        }
    }
    command
}

/// What `brink train` makes of the experiment.
pub fn trained(experiment: &str) -> Results {
    static KNOWN: LazyLock<Mutex<HashMap<String, Results>>> = LazyLock::new(Mutex::default);
    let train = || {
        let folder = TempDir::new().unwrap();
        std::fs::write(folder.path().join("it.toml"), experiment).unwrap();
        let mut train = brink();
        let output =
            train.args(["train", "it.toml", "--out", "out"]).current_dir(&folder).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        results(&std::fs::read(folder.path().join("out/results.csv")).unwrap())
    };
    let unnamed = experiment.split_once('\n').unwrap().1.to_string();
    KNOWN.lock().unwrap().entry(unnamed).or_insert_with(train).clone()
}

pub struct Rig {
    redis: Process,
    /// To Redis, for everything but actors.
    pub to_redis: Proxy,
    pub actors_to_redis: Proxy,
    pub s3: Option<s3::S3>,
    /// The experiment that was submitted last.
    pub name: String,
    text: String,
    folder: TempDir,
}

fn start_redis(folder: &Path) -> Process {
    let mut command = server("redis-server");
    command.args(["--port", "0", "--save", "", "--requirepass", PASSWORD, "--unixsocket"]);
    let redis = Process::start(command.arg(folder.join("redis.sock")).current_dir(folder), folder);
    wait_until("Redis", || {
        std::os::unix::net::UnixStream::connect(folder.join("redis.sock")).is_ok()
    });
    redis
}

impl Rig {
    pub fn new() -> Self {
        let folder = TempDir::new().unwrap();
        let proxy = || Proxy::to(Target::Unix(folder.path().join("redis.sock")));
        let (redis, to_redis, actors_to_redis) = (start_redis(folder.path()), proxy(), proxy());
        actors_to_redis.change(|rules| rules.delay = ACTORS_DELAY);
        Self {
            redis,
            to_redis,
            actors_to_redis,
            s3: None,
            name: String::new(),
            text: String::new(),
            folder,
        }
    }

    pub fn on_s3() -> Self {
        let rig = Self::new();
        Self { s3: Some(s3::S3::start(rig.folder.path())), ..rig }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn redis_cli(&self, words: &str) -> Process {
        let mut command = server("redis-cli");
        command.args(["-s", "redis.sock"]).args(words.split(' ')).env("REDISCLI_AUTH", PASSWORD);
        self.spawn(command.current_dir(&self.folder))
    }

    /// Deletes the keys that match a pattern, as a Redis short of memory would. With a `seed` it
    /// deletes about half of them.
    pub fn evict(&self, pattern: &str, seed: Option<u64>) {
        let script = "for _, key in ipairs(redis.call('KEYS', ARGV[1])) do \
            if not ARGV[2] or redis.sha1hex(key .. ARGV[2]) < '8' then redis.call('DEL', key) end end";
        let mut command = server("redis-cli");
        command.args(["-e", "-s", "redis.sock", "EVAL", script, "0", pattern]);
        command.args(seed.map(|seed| seed.to_string())).env("REDISCLI_AUTH", PASSWORD);
        assert_eq!(self.spawn(command.current_dir(&self.folder)).exit_code(), 0);
    }

    pub fn restart_redis_empty(&mut self) {
        self.redis.kill();
        self.redis = start_redis(self.folder.path());
    }

    /// `brink` and these words, set up for this cluster by variables.
    pub fn command(&self, words: &str) -> Command {
        let redis = if words.starts_with("actor") { &self.actors_to_redis } else { &self.to_redis };
        let mut command = brink();
        command.args(words.split_whitespace()).current_dir(&self.folder).envs([
            ("BRINK_REDIS", &format!("redis://:{PASSWORD}@{}", redis.address)[..]),
            ("BRINK_STORE", if self.s3.is_some() { s3::STORE } else { "store" }),
            ("BRINK_THREADS", "1"),
            ("BRINK_LEASE", "2"),
            ("BRINK_CHECKPOINT_EVERY", "0.3"),
            ("BRINK_MAX_ATTEMPTS", "1000"),
        ]);
        command.envs(self.s3.iter().flat_map(|s3| s3::variables(s3.address)));
        command
    }

    pub fn spawn(&self, command: &mut Command) -> Process {
        Process::start(command, self.folder.path())
    }

    pub fn start(&self, words: &str) -> Process {
        self.spawn(&mut self.command(words))
    }

    pub fn actors(&self, count: usize) -> Vec<Process> {
        (0..count).map(|_| self.start("actor")).collect()
    }

    /// A learner that actors reach through the first proxy, and that reaches S3 through the second.
    pub fn proxied_learner(&self) -> (Process, Proxy, Proxy) {
        let to_learner = Proxy::to(Target::Nowhere);
        let to_s3 =
            Proxy::to(self.s3.as_ref().map_or(Target::Nowhere, |s3| Target::Tcp(s3.address)));
        let mut command = self.command(&format!("learner --advertise {}", to_learner.address));
        let learner = self.spawn(command.envs(s3::variables(to_s3.address)));
        to_learner.redirect(Target::Tcp(learner.await_log("listening on ").parse().unwrap()));
        (learner, to_learner, to_s3)
    }

    /// Runs a command to its end, and returns all that it printed.
    #[track_caller]
    pub fn expect(&self, code: i32, words: &str) -> String {
        let mut process = self.start(words);
        assert_eq!(process.exit_code(), code, "brink {words}");
        process.log()
    }

    /// Writes `it.toml`.
    pub fn write(&mut self, experiment: &str) {
        self.name = experiment.split('\'').nth(1).unwrap().to_string();
        self.text = experiment.to_string();
        std::fs::write(self.path("it.toml"), experiment).unwrap();
    }

    pub fn submit(&mut self, experiment: &str) {
        self.write(experiment);
        self.expect(0, "submit it.toml");
    }

    pub fn status(&self) -> Value {
        let output = wait_for("`status` to work", || {
            Some(self.command("status --json").output().unwrap())
                .filter(|output| output.status.success())
        });
        serde_json::from_slice(&output.stdout).unwrap()
    }

    /// Null while Redis does not list it.
    pub fn experiment_status(&self) -> Value {
        let status = self.status();
        let found = list(&status["experiments"]).iter().find(|entry| entry["name"] == self.name);
        found.cloned().unwrap_or_default()
    }

    /// The learned runs that are between their first update and their last.
    pub fn midway(&self) -> Vec<Value> {
        let is_midway = |run: &&Value| {
            run["state"] == "running"
                && run["episodes"] == EPISODES
                && (1..EPISODES).contains(&done(run))
        };
        list(&self.experiment_status()["runs"]).iter().filter(is_midway).cloned().collect()
    }

    /// Returns once a run for which `is_meant` holds has got further, and has further to go.
    #[track_caller]
    pub fn await_progress_of(&self, is_meant: impl Fn(&Value) -> bool) -> Value {
        let mut first_seen = HashMap::new();
        wait_for("a run to get further", || {
            assert_ne!(self.experiment_status()["state"], "finished", "it is over too soon");
            self.midway().into_iter().filter(&is_meant).find(|run| {
                let attempt =
                    format!("{} {} {}", run["run"], run["learner"], run["resumed_at_update"]);
                // More than actors can have had in hand.
                done(run) > *first_seen.entry(attempt).or_insert(done(run)) + 9
            })
        })
    }

    #[track_caller]
    pub fn await_progress(&self) -> Value {
        self.await_progress_of(|_| true)
    }

    pub fn set_throttled(&self, is_crawling: bool) {
        self.actors_to_redis.change(|rules| rules.delay = ACTORS_DELAY * u32::from(is_crawling));
    }

    /// Lets the experiment run to its end, which must be that of `brink train`.
    #[track_caller]
    pub fn finish(&self) {
        self.set_throttled(false);
        wait_until("the experiment to finish", || {
            let status = self.experiment_status();
            assert!(status["failed"].as_u64().unwrap_or(0) == 0, "{status}");
            status["state"] == "finished"
        });
        let path = format!("{}/results.csv", self.name);
        let table = match &self.s3 {
            Some(s3) => s3.objects().remove(&format!("some/prefix/{path}")).unwrap(),
            None => std::fs::read(self.path("store").join(path)).unwrap(),
        };
        assert_eq!(results(&table), trained(&self.text));
    }
}

pub fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub fn done(run: &Value) -> u64 {
    run["episodes_done"].as_u64().unwrap()
}

/// The name that a learner or an actor has given itself.
pub fn name_of(process: &Process) -> String {
    process.await_log("starting as ")
}
