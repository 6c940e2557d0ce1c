"""What `ParallelEnv` and `BatchEnv` share."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

from brink import _native
from brink._spaces import Head
from brink._values import Split, Stance, as_json, non_negative_int

DEFAULT_SEED = 37

Interceptor = Callable[[Any], Any]

_NO_KEYS = "{}"


class ChosenEpisodes(NamedTuple):
    """The episodes that a run wants of a scenario that it reaches only through the user's code."""

    given_seed: int
    """The seed that the user's `reset` is given."""
    run_seed: int
    episode_seeds: Sequence[int]
    is_training: bool


def _unchanged(value: Any) -> Any:
    return value


class ScenarioEnv:
    """An environment that plays a built-in scenario.

    Episodes are numbered from 0 for each seed, and each `reset` moves on to the next.
    """

    _KEYED_ATTRIBUTES: ClassVar[list[str]]
    """All the attributes that follow from the scenario's keys."""

    def __init__(
        self, kind: str, seed: int, stance: Stance, split: Split, keys: Mapping[str, Any]
    ) -> None:
        experiment = as_json({"scenario": {"kind": kind, **keys}})
        self._seeded_scenario = _native.SeededScenario(
            experiment, non_negative_int("seed", seed), stance, split
        )
        self._next_episode = 0
        self._arguments = {"kind": kind, "seed": seed, "stance": stance, "split": split, **keys}
        self._added_keys = _NO_KEYS
        self._set_aside: dict[str, dict[str, Any]] = {}
        self._chosen: ChosenEpisodes | None = None
        self._last_rewards: Any = None
        self._pass_observations: Interceptor = _unchanged
        self._pass_actions: Interceptor = _unchanged

    def __getstate__(self) -> dict[str, Any]:
        """A copy has no episode under way, and keeps what a subclass has set."""
        remade = {name for name in vars(self._sibling({})) if name.startswith("_")} | {"agents"}
        unkeyed = {} if self._added_keys == _NO_KEYS else self._set_aside[_NO_KEYS]
        kept = {name: value for name, value in (vars(self) | unkeyed).items() if name not in remade}
        return kept | {"_arguments": self._arguments}

    def __setstate__(self, state: dict[str, Any]) -> None:
        # The sibling is made from the state, and then supplies what that lacks.
        vars(self).update(state)
        vars(self).update(vars(self._sibling({})) | state)

    @property
    def scenario(self) -> dict[str, Any]:
        """Every key of the scenario, with its defaults filled in."""
        return dict(json.loads(self._seeded_scenario.scenario))

    @cached_property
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

    def _take_chosen(self, seed: int | None, first: int | None) -> ChosenEpisodes | None:
        """Returns the episodes that a run wants, unless this `reset` asks for others."""
        chosen = self._chosen
        self._chosen = None
        if chosen is None or first is not None or seed not in (None, chosen.given_seed):
            return None
        # Should the user's code reset again, that must follow from the seed too.
        self._next_episode = chosen.given_seed
        return chosen

    def _sibling(self, keys: Mapping[str, Any]) -> "ScenarioEnv":
        """Makes the plain scenario, with those of `keys` that the user has not set."""
        raise NotImplementedError

    def _take_keys(self, keys: Mapping[str, Any]) -> None:
        """Becomes `_sibling(keys)` in place, so that the user's code around it stays."""
        wanted = json.dumps(keys, sort_keys=True)
        if wanted == self._added_keys:
            return
        names = self._KEYED_ATTRIBUTES
        self._set_aside[self._added_keys] = {name: vars(self)[name] for name in names}
        attributes = self._set_aside.get(wanted) or vars(self._sibling(keys))
        vars(self).update({name: attributes[name] for name in names})
        self._added_keys = wanted

    @contextmanager
    def _intercepted(self, observations: Interceptor, actions: Interceptor) -> Iterator[None]:
        self._pass_observations = observations
        self._pass_actions = actions
        try:
            yield
        finally:
            self._pass_observations = self._pass_actions = _unchanged
