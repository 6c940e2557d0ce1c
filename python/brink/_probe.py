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

from brink._adapter import Adapter, own_state
from brink._spaces import Head
from brink._values import Floats, as_json, floats, whole

_EPISODES = 8
# No further episode begins after this many.
_ENOUGH_STEPS = 500
_MOST_DECISIONS = 20_000_000
_MOST_FIGURES = 100
_OUR_FIGURES = ["reward", "steps"]
_COLUMNS = """
    method seed train_s policy weights_sha256 run mixed device episode episodes updates
    policy_loss cloning_loss entropy approximate_kl clip_fraction value_loss explained_variance
    td_loss q_value master_asked master_policy master_refine
"""


@dataclass(frozen=True)
class Description:
    keys: str
    digest: str
    sizes: list[int]
    heads: list[Head]
    figures: list[str]
    main_figures: list[str]
    has_master: bool


def adapt(env: Any, max_steps: int | None) -> Adapter | None:
    if env is None:
        if max_steps is not None:
            raise TypeError("`max_steps` goes with `env`: a scenario has the key `slots`")
        return None
    adapter = Adapter(env, max_steps)
    layout, steps = adapter.layout, whole("max_steps", adapter.max_steps)
    agents, has_master = len(layout.rows), callable(getattr(env, "refine", None))
    most = _MOST_DECISIONS // agents
    if not 1 <= steps <= most:
        raise ValueError(f"`max_steps` must be between 1 and {most}, not {steps}")
    digest = _play(adapter, has_master)
    keys = {
        "environment": str(getattr(env, "metadata", {}).get("name", type(env).__name__)),
        "agents": agents,
        "max_steps": steps,
        "observation": layout.observation,
        "state": adapter.state_size,
        "action": ", ".join(f"{'choice' if is_it else 'box'} of {n}" for is_it, n in layout.heads),
    }
    adapter.description = Description(
        keys=as_json(keys),
        digest=digest,
        sizes=[agents, steps, layout.observation, adapter.state_size],
        heads=layout.heads,
        figures=adapter.own_figures + _OUR_FIGURES,
        main_figures=[*adapter.own_figures[:4], "reward"],
        has_master=has_master,
    )
    return adapter


def _play(adapter: Adapter, has_master: bool) -> str:
    digest, rng, steps = hashlib.sha256(), random.Random(0), 0
    for episode in range(_EPISODES):
        adapter.reset(episode)
        if episode == 0:
            adapter.own_state_size = _state_size(adapter.env)
            _warn_of_masks(adapter)
        while adapter.terminated is None:
            actions = _random_actions(adapter, rng)
            better = adapter.refine(actions) if has_master else None
            seen = [adapter.observations, adapter.active, adapter.state().copy(), better]
            for array in [*seen, adapter.step(actions)]:
                digest.update(b"kept" if array is None else array.tobytes())
            steps += 1
        if episode == 0:
            adapter.own_figures = _figure_names(adapter.env)
        digest.update(repr([adapter.lives, adapter.own_figures, adapter.figures()]).encode())
        if steps >= _ENOUGH_STEPS:
            break
    return digest.hexdigest()[:16]


def _random_actions(adapter: Adapter, rng: random.Random) -> Floats:
    def part(is_categorical: bool, size: int) -> list[float]:
        if is_categorical:
            return [int(rng.random() * size)]
        return [2 * rng.random() - 1 for _ in range(size)]

    layout = adapter.layout
    return floats([[x for head in layout.heads for x in part(*head)] for _ in layout.rows])


def _state_size(env: Any) -> int | None:
    if getattr(type(env), "state", None) is pettingzoo.ParallelEnv.state:
        return None
    try:
        return own_state(env).size if callable(getattr(env, "state", None)) else None
    except NotImplementedError:
        return None


def _warn_of_masks(adapter: Adapter) -> None:
    if any(isinstance(seen, Mapping) and "action_mask" in seen for seen in adapter.seen.values()):
        message = "an `action_mask` is observed but not obeyed: any action may be taken"
        warnings.warn(message, stacklevel=2)


def _figure_names(env: Any) -> list[str]:
    given = env.figures() if callable(getattr(env, "figures", None)) else {}
    if len(given) > _MOST_FIGURES:
        raise ValueError(f"figures() gave {len(given)} figures, and the limit is {_MOST_FIGURES}")
    for name in given:
        if not re.fullmatch(r"[a-z][a-z0-9_]{0,39}", str(name)) or name in _COLUMNS.split():
            raise ValueError(
                f"a figure cannot be named {name!r}: use up to 40 of a-z, 0-9 and _, and not the "
                "name of another column of the results or curves"
            )
    return [name for name in given if name not in _OUR_FIGURES]
