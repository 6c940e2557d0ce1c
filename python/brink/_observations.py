"""Turns observations into flat arrays, whatever types their numbers have."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from brink._spaces import Space


def observation_width(space: Space) -> int:
    if not space.is_np_flattenable:
        raise ValueError(f"the observation space {space} has no fixed size")
    return spaces.flatdim(space)


def flatten_observation(space: Space, observation: Any) -> NDArray[np.float64]:
    if isinstance(observation, dict) and not isinstance(space, spaces.Dict):
        # Some environments put a mask beside the observation, and declare only the latter's space.
        observation = observation.get("observation", observation)
    return _flatten(space, observation)


def flatten_numbers(value: Any) -> NDArray[np.float64]:
    """Lays numbers end to end, even if they are in a ragged list."""
    try:
        return np.asarray(value, np.float64).ravel()
    except ValueError:
        if not isinstance(value, list | tuple | np.ndarray):
            raise
        return np.concatenate([flatten_numbers(part) for part in value])


def _flatten(space: Space, value: Any) -> NDArray[np.float64]:
    """Unlike Gymnasium's `flatten`, this never rounds a number to the type of its space."""
    if isinstance(space, (spaces.Box, spaces.MultiBinary)):
        return flatten_numbers(value)
    if isinstance(space, spaces.Discrete):
        return _one_hots(value, [int(space.start)], [int(space.n)])
    if isinstance(space, spaces.MultiDiscrete):
        return _one_hots(value, space.start.ravel().tolist(), space.nvec.ravel().tolist())
    if isinstance(space, spaces.Dict):
        if missing := [key for key in space if not isinstance(value, Mapping) or key not in value]:
            raise ValueError(f"it has no key {missing[0]!r}")
        return np.concatenate([_flatten(part, value[key]) for key, part in space.items()])
    if isinstance(space, spaces.Tuple):
        if len(value) != len(space):
            raise ValueError(f"it has {len(value)} parts")
        return np.concatenate([_flatten(*pair) for pair in zip(space, value, strict=True)])
    return np.asarray(spaces.flatten(space, value), np.float64)


def _one_hots(value: Any, starts: list[int], counts: list[int]) -> NDArray[np.float64]:
    numbers = flatten_numbers(value).tolist()
    if len(numbers) != len(counts):
        raise ValueError(f"it has {len(numbers)} numbers")
    flat = np.zeros(sum(counts))
    offset = 0
    for number, start, count in zip(numbers, starts, counts, strict=True):
        if not (number.is_integer() and start <= number < start + count):
            raise ValueError(f"{number:g} is no whole number from {start} to {start + count - 1}")
        flat[offset + int(number) - start] = 1
        offset += count
    return flat
