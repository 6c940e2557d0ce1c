"""Factories, sweeps of their arguments, the command line and the callback."""

import json
import subprocess
import sys
from pathlib import Path
from typing import Any

import pytest
from rig import BINARY, ROOT, Bits, result_rows, run_binary, run_command, train_bits

import brink

MODULE = """
import pathlib
from rig import Bits

pathlib.Path("imported").touch()
print("a banner")


class Crowd(Bits):
    fixed_policies = ["honest"]

    def __init__(self, n_users=2, bonus=0.0, tasks_file="none.csv", pair=(1, 2)):
        assert isinstance(pair, tuple) and tasks_file in ("none.csv", "mine.csv")
        self.possible_agents = [f"user_{index}" for index in range(n_users)]
        self.bonus = bonus

    def pay(self, agent, actions):
        return super().pay(agent, actions) + self.bonus

    def act(self, name):
        return dict(self.bit)
"""
FILE = """
seeds = [1, 2]
[scenario]
kind = "python"
env = "crowd:Crowd"
tasks_file = "mine.csv"
[[method]]
algorithm = "mappo"
episodes = 32
[[method]]
algorithm = "honest"
[[sweep]]
"scenario.n_users" = [2, 3]
[evaluation]
episodes = 5
periodic_episodes = 0
"""


@pytest.fixture(autouse=True)
def with_a_model(in_an_empty_folder: None, monkeypatch: pytest.MonkeyPatch) -> Any:
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "python/tests"), prepend=":")
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    Path("model").mkdir()
    Path("model/crowd.py").write_text(MODULE)
    Path("model/study.toml").write_text(FILE)
    yield
    sys.modules.pop("crowd", None)


def answer(*arguments: object) -> Any:
    process = run_command("--json", *arguments)
    assert process.returncode == 0, process.stderr
    return json.loads(process.stdout)


def test_a_file_sweeps_a_factory_and_python_gives_the_same_bits() -> None:
    answer("train", "model/study.toml", "--out=command")
    path = list(sys.path)
    results = brink.train("model/study.toml", out="call")
    assert result_rows("command") == result_rows("call") and sys.path == path
    honest = [(row["scenario.n_users"], row["reward"]) for row in results.rows[4:]]
    assert honest == [(2, 10), (2, 10), (3, 15), (3, 15)]
    assert list(Path("call/figures").glob("by-n-users-reward.svg"))
    crowd = sys.modules["crowd"].Crowd
    scored = brink.evaluate(results, lambda seen: dict.fromkeys(seen, 0), name="zero", env=crowd)
    assert [row["scenario.n_users"] for row in scored.rows[8:]] == [2, 2, 3, 3]


def test_a_folder_is_read_without_importing_what_it_names() -> None:
    answer("train", "model/study.toml", "--out=out")
    Path("imported").unlink()
    Path("crowd.py").write_text(MODULE)
    row = brink.Results(
        "", Path("out/results.csv").read_text(), '{"summary":[],"failed":[]}', ""
    ).rows[0]
    policy = Path("out", row["policy"])
    assert answer("status", "out")["headline"] == "reward"
    assert answer("report", "out")["files"] == run_binary("report", "out")["files"]
    answer("export", policy, "--onnx=actor.onnx")
    assert brink.Policy(policy).scenario["env"] == "crowd:Crowd"
    for arguments in [("resume", "out"), ("simulate", "--policy", policy)]:
        refused = run_command(*arguments)
        assert refused.returncode == 2 and "--env MODULE:NAME" in refused.stderr
    with pytest.raises(ValueError, match="imports only what you name"):
        brink.resume("out")
    assert not Path("imported").exists()

    named = "--env=crowd:Crowd"
    assert answer("resume", "out", named)["finished"] == 8
    assert answer("simulate", "--policy", policy, named)["reward"] == row["reward"]
    assert (
        answer("simulate", "--policy", policy, "--scenario=model/study.toml")["reward"]
        == row["reward"]
    )
    larger = ["--set=scenario.n_users=7", "--episodes=1", "--trace=trace.jsonl"]
    assert answer("simulate", "--policy=honest", named, *larger)["reward"] == 35
    first_slot = json.loads(Path("trace.jsonl").read_text().splitlines()[0])
    assert list(first_slot["rewards"].values()) == [1] * 7
    assert answer("simulate", "--policy", policy, named, *larger)["steps"] == 5


@pytest.mark.parametrize(
    "old, new, methods",
    [
        ("+ self.bonus", "- 1", "honest, mappo"),
        ("dict(self.bit)", "dict.fromkeys(self.bit, 0)", "honest"),
    ],
)
def test_a_changed_model_or_heuristic_is_noticed(old: str, new: str, methods: str) -> None:
    answer("train", "model/study.toml", "--out=out")
    assert (
        answer("train", "model/study.toml", "--out=out", "--set=scenario.n_users=4")["runs"] == 12
    )
    Path("model/crowd.py").write_text(MODULE.replace(old, new))
    refused = run_command("train", "model/study.toml", "--out=out")
    assert refused.returncode == 2 and f"of {methods}, or else the environment" in refused.stderr


@pytest.mark.parametrize(
    "setting, message",
    [
        (
            "scenario.n_user=3",
            "`scenario.n_user` is no argument of crowd:Crowd; did you mean `n_users`?",
        ),
        ("scenario.env=crowd", '`env` must be "module:name"'),
        ("scenario.env=absent:Crowd", "the module `absent`, which is neither installed"),
        ("scenario.env=crowd:Absent", "`Absent`, which `crowd` lacks"),
        ("scenario.repeatable=3", "must be true or false"),
    ],
)
def test_bad_keys_are_named_before_any_work(setting: str, message: str) -> None:
    refused = run_command("train", "model/study.toml", "--out=out", f"--set={setting}")
    assert refused.returncode == 2 and message in refused.stderr
    assert "Traceback" not in refused.stderr and not Path("out/runs").exists()


def test_the_models_own_exception_keeps_its_traceback() -> None:
    failed = run_command("train", "model/study.toml", "--set=scenario.bonus=text")
    assert failed.returncode == 1 and 'crowd.py", line' in failed.stderr


def test_the_binary_says_what_plays_python() -> None:
    refused = subprocess.run([BINARY, "train", "model/study.toml"], capture_output=True, text=True)
    assert refused.returncode == 2 and "python -m brink" in refused.stderr


def test_nested_keys_a_step_limit_and_closing() -> None:
    made = []

    def make(config: dict[str, Any], max_steps: int = 3) -> Bits:
        env = Bits()
        env.max_cycles = max_steps
        env.close = lambda: made.remove(env)
        env.pay = lambda *_: config["radio"]["power"] * max_steps
        made.append(env)
        return env

    scenario = {"config": {"radio": {"power": 10}}, "max_steps": 2}
    [row] = train_bits(make, "random", scenario=scenario, threads=1).rows
    assert (row["reward"], row["steps"], made) == (80, 2, [])
    with pytest.raises(ValueError, match="`scenario.config` is missing"):
        train_bits(make, "random", out="other")


def test_the_callback_gets_every_update_and_evaluation() -> None:
    log: list[brink.Metrics] = []
    results = brink.train(
        method=[{"algorithm": "mappo", "episodes": 4}, "random"],
        seeds=[1],
        sweep={"scenario.devices": [3]},
        evaluation={"episodes": 3, "every_episodes": 2},
        callback=log.append,
    )
    learned = [logged for logged in log if logged.method == "mappo"]
    phases = " ".join(f"{logged.phase[0]}{logged.updates}" for logged in learned)
    assert phases == "v0 t1 t2 v2 t3 t4 v4 e4" and "entropy" in learned[1].values
    finals = {logged.run: logged for logged in log if logged.phase == "evaluation"}
    for row in results.rows:
        assert finals[row["run"]].values["cost"] == row["cost"]
        assert finals[row["run"]].point == {"scenario.devices": 3}
