"""MR-MAPPO in Brink and in the compiled JAX baseline, one after the other on the same core."""

import argparse
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import mean, median
from tempfile import TemporaryDirectory

from harness import BRINK, ROOT, baseline, header, row, train

ONE_RUN = "seeds = [37]\n[[method]]\nalgorithm = 'mr-mappo'"

# Episodes, episodes per update, devices. The baseline drops a last, short update, so the episodes
# are a whole number of updates and both sides do the same work.
JOBS = {
    "paper": (3000, 1, 30),
    "devices-17": (3000, 1, 17),
    "devices-60": (3000, 1, 60),
    "batch-8": (3000, 8, 30),
    "batch-32": (2976, 32, 30),
    "batch-128": (2944, 128, 30),
    "paper-avx2": (3000, 1, 30),
}
AVX2_ONLY = ["XLA_FLAGS=--xla_cpu_max_isa=AVX2", "ONEDNN_MAX_CPU_ISA=AVX2"]
GOAL = 6.0


@contextmanager
def built_without_avx512() -> Iterator[Path]:
    """Installed aside, so that the usual binary stays where it is."""
    with TemporaryDirectory() as root:
        command = ["cargo", "install", "--quiet", "--locked", "--no-default-features"]
        command += ["--path=brink", f"--root={root}", "--target-dir=target/avx2"]
        subprocess.run(command, cwd=ROOT, check=True, stderr=subprocess.DEVNULL)
        yield Path(root, "bin/brink")


def compare(name: str, repeats: int, binary: Path, variables: list[str]) -> tuple[float, str]:
    """Returns JAX's time and the hash of Brink's weights."""
    episodes, batch, devices = JOBS[name]
    settings: dict[str, object] = {
        "method.episodes": episodes,
        "method.episodes_per_update": batch,
        "scenario.devices": devices,
    }
    theirs, ours = [], []
    for _ in range(repeats):
        jax = baseline(
            "cpu", 1, *variables, episodes=episodes, episodes_per_update=batch, devices=devices
        )
        usage, (result,) = train(ONE_RUN, settings, binary=binary)
        theirs.append(jax["train_cpu_s"])
        ours.append(usage.cpu_s)
    times = median(theirs), median(ours), f"{median(theirs) / median(ours):.1f}×"
    row(name, *times, jax["cost"], float(result["cost"]), jax["peak_mb"], usage.peak_mb)
    return median(theirs), result["weights_sha256"]


def time_to_goal(jax_s: float) -> None:
    """Doubles mr-mappo-plus's budget until each of five seeds ends at the goal or below."""
    header("mr-mappo-plus episodes", "worst cost", "mean cost", "Brink s a seed", "ratio")
    for episodes in (48 * 2**doublings for doublings in range(9)):
        text = f"[[method]]\nalgorithm = 'mr-mappo-plus'\nepisodes = {episodes}"
        runs = [train(text, {"seeds": [seed]}) for seed in range(1, 6)]
        costs = [float(result["cost"]) for _, (result,) in runs]
        ours = mean(usage.cpu_s for usage, _ in runs)
        row(episodes, max(costs), mean(costs), ours, f"{jax_s / ours:.0f}×")
        if max(costs) <= GOAL:
            return


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=["paper"])
    parser.add_argument("--all", action="store_const", dest="jobs", const=list(JOBS))
    parser.add_argument("--repeats", type=int, default=1, help="report the median of this many")
    args = parser.parse_args()
    print("CPU seconds. JAX's leave out compiling and evaluating; Brink's are the whole process.")
    header("job", "JAX s", "Brink s", "ratio", "JAX cost", "Brink cost", "JAX MB", "Brink MB")
    done = {}
    for name in args.jobs:
        if name == "paper-avx2":
            with built_without_avx512() as binary:
                done[name] = compare(name, args.repeats, binary, AVX2_ONLY)
        else:
            done[name] = compare(name, args.repeats, BRINK, [])
    if "paper" in done:
        time_to_goal(done["paper"][0])
        if "paper-avx2" in done:
            print("\nSame weights without AVX-512:", done["paper"][1] == done["paper-avx2"][1])


if __name__ == "__main__":
    main()
