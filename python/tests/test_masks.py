"""Action masks: the environments give them, and no way of playing a policy leaves them out."""

from typing import Any

import numpy as np
import pytest
from pettingzoo.utils import BaseParallelWrapper
from rig import SHORT_EVALUATION, mean

import brink

UCMEC = {"kind": "ucmec", "users": 4, "slots": 40, "outage_share": 0.4}
NOMA = {"kind": "noma", "devices": [3, 8], "servers": 3, "slots": 40, "outage_share": 0.4}
# The first head has these choices in both scenarios: computing locally, and three servers.
CHOICES = 4
TRAINED = [(UCMEC, "iql"), (UCMEC, "mr-mappo-plus"), (NOMA, "mr-mappo-plus")]


def train(scenario: dict[str, Any], algorithm: str) -> brink.Results:
    method = {"algorithm": algorithm, "episodes": 4, "episodes_per_update": 2}
    return brink.train(seeds=[1], scenario=scenario, method=method, evaluation=SHORT_EVALUATION)


def env_keys(policy: brink.Policy, **keys: Any) -> dict[str, Any]:
    return {"seed": policy.seed, "stance": policy.stance} | policy.scenario | keys


def count_forbidden(actions: Any, masks: Any) -> int:
    return int((~np.take_along_axis(masks, actions[..., :1].astype(int), axis=-1)).sum())


def play(policy: brink.Policy, env: Any) -> dict[str, float]:
    act = policy.on(env)
    observations, _ = env.reset()
    while env.agents:
        observations, *_ = env.step(act(observations))
    return env.figures()


def test_both_environments_give_the_same_masks() -> None:
    keys = UCMEC | {"mask_outages": True}
    batch = brink.BatchEnv(episodes=3, **keys)
    env = brink.ParallelEnv(**keys)
    for unstarted in [batch, env]:
        with pytest.raises(RuntimeError, match="call reset"):
            unstarted.action_masks()
    batch.reset()
    env.reset(options={"episode": 2})
    history = []
    while env.agents:
        masks = batch.action_masks()
        assert list(env.action_masks()) == env.agents
        np.testing.assert_array_equal(list(env.action_masks().values()), masks[2])
        history.append(masks)
        batch.step(batch.act("local-all"))
        env.step(env.act("local-all"))
    masks = np.array(history)
    assert masks.dtype == bool and masks.shape == (40, 3, 4, CHOICES + 5)
    assert masks[..., 0].all() and masks[..., CHOICES:].all()
    assert 0 < masks[..., 1:CHOICES].mean() < 1


@pytest.mark.parametrize("keys", [{}, UCMEC])
def test_an_unmasked_scenario_gives_none(keys: dict[str, Any]) -> None:
    for env in [brink.BatchEnv(episodes=2, **keys), brink.ParallelEnv(**keys)]:
        env.reset()
        assert env.action_masks() is None


@pytest.mark.parametrize(("scenario", "algorithm"), TRAINED)
def test_a_policy_never_makes_a_forbidden_choice(scenario: dict[str, Any], algorithm: str) -> None:
    policy = train(scenario, algorithm).policy(algorithm)
    assert policy.is_masked
    batch = brink.BatchEnv(episodes=16, **env_keys(policy))
    step = batch.reset()
    prevented = 0
    while not batch.done:
        masks = batch.action_masks()
        assert all(masks[episode, agents:].all() for episode, agents in enumerate(batch.agents))
        actions = policy.act(step.observations, action_masks=masks)
        assert count_forbidden(actions, masks) == 0
        unmasked = policy(step.observations, np.ones(masks.shape))
        np.testing.assert_array_equal(policy(step.observations, np.zeros_like(masks)), unmasked)
        prevented += count_forbidden(unmasked, masks)
        step = batch.step(actions)
    assert prevented > 0


@pytest.mark.parametrize(("scenario", "algorithm"), TRAINED)
def test_every_way_of_playing_gives_the_stored_metrics(
    scenario: dict[str, Any], algorithm: str
) -> None:
    results = train(scenario, algorithm)
    policy = results.policy(algorithm)
    (stored,) = results.rows
    env = brink.ParallelEnv(**env_keys(policy))
    episodes = [play(policy, env), *(play(policy, BaseParallelWrapper(env)) for _ in range(3))]
    played = {name: mean([metrics[name] for metrics in episodes]) for name in episodes[0]}
    brink.evaluate(results, policy, name="one")
    rows = brink.evaluate(
        results, policy_for=lambda *_: policy, name="each", stance=policy.stance
    ).rows
    names = [name for name in played if stored.get(name) is not None]
    assert len(rows) == 3 and len(names) > 3
    for row in [played, *rows]:
        np.testing.assert_equal([row[name] for name in names], [stored[name] for name in names])


def test_a_masked_policy_is_never_played_without_masks() -> None:
    results = train(UCMEC, "iql")
    policy = results.policy("iql")
    observations = brink.BatchEnv(episodes=2, **env_keys(policy)).reset().observations
    for act in [policy, policy.act]:
        with pytest.raises(ValueError, match=r"pass `action_masks=env.action_masks\(\)`"):
            act(observations)
    with pytest.raises(ValueError, match="trained with action masks"):
        brink.evaluate(results, lambda seen: policy(seen), name="bare", stance=policy.stance)
    with pytest.raises(ValueError, match="mask_outages=True"):
        brink.evaluate(results, policy, name="off", scenario={"mask_outages": False})
    with pytest.raises(ValueError, match="mask_outages=True"):
        policy.on(brink.ParallelEnv(**env_keys(policy, mask_outages=False)))

    class Opaque(BaseParallelWrapper):
        unwrapped = None

    class Unmasking(Opaque):
        action_masks = None

    wrapped = Opaque(brink.ParallelEnv(**env_keys(policy)))
    assert play(policy, wrapped) == play(policy, brink.ParallelEnv(**env_keys(policy)))
    with pytest.raises(ValueError, match="pass the infos too"):
        play(policy, Unmasking(wrapped))


def test_a_masked_policy_plays_where_nothing_can_be_forbidden() -> None:
    results = train(NOMA, "mr-mappo-plus")
    policy = results.policy("mr-mappo-plus")
    env = brink.ParallelEnv(**env_keys(policy, outage_share=0))
    played = mean([play(policy, env)["cost"] for _ in range(4)])
    assert env.action_masks() is None
    rows = brink.evaluate(results, policy, name="calm", scenario={"outage_share": 0}).rows
    assert rows[1]["cost"] == played != rows[0]["cost"]


def test_an_unmasked_policy_obeys_masks_and_bad_ones_are_refused() -> None:
    policy = train(UCMEC, "mappo").policy("mappo")
    assert not policy.is_masked
    observations = brink.BatchEnv(episodes=2, **env_keys(policy)).reset().observations
    masks = np.zeros((2, 4, CHOICES + 5), bool)
    masks[..., [2, CHOICES + 3]] = True
    assert (policy(observations, np.asfortranarray(masks)) == [2, 3]).all()
    with pytest.raises(ValueError, match=r"= \[2, 4, 9\], not \[4, 9\]"):
        policy(observations, masks[0])
    with pytest.raises(ValueError, match="only True and False"):
        policy(observations, np.where(masks, 0, -np.inf))
