import pickle
import sys
import threading
import time
from typing import Any

import numpy as np
import pytest
from pettingzoo.test import parallel_api_test, parallel_seed_test
from rig import mean, simulate

import brink

VARIED = {"devices": [3, 9], "servers": 2, "offload_head": "categorical", "observation": "full"}
CASES = [
    pytest.param("noma", {"devices": 7}, id="noma"),
    pytest.param("noma", VARIED, id="noma-varied"),
    pytest.param("ucmec", {"users": 4, "slots": 12}, id="ucmec"),
]


@pytest.mark.filterwarnings("ignore:No agents present but not all possible_agents")
@pytest.mark.parametrize("stance", ["cooperative", "independent"])
@pytest.mark.parametrize("kind, keys", CASES)
def test_passes_pettingzoos_own_tests(kind: str, keys: dict[str, Any], stance: Any) -> None:
    parallel_api_test(brink.ParallelEnv(kind, stance=stance, **keys))
    parallel_seed_test(lambda: brink.ParallelEnv(kind, stance=stance, **keys))


@pytest.mark.parametrize("kind, keys", CASES)
def test_parallel_and_batch_envs_play_every_fixed_policy_as_simulate_does(
    kind: str, keys: Any
) -> None:
    env = brink.ParallelEnv(kind, **keys)
    batch = brink.BatchEnv(kind, episodes=3, seed=5, **keys)
    for policy in env.fixed_policies:
        expected = simulate(kind, keys, policy, seed=5, episodes=3)
        played = []
        for seed in (5, None, None):
            env.reset(seed)
            while env.agents:
                actions = env.act(policy)
                assert all(env.action_space(a).contains(actions[a]) for a in env.agents), policy
                env.step(actions)
            played.append(env.figures())
        assert {name: mean([each[name] for each in played]) for name in expected} == expected, (
            policy
        )

        batch.reset(episode=0)
        while not batch.done:
            batch.step(batch.act(policy))
        assert {name: mean(each) for name, each in batch.figures().items()} == expected, policy


@pytest.mark.parametrize("kind, keys", CASES)
def test_parallel_and_batch_envs_have_the_same_observations_and_master(
    kind: str, keys: Any
) -> None:
    env = brink.ParallelEnv(kind, **keys)
    batch = brink.BatchEnv(kind, episodes=2, **keys)
    batch.reset()
    step = batch.reset()
    observations, infos = env.reset(options={"episode": 3})
    count = batch.agents[1]
    while env.agents:
        assert np.array_equal(list(observations.values()), step.observations[1, :count])
        assert not step.observations[1, count:].any()
        assert [info["active"] for info in infos.values()] == list(step.active[1, :count])
        assert env.state_space.contains(env.state())
        assert np.array_equal(env.state(), batch.state()[1])
        observations, rewards, terminated, truncated, infos = env.step(
            env.refine(env.act("random"))
        )
        step = batch.step(batch.refine(batch.act("random")))
        assert list(rewards.values()) == list(step.rewards[1, :count])
    assert all(truncated.values()) and step.truncated.all()
    assert not any(terminated.values()) and not step.terminated.any()


def test_the_master_never_does_worse_in_its_slot() -> None:
    def first_rewards(refine: Any) -> Any:
        batch = brink.BatchEnv(episodes=20)
        batch.reset()
        return batch.step(refine(batch, batch.act("random"))).rewards[:, 0]

    plain = first_rewards(lambda batch, actions: actions)
    one = first_rewards(lambda batch, actions: batch.refine(actions, batch.candidates[:1]))
    every = first_rewards(brink.BatchEnv.refine)
    assert (plain <= one).all() and (one <= every).all() and one.sum() < every.sum()


def test_each_split_and_seed_has_episodes_of_its_own() -> None:
    choices: list[Any] = [{}, {"seed": 1}, {"split": "training"}, {"split": "validation"}]
    observations = {brink.BatchEnv(episodes=1, **c).reset().observations.tobytes() for c in choices}
    assert len(observations) == len(choices)


@pytest.mark.parametrize(
    "arguments, message",
    [
        ({"kind": "nomo"}, "^`scenario.kind` .* did you mean `noma`"),
        ({"devises": 3}, "^`scenario.devises` .* did you mean `devices`"),
        ({"devices": 0}, "^`scenario.devices` must be between 1 and"),
        ({"area_m": float("nan")}, "`scenario.area_m` cannot be nan"),
        ({"area_m": None}, "`scenario.area_m` cannot be None"),
        ({"seed": -1}, "`seed` must be between 0 and"),
        ({"split": "test"}, "`split` cannot be"),
        ({"episodes": 0}, "`episodes` must be between 1 and"),
        ({"episodes": 10**9}, "`episodes` must be between 1 and"),
    ],
)
def test_bad_arguments_are_named(arguments: dict[str, Any], message: str) -> None:
    with pytest.raises(ValueError, match=message):
        brink.BatchEnv(**{"episodes": 1, **arguments})


def test_an_environment_is_pickled_as_it_was_made() -> None:
    env = brink.ParallelEnv(devices=3, seed=4)
    batch = brink.BatchEnv(episodes=2, split="training")
    env_copy, batch_copy = pickle.loads(pickle.dumps((env, batch)))
    assert np.array_equal(env.reset()[0]["agent_2"], env_copy.reset()[0]["agent_2"])
    assert np.array_equal(batch.reset().observations, batch_copy.reset().observations)


def test_keys_may_be_numpys_and_tuples() -> None:
    env = brink.ParallelEnv(devices=np.int64(3), power_dbm=(10, np.float32(20)))
    assert (env.scenario["devices"], env.scenario["power_dbm"]) == (3, [10, 20])


def test_a_bad_action_is_named_and_changes_nothing() -> None:
    env = brink.ParallelEnv("ucmec", users=2, slots=1)
    with pytest.raises(RuntimeError, match="no episode has begun"):
        env.step({})
    env.reset()
    good = {"agent_0": [0, 0], "agent_1": (1, np.int8(0))}
    before = env.state()
    for change, message in [
        ({"agent_1": [0]}, r"action of agent_1 must be 2 numbers, not \[0\]"),
        ({"agent_1": np.zeros(3, np.float32)}, "action of agent_1 must be 2 numbers"),
        ({"agent_1": "ab"}, "action of agent_1 must be 2 numbers, not 'ab'"),
        ({"agent_1": None}, "action of agent_1 must be 2 numbers, not None"),
        ({"agent_1": [0, np.nan]}, "action of agent_1: NaN is not a finite number"),
        ({"agent_1": [99, 0]}, "action of agent_1: 99 is not one of"),
        ({"agent_0": [-1, 0]}, "action of agent_0: -1 is not one of"),
        ({"agent_0": [0.5, 0]}, "action of agent_0: 0.5 is not one of"),
        ({"agent_2": [0, 0]}, "'agent_2' is not one of this episode's agents"),
    ]:
        for method in (env.step, env.refine):
            with pytest.raises(ValueError, match=message):
                method(good | change)
    with pytest.raises(ValueError, match="agent_1 has no action"):
        env.step({"agent_0": [0, 0]})
    with pytest.raises(ValueError, match="`policy` cannot be"):
        env.act("best")
    assert np.array_equal(env.state(), before)
    env.step(good)
    with pytest.raises(RuntimeError, match="the episode has ended"):
        env.step(good)


def test_a_batch_checks_every_action_before_it_moves_any_episode() -> None:
    batch = brink.BatchEnv("ucmec", episodes=3, users=2, slots=1)
    with pytest.raises(RuntimeError, match="no episode has begun"):
        batch.state()
    batch.reset()
    before = batch.state()
    with pytest.raises(ValueError, match=r"= \[3, 2, 2\], not \[2, 2\]"):
        batch.step(np.zeros((2, 2)))
    for number, reason in [(np.inf, "inf is not a finite number"), (50, "50 is not one of")]:
        actions = np.zeros(batch.action_shape)
        actions[2, 1, 1] = number
        with pytest.raises(ValueError, match=rf"actions\[2, 1\]: {reason}"):
            batch.step(actions)
    assert np.array_equal(batch.state(), before)
    batch.step(np.zeros(batch.action_shape, int))
    with pytest.raises(RuntimeError, match="the episode has ended"):
        batch.act("random")


def test_a_batch_reads_actions_in_any_memory_order() -> None:
    one = brink.BatchEnv(episodes=3, devices=3)
    other = brink.BatchEnv(episodes=3, devices=3)
    one.reset()
    other.reset()
    actions = one.act("random")
    assert np.array_equal(one.step(actions).rewards, other.step(np.asfortranarray(actions)).rewards)


def test_a_batch_lets_other_threads_run() -> None:
    batch = brink.BatchEnv(episodes=2000)
    ticks = []
    is_over = threading.Event()
    batch.reset()
    actions = batch.act("random")

    def tick() -> None:
        while not is_over.is_set():
            ticks.append(None)
            time.sleep(0)

    # With this interval, the GIL changes hands only when its holder lets go of it.
    interval = sys.getswitchinterval()
    thread = threading.Thread(target=tick)
    sys.setswitchinterval(1000)
    try:
        thread.start()
        before = len(ticks)
        while not batch.done:
            batch.step(actions)
        during = len(ticks) - before
    finally:
        is_over.set()
        sys.setswitchinterval(interval)
        thread.join()
    assert during > 0
