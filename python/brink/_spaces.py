"""Converts between Gymnasium's spaces and Brink's rows of numbers."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from gymnasium import spaces

from brink._values import Floats

Space: TypeAlias = spaces.Space[Any]


class Head(NamedTuple):
    """One part of an action: a categorical choice, or a box of continuous numbers."""

    is_categorical: bool
    size: int
    """The number of choices, or of the box's dimensions."""

    @property
    def width(self) -> int:
        """The number of columns that it takes in a row."""
        return 1 if self.is_categorical else self.size


def action_space(heads: Sequence[Head]) -> Space:
    if all(head.is_categorical for head in heads):
        return spaces.MultiDiscrete([head.size for head in heads])
    parts: list[Space] = [
        spaces.Discrete(head.size) if head.is_categorical else spaces.Box(-1.0, 1.0, (head.size,))
        for head in heads
    ]
    return parts[0] if len(parts) == 1 else spaces.Tuple(parts)


@dataclass(frozen=True)
class ActionCodec:
    """Converts between a space's actions and rows.

    A row has an index from 0 for each choice, and numbers in [-1, 1] for each box.
    """

    heads: list[Head]
    decode: Callable[[Floats], Any]
    encode: Callable[[Any], Any]

    @property
    def width(self) -> int:
        return sum(head.width for head in self.heads)

    def contains(self, action: Any) -> bool:
        """Works like the space's `contains`, but ignores types and allows for rounding."""
        try:
            row = np.asarray(self.encode(action), np.float64)
        except (TypeError, ValueError, LookupError):
            return False
        if row.shape != (self.width,):
            return False
        column_heads = [head for head in self.heads for _ in range(head.width)]
        return all(
            number in range(head.size) if head.is_categorical else abs(number) <= 1 + 1e-5
            for number, head in zip(row.tolist(), column_heads, strict=True)
        )


def action_codec(space: Space) -> ActionCodec:
    match space:
        case spaces.Discrete():
            start = int(space.start)
            return ActionCodec(
                [Head(True, int(space.n))],
                lambda row: int(row[0]) + start,
                lambda action: [action - start],
            )
        case spaces.MultiDiscrete():
            return _choices_codec(space, space.nvec, space.start)
        case spaces.MultiBinary():
            return _choices_codec(
                space, np.full(space.shape, 2), np.zeros(space.shape, space.dtype)
            )
        case spaces.Box() if not np.issubdtype(space.dtype, np.floating):
            raise ValueError(f"the action space {space} holds integers: use MultiDiscrete")
        case spaces.Box() if not space.is_bounded():
            raise ValueError(f"the action space {space} must have finite bounds")
        case spaces.Box():
            return _box_codec(space)
        case spaces.Tuple():
            return _composite_codec(
                dict(enumerate(space.spaces)), lambda parts: tuple(parts.values())
            )
        case spaces.Dict():
            return _composite_codec(space.spaces, lambda parts: parts)
    raise ValueError(
        f"the action space {space} is none of Discrete, MultiDiscrete, MultiBinary, Box, "
        "and Tuple or Dict of those"
    )


def _choices_codec(space: Space, counts: Any, starts: Any) -> ActionCodec:
    return ActionCodec(
        [Head(True, int(count)) for count in counts.flat],
        lambda row: row.astype(space.dtype).reshape(starts.shape) + starts,
        lambda action: np.reshape(action, starts.size) - starts.ravel(),
    )


def _box_codec(space: spaces.Box) -> ActionCodec:
    low = space.low.astype(np.float64).ravel()
    high = space.high.astype(np.float64).ravel()
    # Halving first keeps the widest finite bounds from overflowing.
    centre = low / 2 + high / 2
    half_range = high / 2 - low / 2
    divisor = np.where(half_range > 0, half_range, 1.0)

    def decode(row: Floats) -> Any:
        action = np.minimum(np.maximum(centre + half_range * row, low), high)
        return action.astype(space.dtype).reshape(space.shape)

    return ActionCodec(
        [Head(False, low.size)],
        decode,
        lambda action: (np.reshape(action, low.size) - centre) / divisor,
    )


def _composite_codec(
    named: Mapping[Any, Space], pack: Callable[[dict[Any, Any]], Any]
) -> ActionCodec:
    parts = {key: action_codec(space) for key, space in named.items()}
    ends = accumulate(part.width for part in parts.values())
    slices = {key: slice(end - parts[key].width, end) for key, end in zip(parts, ends, strict=True)}
    return ActionCodec(
        [head for part in parts.values() for head in part.heads],
        lambda row: pack({key: part.decode(row[slices[key]]) for key, part in parts.items()}),
        lambda action: np.concatenate([part.encode(action[key]) for key, part in parts.items()]),
    )


class AgentLayout:
    """Assigns a row to each agent of a PettingZoo parallel environment."""

    def __init__(self, env: Any) -> None:
        if callable(env) or not hasattr(env, "step"):
            raise TypeError(f"`env` must be an environment that has been made, not {env!r}")
        if hasattr(env, "agent_iter"):
            raise TypeError("`env` must be a parallel environment: call its parallel_env()")
        agents = list(getattr(env, "possible_agents", []))
        if not agents:
            raise ValueError("the environment must list its agents in `possible_agents`")
        self.rows = {agent: row for row, agent in enumerate(dict.fromkeys(agents))}
        self.codecs = {agent: action_codec(env.action_space(agent)) for agent in agents}
        self.heads = self.codecs[agents[0]].heads
        if not self.heads or any(head.size == 0 for head in self.heads):
            raise ValueError(f"the action space {env.action_space(agents[0])} is empty")
        for agent in agents:
            if self.codecs[agent].heads != self.heads:
                raise ValueError(
                    f"the agents' actions may differ only in their bounds, but {agents[0]} has "
                    f"{env.action_space(agents[0])} and {agent} has {env.action_space(agent)}"
                )
        self._spaces = {agent: env.observation_space(agent) for agent in agents}
        self._widths = {agent: spaces.flatdim(space) for agent, space in self._spaces.items()}
        self.observation_size = max(1, *self._widths.values())

    def row_of(self, agent: Any) -> int:
        if agent not in self.rows:
            raise ValueError(f"{agent!r} is not in the environment's `possible_agents`")
        return self.rows[agent]

    def stack_observations(self, observations: Mapping[Any, Any]) -> Floats:
        """Returns a row for each agent. Zeros pad narrower observations, and absent agents."""
        rows = np.zeros((len(self.rows), self.observation_size), np.float32)
        for agent, observation in observations.items():
            row = self.row_of(agent)
            width = self._widths[agent]
            flat = np.asarray(spaces.flatten(self._spaces[agent], observation))
            if flat.size != width:
                raise ValueError(
                    f"the observation of {agent} has {flat.size} numbers, and its space {width}"
                )
            rows[row, :width] = flat
        return rows

    def decode_actions(self, rows: Floats, agents: Sequence[Any]) -> dict[Any, Any]:
        return {agent: self.codecs[agent].decode(rows[self.rows[agent]]) for agent in agents}
