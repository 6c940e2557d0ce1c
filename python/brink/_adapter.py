"""The user's PettingZoo environment, as the arrays and the episodes that Brink trains on."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from brink._spaces import Layout
from brink._values import Floats, floats

# The most that NumPy's legacy generator takes.
_SEEDS = 2**32
_USUAL_MAX_STEPS = 1000


def own_state(env: Any) -> Floats:
    state = env.state()
    if isinstance(state, Mapping | tuple) and hasattr(env, "state_space"):
        state = spaces.flatten(env.state_space, state)
    elif isinstance(state, Mapping):
        raise ValueError("state() gave a dictionary, so the environment needs a `state_space`")
    return floats(state).ravel()


class Adapter:
    """`python/src/foreign.rs` calls it, always on the thread that called Brink."""

    def __init__(self, env: Any, max_steps: int | None) -> None:
        self.env, self.layout = env, Layout(env)
        if max_steps is None:
            max_steps = getattr(getattr(env, "unwrapped", env), "max_cycles", None)
        self._is_limit_assumed = max_steps is None
        self.max_steps = _USUAL_MAX_STEPS if max_steps is None else max_steps
        # The probe fills these in.
        self.own_state_size: int | None = None
        self.own_figures: list[str] = []
        self.description: object = None

    def reset(self, seed: int) -> None:
        observations, infos = self.env.reset(seed=seed % _SEEDS)
        self._steps, self._reward = 0, 0.0
        self._began: dict[Any, int] = {}
        self._ended: dict[Any, tuple[int, bool]] = {}
        self._gone: set[Any] = set()
        self.seen: dict[Any, Any] = {}
        # None while the episode runs; then whether nothing would have followed.
        self.terminated: bool | None = None
        self._look(observations, infos, {})
        if not self.seen:
            raise ValueError("the environment has no `agents` after reset()")

    def step(self, actions: Floats) -> Floats:
        return self.take(self.layout.decode(actions, list(self.seen)))

    def take(self, actions: Mapping[Any, Any]) -> Floats:
        """Plays a step, and returns each agent's reward."""
        observations, rewards, terminations, truncations, infos = self.env.step(actions)
        self._steps += 1
        earned, staying = np.zeros(len(self.layout.rows), np.float32), set(self.env.agents)
        finished: dict[Any, bool] = {}
        for agent, given in rewards.items():
            if np.size(given) != 1:
                raise ValueError(f"step() gave {agent} the reward {given!r}, not one number")
            earned[self.layout.row_of(agent)] = reward = float(np.ravel(given)[0])
            self._reward += reward
        if returned := self._gone & staying:
            raise ValueError(f"{returned.pop()} came back after it had finished: give it a new id")
        for agent in self.seen:
            if agent not in rewards:
                raise ValueError(f"step() gave {agent} no reward")
            is_truncated = truncations.get(agent) and not terminations.get(agent)
            if is_truncated or terminations.get(agent) or agent not in staying:
                finished[agent] = not is_truncated
        self._look(observations, infos, finished)
        self._gone |= self._ended.keys() - staying
        return earned

    def _look(
        self, observations: Mapping[Any, Any], infos: Mapping[Any, Any], finished: dict[Any, bool]
    ) -> None:
        """`finished` says of each agent that this step ended whether it was terminated."""
        shown = {agent: observations.get(agent, self.seen[agent]) for agent in finished}
        self._ended |= {agent: (self._steps, terminated) for agent, terminated in finished.items()}
        live = [agent for agent in self.env.agents if agent not in self._ended]
        for agent in live:
            if agent not in observations:
                raise ValueError(f"the environment gave {agent} no observation")
            self._began.setdefault(agent, self._steps)
        self.seen = {agent: observations[agent] for agent in live}
        self.observations = self.layout.observe(shown | self.seen)
        if not live or self._steps == self.max_steps:
            if live and self._is_limit_assumed:
                self._is_limit_assumed = False
                message = f"episodes are cut short at {self._steps} steps: set `max_steps`"
                warnings.warn(message, stacklevel=2)
            # Values are bootstrapped from a view in which those who were cut short play on.
            live += [agent for agent, terminated in finished.items() if not terminated]
            self.terminated = not live
        self._present = [self.layout.rows[agent] for agent in live]
        self.active = np.zeros(len(self.layout.rows), np.bool_)
        for agent, row in zip(live, self._present, strict=True):
            self.active[row] = infos.get(agent, {}).get("active", True)

    @property
    def lives(self) -> list[tuple[int, int, bool]]:
        """Each agent's first step, the end of its last, and whether it was terminated."""
        return [
            (self._began.get(agent, self._steps), *self._ended.get(agent, (self._steps, False)))
            for agent in self.layout.rows
        ]

    @property
    def state_size(self) -> int:
        return self.own_state_size or len(self.layout.rows) * (self.layout.observation + 1)

    def state(self) -> Floats:
        """Without the environment's own: each agent's observation and whether it is present."""
        if self.terminated:
            return np.zeros(self.state_size, np.float32)
        if self.own_state_size:
            state = own_state(self.env)
            if state.size != self.own_state_size:
                raise ValueError(f"state() gave {self.state_size} numbers, and then {state.size}")
            return state
        rows = np.zeros((len(self.layout.rows), self.layout.observation + 1), np.float32)
        rows[self._present, :-1] = self.observations[self._present]
        rows[self._present, -1] = 1
        return rows.ravel()

    def check(self, source: str, agent: Any, action: Any) -> None:
        if not self.layout.codecs[agent].holds(action):
            space = self.env.action_space(agent)
            raise ValueError(f"{source} gave {agent} {action!r}, which is not in {space}")

    def refine(self, actions: Floats) -> Floats | None:
        """None if the environment's master keeps the actions."""
        agents = list(self.seen)
        better = self.env.refine(self.layout.decode(actions, agents))
        refined, is_changed = actions.copy(), False
        for agent, action in (better or {}).items():
            row, codec = self.layout.row_of(agent), self.layout.codecs[agent]
            self.check("refine()", agent, action)
            encoded = codec.encode(action)
            if not np.array_equal(encoded, codec.encode(codec.decode(actions[row]))):
                refined[row], is_changed = encoded, True
        return refined if is_changed else None

    def figures(self) -> list[float]:
        own = self.env.figures() if self.own_figures else {}
        return [*(float(own[name]) for name in self.own_figures), self._reward, self._steps]
