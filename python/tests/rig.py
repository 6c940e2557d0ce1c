"""The binary, which the package is held to, and small environments with known answers."""

import csv
import json
import os
import subprocess
from pathlib import Path
from typing import Any

import numpy as np
import pettingzoo
from gymnasium import spaces

ROOT = Path(__file__).resolve().parents[2]
BINARY = Path(os.environ.get("BRINK", ROOT / "target/release/brink"))
BRIEF = {"episodes": 4, "periodic_episodes": 0}


def binary(*arguments: object) -> Any:
    command = [BINARY, "--json", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def simulate(kind: str, keys: dict[str, Any], policy: str, seed: int, episodes: int) -> Any:
    flags = [f"--set=scenario.{key}={json.dumps(value)}" for key, value in keys.items()]
    flags += [f"--policy={policy}", f"--seed={seed}", f"--episodes={episodes}"]
    return binary("simulate", f"--scenario={kind}", *flags)


def stored(folder: str) -> list[dict[str, str]]:
    """The rows of results.csv, without what tells how long and how often they ran."""
    with open(f"{folder}/results.csv") as file:
        return [
            row | {"train_s": "", "policy": Path(row["policy"]).name}
            for row in csv.DictReader(file)
        ]


def mean(values: Any) -> float:
    """Summed in order, as Brink does, so that it can be compared to the bit."""
    return float(np.cumsum(values, dtype=np.float64)[-1] / len(values))


class Echo(pettingzoo.ParallelEnv):
    """Each agent sees a sign, and earns the more the nearer it comes to that sign's answer."""

    possible_agents = ["left", "right"]
    max_cycles = 4

    def __init__(self, space: Any = None, answers: Any = (0, 2), scale: float = 1.0) -> None:
        self.space = spaces.Discrete(3) if space is None else space
        self.answers, self.scale = answers, scale

    def observation_space(self, agent: str) -> Any:
        return spaces.Discrete(2)

    def action_space(self, agent: str) -> Any:
        return self.space

    def reset(self, seed: int | None = None, options: Any = None) -> Any:
        self.rng, self.steps = np.random.default_rng(seed), 0
        self.agents = list(self.possible_agents)
        return self.draw(), {}

    def draw(self) -> dict[str, int]:
        self.signs = {agent: int(self.rng.random() < 0.5) for agent in self.agents}
        return self.signs

    def miss(self, action: Any, sign: int) -> float:
        given, wanted = (spaces.flatten(self.space, a) for a in (action, self.answers[sign]))
        return float(np.abs(given - wanted).mean())

    def step(self, actions: dict[str, Any]) -> Any:
        assert list(actions) == self.agents
        assert all(self.space.contains(action) for action in actions.values()), actions
        rewards = {a: -self.scale * self.miss(actions[a], self.signs[a]) for a in self.agents}
        self.steps += 1
        seen, is_over = self.draw(), self.steps == self.max_cycles
        self.agents = [] if is_over else self.agents
        return seen, rewards, dict.fromkeys(seen, is_over), dict.fromkeys(seen, False), {}
