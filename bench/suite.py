"""Brink's default settings on environments that are not its own, beside random play."""

import argparse
import json
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from statistics import fmean
from typing import Any

import gymnasium
import numpy as np
from mpe2 import simple_reference_v3, simple_speaker_listener_v4, simple_spread_v3, simple_tag_v3

import brink
from harness import ROOT, header, row
from uav import UavMec

EVALUATION = {"episodes": 100, "periodic_episodes": 0}


@dataclass(frozen=True)
class Task:
    make: Callable[[], Any]
    episodes: int
    metrics: tuple[str, ...] = ("reward",)
    baselines: tuple[str, ...] = ("random",)


def registered(name: str) -> Callable[[], Any]:
    # Gymnasium's checker warns of a reward for each agent, which the multi-agent tasks return.
    return partial(gymnasium.make, name, disable_env_checker=True)


class SeededMovement(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Makes `mobile-env` follow its seed. Its users' movement has a generator that runs on."""

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        self.get_wrapper_attr("movement").rng = np.random.default_rng(seed)
        return super().reset(seed=seed, options=options)


def mobile(name: str) -> Callable[[], Any]:
    return lambda: SeededMovement(registered(f"mobile_env:{name}")())


# Except for `uav`, a budget is at most about 40 s of stepping the environment for each seed.
TASKS = {
    "cartpole": Task(registered("CartPole-v1"), 2000),
    "pendulum": Task(registered("Pendulum-v1"), 4000),
    "spread": Task(simple_spread_v3.parallel_env, 3600),
    "reference": Task(simple_reference_v3.parallel_env, 7200),
    "speaker-listener": Task(simple_speaker_listener_v4.parallel_env, 8800),
    "tag": Task(simple_tag_v3.parallel_env, 2400, ("reward_adversary", "reward_agent")),
    "foraging": Task(registered("lbforaging:Foraging-8x8-2p-2f-v3"), 6400),
    "mobile-central": Task(mobile("mobile-small-central-v0"), 192),
    "mobile-ma": Task(mobile("mobile-small-ma-v0"), 192),
    "uav": Task(UavMec, 8000, ("cost",), ("random", "heuristic")),
}


def setting(text: str) -> tuple[str, object]:
    key, _, value = text.partition("=")
    try:
        return key, json.loads(value)
    except json.JSONDecodeError:
        raise argparse.ArgumentTypeError(f"{text} is not KEY=JSON") from None


def number(value: float) -> str:
    """Three significant digits, or a whole number where they would need an exponent."""
    return f"{value:.0f}" if abs(value) >= 100 else f"{value:.3g}"


def mean_and_range(values: Sequence[float]) -> str:
    mean = number(fmean(values))
    return f"{mean} ({number(min(values))} to {number(max(values))})" if len(values) > 1 else mean


def run(name: str, method: dict[str, object], seeds: Sequence[int]) -> None:
    """Trains on one task, and prints a row for each of its metrics."""
    task = TASKS[name]
    start = time.process_time()
    with tempfile.TemporaryDirectory(dir=ROOT / "target") as out:
        rows: Sequence[dict[str, Any]] = brink.train(
            env=task.make(),
            method=[method, *task.baselines],
            seeds=seeds,
            evaluation=EVALUATION,
            out=out,
            threads=1,
            progress=False,
        ).rows
    cpu_s = (time.process_time() - start) / len(seeds)
    for metric in task.metrics:
        learned = [result[metric] for result in rows if result["method"] not in task.baselines]
        fixed = {
            policy: number(fmean(result[metric] for result in rows if result["method"] == policy))
            for policy in task.baselines
        }
        scores = (fixed["random"], mean_and_range(learned), fixed.get("heuristic", ""))
        row(name, method["episodes"], metric, *scores, cpu_s)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=list(TASKS))
    parser.add_argument("--seeds", type=int, nargs="+", default=[37, 42, 100])
    parser.add_argument("--algorithm", default="mappo")
    parser.add_argument("--episodes-share", type=float, default=1.0, help="scales every budget")
    parser.add_argument(
        "--set",
        type=setting,
        action="append",
        default=[],
        metavar="KEY=JSON",
        help="adds a key to the method; may be repeated",
    )
    arguments = parser.parse_args()
    if not arguments.episodes_share > 0:
        parser.error("--episodes-share must be above 0")
    header("task", "episodes", "metric", "random", arguments.algorithm, "heuristic", "CPU s a seed")
    for name in arguments.tasks:
        episodes = max(1, round(TASKS[name].episodes * arguments.episodes_share))
        method = {"algorithm": arguments.algorithm, "episodes": episodes, **dict(arguments.set)}
        run(name, method, arguments.seeds)


if __name__ == "__main__":
    main()
