"""Folders from an earlier release still work, and experiments can be edited as with the binary."""

import csv
import shutil
import tomllib
from pathlib import Path
from typing import Any

import numpy as np
import pytest
from rig import ROOT, SHORT_EVALUATION, Echo, result_rows

import brink


@pytest.fixture(autouse=True)
def with_the_samples(in_an_empty_folder: None) -> None:
    shutil.copytree(ROOT / "tests/samples/0.1.0", ".", dirs_exist_ok=True)


def reproducible_columns(rows: Any) -> list[tuple[str, str, str]]:
    return [(row["run"], row["reward"], row["weights_sha256"]) for row in rows]


def weights(folder: str, row: Any) -> Any:
    """Returns the numbers between the header of a run's policy file and its closing SHA-256."""
    file = Path(folder, row["policy"]).read_bytes()
    return np.frombuffer(file[8 + int.from_bytes(file[:8], "little") : -32], np.float32)


def assert_same_but_for_rounding(kept: brink.Results, fresh: brink.Results) -> None:
    """The release summed gradients in another order, so its weights differ in the last bits."""
    for row, fresh_row in zip(kept.rows, fresh.rows, strict=True):
        assert (row["run"], row["reward"]) == (fresh_row["run"], fresh_row["reward"])
        if row["policy"]:
            expected = weights(fresh.folder, fresh_row)
            np.testing.assert_allclose(weights(kept.folder, row), expected, rtol=0, atol=1e-5)


def train_as_the_release(env: Any, episodes: int) -> brink.Results:
    """Trains the sample's file afresh, with the defaults that its stored runs have."""
    config = next(Path("python/runs").glob("mappo-1-c839*/*/config.toml"))
    [method] = tomllib.loads(config.read_text())["method"]
    added = dict(
        reward="team", agent_id=False, normalize_observations=False, normalize_values=False
    )
    keys = {f"method.{key}": value for key, value in (method | added).items() if key != "algorithm"}
    keys["method.episodes"] = episodes
    return brink.train("python.toml", out="fresh", env=env, overrides=keys, threads=1)


@pytest.mark.parametrize("by_file", [False, True])
def test_a_releases_run_on_a_python_environment_carries_on(by_file: bool) -> None:
    def carry_on(**options: Any) -> brink.Results:
        if by_file:
            return brink.train("python.toml", out="python", env=Echo(), **options)
        return brink.resume("python", env=Echo(), **options)

    with pytest.raises(ValueError, match="(made 2 runs of mappo|its default is).* keep=True"):
        carry_on()
    results = carry_on(keep=True)
    with open("expected/python.csv") as file:
        finished, resumed, *fixed = reproducible_columns(csv.DictReader(file))
    actual = reproducible_columns(result_rows("python"))
    assert [actual[0], actual[1][:2], *actual[2:]] == [finished, resumed[:2], *fixed]
    assert [row["mixed"] for row in results.rows] == [False, True, False, False]
    assert_same_but_for_rounding(results, train_as_the_release(Echo(), 24))
    env = Echo()
    assert set(results.policy("mappo", seed=1).on(env)(env.reset(seed=0)[0])) == set(env.agents)


def test_a_releases_run_still_refuses_another_environment() -> None:
    # On the same environment, only the runs of `mappo` are in doubt.
    with pytest.raises(ValueError, match="3 runs of mappo, random, .*environment has changed"):
        brink.resume("python", env=Echo(scale=2))


def test_a_releases_run_on_a_python_environment_grows_for_the_added_cost() -> None:
    brink.resume("python", env=Echo(), keep=True)
    env = Echo()
    seeds = []
    reset = env.reset
    env.reset = lambda seed=None, options=None: seeds.append(seed) or reset(seed)
    longer = {"method.episodes": 30}
    options = {"env": env, "overrides": longer, "keep": True, "threads": 1}
    grown = brink.train("python.toml", out="python", **options)
    carried_on = len(seeds)
    seeds.clear()
    fresh = train_as_the_release(env, 30)
    assert_same_but_for_rounding(grown, fresh)
    assert carried_on <= len(seeds) - 2 * 24


def test_a_releases_outside_scores_stay_and_can_be_replaced() -> None:
    def costs(rows: Any) -> list[float]:
        return [float(row["cost"]) for row in rows if row["method"] == "threshold"]

    before = costs(result_rows("noma"))
    assert (
        costs(brink.train("noma.toml", out="noma", keep=True).rows) == before and len(before) == 2
    )
    again = brink.evaluate(
        "noma", lambda observations: -np.ones((len(observations), 3)), name="threshold", keep=True
    )
    assert len(costs(again.rows)) == 2 and costs(again.rows) != before


def test_a_policy_is_fine_tuned_on_another_environment_and_the_best_selected() -> None:
    source = brink.resume("python", env=Echo(), keep=True).rows[0]
    method = {"algorithm": "mappo", "episodes": 32, "init_from": Path("python", source["policy"])}
    frozen = method | {"name": "frozen", "actor_learning_rate": 0}
    best = method | {"actor_learning_rate": 0.3, "select": "best"}
    evaluation = SHORT_EVALUATION | {"periodic_episodes": 4}
    env = Echo(answers=(1, 0))
    rows = brink.train(env=env, seeds=[1], method=[frozen, best], evaluation=evaluation).rows
    assert rows[0]["weights_sha256"] == source["weights_sha256"]
    with Path("out/experiment", rows[1]["policy"]).with_name("periodic.csv").open() as periodic:
        rewards = [float(row["reward"]) for row in csv.DictReader(periodic)]
    assert rows[1]["validation_reward"] == max(rewards) > rewards[0]


def test_a_changed_default_names_the_keywords() -> None:
    def train(keys: dict[str, Any], **options: Any) -> Any:
        method = {"algorithm": "mappo", "episodes": 2} | keys
        return brink.train(seeds=[1], method=method, evaluation=SHORT_EVALUATION, **options).rows

    first = train({"clip": 0.3})
    with pytest.raises(ValueError, match=r"pass keep=True .* or rerun=\[METHOD\]"):
        train({})
    assert train({}, keep=True) == first
    assert [row["run"] != first[0]["run"] for row in train({}, rerun="mappo")] == [True]


def test_a_stored_run_keeps_the_one_group_that_it_was_trained_with() -> None:
    """The release put all agents in one group, and the sample's would now be two."""
    groups = {"first": ["left"], "second": ["right"]}
    results = brink.resume("python", env=Echo(), groups=groups, keep=True)
    with open("expected/python.csv") as file:
        expected = [(row["run"], float(row["reward"])) for row in csv.DictReader(file)]
    assert [(row["run"], row["reward"]) for row in results.rows] == expected
    assert list(results.policy("mappo", seed=2).groups) == ["agent"]
