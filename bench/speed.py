"""MR-MAPPO in Brink and in the compiled JAX baseline, one after the other on the same core."""

import argparse
from statistics import median

from harness import baseline, header, row, train

ONE_RUN = "seeds = [37]\n[[method]]\nalgorithm = 'mr-mappo'"

# Episodes, episodes per update, devices. The baseline drops a last, short update, so the episodes
# are a whole number of updates and both sides do the same work.
JOBS = {
    "paper": (3000, 1, 30),
    "batch-32": (2976, 32, 30),
    "devices-60": (3000, 1, 60),
    "devices-17": (3000, 1, 17),
    "batch-8": (3000, 8, 30),
    "batch-128": (2944, 128, 30),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=list(JOBS)[:3])
    parser.add_argument("--repeats", type=int, default=1, help="report the median of this many")
    args = parser.parse_args()
    print("CPU seconds. JAX's leave out compiling and evaluating; Brink's are the whole process.")
    header("job", "JAX s", "Brink s", "ratio", "JAX cost", "Brink cost", "JAX MB", "Brink MB")
    for name in args.jobs:
        episodes, batch, devices = JOBS[name]
        settings: dict[str, object] = {
            "method.episodes": episodes,
            "method.episodes_per_update": batch,
            "scenario.devices": devices,
        }
        theirs, ours = [], []
        for _ in range(args.repeats):
            jax = baseline(episodes=episodes, episodes_per_update=batch, devices=devices)
            usage, (result,) = train(ONE_RUN, settings)
            theirs.append(jax["train_cpu_s"])
            ours.append(usage.cpu_s)
        times = median(theirs), median(ours), f"{median(theirs) / median(ours):.1f}×"
        row(name, *times, jax["cost"], float(result["cost"]), jax["peak_mb"], usage.peak_mb)


if __name__ == "__main__":
    main()
