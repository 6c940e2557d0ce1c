"""Folders from an earlier release still work, and experiments can be edited as with the binary."""

import csv
import shutil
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


@pytest.mark.parametrize("by_file", [False, True])
def test_a_releases_run_on_a_python_environment_carries_on(by_file: bool) -> None:
    if by_file:
        results = brink.train("python.toml", out="python", env=Echo())
    else:
        results = brink.resume("python", env=Echo())
    expected = csv.DictReader(Path("expected/python.csv").read_text().splitlines())
    assert reproducible_columns(result_rows("python")) == reproducible_columns(expected)
    assert not any(row["mixed"] for row in results.rows)
    env = Echo()
    assert set(results.policy("mappo", seed=1).on(env)(env.reset(seed=0)[0])) == set(env.agents)


def test_a_releases_run_still_refuses_another_environment() -> None:
    with pytest.raises(ValueError, match="environment has changed"):
        brink.resume("python", env=Echo(scale=2))


def test_a_releases_run_on_a_python_environment_grows_for_the_added_cost() -> None:
    brink.resume("python", env=Echo())
    env = Echo()
    seeds = []
    reset = env.reset
    env.reset = lambda seed=None, options=None: seeds.append(seed) or reset(seed)
    longer = {"method.episodes": 30}
    brink.train("python.toml", out="python", env=env, overrides=longer)
    carried_on = len(seeds)
    seeds.clear()
    brink.train("python.toml", out="fresh", env=env, overrides=longer)
    assert reproducible_columns(result_rows("python")) == reproducible_columns(result_rows("fresh"))
    assert carried_on <= len(seeds) - 2 * 24


def test_a_releases_outside_scores_stay_and_can_be_replaced() -> None:
    def costs(rows: Any) -> list[float]:
        return [float(row["cost"]) for row in rows if row["method"] == "threshold"]

    before = costs(result_rows("noma"))
    assert costs(brink.train("noma.toml", out="noma").rows) == before and len(before) == 2
    again = brink.evaluate(
        "noma", lambda observations: -np.ones((len(observations), 3)), name="threshold"
    )
    assert len(costs(again.rows)) == 2 and costs(again.rows) != before


def test_a_policy_is_fine_tuned_on_another_environment_and_the_best_selected() -> None:
    source = brink.resume("python", env=Echo()).rows[0]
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
