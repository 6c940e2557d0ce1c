"""MAPPO on `simple_spread`: trained on the batch model on one core, and scored in `mpe2` itself."""

import argparse
import os
import tempfile
import time
from statistics import mean, stdev
from typing import Any

from mpe2 import simple_spread_v3

import brink
from harness import CORES, ROOT, header, row
from spread_batch import STEPS, SpreadBatch

# These were chosen on seed 11.
MAPPO: dict[str, Any] = {
    "algorithm": "mappo",
    "reward": "team",
    "agent_id": False,
    "episodes": 256_000,
    "episodes_per_update": 256,
    "epochs": 2,
    "minibatches": 8,
    "actor_hidden": [96, 96, 64],
    "actor_learning_rate": 2e-3,
    "final_learning_rate_share": 0,
    "entropy_weight": 0.03,
    "gamma": 0.8,
    "gae_lambda": 0.9,
}
SCORED_EPISODES = 1000


def returns_in_mpe2(policy: brink.Policy) -> list[float]:
    """An episode's return is the sum over its steps and agents."""
    env = simple_spread_v3.parallel_env(max_cycles=STEPS)
    act = policy.on(env)
    returns = []
    for episode in range(SCORED_EPISODES):
        observations, _ = env.reset(seed=episode)
        total = 0.0
        while env.agents:
            observations, rewards, *_ = env.step(act(observations))
            total += sum(rewards.values())
        returns.append(total)
    return returns


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", nargs="+", type=int, default=[37, 42, 100])
    seeds = parser.parse_args().seeds
    os.sched_setaffinity(0, CORES[-1:])
    header("seed", "CPU s", "return on the batch", "return in `mpe2`", "its standard error")
    for seed in seeds:
        with tempfile.TemporaryDirectory(dir=ROOT / "target") as out:
            start = time.process_time()
            results = brink.train(
                env=SpreadBatch,
                method=MAPPO,
                seeds=[seed],
                evaluation={"episodes": 4096, "periodic_episodes": 0},
                out=out,
                threads=1,
                progress=False,
            )
            cpu_s = time.process_time() - start
            returns = returns_in_mpe2(results.policy("mappo"))
        error = stdev(returns) / len(returns) ** 0.5
        row(seed, cpu_s, results.rows[0]["reward"], mean(returns), error)


if __name__ == "__main__":
    main()
