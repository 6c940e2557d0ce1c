"""A built-in scenario inside the user's environment, and what the user's code does to it.

Brink steers such a scenario to a run's own episodes, and gives it the keys that a method's recipe
calls for, as long as the wrapper or subclass cannot tell.
"""

import copy
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NoReturn

import numpy as np

from brink._batch import BatchEnv
from brink._dialect import Dialect, find_attribute
from brink._parallel import ParallelEnv
from brink._scenario import ChosenEpisodes, ScenarioEnv
from brink._seeds import SEED_LIMIT


def scenario_in(env: Any) -> ScenarioEnv | None:
    """Returns the built-in scenario that the environment is or wraps."""
    inner = env if isinstance(env, ScenarioEnv) else getattr(env, "unwrapped", None)
    return inner if isinstance(inner, ScenarioEnv) else None


class _Sealed:
    """Stands in for an observation or an action, and notices any use but passing it on."""

    def __init__(self, content: Any, uses: list[object]) -> None:
        self.content = content
        self._uses = uses

    def _use(self, *_: object) -> NoReturn:
        # The user's code may catch the error, so the use is recorded too.
        self._uses.append(self)
        raise TypeError("this is looked at only to see whether it is looked at")

    __getattr__ = __getitem__ = __eq__ = __bool__ = __len__ = __float__ = __index__ = _use


class WrappedScenario:
    def __init__(self, env: Any, inner: ScenarioEnv) -> None:
        self.inner = inner
        self.kind = str(inner.scenario["kind"])
        plain = inner._sibling({})
        refine = getattr(find_attribute(env, "refine"), "__func__", None)
        self.has_scenarios_master = refine in (ParallelEnv.refine, BatchEnv.refine)
        figures = getattr(find_attribute(env, "figures"), "__func__", None)
        self.has_scenarios_figures = figures in (ParallelEnv.figures, BatchEnv.figures)
        self.keeps_agents = _agents(env) == _agents(plain)
        self.keeps_form = self.keeps_agents and self._forwards_spaces(env, plain)
        """Whether it passes observations and actions on unread."""
        self.keeps_form = self.keeps_form and self._passes_sealed(env, plain)
        self.keeps_reward = True
        self.shares_reward = True
        """Whether all agents earn the same."""

    def _forwards_spaces(self, env: Any, plain: ScenarioEnv) -> bool:
        inner = self.inner
        if not isinstance(inner, ParallelEnv) or not isinstance(plain, ParallelEnv):
            return bool(env.groups == vars(plain)["groups"])
        if inner.observation_spaces != plain.observation_spaces:
            return False
        if inner.action_spaces != plain.action_spaces:
            return False
        # A wrapper that copied the spaces when it was made would go on showing the old ones.
        inner.observation_spaces = copy.deepcopy(inner.observation_spaces)
        inner.action_spaces = copy.deepcopy(inner.action_spaces)
        dialect = Dialect(env)
        return all(
            dialect.space("observation", agent) is inner.observation_spaces[agent]
            and dialect.space("action", agent) is inner.action_spaces[agent]
            for agent in dialect.agents
        )

    def _passes_sealed(self, env: Any, plain: Any) -> bool:
        """Plays an episode in which the observations and actions cannot be read."""
        inner: Any = self.inner
        uses: list[object] = []

        def seal(value: Any) -> Any:
            is_by_agent = isinstance(value, dict)
            return {key: seal(value[key]) for key in value} if is_by_agent else _Sealed(value, uses)

        def unseal(value: Any) -> Any:
            if type(value) is dict:
                return {key: unseal(value[key]) for key in value}
            if type(value) is not _Sealed:
                raise TypeError("it has been replaced")
            return value.content

        try:
            with inner._intercepted(seal, unseal):
                unseal(env.reset(seed=0)[0])
                for _ in range(inner.scenario["slots"]):
                    unseal(env.step(seal(type(plain).act(inner, "random")))[0])
        except Exception:
            # The probe meets any fault that is the environment's own again, and reports it.
            return False
        return not uses

    def prepare(
        self, keys: Mapping[str, Any], seeds: Sequence[int], run_seed: int, is_training: bool
    ) -> None:
        """Makes the scenario play after the user's next `reset` what it would by itself."""
        self.inner._take_keys(keys)
        self.inner._chosen = ChosenEpisodes(seeds[0] % SEED_LIMIT, run_seed, seeds, is_training)

    def running_figures(self, names: list[str]) -> dict[str, Any]:
        """Returns metrics so far as `[episodes]`, as the scenario gives them for limits."""
        inner: Any = self.inner
        indices = [inner._seeded_scenario.metric_names.index(name) for name in names]
        return dict(zip(names, np.transpose(inner._running_figures(indices)), strict=True))

    def note_rewards(self, rewards: Any) -> None:
        """Takes in what the user's code gave in a step of the probe."""
        self.keeps_reward &= self._are_scenarios(rewards)
        if isinstance(self.inner, BatchEnv):
            is_padding = np.arange(np.shape(rewards)[1]) >= self.inner.agents[:, None]
            self.shares_reward &= bool(((rewards == rewards[:, :1]) | is_padding).all())
        else:
            self.shares_reward &= len({float(np.ravel(each)[0]) for each in rewards.values()}) == 1

    def _are_scenarios(self, rewards: Any) -> bool:
        own = self.inner._last_rewards
        return dict(rewards) == own if isinstance(own, dict) else np.array_equal(rewards, own)

    def check_master(self, rewards: Any) -> None:
        if self.has_scenarios_master and not self._are_scenarios(rewards):
            raise ValueError(
                f"the environment changes the reward, and the master of the {self.kind} scenario "
                "would teach the old one: set `guidance_probability` to 0, or define a `refine`"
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


def _agents(env: Any) -> list[Any]:
    if isinstance(env, BatchEnv):
        return [group.agents for group in env.groups.values()]
    return list(getattr(env, "possible_agents", []))
