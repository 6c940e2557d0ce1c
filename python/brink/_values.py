"""Converts users' arguments to the forms that the native half takes."""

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

_MAX_DEPTH = 8
_MAX_INT = 2**63 - 1


def as_floats(values: ArrayLike) -> Floats:
    """Returns a contiguous, aligned float32 array, which Rust can read as a slice."""
    array = np.asarray(values, np.float32, order="C")
    return array if array.flags.aligned else array.copy()


def as_flags(name: str, values: ArrayLike) -> Flags:
    """Returns a contiguous bool array of values that are all 0 or 1."""
    array = np.asarray(values)
    flags = np.asarray(array != 0, order="C")
    # An additive mask, of 0 and -inf, would otherwise be read as its opposite.
    if array.dtype != np.bool_ and not np.array_equal(array, flags):
        raise ValueError(f"`{name}` must hold only True and False, or 1 and 0")
    return flags


def non_negative_int(name: str, value: int) -> int:
    if not 0 <= (number := operator.index(value)) <= _MAX_INT:
        raise ValueError(f"`{name}` must be between 0 and {_MAX_INT}, not {number}")
    return number


def as_json(keys: Mapping[str, Any]) -> str:
    """Serialises what an experiment file could hold, and also tuples, paths and NumPy's types."""
    return json.dumps(_to_json_value(keys, "", _MAX_DEPTH))


def _to_json_value(value: object, key: str, depth: int) -> object:
    if depth == 0:
        raise ValueError(f"`{key}` is nested too deeply")
    match value:
        case np.ndarray() | np.generic():
            return _to_json_value(value.tolist(), key, depth - 1)
        case Mapping():
            prefix = f"{key}." if key else ""
            return {
                str(name): _to_json_value(item, f"{prefix}{name}", depth - 1)
                for name, item in value.items()
            }
        case list() | tuple() | range():
            return [_to_json_value(item, key, depth - 1) for item in value]
        case os.PathLike():
            return os.fspath(value)
        case str():
            return value
        case float() if math.isfinite(value):
            return value
        case int() if abs(value) <= _MAX_INT:
            return value
    raise ValueError(f"`{key}` cannot be {value!r}")
