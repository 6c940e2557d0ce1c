"""A cluster of processes on loopback, and what Linux and their metrics say of them."""

import os
import re
import socket
import subprocess
import sys
import time
import urllib.request
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

import harness
from harness import ROOT

BRINK = str(harness.BRINK)
PYTHON_BRINK = [sys.executable, "-m", "brink"]
CORES = harness.CORES[-2:]


def wait_until(holds: Callable[[], object]) -> None:
    deadline = time.monotonic() + 600
    while not holds():
        if time.monotonic() > deadline:
            raise TimeoutError
        time.sleep(0.05)


@dataclass
class Process:
    child: subprocess.Popen[bytes]
    log: Path

    def cpu_s(self, *, main_thread: bool = False) -> float:
        thread = f"/task/{self.child.pid}" if main_thread else ""
        fields = Path(f"/proc/{self.child.pid}{thread}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def resident_mb(self) -> float:
        pages = int(Path(f"/proc/{self.child.pid}/statm").read_text().split()[1])
        return pages * os.sysconf("SC_PAGE_SIZE") / 1e6

    def forget_peak(self) -> None:
        Path(f"/proc/{self.child.pid}/clear_refs").write_text("5")

    def peak_mb(self) -> float:
        status = Path(f"/proc/{self.child.pid}/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0]) / 1024

    def metric(self, name: str) -> float:
        """Of a learner; 0 until it has started."""
        url = re.search(r"http://\S+/metrics", self.log.read_text())
        if not url:
            return 0.0
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url[0]) as page:
            value = re.search(rf"^brink_learner_{name} (\S+)", page.read().decode(), re.MULTILINE)
        return float(value[1]) if value else 0.0


@dataclass
class Cluster:
    folder: Path
    port: int
    variables: dict[str, str] = field(default_factory=dict)
    processes: list[Process] = field(default_factory=list)
    learners: list[Process] = field(default_factory=list)
    actors: list[Process] = field(default_factory=list)

    def start(self, *command: str, cores: Iterable[int] = CORES) -> Process:
        log = self.folder / f"{len(self.processes)}.log"
        path = f"{os.environ['PATH']}:{ROOT}/.tools/servers/bin"
        redis = f"redis://127.0.0.1:{self.port}"
        variables = {"PATH": path, "BRINK_REDIS": redis, "BRINK_THREADS": "1"}
        pinned = ["taskset", "--cpu-list", ",".join(map(str, cores)), *command]
        with log.open("w") as file:
            child = subprocess.Popen(
                pinned, cwd=self.folder, env=variables | self.variables, stdout=file, stderr=file
            )
        self.processes.append(Process(child, log))
        return self.processes[-1]

    def add_learner(self, *flags: str, cores: Iterable[int] = CORES) -> Process:
        command = [BRINK, "learner", "--store=store", "--metrics=127.0.0.1:0"]
        self.learners.append(self.start(*command, *flags, cores=cores))
        return self.learners[-1]

    def add_actor(self, cores: Iterable[int] = CORES) -> Process:
        self.actors.append(self.start(BRINK, "actor", cores=cores))
        return self.actors[-1]

    def add_python_actor(self, environment: str, cores: Iterable[int] = CORES) -> Process:
        self.variables["PYTHONPATH"] = os.pathsep.join(sys.path)
        self.actors.append(self.start(*PYTHON_BRINK, "actor", "--env", environment, cores=cores))
        return self.actors[-1]

    def submit(self, experiment: str, *flags: str, in_python: bool = False) -> Process:
        """Once every actor has joined every learner."""
        count = len(self.actors)
        wait_until(lambda: all(learner.metric("actors") >= count for learner in self.learners))
        (self.folder / "it.toml").write_text(experiment)
        program = PYTHON_BRINK if in_python else [BRINK]
        return self.start(*program, "submit", "it.toml", "--wait", *flags)

    def run(self, experiment: str, *flags: str, in_python: bool = False) -> float:
        """Seconds from `submit` to the results."""
        submit = self.submit(experiment, *flags, in_python=in_python)
        start = time.monotonic()
        if submit.child.wait() != 0:
            raise RuntimeError(submit.log.read_text())
        return time.monotonic() - start


@contextmanager
def cluster(redis_cores: Iterable[int] = CORES) -> Iterator[Cluster]:
    """Its first process is Redis."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with TemporaryDirectory() as folder:
        rig = Cluster(Path(folder), port)
        settings = ["--bind", "127.0.0.1", "--port", str(port), "--save", ""]
        try:
            redis = rig.start("redis-server", *settings, cores=redis_cores)
            wait_until(lambda: "Ready to accept" in redis.log.read_text())
            yield rig
        finally:
            for process in rig.processes:
                process.child.kill()
                process.child.wait()
