"""What checkpoints cost, how runs spread over cores, and how a large sweep starts."""

import subprocess
import time
from statistics import median

from harness import BRINK, experiment, header, measure, row, train
from speed import ONE_RUN

TINY_RUNS = """
seeds = [1, 2, 3, 4, 5]
evaluation.episodes = 1
[[method]]
algorithm = "local-all"
[[sweep]]
"scenario.edge_cpu_ghz" = {values}
"""


def checkpoints() -> None:
    """One checkpoint after every update, so that their cost stands clear of the noise."""
    updates = 300
    settings: dict[str, object] = {"method.episodes": 3000, "method.episodes_per_update": 10}
    rare, _ = train(ONE_RUN, settings, "--checkpoint-every=9999")
    every, _ = train(ONE_RUN, settings, "--checkpoint-every=0")
    each_s = (every.wall_s - rare.wall_s) / (updates - 1)
    header("a checkpoint with its curves, ms", "share at one every 30 s", "share of this run")
    row(1e3 * each_s, f"{each_s / 30:.2%}", f"{each_s / rare.wall_s:.2%}")


def cores() -> None:
    header("job", "one core, s", "two cores, s", "ratio")
    jobs: dict[str, dict[str, object]] = {
        "12 runs of 1000 episodes": {"seeds": list(range(12)), "method.episodes": 1000},
        "1 run, 32 episodes an update": {"method.episodes_per_update": 32},
    }
    for name, settings in jobs.items():
        repeats = range(1 if "seeds" in settings else 7)
        pairs = [[train(ONE_RUN, settings, cores=n)[0].wall_s for n in (1, 2)] for _ in repeats]
        one, two = map(median, zip(*pairs, strict=True))
        row(name, one, two, f"{one / two:.2f}×")


def large_sweeps() -> None:
    header("runs", "first run done, s", "status, s", "status when done, s", "resume, s", "train MB")
    for runs in (500, 5000):
        with experiment(TINY_RUNS.format(values=list(range(1, runs // 5 + 1)))) as (file, out):
            command = [str(BRINK), "train", str(file), f"--out={out}"]
            start = time.perf_counter()
            with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as first:
                assert first.stderr and first.stderr.readline().startswith(b"[1/")
                started_s = time.perf_counter() - start
                first.terminate()
                first.communicate()
            early = measure([BRINK, "status", out])
            whole = measure(command, cores=2)
            late, again = (measure([BRINK, verb, out]) for verb in ("status", "resume"))
            row(runs, started_s, early.wall_s, late.wall_s, again.wall_s, whole.peak_mb)


if __name__ == "__main__":
    checkpoints()
    cores()
    large_sweeps()
