"""A trained policy on the user's environment, through `Policy.on` and `evaluate`."""

import functools
import importlib
from typing import Any

import numpy as np
import pytest
from rig import ROOT, Bits

import brink

QUIET: dict[str, Any] = {"threads": 1, "progress": False}


def train(env: Any, keys: Any = None, **options: Any) -> brink.Results:
    method = {"algorithm": "mappo", "episodes": 16, "actor_hidden": [16], **(keys or {})}
    evaluation = {"episodes": 10, "periodic_episodes": 0}
    options = {"seeds": [1], "out": "out", "evaluation": evaluation} | QUIET | options
    return brink.train(env=env, method=method, **options)


def assert_evaluated_alike(results: brink.Results, policy: Any, **options: Any) -> None:
    own, *_, again = brink.evaluate(results, policy, name="again", **options).rows
    labels = ("method", "method.algorithm", "run", "train_s")
    metrics = [name for name in again if again[name] is not None and name not in labels]
    assert "reward" in metrics and again["method"] == "again"
    assert {name: again[name] for name in metrics} == {name: own[name] for name in metrics}


class Numbered(Bits):
    """Each agent is paid for the parity of its own number, which it cannot see."""

    def __init__(self, numbers: Any = (0, 1, 2)) -> None:
        self.possible_agents = [f"user_{number}" for number in numbers]

    def pay(self, agent: str, actions: dict[str, Any]) -> float:
        return float(actions[agent] == int(agent[-1]) % 2)


@pytest.mark.parametrize("actor", ["shared", "per-agent"])
def test_an_agent_keeps_its_identity_wherever_it_is_listed(actor: str) -> None:
    keys = {"episodes": 160, "actor": actor, "actor_learning_rate": 0.01}
    policy = train(Numbered, keys).policy("mappo")
    for numbers in [(0, 1, 2), (1, 2, 0), (1,), (2, 1), (1, 8, 0)]:
        env = Numbered(numbers)
        actions = policy.on(env)(env.reset(0)[0])
        assert actions == {f"user_{number}": number % 2 for number in numbers}


def test_a_policy_plays_some_of_its_groups() -> None:
    groups = {"even": ["user_0", "user_2"], "odd": ["user_1"]}
    keys = {"episodes": 160, "actor_learning_rate": 0.01}
    env = Numbered([1])
    act = train(Numbered, keys, groups=groups).policy("mappo").on(env)
    assert act(env.reset(0)[0]) == {"user_1": 1}


class MaskedByMethod(Bits):
    def action_masks(self) -> dict[str, Any]:
        return {agent: np.eye(2, dtype=bool)[bit] for agent, bit in self.bit.items()}


class MaskedInInfos(Bits):
    def info(self, agent: str) -> dict[str, Any]:
        return {"action_mask": np.eye(2, dtype=bool)[self.bit[agent]]}


def finished(env: Bits) -> Bits:
    env.reset(0)
    while env.agents:
        env.step(env.bit)
    return env


def test_a_finished_environment_does_not_silence_the_policy() -> None:
    policy = train(Bits).policy("mappo")
    other = Bits()
    observations, _ = other.reset(1)
    assert policy.on(finished(Bits()))(observations) == policy.on(other)(observations) != {}
    with pytest.raises(ValueError, match="call `on` with the one that you step"):
        policy.on(finished(MaskedByMethod()))(observations)
    with pytest.raises(TypeError, match="call it, and pass the environment"):
        policy.on(Bits)


@pytest.mark.parametrize("factory", [MaskedByMethod, MaskedInInfos])
def test_a_bound_policy_is_scored_with_the_masks_of_the_played_environment(factory: Any) -> None:
    results = train(factory)
    assert_evaluated_alike(results, results.policy("mappo").on(factory()), env=factory)


def test_a_function_of_two_arguments_is_given_the_infos() -> None:
    def allowed(observations: Any, infos: Any) -> dict[str, int]:
        return {agent: int(infos[agent]["action_mask"].argmax()) for agent in observations}

    assert_evaluated_alike(train(MaskedInInfos), allowed, env=MaskedInInfos)


class Counted(Bits):
    possible_agents: Any = [0, 1, 2]


@pytest.mark.parametrize("env", [Counted, Counted()])
def test_the_groups_and_the_limit_of_training_are_remembered(env: Any) -> None:
    groups = {"b": [2, 0], "a": [1]}
    results = train(env, groups=groups, max_steps=3)
    assert brink.resume("out", env=env, **QUIET).rows == results.rows
    assert_evaluated_alike(results, results.policy("mappo"), env=env)
    with pytest.raises(ValueError, match="pass the same `groups`"):
        train(env, max_steps=3)


def test_workers_make_the_same_environment_from_the_keys(capfd: Any) -> None:
    def make(config: Any = {"numbers": (0, 1), "steps": 3}, **keys: Any) -> Numbered:  # noqa: B006
        env = Numbered(config["numbers"] + (3,))
        env.max_cycles = config["steps"] + keys["max_steps"]
        return env

    groups = {"odd": ["user_3", "user_1"], "even": ["user_2"]}
    options = {"scenario": {"config.numbers": [1, 2], "config.steps": 1}, "max_steps": 4}
    [here] = train(make, groups=groups, **options).rows
    [there] = train(make, groups=groups, out="workers", threads=2, **options).rows
    assert (there["weights_sha256"], there["steps"]) == (here["weights_sha256"], 5)
    assert not capfd.readouterr().err


def test_what_is_not_remembered_is_asked_for() -> None:
    results = train(Bits, groups=str)
    with pytest.raises(ValueError, match="pass it again as `groups`"):
        brink.resume("out", env=Bits, **QUIET)
    assert_evaluated_alike(results, results.policy("mappo"), env=Bits, groups=str)
    train(Bits(), max_steps=3, out="made")
    with pytest.raises(ValueError, match="pass `max_steps=3`"):
        train(Bits(), out="made")


@pytest.mark.parametrize(
    "folder, name", [("examples/uav", "uav_batch:Uavs"), ("bench", "spread_batch:SpreadBatch")]
)
@pytest.mark.parametrize("episodes", [10, 70])
def test_a_batch_environment_scores_a_policy_as_its_run_did(
    folder: str, name: str, episodes: int, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.syspath_prepend(ROOT / folder)
    module, attribute = name.split(":")
    factory = getattr(importlib.import_module(module), attribute)
    results = train(factory, evaluation={"episodes": episodes, "periodic_episodes": 0})
    policy = results.policy("mappo")
    assert_evaluated_alike(results, policy, env=factory)

    # The function that `on` returns is scored as any other, on the environment that is played.
    players = []

    @functools.wraps(factory, updated=())
    def watched(episodes: int) -> Any:
        env = factory(episodes)
        reset = env.reset
        env.reset = lambda seed: players.append(policy.on(env)) or reset(seed)
        return env

    assert_evaluated_alike(results, lambda observations: players[-1](observations), env=watched)
