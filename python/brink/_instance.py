"""One environment that has been made and probed, and the views that runs take of it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from brink import _native
from brink._adapter import Adapter, Traits
from brink._dialect import ONLY_AGENT, Dialect
from brink._layout import AgentLayout, Group, Grouping
from brink._probe import check_replay, pristine_copy_if_needed, probe
from brink._seeds import seed_global_generators
from brink._spaces import Head
from brink._values import non_negative_int
from brink._wrapped import WrappedScenario, scenario_in

_DEFAULT_MAX_STEPS = 1000
_MAX_DECISIONS = 20_000_000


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

    adapter: Adapter
    groups: list[GroupDescription]
    state_size: int
    max_steps: int
    has_own_random: bool
    """Whether `random` is among the environment's own fixed policies."""
    scenario: _native.SeededScenario | None
    """The built-in scenario whose actions reach it unchanged."""


@dataclass(frozen=True)
class Features:
    """How a view departs from the environment as it was probed. Stored runs may lack a feature."""

    has_groups: bool = True
    obeys_masks: bool = True
    steers_scenario: bool = True
    may_pool_state: bool = True


class Instance:
    def __init__(
        self,
        env: Any,
        grouping: Grouping | None,
        max_steps: int | None,
        must_repeat: bool,
        may_need_copies: bool,
    ) -> None:
        seed_global_generators(0)
        self.env = env
        self.dialect = Dialect(env)
        self._grouping = grouping
        layout = AgentLayout(self.dialect, grouping)
        inner = scenario_in(env)
        self.wrapped = WrappedScenario(self.dialect, inner) if inner else None
        traits = _initial_traits(layout, max_steps)
        self.adapter = Adapter(layout, traits, self.wrapped)
        try:
            if must_repeat and not inner and may_need_copies:
                traits.pristine = pristine_copy_if_needed(self.adapter)
            self.digest, self._first_episode = probe(self.adapter, must_repeat)
        finally:
            self.release()

    def check_twin(self, env: Any) -> None:
        """Refuses a factory whose environments differ, as when the constructor draws a layout."""
        dialect = Dialect(env)
        inner = scenario_in(env)
        wrapped = WrappedScenario(dialect, inner) if inner else None
        traits = replace(self.adapter.traits, is_probing=True, pristine=None)
        twin = Adapter(AgentLayout(dialect, self._grouping), traits, wrapped)
        if self.adapter.traits.pristine is not None:
            traits.pristine = pristine_copy_if_needed(twin)
        check_replay(twin, self._first_episode, "in a second environment from the same factory")

    def release(self) -> None:
        if self.wrapped:
            self.wrapped.release()

    @property
    def sizes(self) -> dict[str, Any]:
        """The keys that tell an environment that has no factory from another."""
        layout = self.adapter.layout
        metadata = getattr(self.env, "metadata", None) or {}
        spec = getattr(self.env, "spec", None)
        name = getattr(spec, "id", None) or type(self.env).__name__
        actions = dict.fromkeys(_describe_heads(group.heads) for group in layout.groups)
        return {
            "environment": str(metadata.get("name", name)),
            "agents": len(layout.rows),
            "max_steps": self.adapter.traits.max_steps,
            "observation": layout.observation_size,
            "state": self.adapter.state_size,
            "action": "; ".join(actions),
        }

    @property
    def feature_keys(self) -> dict[str, Any]:
        """The further keys of an environment that has no factory, one for each of its features."""
        groups = self.adapter.layout.groups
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
            reward_groups={name: self._rewarded(name) for name in like.reward_groups},
        )
        grouping = self._grouping if features.has_groups else lambda _: ONLY_AGENT
        wrapped = self.wrapped if features.steers_scenario else None
        if not wrapped:
            return _describe(Adapter(AgentLayout(self.dialect, grouping), traits), None)
        with wrapped.with_keys(scenario_keys):
            adapter = Adapter(AgentLayout(self.dialect, grouping), traits, wrapped)
            if scenario_keys:
                # The keys may have changed the state's size and the masks.
                probe(adapter, must_repeat=False)
            return _describe(
                adapter, wrapped.inner._seeded_scenario if wrapped.keeps_form else None
            )

    def _rewarded(self, metric: str) -> list[Any]:
        groups = self.adapter.layout.groups
        return next((group.agents for group in groups if _reward_name(group) == metric), [])


def _reward_name(group: Group) -> str:
    return f"reward_{group.name}"


def _initial_traits(layout: AgentLayout, max_steps: int | None) -> Traits:
    limit = layout.dialect.step_limit if max_steps is None else max_steps
    steps = _DEFAULT_MAX_STEPS if limit is None else non_negative_int("max_steps", limit)
    most_steps = _MAX_DECISIONS // len(layout.rows)
    if not 1 <= steps <= most_steps:
        raise ValueError(f"`max_steps` must be between 1 and {most_steps}, not {steps}")
    groups = layout.groups if len(layout.groups) > 1 else []
    reward_groups = {_reward_name(group): group.agents for group in groups}
    return Traits(steps, is_limit_assumed=limit is None, reward_groups=reward_groups)


def _describe_heads(heads: list[Head]) -> str:
    return ", ".join(
        f"{'choice' if head.is_categorical else 'box'} of {head.size}" for head in heads
    )


def _describe(adapter: Adapter, scenario: _native.SeededScenario | None) -> View:
    def describe(group: Group) -> GroupDescription:
        by_agent = [adapter.layout.codecs[agent].ends for agent in group.agents]
        return GroupDescription(
            name=group.name,
            agents=[str(agent) for agent in group.agents],
            observation_size=group.observation_size,
            heads=group.heads,
            is_masked=group.agents[0] in adapter.traits.masked_agents,
            ends=[list(column) for column in zip(*by_agent, strict=True)],
        )

    groups = [describe(group) for group in adapter.layout.groups]
    has_own_random = "random" in adapter.dialect.fixed_policies
    steps = adapter.traits.max_steps
    return View(adapter, groups, adapter.state_size, steps, has_own_random, scenario)
