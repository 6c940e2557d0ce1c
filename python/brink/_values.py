"""Users' arguments, in the forms that the native half takes."""

import json
import math
import operator
import os
from collections.abc import Mapping
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats: TypeAlias = NDArray[np.float32]
Flags: TypeAlias = NDArray[np.bool_]
PathLike: TypeAlias = str | os.PathLike[str]
Stance: TypeAlias = Literal["cooperative", "independent"]
Split: TypeAlias = Literal["evaluation", "validation", "training"]

_DEEPEST = 8
_LARGEST = 2**63 - 1


def floats(values: ArrayLike) -> Floats:
    array = np.asarray(values, np.float32, order="C")
    return array if array.flags.aligned else array.copy()


def whole(name: str, value: int) -> int:
    if not 0 <= (number := operator.index(value)) <= _LARGEST:
        raise ValueError(f"`{name}` must be between 0 and {_LARGEST}, not {number}")
    return number


def as_json(keys: Mapping[str, Any]) -> str:
    """Takes what an experiment file could hold, and its like among tuples, paths and NumPy."""
    return json.dumps(_plain(keys, "", _DEEPEST))


def _plain(value: object, key: str, depth: int) -> object:
    if depth == 0:
        raise ValueError(f"`{key}` is nested too deeply")
    match value:
        case np.ndarray() | np.generic():
            return _plain(value.tolist(), key, depth - 1)
        case Mapping():
            prefix = f"{key}." if key else ""
            return {str(k): _plain(v, f"{prefix}{k}", depth - 1) for k, v in value.items()}
        case list() | tuple() | range():
            return [_plain(item, key, depth - 1) for item in value]
        case os.PathLike():
            return os.fspath(value)
        case str():
            return value
        case float() if math.isfinite(value):
            return value
        case int() if abs(value) <= _LARGEST:
            return value
    raise ValueError(f"`{key}` cannot be {value!r}")
