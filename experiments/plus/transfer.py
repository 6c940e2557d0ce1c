"""Plays trained policies away from where they were trained: longer episodes, other sizes."""

import csv
import json
import statistics
import subprocess
from pathlib import Path

from scipy import stats

Row = dict[str, str]


def rows(experiment: str, method: str, devices: int | None = None) -> list[Row]:
    """One for each seed, at the default server speed."""
    folder = Path("out", experiment)
    with (folder / "results.csv").open(newline="") as file:
        return [
            {**row, "policy": str(folder / row["policy"]) if row["policy"] else method}
            for row in csv.DictReader(file)
            if row["method"] == method
            and row.get("scenario.edge_cpu_ghz", "15") == "15"
            and (devices is None or row["scenario.devices"] == str(devices))
        ]


def played(row: Row, setting: str) -> dict[str, float]:
    """On the evaluation episodes of the row's seed."""
    command = ["target/release/brink", "simulate", "--json", "--policy", row["policy"]]
    command += ["--seed", row["seed"], "--episodes", "500", "--set", f"scenario.{setting}"]
    figures: dict[str, float] = json.loads(subprocess.check_output(command))
    return figures


def interval(values: list[float]) -> str:
    half = stats.t.ppf(0.975, len(values) - 1) * stats.sem(values)
    return f"{statistics.mean(values):.3f} ± {half:.3f}"


def main() -> None:
    names = ["cost", "latency_s", "completed_share"]
    print("| 200 slots |", " | ".join(names), "|")
    for method in ["mr-mappo-plus", "master", "greedy-cost"]:
        seeds = [played(row, "slots=200") for row in rows("plus-sweeps", method, 30)]
        cells = [interval([figures[name] for figures in seeds]) for name in names]
        print(f"| {method} |", " | ".join(cells), "|")

    print("\n| devices | cost | over the specialist's, % |")
    for devices in (20, 30, 60):
        policies = rows("plus-generalist", "12 to 60")
        general = [played(row, f"devices={devices}")["cost"] for row in policies]
        special = [float(row["cost"]) for row in rows("plus-sweeps", "mr-mappo-plus", devices)]
        excess = [100 * (ours / theirs - 1) for ours, theirs in zip(general, special, strict=True)]
        print(f"| {devices} | {interval(general)} | {interval(excess)} |")


if __name__ == "__main__":
    main()
