"""Finds out what the user's environment is, by playing a few episodes at random.

All that they show is hashed into the build's fingerprint, so that a folder's runs are never
carried on, or compared with, after a change of reward, observation, dynamics or master.
"""

import hashlib
import random
import re
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import pettingzoo

from brink._adapter import Adapter, env_state
from brink._spaces import Head
from brink._values import Floats, as_floats, as_json, non_negative_int

_EPISODES = 8
# No further episode begins after this many steps.
_ENOUGH_STEPS = 500
_MAX_DECISIONS = 20_000_000
_MAX_METRICS = 100
_ADDED_METRICS = ["reward", "steps"]
_RESERVED_COLUMNS = """
    method seed train_s policy weights_sha256 run mixed device episode episodes updates
    policy_loss cloning_loss entropy approximate_kl clip_fraction value_loss explained_variance
    td_loss q_value master_asked master_policy master_refine
"""


@dataclass(frozen=True)
class EnvDescription:
    """What `python/src/user_env.rs` needs to know of the environment."""

    keys: str
    digest: str
    agents: int
    max_steps: int
    observation_size: int
    state_size: int
    heads: list[Head]
    metric_names: list[str]
    main_metric_names: list[str]
    has_master: bool


def adapt(env: Any, max_steps: int | None) -> Adapter | None:
    """Wraps and probes the user's environment, if one is given."""
    if env is None:
        if max_steps is not None:
            raise TypeError("`max_steps` goes with `env`: a scenario has the key `slots`")
        return None
    adapter = Adapter(env, max_steps)
    layout = adapter.layout
    steps = non_negative_int("max_steps", adapter.max_steps)
    agents = len(layout.rows)
    has_master = callable(getattr(env, "refine", None))
    step_limit = _MAX_DECISIONS // agents
    if not 1 <= steps <= step_limit:
        raise ValueError(f"`max_steps` must be between 1 and {step_limit}, not {steps}")
    digest = _behaviour_digest(adapter, has_master)
    keys = {
        "environment": str(getattr(env, "metadata", {}).get("name", type(env).__name__)),
        "agents": agents,
        "max_steps": steps,
        "observation": layout.observation_size,
        "state": adapter.state_size,
        "action": ", ".join(
            f"{'choice' if head.is_categorical else 'box'} of {head.size}" for head in layout.heads
        ),
    }
    adapter.description = EnvDescription(
        keys=as_json(keys),
        digest=digest,
        agents=agents,
        max_steps=steps,
        observation_size=layout.observation_size,
        state_size=adapter.state_size,
        heads=layout.heads,
        metric_names=adapter.env_metric_names + _ADDED_METRICS,
        main_metric_names=[*adapter.env_metric_names[:4], "reward"],
        has_master=has_master,
    )
    return adapter


def _behaviour_digest(adapter: Adapter, has_master: bool) -> str:
    """Plays at random and hashes what is seen. Stored runs record the hash: never change it."""
    digest = hashlib.sha256()
    rng = random.Random(0)
    steps = 0
    for episode in range(_EPISODES):
        adapter.reset(episode)
        if episode == 0:
            adapter.env_state_size = _state_size(adapter.env)
            _warn_of_masks(adapter)
        while adapter.terminated is None:
            actions = _random_actions(adapter, rng)
            refined = adapter.refine(actions) if has_master else None
            before_step = [adapter.observations, adapter.active, adapter.state().copy(), refined]
            for array in [*before_step, adapter.step(actions)]:
                digest.update(b"kept" if array is None else array.tobytes())
            steps += 1
        if episode == 0:
            adapter.env_metric_names = _metric_names(adapter.env)
        digest.update(repr([adapter.lives, adapter.env_metric_names, adapter.metrics()]).encode())
        if steps >= _ENOUGH_STEPS:
            break
    return digest.hexdigest()[:16]


def _random_actions(adapter: Adapter, rng: random.Random) -> Floats:
    def random_part(head: Head) -> list[float]:
        if head.is_categorical:
            return [int(rng.random() * head.size)]
        return [2 * rng.random() - 1 for _ in range(head.size)]

    layout = adapter.layout
    return as_floats([[x for head in layout.heads for x in random_part(head)] for _ in layout.rows])


def _state_size(env: Any) -> int | None:
    """Returns the size of the environment's own `state()`, or None if it has none."""
    if getattr(type(env), "state", None) is pettingzoo.ParallelEnv.state:
        return None
    try:
        return env_state(env).size if callable(getattr(env, "state", None)) else None
    except NotImplementedError:
        return None


def _warn_of_masks(adapter: Adapter) -> None:
    if any(
        isinstance(observation, Mapping) and "action_mask" in observation
        for observation in adapter.live_observations.values()
    ):
        message = "an `action_mask` is observed but not obeyed: any action may be taken"
        warnings.warn(message, stacklevel=2)


def _metric_names(env: Any) -> list[str]:
    metrics = env.figures() if callable(getattr(env, "figures", None)) else {}
    if len(metrics) > _MAX_METRICS:
        raise ValueError(f"figures() gave {len(metrics)} metrics, and the limit is {_MAX_METRICS}")
    for name in metrics:
        if (
            not re.fullmatch(r"[a-z][a-z0-9_]{0,39}", str(name))
            or name in _RESERVED_COLUMNS.split()
        ):
            raise ValueError(
                f"a metric cannot be named {name!r}: use up to 40 of a-z, 0-9 and _, and not the "
                "name of another column of the results or curves"
            )
    return [name for name in metrics if name not in _ADDED_METRICS]
