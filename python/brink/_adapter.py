"""The user's environment, as the arrays and the episodes that Brink trains on."""

import copy
import warnings
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from brink._dialect import ByAgent, StepResult
from brink._layout import AgentLayout
from brink._presence import Presence
from brink._seeds import SEED_LIMIT, seed_global_generators
from brink._values import Flags, Floats, as_json
from brink._wrapped import WrappedScenario

ADDED_METRICS = ["reward", "steps"]


@dataclass
class Traits:
    """What an adapter needs to know beyond the spaces. The probe finds most of it by playing."""

    max_steps: int
    is_limit_assumed: bool = False
    env_state_size: int | None = None
    """The size of the environment's own `state()`, if it has one."""
    pools_state: bool = False
    """Whether the state that stands in for that is each group's moments, or every observation."""
    masked_agents: set[Any] = field(default_factory=set)
    """The agents of the groups that have action masks."""
    obeys_masks: bool = True
    is_probing: bool = False
    """Whether a mask adds its agent to `masked_agents`, instead of being refused."""
    env_metric_names: list[str] = field(default_factory=list)
    reward_groups: dict[str, list[Any]] = field(default_factory=dict)
    """The agents whose rewards are summed under each further metric's name."""
    pristine: Any = None
    """The environment that is copied for each episode, if its `reset` leaves something behind."""
    scenario_keys: dict[str, Any] = field(default_factory=dict)
    """The keys that a method gives to a wrapped scenario."""

    @property
    def metric_names(self) -> list[str]:
        return [*self.env_metric_names, *ADDED_METRICS, *self.reward_groups]


class Adapter:
    """Steps the user's environment in arrays, with a row for each possible agent.

    `python/src/user_scenario.rs` calls it. Adapters may share an environment, since no two episodes
    are under way at once.
    """

    def __init__(
        self, layout: AgentLayout, traits: Traits, wrapped: WrappedScenario | None = None
    ) -> None:
        self.layout = layout
        self.dialect = layout.dialect
        self.traits = traits
        self.wrapped = wrapped

    def reset(self, seed: int, run_seed: int = 0, is_training: bool = True) -> None:
        self._seed = seed % SEED_LIMIT
        if self.traits.pristine is not None:
            self.dialect.env = copy.deepcopy(self.traits.pristine)
        if self.wrapped:
            self.wrapped.prepare(self.traits.scenario_keys, run_seed, seed, is_training)
        seed_global_generators(self._seed)
        self.presence = Presence()
        self._total_reward = 0.0
        self._agent_rewards = dict.fromkeys(self.layout.rows, 0.0)
        self._planned_actions: ByAgent | None = None
        self._has_asked_master = False
        # This is None while the episode runs, then True if it terminated and False if truncated.
        self.terminated: bool | None = None
        self._observe(self.dialect.reset(self._seed))
        if not self.presence.acting:
            raise ValueError("after reset(), none of the environment's `agents` has an observation")

    def step(self, actions: Floats) -> Floats:
        """Plays a step with the fixed policy's actions, if `act` has been called, or with these."""
        planned = self._planned_actions
        self._planned_actions = None
        return self.step_env(planned or self.layout.decode_actions(actions, self.presence.acting))

    def step_env(self, actions: ByAgent) -> Floats:
        """Plays a step with actions in the environment's units, and returns each agent's reward."""
        result = self.dialect.step(actions)
        self.last_actions = actions
        self.presence.steps += 1
        reward_row = np.zeros(len(self.layout.rows), np.float32)
        for agent, given in result.rewards.items():
            reward = _one_number(agent, given)
            reward_row[self.layout.row_of(agent)] = reward
            self._total_reward += reward
            self._agent_rewards[agent] += reward
            if reward:
                self.presence.credit(agent)
        if self._has_asked_master and self.wrapped:
            self.wrapped.check_master(result.rewards)
        self.rewards = result.rewards
        self._observe(result)
        return reward_row

    def _observe(self, result: StepResult) -> None:
        """Records what a reset or a step gave, and whether the episode is over."""
        presence = self.presence
        presence.update(result, self.dialect.listed_agents())
        self.result = result
        self.observations = self.layout.stack_observations(presence.finished | presence.present)
        present = list(presence.present)
        deciding = presence.acting
        if not present or presence.steps == self.traits.max_steps:
            if present and self.traits.is_limit_assumed:
                self.traits.is_limit_assumed = False
                message = f"episodes are cut short at {presence.steps} steps: set `max_steps`"
                warnings.warn(message, stacklevel=2)
            # Values are bootstrapped from a final view in which truncated agents are still present.
            truncated = presence.truncated_agents()
            present += truncated
            deciding = deciding | {agent: presence.finished[agent] for agent in truncated}
            self.terminated = not present
        rows = self.layout.rows
        self._present_rows = [rows[agent] for agent in present]
        self.active = np.zeros(len(rows), np.bool_)
        for agent in deciding:
            info = result.infos.get(agent)
            flag = info.get("active", True) if isinstance(info, dict) else True
            # An environment may use this name for something else, such as a list of live links.
            self.active[rows[agent]] = flag if np.isscalar(flag) else True
        self.masks = self._masks(deciding, result.infos) if self.traits.obeys_masks else None

    def _masks(self, observations: ByAgent, infos: ByAgent) -> Flags | None:
        found = self.layout.find_masks(observations, infos)
        if not found:
            return None
        masks = self.layout.stack_masks(found)
        if self.traits.is_probing:
            self.traits.masked_agents |= found.keys()
        for agent in found.keys() - self.traits.masked_agents:
            if not masks[self.layout.rows[agent]].all():
                raise ValueError(
                    f"{agent} has an action mask now, and had none in the episodes that were "
                    "played before training: give one in every step, from reset() on"
                )
        return masks

    @property
    def lives(self) -> list[tuple[int, int, bool]]:
        return [self.presence.life(agent) for agent in self.layout.rows]

    @property
    def joint_state_size(self) -> int:
        return len(self.layout.rows) * (self.layout.observation_size + 1)

    @property
    def state_size(self) -> int:
        pooled_size = sum(2 * group.observation_size + 1 for group in self.layout.groups)
        stand_in_size = pooled_size if self.traits.pools_state else self.joint_state_size
        return self.traits.env_state_size or stand_in_size

    def state(self) -> Floats:
        """Returns the environment's state, or else one made of the present agents' observations."""
        if self.terminated:
            return np.zeros(self.state_size, np.float32)
        if self.traits.env_state_size:
            state = self.dialect.state()
            if state is None or state.size != self.state_size:
                size = 0 if state is None else state.size
                raise ValueError(f"state() gave {self.state_size} numbers, and then {size}")
            return state
        rows = np.zeros((len(self.layout.rows), self.layout.observation_size + 1), np.float32)
        rows[self._present_rows, :-1] = self.observations[self._present_rows]
        rows[self._present_rows, -1] = 1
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
        """Asks one of the environment's fixed policies for the next step's actions."""
        if self.presence.steps == 0:
            # A policy may sample the action spaces, which have generators of their own.
            for row, agent in enumerate(self.layout.rows):
                self.dialect.space("action", agent).seed(self._seed + row)
        actions = self.dialect.method("act")(policy)
        self._planned_actions = self.checked_actions(f"act({policy!r})", actions)

    def refine(self, actions: Floats) -> Floats | None:
        """Returns the actions of the environment's master, or None if it keeps those given."""
        self._has_asked_master = not self.traits.is_probing
        given = self.layout.decode_actions(actions, self.presence.acting)
        chosen = self.dialect.method("refine")(self.dialect.join_actions(given))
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
        """Returns the values of `traits.metric_names`."""
        names = self.traits.env_metric_names
        env_metrics = self.dialect.method("figures")() if names else {}
        if missing := [name for name in names if name not in env_metrics]:
            raise ValueError(f"figures() gave `{missing[0]}` before, and now it does not")
        groups = self.traits.reward_groups.values()
        return [
            *(float(env_metrics[name]) for name in names),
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
