"""One environment that has been made and probed, and the views that runs take of it."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from brink import _native
from brink._adapter import Adapter
from brink._base_adapter import BaseAdapter, Batching, Traits
from brink._batch import BatchEnv
from brink._batch_adapter import PROBED_EPISODES, BatchAdapter
from brink._batch_interface import BatchEnvironment
from brink._batch_layout import BatchLayout
from brink._dialect import Dialect
from brink._layout import AgentGroup, AgentLayout, Grouping
from brink._probe import (
    adopt_max_cycles,
    check_replay,
    fixed_policy_digest,
    pristine_copy_if_needed,
    probe,
)
from brink._seeds import seed_global_generators
from brink._spaces import Head
from brink._step_limit import StepLimit, set_step_limit
from brink._wrapped import WrappedScenario, scenario_in


@dataclass(frozen=True)
class GroupDescription:
    name: str
    agents: list[str]
    observation_size: int
    heads: list[Head]
    is_masked: bool
    ends: list[list[tuple[float, float]]]
    """For each column of an action, each agent's lowest and highest value."""


@dataclass(frozen=True)
class View:
    """An environment as the runs with some keys play it. `python/src/user_scenario.rs` reads it."""

    adapter: BaseAdapter
    groups: list[GroupDescription]
    state_size: int
    max_steps: int
    has_own_random: bool
    """Whether `random` is among the environment's own fixed policies."""
    scenario: _native.SeededScenario | None
    """The built-in scenario whose actions reach it unchanged."""
    batching: Batching | None


@dataclass(frozen=True)
class Features:
    """How a view departs from the environment as it was probed. Stored runs may lack a feature."""

    has_groups: bool = True
    obeys_masks: bool = True
    steers_scenario: bool = True
    may_pool_state: bool = True


def adapt(
    make: Callable[[int], Any], takes_size: bool, grouping: Grouping | None, limit: StepLimit
) -> BaseAdapter:
    """Makes an environment and its adapter. `make` is given the number of episodes in a batch."""
    env = make(PROBED_EPISODES)
    seed_global_generators(0)
    inner = scenario_in(env)
    wrapped = WrappedScenario(env, inner) if inner else None
    adapter: BaseAdapter
    if isinstance(env, BatchEnvironment):
        if grouping:
            raise TypeError("a batch environment has its own `groups`")
        if (declared := getattr(env, "slots", None)) is None and limit.max_steps is None:
            raise ValueError("a batch environment needs `slots`, the most steps of an episode")
        fixed_size = None if takes_size else _batch_size(env)
        batching = Batching(fixed_size, seeds_each_episode=isinstance(env, BatchEnv))
        episodes = fixed_size or PROBED_EPISODES
        env_of_size = functools.cache(lambda size: env if size == episodes else make(size))
        adapter = BatchAdapter(env_of_size, episodes, batching, Traits(0), wrapped)
    else:
        dialect = Dialect(env)
        declared = dialect.step_limit
        if isinstance(grouping, Mapping):
            # Stored groups have only the names of their agents.
            named = {str(agent): agent for agent in dialect.agents}
            grouping = {
                name: [named.get(str(agent), agent) for agent in agents]
                for name, agents in grouping.items()
            }
        adapter = Adapter(AgentLayout(dialect, grouping), Traits(0), wrapped)
    if len(adapter.groups) > 1:
        adapter.traits.reward_groups = _reward_groups(adapter)
    set_step_limit(adapter, declared, limit)
    adopt_max_cycles(adapter)
    return adapter


def _batch_size(env: BatchEnvironment) -> int:
    observations = getattr(env.reset(0), "observations", None)
    [first, *_] = BatchLayout(env).split(observations, "the observations")
    if np.ndim(first) < 2 or not len(first):
        raise ValueError(
            "reset() must return a brink.Step of [episodes, agents, size] observations"
        )
    return len(first)


class Instance:
    def __init__(self, adapter: BaseAdapter, must_repeat: bool, may_need_copies: bool) -> None:
        self.adapter = adapter
        self.env = adapter.env
        self.wrapped = adapter.wrapped
        self._must_repeat = must_repeat
        self._policy_digests: dict[str, str] = {}
        try:
            if must_repeat and may_need_copies and not (adapter.wrapped or adapter.batching):
                adapter.traits.pristine = pristine_copy_if_needed(adapter)
            self.digest, self._first_episode = probe(adapter, must_repeat)
        finally:
            self.release()

    def check_twin(self, twin: BaseAdapter) -> None:
        """Refuses a factory whose environments differ, as when the constructor draws a layout."""
        twin.traits = replace(self.adapter.traits, is_probing=True, pristine=None)
        if self.adapter.traits.pristine is not None:
            twin.traits.pristine = pristine_copy_if_needed(twin)
        check_replay(twin, self._first_episode, "in a second environment from the same factory")

    def policy_digest(self, algorithm: str) -> str | None:
        """Hashes an episode of a method, if that is one of the environment's own fixed policies."""
        if algorithm not in self._policy_digests and algorithm in self.adapter.fixed_policies:
            adapter = self.view(Features(), {}, self.adapter.traits).adapter
            self._policy_digests[algorithm] = fixed_policy_digest(
                adapter, algorithm, self._must_repeat
            )
        return self._policy_digests.get(algorithm)

    def release(self) -> None:
        if self.wrapped:
            self.wrapped.release()

    @property
    def sizes(self) -> dict[str, Any]:
        """The keys that tell an environment that has no factory from another."""
        metadata = getattr(self.env, "metadata", None) or {}
        spec = getattr(self.env, "spec", None)
        name = getattr(spec, "id", None) or type(self.env).__name__
        actions = dict.fromkeys(_describe_heads(group.heads) for group in self.adapter.groups)
        return {
            "environment": str(metadata.get("name", name)),
            "agents": self.adapter.agent_count,
            "max_steps": self.adapter.traits.max_steps,
            "observation": self.adapter.observation_size,
            "state": self.adapter.state_size,
            "action": "; ".join(actions),
        }

    @property
    def feature_keys(self) -> dict[str, Any]:
        """The further keys of an environment that has no factory, one for each of its features."""
        groups = self.adapter.groups
        keys: dict[str, Any] = {}
        if len(groups) > 1:
            keys["groups"] = ", ".join(f"{len(group.agents)} {group.name}" for group in groups)
        if self.adapter.traits.masked_agents:
            keys["masked"] = True
        if self.wrapped:
            keys["wraps"] = self.wrapped.kind
        return keys

    def effective_keys(self, keys: Mapping[str, Any]) -> dict[str, Any]:
        """Returns those of a method's keys for the wrapped scenario that change it."""
        if not self.wrapped or not keys:
            return {}
        own = self.wrapped.inner._sibling({}).scenario
        changed = self.wrapped.inner._sibling(keys).scenario
        return {key: value for key, value in keys.items() if changed.get(key) != own.get(key)}

    def view(self, features: Features, scenario_keys: dict[str, Any], like: Traits) -> View:
        """`like` gives the metrics, which must be the same throughout an experiment."""
        probed = self.adapter.traits
        traits = replace(
            probed,
            obeys_masks=features.obeys_masks,
            pools_state=probed.pools_state and features.may_pool_state,
            masked_agents=set(probed.masked_agents if features.obeys_masks else ()),
            scenario_keys=scenario_keys,
            env_metric_names=like.env_metric_names,
            reward_groups=self._rewarded(like.reward_groups),
        )
        wrapped = self.wrapped
        if not (wrapped and features.steers_scenario):
            return _describe(self.adapter.with_traits(traits, features.has_groups, False), None)
        wrapped.inner = scenario_in(self.env) or wrapped.inner
        with wrapped.with_keys(scenario_keys):
            adapter = self.adapter.with_traits(traits, features.has_groups, True)
            if scenario_keys:
                # The keys may have changed the state's size and the masks.
                probe(adapter, must_repeat=False)
            return _describe(
                adapter, wrapped.inner._seeded_scenario if wrapped.keeps_form else None
            )

    def _rewarded(self, reported: dict[str, list[Any]]) -> dict[str, list[Any]]:
        """Returns this environment's agents for each group reward that the first point has."""
        own = _reward_groups(self.adapter)
        if not reported and len(own) == 1:
            return {}
        agents = {agent for members in own.values() for agent in members}
        # A group's reward is rightly 0 only where its agents are gone, and not in another group.
        has_moved = any(not agents.isdisjoint(reported[name]) for name in reported.keys() - own)
        if has_moved or own.keys() - reported:
            raise ValueError(
                f"the experiment's first point has {', '.join(reported) or 'only one group'}, and "
                f"another has {', '.join(own)}, so the groups' rewards cannot be reported: put "
                "first a point that has every group, or give `groups` a function that names them "
                "alike throughout"
            )
        return {name: own.get(name, []) for name in reported}


def _reward_groups(adapter: BaseAdapter) -> dict[str, list[Any]]:
    return {f"reward_{group.name}": group.agents for group in adapter.groups}


def _describe_heads(heads: list[Head]) -> str:
    return ", ".join(
        f"{'choice' if head.is_categorical else 'box'} of {head.size}" for head in heads
    )


def _describe(adapter: BaseAdapter, scenario: _native.SeededScenario | None) -> View:
    def describe(group: AgentGroup) -> GroupDescription:
        return GroupDescription(
            name=group.name,
            agents=[str(agent) for agent in group.agents],
            observation_size=group.observation_size,
            heads=group.heads,
            is_masked=group.agents[0] in adapter.traits.masked_agents,
            ends=adapter.ends(group),
        )

    groups = [describe(group) for group in adapter.groups]
    has_own_random = "random" in adapter.fixed_policies
    steps = adapter.traits.max_steps
    return View(
        adapter, groups, adapter.state_size, steps, has_own_random, scenario, adapter.batching
    )
