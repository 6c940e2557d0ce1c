"""The user's PettingZoo environment, as the arrays and the episodes that Brink trains on."""

import warnings
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from brink._spaces import AgentLayout
from brink._values import Floats, as_floats

# NumPy's legacy generator takes only seeds below this.
_SEED_LIMIT = 2**32
_DEFAULT_MAX_STEPS = 1000


class _Ending(NamedTuple):
    """How an agent's part in an episode ended."""

    steps: int
    is_terminated: bool


def env_state(env: Any) -> Floats:
    """Returns the environment's own `state()` as a flat array."""
    state = env.state()
    if isinstance(state, Mapping | tuple) and hasattr(env, "state_space"):
        state = spaces.flatten(env.state_space, state)
    elif isinstance(state, Mapping):
        raise ValueError("state() gave a dictionary, so the environment needs a `state_space`")
    return as_floats(state).ravel()


class Adapter:
    """Steps the user's environment in arrays, with a row for each possible agent.

    `python/src/user_env.rs` calls it, always on the thread that called Brink.
    """

    def __init__(self, env: Any, max_steps: int | None) -> None:
        self.env = env
        self.layout = AgentLayout(env)
        if max_steps is None:
            max_steps = getattr(getattr(env, "unwrapped", env), "max_cycles", None)
        self._is_limit_assumed = max_steps is None
        self.max_steps = _DEFAULT_MAX_STEPS if max_steps is None else max_steps
        # The probe fills these in.
        self.env_state_size: int | None = None
        self.env_metric_names: list[str] = []
        self.description: object = None

    def reset(self, seed: int) -> None:
        observations, infos = self.env.reset(seed=seed % _SEED_LIMIT)
        self._steps = 0
        self._total_reward = 0.0
        self._first_steps: dict[Any, int] = {}
        self._endings: dict[Any, _Ending] = {}
        self._departed: set[Any] = set()
        self.live_observations: dict[Any, Any] = {}
        # This is None while the episode runs, then True if it terminated and False if truncated.
        self.terminated: bool | None = None
        self._observe(observations, infos, {})
        if not self.live_observations:
            raise ValueError("the environment has no `agents` after reset()")

    def step(self, actions: Floats) -> Floats:
        return self.step_env(self.layout.decode_actions(actions, list(self.live_observations)))

    def step_env(self, actions: Mapping[Any, Any]) -> Floats:
        """Plays a step with actions in the environment's form, and returns each agent's reward."""
        observations, rewards, terminations, truncations, infos = self.env.step(actions)
        self._steps += 1
        reward_row = np.zeros(len(self.layout.rows), np.float32)
        remaining = set(self.env.agents)
        finished: dict[Any, bool] = {}
        for agent, given in rewards.items():
            if np.size(given) != 1:
                raise ValueError(f"step() gave {agent} the reward {given!r}, not one number")
            reward = float(np.ravel(given)[0])
            reward_row[self.layout.row_of(agent)] = reward
            self._total_reward += reward
        if returned := self._departed & remaining:
            raise ValueError(f"{returned.pop()} came back after it had finished: give it a new id")
        for agent in self.live_observations:
            if agent not in rewards:
                raise ValueError(f"step() gave {agent} no reward")
            is_truncated = truncations.get(agent) and not terminations.get(agent)
            if is_truncated or terminations.get(agent) or agent not in remaining:
                finished[agent] = not is_truncated
        self._observe(observations, infos, finished)
        self._departed |= self._endings.keys() - remaining
        return reward_row

    def _observe(
        self, observations: Mapping[Any, Any], infos: Mapping[Any, Any], finished: dict[Any, bool]
    ) -> None:
        """Records what a reset or a step gave, and whether the episode is over.

        `finished` maps each agent that this step ended to whether it was terminated.
        """
        final_observations = {
            agent: observations.get(agent, self.live_observations[agent]) for agent in finished
        }
        self._endings |= {
            agent: _Ending(self._steps, terminated) for agent, terminated in finished.items()
        }
        live = [agent for agent in self.env.agents if agent not in self._endings]
        for agent in live:
            if agent not in observations:
                raise ValueError(f"the environment gave {agent} no observation")
            self._first_steps.setdefault(agent, self._steps)
        self.live_observations = {agent: observations[agent] for agent in live}
        self.observations = self.layout.stack_observations(
            final_observations | self.live_observations
        )
        if not live or self._steps == self.max_steps:
            if live and self._is_limit_assumed:
                self._is_limit_assumed = False
                message = f"episodes are cut short at {self._steps} steps: set `max_steps`"
                warnings.warn(message, stacklevel=2)
            # Values are bootstrapped from a final view in which truncated agents are still present.
            live += [agent for agent, terminated in finished.items() if not terminated]
            self.terminated = not live
        self._present_rows = [self.layout.rows[agent] for agent in live]
        self.active = np.zeros(len(self.layout.rows), np.bool_)
        for agent, row in zip(live, self._present_rows, strict=True):
            self.active[row] = infos.get(agent, {}).get("active", True)

    @property
    def lives(self) -> list[tuple[int, int, bool]]:
        """Each agent's first step, the end of its last, and whether it was terminated.

        These must stay plain tuples, since their `repr` is hashed into stored fingerprints.
        """
        unfinished = _Ending(self._steps, is_terminated=False)
        return [
            (self._first_steps.get(agent, self._steps), *self._endings.get(agent, unfinished))
            for agent in self.layout.rows
        ]

    @property
    def state_size(self) -> int:
        return self.env_state_size or len(self.layout.rows) * (self.layout.observation_size + 1)

    def state(self) -> Floats:
        """Returns the environment's state, or else each agent's observation and presence flag."""
        if self.terminated:
            return np.zeros(self.state_size, np.float32)
        if self.env_state_size:
            state = env_state(self.env)
            if state.size != self.env_state_size:
                raise ValueError(f"state() gave {self.state_size} numbers, and then {state.size}")
            return state
        rows = np.zeros((len(self.layout.rows), self.layout.observation_size + 1), np.float32)
        rows[self._present_rows, :-1] = self.observations[self._present_rows]
        rows[self._present_rows, -1] = 1
        return rows.ravel()

    def check_action(self, source: str, agent: Any, action: Any) -> None:
        if not self.layout.codecs[agent].contains(action):
            space = self.env.action_space(agent)
            raise ValueError(f"{source} gave {agent} {action!r}, which is not in {space}")

    def refine(self, actions: Floats) -> Floats | None:
        """Returns the actions of the environment's master, or None if it keeps those given."""
        agents = list(self.live_observations)
        master_actions = self.env.refine(self.layout.decode_actions(actions, agents))
        refined = actions.copy()
        is_changed = False
        for agent, action in (master_actions or {}).items():
            row = self.layout.row_of(agent)
            codec = self.layout.codecs[agent]
            self.check_action("refine()", agent, action)
            encoded = codec.encode(action)
            if not np.array_equal(encoded, codec.encode(codec.decode(actions[row]))):
                refined[row] = encoded
                is_changed = True
        return refined if is_changed else None

    def metrics(self) -> list[float]:
        """Returns the environment's own metrics, then the total reward and the number of steps."""
        env_metrics = self.env.figures() if self.env_metric_names else {}
        values = [float(env_metrics[name]) for name in self.env_metric_names]
        return [*values, self._total_reward, self._steps]
