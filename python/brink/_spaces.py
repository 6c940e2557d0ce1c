"""Between Gymnasium's spaces and Brink's rows of numbers."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, TypeAlias

import numpy as np
from gymnasium import spaces

from brink._values import Floats

# Whether it is categorical, and its choices or its size.
Head: TypeAlias = tuple[bool, int]
Space: TypeAlias = spaces.Space[Any]


def action_space(heads: Sequence[Head]) -> Space:
    if all(is_categorical for is_categorical, _ in heads):
        return spaces.MultiDiscrete([size for _, size in heads])
    parts: list[Space] = [
        spaces.Discrete(size) if is_categorical else spaces.Box(-1.0, 1.0, (size,))
        for is_categorical, size in heads
    ]
    return parts[0] if len(parts) == 1 else spaces.Tuple(parts)


@dataclass(frozen=True)
class Codec:
    """A row has an index from 0 for each choice, and numbers in [-1, 1] for each box."""

    heads: list[Head]
    decode: Callable[[Floats], Any]
    encode: Callable[[Any], Any]

    @property
    def width(self) -> int:
        return sum(1 if is_categorical else size for is_categorical, size in self.heads)

    def holds(self, action: Any) -> bool:
        """Like the space's `contains`, but whatever the types, and with room for rounding."""
        try:
            row = np.asarray(self.encode(action), np.float64)
        except (TypeError, ValueError, LookupError):
            return False
        if row.shape != (self.width,):
            return False
        counts = [n if is_it else 0 for is_it, n in self.heads for _ in range(1 if is_it else n)]
        return all(
            number in range(count) if count else abs(number) <= 1 + 1e-5
            for number, count in zip(row.tolist(), counts, strict=True)
        )


def codec(space: Space) -> Codec:
    match space:
        case spaces.Discrete():
            start = int(space.start)
            return Codec(
                [(True, int(space.n))], lambda row: int(row[0]) + start, lambda a: [a - start]
            )
        case spaces.MultiDiscrete():
            return _choices(space, space.nvec, space.start)
        case spaces.MultiBinary():
            return _choices(space, np.full(space.shape, 2), np.zeros(space.shape, space.dtype))
        case spaces.Box() if not np.issubdtype(space.dtype, np.floating):
            raise ValueError(f"the action space {space} holds integers: use MultiDiscrete")
        case spaces.Box() if not space.is_bounded():
            raise ValueError(f"the action space {space} must have finite bounds")
        case spaces.Box():
            return _box(space)
        case spaces.Tuple():
            return _joined(dict(enumerate(space.spaces)), lambda parts: tuple(parts.values()))
        case spaces.Dict():
            return _joined(space.spaces, lambda parts: parts)
    raise ValueError(
        f"the action space {space} is none of Discrete, MultiDiscrete, MultiBinary, Box, "
        "and Tuple or Dict of those"
    )


def _choices(space: Space, counts: Any, starts: Any) -> Codec:
    return Codec(
        [(True, int(count)) for count in counts.flat],
        lambda row: row.astype(space.dtype).reshape(starts.shape) + starts,
        lambda action: np.reshape(action, starts.size) - starts.ravel(),
    )


def _box(space: spaces.Box) -> Codec:
    low, high = space.low.astype(np.float64).ravel(), space.high.astype(np.float64).ravel()
    centre, reach = low / 2 + high / 2, high / 2 - low / 2
    divisor = np.where(reach > 0, reach, 1.0)

    def decode(row: Floats) -> Any:
        action = np.minimum(np.maximum(centre + reach * row, low), high)
        return action.astype(space.dtype).reshape(space.shape)

    return Codec(
        [(False, low.size)], decode, lambda a: (np.reshape(a, low.size) - centre) / divisor
    )


def _joined(named: Mapping[Any, Space], pack: Callable[[dict[Any, Any]], Any]) -> Codec:
    parts = {key: codec(space) for key, space in named.items()}
    ends = accumulate(part.width for part in parts.values())
    places = {k: slice(end - parts[k].width, end) for k, end in zip(parts, ends, strict=True)}
    return Codec(
        [head for part in parts.values() for head in part.heads],
        lambda row: pack({key: part.decode(row[places[key]]) for key, part in parts.items()}),
        lambda action: np.concatenate([part.encode(action[key]) for key, part in parts.items()]),
    )


class Layout:
    """A PettingZoo parallel environment's agents as rows."""

    def __init__(self, env: Any) -> None:
        if callable(env) or not hasattr(env, "step"):
            raise TypeError(f"`env` must be an environment that has been made, not {env!r}")
        if hasattr(env, "agent_iter"):
            raise TypeError("`env` must be a parallel environment: call its parallel_env()")
        agents = list(getattr(env, "possible_agents", []))
        if not agents:
            raise ValueError("the environment must list its agents in `possible_agents`")
        self.rows = {agent: row for row, agent in enumerate(dict.fromkeys(agents))}
        self.codecs = {agent: codec(env.action_space(agent)) for agent in agents}
        self.heads, self.action = self.codecs[agents[0]].heads, self.codecs[agents[0]].width
        if not self.heads or any(size == 0 for _, size in self.heads):
            raise ValueError(f"the action space {env.action_space(agents[0])} is empty")
        for agent in agents:
            if self.codecs[agent].heads != self.heads:
                raise ValueError(
                    f"the agents' actions may differ only in their bounds, but {agents[0]} has "
                    f"{env.action_space(agents[0])} and {agent} has {env.action_space(agent)}"
                )
        self._spaces = {agent: env.observation_space(agent) for agent in agents}
        self._widths = {agent: spaces.flatdim(space) for agent, space in self._spaces.items()}
        self.observation = max(1, *self._widths.values())

    def row_of(self, agent: Any) -> int:
        if agent not in self.rows:
            raise ValueError(f"{agent!r} is not in the environment's `possible_agents`")
        return self.rows[agent]

    def observe(self, observations: Mapping[Any, Any]) -> Floats:
        """Pads with zeros: narrower observations, and the rows of agents that are absent."""
        rows = np.zeros((len(self.rows), self.observation), np.float32)
        for agent, observation in observations.items():
            row, width = self.row_of(agent), self._widths[agent]
            flat = np.asarray(spaces.flatten(self._spaces[agent], observation))
            if flat.size != width:
                raise ValueError(
                    f"the observation of {agent} has {flat.size} numbers, and its space {width}"
                )
            rows[row, :width] = flat
        return rows

    def decode(self, rows: Floats, agents: Sequence[Any]) -> dict[Any, Any]:
        return {agent: self.codecs[agent].decode(rows[self.rows[agent]]) for agent in agents}
