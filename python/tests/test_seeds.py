"""Results repeat whatever generator an environment draws from, or it is refused."""

import random
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
import pytest
from rig import Bits, result_rows, train_bits

import brink

BRIEF = {"episodes": 32}


class Global(Bits):
    def generator(self, seed: int | None) -> Any:
        return np.random.default_rng([np.random.randint(2**31), random.getrandbits(31)])


def test_the_global_generators_are_seeded_and_the_callers_left_as_they_were() -> None:
    def draw(*_: object) -> None:
        draws.append((random.random(), np.random.random()))

    for seed in [1, 2]:
        draws: list[tuple[float, float]] = []
        random.seed(seed)
        np.random.seed(seed)
        train_bits(Global(), keys=BRIEF, out=str(seed), callback=draw)
        draw()
        undisturbed = (random.Random(seed), np.random.RandomState(seed))
        assert draws == [tuple(each.random() for each in undisturbed) for _ in range(4)]
    assert result_rows("1") == result_rows("2")


class OneStream(Bits):
    def __init__(self) -> None:
        self.stream = np.random.default_rng(0)

    def generator(self, seed: int | None) -> Any:
        return self.stream


class Backlog(Bits):
    backlog = 0

    def pay(self, agent: str, actions: Any) -> float:
        self.backlog += 1
        return -self.backlog


class DrawnLayout(Bits):
    def __init__(self) -> None:
        self.offset = np.random.default_rng().random()

    def show(self, bit: int) -> float:
        return bit + self.offset


class Whimsical(Bits):
    fixed_policies = ["whim"]

    def act(self, name: str) -> Any:
        return {agent: int(np.random.default_rng().random() < 0.5) for agent in self.agents}

    max_cycles = 40


@pytest.mark.parametrize(
    "env, method, message",
    [
        (
            OneStream(),
            "mappo",
            r"other observations after \d steps. reset.. does not seed `env.stream`",
        ),
        (Backlog(), "mappo", "other rewards after 1 steps. Draw all"),
        (DrawnLayout, "mappo", "in a second environment from the same factory"),
        (Whimsical(), "whim", r"act\('whim'\) played one seed in two ways"),
    ],
)
def test_an_ignored_seed_is_refused_with_the_cause(env: Any, method: str, message: str) -> None:
    with pytest.raises(ValueError, match=message):
        brink.train(env=env, method=method, out="out")
    assert not Path("out/runs").exists()


def test_results_that_do_not_repeat_can_be_accepted_and_are_marked() -> None:
    def train() -> brink.Results:
        method = [{"algorithm": "mappo", **BRIEF}, "random"]
        return brink.train(
            env=OneStream(), method=method, seeds=[1, 2], out="out", repeatable=False
        )

    results = train()
    assert [row["scenario.repeatable"] for row in results.rows] == [False] * 4
    assert "repeatable" in str(results) and train().rows == results.rows
    assert brink.resume("out", env=OneStream()).rows == results.rows
    assert "Not repeatable" in Path("out/report.html").read_text()
    assert not list(Path("out/figures").glob("*difference*"))


def test_a_reset_that_remembers_the_last_episode_changes_no_result() -> None:
    """Level-based foraging never places a player where one stood when the last episode ended."""
    for out, seeds in [("alone", [1]), ("together", [2, 1, 3])]:
        env = gymnasium.make("lbforaging:Foraging-5x5-2p-1f-v3", disable_env_checker=True)
        train_bits(env, keys={"episodes": 48}, out=out, seeds=seeds, threads=len(seeds))
    assert result_rows("alone")[0] == result_rows("together")[1]
