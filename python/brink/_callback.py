"""What a callback of `train` receives."""

from typing import Any, Literal, NamedTuple


class Metrics(NamedTuple):
    """The metrics of one update or one evaluation of a run."""

    run: str
    """The run's id, as in the results."""
    method: str
    seed: int
    point: dict[str, Any]
    """The run's values of the swept keys."""
    phase: Literal["training", "validation", "evaluation"]
    """An update, a periodic evaluation, or the final evaluation, which ends the run."""
    updates: int
    episodes: int
    """The episodes that those updates trained on."""
    values: dict[str, float]
