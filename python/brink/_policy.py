"""A policy that Brink has trained."""

import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from copy import copy
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike

from brink import _native
from brink._batch import BatchEnv
from brink._batch_interface import BatchEnvironment, Step
from brink._batch_layout import BatchLayout
from brink._dialect import ByAgent, Dialect, is_environment
from brink._layout import AgentGroup, AgentLayout
from brink._memory import Memory
from brink._presence import is_active
from brink._scenario import ScenarioEnv
from brink._source import KIND, wrapped_keys
from brink._values import Flags, Floats, PathLike, Stance, as_flags, as_floats
from brink._wrapped import scenario_in


@dataclass(frozen=True)
class BoundPolicy:
    """What `Policy.on` returns. `evaluate` plays its policy on environments of its own."""

    policy: "Policy"
    act: Callable[..., Any]

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self.act(*arguments, **keywords)

    def reset(self) -> None:
        """Begins an episode, as `Policy.reset` does."""
        self.policy.reset()


class Policy:
    """A policy from the file in the results' `policy` column. It takes its likeliest actions."""

    def __init__(self, path: PathLike) -> None:
        self._policy = _native.Policy(os.fspath(path))
        self._path = os.path.abspath(path)
        self._memory = Memory(self._path, [group.state_size for group in self._policy.groups])

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._path,)

    def __copy__(self) -> "Policy":
        """Shares the weights that were loaded, and has a memory of its own."""
        other = object.__new__(type(self))
        other.__dict__ = self.__dict__ | {"_memory": self._memory.blank()}
        return other

    @property
    def seed(self) -> int:
        return self._policy.seed

    @property
    def scenario(self) -> dict[str, Any]:
        """The keys of the scenario that it was trained in, `kind` among them."""
        return dict(json.loads(self._policy.scenario))

    @property
    def stance(self) -> Stance:
        return cast(Stance, self._policy.stance)

    @property
    def groups(self) -> dict[str, list[str]]:
        """The names of the agents that each group had in training, if they had names."""
        return {group.name: group.agents for group in self._policy.groups}

    @property
    def is_masked(self) -> bool:
        """Whether it was trained with action masks, and so needs them to act."""
        return any(group.is_masked for group in self._policy.groups)

    @property
    def is_recurrent(self) -> bool:
        """Whether it has memory, and so needs `reset()` before each episode."""
        return self._memory.is_recurrent

    def reset(self) -> None:
        """Begins an episode: a policy with memory forgets the last."""
        self._memory.reset()

    def act(
        self,
        observations: ArrayLike,
        action_masks: ArrayLike | None = None,
        *,
        group: str | None = None,
        active: ArrayLike | None = None,
    ) -> Floats:
        """Maps `[..., agents, observation]` to `[..., agents, action]`, as `BatchEnv` has them.

        It makes no choice that `action_masks`, `[..., agents, flags]`, forbids. A head with no
        allowed choice keeps them all. If it has several groups, the agents are those of `group`.

        An agent whose flag in `active`, `[..., agents]`, is false gets zeros and remembers nothing
        of this step. A policy with memory needs these flags, or `True` for all.
        """
        names = list(self.groups)
        if group not in names and (group is not None or len(names) > 1):
            raise ValueError(f"`group` must be one of {names}, not {group!r}")
        masks = None if action_masks is None else as_flags("action_masks", action_masks)
        if active is None and self.is_recurrent:
            raise ValueError(
                f"{self._path} has memory, which waits while an agent is idle: pass the "
                "environment's flags as `active=`, or `active=True` if no agent is ever idle"
            )
        return self._act(names.index(group) if group else 0, as_floats(observations), masks, active)

    __call__ = act

    def check_fit(self, env: Any) -> None:
        """Raises `ValueError` with the reason if it cannot play in the environment."""
        if callable(env) and not is_environment(env):
            raise TypeError(
                f"{env!r} is no environment but may make one: call it, and pass the environment "
                "that you will step"
            )
        with self._recipe_applied(env):
            if isinstance(env, BatchEnvironment) and self.scenario["kind"] == KIND:
                self._batch_player(env)
            elif isinstance(env, ScenarioEnv):
                self._check_scenario(env._seeded_scenario)
            else:
                self._fitting_layout(env)

    def on(self, env: Any) -> BoundPolicy:
        """Returns a function from the environment's observations to the policy's actions.

        Both are in the environment's own form. The function obeys action masks, and takes the
        infos as a second argument, which it needs if the masks are there or the policy has memory.
        Raises `ValueError` with the reason if the policy cannot play in the environment.

        With memory, call the function's `reset()` before each episode, and give it a batch's whole
        `Step`.

        An agent that has the name of one in training acts as that one did.
        A built-in scenario within `env` takes the keys that the policy's method gave it.
        """
        self.check_fit(env)
        if inner := scenario_in(env):
            inner._take_keys(wrapped_keys(self.scenario))
        # Each function has a memory of its own, since each plays its own environment.
        player = copy(self) if self.is_recurrent else self
        if isinstance(env, BatchEnvironment):
            return BoundPolicy(player, player._batch_player(env))
        layout = self._fitting_layout(env)
        dialect = layout.dialect
        needs_masks = self.is_masked and inner is None

        def act(observations: Any, infos: Any = None) -> Any:
            by_agent = dialect.split(observations, "the observations")
            # An agent that has just finished is given its last observation, and takes no action.
            listed = dialect.listed_agents()
            agents = by_agent if listed is None else listed
            live = {agent: by_agent[agent] for agent in agents if agent in by_agent}
            if by_agent and not live:
                # Its episode is over or has not begun, so these may be another environment's.
                if layout.has_mask_method:
                    raise ValueError(
                        "none of these agents is in the `agents` of the environment whose masks "
                        "the policy reads: reset it, or call `on` with the one that you step"
                    )
                live = {agent: by_agent[agent] for agent in layout.rows if agent in by_agent}
            infos_by_agent = dialect.split_infos(infos)
            masks = layout.find_masks(live, infos_by_agent)
            if needs_masks and live and not masks and infos is None:
                raise ValueError(
                    f"{self._path} was trained with action masks, and these observations hold "
                    "none: pass the infos too, as in `act(observations, infos)`"
                )
            if self.is_recurrent and infos is None:
                raise ValueError(
                    f"{self._path} has memory, which waits while the infos say that an agent is "
                    "idle: pass them too, as in `act(observations, infos)`"
                )
            return dialect.join_actions(player._act_by_agent(layout, live, masks, infos_by_agent))

        return BoundPolicy(player, act)

    @contextmanager
    def _recipe_applied(self, env: Any) -> Iterator[None]:
        inner = scenario_in(env)
        earlier_keys = json.loads(inner._added_keys) if inner else {}
        try:
            if inner:
                inner._take_keys(wrapped_keys(self.scenario))
            yield
        finally:
            if inner:
                inner._take_keys(earlier_keys)

    def _batch_player(self, env: BatchEnvironment) -> Callable[..., Any]:
        """Returns a function from a batch's observations to its actions."""
        layout = BatchLayout(env)
        names = [group.name for group in layout.groups]
        if names != list(self.groups) and len(names) + len(self.groups) > 2:
            raise ValueError(
                f"{self._path} does not fit: it has the groups {list(self.groups)}, and the "
                f"environment has {names}"
            )
        for index, group in enumerate(layout.groups):
            # A subclass of a built-in scenario shows the size of its observations only in them.
            is_declared = not isinstance(env, BatchEnv) or type(env) is BatchEnv
            size = (
                group.observation_size if is_declared else self._policy.groups[0].observation_size
            )
            self._policy.check_sizes(index, group.size, size, group.described.heads)

        def act(observations: Any) -> Any:
            given = getattr(env, "action_masks", lambda: None)()
            active = None
            if isinstance(observations, Step):
                active = observations.active if self.is_recurrent else None
                observations = observations.observations
            elif self.is_recurrent:
                raise ValueError(
                    f"{self._path} has memory, which waits while an agent is idle: pass the whole "
                    "`Step`, and not its observations alone"
                )
            active_parts = layout.split(active, "the flags `active`")
            parts = layout.split(observations, "the observations")
            masks = layout.split(given, "the action masks")
            actions = []
            for index, group in enumerate(layout.groups):
                rows = as_floats(parts[index]).reshape(len(parts[index]), group.size, -1)
                flags = np.ones((*rows.shape[:2], group.mask_size), np.bool_)
                if masks[index] is not None:
                    flags = as_flags("action_masks()", masks[index])
                chosen = self._act(
                    index, rows, flags if group.mask_size else None, active_parts[index]
                )
                actions.append(group.decode(chosen.reshape(-1, group.action_size)))
            return layout.join(actions)

        return act

    def _fitting_layout(self, env: Any) -> AgentLayout:
        """Lays out the environment's agents in the policy's groups, which must fit them."""
        trained = self.groups
        dialect = Dialect(env, agent_count=sum(map(len, trained.values())))
        layout = self._layout_by_name(dialect)
        if layout is None:
            members = {group.name: group.agents for group in AgentLayout(dialect).groups}
            if members.keys() != trained.keys():
                raise ValueError(
                    f"{self._path} does not fit: it has the groups {list(trained)}, and the "
                    f"environment has {list(members)}"
                )
            layout = AgentLayout(dialect, members)
        for group in layout.groups:
            index, _, size = self._places(group)
            self._policy.check_sizes(index, size, group.observation_size, group.heads)
        inner = scenario_in(env)
        if inner and self.scenario["kind"] == inner.scenario["kind"]:
            self._check_scenario(inner._seeded_scenario)
        return layout

    def _layout_by_name(self, dialect: Dialect) -> AgentLayout | None:
        """Puts each agent in the group that it was trained in, if that is known of all."""
        trained = self.groups
        if len(trained) == 1:
            return AgentLayout(dialect, dict.fromkeys(trained, dialect.agents))
        group_of = {agent: name for name, agents in trained.items() for agent in agents}
        if all(str(agent) in group_of for agent in dialect.agents):
            # With another number of agents, a name may have gone to one of another sort.
            with suppress(ValueError):
                return AgentLayout(dialect, lambda agent: group_of[str(agent)])
        return None

    def _places(self, group: AgentGroup) -> tuple[int, list[int], int]:
        """Returns the index of a group's networks, each agent's row for them, and their rows.

        A row decides an agent's identity and network, so one that was trained keeps its own.
        """
        trained = self.groups
        known = {name: row for row, name in enumerate(trained[group.name])}
        rows = [known.get(str(agent)) for agent in group.agents]
        taken = set(rows) - {None}
        size = max(len(known) if taken else 0, len(rows))
        free = (row for row in range(size) if row not in taken)
        places = [next(free) if row is None else row for row in rows]
        return list(trained).index(group.name), places, size

    def _act(
        self, group: int, observations: Floats, masks: Flags | None, active: ArrayLike | None
    ) -> Floats:
        rows = observations.shape[:-1]
        given = as_flags("active", True if active is None else active)
        if given.size != 1 and given.shape != rows:
            raise ValueError(
                f"`active` must be [..., agents] = {list(rows)}, not {list(given.shape)}"
            )
        flags = np.empty(rows, np.bool_)
        flags[...] = given.item() if given.size == 1 else given
        return self._policy.act(group, observations, masks, flags, self._memory.states(group, rows))

    def _act_by_agent(
        self, layout: AgentLayout, observations: ByAgent, masks: ByAgent, infos: ByAgent
    ) -> ByAgent:
        rows = layout.stack_observations(observations)
        flags = layout.stack_masks(masks)
        actions = np.zeros((len(rows), layout.action_size), np.float32)
        for group in layout.groups:
            index, places, size = self._places(group)
            own = layout.rows_of(group)
            codec = layout.codecs[group.agents[0]]
            own_flags = np.ones((size, codec.mask_width), np.bool_)
            own_flags[places] = flags[own, : codec.mask_width]
            own_rows = np.zeros((size, group.observation_size), np.float32)
            own_rows[places] = rows[own, : group.observation_size]
            active = None
            if self.is_recurrent:
                active = np.zeros(size, np.bool_)
                active[places] = [
                    agent in observations and is_active(infos.get(agent)) for agent in group.agents
                ]
            chosen = self._act(index, own_rows, own_flags if codec.mask_width else None, active)
            actions[own, : codec.width] = chosen[places]
        return layout.decode_actions(actions, observations)

    def _check_scenario(self, seeded: _native.SeededScenario) -> None:
        self._policy.check_scenario(seeded)
        # The key is absent from a scenario that has nothing to forbid.
        if self.is_masked and json.loads(seeded.scenario).get("mask_outages") is False:
            raise ValueError(
                f"{self._path} was trained with action masks, and this scenario gives none: pass "
                '`mask_outages=True` to the environment, or `scenario={"mask_outages": True}` to '
                "`evaluate`"
            )

    def _act_in_scenario(self, observations: Floats, masks: Flags | None, active: Flags) -> Floats:
        """Acts in an environment that it fits, where having no masks means that all is allowed."""
        if masks is None and self.is_masked:
            masks = np.ones((len(observations), self._policy.groups[0].mask_size), np.bool_)
        return self._act(0, observations, masks, active if self.is_recurrent else None)
