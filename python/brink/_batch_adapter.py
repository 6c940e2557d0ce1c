"""A batch environment as the arrays that Brink trains on."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from brink._base_adapter import BaseAdapter, Batching, Traits
from brink._batch import BatchEnv
from brink._batch_interface import Step
from brink._batch_layout import BatchLayout
from brink._layout import AgentGroup
from brink._seeds import SEED_LIMIT, seed_global_generators
from brink._spaces import action_space
from brink._values import Flags, Floats, as_flags, as_floats
from brink._wrapped import WrappedScenario

# The probe's batch has a size that few groups have, so that exchanged axes show.
PROBED_EPISODES = 7


class BatchAdapter(BaseAdapter):
    lives = ()

    def __init__(
        self,
        env_of_size: Callable[[int], Any],
        episodes: int,
        batching: Batching,
        traits: Traits,
        wrapped: WrappedScenario | None,
    ) -> None:
        """`env_of_size` gives the environment that plays so many episodes, always the same one."""
        self._env_of_size = env_of_size
        self.episodes = episodes
        self.batching = batching
        self.traits = traits
        self.wrapped = wrapped
        self.env = env_of_size(episodes)
        # A subclass of a built-in scenario may change the observation and leave its space as it is.
        is_subclass = isinstance(self.env, BatchEnv)
        observation_size = np.size(self.env.reset(0).observations[0][0]) if is_subclass else None
        self.layout = BatchLayout(self.env, observation_size)
        self.groups = [group.described for group in self.layout.groups]
        own_spaces = [group.action_space for group in self.env.groups.values()]
        self._has_own_actions = is_subclass and own_spaces != [action_space(self.env._heads)]

    def method(self, name: str) -> Any:
        """A subclass with actions of its own inherits nothing that is in the scenario's actions."""
        found = super().method(name)
        if self._has_own_actions and name in ("act", "refine", "action_masks"):
            return None if getattr(found, "__func__", None) is getattr(BatchEnv, name) else found
        return found

    def with_traits(self, traits: Traits, has_groups: bool, is_steered: bool) -> "BatchAdapter":
        assert self.batching
        episodes = self.batching.fixed_size or PROBED_EPISODES
        return BatchAdapter(self._env_of_size, episodes, self.batching, traits, self.wrapped)

    def ends(self, group: AgentGroup) -> list[list[tuple[float, float]]]:
        return [[ends] for ends in self.layout.groups[self.groups.index(group)].ends]

    def begin(self, seeds: Sequence[int], run_seed: int, is_training: bool) -> None:
        self.episodes = len(seeds)
        self.env = self._env_of_size(self.episodes)
        if self.wrapped:
            self.wrapped.inner = self.env
            self.wrapped.prepare(self.traits.scenario_keys, seeds, run_seed, is_training)
        seed_global_generators(seeds[0] % SEED_LIMIT)
        self._rows = self.layout.rows(self.episodes)
        self.steps = 0
        self.terminated = None
        self._planned_actions: Any = None
        self._has_asked_master = False
        self._is_running: Flags = np.ones(self.episodes, np.bool_)
        self._are_all_running = True
        self._lengths = np.zeros(self.episodes, np.int64)
        self._is_terminated = np.zeros(self.episodes, np.bool_)
        self._returns = np.zeros(self._rows[-1].stop)
        self._env_metrics = np.zeros((self.episodes, len(self.traits.env_metric_names)))
        self._observe(_as_step(self.env.reset(seeds[0] % SEED_LIMIT), "reset()"))
        self._agent_counts = np.full(self.episodes, self.agent_count)
        if isinstance(self.env, BatchEnv) and self.wrapped and self.wrapped.keeps_agents:
            self._agent_counts = self.env.agents

    def step(self, actions: Floats) -> Floats:
        planned = self._planned_actions
        self._planned_actions = None
        return self.step_env(self._decode(actions) if planned is None else planned)

    def _decode(self, actions: Floats) -> Any:
        pairs = zip(self.layout.groups, self._rows, strict=True)
        return self.layout.join([group.decode(actions[rows]) for group, rows in pairs])

    def step_env(self, actions: Any) -> Floats:
        """Plays a step with actions in the environment's units, and returns each agent's reward."""
        step = _as_step(self.env.step(actions), "step()")
        if self.traits.is_probing:
            self._check_active(step.active)
        self.steps += 1
        self.rewards = step.rewards
        rewards = self._stack(step.rewards, "the rewards", None, None, np.float64)
        if not self._are_all_running:
            rewards = np.where(self._running_rows(), rewards, 0.0)
        self._check_finite(rewards, "a reward")
        self._returns += rewards
        if self._has_asked_master and self.wrapped:
            self.wrapped.check_master(step.rewards)

        is_terminated = self._episode_flags(step.terminated, "terminated")
        has_ended = is_terminated | self._episode_flags(step.truncated, "truncated")
        if self.steps == self.traits.max_steps or has_ended.any():
            is_last = self.steps == self.traits.max_steps
            self._end(self._is_running & (has_ended | is_last), is_terminated)
        self._observe(step)
        return rewards.astype(np.float32)

    def _end(self, ending: Flags, is_terminated: Any) -> None:
        """Records how episodes ended. Their metrics are taken now, since they may be stepped on."""
        if not ending.any():
            return
        self._lengths[ending] = self.steps
        self._is_terminated |= ending & is_terminated
        for column, values in enumerate(self.env_metrics()):
            name = self.traits.env_metric_names[column]
            if np.shape(values) != (self.episodes,):
                raise ValueError(
                    f"figures() gave `{name}` the shape {np.shape(values)}, and it must be "
                    f"[episodes] = ({self.episodes},)"
                )
            self._env_metrics[ending, column] = np.asarray(values)[ending]
            self._check_finite(self._env_metrics[:, column], f"the figure `{name}`")
        if (ending == self._is_running).all():
            self.terminated = bool(self._is_terminated.all())
        else:
            self._is_running = self._is_running & ~ending
            self._are_all_running = False

    def _observe(self, step: Step) -> None:
        self.last_step = step
        groups = self.layout.groups
        widths = [group.observation_size for group in groups]
        self.observations = self._stack(
            step.observations, "the observations", widths, None, np.float32
        )
        self.active = self._stack(step.active, "the flags `active`", None, True, np.bool_)
        if not self._are_all_running:
            self.active = self.active & self._running_rows()
        if self.traits.is_probing:
            self._check_finite(self.observations[self._running_rows()], "an observation")
        given = self.method("action_masks")() if self.method("action_masks") else None
        self.masks = None
        if given is not None:
            widths = [group.mask_size for group in groups]
            self.masks = as_flags(
                "action_masks()", self._stack(given, "the action masks", widths, True, None)
            )
            parts = zip(self.groups, self.layout.split(given, "the action masks"), strict=True)
            self.check_masks_are_expected({it.agents[0] for it, part in parts if part is not None})

    def _check_active(self, given: Any) -> None:
        """Refuses rewards in the place of `active`, which is where Gymnasium's order puts them."""
        for part in self.layout.split(given, "the flags `active`"):
            flags = np.asarray(True if part is None else part)
            if flags.dtype.kind == "f" or not np.isin(flags, (0, 1)).all():
                raise ValueError(
                    "the second field of a Step is `active`, which takes booleans: "
                    "give rewards as `rewards=`"
                )

    def _stack(
        self, given: Any, what: str, widths: list[int] | None, default: Any, dtype: Any
    ) -> NDArray[Any]:
        """Joins the groups' arrays. `default` stands for a missing one, and pads the rest."""
        arrays = self.layout.arrays(given, what, self.episodes, widths)
        if len(arrays) == 1 and arrays[0] is not None:
            return np.ascontiguousarray(arrays[0], dtype)
        shape = (self._rows[-1].stop, *([max(widths)] if widths else []))
        stacked = np.full(shape, default or 0, dtype or np.float32)
        for group, array, rows in zip(self.groups, arrays, self._rows, strict=True):
            if array is None and default is None:
                raise ValueError(f"the environment's Step lacks {what} of {group.name}")
            if array is not None:
                stacked[(rows, *(slice(width) for width in array.shape[1:]))] = array
        return stacked

    def _running_rows(self) -> Flags:
        return np.concatenate([self._is_running.repeat(group.size) for group in self.layout.groups])

    def _episode_flags(self, given: Any, name: str) -> Any:
        flags = np.asarray(given, np.bool_)
        if flags.shape not in ((), (self.episodes,)):
            raise ValueError(
                f"`{name}` has the shape {flags.shape}, and must be [episodes] = ({self.episodes},)"
            )
        return flags

    def _check_finite(self, values: NDArray[Any], what: str) -> None:
        """Names a value that is not finite in the probe. Later, the episode's own check does."""
        if self.traits.is_probing and not np.isfinite(values).all():
            value = values[~np.isfinite(values)][0]
            raise ValueError(f"{what} is {value} after {self.steps} steps, and must be finite")

    @property
    def lanes(self) -> list[tuple[int, int, bool]]:
        """Each episode's agents, its steps and whether it terminated."""
        columns = (self._agent_counts, self._lengths, self._is_terminated)
        return list(zip(*(column.tolist() for column in columns), strict=True))

    def find_state_size(self) -> int | None:
        state = self.method("state")() if self.method("state") else None
        return None if state is None else int(np.prod(np.shape(state)[1:]))

    def state(self) -> Floats:
        if self.traits.env_state_size:
            state = as_floats(self.env.state())
            if state.shape[:1] != (self.episodes,) or state.size != self.episodes * self.state_size:
                expected = (self.episodes, self.state_size)
                raise ValueError(
                    f"state() has the shape {state.shape}, not [episodes, size] = {expected}"
                )
            self._check_finite(state[self._is_running], "the state")
            return state
        parts = []
        for group, rows in zip(self.groups, self._rows, strict=True):
            features = self.observations[rows].reshape(self.episodes, len(group.agents), -1)
            is_active = self.active[rows].reshape(self.episodes, -1)
            if self.traits.pools_state:
                features = features[..., : group.observation_size].astype(np.float64)
                shares = is_active.mean(axis=1, keepdims=True)
                parts += [features.mean(axis=1), features.std(axis=1), shares]
            else:
                parts += [features.reshape(self.episodes, -1), is_active]
        return np.concatenate(parts, axis=1, dtype=np.float32)

    def checked_actions(self, source: str, given: Any) -> Any:
        """Returns actions from the user's code in the form that the environment is given."""
        parts = self.layout.split(given, f"the actions of {source}")
        by_group = zip(self.layout.groups, parts, self._rows, strict=True)
        return self.layout.join(
            [group.checked_actions(source, part, self.active[at]) for group, part, at in by_group]
        )

    def act(self, policy: str) -> None:
        actions = self.env.act(policy)
        # A built-in scenario clamps what its own policies give.
        is_built_in = getattr(self.env.act, "__func__", None) is BatchEnv.act
        source = f"act({policy!r})"
        self._planned_actions = actions if is_built_in else self.checked_actions(source, actions)

    def refine(self, actions: Floats) -> Floats | None:
        self._has_asked_master = not self.traits.is_probing
        chosen = self.env.refine(self._decode(actions))
        if chosen is None:
            return None
        parts = self.layout.split(self.checked_actions("refine()", chosen), "actions")
        refined = actions.copy()
        for group, part, rows in zip(self.layout.groups, parts, self._rows, strict=True):
            is_changed = (part != group.decode(actions[rows])).any(axis=2).ravel()
            refined[rows][is_changed, : group.action_size] = group.encode(part)[is_changed]
        return refined

    def metrics(self) -> list[float]:
        return list(np.column_stack([self._env_metrics, *self.added_metrics()]).ravel().tolist())

    def added_metrics(self) -> list[Any]:
        by_group = [
            self._returns[rows].reshape(self.episodes, -1).sum(axis=1) for rows in self._rows
        ]
        named = {group.agents[0]: total for group, total in zip(self.groups, by_group, strict=True)}
        nothing = np.zeros(self.episodes)
        rewarded = self.traits.reward_groups.values()
        steps = np.where(self._is_running, self.steps, self._lengths)
        by_reward_group = [named[agents[0]] if agents else nothing for agents in rewarded]
        return [sum(by_group, nothing), steps, *by_reward_group]


def _as_step(returned: Any, source: str) -> Step:
    if not isinstance(returned, Step):
        raise TypeError(f"{source} must return a brink.Step, not {type(returned).__name__}")
    return returned
