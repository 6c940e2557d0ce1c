"""A scenario as a PettingZoo environment."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pettingzoo
from gymnasium import spaces

from brink import _native
from brink._latency import TaskLatencies, from_counts
from brink._scenario import DEFAULT_SEED, ScenarioEnv
from brink._spaces import Space, action_codec, action_space
from brink._values import Flags, Floats, Split, Stance

Infos = dict[str, dict[str, Any]]


class ParallelEnv(ScenarioEnv, pettingzoo.ParallelEnv[str, Floats, Any]):
    """A built-in scenario. Further keywords are its keys, as in `ParallelEnv("noma", devices=20)`.

    It plays the episodes that runs of `seed` are evaluated on, or with `split="training"` those
    that they train on. An agent whose info has `active` false has nothing to decide in this slot.
    """

    _KEYED_ATTRIBUTES = [
        *("_seeded_scenario", "_episode", "_decode"),
        *("state_space", "observation_spaces", "action_spaces"),
    ]

    def __init__(
        self,
        kind: str = "noma",
        *,
        seed: int = DEFAULT_SEED,
        stance: Stance = "cooperative",
        split: Split = "evaluation",
        **keys: Any,
    ) -> None:
        super().__init__(kind, seed, stance, split, keys)
        seeded = self._seeded_scenario
        self.max_cycles = seeded.max_slots
        self.metadata = {"name": f"brink_{self.scenario['kind']}", "render_modes": []}
        self.render_mode = None
        self.possible_agents = [f"agent_{index}" for index in range(seeded.max_agents)]
        self.agents: list[str] = []
        self.state_space = spaces.Box(-np.inf, np.inf, (seeded.state_size,))
        self.observation_spaces = {
            agent: spaces.Box(-np.inf, np.inf, (seeded.observation_size,))
            for agent in self.possible_agents
        }
        heads = self._heads
        self.action_spaces = {agent: action_space(heads) for agent in self.possible_agents}
        self._decode = action_codec(action_space(heads)).decode
        self._episode = _native.Parallel(self._seeded_scenario, self.possible_agents)

    def observation_space(self, agent: str) -> Space:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> Space:
        return self.action_spaces[agent]

    def reset(
        self, seed: int | None = None, options: Mapping[str, Any] | None = None
    ) -> tuple[dict[str, Floats], Infos]:
        """Begins the next episode: the first of `seed` if given, or `options["episode"]`."""
        first = (options or {}).get("episode")
        if chosen := self._take_chosen(seed, first):
            _, run_seed, [episode_seed], is_training = chosen
            observations, infos = self._episode.reset_to(run_seed, episode_seed, is_training)
        else:
            episode = self._take_episodes(seed, first, 1)
            observations, infos = self._episode.reset(self._seeded_scenario, episode)
        self.agents = list(observations)
        return self._pass_observations(observations), infos

    def step(
        self, actions: Mapping[str, Any]
    ) -> tuple[dict[str, Floats], dict[str, float], dict[str, bool], dict[str, bool], Infos]:
        step_result = self._episode.step(dict(self._pass_actions(actions)))
        observations, rewards, terminations, truncations, infos = step_result
        self._last_rewards = rewards.copy()
        if self._episode.is_done():
            self.agents = []
        return self._pass_observations(observations), rewards, terminations, truncations, infos

    def state(self) -> Floats:
        """Returns what the central critic sees."""
        return self._episode.state()

    def action_masks(self) -> dict[str, Flags] | None:
        """Returns which choices each of `agents` is allowed, or `None` if the scenario is unmasked.

        There is a flag for each choice of each categorical head, in order.
        """
        masks = self._episode.action_masks()
        return None if masks is None else dict(zip(self.agents, masks, strict=False))

    def render(self) -> None:
        """Draws nothing: `brink simulate --picture` draws an episode."""

    def act(self, policy: str) -> dict[str, Any]:
        """Returns the actions of one of `fixed_policies` in this slot."""
        return self._decode_actions(self._episode.act(policy))

    def refine(
        self, actions: Mapping[str, Any], candidates: Sequence[str] | None = None
    ) -> dict[str, Any]:
        """Returns the master's choice for this slot: the best of `actions` and its candidates."""
        master_actions = self._episode.refine(dict(actions), candidates)
        return dict(actions) if master_actions is None else self._decode_actions(master_actions)

    def figures(self) -> dict[str, float]:
        """Returns the episode's metrics so far, as `brink simulate` names them."""
        return dict(zip(self._seeded_scenario.metric_names, self._episode.metrics(), strict=True))

    def task_latencies(self) -> TaskLatencies | None:
        """Returns the latencies of the episode's tasks so far, if the scenario follows them."""
        counts = self._episode.latency_counts()
        return from_counts(counts) if counts else None

    def _running_figures(self, indices: list[int]) -> list[list[float]]:
        return self._episode.running_metrics(indices)

    def _decode_actions(self, rows: Floats) -> dict[str, Any]:
        return {agent: self._decode(row) for agent, row in zip(self.agents, rows, strict=True)}

    def _sibling(self, keys: Mapping[str, Any]) -> "ParallelEnv":
        return ParallelEnv(**{**keys, **self._arguments})
