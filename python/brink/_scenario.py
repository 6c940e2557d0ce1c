"""What both forms of environment know of their scenario."""

import json
from collections.abc import Mapping
from typing import Any

from brink import _native
from brink._values import Split, Stance, as_json, whole

DEFAULT_SEED = 37


class Scenario:
    """Episodes are numbered from 0 for each seed, and each `reset` moves on to the next."""

    def __init__(
        self, kind: str, seed: int, stance: Stance, split: Split, keys: Mapping[str, Any]
    ) -> None:
        experiment = as_json({"scenario": {"kind": kind, **keys}})
        self._world = _native.World(experiment, whole("seed", seed), stance, split)
        self._next_episode = 0

    @property
    def scenario(self) -> dict[str, Any]:
        """Every key of the scenario, with its defaults filled in."""
        return dict(json.loads(self._world.scenario))

    @property
    def fixed_policies(self) -> list[str]:
        """The names that `act` takes."""
        return self._world.fixed_policies

    @property
    def candidates(self) -> list[str]:
        """What the master weighs in `refine`."""
        return self._world.candidates

    def _take_episodes(self, seed: int | None, first: int | None, count: int) -> int:
        if seed is not None:
            self._world, self._next_episode = self._world.with_seed(whole("seed", seed)), 0
        first = self._next_episode if first is None else whole("episode", first)
        self._next_episode = first + count
        return first
