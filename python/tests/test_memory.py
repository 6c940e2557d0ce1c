"""Recurrent policies: learning, playing from Python, evaluating and exporting."""

from typing import Any

import numpy as np
import pytest
from rig import Bits, exported, train_bits

import brink

GRU = {"memory": "gru", "actor_hidden": [16, 16]}


class Recall(Bits):
    """Each earns 1 for naming its previous decision's bit. `b` is idle in every third step."""

    max_cycles = 6

    def reset(self, seed: int | None = None, options: Any = None) -> Any:
        self.remembered: dict[str, int] = {}
        return super().reset(seed, options)

    def info(self, agent: str) -> dict[str, Any]:
        return {"active": agent == "a" or self.steps % 3 != 1}

    def step(self, actions: dict[str, Any]) -> Any:
        self.deciding = [agent for agent in self.agents if self.info(agent)["active"]]
        return super().step(actions)

    def pay(self, agent: str, actions: dict[str, Any]) -> float:
        if agent not in self.deciding:
            return 0.0
        previous = self.remembered.get(agent)
        self.remembered[agent] = self.bit[agent]
        return float(actions[agent] == previous)


# `a` has five decisions with a previous one, and `b` three.
BEST = 8


@pytest.mark.parametrize(
    ("algorithm", "keys"),
    [("mappo", {"episodes": 2400}), ("iql", {"actor": "per-agent", "dueling": True})],
)
def test_a_recurrent_policy_plays_the_same_everywhere(algorithm: str, keys: Any) -> None:
    results = train_bits(Recall(), algorithm, GRU | keys)
    assert results.rows[0]["reward"] == BEST
    policy = results.policy(algorithm)
    assert brink.evaluate(results, policy, name="again", env=Recall()).rows[1]["reward"] == BEST

    session = exported(results)
    env = Recall()
    act = policy.on(env)
    for seed in range(5):
        act.reset()
        states = np.zeros((2, 16), np.float32)
        observations, infos = env.reset(seed)
        total = 0
        while env.agents:
            actions = act(observations, infos)
            for row, agent in enumerate(env.agents):
                if infos[agent]["active"]:
                    feeds = {
                        "observation": np.float32([observations[agent]]),
                        "agent": np.array([row]),
                        "state": states[row : row + 1],
                    }
                    choices, states[row : row + 1] = session.run(None, feeds)
                    assert choices[0] == actions[agent]
            observations, rewards, *_, infos = env.step(actions)
            total += sum(rewards.values())
        assert total == BEST


@pytest.fixture
def in_cell() -> Any:
    method = GRU | {"algorithm": "mappo", "episodes": 4, "actor_head_gain": 3}
    evaluation = {"episodes": 4, "periodic_episodes": 0}
    return brink.train(
        scenario={"devices": 5}, method=method, seeds=[1], evaluation=evaluation, progress=False
    )


def test_a_scenario_is_played_as_it_was_evaluated(in_cell: Any) -> None:
    policy = in_cell.policy("mappo")
    cost = in_cell.rows[0]["cost"]
    assert brink.evaluate(in_cell, policy, name="again").rows[1]["cost"] == cost

    env = brink.BatchEnv(**policy.scenario, episodes=4)
    bound = policy.on(env)
    players = [
        (bound.reset, bound),
        (policy.reset, lambda step: policy.act(step.observations, active=step.active)),
    ]
    for reset, act in players:
        reset()
        step = env.reset(seed=1)
        while not env.done:
            step = env.step(act(step))
        assert np.mean(env.figures()["cost"]) == pytest.approx(cost, rel=1e-12)


def test_a_loop_that_ignores_memory_is_refused(in_cell: Any) -> None:
    policy = in_cell.policy("mappo")
    env = brink.BatchEnv(**policy.scenario, episodes=2)
    step = env.reset()
    with pytest.raises(ValueError, match="pass the environment's flags as `active=`"):
        policy.act(step.observations)
    with pytest.raises(ValueError, match=r"call `reset\(\)`"):
        policy.act(step.observations, active=True)
    with pytest.raises(ValueError, match="pass the whole `Step`"):
        policy.on(env)(step.observations)
    policy.reset()
    policy.act(step.observations, active=True)
    with pytest.raises(ValueError, match=r"remembers agents of the shape \[2, 5\]"):
        policy.act(step.observations[0], active=True)
