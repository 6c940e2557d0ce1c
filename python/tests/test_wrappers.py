"""A built-in scenario keeps its episodes, baselines and recipe inside the user's wrapper."""

from typing import Any

import pytest
from pettingzoo.utils import BaseParallelWrapper

import brink

EVALUATION = {"episodes": 6, "periodic_episodes": 0}
PLUS = {"algorithm": "mr-mappo-plus", "episodes": 48}
CELL = {"devices": 5, "slots": 8}


def train(method: Any, out: str = "out", **options: Any) -> brink.Results:
    return brink.train(method=method, seeds=[3], evaluation=EVALUATION, out=out, **options)


@pytest.mark.parametrize(
    "kind, keys, metric",
    [
        ("noma", CELL, "cost"),
        ("noma", CELL | {"servers": 2, "outage_share": 0.3}, "cost"),
        ("ucmec", {"users": 3, "slots": 6}, "delay_ms"),
    ],
)
def test_an_empty_wrapper_gives_the_scenarios_own_bits(kind: str, keys: Any, metric: str) -> None:
    methods = [PLUS, "edge-all"]
    built_in = train(methods, "built-in", scenario={"kind": kind, **keys}).rows
    inner = brink.ParallelEnv(kind, **keys)
    before = inner.scenario
    wrapped = train(methods, env=BaseParallelWrapper(inner)).rows
    for column in ["weights_sha256", metric]:
        assert [row[column] for row in wrapped] == [row[column] for row in built_in]
    assert inner.scenario == before


class Doubled(BaseParallelWrapper):
    def step(self, actions: Any) -> Any:
        observations, rewards, *rest = super().step(actions)
        return observations, {agent: 2 * rewards[agent] for agent in actions}, *rest


class DoubledCell(brink.ParallelEnv):
    def step(self, actions: Any) -> Any:
        observations, rewards, *rest = super().step(actions)
        return observations, {agent: 2 * reward for agent, reward in rewards.items()}, *rest


class OwnMaster(Doubled):
    def refine(self, actions: Any) -> Any:
        return self.env.refine(actions)


@pytest.mark.parametrize(
    "env, is_taught",
    [
        (Doubled(brink.ParallelEnv(**CELL)), False),
        (DoubledCell(**CELL), False),
        (OwnMaster(brink.ParallelEnv(**CELL)), True),
    ],
)
def test_the_master_never_teaches_a_replaced_reward(env: Any, is_taught: bool) -> None:
    log: list[brink.Metrics] = []
    methods = [PLUS | {"episodes": 160}, {"algorithm": "mr-mappo", "episodes": 16}]
    results = train(methods, env=env, callback=log.append)
    asked = {logged.method for logged in log if logged.values.get("master_asked")}
    assert len(asked) == 2 * is_taught

    policy = results.policy("mr-mappo-plus")
    assert policy.scenario["wrapped.observation"] == "full"
    policy.check_fit(env)
    again = brink.evaluate(results, policy, name="again", env=env).rows
    assert again[2]["cost"] == again[0]["cost"]
    for method in ["mr-mappo-plus", "mr-mappo"]:
        act = results.policy(method).on(env)
        env.step(act(env.reset()[0]))


def test_a_master_that_is_asked_for_all_the_same_is_refused() -> None:
    method = {"algorithm": "mr-mappo", "episodes": 16, "guidance_probability": 1}
    with pytest.raises(ValueError, match="would teach the old one"):
        train(method, env=Doubled(brink.ParallelEnv(**CELL)))


class ReadsActions(BaseParallelWrapper):
    def step(self, actions: Any) -> Any:
        assert all(len(action) == len(self.sample) for action in actions.values())
        return super().step(actions)

    def reset(self, seed: int | None = None, options: Any = None) -> Any:
        self.sample = brink.ParallelEnv(**CELL).action_space("agent_0").sample()
        return super().reset(seed, options)


class ReadsObservations(BaseParallelWrapper):
    def reset(self, seed: int | None = None, options: Any = None) -> Any:
        observations, infos = super().reset(seed, options)
        assert observations["agent_0"] in brink.ParallelEnv(**CELL).observation_space("agent_0")
        return observations, infos


@pytest.mark.parametrize("wrapper", [ReadsActions, ReadsObservations])
def test_a_wrapper_that_looks_keeps_the_form_that_it_was_written_for(
    wrapper: Any, capfd: Any
) -> None:
    results = train(PLUS, env=wrapper(brink.ParallelEnv(**CELL)))
    assert "wrapped.observation" not in results.policy("mr-mappo-plus").scenario
    assert "reads or changes observations or actions" in capfd.readouterr().err


def test_a_factory_of_wrappers_is_swept() -> None:
    def make(devices: int = 4) -> Any:
        return Doubled(brink.ParallelEnv(devices=devices, slots=8))

    sweep = {"scenario.devices": [3, 6]}
    wrapped = train([PLUS, "master"], env=make, sweep=sweep)
    built_in = train("master", "built-in", scenario={"slots": 8}, sweep=sweep)
    assert [row["cost"] for row in wrapped.rows[2:]] == [row["cost"] for row in built_in.rows]
    assert "wrapped" not in str(wrapped).split("Means over seeds")[0]
