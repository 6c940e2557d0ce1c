"""Decides at which step Brink cuts an environment's episodes short."""

from dataclasses import dataclass, replace
from typing import Any, Literal

from brink._base_adapter import BaseAdapter
from brink._probe import probe

_ASSUMED_STEPS = 1000
_MAX_DECISIONS = 20_000_000


@dataclass(frozen=True)
class StepLimit:
    """The key `max_steps`, and how the factory took it, if it did."""

    max_steps: Any = None
    taken: Literal["by-name", "among-any"] | None = None


def set_step_limit(adapter: BaseAdapter, declared: Any, given: StepLimit) -> None:
    """An environment that was given `max_steps` ends itself, perhaps with a last step's reward."""
    most = _MAX_DECISIONS // adapter.agent_count
    # A batch without `slots` has no other limit.
    is_passed_on = given.taken and not (adapter.batching and declared is None)
    limit = declared if is_passed_on or given.max_steps is None else given.max_steps
    passed_on = _count(given.max_steps, most) if is_passed_on else None
    assumed = min(max(_ASSUMED_STEPS, 2 * (passed_on or 0)), most)
    steps = assumed if limit is None else _count(limit, most)
    if steps is None:
        raise ValueError(f"`max_steps` must be between 1 and {most}, and whole, not {limit!r}")
    adapter.traits.max_steps = steps
    adapter.traits.is_limit_assumed = limit is None
    if passed_on and not adapter.wrapped and (limit is None or given.taken == "among-any"):
        # It may leave the cut to its caller, or have swallowed a keyword that it does not know.
        too_many = passed_on + 2 if given.taken == "among-any" else steps
        if too_many <= steps and _lasts(adapter, too_many):
            adapter.traits.max_steps = passed_on
            adapter.traits.is_limit_assumed = False


def _count(value: Any, most: int) -> int | None:
    is_number = hasattr(value, "__index__") or isinstance(value, float)
    return int(value) if is_number and 1 <= value <= most and value == int(value) else None


def _lasts(adapter: BaseAdapter, steps: int) -> bool:
    """Returns whether an episode of random play reaches so many steps."""
    traits = adapter.traits
    adapter.traits = replace(traits, max_steps=steps, is_limit_assumed=False, masked_agents=set())
    probe(adapter, must_repeat=False)
    adapter.traits = traits
    return adapter.steps == steps
