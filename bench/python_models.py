"""Training on models that are written in Python, beside what each model costs alone."""

import argparse
import os
import tempfile
import time
from typing import Any, NamedTuple

import numpy as np
from mpe2 import simple_spread_v3

import brink
from cluster_rig import CORES, cluster
from harness import ROOT, header, row
from spread_batch import AGENTS, STEPS, SpreadBatch

NO_EVALUATION = {"episodes": 1, "periodic_episodes": 0}
MAPPO = {
    "algorithm": "mappo",
    "actor_hidden": [64, 64],
    "critic_hidden": [64, 64],
    "epochs": 4,
    "episodes_per_update": 128,
}
ON_CLUSTER = """
name = "spread"
seeds = [1]
scenario = { kind = "python", env = "mpe2.simple_spread_v3:parallel_env" }
evaluation = { episodes = 1, periodic_episodes = 0 }
method = [{ algorithm = "mappo", episodes = 2560, episodes_per_update = 128 }]
"""


class Trained(NamedTuple):
    cpu_s: float
    wall_s: float
    reward: float


class WeightedCell(brink.BatchEnv):
    """The NOMA cell, with a reward that is computed in Python from each device's outcome."""

    def step(self, actions: Any) -> brink.Step:
        delay_s, energy_j, _ = self.outcomes(actions)
        costs = (0.5 * delay_s + 0.5 * energy_j).mean(axis=1, keepdims=True)
        return super().step(actions)._replace(rewards=np.broadcast_to(-costs, delay_s.shape))


def train(method: dict[str, Any], cores: int = 1, **options: Any) -> Trained:
    os.sched_setaffinity(0, CORES[-cores:])
    options |= {"seeds": [1], "evaluation": NO_EVALUATION, "progress": False}
    with tempfile.TemporaryDirectory(dir=ROOT / "target") as out:
        cpu_start = time.process_time()
        wall_start = time.perf_counter()
        rows: Any = brink.train(method=method, out=out, threads=cores, **options).rows
        cpu_s = time.process_time() - cpu_start
        return Trained(cpu_s, time.perf_counter() - wall_start, rows[0]["reward"])


def bare_rate(episodes: int = 600) -> float:
    """Returns the steps a CPU second of `mpe2` under random actions that were drawn beforehand."""
    env = simple_spread_v3.parallel_env()
    draws = np.random.default_rng(0).integers(5, size=(STEPS, AGENTS)).tolist()
    actions = [dict(zip(env.possible_agents, draw, strict=True)) for draw in draws]
    start = time.process_time()
    for episode in range(episodes):
        env.reset(seed=episode)
        for step in actions:
            env.step(step)
    return episodes * STEPS / (time.process_time() - start)


def rates() -> None:
    header("`simple_spread`, one core", "steps a second", "÷ `mpe2` alone")
    bare = bare_rate()
    row("`mpe2` alone", bare, 1.0)
    jobs: dict[str, tuple[Any, dict[str, Any]]] = {
        "`mpe2`, trained": (simple_spread_v3.parallel_env, {"episodes": 1280}),
        "the batch, trained": (SpreadBatch, {"episodes": 12_800}),
        'the batch, with `reward = "team"`': (SpreadBatch, {"episodes": 12_800, "reward": "team"}),
    }
    for name, (env, keys) in jobs.items():
        rate = keys["episodes"] * STEPS / train(MAPPO | keys, env=env).cpu_s
        row(name, rate, rate / bare)


def subclass() -> None:
    header("the NOMA cell", "built in, CPU s", "reward in Python", "ratio")
    for algorithm in ("mr-mappo-plus", "mappo"):
        # Both sides have the same networks and updates, since a Python model has other defaults.
        method = MAPPO | {"algorithm": algorithm, "episodes": 3200, "episodes_per_update": 32}
        method |= {"reward": "team", "minibatches": 4}
        built_in = train(method, scenario={"kind": "noma"}).cpu_s
        in_python = train(method, env=WeightedCell).cpu_s
        row(algorithm, built_in, in_python, in_python / built_in)


def on_actors(count: int) -> float:
    with cluster() as rig:
        rig.add_learner()
        for core in CORES[:count]:
            rig.add_python_actor("mpe2.simple_spread_v3:parallel_env", cores=[core])
        return rig.run(ON_CLUSTER, in_python=True)


def scaling() -> None:
    header("`mpe2`, 2560 episodes", "one, s", "two, s", "speed-up")
    method = MAPPO | {"episodes": 2560}
    one, two = (train(method, cores, env=simple_spread_v3.parallel_env).wall_s for cores in (1, 2))
    row("`train`, by cores", one, two, one / two)
    one, two = map(on_actors, (1, 2))
    row("a cluster, by actors", one, two, one / two)


SECTIONS = {section.__name__: section for section in (rates, subclass, scaling)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sections", nargs="+", choices=SECTIONS, default=list(SECTIONS))
    for name in parser.parse_args().sections:
        SECTIONS[name]()


if __name__ == "__main__":
    main()
