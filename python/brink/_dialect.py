"""Who an environment's agents are, and the form in which it holds their spaces and values.

PettingZoo and RLlib key everything by agent. Gymnasium has one agent, or a tuple or a dictionary of
them. The original particle environments have lists.
"""

import inspect
from collections.abc import Collection, Mapping, Sequence
from typing import Any, Literal

import gymnasium
import numpy as np
from gymnasium import spaces

from brink._observations import flatten_observation, observation_width
from brink._spaces import Space, action_codec

ONLY_AGENT = "agent"
MASK_KEYS = ("action_mask", "action_masks")

ByAgent = Mapping[Any, Any]
Form = Literal["single", "by-name", "by-position"]


def is_environment(candidate: object) -> bool:
    return not isinstance(candidate, type) and hasattr(candidate, "step")


def find_attribute(env: Any, name: str) -> Any:
    """Returns an attribute of the environment or of one that it wraps, or None."""
    if isinstance(env, gymnasium.Wrapper) and not hasattr(env, name):
        return find_attribute(env.env, name)
    return getattr(env, name, None)


class Dialect:
    """Converts between one environment's own form and dictionaries by agent."""

    form: Form
    agents: list[Any]

    def __init__(self, env: Any, agent_count: int | None = None) -> None:
        """Without `agent_count` it may reset and step the environment, to see who takes part."""
        if not is_environment(env):
            raise TypeError(f"`env` must be an environment, or make one, and {env!r} is none")
        if hasattr(env, "agent_iter"):
            raise TypeError("`env` must be a parallel environment: call its parallel_env()")
        if isinstance(env, gymnasium.vector.VectorEnv):
            raise TypeError("`env` must be one environment, not a vector of them")
        self.env = env
        self._takes_seed = _accepts(env.reset, "seed")
        self._has_tuple_of_spaces = False
        possible = _names(getattr(env, "possible_agents", None))
        self._lists_agents = bool(possible)
        given = getattr(env, "action_space", None)
        if names := possible or _names(_rllib_agents(env)):
            self._take("by-name", names)
        elif given is None or callable(given):
            self._find_agents_without_space()
        elif isinstance(given, dict):
            self._take("by-name", list(given))
        elif isinstance(given, list | tuple):
            self._take("by-position", _numbered(len(given)))
        elif (parts := _parts(given)) and parts.keys() == _parts(env.observation_space).keys():
            self._find_agents_in_parts(parts, agent_count)
        else:
            self._find_agents_that_share_spaces(agent_count)
        if not self.agents:
            raise ValueError("the environment must list its agents in `possible_agents`")

    def _take(self, form: Form, agents: list[Any]) -> None:
        self.form = form
        self.agents = agents
        self._known = frozenset(agents)

    def _find_agents_without_space(self) -> None:
        action_spaces = getattr(self.env, "action_spaces", None)
        listed = _names(getattr(self.env, "agents", None))
        self._lists_agents = bool(listed)
        if isinstance(action_spaces, list | tuple) and not listed:
            self._take("by-position", _numbered(len(action_spaces)))
        else:
            self._take("by-name", _names(action_spaces) or listed)

    def _find_agents_in_parts(self, parts: dict[Any, Any], agent_count: int | None) -> None:
        # One agent's spaces may have matching parts too, but it earns only one reward.
        if agent_count is None:
            declared = find_attribute(self.env, "n_agents") == len(parts)
            has_several = declared or self._gives_several_rewards(parts)
        else:
            has_several = agent_count > 1
        if not has_several:
            self._take("single", [ONLY_AGENT])
        elif isinstance(self.env.action_space, Mapping):
            self._take("by-name", list(parts))
        else:
            self._take("by-position", _numbered(len(parts)))
            self._has_tuple_of_spaces = True

    def _gives_several_rewards(self, parts: dict[Any, Any]) -> bool:
        self.reset_env(0)
        actions = {key: action_codec(_checked(part)).default() for key, part in parts.items()}
        is_named = isinstance(self.env.action_space, Mapping)
        _, reward, *_ = self.env.step(actions if is_named else tuple(actions.values()))
        return isinstance(reward, Mapping) or np.size(reward) > 1

    def _find_agents_that_share_spaces(self, agent_count: int | None) -> None:
        """One agent may steer all of `agents`, so the observations decide what they stand for."""
        single: tuple[Form, list[Any]] = ("single", [ONLY_AGENT])
        readings: list[tuple[Form, list[Any]]] = []
        if names := _names(find_attribute(self.env, "agents")):
            readings.append(("by-name", names))
        counts = (find_attribute(self.env, name) for name in ("n_agents", "num_agents"))
        if count := next((each for each in counts if isinstance(each, int | np.integer)), 0):
            readings.append(("by-position", _numbered(int(count))))
        if readings and agent_count is None:
            returned = self.reset_env(0)
            candidates = [returned, *returned[:1]] if isinstance(returned, tuple) else [returned]
            for reading in [single, *readings]:
                self._take(*reading)
                if any(map(self.are_observations, candidates)):
                    return
        self._take(*(readings[0] if readings and (agent_count or 0) > 1 else single))

    def are_observations(self, value: Any) -> bool:
        try:
            by_agent = self.split(value, "the observations")
            pairs = [(self.space("observation", agent), by_agent[agent]) for agent in by_agent]
            sizes = [flatten_observation(*pair).size for pair in pairs]
        except (TypeError, ValueError, LookupError):
            return False
        widths = [observation_width(space) for space, _ in pairs]
        return bool(by_agent) and self._known.issuperset(by_agent) and sizes == widths

    def space(self, role: Literal["observation", "action"], agent: Any) -> Space:
        given = getattr(self.env, f"{role}_space", None)
        if given is None or self.form == "by-name" and not callable(given):
            given = getattr(self.env, f"{role}_spaces", None) or given
        if callable(given):
            given = given(agent)
        elif self.form == "by-name" and isinstance(given, Mapping) and agent in given.keys():
            given = given[agent]
        elif self._has_tuple_of_spaces or self.form != "single" and isinstance(given, list | tuple):
            given = _parts(given).get(self.agents.index(agent), given)
        return _checked(given)

    @property
    def step_limit(self) -> Any:
        """The number of steps after which Gymnasium truncates an episode, or None."""
        spec = getattr(self.env, "spec", None) if isinstance(self.env, gymnasium.Env) else None
        limit = getattr(spec, "max_episode_steps", None)
        if limit is None and not self._lists_agents:
            return find_attribute(self.env, "_max_episode_steps")
        return limit

    def listed_agents(self) -> list[Any] | None:
        """Returns the agents that the environment says are in the episode, if it keeps a list."""
        listed = getattr(self.env, "agents", None) if self._lists_agents else None
        if listed is None or type(listed) is list and listed == self.agents:
            return listed
        # It may use the name for their number, or for objects of its own.
        try:
            return list(listed) if not len(listed) or not self._known.isdisjoint(listed) else None
        except TypeError:
            return None

    def split(self, value: Any, what: str) -> ByAgent:
        """Returns each agent's part of the environment's observations, rewards or actions."""
        if self.form == "single":
            return {ONLY_AGENT: value}
        if isinstance(value, (dict, Mapping)):
            return value
        if not self._has_entry_for_each(value):
            count = len(self.agents)
            raise ValueError(f"{what} must have an entry for each of {count} agents: {value!r}")
        return dict(zip(self.agents, value, strict=True))

    def _has_entry_for_each(self, value: Any) -> bool:
        is_array = isinstance(value, np.ndarray) and value.ndim > 0
        return (is_array or isinstance(value, (list, Sequence))) and len(value) == len(self.agents)

    def join(self, by_agent: ByAgent) -> Any:
        """Reverses `split`. In a list or a tuple, an agent without an entry has None."""
        if self.form == "by-name":
            return dict(by_agent)
        if self.form == "single":
            return by_agent.get(ONLY_AGENT)
        parts = [by_agent.get(agent) for agent in self.agents]
        return tuple(parts) if self._has_tuple_of_spaces else parts

    def join_actions(self, actions: ByAgent) -> Any:
        if self.form == "by-position" and len(actions) < len(self.agents):
            # A list needs an action even for an agent that has finished.
            spaces = {agent: self.space("action", agent) for agent in self.agents}
            defaults = {agent: action_codec(space).default() for agent, space in spaces.items()}
            actions = defaults | dict(actions)
        return self.join(actions)

    def split_masks(self, masks: Any) -> ByAgent:
        """Returns each agent's mask, from a mask for each of them or from one that they share."""
        if self.form == "single":
            return {ONLY_AGENT: masks}
        if isinstance(masks, (dict, Mapping)):
            is_shared = bool(masks) and self._known.isdisjoint(masks)
        else:
            is_shared = not self._has_entry_for_each(masks) or any(map(np.isscalar, masks))
        return dict.fromkeys(self.agents, masks) if is_shared else self.split(masks, "the masks")

    def split_infos(self, infos: Any) -> ByAgent:
        """Infos are free in form, so those that cannot be split are ignored."""
        if self.form == "single":
            return {ONLY_AGENT: infos}
        if not isinstance(infos, (dict, Mapping)):
            return self.split(infos, "the infos") if self._has_entry_for_each(infos) else {}
        for key in MASK_KEYS:
            if key in infos:
                merged = dict(infos)
                for agent, mask in self.split_masks(infos[key]).items():
                    own = infos.get(agent)
                    merged[agent] = {key: mask, **(own if isinstance(own, dict) else {})}
                return merged
        return infos

    def reset_env(self, seed: int) -> Any:
        if self._takes_seed:
            try:
                return self.env.reset(seed=seed)
            except TypeError as error:
                # A wrapper may pass its keywords on to an older `reset`.
                if "reset() got an unexpected keyword argument 'seed'" not in str(error):
                    raise
                self._takes_seed = False
        if callable(getattr(self.env, "seed", None)):
            self.env.seed(seed)
        return self.env.reset()


def _names(agents: Any) -> list[Any]:
    """Returns the agents in a collection, or none if it is no collection of names."""
    if not isinstance(agents, Collection) or isinstance(agents, str):
        return []
    try:
        names = list(dict.fromkeys(agents))
    except TypeError:
        return []
    # The order of a set of strings differs between processes.
    is_unordered = isinstance(agents, set | frozenset)
    return sorted(names, key=lambda name: (len(str(name)), str(name))) if is_unordered else names


def _rllib_agents(env: Any) -> Any:
    try:
        return getattr(env, "_agent_ids", None) or env.get_agent_ids()
    except AttributeError:
        return None


def _numbered(count: int) -> list[Any]:
    return [f"agent_{position}" for position in range(count)]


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
