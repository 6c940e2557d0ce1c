"""Finds out what the user's environment is, by playing a few episodes at random.

All that they show is hashed into the build's fingerprint, so that a folder's runs are never
carried on, or compared with, after a change of reward, observation, dynamics or master.
"""

import copy
import hashlib
import random
import re
import time
from collections.abc import Iterator
from dataclasses import replace
from itertools import zip_longest
from typing import Any, NamedTuple

import numpy as np

from brink._adapter import Adapter
from brink._base_adapter import ADDED_METRICS, BaseAdapter
from brink._doubts import Doubts
from brink._members import read_figures
from brink._seeds import generator_states
from brink._values import Floats

_EPISODES = 8
# No further episode begins after this many steps.
_ENOUGH_STEPS = 500
_MAX_METRICS = 100
# Each agent's critic sees the state, so listing every agent there costs their number squared.
_MAX_JOINT_STATE = 512
_MIN_RESETS = 16
_MAX_RESETS = 256
_RESET_SECONDS = 0.5
_BLAME_SEEDS = 6
_RESERVED_COLUMNS = """
    method seed train_s policy weights_sha256 run mixed device episode episodes updates
    policy_loss cloning_loss entropy approximate_kl clip_fraction value_loss explained_variance
    td_loss q_value master_asked master_policy master_refine
"""
_ADVICE = (
    "Draw all randomness from the seed given to reset() and clear all that an episode leaves, or "
    "set `repeatable` to false to accept results that are unpaired and marked as not repeatable"
)


class Event(NamedTuple):
    """One thing that an episode showed."""

    what: str
    step: int
    content: bytes


def probe(adapter: BaseAdapter, must_repeat: bool) -> tuple[str, list[Event]]:
    """Fills in the adapter's traits, and returns the hash of what it saw and the first episode.

    Stored runs record the hash, so it must never change for an environment that they have.
    """
    digest = hashlib.sha256()
    first_episode = []
    rng = random.Random(0)
    steps = 0
    adapter.traits.is_probing = True
    doubts = Doubts(adapter) if isinstance(adapter, Adapter) and not adapter.wrapped else None
    if adapter.batching:
        # A batch's metrics are taken as its episodes end, so their names must be known beforehand.
        for _ in _play_at_random(adapter, 0, random.Random(0), discovers=True):
            pass
    for episode in range(_EPISODES):
        for event in _play_at_random(adapter, episode, rng, discovers=episode == 0):
            digest.update(event.content)
            if doubts and event.what == "observations":
                doubts.note_step()
            if episode == 0:
                first_episode.append(_shortened(event))
        # This refuses malformed latencies now, instead of in the final evaluation.
        adapter.latency_counts()
        steps += adapter.steps * adapter.episodes
        if steps >= _ENOUGH_STEPS:
            break
    if doubts:
        doubts.check()
    if must_repeat:
        check_replay(adapter, first_episode, "when it was played again")
    if must_repeat and adapter.episodes > 1:
        _check_seed_matters(adapter, first_episode)
    adapter.traits.is_probing = False
    for group in adapter.groups:
        if not adapter.traits.masked_agents.isdisjoint(group.agents):
            adapter.traits.masked_agents.update(group.agents)
    if len(adapter.groups) > 1:
        digest.update(repr([(group.name, group.agents) for group in adapter.groups]).encode())
    return digest.hexdigest()[:16] if must_repeat else "unrepeatable", first_episode


def adopt_max_cycles(adapter: BaseAdapter) -> None:
    """Makes `max_cycles` the assumed limit, unless an episode ends by itself only after that.

    A model of edge computing may count a processor's cycles under this name.
    """
    traits = adapter.traits
    if not (traits.is_limit_assumed and isinstance(adapter, Adapter)):
        return
    if (hint := adapter.layout.members.max_cycles) is None:
        return
    longer = max(traits.max_steps, 2 * hint)
    adapter.traits = replace(
        traits, max_steps=longer + 1, is_limit_assumed=False, is_probing=True, masked_agents=set()
    )
    is_wrong = not adapter.wrapped and _ends_between(adapter, hint, longer)
    adapter.traits = replace(traits, max_steps=longer if is_wrong else hint)


def _ends_between(adapter: BaseAdapter, fewer: int, most: int) -> bool:
    rng = random.Random(0)
    steps = 0
    for episode in range(_EPISODES):
        adapter.reset(episode)
        try:
            while adapter.terminated is None:
                adapter.step(_random_actions(adapter, rng))
        except Exception:
            # One that relies on being truncated may have no data for further steps.
            if adapter.steps < fewer:
                raise
            return False
        steps += adapter.steps
        if adapter.steps >= fewer or steps >= _ENOUGH_STEPS:
            break
    return fewer < adapter.steps <= most


def check_replay(adapter: BaseAdapter, first_episode: list[Event], occasion: str) -> None:
    """Refuses an environment in which the probe's first episode does not come out the same."""
    replayed = map(_shortened, _play_at_random(adapter, 0, random.Random(0), discovers=False))
    for before, now in zip_longest(first_episode, replayed):
        if before != now:
            what, step, _ = now or before
            raise ValueError(
                f"the environment does not follow its seed: {occasion}, the same seed and actions "
                f"gave other {what} after {step} steps.{_blame_generators(adapter)} {_ADVICE}"
            )


def _check_seed_matters(adapter: BaseAdapter, first_episode: list[Event]) -> None:
    """Refuses a batch whose episodes differ from each other, and are the same for every seed."""
    others = map(_shortened, _play_at_random(adapter, 1, random.Random(0), discovers=False))
    is_unchanged = all(before == now for before, now in zip_longest(first_episode, others))
    if is_unchanged and _episodes_differ(adapter):
        raise ValueError(f"the environment draws the same episodes from any seed. {_ADVICE}")


def _episodes_differ(adapter: BaseAdapter) -> bool:
    """Returns whether a batch's episodes differ when all of them are given the same actions."""
    sizes = [len(group.agents) for group in adapter.groups]
    starts = adapter.episodes * np.cumsum([0, *sizes[:-1]])
    pairs = zip(starts, sizes, strict=True)
    # This gives each row the row that its agent has in the first episode.
    firsts = np.concatenate([np.tile(at + np.arange(size), adapter.episodes) for at, size in pairs])
    rng = random.Random(0)
    adapter.reset(0)
    while adapter.terminated is None:
        shown = [adapter.observations, adapter.active, adapter.masks]
        if any(rows is not None and not np.allclose(rows, rows[firsts]) for rows in shown):
            return True
        rewards = adapter.step(_random_actions(adapter, rng)[firsts])
        if not np.allclose(rewards, rewards[firsts]):
            return True
    return False


def fixed_policy_digest(adapter: BaseAdapter, policy: str, must_repeat: bool) -> str:
    """Hashes an episode of one of the environment's own fixed policies."""

    def play() -> str:
        adapter.reset(0)
        digest = hashlib.sha256()
        while adapter.terminated is None:
            adapter.act(policy)
            digest.update(adapter.step(_no_actions(adapter)).tobytes())
            digest.update(adapter.observations.tobytes())
        return digest.hexdigest()[:16]

    first = play()
    if must_repeat and play() != first:
        raise ValueError(f"act({policy!r}) played one seed in two ways. {_ADVICE}")
    return first if must_repeat else "unrepeatable"


def pristine_copy_if_needed(adapter: BaseAdapter) -> Any:
    """Returns a copy to start every episode from, if `reset` now and then depends on the last one.

    An environment may, for one, place its agents only where none stood before. One that mostly
    differs, or has a generator that runs on, would repeat a single episode from a copy, so it is
    left for the probe to refuse.
    """

    def first_observations(seed: int) -> bytes:
        adapter.reset(seed)
        return hashlib.sha256(adapter.observations.tobytes()).digest()

    adapter.traits.is_probing = True
    deadline = time.monotonic() + _RESET_SECONDS
    forward: list[bytes] = []
    while len(forward) < _MAX_RESETS and time.monotonic() < deadline:
        forward.append(first_observations(len(forward)))
    seeds = reversed(range(len(forward)))
    differing = sum(first_observations(seed) != forward[seed] for seed in seeds)
    is_occasional = len(forward) >= _MIN_RESETS and 0 < differing <= len(forward) / 2
    if not is_occasional or _blame_generators(adapter):
        return None
    return copy.deepcopy(adapter.env)


def _blame_generators(adapter: BaseAdapter) -> str:
    """Returns a sentence that names the generators that `reset` does not seed, if it finds any."""

    def states_after(earlier_seed: int, seed: int) -> dict[str, bytes]:
        adapter.reset(earlier_seed)
        adapter.step(_random_actions(adapter, random.Random(0)))
        adapter.reset(seed)
        return generator_states(adapter.env)

    # A seeded generator may differ by chance, if `reset` draws until it finds a free place.
    paths = list(generator_states(adapter.env))
    for seed in range(_BLAME_SEEDS):
        before, after = (states_after(seed + offset, seed) for offset in (100, 200))
        paths = [path for path in paths if before.get(path) != after.get(path)]
    return f" reset() does not seed `{'`, `'.join(paths[:3])}`." if paths else ""


def _shortened(event: Event) -> Event:
    return event._replace(content=hashlib.sha256(event.content).digest())


def _play_at_random(
    adapter: BaseAdapter, seed: int, rng: random.Random, discovers: bool
) -> Iterator[Event]:
    traits = adapter.traits
    has_master = adapter.method("refine") is not None
    adapter.reset(seed)
    if discovers:
        traits.env_state_size = adapter.find_state_size()
        traits.is_state_joint = traits.env_state_size == adapter.observations.size
        traits.pools_state = adapter.joint_state_size > _MAX_JOINT_STATE
        traits.pools_state &= adapter.state_size < adapter.joint_state_size
    while adapter.terminated is None:
        step = adapter.steps
        actions = _random_actions(adapter, rng)
        refined = adapter.refine(actions) if has_master else None
        yield Event("observations", step, adapter.observations.tobytes())
        yield Event("active agents", step, adapter.active.tobytes())
        yield Event("states", step, adapter.state().tobytes())
        yield Event(
            "actions of the master", step, b"kept" if refined is None else refined.tobytes()
        )
        if adapter.masks is not None:
            yield Event("action masks", step, adapter.masks.tobytes())
        yield Event("rewards", step + 1, adapter.step(actions).tobytes())
        if adapter.wrapped:
            adapter.wrapped.note_rewards(adapter.rewards)
    if discovers:
        traits.env_metric_names = _metric_names(adapter)
    summary = repr([adapter.lives, traits.env_metric_names, adapter.metrics()])
    yield Event("endings or figures", adapter.steps, summary.encode())


def _no_actions(adapter: BaseAdapter) -> Floats:
    width = max(sum(head.width for head in group.heads) for group in adapter.groups)
    return np.zeros((len(adapter.active), width), np.float32)


def _random_actions(adapter: BaseAdapter, rng: random.Random) -> Floats:
    """Draws every agent's action among those that its mask allows."""
    actions = _no_actions(adapter)
    groups = (
        group for group in adapter.groups for _ in range(adapter.episodes * len(group.agents))
    )
    for row, group in enumerate(groups):
        flags = iter(()) if adapter.masks is None else iter(adapter.masks[row].tolist())
        numbers: list[float] = []
        for head in group.heads:
            if head.is_categorical:
                choices = range(head.size)
                allowed = [choice for choice in choices if next(flags, True)] or choices
                numbers.append(allowed[int(rng.random() * len(allowed))])
            else:
                numbers += [2 * rng.random() - 1 for _ in range(head.size)]
        actions[row, : len(numbers)] = numbers
    return actions


def _metric_names(adapter: BaseAdapter) -> list[str]:
    figures = adapter.method("figures")
    metrics = read_figures(figures()) if figures else {}
    if len(metrics) > _MAX_METRICS:
        raise ValueError(f"figures() gave {len(metrics)} metrics, and the limit is {_MAX_METRICS}")
    for name, value in metrics.items():
        if not adapter.batching and not _is_number(value):
            raise ValueError(f"figures() gave {value!r} for `{name}`, and a metric is one number")
        if (
            not re.fullmatch(r"[a-z][a-z0-9_]{0,39}", str(name))
            or name in _RESERVED_COLUMNS.split()
        ):
            raise ValueError(
                f"a metric cannot be named {name!r}: use up to 40 of a-z, 0-9 and _, and not the "
                "name of another column of the results or curves"
            )
    added = [*ADDED_METRICS, *adapter.traits.reward_groups]
    return [name for name in metrics if name not in added]


def _is_number(value: Any) -> bool:
    try:
        float(value)
    except (TypeError, ValueError):
        return False
    return True
