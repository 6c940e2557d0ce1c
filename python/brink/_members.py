"""An environment's optional members, told from those that only share their names."""

import inspect
import warnings
from collections.abc import Mapping
from numbers import Real
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

from brink._dialect import ByAgent, Dialect, find_attribute, is_environment
from brink._observations import flatten_numbers
from brink._values import Floats, as_floats

_ARGUMENT_COUNTS = {"act": [1], "refine": [1], "action_masks": [0, 1]}
"""These methods take or give actions. The others are called without arguments."""
_MAX_CYCLES = 100_000


class Members:
    def __init__(self, dialect: Dialect) -> None:
        self._dialect = dialect
        self._argument_counts: dict[str, int | None] = {}

    def method(self, name: str) -> Any:
        """Returns one of the environment's optional methods, or None."""
        if name not in self._argument_counts:
            self._argument_counts[name] = self._find_argument_count(name)
        is_usable = self._argument_counts[name] is not None
        return find_attribute(self._dialect.env, name) if is_usable else None

    def _find_argument_count(self, name: str) -> int | None:
        found = find_attribute(self._dialect.env, name)
        counts = _ARGUMENT_COUNTS.get(name, [0])
        count = next((count for count in counts if _takes(found, count)), None)
        if count is not None and name in _ARGUMENT_COUNTS:
            if wrapper := self._action_wrapper_over(name):
                message = (
                    f"`{name}` is not used, since {type(wrapper).__name__} changes the actions of "
                    "the environment that has it: define it on the wrapper"
                )
                warnings.warn(message, stacklevel=1)
                return None
        return count

    def _action_wrapper_over(self, name: str) -> Any:
        """Returns a wrapper that changes the actions of the environment that has this method."""
        outer = self._dialect.env
        while inspect.getattr_static(outer, name, None) is None:
            if not is_environment(inner := getattr(outer, "env", None)):
                break
            is_declared = isinstance(outer, gymnasium.ActionWrapper)
            if is_declared or _action_spaces(outer) != _action_spaces(inner):
                return outer
            outer = inner
        return None

    def action_masks(self, agents: ByAgent) -> ByAgent:
        method = self.method("action_masks")
        if self._argument_counts["action_masks"] != 1:
            masks = method() if method else None
            return {} if masks is None else self._dialect.split_masks(masks)
        if self._dialect.form == "by-name":
            return {agent: method(agent) for agent in agents}
        return {agent: method(self._dialect.agents.index(agent)) for agent in agents}

    @property
    def max_cycles(self) -> int | None:
        """PettingZoo's name for the length of an episode, if it has a value that could be one."""
        env = self._dialect.env
        value = getattr(getattr(env, "unwrapped", env), "max_cycles", None)
        is_plausible = isinstance(value, Real) and 1 <= float(value) <= _MAX_CYCLES
        return int(value or 0) if is_plausible and float(value or 0).is_integer() else None

    def state(self) -> Floats | None:
        """Returns the environment's own `state()` as a flat array, or None if it has none."""
        env = self._dialect.env
        method = self.method("state")
        try:
            state: Any = method() if method else None
        except NotImplementedError:
            return None
        except (AttributeError, TypeError):
            # PettingZoo's stand-in needs `metadata` to say that there is no state, and a wrapper
            # calls whatever the environment within names `state`, even its data.
            inner = getattr(getattr(env, "unwrapped", env), "state", None)
            if _takes(inner, 0) and getattr(inner, "__func__", None) is not ParallelEnv.state:
                raise
            return None
        if isinstance(state, np.ndarray) and state.dtype.kind == "f":
            return as_floats(state).ravel()
        if isinstance(state, Mapping | tuple) and hasattr(env, "state_space"):
            state = spaces.flatten(env.state_space, state)
        elif isinstance(state, Mapping):
            raise ValueError("state() gave a dictionary, so the environment needs a `state_space`")
        try:
            return None if state is None else as_floats(flatten_numbers(state))
        except (TypeError, ValueError):
            return None


def read_figures(figures: Any) -> dict[str, Any]:
    """Returns the metrics in what `figures()` gave, by their names in lower case."""
    if not isinstance(figures, Mapping):
        return {}
    metrics = {str(name).lower(): value for name, value in figures.items()}
    if len(metrics) < len(figures):
        raise ValueError(f"figures() gave names that differ only in case: {list(figures)}")
    return metrics


def _takes(function: Any, count: int) -> bool:
    try:
        inspect.signature(function).bind(*range(count))
    except TypeError:
        return False
    except ValueError:
        # A compiled function may have no signature.
        pass
    return True


def _action_spaces(env: Any) -> Any:
    space = getattr(env, "action_space", None)
    if callable(space):
        return [space(agent) for agent in getattr(env, "possible_agents", None) or []]
    return space
