"""Each algorithm's update against the gemm crate alone, on the products that the update needs."""

import argparse
import json
from collections import Counter
from itertools import pairwise

from harness import built_bench, experiment, header, measure, row

Product = tuple[int, int, int, str]

AGENTS, SLOTS, STEPS = 3, 20, 4
# Every device is active in every slot, so the number of rows is known.
NOMA = f"devices = {AGENTS}\narrival_probability = 1"
UCMEC = f"kind = 'ucmec'\nusers = {AGENTS}\nslots = {SLOTS}"
# The scenario, then the widths of an observation, the critic's input and the actor's output.
CASES = {
    "mr-mappo-plus": (NOMA, 16, 29, 4),
    "mr-mappo": (NOMA, 6, 6 * AGENTS + 10, 3),
    "mappo": (NOMA, 6, 6 * AGENTS + 10, 3),
    "ippo": (NOMA, 6, 6, 3),
    "maddpg": (NOMA, 6, 9 * AGENTS + 10, 3),
    "matd3": (NOMA, 6, 9 * AGENTS + 10, 3),
    "iql": (UCMEC, 12, 0, 9),
}


def passes(layers: list[int], rows: int, *kinds: str) -> list[Product]:
    """`kinds` are forward, weights, hidden (the gradient by all but the inputs), and inputs."""
    products: list[Product] = []
    for index, (below, above) in enumerate(pairwise(layers)):
        products += [(rows, below, above, "forward")] * kinds.count("forward")
        products += [(below, rows, above, "weights")] * kinds.count("weights")
        downward = kinds.count("inputs") + kinds.count("hidden") * (index > 0)
        products += [(rows, above, below, "inputs")] * downward
    return products


def plan(algorithm: str, width: int, slots: int) -> tuple[str, list[Product]]:
    """Keys for an update of STEPS steps on `slots` slots each, and its products."""
    _, seen, judged, outputs = CASES[algorithm]
    actor, critic = [seen, width, width, outputs], [judged, width, width, 1]
    train, rows = ("forward", "weights", "hidden"), slots * AGENTS
    keys = f"actor = 'shared'\nactor_hidden = [{width}, {width}]\n"
    if algorithm != "iql":
        keys += f"critic_hidden = [{width}, {width}]\n"
    if "ppo" in algorithm:
        episodes, judges = slots // SLOTS, AGENTS if algorithm == "ippo" else 1
        keys += f"episodes = {8 * episodes}\nepisodes_per_update = {episodes}\n"
        step = passes(actor, rows, *train) + passes(critic, slots * judges, *train)
        values = passes(critic, (slots + episodes) * judges, "forward")
        return f"{keys}epochs = {STEPS}\nminibatches = 1", STEPS * step + values
    keys += f"episodes = 8\nwarmup_share = 0\nbatch_slots = {slots}\nsteps_per_update = {STEPS}"
    if algorithm == "iql":
        return keys, STEPS * passes(actor, rows, "forward", "forward", *train)
    twins = delay = 2 if algorithm == "matd3" else 1
    fit = passes(actor, rows, "forward") + twins * passes(critic, slots, "forward", *train)
    improve = passes(actor, rows, *train) + passes(critic, slots, "forward", "inputs")
    return keys, STEPS * fit + STEPS // delay * improve


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--algorithms", nargs="+", choices=CASES, default=list(CASES))
    args = parser.parse_args()
    update, gemm = built_bench("update"), built_bench("products")
    sizes = [(128, 520), (128, 5200), (200, 1300), (512, 520)]
    print("The update's rate as a share of gemm's, by width × the fewest rows of any network.")
    header("algorithm", *(f"{width} × {slots}" for width, slots in sizes))
    for algorithm in args.algorithms:
        shares = []
        for width, slots in sizes:
            keys, products = plan(algorithm, width, slots)
            scenario = CASES[algorithm][0]
            text = f"[scenario]\n{scenario}\n[[method]]\nalgorithm = '{algorithm}'\n{keys}"
            with experiment(text) as (file, _):
                ours = json.loads(measure([update, file, "cpu"]).stdout)["learning"]["cpu_s"]
            counts = Counter(products)
            times = json.loads(measure([gemm, json.dumps(list(counts))]).stdout)
            theirs = sum(n * each for n, each in zip(counts.values(), times, strict=True))
            shares.append(f"{theirs / ours:.0%}")
        row(algorithm, *shares)


if __name__ == "__main__":
    main()
