"""Scores any policy beside an experiment's own methods."""

import json
import os
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from brink import _native
from brink._adapter import Adapter
from brink._policy import Policy
from brink._probe import adapt
from brink._results import Results
from brink._values import Floats, PathLike, Stance, as_floats, as_json

PolicyFunction = Callable[[Any], Any]


def evaluate(
    folder: PathLike | Results,
    policy: PolicyFunction | None = None,
    *,
    name: str,
    policy_for: Callable[[int, dict[str, Any]], PolicyFunction] | None = None,
    like: str | None = None,
    scenario: Mapping[str, Any] | None = None,
    stance: Stance | None = None,
    env: Any = None,
    max_steps: int | None = None,
    keep: bool = False,
) -> Results:
    """Plays the evaluation episodes of every seed and sweep point, and adds the method `name`.

    `policy` maps `[agents, observation]` to `[agents, action]`, or with `env` that environment's
    observations to its actions. If it has a `reset()`, that is called before each episode.
    A `Policy` is also given the scenario's action masks.
    `policy_for(seed, scenario)` gives each seed and point a policy of its own instead.

    The scenario is that of the method `like`, by default the one that most methods have, with the
    keys in `scenario` over it. An earlier evaluation of the same name is replaced.
    """
    if callable(policy) == callable(policy_for):
        raise TypeError("give one callable, as `policy` or as `policy_for`")
    adapter = adapt(env, max_steps)

    def play(seeded: _native.SeededScenario, episodes: int) -> NDArray[np.float64]:
        chosen: Any = policy_for(seeded.seed, json.loads(seeded.scenario)) if policy_for else policy
        play_episode = (
            _user_env_player(adapter, seeded, chosen)
            if adapter
            else _scenario_player(seeded, chosen)
        )
        metrics = []
        for episode in range(episodes):
            if hasattr(chosen, "reset"):
                chosen.reset()
            metrics.append(play_episode(episode))
        return np.array(metrics, np.float64)

    request = {
        "folder": folder.folder if isinstance(folder, Results) else os.fspath(folder),
        "name": name,
        "like": like,
        "pinned": as_json({f"scenario.{key}": value for key, value in (scenario or {}).items()}),
        "stance": stance or (policy.stance if isinstance(policy, Policy) else "cooperative"),
        "keep": keep,
    }
    return Results(**_native.evaluate(request, adapter, play))


def _scenario_player(
    seeded: _native.SeededScenario, policy: PolicyFunction
) -> Callable[[int], Any]:
    """Returns a function that plays one episode of a built-in scenario and gives its metrics."""
    if isinstance(policy, Policy):
        policy._check_scenario(seeded)
    batch = _native.Batch(seeded, 1)
    action_shape = (seeded.max_agents, seeded.action_size)

    def act(observations: Floats) -> Floats:
        if not isinstance(policy, Policy):
            return as_floats(policy(observations))
        masks = batch.action_masks()
        return policy._act_in_scenario(observations, None if masks is None else masks[0])

    def play(episode: int) -> Any:
        observations, *_ = batch.reset(episode)
        while not batch.is_done():
            actions = act(observations[0])
            if actions.shape != action_shape:
                raise ValueError(
                    f"the policy must return [agents, action] = {list(action_shape)}, "
                    f"not {list(actions.shape)}"
                )
            observations, *_ = batch.step(actions[None])
        return batch.metrics()[0]

    return play


def _user_env_player(
    adapter: Adapter, seeded: _native.SeededScenario, policy: PolicyFunction
) -> Callable[[int], Any]:
    """Returns a function that plays one episode of the user's environment and gives its metrics."""
    act = policy.on(adapter.env) if isinstance(policy, Policy) else policy

    def play(episode: int) -> Any:
        adapter.reset(seeded.episode_seed(episode))
        while adapter.terminated is None:
            actions = act(adapter.live_observations)
            for agent in adapter.live_observations:
                if agent not in actions:
                    raise ValueError(f"the policy gave {agent} no action")
                adapter.check_action("the policy", agent, actions[agent])
            adapter.step_env(actions)
        return adapter.metrics()

    return play
