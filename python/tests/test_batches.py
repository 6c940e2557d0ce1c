"""Environments that play many episodes at once."""

import copy
from typing import Any

import numpy as np
import pytest
from gymnasium import spaces
from rig import SHORT_EVALUATION, result_rows, train_bits

import brink

SIGNAL = spaces.Box(-np.inf, np.inf, (1,))


class Signs(brink.BatchEnvironment):
    """Two agents, five steps. Each sees a bit and earns 1 for naming it: best 10, chance 5."""

    fixed_policies = ["right", "zero"]

    def __init__(self, episodes: int) -> None:
        self.episodes = episodes
        self.slots = 5
        self.groups = {"user": brink.Group(2, SIGNAL, spaces.Discrete(2))}

    def reset(self, seed: int) -> brink.Step:
        self.rng = np.random.default_rng(seed)
        self.steps = 0
        return brink.Step(self.observe())

    def observe(self) -> Any:
        self.bits = self.rng.integers(2, size=(self.episodes, 2, 1))
        return 1e6 + 1e3 * self.bits

    def step(self, actions: Any) -> brink.Step:
        rewards = (actions == self.bits)[..., 0]
        self.steps += 1
        return brink.Step(self.observe(), rewards=rewards)

    def act(self, name: str) -> Any:
        return self.bits * (name == "right")


class TwoKinds(brink.BatchEnvironment):
    """A pilot must fly to its cue, in metres. Three users earn their choice, but 2 is masked."""

    def __init__(self, episodes: int) -> None:
        self.episodes = episodes
        self.slots = 4
        self.groups = {
            "pilot": brink.Group(1, SIGNAL, spaces.Box(100, 300, (1,))),
            "user": brink.Group(3, spaces.Box(0, 1, (2,)), spaces.Discrete(3)),
        }

    def reset(self, seed: int) -> brink.Step:
        self.rng = np.random.default_rng(seed)
        return brink.Step(self.observe())

    def observe(self) -> Any:
        self.cues = self.rng.choice([140.0, 260.0], (self.episodes, 1, 1))
        return {"pilot": self.cues, "user": self.rng.random((self.episodes, 3, 2))}

    def action_masks(self) -> Any:
        return {"user": np.broadcast_to([True, True, False], (self.episodes, 3, 3))}

    def step(self, actions: Any) -> brink.Step:
        assert (actions["user"] < 2).all()
        assert ((actions["pilot"] >= 100) & (actions["pilot"] <= 300)).all()
        misses = np.abs(actions["pilot"] - self.cues)[..., 0] / 100
        rewards = {"pilot": -misses, "user": actions["user"][..., 0]}
        return brink.Step(self.observe(), rewards=rewards)


class EndsEarly(Signs):
    """The episode at position n of its batch lasts 1 + n % 4 steps, and then gives rubbish."""

    def step(self, actions: Any) -> brink.Step:
        step = super().step(actions)
        lengths = 1 + np.arange(self.episodes) % 4
        is_stale = (self.steps > lengths)[:, None]
        observations = np.where(is_stale[..., None], np.nan, step.observations)
        rewards = np.where(is_stale, np.nan, step.rewards)
        return brink.Step(observations, rewards=rewards, terminated=self.steps == lengths)

    def figures(self) -> Any:
        return {"clock": np.full(self.episodes, self.steps)}


class Taught(Signs):
    """It pays nothing, so only its master can teach the answer."""

    def step(self, actions: Any) -> brink.Step:
        self.hits = (actions == self.bits).mean(axis=(1, 2))
        return super().step(actions)._replace(rewards=np.zeros((self.episodes, 2)))

    def figures(self) -> Any:
        return {"hits": self.hits}

    def refine(self, actions: Any) -> Any:
        return self.bits


@pytest.mark.parametrize("algorithm", ["mappo", "ippo", "iql", "maddpg"])
def test_every_kind_of_algorithm_learns_on_a_batch(algorithm: str) -> None:
    assert train_bits(Signs, algorithm, threads=1).rows[0]["reward"] > 9.5


def test_its_heuristics_are_methods() -> None:
    results = brink.train(
        env=Signs, method=["right", "zero", "random"], seeds=[1], out="out", threads=1
    )
    rewards = {row["method"]: row["reward"] for row in results.rows}
    assert rewards["right"] == 10
    assert rewards["zero"] == pytest.approx(5, abs=0.6)
    assert rewards["random"] == pytest.approx(5, abs=0.6)


def test_groups_learn_in_their_own_units_and_obey_masks() -> None:
    row = train_bits(TwoKinds, keys={"episodes": 1600}, threads=1).rows[0]
    assert row["reward_user"] == 12
    assert row["reward_pilot"] > -0.6, "flying to the middle earns -2.4"


def test_what_an_ended_episode_gives_is_ignored() -> None:
    evaluation = {"episodes": 48, "periodic_episodes": 0}
    row = train_bits(EndsEarly, evaluation=evaluation, threads=1).rows[0]
    assert (row["steps"], row["clock"]) == (2.5, 2.5)
    assert row["reward"] > 4.7


def test_a_heuristic_may_give_anything_for_an_ended_episode() -> None:
    class Careless(EndsEarly):
        def act(self, name: str) -> Any:
            has_ended = self.steps > np.arange(self.episodes) % 4
            return np.where(has_ended[:, None, None], np.nan, self.bits)

    options = {"evaluation": {"episodes": 48}, "seeds": [1], "threads": 1}
    assert brink.train(env=Careless, method="right", out="out", **options).rows[0]["reward"] == 5


def test_an_integer_box_arrives_within_its_bounds() -> None:
    class Levels(Signs):
        def __init__(self, episodes: int) -> None:
            super().__init__(episodes)
            self.groups = {"user": brink.Group(2, SIGNAL, spaces.Box(10, 11, (1,), np.int64))}

        def step(self, actions: Any) -> brink.Step:
            return super().step(actions - 10)

    assert train_bits(Levels, threads=1).rows[0]["reward"] == 10


def test_its_master_teaches() -> None:
    assert train_bits(Taught, "mr-mappo", threads=1).rows[0]["hits"] > 0.95


def test_threads_and_a_resume_change_no_bit() -> None:
    def train(out: str, episodes: int, threads: int) -> Any:
        keys = {"episodes": episodes, "episodes_per_update": 300}
        return result_rows(train_bits(TwoKinds, keys=keys, out=out, threads=threads).folder)

    train("grown", 300, threads=2)
    assert train("grown", 900, threads=3) == train("whole", 900, threads=1)


def broken(**members: Any) -> Any:
    return type("Broken", (Signs,), members)


def stepping(change: Any) -> Any:
    return broken(step=lambda self, actions: change(Signs.step(self, actions)))


FAULTS = {
    r"observations of user have the shape \(2, 7, 1\)": stepping(
        lambda step: step._replace(observations=step.observations.swapaxes(0, 1))
    ),
    r"rewards of user have the shape \(7,\)": stepping(
        lambda step: step._replace(rewards=step.rewards.sum(axis=1))
    ),
    "a reward is inf after 1 steps": stepping(
        lambda step: step._replace(rewards=step.rewards + np.inf)
    ),
    "an observation is nan": stepping(
        lambda step: step._replace(observations=step.observations * np.nan)
    ),
    r"`terminated` has the shape \(7, 2\)": stepping(
        lambda step: step._replace(terminated=step.rewards > 1)
    ),
    "must return a brink.Step, not tuple": stepping(tuple),
    "seed": broken(reset=lambda self, seed: Signs.reset(self, None)),
    "same episodes from any seed": broken(
        reset=lambda self, seed: Signs.reset(self, 0)._replace(observations=0 * self.bits)
    ),
    "second field of a Step": stepping(lambda step: brink.Step(step[0], 1.0 * step.rewards)),
    r"act\('right'\) gave user 0 \[2\]": broken(act=lambda self, name: 0 * self.bits + 2),
    r"figures\(\) gave `cost` the shape \(\)": broken(figures=lambda self: {"cost": 1.0}),
}


@pytest.mark.parametrize("message", FAULTS)
def test_the_checker_names_a_fault(message: str) -> None:
    brink.check(Signs)
    with pytest.raises((ValueError, TypeError), match=message):
        brink.check(FAULTS[message])


class Unchanged(brink.BatchEnv):
    pass


class EnergyOnly(brink.BatchEnv):
    def step(self, actions: Any) -> brink.Step:
        energy_j = self.outcomes(actions).energy_j
        return super().step(actions)._replace(rewards=-energy_j)


def train_cell(out: str, method: Any, scenario: Any, **options: Any) -> Any:
    options |= {"evaluation": SHORT_EVALUATION, "seeds": [1], "threads": 1, "progress": False}
    return brink.train(method=method, scenario=scenario, out=out, **options).rows


def test_a_subclass_keeps_the_scenarios_baselines_sweeps_and_recipe() -> None:
    methods = [{"algorithm": "mr-mappo-plus", "episodes": 192}, "master", "edge-all"]
    sweep = {"scenario.devices": [20, 30]}
    built_in = train_cell("built-in", methods, {"kind": "noma"}, sweep=sweep)
    subclassed = train_cell("subclassed", methods, {}, sweep=sweep, env=Unchanged)
    assert len(built_in) == 6
    for expected, row in zip(built_in, subclassed, strict=True):
        # A batch samples its actions from one generator, so it trains on other trajectories.
        tolerance = 0.1 if row["method"] == "mr-mappo-plus" else 0
        assert row["cost"] == pytest.approx(expected["cost"], rel=tolerance, abs=0)


def test_a_subclass_learns_the_reward_that_it_gives() -> None:
    method = {"algorithm": "mappo", "episodes": 320}
    usual = train_cell("usual", method, {"devices": 6}, env=Unchanged)
    frugal = train_cell("frugal", method, {"devices": 6}, env=EnergyOnly)
    assert frugal[0]["energy_j"] < 0.5 * usual[0]["energy_j"]


class Binary(brink.BatchEnv):
    """Each device only chooses between the actions of two fixed policies."""

    def __init__(self, episodes: int, offloading: str = "edge-all") -> None:
        super().__init__(episodes=episodes, devices=6)
        self.offloading = offloading
        self.groups = {"agent": self.groups["agent"]._replace(action_space=spaces.Discrete(2))}

    def step(self, actions: Any) -> brink.Step:
        assert actions.shape[2] == 1
        return super().step(np.where(actions, self.act(self.offloading), self.act("local-all")))


def test_a_subclass_with_its_own_actions_inherits_no_baseline() -> None:
    methods = [{"algorithm": "mappo", "episodes": 16}, "random"]
    assert len(train_cell("out", methods, {}, env=Binary)) == 2
    with pytest.raises(ValueError, match="edge-all"):
        train_cell("refused", "edge-all", {}, env=Binary)


def test_a_copy_of_a_subclass_keeps_what_its_constructor_set() -> None:
    original = Binary(2, "greedy-cost")
    copied = copy.deepcopy(original)
    assert (copied.offloading, copied.groups) == ("greedy-cost", original.groups)
    assert np.array_equal(copied.reset(3).observations, original.reset(3).observations)


@pytest.mark.parametrize("kind", ["noma", "ucmec"])
def test_pricing_actions_does_not_play_them(kind: str) -> None:
    priced = brink.BatchEnv(kind, episodes=3)
    untouched = brink.BatchEnv(kind, episodes=3)
    step = priced.reset(1)
    untouched.reset(1)
    while not priced.done:
        local = priced.outcomes(priced.act("local-all"))
        actions = priced.act("edge-all")
        offloaded = priced.outcomes(actions)
        assert not local.server.any()
        assert np.array_equal(offloaded.delay_s > 0, step.active)
        assert offloaded.server[step.active].any() or not step.active.any()
        step = priced.step(actions)
        assert np.array_equal(step.rewards, untouched.step(actions).rewards)
