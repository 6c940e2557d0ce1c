"""Turns scenario keys, which hold only what a file can, back into a factory's arguments."""

import argparse
import copy
import dataclasses
import enum
import inspect
import re
from collections.abc import Mapping, MutableMapping
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

from brink._values import PARTIAL_ADVICE

# An argument without a default has at most its annotation, perhaps as text, to show its type.
_ANNOTATED_EXAMPLES = {
    r"(numpy|np|npt)?\.?(typing\.)?(ndarray|NDArray)": np.zeros(0, np.int64),
    r"(typing\.)?[tT]uple": (),
    r"(pathlib\.(_local\.)?)?Path": Path(),
}


class KeyRefusal(ValueError):
    """A scenario key that cannot be used. The reason reads on from the key's name."""

    def __init__(self, key: str, reason: str) -> None:
        super().__init__(f"`scenario.{key}` {reason}")
        self.scenario_key = key
        self.reason = reason


def example_of(parameter: inspect.Parameter) -> Any:
    """Returns a value of the type that the parameter takes, or None if nothing shows that."""
    if parameter.default is not None and parameter.default is not parameter.empty:
        return parameter.default
    text = inspect.formatannotation(parameter.annotation).strip("'").removeprefix("Optional[")
    examples = _ANNOTATED_EXAMPLES.items()
    return next((example for pattern, example in examples if re.match(rf"{pattern}\b", text)), None)


def rebuild(keys: Mapping[str, Any], examples: Mapping[Any, Any], prefix: str = "") -> Any:
    """Returns the entries that dotted keys set, each in the type of its example."""
    known = {str(name): name for name in examples}
    entries: dict[Any, Any] = {}
    tables: dict[Any, dict[str, Any]] = {}
    for key, value in keys.items():
        # An example's own key may have a dot in it, as "2.4GHz" has.
        matches = [text for text in known if f"{key}.".startswith(f"{text}.")]
        if not matches and prefix and re.match(r"[^.]*\d\.\d", key):
            reason = f"has a dot that may be part of a dictionary's key: {PARTIAL_ADVICE}"
            raise KeyRefusal(prefix + key, reason)
        text = max(matches, key=len, default=key.partition(".")[0])
        name = known.get(text, text)
        if not matches and {type(each) for each in examples} == {int} and text.isdecimal():
            name = int(text)
        if text != key:
            tables.setdefault(name, {})[key.removeprefix(f"{text}.")] = value
        else:
            entries[name] = _converted(prefix + key, value, examples.get(name))
    for name, table in tables.items():
        if name in entries:
            raise KeyRefusal(f"{prefix}{name}", "is set both as a whole and in its parts")
        entries[name] = _merged(f"{prefix}{name}", table, examples.get(name))
    return entries


def _merged(key: str, table: Mapping[str, Any], example: Any) -> Any:
    """Returns a copy of the example in which the table's keys are changed, and the rest kept."""
    if example is None or isinstance(example, str | int | float):
        return rebuild(table, {}, f"{key}.")
    if isinstance(example, Mapping):
        merged = copy.deepcopy(example if isinstance(example, MutableMapping) else dict(example))
        merged.update(rebuild(table, merged, f"{key}."))
        return merged
    fields = copy.deepcopy(_fields(key, example))
    changes = rebuild(table, fields, f"{key}.")
    if unknown := changes.keys() - fields.keys():
        reason = f"is no field of {type(example).__name__}, which has {', '.join(fields)}"
        raise KeyRefusal(f"{key}.{min(unknown)}", reason)
    if dataclasses.is_dataclass(example) and not isinstance(example, type):
        return dataclasses.replace(example, **fields | changes)
    return type(example)(**fields | changes)


def _fields(key: str, example: Any) -> dict[str, Any]:
    if dataclasses.is_dataclass(example) and not isinstance(example, type):
        names = [field.name for field in dataclasses.fields(example) if field.init]
        return {name: getattr(example, name) for name in names}
    if isinstance(example, SimpleNamespace | argparse.Namespace):
        return vars(example)
    if hasattr(example, "_asdict"):
        return dict(example._asdict())
    raise KeyRefusal(
        key,
        f"is a {type(example).__name__}, whose parts cannot be set: use a dictionary or a "
        f"dataclass, or {PARTIAL_ADVICE}",
    )


def _converted(key: str, value: Any, example: Any) -> Any:
    match value, example:
        case dict(), _:
            return _merged(key, value, example)
        case _, enum.Enum():
            members = type(example).__members__
            for name, member in members.items():
                if value in (name, member.value):
                    return member
            raise KeyRefusal(key, f"must be one of {', '.join(members)}, not {value!r}")
        case list(), np.ndarray():
            return _array(key, value, example.dtype)
        case list(), tuple() | list() | set() | frozenset():
            parts = list(example)
            parts = parts if len(parts) == len(value) else (parts or [None])[:1] * len(value)
            items = [_converted(key, *pair) for pair in zip(value, parts, strict=True)]
            return getattr(example, "_make", type(example))(items)
        case str(), Path():
            return Path(value)
        case int(), float() if not isinstance(value, bool):
            return float(value)
    return copy.deepcopy(value)


def _array(key: str, value: list[Any], dtype: Any) -> Any:
    try:
        array = np.array(value)
    except ValueError:
        raise KeyRefusal(key, "must have rows of one length, since it is an array") from None
    if array.dtype.kind not in "iuf" or dtype.kind not in "iuf":
        return array
    cast = array.astype(dtype)
    # A default of whole numbers must not round what is given in its place.
    is_kept = dtype.kind == "f" or array.dtype.kind != "f" and np.array_equal(cast, array)
    return cast if is_kept else array
