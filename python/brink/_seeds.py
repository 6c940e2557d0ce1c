"""The global generators, those of spaces, and those that an environment fails to seed."""

import pickle
import random
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import islice
from types import ModuleType
from typing import Any, Self

import numpy as np
from gymnasium import spaces

# NumPy's legacy generator takes only seeds below this.
SEED_LIMIT = 2**32
# An environment often gives its own generator the same seed, so the global ones get another.
_GLOBAL_STREAM = 0x9E3779B9
_MAX_DEPTH = 6
_MAX_OBJECTS = 10_000
_MAX_ITEMS = 16


def seed_global_generators(seed: int) -> None:
    random.seed(seed ^ _GLOBAL_STREAM)
    np.random.seed(seed ^ _GLOBAL_STREAM)


def nested_spaces(given: Iterable[Any]) -> list[spaces.Space[Any]]:
    """Returns the spaces among these values, and all their parts."""
    found = []
    for value in given:
        if isinstance(value, spaces.Space):
            found.append(value)
        if isinstance(value, spaces.Dict | spaces.Tuple):
            found += nested_spaces(value.values() if isinstance(value, spaces.Dict) else value)
    return found


def seed_spaces(own: list[spaces.Space[Any]], seed: int) -> None:
    """Gives the spaces one generator, since `Space.seed` takes some 10 µs for each of them."""
    generator = np.random.default_rng(seed + SEED_LIMIT)
    for space in own:
        space._np_random = generator


class CallerGenerators:
    """Puts the global generators back as the caller had them, when its block ends."""

    def __enter__(self) -> Self:
        self._python_state = random.getstate()
        self._numpy_state = np.random.get_state(legacy=False)
        return self

    def __exit__(self, *_: object) -> None:
        random.setstate(self._python_state)
        np.random.set_state(self._numpy_state)

    @contextmanager
    def restored(self) -> Iterator[None]:
        """Gives the caller's own code its generators, between two episodes."""
        self.__exit__()
        try:
            yield
        finally:
            self.__enter__()


def generator_states(env: Any) -> dict[str, bytes]:
    """Returns the state of each generator that is near the top of the environment, by its path."""
    states = {}
    seen: set[int] = set()
    level = [("env", env)]
    for _ in range(_MAX_DEPTH):
        below = []
        for path, value in level:
            if id(value) in seen or len(seen) > _MAX_OBJECTS:
                continue
            seen.add(id(value))
            if isinstance(value, np.random.Generator | np.random.RandomState):
                states[path] = pickle.dumps(value)
            elif type(value) is random.Random:
                states[path] = pickle.dumps(value.getstate())
            else:
                below += _children(path, value)
        level = below
    return states


def _children(path: str, value: Any) -> list[tuple[str, Any]]:
    if isinstance(value, Mapping | list | tuple):
        items = value.items() if isinstance(value, Mapping) else enumerate(value)
        return [(f"{path}[{key!r}]", item) for key, item in islice(items, _MAX_ITEMS)]
    if isinstance(value, type | ModuleType):
        return []
    return [(f"{path}.{name}", item) for name, item in getattr(value, "__dict__", {}).items()]
