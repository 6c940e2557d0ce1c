"""A policy that Brink has trained."""

import json
import os
from collections.abc import Callable, Mapping
from typing import Any, cast

from numpy.typing import ArrayLike

from brink import _native
from brink._scenario import Scenario
from brink._spaces import Layout
from brink._values import Floats, PathLike, Stance, floats


class Policy:
    """From the file in the `policy` column of the results. It takes its likeliest actions."""

    def __init__(self, path: PathLike) -> None:
        self._policy, self._path = _native.Policy(os.fspath(path)), os.path.abspath(path)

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
        """From `[..., agents, observation]` to `[..., agents, action]`, as `BatchEnv` has them."""
        return self._policy.act(floats(observations))

    def check_fit(self, env: Any) -> None:
        """Raises `ValueError` with the reason if it cannot play in the environment."""
        if isinstance(env, Scenario):
            self._policy.check_world(env._world)
        else:
            layout = Layout(env)
            self._policy.check_sizes(len(layout.rows), layout.observation, layout.heads)
            inner = getattr(env, "unwrapped", None)
            if isinstance(inner, Scenario) and self.scenario["kind"] == inner.scenario["kind"]:
                self._policy.check_world(inner._world)

    def on(self, env: Any) -> Callable[[Mapping[Any, Any]], dict[Any, Any]]:
        """The policy as a function from a PettingZoo environment's observations to its actions.

        Raises `ValueError` with the reason if it cannot play there.
        """
        self.check_fit(env)
        layout = Layout(env)

        def act(observations: Mapping[Any, Any]) -> dict[Any, Any]:
            # An agent that has just finished is given its last observation, and takes no action.
            live = {agent: observations[agent] for agent in env.agents if agent in observations}
            return layout.decode(self._policy.act(layout.observe(live)), list(live))

        return act
