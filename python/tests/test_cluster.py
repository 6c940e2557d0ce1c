"""Environments in Python on a cluster of real processes, whose learners have no Python."""

import json
import os
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import pytest
from rig import BINARY, ROOT, result_rows

import brink

PACKAGE = [sys.executable, "-m", "brink"]
PATIENCE_S = 90

MODELS = '''
import os
import time
from pathlib import Path

import numpy as np
import pettingzoo
from gymnasium import spaces

import brink

PRIZE = 1.0
Path("imported").touch()


def meddle():
    """Files in an actor's folder slow it down or break it, but only once it has been accepted."""
    if os.path.exists("slow"):
        time.sleep(0.002)
    if os.path.exists("broken"):
        raise RuntimeError("the battery is flat")


class Signs(pettingzoo.ParallelEnv):
    max_cycles = 4
    fixed_policies = ["first"]

    def __init__(self, users=2, noise=0.1):
        self.possible_agents = [f"user_{index}" for index in range(users)]
        self.noise = noise

    def observation_space(self, agent):
        return spaces.Box(-np.inf, np.inf, (1,), np.float64)

    def action_space(self, agent):
        return spaces.Discrete(2)

    def observe(self):
        self.signs = {agent: self.rng.integers(2) for agent in self.possible_agents}
        return {agent: self.rng.normal([sign], self.noise) for agent, sign in self.signs.items()}

    def reset(self, seed=None, options=None):
        self.rng = np.random.default_rng(seed)
        self.steps = 0
        self.agents = list(self.possible_agents)
        return self.observe(), {}

    def act(self, name):
        return dict.fromkeys(self.agents, 0)

    def step(self, actions):
        meddle()
        live = self.agents
        rewards = {agent: PRIZE * float(actions[agent] == self.signs[agent]) for agent in live}
        self.steps += 1
        is_over = self.steps == self.max_cycles
        self.agents = [] if is_over else live
        return self.observe(), rewards, dict.fromkeys(live, False), dict.fromkeys(live, is_over), {}


class Targets(brink.BatchEnvironment):
    def __init__(self, episodes, users=2):
        self.slots = 4
        self.shape = (episodes, users, 1)
        space = spaces.Box(0.0, 5.0, (1,), np.float64)
        self.groups = {"user": brink.Group(users, space, space)}

    def reset(self, seed):
        self.rng = np.random.default_rng(seed)
        self.targets = self.rng.uniform(0, 5, self.shape)
        return brink.Step(self.targets)

    def step(self, actions):
        meddle()
        rewards = -PRIZE * np.abs(actions - self.targets)[..., 0]
        self.targets = self.rng.uniform(0, 5, self.shape)
        return brink.Step(self.targets, rewards=rewards)
'''

EXPERIMENT = """
name = "{name}"
seeds = [1]
scenario = {{ kind = "python", env = "{env}" }}
evaluation = {{ episodes = 6, periodic_episodes = 2 }}

[[method]]
algorithm = "mappo"
episodes = {episodes}
episodes_per_update = 8
"""

BUILT_IN = """
name = "built-in"
seeds = [1]
scenario = { kind = "noma" }
evaluation = { episodes = 2 }
method = [{ algorithm = "random" }]
"""


def wait_for(what: str, condition: Callable[[], Any]) -> Any:
    deadline = time.monotonic() + PATIENCE_S
    while not (found := condition()):
        assert time.monotonic() < deadline, f"waited in vain for {what}"
        time.sleep(0.05)
    return found


def machine(name: str, models: str = MODELS) -> Path:
    """Returns a folder that stands for one machine, with its own copy of the models."""
    folder = Path(name)
    folder.mkdir()
    (folder / "cluster_models.py").write_text(models)
    return folder


def experiment(name: str, env: str, episodes: int = 32, more: str = "") -> Path:
    file = Path("user", f"{name}.toml")
    file.write_text(EXPERIMENT.format(name=name, env=env, episodes=episodes) + more)
    return file


def assert_is_as_trained(file: Path) -> None:
    trained = brink.train(file, out=f"trained/{file.stem}", threads=1, progress=False)
    assert trained.rows[0]["weights_sha256"]
    assert result_rows(f"store/{file.stem}") == result_rows(trained.folder)


class Cluster:
    def __init__(self) -> None:
        self.processes: list[subprocess.Popen[bytes]] = []
        with socket.create_server(("127.0.0.1", 0)) as listener:
            self.port = listener.getsockname()[1]
        own = {name: value for name, value in os.environ.items() if not name.startswith("BRINK_")}
        self.variables = own | {"BRINK_REDIS": f"redis://127.0.0.1:{self.port}"}

    def start(self, *command: object, folder: Path = Path()) -> subprocess.Popen[bytes]:
        """Its log goes to the test's own output, which pytest shows after a failure."""
        process = subprocess.Popen(list(map(str, command)), cwd=folder, env=self.variables)
        self.processes.append(process)
        return process

    def run(self, *command: object) -> subprocess.CompletedProcess[str]:
        words = list(map(str, command))
        return subprocess.run(
            words, env=self.variables, capture_output=True, text=True, timeout=PATIENCE_S
        )

    def start_redis(self) -> None:
        path = os.pathsep.join([str(ROOT / ".tools/servers/bin"), os.environ["PATH"]])
        server = shutil.which("redis-server", path=path)
        assert server, "run `scripts/install-servers redis-server`"
        self.start(server, "--bind", "127.0.0.1", "--port", self.port, "--save", "")

        def is_listening() -> bool:
            with suppress(ConnectionError), socket.create_connection(("127.0.0.1", self.port)):
                return True
            return False

        wait_for("Redis", is_listening)

    def learner(self, *flags: str) -> subprocess.Popen[bytes]:
        return self.start(BINARY, "learner", "--store=store", "--threads=1", *flags)

    def actor(self, folder: Path, env: str = "cluster_models") -> subprocess.Popen[bytes]:
        return self.start(*PACKAGE, "actor", "--threads=1", "--env", env, folder=folder)

    def submit(self, file: Path, *flags: str) -> None:
        submitted = self.run(*PACKAGE, "submit", file, *flags)
        assert submitted.returncode == 0, submitted.stdout + submitted.stderr

    def status(self) -> Any:
        return json.loads(self.run(BINARY, "status", "--json").stdout)

    def wait_until(self, name: str, condition: Callable[[Any], Any]) -> Any:
        """Returns the experiment's status once that meets the condition."""

        def matching() -> list[Any]:
            found = [each for each in self.status()["experiments"] if each["name"] == name]
            return [each for each in found if condition(each)]

        return wait_for(f"a status of {name}", matching)[0]

    def wait_for_end(self, name: str, state: str = "finished") -> Any:
        ended = self.wait_until(name, lambda it: it["state"] not in ("queued", "running"))
        assert ended["state"] == state, ended
        return ended

    def wait_for_episodes(self, name: str, episodes: int) -> int:
        """Returns how many episodes its first run has played, once those are at least so many."""
        found = self.wait_until(name, lambda it: it["runs"][0]["episodes_done"] >= episodes)
        assert found["runs"][0]["state"] == "running"
        return int(found["runs"][0]["episodes_done"])


@pytest.fixture
def cluster(in_an_empty_folder: None) -> Iterator[Cluster]:
    machine("user")
    cluster = Cluster()
    try:
        cluster.start_redis()
        yield cluster
    finally:
        for process in cluster.processes:
            process.kill()
            process.wait()
        sys.modules.pop("cluster_models", None)


def test_python_actors_give_the_bits_of_train(cluster: Cluster) -> None:
    cluster.learner()
    actors = [cluster.actor(machine("first")), cluster.actor(machine("second"))]
    sweep = '[sweep]\n"scenario.users" = [2, 3]\n'
    random = '[[method]]\nalgorithm = "random"\n'
    first = '[[method]]\nalgorithm = "first"\n'
    files = [
        experiment("signs", "cluster_models:Signs", more=random + first + sweep),
        experiment("targets", "cluster_models:Targets", more=random + sweep),
    ]
    for file in files:
        cluster.submit(file, "--wait")
        assert_is_as_trained(file)

    # The learner revises the experiment from what the submitter found, with no model of its own.
    edited = experiment("targets", "cluster_models:Targets", 48, sweep.replace("2, 3", "3, 4"))
    cluster.submit(edited, "--wait")
    assert_is_as_trained(edited)
    assert cluster.run(BINARY, "report", "store/targets").returncode == 0

    for actor in actors:
        actor.terminate()
    assert [actor.wait(PATIENCE_S) for actor in actors] == [0, 0]


@pytest.mark.parametrize(("model", "episodes"), [("Signs", 800), ("Targets", 4000)])
def test_kills_change_no_bit(cluster: Cluster, model: str, episodes: int) -> None:
    flags = ["--lease=2", "--checkpoint-every=0.1"]
    learner = cluster.learner(*flags)
    folder = machine("actor")
    (folder / "slow").touch()
    actor = cluster.actor(folder)
    file = experiment("killed", f"cluster_models:{model}", episodes)
    cluster.submit(file)

    done = cluster.wait_for_episodes("killed", 32)
    actor.kill()
    cluster.actor(folder)
    cluster.wait_for_episodes("killed", done + episodes // 8)
    learner.kill()
    (folder / "slow").unlink()
    cluster.learner(*flags)

    cluster.wait_for_end("killed")
    assert_is_as_trained(file)
    assert list(Path("store/killed").glob("runs/*/attempt-2"))


def test_an_experiment_waits_for_an_actor_that_may_import_it(cluster: Cluster) -> None:
    cluster.learner("--runs=1", "--local-actors=1")
    folder = machine("other")
    (folder / "other_models.py").touch()
    cluster.actor(folder, env="other_models")
    cluster.start(*PACKAGE, "actor", "--threads=1", folder=folder)
    wait_for(
        "actors", lambda: [it for it in cluster.status()["learners"] if it["actor_threads"] == 3]
    )
    cluster.submit(experiment("waiting", "cluster_models:Signs"))

    cluster.wait_until("waiting", lambda it: it.get("unserved"))
    advice = "no actor can serve it: start `brink actor --env cluster_models`"
    assert advice in cluster.run(BINARY, "status").stdout
    assert cluster.status()["bottleneck"] == "no-actors"
    Path("built-in.toml").write_text(BUILT_IN)
    assert cluster.run(BINARY, "submit", "built-in.toml", "--wait").returncode == 0

    cluster.actor(machine("right"))
    assert "unserved" not in cluster.wait_for_end("waiting")
    assert Path("right/imported").exists()
    assert not (folder / "imported").exists()


def test_an_actor_whose_model_differs_is_refused(cluster: Cluster) -> None:
    cluster.learner()
    cluster.learner()
    cluster.actor(machine("wrong", MODELS.replace("PRIZE = 1.0", "PRIZE = 1.001")))
    file = experiment("refusing", "cluster_models:Signs", 800)
    cluster.submit(file)

    def reasons() -> list[Any]:
        return [learner.get("unserved") for learner in cluster.status()["learners"]]

    wait_for("both learners to refuse it", lambda: len(list(filter(None, reasons()))) == 2)
    waiting = cluster.wait_until("refusing", lambda it: it["state"] == "queued")
    assert "was refused: its copy of the environment behaves differently" in waiting["unserved"]
    assert waiting["runs"][0]["episodes_done"] == 0

    folder = machine("right")
    (folder / "slow").touch()
    cluster.actor(folder)
    # The learner that does not get the run must withdraw its complaint too.
    cluster.wait_until("refusing", lambda it: it["runs"][0]["learner"] and "unserved" not in it)
    (folder / "slow").unlink()
    cluster.wait_for_end("refusing")
    assert_is_as_trained(file)


def test_an_exception_fails_the_run_and_submitting_again_retries_it(cluster: Cluster) -> None:
    cluster.learner()
    folder = machine("actor")
    (folder / "slow").touch()
    cluster.actor(folder)
    file = experiment("raising", "cluster_models:Signs", 800)
    cluster.submit(file)
    cluster.wait_for_episodes("raising", 8)
    (folder / "slow").rename(folder / "broken")

    cause = cluster.wait_for_end("raising", "failed")["runs"][0]["cause"]
    assert "RuntimeError at cluster_models.py:" in cause
    assert "the battery is flat" in cause

    (folder / "broken").unlink()
    cluster.submit(file, "--wait")
    assert_is_as_trained(file)


def test_an_edited_model_is_taken_in_as_by_train(cluster: Cluster) -> None:
    cluster.learner()
    cluster.actor(machine("old"))
    file = experiment("edited", "cluster_models:Signs")
    cluster.submit(file, "--wait")
    rows = result_rows("store/edited")

    extended = MODELS.replace("noise=0.1", "noise=0.1, unused=3")
    Path("user/cluster_models.py").write_text(extended)
    cluster.submit(file, "--wait")
    assert result_rows("store/edited") == rows

    file = experiment("changed", "cluster_models:Targets")
    cluster.submit(file, "--wait")
    changed = MODELS.replace("PRIZE = 1.0", "PRIZE = 20.0")
    Path("user/cluster_models.py").write_text(changed)
    assert "the environment has changed" in cluster.run(*PACKAGE, "submit", file).stderr
    cluster.submit(file, "--rerun=mappo")
    cluster.wait_until("changed", lambda it: "behaves differently" in it.get("unserved", ""))
    cluster.actor(machine("new", changed))
    cluster.wait_for_end("changed")
    assert_is_as_trained(file)


def test_the_kubernetes_component_s_model_is_served_from_its_variables(cluster: Cluster) -> None:
    cluster.learner()
    mounted = shutil.copytree(ROOT / "k8s/components/python", Path("mounted").absolute())
    cluster.variables["PYTHONPATH"] = os.pathsep.join([str(mounted), *filter(None, sys.path)])
    cluster.variables["BRINK_ENV"] = "model"
    cluster.start(*PACKAGE, "actor", "--threads=1")
    cluster.submit(experiment("example", "model:Offloading"), "--wait")


def test_what_cannot_be_imported_is_refused_at_once(cluster: Cluster) -> None:
    file = experiment("signs", "cluster_models:Signs")
    for command, cause in [
        ([BINARY, "actor", "--env=cluster_models"], "python -m brink"),
        ([BINARY, "submit", file], "python -m brink"),
        ([*PACKAGE, "actor", "--env=absent_models"], "`absent_models`, which is neither installed"),
    ]:
        refused = cluster.run(*command)
        assert refused.returncode == 2
        assert cause in refused.stderr
