"""Converts between a batch environment's arrays by group and Brink's rows."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from brink._batch_interface import Group
from brink._layout import AgentGroup, check_group_name
from brink._spaces import Space, action_codec
from brink._values import Flags, Floats

# An action may lie this far outside its box, as a share of the box, and count as rounding.
_TOLERANCE = 1e-5


def _are_boxes(space: Space) -> list[bool]:
    """Returns for each column of an action whether it belongs to a Box."""
    if isinstance(space, spaces.Tuple | spaces.Dict):
        parts = space.values() if isinstance(space, spaces.Dict) else space
        return [is_box for part in parts for is_box in _are_boxes(part)]
    return [isinstance(space, spaces.Box)] * action_codec(space).width


class BatchGroup:
    """One group's arrays, whose first two axes are the episodes and the agents."""

    def __init__(self, name: str, group: Group, observation_size: int | None) -> None:
        if not isinstance(group, Group) or not isinstance(group.agents, int | np.integer):
            raise TypeError(f"`groups[{name!r}]` must be a brink.Group(agents, two spaces)")
        if group.agents < 1:
            raise ValueError(f"the group {name!r} needs at least one agent")
        if not isinstance(group.observation_space, spaces.Box | spaces.MultiBinary):
            raise ValueError(
                f"the observation space of {name!r} must be a Box, since it is an array"
            )
        check_group_name(name)
        codec = action_codec(group.action_space)
        self.name = name
        self.size = int(group.agents)
        self.action_size = codec.width
        self.mask_size = codec.mask_width
        self.observation_size = observation_size or spaces.flatdim(group.observation_space)
        agents = [f"{name}_{index}" for index in range(self.size)]
        self.described = AgentGroup(name, agents, self.observation_size, codec.heads)

        heads = [head for head in codec.heads for _ in range(head.width)]
        self._is_choice = np.array([head.is_categorical for head in heads])
        self._has_only_choices = bool(self._is_choice.all())
        # A choice is its index, whatever the space's `start`, and a box keeps its own bounds.
        columns = zip(heads, codec.ends, _are_boxes(group.action_space), strict=True)
        self.ends = [ends if is_box else (0, head.size - 1) for head, ends, is_box in columns]
        low, high = np.array(self.ends, np.float64).T
        self._low = low.astype(np.float32)
        self._high = high.astype(np.float32)
        self._centre = np.where(self._is_choice, low, low / 2 + high / 2).astype(np.float32)
        self._starts = low.astype(np.int64) if self._has_only_choices and low.any() else None
        self._radius = np.where(self._is_choice, 1, high / 2 - low / 2).astype(np.float32)

    def decode(self, rows: Floats) -> NDArray[Any]:
        """Turns `[episodes · agents, columns]` into the environment's actions."""
        actions = rows[:, : self.action_size].reshape(-1, self.size, self.action_size)
        if self._has_only_choices:
            indices = actions.astype(np.int64)
            return indices if self._starts is None else indices + self._starts
        scaled: Floats = actions * self._radius + self._centre
        np.maximum(scaled, self._low, out=scaled)
        np.minimum(scaled, self._high, out=scaled)
        return scaled

    def checked_actions(self, source: str, given: Any, active: Flags) -> NDArray[Any]:
        """Returns actions from the user's code in the form that `decode` gives.

        `active` has a flag for each row. Any other row may hold anything.
        """
        actions = np.asarray(given)
        shape = (len(active) // self.size, self.size, self.action_size)
        if actions.shape not in (shape, shape[:2] if self.action_size == 1 else shape):
            raise ValueError(
                f"{source} gave {self.name} actions of shape {actions.shape}, not {shape}"
            )
        actions = actions.reshape(shape)
        slack = _TOLERANCE * self._radius
        is_valid = (actions >= self._low - slack) & (actions <= self._high + slack)
        if actions.dtype.kind == "f":
            is_valid &= (actions == np.floor(actions)) | ~self._is_choice
        is_fault = ~is_valid & active.reshape(-1, self.size, 1)
        if is_fault.any():
            episode, agent, _ = np.argwhere(is_fault)[0]
            action = actions[episode, agent].tolist()
            raise ValueError(
                f"{source} gave {self.name} {agent} {action}, which is not in its space"
            )
        actions = np.where(is_valid, actions, self._low)
        return actions.astype(np.int64 if self._has_only_choices else np.float32)

    def encode(self, actions: NDArray[Any]) -> Floats:
        """Reverses `decode`."""
        rows = (actions - self._centre) / np.where(self._radius > 0, self._radius, 1)
        return np.asarray(rows, np.float32).reshape(-1, self.action_size)


class BatchLayout:
    def __init__(self, env: Any, observation_size: int | None = None) -> None:
        """`observation_size` overrides what the only group's space says."""
        declared = getattr(env, "groups", None)
        if not isinstance(declared, Mapping) or not declared:
            raise ValueError("a batch environment needs `groups`, a dictionary of brink.Group")
        self.groups = [
            BatchGroup(name, group, observation_size) for name, group in declared.items()
        ]

    def split(self, given: Any, what: str) -> list[Any]:
        """Returns each group's part of an array or a dictionary, with None for one left out."""
        names = [group.name for group in self.groups]
        if given is None:
            return [None] * len(names)
        if not isinstance(given, dict | Mapping):
            if len(names) > 1:
                raise ValueError(f"{what} must be a dictionary with the groups {names}")
            return [given]
        if unknown := given.keys() - names:
            raise ValueError(f"{what} name the group {unknown.pop()!r}, which is none of {names}")
        return [given.get(name) for name in names]

    def join(self, parts: list[Any]) -> Any:
        """Reverses `split`."""
        named = {group.name: part for group, part in zip(self.groups, parts, strict=True)}
        return parts[0] if len(parts) == 1 else named

    def arrays(
        self, given: Any, what: str, episodes: int, widths: list[int] | None
    ) -> list[NDArray[Any] | None]:
        """Returns each group's part as `[episodes · agents, width]`, or with no `widths` flat."""
        arrays: list[NDArray[Any] | None] = []
        for index, (group, part) in enumerate(
            zip(self.groups, self.split(given, what), strict=True)
        ):
            if part is None:
                arrays.append(None)
                continue
            array = np.asarray(part)
            shape = (episodes, group.size, *(widths[index : index + 1] if widths else ()))
            has_size = (
                array.size == episodes * group.size * widths[index] if widths else array.ndim == 2
            )
            if array.shape[:2] != shape[:2] or not has_size:
                axes = "[episodes, agents, size]" if widths else "[episodes, agents]"
                raise ValueError(
                    f"{what} of {group.name} have the shape {array.shape}, not {axes} = {shape}"
                )
            arrays.append(array.reshape(episodes * group.size, *shape[2:]))
        return arrays

    def rows(self, episodes: int) -> list[slice]:
        """Returns where each group's rows lie among all."""
        ends = np.cumsum([0, *(episodes * group.size for group in self.groups)]).tolist()
        return [slice(start, end) for start, end in zip(ends, ends[1:], strict=False)]
