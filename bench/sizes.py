"""Every algorithm and command at the usual size, a tenth of it and ten times it, on one core."""

import argparse
import csv
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from cluster_rig import Cluster, cluster
from harness import BRINK, CORES, Usage, experiment, header, measure, row

ALGORITHMS = ["mr-mappo-plus", "mr-mappo", "mappo", "ippo", "maddpg", "matd3", "iql"]
# Odd sizes, which nothing was tuned on.
SIZES = {
    "noma": {"devices": (3, 307)},
    "ucmec": {"users": (1, 103), "access_points": (5, 503)},
}
# Episodes and episodes an update, for runs of a few tenths of a second at the usual size.
BUDGETS = {"noma": (110, 1), "ucmec": (70, 7)}
UCMEC_SLOTS = 30


@dataclass(frozen=True)
class Case:
    kind: str
    algorithm: str
    label: str
    scenario: str = ""
    method: str = ""
    runs: int = 1

    def text(self) -> str:
        slots = f"slots = {UCMEC_SLOTS}" if self.kind == "ucmec" else ""
        return (
            f"seeds = {list(range(self.runs))}\n"
            f"[scenario]\nkind = '{self.kind}'\n{slots}\n{self.scenario}\n"
            f"[[method]]\nalgorithm = '{self.algorithm}'\n{self.method}\n"
            "[evaluation]\nepisodes = 10\nperiodic_episodes = 0"
        )


def cases(kind: str, algorithm: str) -> Iterator[Case]:
    episodes, batch = BUDGETS[kind]
    width = 128 if kind == "noma" else 64
    if algorithm == "mr-mappo-plus":
        episodes, batch, width = 16 * (50 if kind == "noma" else 10), 16, width // 2
        width //= 2 if kind == "noma" else 1
    elif "ppo" not in algorithm:
        episodes, batch = 33 if kind == "noma" else 11, 1

    def case(label: str, scenario: str = "", method: str = "") -> Case:
        return Case(kind, algorithm, label, scenario, f"episodes = {episodes}\n{method}")

    yield case("usual")
    for key, counts in SIZES[kind].items():
        yield from (case(f"{key} {count}", f"{key} = {count}") for count in counts)
    for count in sorted({max(1, batch // 10), 10 * batch + 1} - {batch}):
        yield case(f"episodes an update {count}", method=f"episodes_per_update = {count}")
    for units in (width // 10 + 1, 10 * width + 3):
        networks = ["actor"] if algorithm == "iql" else ["actor", "critic"]
        keys = "\n".join(f"{network}_hidden = [{units}, {units}]" for network in networks)
        # Ten times the width is a hundred times the work.
        share = 10 if units > width else 1
        label = f"width {units}" + (", a tenth of the episodes" if share > 1 else "")
        yield Case(kind, algorithm, label, method=f"episodes = {episodes // share}\n{keys}")


def shown(cpu_s: float, peak_mb: float) -> str:
    return f"{cpu_s:.2f} s, {peak_mb:.0f} MB"


def took(usage: Usage) -> str:
    return shown(usage.cpu_s, usage.peak_mb)


def on_cluster(rig: Cluster, case: Case) -> str:
    """CPU time of Redis, the learner and the actor; the peak memory of the last two."""
    workers = rig.learners + rig.actors
    servers = [rig.processes[0], *workers]
    for worker in workers:
        worker.forget_peak()
    before = sum(process.cpu_s() for process in servers)
    rig.run(case.text(), f"--set=name=case-{len(rig.processes)}")
    cpu_s = sum(process.cpu_s() for process in servers) - before
    return shown(cpu_s, sum(worker.peak_mb() for worker in workers))


def in_python(file: Path, out: Path) -> Usage:
    call = "import brink, sys; brink.train(sys.argv[1], out=sys.argv[2])"
    return measure([sys.executable, "-c", call, file, out])


def training(kind: str, algorithms: list[str], interfaces: list[str]) -> None:
    header(kind, "size", *interfaces)
    for algorithm in algorithms:
        # A new cluster for each, since a process keeps memory that it has once needed.
        with cluster(CORES[-1:]) as rig:
            rig.add_learner(cores=CORES[-1:])
            rig.add_actor(cores=CORES[-1:])
            for case in cases(kind, algorithm):
                cells = []
                with experiment(case.text()) as (file, out):
                    if "train" in interfaces:
                        cells.append(took(measure([BRINK, "train", file, "--out", out])))
                    if "cluster" in interfaces:
                        cells.append(on_cluster(rig, case))
                    if "python" in interfaces:
                        cells.append(took(in_python(file, out.with_name("python"))))
                row(algorithm, case.label, *cells)


def commands() -> None:
    """On folders of briefly trained runs. `resume` has nothing left to do."""
    verbs = ["train", "resume", "status", "report", "simulate", "export"]
    header("folder", *verbs)
    brief = "episodes = 7"
    folders = [Case("noma", "mappo", f"{n} runs", method=brief, runs=n) for n in (3, 30, 307)]
    for kind in SIZES:
        sized = (case for case in cases(kind, "mappo") if "update" not in case.label)
        for case in sized:
            method = "\n".join([brief, *case.method.splitlines()[1:]])
            label = f"{kind}, {case.label.partition(',')[0]}"
            folders.append(Case(kind, "mappo", label, case.scenario, method))
    for case in folders:
        with experiment(case.text()) as (file, out):
            usages = [measure([BRINK, "train", file, "--out", out])]
            usages += [measure([BRINK, verb, out]) for verb in verbs[1:4]]
            with (out / "results.csv").open() as results:
                policy = out / next(csv.DictReader(results))["policy"]
            usages.append(measure([BRINK, "simulate", "--policy", policy, "--episodes=200"]))
            usages.append(measure([BRINK, "export", policy, "--onnx", out / "actor.onnx"]))
            row(case.label, *map(took, usages))


def main() -> None:
    interfaces = ["train", "cluster", "python"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kinds", nargs="*", choices=SIZES, default=list(SIZES))
    parser.add_argument("--algorithms", nargs="+", choices=ALGORITHMS, default=ALGORITHMS)
    parser.add_argument("--interfaces", nargs="+", choices=interfaces, default=interfaces)
    args = parser.parse_args()
    print("CPU time and peak memory of whole processes.")
    for kind in args.kinds:
        usable = [name for name in args.algorithms if (kind, name) != ("noma", "iql")]
        training(kind, usable, [name for name in interfaces if name in args.interfaces])
    commands()


if __name__ == "__main__":
    main()
