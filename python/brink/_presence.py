"""Who takes part in an episode, as agents join, pause, finish and come back."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from brink._dialect import ByAgent
from brink._steps import ALL, StepResult


class Ending(NamedTuple):
    """How an agent's part in an episode ended."""

    steps: int
    is_terminated: bool


class Presence:
    """An agent's life runs from its first step to its last ending, and it is idle in any gap."""

    def __init__(self) -> None:
        self.steps = 0
        self.present: dict[Any, Any] = {}
        """The latest observation of each agent that is in the episode now."""
        self.acting: dict[Any, Any] = {}
        """The observations of those of them that got a new one, and so act in the next step."""
        self.finished: dict[Any, Any] = {}
        """The final observation of each agent that the last step ended."""
        self._first_steps: dict[Any, int] = {}
        self._endings: dict[Any, Ending] = {}
        self._departed: set[Any] = set()

    def update(self, result: StepResult, listed: Iterable[Any] | None) -> None:
        """Takes in a reset or a step. `listed` is the environment's own list of its agents."""
        observations, _, terminations, truncations, _ = result
        remaining = dict.fromkeys([*self.present, *observations] if listed is None else listed)
        are_all_terminated = terminations.get(ALL, False)
        are_all_truncated = truncations.get(ALL, False)
        self.finished = {}
        for agent, latest in self.present.items():
            is_truncated = are_all_truncated or truncations.get(agent, False)
            # Some environments end all with a flag of termination, and say why by agent.
            is_terminated = terminations.get(agent, False) or (
                (are_all_terminated or agent not in remaining) and not is_truncated
            )
            if is_terminated or is_truncated:
                self._endings[agent] = Ending(self.steps, bool(is_terminated))
                self.finished[agent] = observations.get(agent, latest)

        earlier = self.present
        self.present = {}
        self.acting = {}
        for agent in [] if are_all_terminated or are_all_truncated else remaining:
            if agent in self._endings and not self._is_back(agent, result):
                continue
            if agent in observations:
                self._endings.pop(agent, None)
                self._departed.discard(agent)
                self._first_steps.setdefault(agent, self.steps)
                self.acting[agent] = self.present[agent] = observations[agent]
            elif agent in earlier:
                self.present[agent] = earlier[agent]
        self._departed |= self._endings.keys() - remaining

    def renew(self, observations: ByAgent) -> None:
        """Stands in for `update` after a step in which every agent acted, and all stay."""
        self.acting = self.present = {agent: observations[agent] for agent in self.acting}

    def _is_back(self, agent: Any, result: StepResult) -> bool:
        """Tells an agent that returns from one that the environment only goes on listing."""
        if (
            agent in self.finished
            or result.terminations.get(agent)
            or result.truncations.get(agent)
        ):
            return False
        return agent in self._departed or agent in result.terminations

    def credit(self, agent: Any) -> None:
        """Stretches an absent agent's life over this step, so that it learns from its reward."""
        if agent not in self.present:
            self._first_steps.setdefault(agent, self.steps - 1)
            if agent not in self._endings:
                self._departed.add(agent)
            self._endings[agent] = Ending(self.steps, is_terminated=True)

    def truncated_agents(self) -> list[Any]:
        """Returns the agents that the last step truncated."""
        return [agent for agent in self.finished if not self._endings[agent].is_terminated]

    def life(self, agent: Any) -> tuple[int, int, bool]:
        """Returns the agent's first step, the end of its last, and whether it was terminated.

        This must stay a plain tuple, since its `repr` is hashed into stored fingerprints.
        """
        unfinished = Ending(self.steps, is_terminated=False)
        return (self._first_steps.get(agent, self.steps), *self._endings.get(agent, unfinished))


def is_active(info: Any) -> bool:
    """Whether an agent with this info has a decision to make."""
    flag = info.get("active") if isinstance(info, dict) else None
    # An environment may use this name for something else, such as a count of live links.
    return flag is not False and flag is not np.False_
