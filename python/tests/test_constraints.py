"""Limits on the metrics of a user's environment, on a problem whose optimum is known."""

import csv
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from rig import result_rows

import brink

STEPS = 10
VALUE = spaces.Box(0, 1, (1,))


class Market(gymnasium.Env):
    """Each step offers an item of uniform value. With three purchases an episode, the best policy
    buys above 0.7, which is also the multiplier, and earns 2.55. Random purchases earn 1.5."""

    observation_space = VALUE
    action_space = spaces.Discrete(2)
    fixed_policies = ["picky"]

    def __init__(self, form: str = "sum", unit: float = 1.0) -> None:
        self.form = form
        self.unit = unit
        self.last_total = 0.0

    def reset(self, seed: int | None = None, options: Any = None) -> Any:
        self.rng = np.random.default_rng(seed)
        self.steps = 0
        self.bought = 0
        return self.offer(), {}

    def offer(self) -> Any:
        self.value = self.rng.random(1, np.float32)
        return self.value

    def step(self, action: Any) -> Any:
        reward = float(action * self.value[0])
        self.bought += int(action)
        self.steps += 1
        if self.steps == STEPS:
            self.last_total = self.bought
        return self.offer(), reward, self.steps == STEPS, False, {}

    def act(self, name: str) -> Any:
        return int(self.value[0] > 0.7)

    def figures(self) -> dict[str, float]:
        if self.form == "mean":
            spent = STEPS * self.bought / self.steps
        else:
            spent = self.last_total if self.form == "end" else self.bought
        return {"spent": self.unit * spent, "saved": STEPS - spent}


class Markets(brink.BatchEnvironment):
    """The same on arrays."""

    fixed_policies = ["picky"]

    def __init__(self, episodes: int) -> None:
        self.episodes = episodes
        self.slots = STEPS
        self.groups = {"buyer": brink.Group(1, VALUE, spaces.Discrete(2))}

    def reset(self, seed: int) -> brink.Step:
        self.rng = np.random.default_rng(seed)
        self.bought = np.zeros(self.episodes)
        return brink.Step(self.offer())

    def offer(self) -> Any:
        self.values = self.rng.random((self.episodes, 1, 1))
        return self.values

    def step(self, actions: Any) -> brink.Step:
        rewards = (actions * self.values)[..., 0]
        self.bought += actions[:, 0, 0]
        return brink.Step(self.offer(), rewards=rewards)

    def act(self, name: str) -> Any:
        return (self.values > 0.7).astype(int)

    def figures(self) -> dict[str, Any]:
        return {"spent": self.bought}


def train(env: Any, limits: dict[str, Any], episodes: int = 6400, **options: Any) -> Any:
    options = {"out": "out", "seeds": [1], "progress": False, "threads": 1} | options
    method = {"algorithm": "mappo", "episodes": episodes, **limits}
    evaluation = {"episodes": 1000, "periodic_episodes": 0}
    return brink.train(env=env, method=method, evaluation=evaluation, **options)


def multipliers(results: Any, column: str) -> list[float]:
    curve = Path(results.folder, results.rows[0]["policy"]).with_name("curve.csv")
    with open(curve) as file:
        return [float(row[column]) for row in csv.DictReader(file)]


def assert_optimal(row: dict[str, Any], purchases: float) -> None:
    """The best policy with so many purchases buys above a threshold."""
    assert 2.3 < purchases <= 3.05
    assert row["reward"] > 0.97 * purchases * (1 - purchases / STEPS / 2)


@pytest.mark.parametrize(("form", "unit"), [("sum", 1), ("sum", 1e-9), ("mean", 1), ("end", 1e6)])
def test_a_limit_holds_at_the_optimum_whatever_the_metrics_form_and_unit(
    form: str, unit: float
) -> None:
    results = train(Market(form, unit), {"at_most": {"spent": 3 * unit}})
    row = results.rows[0]
    assert row["spent_at_most"] == 3 * unit and row["spent_at_most_held"] is True
    assert_optimal(row, row["spent"] / unit)
    late_multipliers = multipliers(results, "spent_at_most_multiplier")[200:]
    # A metric that is known only at the end dilutes each action's charge, and λ makes up for that.
    assert form == "end" or 0.4 < np.median(late_multipliers) * unit < 1.4


def test_a_lower_limit_holds() -> None:
    row = train(Market(), {"at_least": {"saved": 7}}).rows[0]
    assert row["saved_at_least_held"] is True
    assert_optimal(row, row["spent"])


@pytest.mark.parametrize("env", [Market, Markets])
def test_a_limit_may_be_that_of_a_heuristic_on_the_same_episodes(env: Any) -> None:
    row = train(env, {"at_most": {"spent": "picky"}}).rows[0]
    evaluation = {"episodes": 1000}
    picky = brink.train(env=env, method="picky", seeds=[1], evaluation=evaluation, out="picky")
    assert row["spent_at_most"] == picky.rows[0]["spent"]
    assert row["spent_at_most_held"] is (row["spent"] <= row["spent_at_most"])
    assert_optimal(row, row["spent"])


def test_a_limit_that_cannot_be_met_is_reported_and_approached() -> None:
    results = train(Markets, {"at_most": {"spent": -1}})
    assert results.rows[0]["spent_at_most_held"] is False and results.rows[0]["spent"] == 0
    assert results.summary[0]["limits"][0]["held"] is False
    assert "spent ≤ -1: not met" in repr(results)
    assert np.isfinite(multipliers(results, "spent_at_most_multiplier")).all()


@pytest.mark.parametrize("env", [Market("end"), Markets])
def test_workers_change_no_bit_even_if_figures_repeats_an_earlier_episode(env: Any) -> None:
    for threads in [1, 3]:
        train(env, {"at_most": {"spent": "picky"}}, 320, out=f"out{threads}", threads=threads)
    assert result_rows("out1") == result_rows("out3")


class Queue(Market):
    """Of every four tasks, one takes a step, one takes three, and two are left after two steps."""

    def task_latencies(self) -> Any:
        return brink.TaskLatencies(finished=[1, 3 * self.unit], unfinished=[2, 2], slot_s=0.5)


def test_a_models_own_latencies_are_plotted_and_bad_ones_refused_before_training() -> None:
    brink.train(env=Queue(), method="random", seeds=[1], out="out")
    with open("out/figures/latency-cdf.csv") as file:
        points = [(float(row["latency_s"]), float(row["value"])) for row in csv.DictReader(file)]
    assert points == [(0, 0), (0.5, 0.25), (1, 0.25), (1.5, 1)]
    with pytest.raises(ValueError, match="gave 1.5, and each latency must be a whole number"):
        brink.train(env=Queue(unit=0.5), method="random", out="bad")
    assert not Path("bad").exists()


def test_a_wrapped_scenario_keeps_its_latencies() -> None:
    env = brink.BatchEnv(episodes=8, devices=5)
    brink.train(env=env, method="master", seeds=[1], out="wrapped")
    brink.train(scenario={"devices": 5}, method="master", seeds=[1], out="native")
    wrapped, native = (Path(out, "figures/latency-cdf.csv") for out in ["wrapped", "native"])
    assert wrapped.read_text() == native.read_text()
