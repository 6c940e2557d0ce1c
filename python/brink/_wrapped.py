"""A built-in scenario inside the user's environment, and what the wrapper does to it.

Brink steers such a scenario to a run's own episodes, and gives it the keys that a method's recipe
calls for, as long as the wrapper cannot tell.
"""

import copy
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from brink._dialect import ByAgent, Dialect, find_attribute
from brink._parallel import ChosenEpisode, ParallelEnv
from brink._seeds import SEED_LIMIT

_EPISODES = 2


def scenario_in(env: Any) -> ParallelEnv | None:
    """Returns the built-in scenario that the environment is or wraps."""
    inner = getattr(env, "unwrapped", None)
    return inner if isinstance(inner, ParallelEnv) else None


class _Watched(dict[Any, Any]):
    """A dictionary that notices when any of its values is read or replaced."""

    is_touched = False

    def _touch(self) -> None:
        self.is_touched = True

    def __iter__(self) -> Iterator[Any]:
        # With this overridden, `dict(self)` and `{**self}` go through `__getitem__`.
        return super().__iter__()


def _touching(name: str) -> Any:
    def method(self: _Watched, *arguments: Any, **keywords: Any) -> Any:
        self._touch()
        return getattr(dict, name)(self, *arguments, **keywords)

    return method


for _name in "__getitem__ __setitem__ __or__ get values items pop copy update".split():
    setattr(_Watched, _name, _touching(_name))


class WrappedScenario:
    def __init__(self, dialect: Dialect, inner: ParallelEnv) -> None:
        self.inner = inner
        self.kind = str(inner.scenario["kind"])
        self.keeps_form = self._forwards_spaces(dialect)
        """Whether the wrapper passes observations and actions on unread."""
        self.keeps_reward = True
        self.shares_reward = True
        """Whether all agents earn the same."""
        refine = find_attribute(dialect.env, "refine")
        self.has_scenarios_master = getattr(refine, "__func__", None) is ParallelEnv.refine
        self._watch(dialect)

    def _forwards_spaces(self, dialect: Dialect) -> bool:
        inner = self.inner
        plain = inner._sibling({})
        if dialect.agents != plain.possible_agents:
            return False
        if inner.observation_spaces != plain.observation_spaces:
            return False
        if inner.action_spaces != plain.action_spaces:
            return False
        # A wrapper that copied the spaces when it was made would go on showing these.
        inner.observation_spaces = copy.deepcopy(inner.observation_spaces)
        inner.action_spaces = copy.deepcopy(inner.action_spaces)
        return all(
            dialect.space("observation", agent) is inner.observation_spaces[agent]
            and dialect.space("action", agent) is inner.action_spaces[agent]
            for agent in dialect.agents
        )

    def _watch(self, dialect: Dialect) -> None:
        """Finds out whether the wrapper touches the observations and the actions."""
        if not self.keeps_form:
            return
        inner = self.inner
        exchanged: list[_Watched] = []

        def watch_output(observations: dict[Any, Any]) -> dict[Any, Any]:
            exchanged.append(_Watched(observations))
            return exchanged[-1]

        def read_input(actions: Mapping[Any, Any]) -> dict[Any, Any]:
            self.keeps_form &= isinstance(actions, _Watched)
            return dict(dict.items(actions)) if isinstance(actions, _Watched) else dict(actions)

        with inner._intercepted(watch_output, read_input):
            for episode in range(_EPISODES):
                self.prepare({}, 0, episode, is_training=True)
                observations = dialect.reset(episode).observations
                for _ in range(inner.max_cycles):
                    self.keeps_form &= observations is exchanged[-1]
                    if not self.keeps_form or not dialect.listed_agents():
                        break
                    actions = _Watched(inner.act("random"))
                    exchanged.append(actions)
                    observations = dialect.step(actions).observations
        self.keeps_form &= not any(watched.is_touched for watched in exchanged)

    def prepare(
        self, keys: Mapping[str, Any], run_seed: int, episode_seed: int, is_training: bool
    ) -> None:
        """Makes the scenario play after the wrapper's next `reset` what it would unwrapped."""
        self.inner._take_keys(keys)
        given_seed = episode_seed % SEED_LIMIT
        self.inner._chosen = ChosenEpisode(given_seed, run_seed, episode_seed, is_training)

    def note_rewards(self, rewards: ByAgent) -> None:
        """Takes in what the wrapper gave in a step of the probe."""
        self.keeps_reward &= self._are_scenarios(rewards)
        self.shares_reward &= len({float(np.ravel(value)[0]) for value in rewards.values()}) == 1

    def _are_scenarios(self, rewards: ByAgent) -> bool:
        return dict(rewards) == self.inner._last_rewards

    def check_master(self, rewards: ByAgent) -> None:
        if self.has_scenarios_master and not self._are_scenarios(rewards):
            raise ValueError(
                f"the wrapper changes the reward, and the master of the {self.kind} scenario would "
                "teach the old one: set `guidance_probability` to 0, or give the wrapper a `refine`"
            )

    @contextmanager
    def with_keys(self, keys: Mapping[str, Any]) -> Iterator[None]:
        self.inner._take_keys(keys)
        try:
            yield
        finally:
            self.release()

    def release(self) -> None:
        """Leaves the scenario as the user made it."""
        self.inner._take_keys({})
        self.inner._chosen = None
