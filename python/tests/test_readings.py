"""Environments as their authors wrote them: each is read as they meant it, or refused by cause."""

from typing import Any

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from pettingzoo.utils import BaseParallelWrapper
from rig import Bits

import brink
from brink._adapter import Adapter
from brink._base_adapter import Traits
from brink._dialect import Dialect
from brink._layout import AgentLayout

PAIR = spaces.Box(0, 1, (2,))
TWO = spaces.Discrete(2)


def play(env: Any, method: Any = "random", **options: Any) -> Any:
    options |= {"seeds": [1], "evaluation": {"episodes": 2}, "threads": 1, "progress": False}
    return brink.train(env=env, method=method, **options).rows[0]


def begun(env: Any) -> Adapter:
    adapter = Adapter(AgentLayout(Dialect(env)), Traits(100, is_probing=True), None)
    adapter.reset(0)
    return adapter


def altered(base: type = Bits, **members: Any) -> Any:
    return type("Altered", (base,), members)()


def returning(position: int, change: Any, base: Any = Bits) -> Any:
    """Returns an environment in which one of the values of `step` is changed."""

    def step(env: Any, actions: Any) -> Any:
        returned = list(base.step(env, actions))
        returned[position] = change(returned[position])
        return tuple(returned)

    return altered(base, step=step)


def observing(space: Any, observation: Any) -> Any:
    return altered(
        observation_space=lambda *_: space,
        observe=lambda _: dict.fromkeys("ab", observation),
        pay=lambda *_: 0.0,
    )


class Single(gymnasium.Env[Any, Any]):
    """It has five steps, and observes samples of its own space."""

    def __init__(self) -> None:
        self.observation_space = spaces.Box(0, 1, (2,))
        self.action_space: Any = spaces.Box(0, 1, (1,))

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        self.steps = 0
        return self.observation_space.sample(), {}

    def step(self, action: Any) -> Any:
        self.steps += 1
        return self.observation_space.sample(), 1.0, self.steps == 5, False, {}


class Listed:
    """It has the form of the original particle environments, and pays each agent 1 a step."""

    count = 3
    observation_space: Any = [PAIR] * 3
    action_space: Any = [TWO] * 3

    def observe(self) -> Any:
        return [np.random.random(2) for _ in range(self.count)]

    def reset(self) -> Any:
        self.steps = 0
        return self.observe()

    def step(self, actions: Any) -> Any:
        assert isinstance(actions, tuple if isinstance(self.action_space, spaces.Tuple) else list)
        self.steps += 1
        return self.observe(), [1.0] * len(actions), [self.steps == 5] * self.count, {"n": []}


class Keyed:
    """It has RLlib's form, but for the names of its agents."""

    observation_space: Any = PAIR
    action_space: Any = TWO

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        self.steps = 0
        return dict.fromkeys("ab", np.zeros(2)), {}

    def step(self, actions: Any) -> Any:
        self.steps += 1
        observations = dict.fromkeys("ab", np.zeros(2))
        return observations, dict.fromkeys(actions, 1.0), {"__all__": self.steps == 5}, {}, {}


class Named(Keyed):
    possible_agents = ["a", "b"]


class Forwarding:
    def __init__(self, env: Any) -> None:
        self.env = env

    def __getattr__(self, name: str) -> Any:
        return getattr(self.env, name)

    def reset(self, *arguments: Any, **keywords: Any) -> Any:
        return self.env.reset(*arguments, **keywords)


FORMS = {
    "sampled-spaces": (Single(), 1),
    "list-of-flags": (returning(2, lambda done: [done, True, done], Single), 1),
    "array-of-flags": (returning(2, lambda done: np.full(3, done), Single), 1),
    "flags-in-lists": (returning(2, lambda done: {key: [done[key]] for key in done}, Named), 2),
    "cpu-cycles": (altered(Single, max_cycles=3), 1),
    "many-cpu-cycles": (altered(Single, max_cycles=10**9), 1),
    "cpu-cycles-by-task": (altered(Single, max_cycles=[1e9, 2e9]), 1),
    "steers-its-agents": (altered(Single, agents=["a", "b"], n_agents=2), 1),
    "agent-ids": (altered(Keyed, _agent_ids={"b", "a"}, possible_agents=None), 2),
    "get-agent-ids": (altered(Keyed, get_agent_ids=lambda _: {"a", "b"}), 2),
    "only-agents": (altered(Keyed, agents=["a", "b"], possible_agents=[]), 2),
    "only-spaces": (altered(Keyed, action_space=None, action_spaces=dict(a=TWO, b=TWO)), 2),
    "count-of-agents": (altered(Named, agents=2), 2),
    "objects-as-agents": (altered(Named, agents=[object(), {}]), 2),
    "lists": (Listed(), 3),
    "list-of-one": (altered(Listed, count=1, observation_space=[PAIR], action_space=[TWO]), 1),
    "lists-with-one-reward": (returning(1, lambda _: 1.0, Listed), 3),
    "lists-with-infos": (altered(Listed, reset=lambda env: (Listed.reset(env), [{}] * 3)), 3),
    "shared-spaces": (altered(Listed, n_agents=3, observation_space=PAIR, action_space=TWO), 3),
    "two-dictionaries": (
        altered(
            Listed,
            count=2,
            observation_space=spaces.Tuple([spaces.Dict(x=PAIR)] * 2),
            action_space=spaces.Tuple([TWO] * 2),
            observe=lambda _: ({"x": np.zeros(2)},) * 2,
        ),
        2,
    ),
    "wrapped-older-reset": (Forwarding(Listed()), 3),
}


@pytest.mark.parametrize("env, agents", FORMS.values(), ids=FORMS)
def test_all_agents_play_all_steps(env: Any, agents: int) -> None:
    row = play(env)
    assert (row["steps"], row["reward"]) == (5, 5 * agents)


@pytest.mark.parametrize(
    "env",
    [
        altered(refine=lambda _: 1 / 0),
        altered(figures=lambda _: None),
        altered(figures=lambda _: np.ones(3)),
        altered(figures=lambda _, path: 1 / 0),
        altered(state=lambda _, agent: 1 / 0),
        BaseParallelWrapper(altered(state=lambda _, agent: 1 / 0)),
        altered(state=lambda _: "running"),
        altered(state=lambda _: [np.ones(2), 1.0]),
        altered(agent_groups=np.array([0, 1])),
        altered(info=lambda *_: {"active": 0}),
        returning(4, lambda _: []),
        returning(4, lambda _: 0.5),
        returning(4, lambda _: [1.0, 2.0, 3.0]),
        returning(1, lambda rewards: rewards | {"__all__": 100}),
        altered(Single, reset=lambda env, seed: (Single.reset(env)[0], [])),
    ],
)
def test_what_only_shares_a_name_is_ignored(env: Any) -> None:
    row = play(env)
    assert row["steps"] == 5 and row["reward"] <= 10


def with_switches(mask: Any) -> Any:
    return altered(
        action_space=lambda *_: spaces.MultiBinary(2),
        info=lambda *_: {"action_mask": mask},
        pay=lambda *_: 0.0,
    )


@pytest.mark.parametrize(
    "env, message",
    [
        (altered(info=lambda *_: {"active": np.False_}), '"active" False for every agent'),
        (altered(show=lambda _, bit: 1.7e9 + 50 * bit), "number 0 of .* of a .* its offset"),
        (with_switches(np.array([1, 0], np.int8)), "two readings.* as bool"),
        (returning(2, lambda done: {"done": done}, Single), "a flag under 'done'"),
        (returning(2, lambda flags: flags | {"all": False}), "a flag under 'all'"),
        (returning(1, lambda _: [1.0, 2.0], Single), "lists with a space for each"),
        (altered(figures=lambda _: {"energy": np.ones(2)}), "for `energy`"),
        (altered(figures=lambda _: {"aoi": 1, "AoI": 2}), "differ only in case"),
        (altered(refine=lambda _, powers: np.clip(powers, 0, 1)), "Brink calls `refine"),
        (observing(TWO, 2), r"of a does not fit Discrete\(2\): 2 is no whole number"),
        (observing(TWO, 0.5), "0.5 is no whole number"),
        (observing(spaces.MultiDiscrete([2, 2]), [2, 0]), "of a does not fit MultiDiscrete"),
        (observing(spaces.Dict(x=TWO, y=TWO), {"x": 0}), "has no key 'y'"),
    ],
)
def test_what_would_be_misread_is_refused(env: Any, message: str) -> None:
    with pytest.raises((TypeError, ValueError), match=message):
        play(env)


@pytest.mark.parametrize(
    "space, observation, row",
    [
        (spaces.Box(0, 1, (1,), int), np.array([0.5]), [0.5]),
        (spaces.Dict(x=spaces.Box(0, 1, (1,), int)), {"x": [0.5]}, [0.5]),
        (PAIR, [np.array([0.5]), 1.0], [0.5, 1]),
        (spaces.Discrete(2, start=1), 2.0, [0, 1]),
        (spaces.MultiDiscrete([2, 2]), np.array([1.0, 0.0]), [0, 1, 1, 0]),
    ],
)
def test_observations_keep_their_values(space: Any, observation: Any, row: Any) -> None:
    assert begun(observing(space, observation)).observations.tolist() == [row, row]


def with_infos(infos: Any) -> Any:
    return altered(reset=lambda env, seed: (Bits.reset(env, seed)[0], infos))


@pytest.mark.parametrize(
    "env, flags",
    [
        (with_switches(np.array([1.0, 0.0])), [1, 1, 1, 0]),
        (with_switches([True, False]), [1, 1, 1, 0]),
        (with_switches(np.array([1, 2], np.int8)), [0, 1, 1, 1]),
        (altered(action_masks=lambda _, agent: [0, 1]), [0, 1]),
        (altered(action_masks=lambda _: [0, 1]), [0, 1]),
        (with_infos({"action_mask": np.array([0, 1])}), [0, 1]),
        (with_infos({"action_mask": dict.fromkeys("ab", (0, 1)), "a": 3.0}), [0, 1]),
    ],
)
def test_masks_reach_each_agent(env: Any, flags: list[int]) -> None:
    assert np.array_equal(begun(env).masks, [flags, flags])


def test_an_endless_episode_is_cut_at_max_cycles_with_a_warning() -> None:
    env = returning(2, lambda _: False, Single)
    env.max_cycles = 7
    with pytest.warns(UserWarning, match="cut short at 7 steps"):
        assert play(env)["steps"] == 7


def test_an_episode_goes_on_without_agents_if_it_says_so() -> None:
    class Gap(Named):
        agents = Named.possible_agents

        def step(self, actions: Any) -> Any:
            assert bool(actions) == (self.steps != 2)
            observations, *others = super().step(actions)
            self.agents = [] if self.steps == 2 else self.possible_agents
            return {agent: observations[agent] for agent in self.agents}, *others

    method = {"algorithm": "mappo", "episodes": 4}
    row = play(Gap(), method)
    assert (row["steps"], row["reward"]) == (5, 8)


def test_a_fixed_policy_is_not_inherited_through_other_actions() -> None:
    env = altered(Single, fixed_policies=["idle"], act=lambda *_: np.zeros(1, np.float32))
    assert play(gymnasium.wrappers.TimeLimit(env, 3), "idle")["steps"] == 3
    rescaled = gymnasium.wrappers.RescaleAction(env, np.float32(-1), np.float32(1))
    with (
        pytest.warns(UserWarning, match="`act` is not used, since RescaleAction"),
        pytest.raises(ValueError, match="idle"),
    ):
        play(rescaled, "idle", out="rescaled")


def test_masks_are_not_inherited_through_other_actions() -> None:
    class Widened(BaseParallelWrapper):
        def action_space(self, agent: str) -> Any:
            return spaces.Discrete(3)

    with pytest.warns(UserWarning, match="`action_masks` is not used, since Widened"):
        assert begun(Widened(altered(action_masks=lambda _: [0, 1]))).masks is None


@pytest.mark.parametrize("count", [1, 2, 4])
@pytest.mark.parametrize(
    "last, names", [("agent_9", ["agent_group_0", "agent_group_1"]), ("uav_0", ["agent", "uav"])]
)
def test_groups_keep_their_names_at_any_size(count: int, last: str, names: list[str]) -> None:
    env = altered(
        possible_agents=[*(f"agent_{index}" for index in range(count)), last],
        action_space=lambda _, agent: spaces.Discrete(2 + (agent == last)),
    )
    assert [group.name for group in AgentLayout(Dialect(env)).groups] == names


def test_names_are_lowered() -> None:
    row = play(altered(figures=lambda _: {"AoI": 2}), groups={"UAV": ["a"], "UE": ["b"]})
    assert row["aoi"] == 2 and row["reward_uav"] + row["reward_ue"] == row["reward"]


@pytest.mark.parametrize("space", [TWO, spaces.Box(np.float32([0, -3]), np.float32([1e9, 0.1]))])
def test_the_shortcuts_of_a_plain_step_change_nothing(space: Any) -> None:
    def episode(is_plain: bool) -> list[Any]:
        env = altered(
            action_space=lambda *_: space,
            pay=lambda _, agent, actions: float(np.sum(actions[agent])),
            info=lambda env, agent: {"active": agent == "a"} if env.steps == 3 else {},
        )
        adapter = begun(env)
        if not is_plain:
            adapter.layout._decode_rows = None
            adapter.layout.observes_boxes = adapter._is_plain = False
        rows = np.array([[1, 0.3], [0, -0.7]], np.float32)[:, : adapter.layout.action_size]
        shown = []
        while adapter.terminated is None:
            arrays = [adapter.step(rows), adapter.observations, adapter.active, adapter.state()]
            shown.append([array.tolist() for array in arrays])
        return [shown, adapter.lives, adapter.metrics()]

    assert episode(True) == episode(False)
