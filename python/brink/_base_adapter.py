"""What Brink needs of the user's environment, whether it plays one episode at a time or a batch."""

import io
import warnings
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from brink._dialect import find_attribute
from brink._latency import LatencyCounts, to_counts
from brink._layout import AgentGroup
from brink._members import read_figures
from brink._values import Flags, Floats
from brink._wrapped import WrappedScenario

ADDED_METRICS = ["reward", "steps"]


@dataclass
class Traits:
    """What an adapter needs to know beyond the spaces. The probe finds most of it by playing."""

    max_steps: int
    is_limit_assumed: bool = False
    env_state_size: int | None = None
    """The size of the environment's own `state()`, if it has one."""
    is_state_joint: bool = False
    """Whether that has always been the observations end to end, and so is not asked for."""
    pools_state: bool = False
    """Whether the state that stands in for it is each group's moments, or every observation."""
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


@dataclass(frozen=True)
class Batching:
    """This is the Rust struct of the same name."""

    fixed_size: int | None
    seeds_each_episode: bool


class BaseAdapter(ABC):
    """Steps the user's environment in arrays. `python/src/user_scenario.rs` calls it.

    The arrays have a row for each agent: group by group, and within a group episode by episode.
    Adapters may share an environment, since no two of them play at once.
    """

    env: Any
    traits: Traits
    wrapped: WrappedScenario | None
    groups: list[AgentGroup]
    batching: Batching | None = None
    episodes = 1
    """The number of episodes that it plays at once."""

    steps: int
    observations: Floats
    active: Flags
    masks: Flags | None
    rewards: Any
    """The last step's, as the environment gave them."""
    terminated: bool | None
    """This is None while an episode runs, then True if all terminated and otherwise False."""
    lives: Sequence[tuple[int, int, bool]]

    @abstractmethod
    def begin(self, seeds: Sequence[int], run_seed: int, is_training: bool) -> None:
        """Begins an episode for each seed."""

    def reset(self, seed: int) -> None:
        """Begins episodes that belong to no run."""
        self.begin(range(seed * self.episodes, (seed + 1) * self.episodes), 0, is_training=True)

    @abstractmethod
    def step(self, actions: Floats) -> Floats:
        """Plays a step with the fixed policy's actions if `act` was called, or else with these."""

    @abstractmethod
    def act(self, policy: str) -> None:
        """Asks one of the environment's fixed policies for the next step's actions."""

    @abstractmethod
    def refine(self, actions: Floats) -> Floats | None:
        """Returns the actions of the environment's master, or None if it keeps those given."""

    @abstractmethod
    def state(self) -> Floats:
        """Returns the environment's state, or else one that is made of the observations."""

    @abstractmethod
    def find_state_size(self) -> int | None:
        """Returns the size of the environment's own state of one episode, if it has one."""

    @abstractmethod
    def metrics(self) -> list[float]:
        """Returns the values of `traits.metric_names`, episode by episode."""

    @abstractmethod
    def added_metrics(self) -> list[Any]:
        """Returns the values so far of the metrics that follow the environment's own."""

    def running_metrics(self, indices: list[int]) -> list[float]:
        """Returns some of the metrics so far, episode by episode, with NaN for an unknown one."""
        names = self.traits.env_metric_names
        values = np.full((len(self.traits.metric_names), self.episodes), np.nan)
        values[len(names) :] = np.reshape(self.added_metrics(), (-1, self.episodes))
        own = {index: names[index] for index in indices if index < len(names)}
        given = self._figures_so_far(list(own.values())) if own else {}
        for index, name in own.items():
            with suppress(TypeError, ValueError):
                values[index] = given.get(name, np.nan)
        return list(values[indices].T.ravel().tolist())

    def _figures_so_far(self, names: list[str]) -> dict[str, Any]:
        if self.wrapped and self.wrapped.has_scenarios_figures:
            return self.wrapped.running_figures(names)
        # `figures()` has to work only at an episode's end, and often divides by zero before it.
        with suppress(Exception), warnings.catch_warnings(action="ignore"):
            return read_figures(self.method("figures")())
        return {}

    def latency_counts(self) -> list[LatencyCounts]:
        """Counts the tasks of each episode by latency, if the environment follows its tasks."""
        given = self.method("task_latencies")() if self.method("task_latencies") else None
        if given is None:
            return []
        by_episode = list(given) if self.batching else [given]
        if len(by_episode) != self.episodes:
            raise ValueError(
                f"task_latencies() must give a list of {self.episodes}, one an episode"
            )
        return [to_counts(latencies, self.traits.max_steps) for latencies in by_episode]

    @abstractmethod
    def ends(self, group: AgentGroup) -> list[list[tuple[float, float]]]:
        """Returns each agent's lowest and highest value of each column of its action."""

    @abstractmethod
    def with_traits(self, traits: Traits, has_groups: bool, is_steered: bool) -> "BaseAdapter":
        """Returns another adapter of the environment, with the spaces that it has now."""

    def method(self, name: str) -> Any:
        """Returns one of the environment's optional methods, or None."""
        found = find_attribute(self.env, name)
        return found if callable(found) else None

    @property
    def fixed_policies(self) -> list[str]:
        listed = find_attribute(self.env, "fixed_policies") if self.method("act") else None
        return [str(name) for name in (listed() if callable(listed) else listed or [])]

    @property
    def agent_count(self) -> int:
        return sum(len(group.agents) for group in self.groups)

    @property
    def observation_size(self) -> int:
        return max(group.observation_size for group in self.groups)

    @property
    def joint_state_size(self) -> int:
        return self.agent_count * (self.observation_size + 1)

    @property
    def state_size(self) -> int:
        pooled_size = sum(2 * group.observation_size + 1 for group in self.groups)
        stand_in_size = pooled_size if self.traits.pools_state else self.joint_state_size
        return self.traits.env_state_size or stand_in_size

    def env_metrics(self) -> list[Any]:
        """Returns what `figures()` gives for each of `traits.env_metric_names`."""
        names = self.traits.env_metric_names
        given = read_figures(self.method("figures")()) if names else {}
        if missing := [name for name in names if name not in given]:
            raise ValueError(f"figures() gave `{missing[0]}` before, and now it does not")
        return [given[name] for name in names]

    def check_masks_are_expected(self, agents: set[Any]) -> None:
        """Takes in the agents whose mask forbids something, or in the probe who have a mask."""
        if self.traits.is_probing:
            self.traits.masked_agents |= agents
        elif unexpected := agents - self.traits.masked_agents:
            raise ValueError(
                f"{unexpected.pop()} has an action mask now, and had none in the episodes that "
                "were played before training: give one in every step, from reset() on"
            )

    def render(self) -> str | None:
        """Returns the environment's drawing of its episode as SVG, if it makes one."""
        drawing = self.method("render")() if self.method("render") else None
        if drawing is not None and hasattr(drawing, "savefig"):
            text = io.StringIO()
            drawing.savefig(text, format="svg")
            return text.getvalue()
        return drawing if isinstance(drawing, str) and "<svg" in drawing else None
