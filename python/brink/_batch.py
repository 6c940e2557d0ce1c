"""Many episodes of a scenario at once, as NumPy arrays."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from gymnasium.utils import EzPickle
from numpy.typing import ArrayLike, NDArray

from brink import _native
from brink._scenario import DEFAULT_SEED, Scenario
from brink._spaces import action_space
from brink._values import Flags, Floats, Split, Stance, floats


class Step(NamedTuple):
    observations: Floats
    """`[episodes, agents, observation]`"""
    active: Flags
    """`[episodes, agents]`: who has a decision to make. The others' actions have no effect."""
    rewards: Floats
    """`[episodes, agents]`"""
    terminated: Flags
    """`[episodes]`"""
    truncated: Flags
    """`[episodes]`"""


class BatchEnv(Scenario, EzPickle):
    """`episodes` consecutive episodes of `ParallelEnv`, in step. It computes without the GIL.

    Actions are `[episodes, agents, action]`, each row being `action_space`'s parts end to end.
    An episode with fewer agents than the most is padded with zeros. No array is ever reused.
    """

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
        arguments = {"episodes": episodes, "seed": seed, "stance": stance, "split": split}
        EzPickle.__init__(self, kind, **arguments, **keys)
        self._batch = _native.Batch(self._world, episodes)
        agents, self.slots, observation, state, action = self._world.sizes
        self.episodes = episodes
        self.observation_shape = (episodes, agents, observation)
        self.state_shape = (episodes, state)
        self.action_shape = (episodes, agents, action)
        self.action_space = action_space(self._world.heads)

    def reset(self, seed: int | None = None, *, episode: int | None = None) -> Step:
        """Begins the next episodes: the first of `seed` if given, or those from `episode` on."""
        first = self._take_episodes(seed, episode, self.episodes)
        if seed is not None:
            self._batch = _native.Batch(self._world, self.episodes)
        return Step(*self._batch.reset(first))

    def step(self, actions: ArrayLike) -> Step:
        return Step(*self._batch.step(floats(actions)))

    @property
    def done(self) -> bool:
        """Whether no episode is under way."""
        return self._batch.is_done()

    @property
    def agents(self) -> NDArray[np.int64]:
        """`[episodes]`: how many agents each episode has."""
        return self._batch.agents()

    def state(self) -> Floats:
        """`[episodes, state]`: what the central critic sees."""
        return self._batch.state()

    def act(self, policy: str) -> Floats:
        """The actions of one of `fixed_policies` in this slot."""
        return self._batch.act(policy)

    def refine(self, actions: ArrayLike, candidates: Sequence[str] | None = None) -> Floats:
        """The master: in each episode, the best for this slot of `actions` and its candidates."""
        return self._batch.refine(floats(actions), candidates)

    def figures(self) -> dict[str, NDArray[np.float64]]:
        """`[episodes]` of each figure so far, as `brink simulate` names them."""
        return dict(zip(self._world.figures, self._batch.figures().T, strict=True))
