"""Scoring any policy beside an experiment's own methods."""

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
from brink._values import PathLike, Stance, as_json, floats

Function = Callable[[Any], Any]


def evaluate(
    folder: PathLike | Results,
    policy: Function | None = None,
    *,
    name: str,
    policy_for: Callable[[int, dict[str, Any]], Function] | None = None,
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
    `policy_for(seed, scenario)` gives each seed and point a policy of its own instead.

    The scenario is that of the method `like`, by default the one that most methods have, with the
    keys in `scenario` over it. An earlier evaluation of the same name is replaced.
    """
    if callable(policy) == callable(policy_for):
        raise TypeError("give one callable, as `policy` or as `policy_for`")
    adapter = adapt(env, max_steps)

    def play(world: _native.World, episodes: int) -> NDArray[np.float64]:
        chosen: Any = policy_for(world.seed, json.loads(world.scenario)) if policy_for else policy
        player = _own(adapter, world, chosen) if adapter else _built_in(world, chosen)
        figures = []
        for episode in range(episodes):
            if hasattr(chosen, "reset"):
                chosen.reset()
            figures.append(player(episode))
        return np.array(figures, np.float64)

    request = {
        "folder": folder.folder if isinstance(folder, Results) else os.fspath(folder),
        "name": name,
        "like": like,
        "pinned": as_json({f"scenario.{key}": value for key, value in (scenario or {}).items()}),
        "stance": stance or (policy.stance if isinstance(policy, Policy) else "cooperative"),
        "keep": keep,
    }
    return Results(*_native.evaluate(request, adapter, play))


def _built_in(world: _native.World, policy: Function) -> Callable[[int], Any]:
    if isinstance(policy, Policy):
        policy._policy.check_world(world)
    batch, (agents, *_, action) = _native.Batch(world, 1), world.sizes

    def play(episode: int) -> Any:
        observations, *_ = batch.reset(episode)
        while not batch.is_done():
            actions = floats(policy(observations[0]))
            if actions.shape != (agents, action):
                raise ValueError(
                    f"the policy must return [agents, action] = {[agents, action]}, "
                    f"not {list(actions.shape)}"
                )
            observations, *_ = batch.step(actions[None])
        return batch.figures()[0]

    return play


def _own(adapter: Adapter, world: _native.World, policy: Function) -> Callable[[int], Any]:
    act = policy.on(adapter.env) if isinstance(policy, Policy) else policy

    def play(episode: int) -> Any:
        adapter.reset(world.episode_seed(episode))
        while adapter.terminated is None:
            actions = act(adapter.seen)
            for agent in adapter.seen:
                if agent not in actions:
                    raise ValueError(f"the policy gave {agent} no action")
                adapter.check("the policy", agent, actions[agent])
            adapter.take(actions)
        return adapter.figures()

    return play
