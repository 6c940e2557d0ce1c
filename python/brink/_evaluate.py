"""Scores any policy beside an experiment's own methods."""

import inspect
import json
import os
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from brink import _native
from brink._dialect import ByAgent
from brink._layout import Grouping
from brink._policy import BoundPolicy, Policy
from brink._results import Results
from brink._source import WRAPPED_PREFIX, Source
from brink._values import Flags, Floats, PathLike, Stance, as_floats, as_json

PolicyFunction = Callable[..., Any]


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
    groups: Grouping | None = None,
    keep: bool = False,
) -> Results:
    """Plays the evaluation episodes of every seed and sweep point, and adds the method `name`.

    `policy` maps `[agents, observation]` to `[agents, action]`, or with `env` that environment's
    observations to its actions. If it has a `reset()`, that is called before each episode.
    With `env`, it is also given the infos if it needs a second argument, or has one named `infos`
    or `info`. A `Policy` is also given the scenario's action masks.
    `policy_for(seed, scenario)` gives each seed and point a policy of its own instead.

    The scenario is that of the method `like`, by default the one that most methods have, with the
    keys in `scenario` over it. An earlier evaluation of the same name is replaced.
    """
    if callable(policy) == callable(policy_for):
        raise TypeError("give one callable, as `policy` or as `policy_for`")
    policy = _unbound(policy)
    source = Source(env, max_steps=max_steps, groups=groups)

    def play(seeded: _native.SeededScenario, episodes: int) -> NDArray[np.float64]:
        keys = json.loads(seeded.scenario)
        chosen: Any = _unbound(policy_for(seeded.seed, keys)) if policy_for else policy
        play_episode = (
            _user_env_player(source, seeded, chosen)
            if source.is_given
            else _scenario_player(seeded, chosen)
        )
        metrics = []
        for first in range(0, episodes, seeded.lanes):
            if hasattr(chosen, "reset"):
                chosen.reset()
            metrics.append(play_episode(first))
        return np.array(metrics, np.float64).reshape(-1, len(seeded.metric_names))[:episodes]

    request = {
        "folder": folder.folder if isinstance(folder, Results) else os.fspath(folder),
        "name": name,
        "like": like,
        "pinned": as_json({f"scenario.{key}": value for key, value in (scenario or {}).items()}),
        "stance": stance or (policy.stance if isinstance(policy, Policy) else "cooperative"),
        "keep": keep,
    }
    with source:
        return Results(**_native.evaluate(request, source, play))


def _unbound(policy: Any) -> Any:
    """A bound policy would read the agents and the masks of an environment that is not played."""
    return policy.policy if isinstance(policy, BoundPolicy) else policy


def _takes_infos(policy: PolicyFunction) -> bool:
    try:
        _, second, *_ = inspect.signature(policy).parameters.values()
    except (TypeError, ValueError):
        return False
    is_positional = second.kind in (second.POSITIONAL_ONLY, second.POSITIONAL_OR_KEYWORD)
    return is_positional and (second.default is second.empty or second.name in ("info", "infos"))


def _scenario_player(
    seeded: _native.SeededScenario, policy: PolicyFunction
) -> Callable[[int], Any]:
    """Returns a function that plays one episode of a built-in scenario and gives its metrics."""
    if isinstance(policy, Policy):
        policy._check_scenario(seeded)
    batch = _native.Batch(seeded, 1)
    action_shape = (seeded.max_agents, seeded.action_size)

    def act(observations: Floats, active: Flags) -> Floats:
        if not isinstance(policy, Policy):
            return as_floats(policy(observations))
        masks = batch.action_masks()
        return policy._act_in_scenario(observations, None if masks is None else masks[0], active)

    def play(episode: int) -> Any:
        observations, active, *_ = batch.reset(seeded, episode)
        while not batch.is_done():
            actions = act(observations[0], active[0])
            if actions.shape != action_shape:
                raise ValueError(
                    f"the policy must return [agents, action] = {list(action_shape)}, "
                    f"not {list(actions.shape)}"
                )
            observations, active, *_ = batch.step(actions[None])
        return batch.metrics()[0]

    return play


def _user_env_player(
    source: Source, seeded: _native.SeededScenario, policy: PolicyFunction
) -> Callable[[int], Any]:
    """Returns a function that plays one episode of the user's environment and gives its metrics."""
    keys = json.loads(seeded.scenario)
    if isinstance(policy, Policy):
        # It observes a wrapped scenario as its own method did.
        keys = {key: value for key, value in keys.items() if not key.startswith(WRAPPED_PREFIX)}
        keys |= {k: v for k, v in policy.scenario.items() if k.startswith(WRAPPED_PREFIX)}
    adapter = source.view(as_json(keys))[1].adapter

    def play(first: int) -> Any:
        seeds = [seeded.episode_seed(first + lane) for lane in range(seeded.lanes)]
        adapter.begin(seeds, seeded.seed, is_training=False)
        step = _batch_stepper(adapter, policy) if adapter.batching else _stepper(adapter, policy)
        while adapter.terminated is None:
            step()
        return adapter.metrics()

    return play


def _stepper(adapter: Any, policy: PolicyFunction) -> Callable[[], object]:
    """Returns a function that plays one step of the episode that has just begun."""
    layout = policy._fitting_layout(adapter.env) if isinstance(policy, Policy) else None
    takes_infos = _takes_infos(policy)

    def act() -> ByAgent:
        observations = adapter.presence.acting
        if not (layout and isinstance(policy, Policy)):
            arguments = [observations, adapter.result.infos] if takes_infos else [observations]
            given = policy(*map(adapter.dialect.join, arguments))
            return dict(adapter.checked_actions("the policy", given))
        obeys_masks = adapter.traits.obeys_masks
        masks = layout.find_masks(observations, adapter.result.infos) if obeys_masks else {}
        return policy._act_by_agent(layout, observations, masks, adapter.result.infos)

    return lambda: adapter.step_env(act())


def _batch_stepper(adapter: Any, policy: PolicyFunction) -> Callable[[], object]:
    player = policy._batch_player(adapter.env) if isinstance(policy, Policy) else None

    def act() -> Any:
        return player(adapter.last_step) if player else policy(adapter.last_step.observations)

    return lambda: adapter.step_env(adapter.checked_actions("the policy", act()))
