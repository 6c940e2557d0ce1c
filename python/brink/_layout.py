"""Groups of agents, and the row that each agent has in Brink's arrays."""

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from brink._dialect import MASK_KEYS, ONLY_AGENT, ByAgent, Dialect, find_attribute
from brink._members import Members
from brink._observations import flatten_observation, observation_width
from brink._spaces import Head, action_codec, joint_decoder
from brink._values import Flags, Floats

Grouping: TypeAlias = Mapping[str, Sequence[Any]] | Callable[[Any], str]
"""Each group's agents by its name, or a function from an agent to the name of its group."""

_MAX_GROUPS = 64


@dataclass(frozen=True)
class AgentGroup:
    name: str
    agents: list[Any]
    observation_size: int
    """That of its widest observation. Zeros pad the others."""
    heads: list[Head]


class AgentLayout:
    """Assigns rows to an environment's agents, one group after another."""

    def __init__(self, dialect: Dialect, grouping: Grouping | None = None) -> None:
        """Without a `grouping`, the environment's `agent_groups` count, or else its spaces."""
        self.dialect = dialect
        agents = dialect.agents
        self.members = Members(dialect)
        self.switch_codes: set[int] = set()
        """The integers that the masks of MultiBinary spaces have held."""
        actions = {agent: dialect.space("action", agent) for agent in agents}
        self.codecs = {agent: action_codec(actions[agent], self.switch_codes) for agent in agents}
        self._spaces = {agent: dialect.space("observation", agent) for agent in agents}
        self._widths = {agent: observation_width(space) for agent, space in self._spaces.items()}
        for agent, codec in self.codecs.items():
            if not codec.heads or any(head.size == 0 for head in codec.heads):
                raise ValueError(f"the action space {dialect.space('action', agent)} is empty")
        own_groups = find_attribute(dialect.env, "agent_groups")
        if not grouping and (isinstance(own_groups, Mapping) or callable(own_groups)):
            grouping = own_groups
        members = _given_groups(grouping, agents) if grouping else self._found_groups()
        if len(members) > _MAX_GROUPS:
            raise ValueError(
                f"the agents form {len(members)} groups, and the limit is {_MAX_GROUPS}: give "
                "`groups`, within which observations may differ in size"
            )
        self.groups = [self._group(name, own) for name, own in members.items()]
        ordered = (agent for group in self.groups for agent in group.agents)
        self.rows = {agent: row for row, agent in enumerate(ordered)}
        self.observation_size = max(group.observation_size for group in self.groups)
        self.action_size = max(codec.width for codec in self.codecs.values())
        self.mask_size = max(codec.mask_width for codec in self.codecs.values())
        self.has_mask_method = bool(self.mask_size and self.members.method("action_masks"))
        self.observes_boxes = all(type(space) is spaces.Box for space in self._spaces.values())
        self._are_widths_equal = len(set(self._widths.values())) == 1
        self._shape = (len(self.rows), self.observation_size)
        self._decode_rows = joint_decoder([actions[agent] for agent in self.rows])

    def _found_groups(self) -> dict[str, list[Any]]:
        """Puts agents together if their spaces are alike and their names differ only by number.

        No group is named after a numbered agent, since a sweep may change the numbers.
        """
        alike: dict[tuple[Any, ...], list[Any]] = {}
        for agent, codec in self.codecs.items():
            numbered = re.fullmatch(r"(.*?[^\W\d_])[\W_]*\d[\W\d_]*", str(agent))
            stem = _group_name(numbered[1]) if numbered else ONLY_AGENT
            alike.setdefault((stem, self._widths[agent], *codec.heads), []).append(agent)
        stem_counts = Counter(stem for stem, *_ in alike)
        ordinals: Counter[str] = Counter()
        groups: dict[str, list[Any]] = {}
        for (stem, *_), agents in alike.items():
            if len(alike) > 1 and len(agents) == 1 and not re.search(r"\d", str(agents[0])):
                name = _group_name(agents[0])
            elif stem_counts[stem] == 1:
                name = stem
            else:
                name = _group_name(f"{stem[:20]}_group_{ordinals[stem]}")
                ordinals[stem] += 1
            groups[f"{name}_{len(groups)}" if name in groups else name] = agents
        return groups

    def _group(self, name: str, agents: list[Any]) -> AgentGroup:
        first = agents[0]
        for agent in agents:
            if self.codecs[agent].heads != self.codecs[first].heads:
                raise ValueError(
                    f"within a group, actions may differ only in their bounds, but {first} has "
                    f"{self.dialect.space('action', first)} and {agent} has "
                    f"{self.dialect.space('action', agent)}"
                )
        widest = max(1, *(self._widths[agent] for agent in agents))
        return AgentGroup(name, agents, widest, self.codecs[first].heads)

    def rows_of(self, group: AgentGroup) -> slice:
        first = self.rows[group.agents[0]]
        return slice(first, first + len(group.agents))

    def row_of(self, agent: Any) -> int:
        if agent not in self.rows:
            raise ValueError(f"{agent!r} is not in the environment's `possible_agents`")
        return self.rows[agent]

    def flatten(self, agent: Any, observation: Any) -> NDArray[np.float64]:
        space = self._spaces[agent]
        width = self._widths[agent]
        try:
            flat = flatten_observation(space, observation)
        except (TypeError, ValueError, LookupError) as error:
            raise ValueError(f"the observation of {agent} does not fit {space}: {error}") from None
        if flat.size != width:
            raise ValueError(
                f"the observation of {agent} has {flat.size} numbers, and its space {space} "
                f"has {width}"
            )
        return flat

    def stack_observations(self, observations: ByAgent) -> Floats:
        """Returns a row for each agent. Zeros pad narrower observations, and absent agents."""
        if self.observes_boxes and (rows := self.stack_boxes(observations)) is not None:
            return rows
        rows = np.zeros(self._shape, np.float32)
        for agent, observation in observations.items():
            row = self.row_of(agent)
            rows[row, : self._widths[agent]] = self.flatten(agent, observation)
        return rows

    def stack_boxes(self, observations: ByAgent) -> Floats | None:
        """Does the same quickly if every agent has an array for its Box, or else returns None."""
        if len(observations) != len(self.rows):
            return None
        try:
            if self._are_widths_equal:
                rows = np.array([observations[agent] for agent in self.rows], np.float32)
                return rows if rows.shape == self._shape else rows.reshape(self._shape)
            rows = np.zeros(self._shape, np.float32)
            for agent, row in self.rows.items():
                width = self._widths[agent]
                rows[row, :width] = observations[agent].reshape(width)
            return rows
        except (AttributeError, TypeError, ValueError, LookupError):
            return None

    def find_masks(self, observations: ByAgent, infos: ByAgent) -> dict[Any, Any]:
        """Returns the masks that these observations, their infos or `action_masks()` hold."""
        if not self.mask_size or not observations:
            return {}
        listed = self.members.action_masks(observations) if self.has_mask_method else {}
        masks = {agent: listed[agent] for agent in observations if agent in listed}
        for agent, observation in observations.items():
            for holder in (infos.get(agent), observation):
                if isinstance(holder, dict):
                    for key in MASK_KEYS:
                        if key in holder:
                            masks[agent] = holder[key]
        return {
            agent: mask
            for agent, mask in masks.items()
            if mask is not None and self.codecs[agent].mask_width
        }

    def stack_masks(self, masks: ByAgent) -> Flags:
        """Returns a row for each agent, in which all is allowed that no mask forbids."""
        rows = np.ones((len(self.rows), self.mask_size), np.bool_)
        for agent, mask in masks.items():
            try:
                flags = self.codecs[agent].encode_mask(mask)
            except (TypeError, ValueError) as error:
                space = self.dialect.space("action", agent)
                raise ValueError(
                    f"the action mask of {agent} does not fit {space}: {error}"
                ) from None
            rows[self.rows[agent], : len(flags)] = flags
        return rows

    def decode_actions(self, rows: Floats, agents: Sequence[Any] | ByAgent) -> dict[Any, Any]:
        if self._decode_rows:
            decoded = self._decode_rows(rows)
            return {agent: decoded[self.rows[agent]] for agent in agents}
        codecs = self.codecs
        return {
            agent: codecs[agent].decode(rows[self.rows[agent], : codecs[agent].width])
            for agent in agents
        }


def _group_name(text: object) -> str:
    """Returns a name that can end a metric's."""
    return re.sub(r"[^a-z0-9]+", "_", str(text).lower()).strip("_")[:30] or ONLY_AGENT


def _given_groups(grouping: Grouping, agents: list[Any]) -> dict[str, list[Any]]:
    if isinstance(grouping, Mapping):
        pairs = [(name, agent) for name, members in grouping.items() for agent in members]
    elif callable(grouping):
        pairs = [(grouping(agent), agent) for agent in agents]
    else:
        raise TypeError("`groups` must map each group's name to its agents, or be a function")
    counts = Counter(agent for _, agent in pairs)
    for agent in agents:
        if counts[agent] != 1:
            raise ValueError(f"{agent!r} must be in one group, and is in {counts[agent]}")
    if unknown := counts.keys() - set(agents):
        raise ValueError(
            f"{unknown.pop()!r} is in a group, but is none of the environment's agents"
        )
    groups: dict[str, list[Any]] = {}
    for name, agent in pairs:
        groups.setdefault(str(name).lower(), []).append(agent)
    if len(groups) < len({name for name, _ in pairs}):
        raise ValueError("the names of two groups must differ in more than their case")
    for name in groups:
        check_group_name(name)
    return groups


def check_group_name(name: str) -> None:
    if _group_name(name) != name:
        raise ValueError(f"a group cannot be named {name!r}: use up to 30 of a-z, 0-9 and _")
