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

PARTIAL_ADVICE = "give the argument with `functools.partial(factory, name=value)` as `env`"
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
            _check_table(value, key)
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
    raise _refusal(key, f"cannot be {value!r}")


def _check_table(table: Mapping[Any, Any], key: str) -> None:
    """Refuses a scenario's dictionary that would be another once it is flattened to dotted keys."""
    # A data file's `columns` mean the same when they are empty as when they are left out.
    if not _is_in_scenario(key) or key.endswith("_file.columns"):
        return
    if not table:
        raise _refusal(key, "cannot be an empty dictionary")
    for name in table:
        if not isinstance(name, str) or "." in name:
            raise _refusal(key, f"cannot have the key {name!r}, only text without dots")


def _is_in_scenario(key: str) -> bool:
    return "scenario" in key.split(".")[:-1]


def _refusal(key: str, reason: str) -> ValueError:
    advice = f". If it is for your own environment, {PARTIAL_ADVICE}"
    return ValueError(f"`{key}` {reason}{advice if _is_in_scenario(key) else ''}")
