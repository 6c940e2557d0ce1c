"""A policy that Brink has trained."""

import json
import os
from collections.abc import Callable, Mapping
from typing import Any, cast

from numpy.typing import ArrayLike

from brink import _native
from brink._scenario import ScenarioEnv
from brink._spaces import AgentLayout
from brink._values import Floats, PathLike, Stance, as_floats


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

    def __call__(self, observations: ArrayLike) -> Floats:
        """Maps `[..., agents, observation]` to `[..., agents, action]`, as `BatchEnv` has them."""
        return self._policy.act(as_floats(observations))

    def check_fit(self, env: Any) -> None:
        """Raises `ValueError` with the reason if it cannot play in the environment."""
        if isinstance(env, ScenarioEnv):
            self._policy.check_scenario(env._seeded_scenario)
        else:
            layout = AgentLayout(env)
            self._policy.check_sizes(len(layout.rows), layout.observation_size, layout.heads)
            inner = getattr(env, "unwrapped", None)
            if isinstance(inner, ScenarioEnv) and self.scenario["kind"] == inner.scenario["kind"]:
                self._policy.check_scenario(inner._seeded_scenario)

    def on(self, env: Any) -> Callable[[Mapping[Any, Any]], dict[Any, Any]]:
        """Returns a function from a PettingZoo environment's observations to the policy's actions.

        Raises `ValueError` with the reason if it cannot play there.
        """
        self.check_fit(env)
        layout = AgentLayout(env)

        def act(observations: Mapping[Any, Any]) -> dict[Any, Any]:
            # An agent that has just finished is given its last observation, and takes no action.
            live = {agent: observations[agent] for agent in env.agents if agent in observations}
            actions = self._policy.act(layout.stack_observations(live))
            return layout.decode_actions(actions, list(live))

        return act
