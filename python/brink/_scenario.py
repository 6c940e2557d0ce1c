"""What `ParallelEnv` and `BatchEnv` share."""

import json
from collections.abc import Mapping
from typing import Any

from brink import _native
from brink._spaces import Head
from brink._values import Split, Stance, as_json, non_negative_int

DEFAULT_SEED = 37


class ScenarioEnv:
    """An environment that plays a built-in scenario.

    Episodes are numbered from 0 for each seed, and each `reset` moves on to the next.
    """

    def __init__(
        self, kind: str, seed: int, stance: Stance, split: Split, keys: Mapping[str, Any]
    ) -> None:
        experiment = as_json({"scenario": {"kind": kind, **keys}})
        self._seeded_scenario = _native.SeededScenario(
            experiment, non_negative_int("seed", seed), stance, split
        )
        self._next_episode = 0

    @property
    def scenario(self) -> dict[str, Any]:
        """Every key of the scenario, with its defaults filled in."""
        return dict(json.loads(self._seeded_scenario.scenario))

    @property
    def fixed_policies(self) -> list[str]:
        """The names that `act` takes."""
        return self._seeded_scenario.fixed_policies

    @property
    def candidates(self) -> list[str]:
        """The candidates that the master compares in `refine`."""
        return self._seeded_scenario.candidates

    @property
    def _heads(self) -> list[Head]:
        return [Head(**fields) for fields in self._seeded_scenario.heads]

    def _take_episodes(self, seed: int | None, first: int | None, count: int) -> int:
        """Reserves `count` consecutive episodes, and returns the number of the first."""
        if seed is not None:
            self._seeded_scenario = self._seeded_scenario.with_seed(non_negative_int("seed", seed))
            self._next_episode = 0
        first = self._next_episode if first is None else non_negative_int("episode", first)
        self._next_episode = first + count
        return first
