"""What a factory is given for its scenario keys, and what a sweep of them reports."""

import dataclasses
import enum
import functools
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium
import numpy as np
import pytest
from numpy.typing import NDArray
from rig import Bits

import brink


def train(env: Any, **options: Any) -> brink.Results:
    options = {"seeds": [1], "out": "out", "evaluation": {"episodes": 2}} | options
    return brink.train(env=env, method="random", threads=1, progress=False, **options)


@dataclasses.dataclass(frozen=True)
class Radio:
    users: int = 2
    band: tuple[float, ...] = (1.0, 2.0)


class Point(NamedTuple):
    x: float = 1.0
    y: float = 2.0


Fading = enum.Enum("Fading", ["rayleigh", "rician"])


@pytest.mark.parametrize(
    "default, keys, expected",
    [
        ({"n": 1, "bw": 10.0}, {"it.n": 2}, {"n": 2, "bw": 10.0}),
        ({"a": {"b": (1,), "c": 2}}, {"it": {"a": {"b": [3]}}}, {"a": {"b": (3,), "c": 2}}),
        ({1: 2.0, 2: 3.0}, {"it.1": 5, "it.3": 4.0}, {1: 5.0, 2: 3.0, 3: 4.0}),
        ({"2.4GHz": 0, "5GHz": 0}, {"it.2.4GHz": 1}, {"2.4GHz": 1, "5GHz": 0}),
        (Radio(), {"it.band": [3, 4, 5]}, Radio(2, (3.0, 4.0, 5.0))),
        (Point(), {"it.y": 3}, Point(1.0, 3.0)),
        (Point(), {"it": (3, 4)}, Point(3.0, 4.0)),
        (((0, 0),), {"it": [(1, 2), (3, 4)]}, ((1, 2), (3, 4))),
        (np.ones(2, np.float32), {"it": np.array([3, 4])}, np.array([3, 4], np.float32)),
        (np.array([1, 2]), {"it": [0.5, 1]}, np.array([0.5, 1])),
        (Path("a.csv"), {"it": Path("b.csv")}, Path("b.csv")),
        (Fading.rayleigh, {"it": "rician"}, Fading.rician),
        (1.0, {"it": 2.0}, 2.0),
        (1, {"it": 2.0}, 2.0),
        (None, {"it.a.b": 1}, {"a": {"b": 1}}),
    ],
)
def test_an_argument_has_the_type_of_its_default(default: Any, keys: Any, expected: Any) -> None:
    given = set()
    before = repr(default)

    def make(it: Any = default) -> Bits:
        given.add(repr(it))
        return Bits()

    train(make, scenario=keys)
    brink.resume("out", env=make, threads=1, progress=False)
    assert given == {repr(expected)} and repr(default) == before


@dataclasses.dataclass
class Configured(Bits):
    config: dict[str, float] = dataclasses.field(default_factory=lambda: {"n": 1, "pay": 3})

    def pay(self, agent: str, actions: dict[str, Any]) -> float:
        return self.config["n"] * self.config["pay"]


class Derived(Bits):
    pay = Configured.pay

    def __init__(self, config: Any = {"n": 1, "pay": 3}) -> None:  # noqa: B006
        self.config = config


class Forwarding(Derived):
    def __init__(self, **keys: Any) -> None:
        super().__init__(**keys)


@pytest.mark.parametrize(
    "factory",
    [Configured, Forwarding, functools.partial(lambda **keys: Derived(**keys), config={"pay": 3})],
)
def test_a_default_that_the_signature_hides_is_kept_too(factory: Any) -> None:
    rows = train(factory, sweep={"scenario.config.n": [1, 2]}).rows
    assert [row["reward"] for row in rows] == [30, 60]


def test_an_annotation_gives_the_type_where_no_default_does() -> None:
    def make(weights: NDArray[np.float64], area: "tuple[int, int] | None" = None) -> Bits:
        assert (weights * 2).tolist() == [1, 2] and area == (3, 4)
        return Bits()

    train(make, scenario={"weights": np.array([0.5, 1]), "area": (3, 4)})


@pytest.mark.parametrize(
    "keys, message",
    [
        ({"it": Radio(3)}, r"`scenario.it` cannot be Radio.*functools.partial"),
        ({"it": None}, "cannot be None.*functools.partial"),
        ({"it": float("inf")}, "cannot be inf.*functools.partial"),
        ({"it": {}}, "empty dictionary.*functools.partial"),
        ({"it": {1: 5.0}}, "the key 1,.*functools.partial"),
        ({"it": {"2.4GHz": 1}}, "the key '2.4GHz'.*functools.partial"),
        ({"it.2.4GHz": 1}, "part of a dictionary's key.*functools.partial"),
        ({"radio.user": 1}, "`scenario.radio.user` is no field of Radio"),
        ({"rng.seed": 1}, "whose parts cannot be set"),
        ({"env": "rural"}, "`scenario.env` is Brink's own key.*functools.partial"),
    ],
)
def test_what_would_not_arrive_as_it_was_given_is_refused(keys: Any, message: str) -> None:
    defaults = {"it": None, "radio": Radio(), "rng": np.random.default_rng(0), "env": "urban"}
    with pytest.raises(ValueError, match=message):
        train(functools.partial(lambda **_: Bits(), **defaults), scenario=keys)


def test_arguments_may_have_the_names_of_brinks_keys() -> None:
    def make(env: str = "a", kind: str = "b", repeatable: int = 0, environment: int = 0) -> Bits:
        assert (env, kind, repeatable) == ("a", "c", 0)
        return Configured({"n": environment, "pay": 1})

    [row] = train(functools.partial(make, kind="c"), scenario={"environment": 2}).rows
    assert row["reward"] == 20
    with pytest.raises(ValueError, match="`scenario.kind` is Brink's own key.*functools.partial"):
        train(lambda kind: Bits(), out="other")


class Deadline(Bits):
    """It ends one step after `max_steps`, with a penalty."""

    max_cycles: Any = None

    def __init__(self, max_steps: float = 4) -> None:
        self.last_step = (max_steps or 6) + 1

    def step(self, actions: dict[str, Any]) -> Any:
        self.steps += 1
        is_over = self.steps >= self.last_step
        self.agents = [] if is_over else self.agents
        flags = dict.fromkeys(actions, is_over)
        return self.observe(), dict.fromkeys(actions, -50.0 * is_over), flags, {}, {}


def endless(max_steps: int = 7) -> Deadline:
    return Deadline(float("inf"))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "factory, max_steps, steps, reward",
    [
        (Deadline, None, 5, -100),
        (Deadline, 9, 10, -100),
        (functools.partial(Deadline, max_steps=0), None, 7, -100),
        (functools.partial(Deadline, max_steps=1e3), None, 1001, -100),
        (lambda **keys: Deadline(**keys), 9, 10, -100),
        (lambda **keys: Deadline(20), 9, 9, 0),
        (lambda: Deadline(20), 9, 9, 0),
        (endless, None, 7, 0),
        (functools.partial(gymnasium.make, "MountainCar-v0"), 9, 9, -9),
    ],
)
def test_an_environment_that_takes_max_steps_ends_itself(
    factory: Any, max_steps: int | None, steps: int, reward: int
) -> None:
    [row] = train(factory, max_steps=max_steps).rows
    assert (row["steps"], row["reward"]) == (steps, reward)
    assert brink.resume("out", env=factory, threads=1, progress=False).rows == [row]


class Fleet(Bits):
    def __init__(self, uavs: int = 0) -> None:
        self.possible_agents = ["ue_0", "ue_1", *(f"uav_{index}" for index in range(uavs))]

    def pay(self, agent: str, actions: dict[str, Any]) -> float:
        return 1.0


def test_a_groups_reward_is_zero_only_where_it_has_no_agents() -> None:
    results = train(Fleet, sweep={"scenario.uavs": [3, 0]})
    rewards = {row["scenario.uavs"]: (row["reward_ue"], row["reward_uav"]) for row in results.rows}
    assert rewards == {3: (10, 15), 0: (10, 0)}
    assert brink.resume("out", env=Fleet, threads=1, progress=False).rows == results.rows


def test_groups_whose_rewards_cannot_be_reported_are_refused() -> None:
    with pytest.raises(ValueError, match="only one group, and another has reward_ue, reward_uav"):
        train(Fleet, sweep={"scenario.uavs": [0, 2]})

    def make(is_split: bool = True) -> Fleet:
        env = Fleet()
        env.agent_groups = lambda agent: agent if is_split else "ue_0"
        return env

    with pytest.raises(ValueError, match="the groups' rewards cannot be reported"):
        train(make, sweep={"scenario.is_split": [True, False]})
    assert not Path("out/runs").exists()
