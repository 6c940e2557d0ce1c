"""A policy that Brink has trained."""

import json
import os
from collections.abc import Callable, Mapping
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike

from brink import _native
from brink._parallel import ParallelEnv
from brink._scenario import ScenarioEnv
from brink._spaces import AgentLayout
from brink._values import Flags, Floats, PathLike, Stance, as_flags, as_floats


class Policy:
    """A policy from the file in the results' `policy` column. It takes its likeliest actions."""

    def __init__(self, path: PathLike) -> None:
        self._policy = _native.Policy(os.fspath(path))
        self._path = os.path.abspath(path)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._path,)

    @property
    def seed(self) -> int:
        return self._policy.seed

    @property
    def scenario(self) -> dict[str, Any]:
        """The keys of the scenario that it was trained in, `kind` among them."""
        return dict(json.loads(self._policy.scenario))

    @property
    def stance(self) -> Stance:
        return cast(Stance, self._policy.stance)

    @property
    def is_masked(self) -> bool:
        """Whether it was trained with action masks, and so needs them to act."""
        return self._policy.is_masked

    def act(self, observations: ArrayLike, action_masks: ArrayLike | None = None) -> Floats:
        """Maps `[..., agents, observation]` to `[..., agents, action]`, as `BatchEnv` has them.

        It makes no choice that `action_masks`, `[..., agents, flags]`, forbids. A head with no
        allowed choice keeps them all.
        """
        masks = None if action_masks is None else as_flags("action_masks", action_masks)
        return self._policy.act(as_floats(observations), masks)

    def __call__(self, observations: ArrayLike, action_masks: ArrayLike | None = None) -> Floats:
        """Does what `act` does."""
        return self.act(observations, action_masks)

    def check_fit(self, env: Any) -> None:
        """Raises `ValueError` with the reason if it cannot play in the environment."""
        if isinstance(env, ScenarioEnv):
            self._check_scenario(env._seeded_scenario)
        else:
            layout = AgentLayout(env)
            self._policy.check_sizes(len(layout.rows), layout.observation_size, layout.heads)
            if (inner := self._scenario_in(env)) is not None:
                self._check_scenario(inner._seeded_scenario)
            elif self.is_masked:
                raise ValueError(
                    f"{self._path} was trained with action masks, which Brink reads only from its "
                    "own scenarios: call `act(observations, action_masks)` with this environment's"
                )

    def on(self, env: Any) -> Callable[[Mapping[Any, Any]], dict[Any, Any]]:
        """Returns a function from a PettingZoo environment's observations to the policy's actions.

        It obeys the action masks of a built-in scenario, wrapped or not. Raises `ValueError` with
        the reason if it cannot play there.
        """
        self.check_fit(env)
        layout = AgentLayout(env)
        inner = self._scenario_in(env)

        def act(observations: Mapping[Any, Any]) -> dict[Any, Any]:
            # An agent that has just finished is given its last observation, and takes no action.
            live = {agent: observations[agent] for agent in env.agents if agent in observations}
            masks = None if inner is None else inner._episode.action_masks()
            if inner is not None and masks is not None and env is not inner:
                masks = _masks_through_wrapper(masks, inner, list(layout.rows))
            actions = self._act_in_scenario(layout.stack_observations(live), masks)
            return layout.decode_actions(actions, list(live))

        return act

    def _scenario_in(self, env: Any) -> ParallelEnv | None:
        """Returns the built-in scenario that `env` is or wraps, if it was trained in that kind."""
        inner = getattr(env, "unwrapped", None)
        if isinstance(inner, ParallelEnv) and self.scenario["kind"] == inner.scenario["kind"]:
            return inner
        return None

    def _check_scenario(self, seeded: _native.SeededScenario) -> None:
        self._policy.check_scenario(seeded)
        # The key is absent from a scenario that has nothing to forbid.
        if self.is_masked and json.loads(seeded.scenario).get("mask_outages") is False:
            raise ValueError(
                f"{self._path} was trained with action masks, and this scenario gives none: pass "
                '`mask_outages=True` to the environment, or `scenario={"mask_outages": True}` to '
                "`evaluate`"
            )

    def _act_in_scenario(self, observations: Floats, masks: Flags | None) -> Floats:
        """Acts in an environment that it fits, where having no masks means that all is allowed."""
        if masks is None and self.is_masked:
            masks = np.ones((len(observations), self._policy.mask_size), np.bool_)
        return self._policy.act(observations, masks)


def _masks_through_wrapper(masks: Flags, inner: ParallelEnv, agents: list[Any]) -> Flags:
    """Returns the rows of a wrapper's agents, which may be fewer or in another order."""
    rows = {agent: row for row, agent in enumerate(inner.possible_agents)}
    if not all(agent in rows for agent in agents):
        raise ValueError(
            "the wrapper renames agents, so their action masks are unknown: call "
            "`act(observations, action_masks)`"
        )
    return masks[[rows[agent] for agent in agents]]
