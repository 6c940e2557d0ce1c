"""Gymnasium's environments, older signatures, and the ways in which episodes and agents end."""

from typing import Any

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from pettingzoo.utils import BaseParallelWrapper
from rig import Bits, train_bits

import brink

BRIEF = {"episodes": 16}
FEW = {"episodes": 2, "periodic_episodes": 0}


def test_cartpole() -> None:
    env = gymnasium.make("CartPole-v1")
    results = train_bits(env, evaluation={"episodes": 10, "periodic_episodes": 0})
    assert results.rows[0]["reward"] > 200
    assert results.policy("mappo").on(env)(env.reset(seed=0)[0]) in (0, 1)
    lean = brink.evaluate(results, lambda seen: int(seen[2] + seen[3] > 0), name="lean", env=env)
    assert lean.rows[1]["reward"] > 200


def test_taxis_mask_is_obeyed() -> None:
    """An illegal pick-up or drop-off costs 10, and any other step 1."""
    [taxi] = [name for name in gymnasium.registry if name.startswith("Taxi-")]
    [row] = train_bits(gymnasium.make(taxi), "random", evaluation=FEW).rows
    assert row["reward"] >= -row["steps"]


@pytest.mark.parametrize(
    "name, steps", [("rware:rware-tiny-2ag-v2", 500), ("lbforaging:Foraging-8x8-2p-2f-v3", 50)]
)
def test_a_tuple_of_agents(name: str, steps: int) -> None:
    env = gymnasium.make(name, disable_env_checker=True)
    results = train_bits(env, keys={"episodes": 2}, evaluation=FEW)
    policy = results.policy("mappo")
    assert policy.groups == {"agent": ["agent_0", "agent_1"]} and results.rows[0]["steps"] == steps
    assert env.action_space.contains(policy.on(env)(env.reset(seed=0)[0]))


class AsGymnasium(gymnasium.Env[Any, Any]):
    """`Bits` with a tuple or a dictionary of spaces, and one reward or one for each part."""

    def __init__(self, is_named: bool, rewards: str) -> None:
        self.bits = Bits()
        self.is_named = is_named
        self.rewards = rewards
        composite = spaces.Dict if is_named else spaces.Tuple
        self.observation_space = composite(
            self.pack(dict.fromkeys("ab", self.bits.observation_space("")))
        )
        self.action_space = composite(self.pack(dict.fromkeys("ab", spaces.Discrete(2))))

    def pack(self, by_agent: dict[str, Any]) -> Any:
        return by_agent if self.is_named else tuple(by_agent.values())

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        return self.pack(self.bits.reset(seed)[0]), {}

    def step(self, action: Any) -> Any:
        actions = action if self.is_named else dict(zip("ab", action, strict=True))
        observations, rewards, _, truncations, _ = self.bits.step(actions)
        reward = sum(rewards.values()) if self.rewards == "one" else self.pack(rewards)
        return self.pack(observations), reward, False, truncations["a"], {}


@pytest.mark.parametrize("is_named", [False, True])
@pytest.mark.parametrize("rewards, agents", [("one", 1), ("each", 2)])
def test_the_rewards_say_how_many_agents_there_are(
    is_named: bool, rewards: str, agents: int
) -> None:
    env = AsGymnasium(is_named, rewards)
    results = train_bits(env, max_steps=5)
    policy = results.policy("mappo")
    assert results.rows[0]["reward"] == 10 and policy.scenario["agents"] == agents
    assert env.action_space.contains(policy.on(env)(env.reset(seed=0)[0]))


class Older(Bits):
    """It has spaces in dictionaries, a `seed` method, no infos at a reset and one `done`."""

    observation_space = action_space = None
    observation_spaces = dict.fromkeys("ab", spaces.Box(-1, 1, (1,)))
    action_spaces = dict.fromkeys("ab", spaces.Discrete(2))

    def seed(self, seed: int) -> None:
        self.next_seed = seed

    def reset(self) -> Any:
        return super().reset(self.next_seed)[0]

    def step(self, actions: Any) -> Any:
        observations, rewards, _, truncations, infos = super().step(actions)
        return observations, rewards, truncations, infos


def test_older_signatures() -> None:
    assert train_bits(Older()).rows[0]["reward"] == 10


def test_a_state_that_is_no_method() -> None:
    inner = Bits()
    inner.state = {"a": None, "b": None}
    assert train_bits(BaseParallelWrapper(inner)).rows[0]["reward"] > 9


@pytest.mark.parametrize("flag", [2, 3])
def test_the_all_flag_ends_an_episode(flag: int) -> None:
    class AllFlag(Bits):
        max_cycles = 10**6

        def step(self, actions: Any) -> Any:
            returned = list(super().step(actions))
            returned[2:4] = [{"__all__": False}, {"__all__": False}]
            returned[flag] = {"__all__": self.steps >= 5}
            return tuple(returned)

    assert train_bits(AllFlag(), keys=BRIEF, max_steps=50).rows[0]["steps"] == 5


class Intermittent(Bits):
    """`b` is away in steps 1 and 2. It is paid for its first choice only after it is back."""

    def __init__(self, absence: str) -> None:
        self.absence = absence

    def step(self, actions: Any) -> Any:
        assert list(actions) == (["a"] if self.steps in (1, 2) else ["a", "b"])
        if self.steps == 0:
            self.owed = float(actions["b"] == self.bit["b"])
        self.steps += 1
        is_away = self.steps in (1, 2)
        rewards = {"a": 0.0, "b": self.owed} if self.steps == 4 else {"a": 0.0}
        observations = self.observe()
        if is_away:
            del observations["b"]
        self.agents = ["a"] if is_away and self.absence != "unobserved" else ["a", "b"]
        terminations = {
            "b": self.steps == 1 and self.absence == "terminated",
            "__all__": self.steps == 5,
        }
        return observations, rewards, terminations, {}, {}


@pytest.mark.parametrize("absence", ["unobserved", "unlisted", "terminated"])
def test_an_agent_that_comes_back_learns_across_its_absence(absence: str) -> None:
    assert train_bits(Intermittent(absence)).rows[0]["reward"] == 1


def test_an_agent_learns_from_a_reward_after_its_end() -> None:
    class Posthumous(Bits):
        def step(self, actions: Any) -> Any:
            if self.steps == 0:
                self.owed = float(actions["b"] == self.bit["b"])
            self.steps += 1
            self.agents = ["a"] * (self.steps < 3)
            rewards = {"a": 0.0, "b": self.owed * (self.steps == 3)}
            return self.observe(), rewards, {"b": True}, {}, {}

    assert train_bits(Posthumous()).rows[0]["reward"] == 1


def altered(**members: Any) -> Any:
    return type("Altered", (Bits,), members)()


@pytest.mark.parametrize(
    "env, message",
    [
        (altered(step=lambda *_: ({}, {})), r"step\(\) must return the observations"),
        (altered(reset=lambda *_, **__: None), r"reset\(\) must return the observations"),
        (altered(action_space=lambda *_: 3), "must be Gymnasium's, not 3"),
        (
            altered(observation_space=lambda *_: spaces.Sequence(spaces.Discrete(2))),
            "no fixed size",
        ),
        (altered(pay=lambda *_: np.zeros(2)), "not one number"),
        (gymnasium.make_vec("CartPole-v1", 2), "not a vector"),
    ],
)
def test_what_is_not_understood_is_named(env: Any, message: str) -> None:
    with pytest.raises((TypeError, ValueError), match=message):
        train_bits(env)
