"""Units, unlike agents, opponents and masks, all with the default settings."""

from typing import Any

import numpy as np
import pytest
from gymnasium import spaces
from rig import Bits, accuracy, exported, result_rows, train_bits

import brink

BRIEF = {"episodes": 32}


@pytest.mark.parametrize("algorithm", ["mappo", "iql", "maddpg"])
@pytest.mark.parametrize("unit", [1e9, 1e-9, 1e-27])
def test_observations_states_and_rewards_in_physical_units(algorithm: str, unit: float) -> None:
    class Physical(Bits):
        def show(self, bit: int) -> float:
            return (2 + bit) * unit

        def pay(self, agent: str, actions: Any) -> float:
            return (super().pay(agent, actions) - 30) / unit

    results = train_bits(Physical(), algorithm, {"episodes": 320})
    assert accuracy(results, Physical(), algorithm) > 0.9
    observations = np.array([[2 * unit], [3 * unit]], np.float32)
    assert exported(results).run(None, {"observation": observations})[0].tolist() == [0, 1]


@pytest.mark.parametrize("algorithm", ["mappo", "ippo", "iql", "maddpg", "matd3", "masac"])
def test_opponents_do_not_collude(algorithm: str) -> None:
    class Duel(Bits):
        def pay(self, agent: str, actions: Any) -> float:
            lead = super().pay("a", actions) - super().pay("b", actions)
            return lead if agent == "a" else -lead

    assert accuracy(train_bits(Duel(), algorithm, {"episodes": 320}), Duel(), algorithm) > 0.9


def test_averaging_the_rewards_is_a_choice() -> None:
    class Gift(Bits):
        """Choice 1 costs an agent 1, and gives the other 3."""

        def pay(self, agent: str, actions: Any) -> float:
            return 3.0 * actions["b" if agent == "a" else "a"] - actions[agent]

    assert train_bits(Gift()).rows[0]["reward"] == 0
    assert train_bits(Gift(), keys={"reward": "team"}, out="team").rows[0]["reward"] == 20


class Opposite(Bits):
    """Both see the same sort of bit, and `b` must name its opposite."""

    def pay(self, agent: str, actions: Any) -> float:
        return float(actions[agent] == self.bit[agent] ^ (agent == "b"))


@pytest.mark.parametrize("algorithm", ["mappo", "iql", "vdn", "qmix"])
def test_a_shared_actor_tells_its_agents_apart(algorithm: str) -> None:
    results = train_bits(Opposite(), algorithm)
    assert results.rows[0]["reward"] == 10
    session = exported(results)
    observations = np.ones((3, 1), np.float32)
    assert session.run(None, {"observation": observations})[0].tolist() == [1, 0, 1]
    feeds = {"observation": observations, "agent": np.array([1, 1, 0])}
    assert session.run(None, feeds)[0].tolist() == [0, 0, 1]
    assert train_bits(Opposite(), algorithm, {"agent_id": False}, out="blind").rows[0]["reward"] < 7


class Fleet(Bits):
    """The groups are interleaved, and each user has its own range of choices."""

    possible_agents = ["user_0", "UAV-0", "user_1"]

    def action_space(self, agent: str) -> Any:
        start = 5 if agent == "user_0" else -2
        return spaces.Box(10, 30, (1,)) if agent == "UAV-0" else spaces.Discrete(3, start=start)

    def pay(self, agent: str, actions: Any) -> float:
        assert self.action_space(agent).contains(actions[agent])
        if agent == "UAV-0":
            return -abs(float(actions[agent][0]) - 15 - 10 * self.bit[agent])
        return float(actions[agent] - self.action_space(agent).start == self.bit[agent])


@pytest.mark.parametrize("algorithm", ["mappo", "happo", "matd3", "masac"])
def test_unlike_agents_learn_and_export_their_own_actions(algorithm: str) -> None:
    results = train_bits(Fleet(), algorithm)
    [row] = results.rows
    assert row["reward_user"] == 10 and row["reward_uav"] > -7
    assert row["reward"] == pytest.approx(row["reward_user"] + row["reward_uav"])
    policy = results.policy(algorithm)
    assert policy.groups == {"user": ["user_0", "user_1"], "uav": ["UAV-0"]}

    env = Fleet()
    env.reset(0)
    actions = policy.on(env)(dict.fromkeys(env.agents, np.ones(1)))
    feeds = {"observation": np.ones((2, 1), np.float32), "agent": np.array([0, 1])}
    assert exported(results, "--group=user").run(None, feeds)[0].tolist() == [6, -1]
    assert [actions["user_0"], actions["user_1"]] == [6, -1]
    speeds = exported(results, "--group=uav").run(None, {"observation": feeds["observation"]})[0]
    assert speeds[0] == pytest.approx(actions["UAV-0"][0], rel=1e-5)
    assert policy.act(feeds["observation"], group="user").tolist() == [[1], [1]]
    with pytest.raises(ValueError, match="`group` must be one of"):
        policy.act(feeds["observation"])
    again = brink.evaluate(results, policy, name="again", env=env).rows[1]
    assert again["reward_uav"] == row["reward_uav"]


def test_groups_follow_from_spaces_or_from_the_user() -> None:
    class Unequal(Bits):
        def action_space(self, agent: str) -> Any:
            return spaces.Discrete(2 if agent == "a" else 3)

    class Declared(Bits):
        agent_groups = {"red": ["b"], "blue": ["a"]}

    assert accuracy(train_bits(Unequal()), Unequal()) > 0.9
    for env, groups, names in [
        (Unequal(), None, ["a", "b"]),
        (Declared(), None, ["red", "blue"]),
        (Bits(), lambda agent: f"team_{agent}", ["team_a", "team_b"]),
    ]:
        policy = train_bits(env, keys=BRIEF, groups=groups, out=names[0]).policy("mappo")
        assert list(policy.groups) == names and len(policy.on(env)(env.reset(0)[0])) == 2
    for groups, message in [
        ({"all": ["a", "b"]}, "may differ only in their bounds"),
        ({"one": ["a"]}, "'b' must be in one group, and is in 0"),
        ({"one": ["a"], "two": ["b", "c"]}, "'c' is in a group, but"),
        ({"=1": ["a"], "two": ["b"]}, "cannot be named '=1'"),
    ]:
        with pytest.raises(ValueError, match=message):
            train_bits(Unequal(), groups=groups, out="refused")


def test_many_agents_get_a_state_that_does_not_grow_with_them() -> None:
    class Crowd(Bits):
        possible_agents = [f"user_{index}" for index in range(300)]

    results = train_bits(
        Crowd(), keys={"episodes": 96}, evaluation={"episodes": 2, "periodic_episodes": 0}
    )
    assert results.policy("mappo").scenario["state"] == 3
    assert results.rows[0]["reward"] == 300 * 5


class Forbidding(Bits):
    """The choice that pays most is forbidden while the bit is 1."""

    def __init__(self, place: str) -> None:
        self.place = place
        if place == "method":
            self.action_masks = lambda: {agent: self.mask(agent) for agent in self.agents}

    def mask(self, agent: str) -> Any:
        return np.array([1, 1, 1 - self.bit[agent]], np.int8)

    def observation_space(self, agent: str) -> Any:
        own = super().observation_space(agent)
        parts = {"observation": own, "action_mask": spaces.MultiBinary(3)}
        return spaces.Dict(parts) if self.place == "observation" else own

    def action_space(self, agent: str) -> Any:
        return spaces.Discrete(3)

    def observe(self) -> Any:
        plain = super().observe()
        if "observation" not in self.place:
            return plain
        return {a: {"observation": plain[a], "action_mask": self.mask(a)} for a in plain}

    def info(self, agent: str) -> Any:
        return {"action_mask": self.mask(agent)} if self.place == "infos" else {}

    def pay(self, agent: str, actions: Any) -> float:
        assert self.mask(agent)[actions[agent]], "a masked action was taken"
        return float(actions[agent])


@pytest.mark.parametrize("place", ["infos", "observation", "undeclared-observation", "method"])
@pytest.mark.parametrize("algorithm", ["mappo", "iql", "maddpg"])
def test_masks_are_obeyed_wherever_they_are(place: str, algorithm: str) -> None:
    env = Forbidding(place)
    results = train_bits(env, algorithm, {"episodes": 96})
    assert results.rows[0]["reward"] > 14
    assert train_bits(env, "random", out="random").rows[0]["reward"] < 9
    policy = results.policy(algorithm)
    assert brink.evaluate(results, policy, name="again", env=env).rows[1]["reward"] > 14
    act = policy.on(env)
    for seed in range(10):
        env.step(act(*env.reset(seed)))
    if place == "infos":
        with pytest.raises(ValueError, match="pass the infos too"):
            act(env.reset(0)[0])
        feeds = {"observation": -np.ones((2, 1), np.float32)}
        feeds["action_mask"] = np.array([[1, 1, 1], [1, 0, 0]], np.float32)
        assert exported(results).run(None, feeds)[0].tolist() == [2, 0]


THREE = spaces.Discrete(3)
UNIT_BOX = spaces.Box(0, 1, (1,))


@pytest.mark.parametrize(
    "space, mask, flattened",
    [
        (spaces.MultiDiscrete([2, 3]), ([0, 1], [1, 0, 0]), [0, 1, 1, 0, 0]),
        (spaces.MultiDiscrete([2, 3]), np.array([0, 1, 1, 0, 0], bool), [0, 1, 1, 0, 0]),
        (spaces.Tuple([UNIT_BOX, THREE]), (None, np.array([0, 0, 1])), [0, 0, 1]),
        (spaces.Tuple([THREE, UNIT_BOX]), [0, 1, 0], [0, 1, 0]),
        (spaces.Dict(pick=THREE, share=UNIT_BOX), {"pick": [0, 1, 0]}, [0, 1, 0]),
        (spaces.MultiBinary(2), np.zeros(2, np.float32), [0, 0]),
        (spaces.MultiBinary(2), [False, False], [0, 0]),
    ],
)
def test_parts_of_a_composite_action_are_masked(space: Any, mask: Any, flattened: Any) -> None:
    class Composite(Bits):
        def action_space(self, agent: str) -> Any:
            return space

        def info(self, agent: str) -> Any:
            return {"action_mask": mask}

        def pay(self, agent: str, actions: Any) -> float:
            action = actions[agent]
            parts = action.values() if isinstance(action, dict) else action
            choices = [part for part in parts if np.ndim(part) == 0]
            if isinstance(space, spaces.MultiBinary):
                return float(choices == flattened)
            counts = getattr(space, "nvec", [3])
            one_hots = [
                np.eye(count)[choice] for count, choice in zip(counts, choices, strict=True)
            ]
            return float(np.concatenate(one_hots).tolist() == flattened)

    rewards = []
    train_bits(
        Composite(), keys=BRIEF, callback=lambda logged: rewards.append(logged.values["reward"])
    )
    assert rewards == [10, 10, 10]


@pytest.mark.parametrize(
    "mask, message",
    [([1, 1, 1], "3 flags for 2 choices"), ([0, -np.inf], "only True and False")],
)
def test_a_mask_that_does_not_fit_is_named(mask: Any, message: str) -> None:
    class Misfit(Bits):
        def info(self, agent: str) -> Any:
            return {"action_mask": mask}

    with pytest.raises(ValueError, match=f"the action mask of a does not fit .*{message}"):
        train_bits(Misfit())


def test_resuming_with_statistics_groups_and_masks_changes_no_bit() -> None:
    def interrupt(logged: brink.Metrics) -> None:
        if logged.updates == 3:
            raise KeyboardInterrupt

    for algorithm in ["mappo", "matd3"]:
        keys = {"episodes": 40, "episodes_per_update": 4, "policy_lag": 1}
        train_bits(Fleet(), algorithm, keys, out=f"{algorithm}-whole", threads=1)
        with pytest.raises(KeyboardInterrupt):
            train_bits(Fleet(), algorithm, keys, out=algorithm, callback=interrupt)
        log: list[brink.Metrics] = []
        brink.resume(algorithm, env=Fleet(), callback=log.append)
        assert log[0].updates == 4 and result_rows(algorithm) == result_rows(f"{algorithm}-whole")
