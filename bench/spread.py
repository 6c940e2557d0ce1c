"""MAPPO on an environment that is not Brink's: `simple_spread_v3` from `mpe2`."""

import argparse
import csv
import tempfile
import time
from pathlib import Path

from mpe2 import simple_spread_v3

import brink
from harness import ROOT, header, row

TARGET = -45
STEPS = 25
MAPPO = {
    "algorithm": "mappo",
    "episodes": 24_000,
    "episodes_per_update": 32,
    "actor_hidden": [64, 64],
    "critic_hidden": [64, 64],
    "actor_learning_rate": 2e-3,
    "critic_learning_rate": 2e-3,
    "final_learning_rate_share": 0,
    "epochs": 8,
    "minibatches": 2,
    "entropy_weight": 0.05,
    "gamma": 0.93,
    "gae_lambda": 0.8,
}
EVALUATION = {"episodes": 1000, "every_episodes": 1600, "periodic_episodes": 100}


def steps_to_target(policy: Path) -> str:
    """By the periodic evaluations, which are stored beside the policy."""
    with policy.with_name("periodic.csv").open() as file:
        reached = (line for line in csv.DictReader(file) if float(line["reward"]) >= TARGET)
        return next((f"{int(line['episodes']) * STEPS:,}" for line in reached), "never")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[37, 42, 100])
    seeds = parser.parse_args().seeds
    with tempfile.TemporaryDirectory(dir=ROOT / "target") as out:
        results = brink.train(
            env=simple_spread_v3.parallel_env(N=3, max_cycles=STEPS),
            method=[MAPPO, "random"],
            seeds=seeds,
            evaluation=EVALUATION,
            out=out,
            threads=1,
        )
        header("method", "seed", "reward", f"steps to {TARGET}")
        for run in results.rows:
            steps = steps_to_target(Path(out, run["policy"])) if run["policy"] else ""
            row(run["method"], run["seed"], run["reward"], steps)
    print(f"\n{time.process_time():.0f} s of CPU")


if __name__ == "__main__":
    main()
