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
    "happo": (NOMA, 6, 6 * AGENTS + 10, 3),
    "masac": (NOMA, 6, 9 * AGENTS + 10, 6),
    "vdn": (UCMEC, 31, 12 * AGENTS + 1, 9),
    "qmix": (UCMEC, 31, 12 * AGENTS + 1, 9),
    "mappo+gru": (NOMA, 6, 6 * AGENTS + 10, 3),
    "qmix+gru": (UCMEC, 31, 12 * AGENTS + 1, 9),
}
MIXER_OUTPUTS = {"vdn": 1, "qmix": (AGENTS + 2) * 32 + 1}
TRAIN = ("forward", "weights", "hidden")


def passes(layers: list[int], rows: int, *kinds: str) -> list[Product]:
    """`kinds` are forward, weights, hidden (the gradient by all but the inputs), and inputs."""
    products: list[Product] = []
    for index, (below, above) in enumerate(pairwise(layers)):
        products += [(rows, below, above, "forward")] * kinds.count("forward")
        products += [(below, rows, above, "weights")] * kinds.count("weights")
        downward = kinds.count("inputs") + kinds.count("hidden") * (index > 0)
        products += [(rows, above, below, "inputs")] * downward
    return products


def recurrent_passes(layers: list[int], rows: int, *kinds: str) -> list[Product]:
    """The last hidden layer is a GRU. Each step's product with its state waits for the last."""
    seen, dense, width, outputs = layers
    inner = ["inputs" if kind == "hidden" else kind for kind in kinds]
    by_step = [kind for kind in inner if kind != "weights"]
    return [
        *passes([seen, dense, 3 * width], rows, *kinds),
        *passes([width, outputs], rows, *inner),
        *passes([width, 3 * width], rows, *["weights"] * kinds.count("weights")),
        *passes([width, 3 * width], rows // SLOTS, *by_step) * SLOTS,
    ]


def plan(case: str, width: int, slots: int) -> tuple[str, list[Product]]:
    """Keys for an update of STEPS steps on `slots` slots each, and its products."""
    algorithm, _, memory = case.partition("+")
    _, seen, judged, outputs = CASES[case]
    actor = [seen, width, width, outputs]
    critic = [judged, width, width, MIXER_OUTPUTS.get(algorithm, 1)]
    rows = slots * AGENTS
    run = recurrent_passes if memory else passes
    keys = f"algorithm = '{algorithm}'\nactor_hidden = [{width}, {width}]\n"
    keys += f"memory = '{memory}'\n" if memory else ""
    keys += "actor = 'shared'\n" if algorithm != "happo" else ""
    keys += f"critic_hidden = [{width}, {width}]\n" if algorithm != "iql" else ""
    if "ppo" in algorithm:
        episodes = slots // SLOTS
        judges = AGENTS if algorithm == "ippo" else 1
        keys += f"episodes = {8 * episodes}\nepisodes_per_update = {episodes}\n"
        step = run(actor, rows, *TRAIN) + run(critic, slots * judges, *TRAIN)
        once = run(critic, (slots + episodes) * judges, "forward")
        once += run(actor, rows, "forward") if algorithm == "happo" else []
        return f"{keys}epochs = {STEPS}\nminibatches = 1", STEPS * step + once
    keys += f"episodes = 8\nwarmup_share = 0\nbatch_slots = {slots}\nsteps_per_update = {STEPS}"
    if algorithm in ("iql", *MIXER_OUTPUTS):
        step = run(actor, rows, "forward", "forward", *TRAIN)
        step += passes(critic, slots, "forward", *TRAIN) if judged else []
        return keys, STEPS * step
    twins = 1 if algorithm == "maddpg" else 2
    delay = 2 if algorithm == "matd3" else 1
    judges = twins if algorithm == "masac" else 1
    fit = passes(actor, rows, "forward") + twins * passes(critic, slots, "forward", *TRAIN)
    improve = passes(actor, rows, *TRAIN) + judges * passes(critic, slots, "forward", "inputs")
    return keys, STEPS * fit + STEPS // delay * improve


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--algorithms", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--widths", nargs="+", type=int, default=[128, 200, 512])
    args = parser.parse_args()
    update, gemm = built_bench("update"), built_bench("products")
    sizes = [(128, 520), (128, 5200), (200, 1300), (512, 520)]
    sizes = [(width, slots) for width, slots in sizes if width in args.widths]
    print("The update's rate as a share of gemm's, by width × the fewest rows of any network.")
    header("algorithm", *(f"{width} × {slots}" for width, slots in sizes))
    for algorithm in args.algorithms:
        shares = []
        for width, slots in sizes:
            keys, products = plan(algorithm, width, slots)
            scenario = CASES[algorithm][0]
            text = f"[scenario]\n{scenario}\n[[method]]\n{keys}"
            with experiment(text) as (file, _):
                ours = json.loads(measure([update, file, "cpu"]).stdout)["learning"]["cpu_s"]
            counts = Counter(products)
            times = json.loads(measure([gemm, json.dumps(list(counts))]).stdout)
            theirs = sum(n * each for n, each in zip(counts.values(), times, strict=True))
            shares.append(f"{theirs / ours:.0%}")
        row(algorithm, *shares)


if __name__ == "__main__":
    main()
