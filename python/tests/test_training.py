import os
import pickle
import shutil
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path
from typing import Any

import numpy as np
import pytest
from rig import BINARY, ROOT, SHORT_EVALUATION, mean, result_rows, run_binary

import brink

FILE = """
name = "both"
seeds = [1, 2]
[scenario]
devices = 4
[[method]]
algorithm = "mr-mappo"
episodes = 6
[[method]]
algorithm = "random"
[[sweep]]
"scenario.area_m" = [40, 60]
[evaluation]
episodes = 4
periodic_episodes = 0
"""
LONG = """
name = "long"
seeds = [1]
[scenario]
devices = 4
[[method]]
algorithm = "mappo"
episodes = 1500
"""
COMMAND = Path(sys.executable).with_name("brink")


def test_a_file_a_dictionary_and_keywords_all_give_the_binarys_bits() -> None:
    Path("both.toml").write_text(FILE)
    closing = run_binary("train", "both.toml", "--out=binary")
    tables: dict[str, Any] = {
        "name": "both",
        "seeds": range(1, 3),
        "scenario": {"devices": 4},
        "method": [{"algorithm": "mr-mappo", "episodes": 6}, "random"],
        "sweep": {"scenario.area_m": np.array([40, 60])},
        "evaluation": SHORT_EVALUATION,
    }
    for results in [
        brink.train("both.toml"),
        brink.train(tables, out=Path("dictionary"), threads=1),
        brink.train(**tables, out="keywords", threads=3),
        brink.resume("binary"),
    ]:
        assert result_rows(results.folder) == result_rows("binary")
        assert [line["figures"] for line in results.summary] == [
            line["figures"] for line in closing["summary"]
        ]
        assert Path(results.folder, "report.html").exists()
    first = results.rows[0]
    last = results.rows[-1]
    assert (first["seed"], first["scenario.area_m"], first["mixed"]) == (1, 40, False)
    assert first["cost"] == float(result_rows("binary")[0]["cost"]) and last["policy"] is None
    assert "mr-mappo" in str(results)
    # The binary takes the package's runs for its own.
    assert run_binary("train", "both.toml")["finished"] == 8


def test_overrides_are_those_of_set_and_progress_can_be_hidden(capfd: Any) -> None:
    Path("both.toml").write_text(FILE)
    overrides = {"seeds": [9], "scenario.area_m": 50, "name": "12"}
    results = brink.train("both.toml", overrides=overrides, progress=False)
    assert [(row["seed"], row["scenario.area_m"]) for row in results.rows] == [(9, 50)] * 2
    assert results.folder == "out/12" and capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    "arguments, error, message",
    [
        ({}, ValueError, "has no `method`"),
        ({"method": "mapo"}, ValueError, "^`method.algorithm` .* did you mean `mappo`"),
        ({"method": "mappo", "seeds": []}, ValueError, "^`seeds` must have"),
        ({"method": "mappo", "overrides": {"method.epochs": 0}}, ValueError, "^`method.epochs`"),
        ({"method": "mappo", "threads": 0}, ValueError, "`threads` must be between"),
        ({"method": "mappo", "checkpoint_every": -1}, ValueError, "`checkpoint_every` must"),
        ({"method": "mappo", "episodes": 5}, TypeError, "unexpected keyword argument 'episodes'"),
        ({"method": "mappo", "max_steps": 5}, TypeError, "`max_steps` goes with `env`"),
        ({"experiment": "none.toml"}, ValueError, "none.toml"),
        ({"experiment": "none.toml", "seeds": [1]}, TypeError, "use `overrides`"),
    ],
)
def test_bad_input_is_refused_before_any_work(arguments: Any, error: Any, message: str) -> None:
    with pytest.raises(error, match=message):
        brink.train(**arguments)
    assert not os.listdir()


def test_a_failed_run_is_raised_with_the_others_results() -> None:
    diverging = {"algorithm": "mappo", "episodes": 5, "critic_learning_rate": 1e38}
    with pytest.raises(brink.RunFailed, match="mappo seed 1: .* not finite") as caught:
        brink.train(method=[diverging, "random"], seeds=[1], evaluation=SHORT_EVALUATION)
    assert [row["method"] for row in caught.value.results.rows] == ["random"]


def wait_for_a_checkpoint(folder: str) -> None:
    deadline = time.monotonic() + 30
    while not any(Path(folder).glob("runs/*/*/checkpoint-*.safetensors")):
        assert time.monotonic() < deadline
        time.sleep(0.002)


@pytest.fixture(scope="module")
def uninterrupted(tmp_path_factory: pytest.TempPathFactory) -> list[dict[str, str]]:
    folder = tmp_path_factory.mktemp("uninterrupted")
    (folder / "long.toml").write_text(LONG)
    run_binary("train", folder / "long.toml", f"--out={folder}/out", "--threads=1")
    return result_rows(f"{folder}/out")


def assert_interrupted_midway(folder: str) -> None:
    [run] = run_binary("status", folder)["runs"]
    assert run["state"] == "interrupted" and 0 < run["episodes_done"] < run["episodes"]


def test_ctrl_c_keeps_a_checkpoint_and_calling_again_gives_the_same_bits(
    uninterrupted: Any,
) -> None:
    def interrupt() -> None:
        wait_for_a_checkpoint("out/long")
        signal.raise_signal(signal.SIGINT)

    Path("long.toml").write_text(LONG)
    threading.Thread(target=interrupt).start()
    with pytest.raises(KeyboardInterrupt):
        brink.train("long.toml", checkpoint_every=0, threads=1)
    assert_interrupted_midway("out/long")
    brink.train("long.toml", threads=1)
    assert result_rows("out/long") == uninterrupted


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_the_command_stops_as_the_binary_does(number: int) -> None:
    Path("long.toml").write_text(LONG)
    command = [COMMAND, "train", "long.toml", "--checkpoint-every=0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        wait_for_a_checkpoint("out/long")
        process.send_signal(number)
        _, errors = process.communicate()
    assert process.returncode == 128 + number and b"Traceback" not in errors
    assert_interrupted_midway("out/long")


@pytest.mark.parametrize(
    "arguments, status",
    [
        (["simulate", "--policy=random", "--episodes=2"], 0),
        (["--help"], 0),
        (["--version"], 0),
        (["simulate", "--policy=none"], 2),
        (["trian"], 2),
        (["train", os.fsdecode(b"\xff.toml")], 2),
    ],
)
def test_the_command_is_the_binary(arguments: list[str], status: int) -> None:
    ours = subprocess.run([COMMAND, *arguments], capture_output=True)
    theirs = subprocess.run([BINARY, *arguments], capture_output=True)
    assert (ours.returncode, ours.stdout, ours.stderr) == (status, theirs.stdout, theirs.stderr)


@pytest.mark.parametrize(
    "algorithm, scenario",
    [
        ("mr-mappo-plus", {"devices": [2, 5]}),
        ("matd3", {"devices": 3}),
        ("ippo", {"kind": "ucmec", "users": 3, "slots": 10}),
    ],
)
def test_a_policy_repeats_its_evaluation_in_batch_and_parallel_envs(
    algorithm: str, scenario: Any
) -> None:
    method = {"algorithm": algorithm, "episodes": 30}
    results = brink.train(method=method, scenario=scenario, seeds=[3], evaluation=SHORT_EVALUATION)
    policy = results.policy(algorithm)
    reward = results.rows[0]["reward"]
    keys: dict[str, Any] = {"seed": policy.seed, "stance": policy.stance, **policy.scenario}

    batch = brink.BatchEnv(episodes=4, **keys)
    policy.check_fit(batch)
    step = batch.reset()
    while not batch.done:
        step = batch.step(policy(step.observations))
    assert mean(batch.figures()["reward"]) == reward

    env = brink.ParallelEnv(**keys)
    rewards = []
    act = pickle.loads(pickle.dumps(policy)).on(env)
    for _ in range(4):
        observations, _ = env.reset()
        while env.agents:
            observations, *_ = env.step(act(observations))
        rewards.append(env.figures()["reward"])
    assert mean(rewards) == reward


def test_a_policy_that_does_not_fit_is_refused_with_the_reason() -> None:
    method = {"algorithm": "mappo", "episodes": 1, "actor": "per-agent"}
    results = brink.train(
        method=method, scenario={"devices": 3}, seeds=[1, 2], evaluation=SHORT_EVALUATION
    )
    with pytest.raises(ValueError, match="2 trained policies .* give the seed"):
        results.policy("mappo")
    policy = results.policy("mappo", seed=2)
    for attempt, message in [
        (lambda: policy.on(brink.ParallelEnv("ucmec")), "does not fit: it observes 6 numbers"),
        (lambda: policy.on(brink.ParallelEnv(devices=4)), "each of 3 agents, not 4"),
        (lambda: policy(np.zeros((3, 5))), "it observes 6 numbers"),
        (lambda: policy(np.zeros(6)), "shape must be"),
        (lambda: policy(np.full((3, 6), np.nan)), "agent 0 holds NaN"),
        (lambda: brink.Policy(f"{results.folder}/results.csv"), "results.csv"),
        (lambda: brink.Policy("none"), "none cannot be read"),
    ]:
        with pytest.raises(ValueError, match=message):
            attempt()


def test_own_data_reaches_environments_training_and_a_later_process() -> None:
    shutil.copytree(ROOT / "experiments/own-data", "mine")
    keys = {"positions_file": Path("mine/positions.csv"), "tasks_file": "mine/tasks.csv"}
    methods = ["edge-all", {"algorithm": "mappo", "episodes": 2}]
    results = brink.train(method=methods, scenario=keys, seeds=[1], evaluation=SHORT_EVALUATION)
    costs = []
    for split in ("evaluation", "training"):
        batch = brink.BatchEnv(episodes=4, seed=1, split=split, **keys)
        batch.reset()
        while not batch.done:
            batch.step(batch.act("edge-all"))
        costs.append(mean(batch.figures()["cost"]))
    assert costs[0] == results.rows[0]["cost"] != costs[1]

    Path("mine/tasks.csv").write_text(Path("mine/tasks.csv").read_text() + "x,x,x,x\n")
    with pytest.raises(ValueError, match="^mine/tasks.csv .*row"):
        brink.ParallelEnv(**keys)

    # Only the folder has the data now.
    shutil.rmtree("mine")
    path = f"{results.folder}/{results.rows[1]['policy']}"
    for script in [
        f"brink.ParallelEnv(**brink.Policy({path!r}).scenario).reset()",
        f"brink.evaluate({results.folder!r}, brink.Policy({path!r}), name='again')",
    ]:
        subprocess.run([sys.executable, "-c", f"import brink; {script}"], check=True)
    _, trained, again = result_rows(results.folder)
    assert again["cost"] == trained["cost"]
