"""The latencies of an episode's tasks, whose distribution the report plots."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

LatencyCounts = tuple[list[int], list[int], float]
"""The finished and the unfinished tasks, counted by their steps, and a step's length."""


class TaskLatencies(NamedTuple):
    """What an environment's `task_latencies()` returns. Each list has an entry for each task."""

    finished: ArrayLike
    """The whole steps that each finished task took, from its arrival on."""
    unfinished: ArrayLike = ()
    """The whole steps that each other task has waited so far."""
    slot_s: float = 1.0
    """The length of a step."""


def from_counts(counts: LatencyCounts) -> TaskLatencies:
    finished, unfinished, slot_s = counts
    steps = np.arange(len(finished))
    return TaskLatencies(steps.repeat(finished), steps.repeat(unfinished), slot_s)


def to_counts(given: Any, max_steps: int) -> LatencyCounts:
    if not isinstance(given, TaskLatencies):
        raise TypeError(f"task_latencies() must give a brink.TaskLatencies, not {given!r:.60}")
    if not 0 < given.slot_s < np.inf:
        raise ValueError(f"task_latencies() gave `slot_s` = {given.slot_s}, which must be positive")
    lists = [np.asarray(steps, np.float64).ravel() for steps in (given.finished, given.unfinished)]
    steps = np.concatenate(lists)
    is_valid = (steps >= 0) & (steps <= max_steps) & (steps == np.round(steps))
    if not is_valid.all():
        raise ValueError(
            f"task_latencies() gave {steps[~is_valid][0]}, and each latency must be a whole number "
            f"of steps from 0 to {max_steps}"
        )
    length = int(steps.max(initial=-1)) + 1
    finished, unfinished = (np.bincount(part.astype(int), minlength=length) for part in lists)
    return finished.tolist(), unfinished.tolist(), float(given.slot_s)
