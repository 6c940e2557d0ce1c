"""The environments' rates through the Python package, beside the same loop in Rust."""

import os
import time
from typing import Any

import brink
from harness import BRINK, CORES, built_bench, flags, header, measure, row

BATCH = 256
REPEATS = 5
CASES: list[tuple[str, str, dict[str, Any], int]] = [
    ("noma", "edge-all", {"devices": 30}, 40),
    ("noma", "greedy-cost", {"devices": 30}, 16),
    ("ucmec", "edge-all", {"users": 10}, 4),
]


def batched(kind: str, policy: str, keys: dict[str, Any], batches: int) -> float:
    env, start = brink.BatchEnv(kind, episodes=BATCH, **keys), time.process_time()
    for _ in range(batches):
        env.reset()
        while not env.done:
            env.step(env.act(policy))
    return batches * BATCH * env.slots / (time.process_time() - start)


def pettingzoo(kind: str, policy: str, keys: dict[str, Any], steps: int = 20_000) -> float:
    """The policy's actions are worked out beforehand: only `reset` and `step` are timed."""
    env, episode = brink.ParallelEnv(kind, **keys), []
    env.reset()
    while env.agents:
        episode.append(env.act(policy))
        env.step(episode[-1])
    episodes, start = steps // len(episode), time.process_time()
    for _ in range(episodes):
        env.reset()
        for actions in episode:
            env.step(actions)
    return episodes * len(episode) / (time.process_time() - start)


def main() -> None:
    stepping = built_bench("stepping")
    os.sched_setaffinity(0, CORES[-1:])
    header("scenario", "policy", "simulate", "Rust", "BatchEnv", "of Rust", "ParallelEnv")
    for kind, policy, keys, batches in CASES:
        settings: dict[str, object] = {f"scenario.{key}": value for key, value in keys.items()}
        episodes, slots = batches * BATCH, brink.ParallelEnv(kind, **keys).max_cycles
        simulate = [BRINK, "simulate", f"--scenario={kind}", f"--policy={policy}", *flags(settings)]
        plain = [flag.removeprefix("--set=") for flag in flags(settings | {"scenario.kind": kind})]
        rates = [
            (
                episodes * slots / measure([*simulate, f"--episodes={episodes}"]).cpu_s,
                float(measure([stepping, policy, episodes, *plain]).stdout),
                batched(kind, policy, keys, batches),
                pettingzoo(kind, policy, keys),
            )
            for _ in range(REPEATS)
        ]
        best = [max(column) for column in zip(*rates, strict=True)]
        shown = [f"{rate:,.0f}" for rate in best]
        row(kind, policy, *shown[:3], f"{best[2] / best[1]:.0%}", shown[3])


if __name__ == "__main__":
    main()
