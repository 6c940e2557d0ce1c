"""Helpers that run the binary, which the package must match, and an environment for tests."""

import csv
import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import pettingzoo
from gymnasium import spaces

import brink

ROOT = Path(__file__).resolve().parents[2]
BINARY = Path(os.environ.get("BRINK", ROOT / "target/release/brink"))
SHORT_EVALUATION = {"episodes": 4, "periodic_episodes": 0}


def run_binary(*arguments: object) -> Any:
    command = [BINARY, "--json", *map(str, arguments)]
    process = subprocess.run(command, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    return json.loads(process.stdout)


def simulate(kind: str, keys: dict[str, Any], policy: str, seed: int, episodes: int) -> Any:
    flags = [f"--set=scenario.{key}={json.dumps(value)}" for key, value in keys.items()]
    flags += [f"--policy={policy}", f"--seed={seed}", f"--episodes={episodes}"]
    return run_binary("simulate", f"--scenario={kind}", *flags)


def result_rows(folder: str) -> list[dict[str, str]]:
    """Returns the rows of results.csv, without the training times and the attempts' numbers."""
    with open(f"{folder}/results.csv") as file:
        return [
            row | {"train_s": "", "policy": Path(row["policy"]).name}
            for row in csv.DictReader(file)
        ]


def mean(values: Any) -> float:
    """Sums in order, as Brink does, so that the mean can be compared to the bit."""
    return float(np.cumsum(values, dtype=np.float64)[-1] / len(values))


class Echo(pettingzoo.ParallelEnv):
    """Each agent sees a sign, and earns the more the nearer it comes to that sign's answer."""

    possible_agents = ["left", "right"]
    max_cycles = 4

    def __init__(self, space: Any = None, answers: Any = (0, 2), scale: float = 1.0) -> None:
        self.space = spaces.Discrete(3) if space is None else space
        self.answers = answers
        self.scale = scale

    def observation_space(self, agent: str) -> Any:
        return spaces.Discrete(2)

    def action_space(self, agent: str) -> Any:
        return self.space

    def reset(self, seed: int | None = None, options: Any = None) -> Any:
        self.rng = np.random.default_rng(seed)
        self.steps = 0
        self.agents = list(self.possible_agents)
        return self.draw_signs(), {}

    def draw_signs(self) -> dict[str, int]:
        self.signs = {agent: int(self.rng.random() < 0.5) for agent in self.agents}
        return self.signs

    def distance(self, action: Any, sign: int) -> float:
        given = spaces.flatten(self.space, action)
        expected = spaces.flatten(self.space, self.answers[sign])
        return float(np.abs(given - expected).mean())

    def step(self, actions: dict[str, Any]) -> Any:
        assert list(actions) == self.agents
        assert all(self.space.contains(action) for action in actions.values()), actions
        rewards = {
            agent: -self.scale * self.distance(actions[agent], self.signs[agent])
            for agent in self.agents
        }
        self.steps += 1
        observations = self.draw_signs()
        is_over = self.steps == self.max_cycles
        self.agents = [] if is_over else self.agents
        return (
            observations,
            rewards,
            dict.fromkeys(observations, is_over),
            dict.fromkeys(observations, False),
            {},
        )


class Bits(pettingzoo.ParallelEnv):
    """Two agents, five steps. Each sees a bit and earns 1 for naming it: best 10, chance 5."""

    metadata = {"name": "bits"}
    max_cycles = 5
    possible_agents = ["a", "b"]

    def observation_space(self, agent: str) -> Any:
        return spaces.Box(-np.inf, np.inf, (1,), np.float64)

    def action_space(self, agent: str) -> Any:
        return spaces.Discrete(2)

    def generator(self, seed: int | None) -> Any:
        return np.random.default_rng(seed)

    def show(self, bit: int) -> float:
        return 2.0 * bit - 1

    def pay(self, agent: str, actions: dict[str, Any]) -> float:
        return float(actions[agent] == self.bit[agent])

    def info(self, agent: str) -> dict[str, Any]:
        return {}

    def observe(self) -> dict[str, Any]:
        self.bit = {agent: int(self.rng.integers(2)) for agent in self.possible_agents}
        return {agent: np.array([self.show(bit)]) for agent, bit in self.bit.items()}

    def reset(self, seed: int | None = None, options: Any = None) -> Any:
        self.rng = self.generator(seed)
        self.steps = 0
        self.agents = list(self.possible_agents)
        return self.observe(), {agent: self.info(agent) for agent in self.agents}

    def step(self, actions: dict[str, Any]) -> Any:
        live = self.agents
        self.steps += 1
        rewards = {agent: self.pay(agent, actions) for agent in live}
        is_over = self.steps >= self.max_cycles
        self.agents = [] if is_over else live
        observations = self.observe()
        infos = {agent: self.info(agent) for agent in live}
        return (
            observations,
            rewards,
            dict.fromkeys(live, False),
            dict.fromkeys(live, is_over),
            infos,
        )


def train_bits(env: Any, algorithm: str = "mappo", keys: Any = None, **options: Any) -> Any:
    """Trains one seed with the default settings, for 640 episodes unless `keys` say otherwise."""
    budget = {} if algorithm == "random" else {"episodes": 640}
    evaluation = {"episodes": 50, "periodic_episodes": 0}
    options = {"seeds": [1], "out": "out", "evaluation": evaluation, "progress": False} | options
    return brink.train(
        env=env, method={"algorithm": algorithm, **budget, **(keys or {})}, **options
    )


def accuracy(results: Any, env: Bits, algorithm: str = "mappo") -> float:
    act = results.policy(algorithm, seed=1).on(env)
    answers = []
    for seed in range(100):
        actions = act(*env.reset(seed))
        answers += [action == env.bit[agent] for agent, action in actions.items()]
    return float(np.mean(answers))


def run_command(*arguments: object) -> subprocess.CompletedProcess[str]:
    """Runs the package's command, which can play environments in Python."""
    command = [sys.executable, "-m", "brink", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True)


def exported(results: Any, *flags: str) -> Any:
    """Returns the first row's policy as a session of ONNX Runtime."""
    run_binary("export", Path(results.folder, results.rows[0]["policy"]), "--onnx=a.onnx", *flags)
    onnx.checker.check_model("a.onnx", full_check=True)
    return onnxruntime.InferenceSession("a.onnx")
