"""Converts between Gymnasium's spaces and Brink's rows of numbers."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from gymnasium import spaces

from brink._values import Floats

Space: TypeAlias = spaces.Space[Any]

# Each number of an integer box is a categorical head, with at most this many choices.
_MAX_INTEGER_CHOICES = 1000


class Head(NamedTuple):
    """One part of an action: a categorical choice, or a box of continuous numbers."""

    is_categorical: bool
    size: int
    """The number of choices, or of the box's dimensions."""

    @property
    def width(self) -> int:
        """The number of columns that it takes in a row."""
        return 1 if self.is_categorical else self.size

    @property
    def mask_width(self) -> int:
        return self.size if self.is_categorical else 0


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
    ends: list[tuple[float, float]]
    """The lowest and the highest value of each column, in the environment's units."""
    flatten_mask: Callable[[Any], list[Any]]
    """Lays a mask that is nested like the space end to end."""

    @cached_property
    def mask_width(self) -> int:
        return sum(head.mask_width for head in self.heads)

    def default(self) -> Any:
        """Returns the action of the first choices and the middle of each box."""
        return self.decode(np.zeros(self.width, np.float32))

    def encode_mask(self, mask: Any) -> list[Any]:
        """Returns a flag for each choice of each categorical head. None allows them all."""
        flags = [True] * self.mask_width if mask is None else self.flatten_mask(mask)
        if len(flags) != self.mask_width:
            raise ValueError(f"it has {len(flags)} flags for {self.mask_width} choices")
        # An additive mask, of 0 and -inf, would otherwise be read as its opposite.
        if not set(flags) <= {0, 1}:
            raise ValueError("it must hold only True and False, or 1 and 0")
        return flags

    @cached_property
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


def action_codec(space: Space, switch_codes: set[int] | None = None) -> ActionCodec:
    """`switch_codes` collects the integers that the masks of MultiBinary spaces hold."""
    codes = set() if switch_codes is None else switch_codes
    match space:
        case spaces.Discrete():
            start = int(space.start)
            return ActionCodec(
                [Head(True, int(space.n))],
                lambda row: int(row[0]) + start,
                lambda action: [action - start],
                [(start, start + int(space.n) - 1)],
                _leaves,
            )
        case spaces.MultiDiscrete():
            return _choices_codec(space, space.nvec, space.start)
        case spaces.MultiBinary():
            starts = np.zeros(space.shape, space.dtype)
            codec = _choices_codec(space, np.full(space.shape, 2), starts)
            return replace(codec, flatten_mask=lambda mask: _binary_flags(mask, starts.size, codes))
        case spaces.Box() if not space.is_bounded():
            raise ValueError(f"the action space {space} must have finite bounds")
        case spaces.Box() if not np.issubdtype(space.dtype, np.floating):
            counts = space.high.astype(np.float64) - space.low + 1
            if counts.max() > _MAX_INTEGER_CHOICES:
                raise ValueError(
                    f"the action space {space} has over {_MAX_INTEGER_CHOICES} integers to choose "
                    "from: use a Box of floats, and round"
                )
            return _choices_codec(space, counts, space.low)
        case spaces.Box():
            return _box_codec(space)
        case spaces.Tuple():
            return _composite_codec(
                dict(enumerate(space.spaces)), lambda parts: tuple(parts.values()), codes
            )
        case spaces.Dict():
            return _composite_codec(space.spaces, lambda parts: parts, codes)
    raise ValueError(
        f"the action space {space} is none of Discrete, MultiDiscrete, MultiBinary, Box, "
        "and Tuple or Dict of those"
    )


def joint_decoder(own: Sequence[Space]) -> Callable[[Floats], Any] | None:
    """Returns a function that decodes a row for each of these spaces at once, if they are alike."""
    first = own[0]
    if all(type(space) is spaces.Discrete and space.start == 0 for space in own):
        return lambda rows: rows.astype(np.int64).ravel().tolist()
    boxes = [space for space in own if type(space) is spaces.Box and space.dtype == first.dtype]
    if len(boxes) < len(own) or any(box.shape != first.shape for box in boxes):
        return None
    if not first.shape or not np.issubdtype(first.dtype, np.floating):
        return None
    low = np.stack([box.low for box in boxes])
    high = np.stack([box.high for box in boxes])
    return _box_decoder(low, high)


def _choices_codec(space: Space, counts: Any, starts: Any) -> ActionCodec:
    return ActionCodec(
        [Head(True, int(count)) for count in counts.flat],
        lambda row: row.astype(space.dtype).reshape(starts.shape) + starts,
        lambda action: np.reshape(action, starts.size) - starts.ravel(),
        [
            (int(low), int(low) + int(n) - 1)
            for low, n in zip(starts.flat, counts.flat, strict=True)
        ],
        _leaves,
    )


def _leaves(mask: Any) -> list[Any]:
    if isinstance(mask, np.ndarray) and mask.dtype != object:
        return list(mask.ravel().tolist())
    if isinstance(mask, tuple | list | np.ndarray):
        return [leaf for part in mask for leaf in _leaves(part)]
    return [mask]


def _binary_flags(mask: Any, switches: int, codes: set[int]) -> list[Any]:
    """Reads a mask with one entry for each switch, or else with a flag for its 0 and for its 1."""
    entries = _leaves(mask)
    if len(entries) != switches:
        return entries
    if all(isinstance(entry, (bool, float, np.bool_, np.floating)) for entry in entries):
        return [flag for may_be_on in entries for flag in (True, may_be_on)]
    codes.update(entries)
    # In Gymnasium's masks, 0 and 1 fix a switch at that value and 2 leaves it free.
    gymnasium_flags = {0: (True, False), 1: (False, True), 2: (True, True)}
    return [flag for entry in entries for flag in gymnasium_flags.get(entry, (entry, entry))]


def _centre_and_half_range(low: Any, high: Any) -> tuple[Any, Any]:
    # Halving first keeps the widest finite bounds from overflowing.
    return low / 2 + high / 2, high / 2 - low / 2


def _box_decoder(lowest: Any, highest: Any) -> Callable[[Floats], Any]:
    """Returns a function that gives arrays of the shape and the type of these bounds."""
    low = lowest.astype(np.float64).ravel()
    high = highest.astype(np.float64).ravel()
    centre, half_range = _centre_and_half_range(low, high)

    def decode(row: Floats) -> Any:
        action = centre + half_range * row.ravel().astype(np.float64)
        action = np.minimum(np.maximum(action, low), high)
        return action.astype(lowest.dtype).reshape(lowest.shape)

    return decode


def _box_codec(space: spaces.Box) -> ActionCodec:
    low = space.low.astype(np.float64).ravel()
    high = space.high.astype(np.float64).ravel()
    centre, half_range = _centre_and_half_range(low, high)
    divisor = np.where(half_range > 0, half_range, 1.0)
    return ActionCodec(
        [Head(False, low.size)],
        _box_decoder(space.low, space.high),
        lambda action: (np.reshape(action, low.size) - centre) / divisor,
        list(zip(low.tolist(), high.tolist(), strict=True)),
        _leaves,
    )


def _composite_codec(
    named: Mapping[Any, Space], pack: Callable[[dict[Any, Any]], Any], codes: set[int]
) -> ActionCodec:
    parts = {key: action_codec(space, codes) for key, space in named.items()}
    ends = accumulate(part.width for part in parts.values())
    slices = {key: slice(end - parts[key].width, end) for key, end in zip(parts, ends, strict=True)}

    def flatten_mask(mask: Any) -> list[Any]:
        if isinstance(mask, dict | Mapping):
            if unknown := mask.keys() - parts.keys():
                raise ValueError(f"the action has no part {unknown.pop()!r}")
            by_part = [mask.get(key) for key in parts]
        elif len(mask) == len(parts) and not any(np.isscalar(entry) for entry in mask):
            by_part = list(mask)
        else:
            return _leaves(mask)
        pairs = zip(parts.values(), by_part, strict=True)
        return [flag for part, own in pairs for flag in part.encode_mask(own)]

    return ActionCodec(
        [head for part in parts.values() for head in part.heads],
        lambda row: pack({key: part.decode(row[slices[key]]) for key, part in parts.items()}),
        lambda action: np.concatenate([part.encode(action[key]) for key, part in parts.items()]),
        [ends for part in parts.values() for ends in part.ends],
        flatten_mask,
    )
