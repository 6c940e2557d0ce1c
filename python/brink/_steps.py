"""What `reset` and `step` return, read as dictionaries by agent.

Older versions of PettingZoo and Gymnasium return fewer values.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from brink._dialect import ByAgent, Dialect

ALL = "__all__"


class StepResult(NamedTuple):
    """What a step or a reset gave. The flags may hold `ALL`, which stands for every agent."""

    observations: ByAgent
    rewards: ByAgent
    terminations: ByAgent
    truncations: ByAgent
    infos: ByAgent

    @property
    def says_episode_goes_on(self) -> bool:
        """Whether `ALL` is False in so many words, beside any flag that is set for an agent."""
        both = (self.terminations, self.truncations)
        return any(ALL in flags for flags in both) and not any(
            flags.get(ALL, any(flags.values())) for flags in both
        )


class Stepper:
    """Calls one environment in its own form."""

    def __init__(self, dialect: Dialect) -> None:
        self._dialect = dialect
        self._flag_keys = frozenset([*dialect.agents, ALL])
        self._clear_flags = dict.fromkeys(dialect.agents, False)
        self._reset_gives_infos: bool | None = None

    def reset(self, seed: int) -> StepResult:
        observations = self._dialect.reset_env(seed)
        infos = None
        if isinstance(observations, tuple) and len(observations) == 2:
            if self._reset_gives_infos is None:
                # An older `reset` gives a pair too, for two agents or an observation of two parts.
                fits = self._dialect.are_observations
                self._reset_gives_infos = fits(observations[0]) or not fits(observations)
            if self._reset_gives_infos:
                observations, infos = observations
        if observations is None:
            raise ValueError("reset() must return the observations, and it returned None")
        observations = self._dialect.split(observations, "reset()'s observations")
        return StepResult(observations, {}, {}, {}, self._dialect.split_infos(infos))

    def step(self, actions: ByAgent) -> StepResult:
        dialect = self._dialect
        returned = dialect.env.step(dialect.join_actions(actions))
        count = len(returned) if isinstance(returned, (tuple, list)) else 0
        if count == 5:
            observations, rewards, terminations, truncations, infos = returned
        elif count == 4:
            observations, rewards, terminations, infos = returned
            truncations = {}
            if isinstance(infos, (dict, Mapping)) and infos.get("TimeLimit.truncated"):
                terminations, truncations = {}, True
        else:
            raise ValueError(
                "step() must return the observations, rewards, terminations, truncations and "
                "infos, or else one `done` in place of the two flags"
            )
        if not isinstance(rewards, dict) or ALL in rewards:
            rewards = self._split_rewards(rewards, actions)
        return StepResult(
            dialect.split(observations, "the observations"),
            rewards,
            self._split_flags(terminations),
            self._split_flags(truncations),
            dialect.split_infos(infos),
        )

    def _split_rewards(self, rewards: Any, actions: ByAgent) -> ByAgent:
        if isinstance(rewards, float) or not isinstance(rewards, Mapping) and _is_one(rewards):
            return dict.fromkeys(actions or self._dialect.agents, rewards)
        if isinstance(rewards, Mapping):
            if rewards.keys() == {ALL}:
                return self._split_rewards(rewards[ALL], actions)
            return {agent: reward for agent, reward in rewards.items() if agent != ALL}
        if self._dialect.form == "single":
            raise ValueError(
                f"step() gave the rewards {rewards!r}, not one number, and the spaces are those of "
                "one agent: for several, make `observation_space` and `action_space` lists with a "
                "space for each"
            )
        return self._dialect.split(rewards, "the rewards")

    def _split_flags(self, flags: Any) -> ByAgent:
        """Returns a bool for each key. Several flags under one key must all be set to count."""
        try:
            if isinstance(flags, dict) and (not flags or flags == self._clear_flags):
                return flags
        except ValueError:
            # A flag is an array, which has no truth value.
            pass
        if type(flags) is bool:
            # Only under the key `ALL` does False say that an episode goes on without agents.
            return {ALL: True} if flags else {}
        if not isinstance(flags, Mapping):
            if self._dialect.form == "single" or _is_one(flags):
                return self._split_flags(_is_set(flags))
            flags = self._dialect.split(flags, "the flags")
        elif not self._flag_keys.issuperset(flags):
            key = next(key for key in flags if key not in self._flag_keys)
            raise ValueError(
                f"step() gave a flag under {key!r}, which is none of the environment's agents: "
                f"end an episode with one bool, or with a flag under {ALL!r}"
            )
        return {key: flag if type(flag) is bool else _is_set(flag) for key, flag in flags.items()}


def _is_one(value: Any) -> bool:
    return len(value) == 1 if isinstance(value, (list, tuple)) else np.size(value) == 1


def _is_set(flags: Any) -> bool:
    if isinstance(flags, (list, tuple, np.ndarray)):
        return bool(np.size(flags) and np.all(flags))
    return bool(flags)
