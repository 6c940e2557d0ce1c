"""Many episodes of a scenario at once, as NumPy arrays."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike, NDArray

from brink import _native
from brink._batch_interface import BatchEnvironment, Group, Step
from brink._dialect import ONLY_AGENT
from brink._latency import TaskLatencies, from_counts
from brink._scenario import DEFAULT_SEED, ScenarioEnv
from brink._spaces import action_space
from brink._values import Flags, Floats, Split, Stance, as_floats


class Outcomes(NamedTuple):
    """What actions do to each agent's task, as `[episodes, agents]`. All are 0 without a task."""

    delay_s: NDArray[np.float64]
    energy_j: NDArray[np.float64]
    server: NDArray[np.int64]
    """The server that takes the task, counted from 1, or 0 if it stays on the device."""


class BatchEnv(ScenarioEnv, BatchEnvironment):
    """`episodes` consecutive episodes of `ParallelEnv`, in lockstep. It computes without the GIL.

    Actions are `[episodes, agents, action]`, each row being `action_space`'s parts end to end.
    An episode with fewer agents than the most is padded with zeros. No array is ever reused.
    """

    _KEYED_ATTRIBUTES = [
        *("_seeded_scenario", "_batch", "groups", "action_space"),
        *("observation_shape", "state_shape", "action_shape"),
    ]

    def __init__(
        self,
        kind: str = "noma",
        *,
        episodes: int,
        seed: int = DEFAULT_SEED,
        stance: Stance = "cooperative",
        split: Split = "evaluation",
        **keys: Any,
    ) -> None:
        super().__init__(kind, seed, stance, split, keys)
        self._batch = _native.Batch(self._seeded_scenario, episodes)
        seeded = self._seeded_scenario
        self.slots = seeded.max_slots
        self.episodes = episodes
        self.observation_shape = (episodes, seeded.max_agents, seeded.observation_size)
        self.state_shape = (episodes, seeded.state_size)
        self.action_shape = (episodes, seeded.max_agents, seeded.action_size)
        self.action_space = action_space(self._heads)
        observation_space = spaces.Box(-np.inf, np.inf, (seeded.observation_size,))
        self.groups = {ONLY_AGENT: Group(seeded.max_agents, observation_space, self.action_space)}

    def reset(self, seed: int | None = None, *, episode: int | None = None) -> Step:
        """Begins the next episodes: the first of `seed` if given, or those from `episode` on."""
        if chosen := self._take_chosen(seed, episode):
            observations, *rest = self._batch.reset_to(*chosen[1:])
        else:
            first = self._take_episodes(seed, episode, self.episodes)
            observations, *rest = self._batch.reset(self._seeded_scenario, first)
        return Step(self._pass_observations(observations), *rest)

    def step(self, actions: ArrayLike) -> Step:
        observations, active, rewards, *flags = self._batch.step(
            as_floats(self._pass_actions(actions))
        )
        self._last_rewards = rewards.copy()
        return Step(self._pass_observations(observations), active, rewards, *flags)

    def outcomes(self, actions: ArrayLike) -> Outcomes:
        """Prices actions in this slot without playing them. `step` would have just this effect."""
        return Outcomes(*self._batch.outcomes(as_floats(self._pass_actions(actions))))

    @property
    def done(self) -> bool:
        """Whether no episode is under way."""
        return self._batch.is_done()

    @property
    def agents(self) -> NDArray[np.int64]:
        """`[episodes]`: how many agents each episode has."""
        return self._batch.agents()

    def state(self) -> Floats:
        """Returns what the central critic sees, as `[episodes, state]`."""
        return self._batch.state()

    def action_masks(self) -> Flags | None:
        """Returns which choices are allowed as `[episodes, agents, flags]`, or `None` if unmasked.

        There is a flag for each choice of each categorical head, in order. Padding is all true.
        """
        return self._batch.action_masks()

    def act(self, policy: str) -> Floats:
        """Returns the actions of one of `fixed_policies` in this slot."""
        return self._batch.act(policy)

    def refine(self, actions: ArrayLike, candidates: Sequence[str] | None = None) -> Floats:
        """Returns the master's choice in each episode: the best of `actions` and its candidates."""
        return self._batch.refine(as_floats(actions), candidates)

    def figures(self) -> dict[str, NDArray[np.float64]]:
        """Returns each metric so far as `[episodes]`, under the names of `brink simulate`."""
        return dict(zip(self._seeded_scenario.metric_names, self._batch.metrics().T, strict=True))

    def task_latencies(self) -> list[TaskLatencies] | None:
        """Returns the latencies of each episode's tasks so far, if the scenario follows them."""
        by_episode = self._batch.latency_counts()
        return [from_counts(counts) for counts in by_episode] if by_episode else None

    def _running_figures(self, indices: list[int]) -> list[list[float]]:
        return self._batch.running_metrics(indices)

    def _sibling(self, keys: Mapping[str, Any]) -> "BatchEnv":
        return BatchEnv(episodes=self.episodes, **{**keys, **self._arguments})
