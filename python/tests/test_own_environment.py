import gc
import subprocess
import threading
import traceback
import weakref
from typing import Any

import numpy as np
import pettingzoo
import pytest
from gymnasium import spaces
from pettingzoo.utils import BaseParallelWrapper
from rig import BINARY, Echo, result_rows, run_binary

import brink

SMALL = {"actor_hidden": [16], "actor_learning_rate": 0.01}


def train(env: Any, algorithm: str = "mappo", keys: Any = None, **options: Any) -> brink.Results:
    method = {"algorithm": algorithm, "episodes": 32, **SMALL, **(keys or {})}
    options = {"seeds": [1], "out": "out", "evaluation": {"episodes": 10}} | options
    return brink.train(method=method, env=env, **{"threads": 1} | options)


def box(*values: Any) -> Any:
    return np.array(values, np.float32)


FAR_BOX = spaces.Box(box([10, -4]), box([12, -3]))
LEARNABLE = {
    "discrete": (spaces.Discrete(3, start=5), (5, 7)),
    "box": (FAR_BOX, (box([10.5, -3.2]), box([11.6, -3.9]))),
    "multi-discrete": (spaces.MultiDiscrete([2, 3], start=[1, -1]), np.array([[1, 1], [2, -1]])),
    "integers": (spaces.Box(4, 6, (1,), np.int32), np.array([[4], [6]], np.int32)),
    "dict": (
        spaces.Dict(go=spaces.MultiBinary(1), how=spaces.Tuple([spaces.Box(0, 1, ())])),
        ({"go": [0], "how": (0.2,)}, {"go": [1], "how": (0.9,)}),
    ),
}


@pytest.mark.parametrize(
    "algorithm, space",
    [*(("mappo", space) for space in LEARNABLE), ("ippo", "discrete")]
    + [("iql", "discrete"), ("matd3", "box")],
)
def test_learns_each_sort_of_action(algorithm: str, space: str) -> None:
    env = Echo(*LEARNABLE[space])
    keys = {"episodes": 400, "gamma": 0}
    [row] = train(env, algorithm, keys | ({"episodes": 150} if "ppo" not in algorithm else {})).rows
    [chance] = brink.train(method="random", env=env, seeds=[1], evaluation={"episodes": 10}).rows
    assert 0.2 * chance["reward"] < row["reward"] <= 0 and row["steps"] == 4


class Leaver(pettingzoo.ParallelEnv):
    """A life lasts three steps and pays 1 a step. Leaving pays 5, and ends it as `ending` says.

    If it is terminated, staying to the last is better. If it is only truncated, so that the 5
    would come again and again, leaving is. One agent comes late and outlives the other.
    """

    possible_agents = ["early", "late"]
    max_cycles = 6

    def __init__(self, ending: str) -> None:
        self.ending = ending

    def observation_space(self, agent: str) -> Any:
        return spaces.Box(0, 1, (3 if agent == "early" else 4,))

    def action_space(self, agent: str) -> Any:
        return spaces.Discrete(2)

    def observe(self, agents: list[str]) -> dict[str, Any]:
        return {a: np.eye(self.observation_space(a).shape[0])[self.ages[a]] for a in agents}

    def reset(self, seed: int | None = None, options: Any = None) -> Any:
        self.agents = ["early"]
        self.ages = {"early": 0}
        return self.observe(self.agents), {}

    def step(self, actions: dict[str, int]) -> Any:
        assert list(actions) == self.agents
        left = {agent: action == 1 for agent, action in actions.items()}
        aged = {agent: not left[agent] and self.ages[agent] == 2 for agent in actions}
        for agent in actions:
            self.ages[agent] += not (left[agent] or aged[agent])
        newcomers = [] if "late" in self.ages else ["late"]
        self.ages.setdefault("late", 0)
        self.agents = [a for a in actions if not (left[a] or aged[a])] + newcomers
        rewards = {agent: 5.0 if left[agent] else 1.0 for agent in actions}
        terminated = {a: aged[a] or (left[a] and self.ending == "terminated") for a in actions}
        truncated = {a: left[a] and self.ending == "truncated" for a in actions}
        return self.observe([*actions, *newcomers]), rewards, terminated, truncated, {}


@pytest.mark.parametrize("algorithm", ["ippo", "iql"])
@pytest.mark.parametrize("ending, reward", [("terminated", 14), ("truncated", 10)])
def test_an_agent_is_bootstrapped_only_if_truncated(
    algorithm: str, ending: str, reward: int
) -> None:
    keys = {"episodes": 800, "gamma": 0.9, "critic_learning_rate": 0.01, "critic_hidden": [16]}
    # A faster actor may settle on leaving a step early before its critic has learned.
    keys["actor_learning_rate"] = 0.003
    keys = keys if algorithm == "ippo" else {"episodes": 400, "gamma": 0.9, "target_rate": 0.05}
    assert train(Leaver(ending), algorithm, keys).rows[0]["reward"] == reward


class SingleLeaver(Leaver):
    """The whole team's episode ends with its one agent."""

    possible_agents = ["early"]

    def reset(self, seed: int | None = None, options: Any = None) -> Any:
        begun = super().reset()
        self.ages["late"] = 0
        return begun


@pytest.mark.parametrize("ending, reward", [("terminated", 7), ("truncated", 5)])
def test_the_team_is_bootstrapped_only_if_truncated(ending: str, reward: int) -> None:
    keys = {"episodes": 1000, "gamma": 0.9, "critic_learning_rate": 0.01, "critic_hidden": [16]}
    assert train(SingleLeaver(ending), "mappo", keys).rows[0]["reward"] == reward


class EchoWithState(Echo):
    def state(self) -> Any:
        assert self.agents, "there is no state after the end"
        return np.array([list(self.signs.values())])


def test_the_critic_sees_the_state_or_else_every_observation() -> None:
    space = spaces.Dict(left=spaces.Discrete(2), right=spaces.Discrete(2))
    nested = echo_with(state_space=space, state=lambda env: env.signs)
    for env, size in [(EchoWithState(), 2), (nested, 4), (BaseParallelWrapper(Named()), 6)]:
        assert train(env, out=str(size)).policy("mappo").scenario["state"] == size


class Named(Echo):
    metadata = {"name": "named"}


class EchoWithMaster(Echo):
    def refine(self, actions: dict[str, Any]) -> dict[str, Any]:
        return {agent: self.answers[sign] for agent, sign in self.signs.items()}


@pytest.mark.parametrize("space", ["discrete", "box"])
def test_refine_is_the_master(space: str) -> None:
    # There is no reward to learn from.
    env = EchoWithMaster(*LEARNABLE[space], scale=0)
    keys = {"episodes": 200, "guidance_episodes": 10**6, "master_role": "teacher"}
    act = train(env, "mr-mappo", keys).policy("mr-mappo").on(env)
    env.reset()
    actions = act({"left": 0, "right": 1})
    assert env.distance(actions["left"], 0) < 0.1 and env.distance(actions["right"], 1) < 0.1
    with pytest.raises(ValueError, match="needs a master"):
        train(Echo(), "mr-mappo", out="other")


class RaisingEcho(Echo):
    error: Any = None
    steps_until_error = 0

    def step(self, actions: dict[str, Any]) -> Any:
        assert threading.current_thread() is threading.main_thread()
        self.steps_until_error -= 1
        if self.steps_until_error == 0:
            raise self.error
        return super().step(actions)


@pytest.mark.parametrize("error", [LookupError("mine"), KeyboardInterrupt()])
@pytest.mark.parametrize("algorithm, threads", [("mappo", 1), ("iql", 1), ("mappo", 2)])
def test_an_exception_comes_back_and_loses_nothing(
    error: Any, algorithm: str, threads: int, capfd: Any
) -> None:
    keys = {"episodes": 120, "episodes_per_update": 4, "policy_lag": 1}
    options = {"seeds": [1, 2], "evaluation": {"episodes": 5, "periodic_episodes": 0}}
    train(RaisingEcho(), algorithm, keys, out="uninterrupted", threads=1, **options)
    env = RaisingEcho()
    env.error = error
    env.steps_until_error = 300
    with pytest.raises(type(error)) as caught:
        train(env, algorithm, keys, threads=threads, **options)
    assert "panicked" not in capfd.readouterr().err
    if threads == 1:
        assert caught.value is error
        assert traceback.extract_tb(error.__traceback__)[-1].line == "raise self.error"
    else:
        assert caught.value.args == error.args and "raise self.error" in str(caught.value.__cause__)
    runs = run_binary("status", "out")["runs"]
    assert {run["state"] for run in runs} <= {"interrupted", "waiting"}
    assert any(run["episodes_done"] for run in runs)
    brink.resume("out", env=RaisingEcho(), threads=2)
    assert result_rows("out") == result_rows("uninterrupted")


def test_a_folder_is_never_carried_on_with_another_environment() -> None:
    first = train(Echo()).rows
    assert train(Echo()).rows == first
    for env, message in [
        (Echo(scale=2), "environment has changed"),
        (Echo(answers=(0, 1)), "environment has changed"),
        (Echo(spaces.Discrete(4)), 'its `action` was "choice of 3"'),
        (Named(), 'its `environment` was "Echo"'),
        (None, "pass that as `env`"),
    ]:
        with pytest.raises(ValueError, match=message):
            train(env)
        with pytest.raises(ValueError, match="environment"):
            brink.evaluate(
                "out", lambda observations: dict.fromkeys(observations, 0), name="mine", env=env
            )
    assert train(Echo(scale=2), keep=True).rows == first
    again = train(Echo(answers=(0, 1)), rerun="mappo").rows
    assert again[0]["weights_sha256"] != first[0]["weights_sha256"]
    assert run_binary("report", "out")["files"]
    # The binary cannot train it again, and so must not delete it.
    assert subprocess.run([BINARY, "resume", "out", "--rerun=mappo"]).returncode == 2
    assert train(Echo(answers=(0, 1))).rows == again


def test_evaluate_plays_its_episodes_too() -> None:
    env = Echo()
    results = train(env, keys={"episodes": 1})
    brink.evaluate(results, results.policy("mappo"), name="again", env=env)

    def optimal_policy(observations: dict[str, int]) -> dict[str, int]:
        return {agent: env.answers[sign] for agent, sign in observations.items()}

    ours, again, best = brink.evaluate(results, optimal_policy, name="best", env=env).rows
    assert ours["reward"] == again["reward"] < best["reward"] == 0


def test_an_endless_episode_is_cut_short() -> None:
    env = Echo()
    env.max_cycles = None
    assert train(env, max_steps=7).rows[0]["steps"] == 7
    with pytest.warns(UserWarning, match="cut short at 1000 steps"):
        brink.train(method="random", env=env, seeds=[1], evaluation={"episodes": 1})


def test_the_environment_is_not_kept_alive() -> None:
    env = Echo()
    train(env)
    reference = weakref.ref(env)
    del env
    gc.collect()
    assert reference() is None


def echo_with(**members: Any) -> Any:
    return type("Altered", (Echo,), members)()


@pytest.mark.parametrize(
    "env, message",
    [
        (3, "must be an environment, or make one"),
        (lambda: None, "must be an environment, or make one"),
        (echo_with(agent_iter=None), "must be a parallel environment"),
        (echo_with(possible_agents=[]), "possible_agents"),
        (Echo(spaces.Box(0, np.inf)), "finite bounds"),
        (Echo(spaces.Box(0, 10**6, dtype=int)), "use a Box of floats"),
        (Echo(spaces.Text(3)), "is none of"),
        (echo_with(observation_space=lambda *_: spaces.Box(0, 1, (2,))), "left has 1 numbers"),
        (echo_with(refine=lambda *_: {"left": 3}), r"refine\(\) gave left 3"),
        (echo_with(figures=lambda _: {"=1": 0}), "cannot be named '=1'"),
    ],
)
def test_what_cannot_be_trained_is_refused(env: Any, message: str) -> None:
    with pytest.raises((TypeError, ValueError), match=message):
        train(env)


def test_scenario_keys_and_rewards_that_are_not_finite_are_refused() -> None:
    with pytest.raises(ValueError, match="`scenario.devices` cannot be set"):
        train(Echo(), scenario={"devices": 3})
    with pytest.raises(brink.RunFailed, match="not finite"):
        train(Echo(scale=np.nan))


class Relay(Echo):
    """`right` finishes after one step. Both are paid 1 at the end, and it may come back."""

    returns = False

    def step(self, actions: dict[str, Any]) -> Any:
        self.steps += 1
        is_over = self.steps == self.max_cycles
        observations = self.draw_signs()
        self.agents = [] if is_over else ["left"] + ["right"] * (self.returns and self.steps == 2)
        rewards = dict.fromkeys(self.possible_agents, np.array([float(is_over)]))
        ended = {agent: agent not in self.agents for agent in observations}
        return observations, rewards, ended, dict.fromkeys(observations, False), {}


def test_a_reward_for_an_agent_that_has_finished_counts_whether_or_not_it_returns() -> None:
    env = Relay()
    assert train(env).rows[0]["reward"] == 2
    env.returns = True
    assert train(env, out="other").rows[0]["reward"] == 2


def test_a_scored_policy_must_give_every_agent_a_legal_action() -> None:
    results = train(Echo())
    for actions, reason in [({"left": 99, "right": 0}, "left 99"), ({"left": 0}, "right no")]:
        with pytest.raises(ValueError, match=f"the policy gave {reason}"):
            brink.evaluate(results, lambda _, given=actions: given, name="mine", env=Echo())
