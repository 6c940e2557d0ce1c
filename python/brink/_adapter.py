"""An environment that plays one episode at a time, as the arrays that Brink trains on."""

import copy
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from brink._base_adapter import BaseAdapter, Traits
from brink._dialect import MASK_KEYS, ONLY_AGENT, ByAgent
from brink._layout import AgentGroup, AgentLayout
from brink._presence import Presence, is_active
from brink._seeds import SEED_LIMIT, nested_spaces, seed_global_generators, seed_spaces
from brink._steps import Stepper, StepResult
from brink._values import Flags, Floats, as_json
from brink._wrapped import WrappedScenario

_INFO_KEYS = frozenset(["active", *MASK_KEYS])


class Adapter(BaseAdapter):
    def __init__(
        self, layout: AgentLayout, traits: Traits, wrapped: WrappedScenario | None
    ) -> None:
        self.layout = layout
        self.dialect = layout.dialect
        self.env = layout.dialect.env
        self.groups = layout.groups
        self.traits = traits
        self.wrapped = wrapped
        self._stepper = Stepper(self.dialect)
        self._spaces = self._find_spaces()
        self._is_plain = False
        """Whether every agent is active and observes a Box, and none has a mask."""
        self._listed: list[Any] | None = None
        self._ones = np.ones((len(layout.rows), 1), np.float32)

    def _find_spaces(self) -> list[Any]:
        """Returns the spaces that the environment may sample."""
        inner = getattr(self.env, "unwrapped", self.env)
        found = [getattr(inner, name, None) for name in ("observation_space", "action_space")]
        for agent in self.dialect.agents:
            found += [self.dialect.space("observation", agent), self.dialect.space("action", agent)]
        return nested_spaces(found)

    def method(self, name: str) -> Any:
        return self.layout.members.method(name)

    def with_traits(self, traits: Traits, has_groups: bool, is_steered: bool) -> "Adapter":
        members = {group.name: group.agents for group in self.groups}
        layout = AgentLayout(
            self.dialect, members if has_groups else {ONLY_AGENT: self.dialect.agents}
        )
        return Adapter(layout, traits, self.wrapped if is_steered else None)

    def ends(self, group: AgentGroup) -> list[list[tuple[float, float]]]:
        by_agent = [self.layout.codecs[agent].ends for agent in group.agents]
        return [list(column) for column in zip(*by_agent, strict=True)]

    def begin(self, seeds: Sequence[int], run_seed: int, is_training: bool) -> None:
        self._seed = seeds[0] % SEED_LIMIT
        if self.traits.pristine is not None:
            self.env = self.dialect.env = copy.deepcopy(self.traits.pristine)
            self._spaces = self._find_spaces()
        if self.wrapped:
            self.wrapped.prepare(self.traits.scenario_keys, seeds, run_seed, is_training)
        seed_global_generators(self._seed)
        seed_spaces(self._spaces, self._seed)
        self.presence = Presence()
        self.steps = 0
        self._total_reward = 0.0
        self._agent_rewards = dict.fromkeys(self.layout.rows, 0.0)
        self._planned_actions: ByAgent | None = None
        self._has_asked_master = False
        self.terminated = None
        self._observe(self._stepper.reset(self._seed))
        if not self.presence.acting:
            raise ValueError("after reset(), none of the environment's `agents` has an observation")

    def step(self, actions: Floats) -> Floats:
        planned = self._planned_actions
        self._planned_actions = None
        return self.step_env(planned or self.layout.decode_actions(actions, self.presence.acting))

    def step_env(self, actions: ByAgent) -> Floats:
        """Plays a step with actions in the environment's units, and returns each agent's reward."""
        result = self._stepper.step(actions)
        self.last_actions = actions
        self.steps = self.presence.steps = self.steps + 1
        rows = self.layout.rows
        reward_row = np.zeros(len(rows), np.float32)
        for agent, given in result.rewards.items():
            reward = float(given) if isinstance(given, float) else _one_number(agent, given)
            if agent not in self.presence.present:
                self.layout.row_of(agent)
                if reward:
                    self.presence.credit(agent)
            reward_row[rows[agent]] = reward
            self._total_reward += reward
            self._agent_rewards[agent] += reward
        if self._has_asked_master and self.wrapped:
            self.wrapped.check_master(result.rewards)
        self.rewards = result.rewards
        if not (self._is_plain and self._observe_plain(result)):
            self._observe(result)
        return reward_row

    def _observe_plain(self, result: StepResult) -> bool:
        """Records a step that changed nothing but the observations, or else returns False."""
        observations, _, terminations, truncations, infos = result
        if (
            any(terminations.values())
            or any(truncations.values())
            or self.steps == self.traits.max_steps
            or self.dialect.listed_agents() != self._listed
        ):
            return False
        for info in infos.values():
            if isinstance(info, dict) and info and not _INFO_KEYS.isdisjoint(info):
                return False
        rows = self.layout.stack_boxes(observations)
        if rows is None:
            return False
        self.presence.renew(observations)
        self.result = result
        self.observations = rows
        return True

    def _observe(self, result: StepResult) -> None:
        """Records what a reset or a step gave, and whether the episode is over."""
        presence = self.presence
        listed = self.dialect.listed_agents()
        presence.update(result, listed)
        self.result = result
        self.observations = self.layout.stack_observations(presence.finished | presence.present)
        present = list(presence.present)
        deciding = presence.acting
        goes_on = bool(present) or result.says_episode_goes_on
        if not goes_on or presence.steps == self.traits.max_steps:
            if goes_on and self.traits.is_limit_assumed:
                self.traits.is_limit_assumed = False
                message = f"episodes are cut short at {presence.steps} steps: set `max_steps`"
                warnings.warn(message, stacklevel=2)
            # Values are bootstrapped from a final view in which truncated agents are still present.
            truncated = presence.truncated_agents()
            present += truncated
            deciding = deciding | {agent: presence.finished[agent] for agent in truncated}
            self.terminated = not present
            self.lives = [presence.life(agent) for agent in self.layout.rows]
        rows = self.layout.rows
        self._present_rows = [rows[agent] for agent in present]
        active = [False] * len(rows)
        for agent in deciding:
            active[rows[agent]] = is_active(result.infos.get(agent))
        self.active = np.array(active, np.bool_)
        self.masks = self._masks(deciding, result.infos) if self.traits.obeys_masks else None
        self._listed = None if listed is None else list(listed)
        is_unmasked = self.masks is None and not self.layout.has_mask_method
        self._is_plain = is_unmasked and self.layout.observes_boxes and all(active)

    def _masks(self, observations: ByAgent, infos: ByAgent) -> Flags | None:
        found = self.layout.find_masks(observations, infos)
        if not found:
            return None
        masks = self.layout.stack_masks(found)
        rows = self.layout.rows
        if self.traits.is_probing or not self.traits.masked_agents.issuperset(found):
            is_probing = self.traits.is_probing
            self.check_masks_are_expected(
                {a for a in found if is_probing or not masks[rows[a]].all()}
            )
        return masks

    def find_state_size(self) -> int | None:
        state = self.layout.members.state()
        return None if state is None else state.size

    def state(self) -> Floats:
        if self.terminated:
            return np.zeros(self.state_size, np.float32)
        if self.traits.is_state_joint and not self.traits.is_probing:
            return self.observations.ravel()
        if self.traits.env_state_size:
            state = self.layout.members.state()
            if state is None or state.size != self.state_size:
                size = 0 if state is None else state.size
                raise ValueError(f"state() gave {self.state_size} numbers, and then {size}")
            if self.traits.is_state_joint:
                self.traits.is_state_joint = np.array_equal(state, self.observations.ravel())
            return state
        rows = np.concatenate((self.observations, self._ones), axis=1)
        if len(self._present_rows) < len(rows):
            is_absent = np.ones(len(rows), np.bool_)
            is_absent[self._present_rows] = False
            rows[is_absent] = 0
        return self._pooled(rows) if self.traits.pools_state else rows.ravel()

    def _pooled(self, rows: Floats) -> Floats:
        """Returns each group's means, standard deviations and share of agents that are present."""
        parts = []
        for group in self.layout.groups:
            own = rows[self.layout.rows_of(group)].astype(np.float64)
            is_present = own[:, -1] == 1
            features = (own[is_present] if is_present.any() else own)[:, : group.observation_size]
            parts += [features.mean(axis=0), features.std(axis=0), [is_present.mean()]]
        return np.concatenate(parts, dtype=np.float32)

    def checked_actions(self, source: str, given: Any) -> ByAgent:
        """Returns the acting agents' entries of actions that are in the environment's own form."""
        actions = self.dialect.split(given, f"the actions of {source}")
        for agent in self.presence.acting:
            if agent in actions:
                self._check_action(source, agent, actions[agent])
            elif self.active[self.layout.rows[agent]]:
                raise ValueError(f"{source} gave {agent} no action")
        codecs = self.layout.codecs
        acting = self.presence.acting
        return {a: actions[a] if a in actions else codecs[a].default() for a in acting}

    def _check_action(self, source: str, agent: Any, action: Any) -> None:
        if not self.layout.codecs[agent].contains(action):
            space = self.dialect.space("action", agent)
            raise ValueError(f"{source} gave {agent} {action!r}, which is not in {space}")

    def act(self, policy: str) -> None:
        if self.presence.steps == 0:
            # A policy may sample the action spaces, which have generators of their own.
            for row, agent in enumerate(self.layout.rows):
                self.dialect.space("action", agent).seed(self._seed + row)
        actions = self.method("act")(policy)
        self._planned_actions = self.checked_actions(f"act({policy!r})", actions)

    def refine(self, actions: Floats) -> Floats | None:
        self._has_asked_master = not self.traits.is_probing
        given = self.layout.decode_actions(actions, self.presence.acting)
        try:
            chosen = self.method("refine")(self.dialect.join_actions(given))
        except Exception as error:
            error.add_note(
                "Brink calls `refine(actions)` for a master's better actions. If the method is for "
                "something else, rename it."
            )
            raise
        if chosen is None:
            return None
        refined = actions.copy()
        is_changed = False
        for agent, action in self.dialect.split(chosen, "the actions of refine()").items():
            row = self.layout.row_of(agent)
            codec = self.layout.codecs[agent]
            self._check_action("refine()", agent, action)
            encoded = codec.encode(action)
            if not np.array_equal(encoded, codec.encode(codec.decode(actions[row, : codec.width]))):
                refined[row, : codec.width] = encoded
                is_changed = True
        return refined if is_changed else None

    def metrics(self) -> list[float]:
        return [*map(float, self.env_metrics()), *self.added_metrics()]

    def added_metrics(self) -> list[Any]:
        groups = self.traits.reward_groups.values()
        return [
            self._total_reward,
            self.presence.steps,
            *(sum(self._agent_rewards[agent] for agent in agents) for agents in groups),
        ]

    def trace(self) -> str:
        """Returns the last step's flattened actions and its rewards, by agent, as JSON."""
        actions = {str(agent): _numbers(action) for agent, action in self.last_actions.items()}
        rewards = {str(agent): _one_number(agent, value) for agent, value in self.rewards.items()}
        return as_json({"actions": actions, "rewards": rewards})


def _one_number(agent: Any, reward: Any) -> float:
    if isinstance(reward, float | int | np.number):
        return float(reward)
    if reward is None or np.size(reward) != 1:
        raise ValueError(f"step() gave {agent} the reward {reward!r}, not one number")
    return float(np.ravel(reward)[0])


def _numbers(action: Any) -> list[float]:
    if isinstance(action, dict | tuple):
        parts = action.values() if isinstance(action, dict) else action
        return [number for part in parts for number in _numbers(part)]
    return [float(number) for number in np.ravel(action)]
