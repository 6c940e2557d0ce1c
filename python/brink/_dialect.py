"""The forms in which environments take and give values, all read as dictionaries by agent.

PettingZoo keys everything by agent. Gymnasium has one agent, or a tuple or a dictionary of them.
Older versions of both return fewer values, and take no seed in `reset`.
"""

import inspect
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, NamedTuple

import gymnasium
import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

from brink._spaces import Space, action_codec
from brink._values import Floats, as_floats

ALL = "__all__"
ONLY_AGENT = "agent"
MASK_KEYS = ("action_mask", "action_masks")

ByAgent = Mapping[Any, Any]
Form = Literal["single", "by-name", "by-position"]


class StepResult(NamedTuple):
    """What a step or a reset gave. The flags may hold `ALL`, which stands for every agent."""

    observations: ByAgent
    rewards: ByAgent
    terminations: ByAgent
    truncations: ByAgent
    infos: ByAgent


def is_environment(candidate: object) -> bool:
    return not isinstance(candidate, type) and hasattr(candidate, "step")


def find_attribute(env: Any, name: str) -> Any:
    """Returns an attribute of the environment or of one that it wraps, or None."""
    if isinstance(env, gymnasium.Wrapper) and not hasattr(env, name):
        return find_attribute(env.env, name)
    return getattr(env, name, None)


class Dialect:
    """Calls one environment in its own form."""

    def __init__(self, env: Any, agent_count: int | None = None) -> None:
        """Without `agent_count` it may reset and step the environment, to see who is rewarded."""
        if not is_environment(env):
            raise TypeError(f"`env` must be an environment, or make one, and {env!r} is none")
        if hasattr(env, "agent_iter"):
            raise TypeError("`env` must be a parallel environment: call its parallel_env()")
        if isinstance(env, gymnasium.vector.VectorEnv):
            raise TypeError("`env` must be one environment, not a vector of them")
        self.env = env
        self._takes_seed = _accepts(env.reset, "seed")
        self._lists_agents = bool(len(getattr(env, "possible_agents", ())))
        self.form: Form = "by-name"
        if self._lists_agents:
            self.agents = list(dict.fromkeys(env.possible_agents))
        elif callable(getattr(env, "action_space", None)) or not hasattr(env, "action_space"):
            raise ValueError("the environment must list its agents in `possible_agents`")
        else:
            self._find_gymnasium_agents(agent_count)

    def _find_gymnasium_agents(self, agent_count: int | None) -> None:
        self.form = "single"
        self.agents = [ONLY_AGENT]
        parts = _parts(self.env.action_space)
        if not parts or parts.keys() != _parts(self.env.observation_space).keys():
            return
        # One agent's spaces may have matching parts too, but it earns only one reward.
        if agent_count is None:
            declared = find_attribute(self.env, "n_agents") == len(parts)
            has_several = declared or self._gives_several_rewards(parts)
        else:
            has_several = agent_count > 1
        if has_several and isinstance(self.env.action_space, Mapping):
            self.form = "by-name"
            self.agents = list(parts)
        elif has_several:
            self.form = "by-position"
            self.agents = [f"agent_{position}" for position in parts]

    def _gives_several_rewards(self, parts: dict[Any, Any]) -> bool:
        self._reset_env(0)
        actions = {key: action_codec(_checked(part)).default() for key, part in parts.items()}
        is_named = isinstance(self.env.action_space, Mapping)
        _, reward, *_ = self.env.step(actions if is_named else tuple(actions.values()))
        return isinstance(reward, Mapping) or np.size(reward) > 1

    def space(self, role: Literal["observation", "action"], agent: Any) -> Space:
        given = getattr(self.env, f"{role}_space", None)
        if self._lists_agents and not callable(given):
            given = getattr(self.env, f"{role}_spaces", None) or given
        if callable(given):
            given = given(agent)
        elif self.form == "by-position":
            given = _parts(given)[self.agents.index(agent)]
        elif self.form == "by-name" and isinstance(given, Mapping) and agent in given.keys():
            given = given[agent]
        elif self.form == "by-name" and isinstance(given, list):
            given = given[self.agents.index(agent)]
        return _checked(given)

    def method(self, name: str) -> Any:
        """Returns one of the environment's optional methods, or None."""
        found = find_attribute(self.env, name)
        return found if callable(found) else None

    @property
    def step_limit(self) -> Any:
        """The most steps that the environment says an episode has, or None."""
        spec = getattr(self.env, "spec", None) if isinstance(self.env, gymnasium.Env) else None
        limits = [
            getattr(getattr(self.env, "unwrapped", self.env), "max_cycles", None),
            getattr(spec, "max_episode_steps", None),
            None if self._lists_agents else find_attribute(self.env, "_max_episode_steps"),
        ]
        return next((limit for limit in limits if limit is not None), None)

    def listed_agents(self) -> Iterable[Any] | None:
        """Returns the agents that the environment says are in the episode, if it keeps a list."""
        return getattr(self.env, "agents", None) if self._lists_agents else None

    def split(self, value: Any, what: str) -> ByAgent:
        """Returns each agent's part of the environment's observations, actions or masks."""
        if self.form == "single":
            return {ONLY_AGENT: value}
        if isinstance(value, dict | Mapping):
            return value
        if not isinstance(value, Sequence | np.ndarray) or len(value) != len(self.agents):
            count = len(self.agents)
            raise ValueError(f"{what} must have an entry for each of {count} agents: {value!r}")
        return dict(zip(self.agents, value, strict=True))

    def join(self, by_agent: ByAgent) -> Any:
        """Reverses `split`. In a tuple, an agent without an entry has None."""
        if self.form == "by-name":
            return by_agent
        parts = tuple(by_agent.get(agent) for agent in self.agents)
        return parts[0] if self.form == "single" else parts

    def join_actions(self, actions: ByAgent) -> Any:
        if self.form == "by-position" and len(actions) < len(self.agents):
            # A tuple needs an action even for an agent that has finished.
            spaces = {agent: self.space("action", agent) for agent in self.agents}
            defaults = {agent: action_codec(space).default() for agent, space in spaces.items()}
            actions = defaults | dict(actions)
        return self.join(actions)

    def split_infos(self, infos: Any) -> ByAgent:
        if not isinstance(infos, dict | Mapping):
            return {} if infos is None else self.split(infos, "the infos")
        if self.form == "single":
            return {ONLY_AGENT: infos}
        for key in MASK_KEYS:
            if key in infos:
                masks = self.split(infos[key], f"`{key}`")
                own = {agent: {**infos.get(agent, {}), key: masks[agent]} for agent in masks}
                return {**infos, **own}
        return infos

    def _reset_env(self, seed: int) -> Any:
        if self._takes_seed:
            return self.env.reset(seed=seed)
        if callable(getattr(self.env, "seed", None)):
            self.env.seed(seed)
        return self.env.reset()

    def reset(self, seed: int) -> StepResult:
        observations = self._reset_env(seed)
        infos = None
        if isinstance(observations, tuple) and len(observations) == 2:
            is_info = isinstance(observations[1], Mapping) or observations[1] is None
            if is_info or isinstance(observations[0], Mapping) and self.form == "by-name":
                observations, infos = observations
        if observations is None:
            raise ValueError("reset() must return the observations, and it returned None")
        observations = self.split(observations, "reset()'s observations")
        return StepResult(observations, {}, {}, {}, self.split_infos(infos))

    def step(self, actions: ByAgent) -> StepResult:
        returned = self.env.step(self.join_actions(actions))
        if not isinstance(returned, tuple | list) or len(returned) not in (4, 5):
            raise ValueError(
                "step() must return the observations, rewards, terminations, truncations and "
                "infos, or else one `done` in place of the two flags"
            )
        observations, rewards, terminations, *truncations, infos = returned
        terminations = self._split_flags(terminations)
        if truncations:
            truncated = self._split_flags(truncations[0])
        elif isinstance(infos, Mapping) and infos.get("TimeLimit.truncated"):
            terminations, truncated = {}, {ALL: True}
        else:
            truncated = {}
        if not isinstance(rewards, dict | Mapping):
            is_shared = self.form == "single" or np.size(rewards) == 1
            rewards = dict.fromkeys(actions, rewards) if is_shared else rewards
            rewards = rewards if is_shared else self.split(rewards, "the rewards")
        observations = self.split(observations, "the observations")
        return StepResult(observations, rewards, terminations, truncated, self.split_infos(infos))

    def _split_flags(self, flags: Any) -> ByAgent:
        if isinstance(flags, dict | Mapping):
            return flags
        if isinstance(flags, bool) or np.size(flags) == 1:
            return {ALL: bool(np.ravel(flags)[0])}
        return self.split(flags, "the flags")

    def state(self) -> Floats | None:
        """Returns the environment's own `state()` as a flat array, or None if it has none."""
        method = self.method("state")
        try:
            state: Any = method() if method else None
        except NotImplementedError:
            return None
        except (AttributeError, TypeError):
            # PettingZoo's stand-in needs `metadata` to say that there is no state, and a wrapper
            # calls whatever the environment within names `state`, even its data.
            inner = getattr(getattr(self.env, "unwrapped", self.env), "state", None)
            if callable(inner) and getattr(inner, "__func__", None) is not ParallelEnv.state:
                raise
            return None
        if isinstance(state, Mapping | tuple) and hasattr(self.env, "state_space"):
            state = spaces.flatten(self.env.state_space, state)
        elif isinstance(state, Mapping):
            raise ValueError("state() gave a dictionary, so the environment needs a `state_space`")
        return None if state is None else as_floats(state).ravel()


def _parts(space: Any) -> dict[Any, Any]:
    """Returns the parts of a composite space, or of a plain list or dictionary of spaces."""
    if isinstance(space, Mapping):
        return dict(space.items())
    return dict(enumerate(space)) if isinstance(space, Sequence) else {}


def _checked(space: Any) -> Space:
    if isinstance(space, spaces.Space):
        return space
    if type(space).__module__.startswith("gym."):
        raise TypeError(f"{space} is of the older `gym` package: use `gymnasium.spaces`")
    raise TypeError(f"an observation or action space must be Gymnasium's, not {space!r}")


def _accepts(function: Any, name: str) -> bool:
    parameters = inspect.signature(function).parameters.values()
    return any(each.name == name or each.kind == each.VAR_KEYWORD for each in parameters)
