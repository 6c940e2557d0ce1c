"""A recurrent PPO update in Brink and in JAX, one after the other on the same core."""

import json
import sys

from harness import ROOT, built_bench, experiment, header, measure, row

EPOCHS = 4
MINIBATCHES = 2
# Each job has its devices, the episodes of an update, and the width of the dense layer and the GRU.
JOBS = [(30, 8, 128), (30, 8, 64), (3, 64, 128), (11, 22, 200)]


def main() -> None:
    update = built_bench("update")
    header("devices", "episodes", "width", "JAX, ms", "Brink, ms", "ratio")
    for devices, episodes, width in JOBS:
        # Every device is active in every slot, so both sides have the same rows.
        text = f"""
            scenario = {{ devices = {devices}, arrival_probability = 1 }}
            [[method]]
            algorithm = "mappo"
            memory = "gru"
            episodes = {8 * episodes}
            episodes_per_update = {episodes}
            epochs = {EPOCHS}
            minibatches = {MINIBATCHES}
            actor_hidden = [{width}, {width}]
            critic_hidden = [{width}, {width}]
        """
        with experiment(text) as (file, _):
            ours = json.loads(measure([update, file, "cpu"]).stdout)["learning"]["cpu_s"]
        sizes = {"devices": devices, "episodes": episodes, "width": width}
        sizes |= {"epochs": EPOCHS, "minibatches": MINIBATCHES}
        flags = [f"--{name}={value}" for name, value in sizes.items()]
        baseline = measure([sys.executable, ROOT / "bench/jax_recurrent_ppo.py", *flags])
        theirs = json.loads(baseline.stdout)["cpu_s"]
        row(devices, episodes, width, 1e3 * theirs, 1e3 * ours, theirs / ours)


if __name__ == "__main__":
    main()
