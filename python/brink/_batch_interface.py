"""The interface of an environment that plays many episodes at once, on arrays."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, NamedTuple

from brink._spaces import Space


class Group(NamedTuple):
    """Agents that observe and act alike, and so share networks."""

    agents: int
    observation_space: Space
    action_space: Space


class Step(NamedTuple):
    """With several groups, each field that has an axis of agents is a dictionary by group."""

    observations: Any
    """`[episodes, agents, observation]`"""
    active: Any = None
    """`[episodes, agents]`: who has a decision to make, by default all."""
    rewards: Any = None
    """`[episodes, agents]`. A reset needs none."""
    terminated: Any = False
    """`[episodes]`, or one flag for all."""
    truncated: Any = False
    """`[episodes]`, or one flag for all."""


class BatchEnvironment(ABC):
    """Its constructor takes the number of `episodes`, and sets `slots` and `groups`.

    It may also have `action_masks()`, `state()`, `figures()`, `refine(actions)`, `render()`, and
    `fixed_policies` with `act(name)`.
    """

    slots: int
    """The step at which an episode is truncated."""
    groups: Mapping[str, Group]

    @abstractmethod
    def reset(self, seed: int) -> Step:
        """Begins new episodes, all of whose randomness must follow from `seed`."""

    @abstractmethod
    def step(self, actions: Any) -> Step:
        """Plays a slot of every episode. What it returns for one that has ended is ignored.

        `actions` are `[episodes, agents, action]`, a row being the action space's parts end to end:
        a choice as its index, and a box within its bounds.
        """
