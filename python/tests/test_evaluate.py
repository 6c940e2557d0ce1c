import os
from pathlib import Path
from typing import Any

import numpy as np
import pytest
from pettingzoo.utils import BaseParallelWrapper
from rig import SHORT_EVALUATION, result_rows, run_binary

import brink

FILE = """
name = "study"
seeds = [1, 2]
[scenario]
devices = 4
# With equal CPUs, a fixed policy gives every device the same action.
device_max_cpu_ghz = [1, 1]
[[method]]
name = "pinned"
algorithm = "edge-all"
scenario = { receiver = "co-channel", devices = 2 }
[[method]]
algorithm = "edge-all"
[[method]]
algorithm = "mappo"
episodes = 2
[[sweep]]
"scenario.devices" = [3, 4, 5]
[[sweep]]
methods = ["edge-all", "mappo"]
"scenario.area_m" = [50, 80]
"method.epochs" = [1, 2]
[evaluation]
episodes = 4
periodic_episodes = 0
"""


def constant_policy(fixed_policy: str) -> Any:
    batch = brink.BatchEnv(episodes=1, devices=1, arrival_probability=1, device_max_cpu_ghz=[1, 1])
    batch.reset()
    row = batch.act(fixed_policy)[0, 0]
    return lambda observations: np.tile(row, (len(observations), 1))


def costs(method: str, folder: str = "out/study") -> dict[Any, str]:
    columns = ["seed", "scenario.devices", "scenario.area_m"]
    rows = [row for row in result_rows(folder) if row["method"] == method]
    return {tuple(row.get(column) for column in columns): row["cost"] for row in rows}


@pytest.fixture
def study() -> brink.Results:
    Path("study.toml").write_text(FILE)
    return brink.train("study.toml")


def test_plays_every_seed_and_point_and_shows_beside_ours(study: brink.Results) -> None:
    results = brink.evaluate(study, constant_policy("edge-all"), name="my <b>net")
    assert costs("my <b>net") == costs("edge-all") and len(costs("edge-all")) == 8
    assert len(results.rows) == len(study.rows) + 8
    runs = [
        run for run in run_binary("status", "out/study")["runs"] if run["method"] == "my <b>net"
    ]
    assert [run["state"] for run in runs] == ["finished"] * 8
    page = Path("out/study/report.html").read_text()
    assert "my &lt;b&gt;net" in page and "<b>net" not in page
    # Only the method with its own number of devices cannot be paired with the others.
    (warning,) = run_binary("report", "out/study", "--interval=episodes")["warnings"]
    assert "edge-all, mappo, my <b>net did not meet the episodes that pinned did" in warning

    before = result_rows("out/study")
    run_binary("resume", "out/study")
    brink.train("study.toml")
    assert result_rows("out/study") == before
    run_binary("train", "study.toml", "--set=seeds=[1,2,3]")
    assert (len(costs("edge-all")), len(costs("my <b>net"))) == (12, 8)
    with pytest.raises(ValueError, match="not Brink's to run"):
        brink.resume("out/study", rerun="my <b>net")


def test_evaluating_again_replaces_the_metrics(study: brink.Results) -> None:
    brink.evaluate(study, constant_policy("local-all"), name="mine")
    brink.evaluate(study, constant_policy("local-all"), name="twin")
    first = costs("mine")
    runs = len(os.listdir("out/study/runs"))
    for _ in range(2):
        brink.evaluate(study, constant_policy("edge-all"), name="mine")
        assert costs("mine") == costs("edge-all") != first == costs("twin")
        assert len({path.parts[3] for path in Path("out/study/runs").rglob("*.csv")}) == runs


def test_the_scenario_can_be_another_methods_or_its_own(study: brink.Results) -> None:
    policy = constant_policy("edge-all")
    brink.evaluate(study, policy, name="like", like="pinned", scenario={"devices": 2})
    assert costs("pinned").items() < costs("like").items()


@pytest.mark.parametrize("algorithm", ["ippo", "mappo"])
def test_each_run_may_have_a_policy_of_its_own(algorithm: str) -> None:
    results = brink.train(
        method={"algorithm": algorithm, "episodes": 7},
        scenario={"kind": "ucmec", "slots": 10},
        sweep={"scenario.users": [2, 3]},
        seeds=[1, 2],
        evaluation=SHORT_EVALUATION,
    )
    rows = brink.evaluate(
        results,
        policy_for=lambda seed, scenario: results.policy(algorithm, seed, users=scenario["users"]),
        stance="independent" if algorithm == "ippo" else "cooperative",
        name="again",
    ).rows
    assert [row["delay_ms"] for row in rows[4:]] == [row["delay_ms"] for row in rows[:4]]


def test_a_policy_with_memory_is_reset_before_each_episode() -> None:
    class Counting:
        lengths: list[int] = []

        def reset(self) -> None:
            self.lengths.append(0)

        def __call__(self, observations: Any) -> Any:
            self.lengths[-1] += 1
            return [[0, 0, 0]] * len(observations)

    results = brink.train(
        method="random", seeds=[1], scenario={"slots": 3}, evaluation=SHORT_EVALUATION
    )
    brink.evaluate(results, Counting(), name="counting")
    assert Counting.lengths == [3] * 4


def test_whatever_goes_wrong_the_folder_is_as_it_was(study: brink.Results) -> None:
    good = constant_policy("edge-all")
    calls = iter(range(200))
    brink.evaluate(study, good, name="mine")

    def breaks_late(observations: Any) -> Any:
        if next(calls, None) is None:
            raise KeyboardInterrupt
        return good(observations)

    def files() -> dict[Path, bytes]:
        return {path: path.read_bytes() for path in Path("out").rglob("*") if path.is_file()}

    before = files()
    for arguments, error, message in [
        ({"policy": breaks_late}, KeyboardInterrupt, None),
        ({"policy": lambda observations: 1 / 0}, ZeroDivisionError, None),
        (
            {"policy": lambda observations: observations},
            ValueError,
            r"must return .* = \[\d, 3\], not \[\d, 6\]",
        ),
        (
            {"policy": lambda observations: good(observations) * np.nan},
            ValueError,
            "NaN is not a finite number",
        ),
        ({"policy": None}, TypeError, "give one callable"),
        ({"name": "MAPPO"}, ValueError, "taken by a method that Brink runs"),
        ({"name": "=1+1"}, ValueError, "formula"),
        ({"like": "mapo"}, ValueError, "`like` .* did you mean `mappo`"),
        ({"scenario": {"devices": 0}}, ValueError, "^`scenario.devices` must be"),
        ({"scenario": {"kind": "ucmec"}}, ValueError, "scenario"),
        ({"folder": "nowhere"}, ValueError, "holds no experiment"),
    ]:
        with pytest.raises(error, match=message):
            brink.evaluate(**{"folder": study, "policy": good, "name": "mine", **arguments})
        assert files() == before


def test_a_key_that_gave_way_at_one_point_does_not_reach_the_next() -> None:
    sweep = {"scenario.battery_capacity_j": [1, 100], "scenario.task_size_mb": [[1, 1], [0.5, 5]]}
    scenario = {"devices": 4, "device_max_cpu_ghz": [1, 1]}
    results = brink.train(method="local-all", scenario=scenario, sweep=sweep, seeds=[1])
    rows = brink.evaluate(results, constant_policy("local-all"), name="again").rows
    assert [row["cost"] for row in rows[4:]] == [row["cost"] for row in rows[:4]]


def test_the_default_scenario_is_not_an_algorithms_own_view() -> None:
    methods = [{"algorithm": "mr-mappo-plus", "episodes": 16}, "local-all"]
    scenario = {"devices": 4, "device_max_cpu_ghz": [1, 1]}
    results = brink.train(method=methods, scenario=scenario, seeds=[1], evaluation=SHORT_EVALUATION)
    *_, fixed, again = brink.evaluate(results, constant_policy("local-all"), name="again").rows
    assert again["cost"] == fixed["cost"]


def test_a_trained_policy_is_refused_its_own_tasks_and_other_scales() -> None:
    rows = [f"{slot},{slot % 3},1" for slot in range(100)]
    Path("a.csv").write_text("\n".join(["slot,user,size_mb", *rows]))
    Path("b.csv").write_text("\n".join(["slot,user,size_mb", "0,1,90", *rows]))
    method = {"algorithm": "mappo", "episodes": 2}
    scenario = {"tasks_file": "a.csv"}
    results = brink.train(method=method, scenario=scenario, seeds=[1], evaluation=SHORT_EVALUATION)
    policy = results.policy("mappo", seed=1)
    with pytest.raises(ValueError, match="would call held out"):
        brink.evaluate(results, policy, name="again", scenario={"held_out_share": 0.8})
    with pytest.raises(ValueError, match="other scales"):
        policy.on(BaseParallelWrapper(brink.ParallelEnv(tasks_file="b.csv")))
