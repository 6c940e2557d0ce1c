"""What looks right in any one step, and shows over the probe's episodes to be misread."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from brink._adapter import Adapter

# A feature is lost if single precision has fewer values than this within its range.
_MIN_LEVELS = 8
# A range below either of these may be only the rounding of a constant.
_MIN_RANGE = 1e-3
_MIN_RELATIVE_RANGE = 1e-12


class Doubts:
    def __init__(self, adapter: Adapter) -> None:
        self._adapter = adapter
        self._has_active_agent = False
        self._ranges: dict[Any, tuple[NDArray[np.float64], NDArray[np.float64]]] = {}

    def note_step(self) -> None:
        self._has_active_agent |= bool(self._adapter.active.any())
        for agent, observation in self._adapter.presence.acting.items():
            flat = self._adapter.layout.flatten(agent, observation)
            low, high = self._ranges.get(agent, (flat, flat))
            self._ranges[agent] = (np.minimum(low, flat), np.maximum(high, flat))

    def check(self) -> None:
        if not self._has_active_agent:
            raise ValueError(
                'the infos had "active" False for every agent in every step. Brink reads that as '
                "an action without effect, and learns nothing from it: give the key another name"
            )
        codes = self._adapter.layout.switch_codes
        if codes and 2 not in codes:
            raise ValueError(
                "the action mask of a MultiBinary space holds the integers 0 and 1, which has two "
                "readings. If 1 allows a switch to be on, give the mask as bool. In Gymnasium's "
                "reading 0 and 1 fix a switch at that value and 2 frees it, but no mask held a 2"
            )
        for agent, (low, high) in self._ranges.items():
            if columns := _lost_columns(low, high):
                column = columns[0]
                raise ValueError(
                    f"number {column} of the flattened observation of {agent} stays between "
                    f"{low[column]} and {high[column]}, which single precision can barely tell "
                    "apart: subtract its offset in the environment"
                )


def _lost_columns(low: NDArray[np.float64], high: NDArray[np.float64]) -> list[int]:
    with np.errstate(invalid="ignore", over="ignore"):
        span = high - low
        rounded = high.astype(np.float32)
        is_coarse = span < _MIN_LEVELS * np.spacing(np.abs(rounded))
        is_signal = span > np.maximum(_MIN_RANGE, _MIN_RELATIVE_RANGE * np.abs(high))
        is_rounded = (rounded != high) | (low.astype(np.float32) != low)
    return [int(column) for column in np.flatnonzero(is_coarse & is_signal & is_rounded)]
