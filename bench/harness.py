"""What the suites share: running Brink and the baseline on chosen cores, and printing tables."""

import csv
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BRINK = Path(os.environ.get("BRINK", ROOT / "target/release/brink"))
CORES = sorted(os.sched_getaffinity(0))


@dataclass(frozen=True)
class Usage:
    """What a whole process took, from its start to its exit."""

    stdout: str
    wall_s: float
    cpu_s: float
    peak_mb: float


def measure(command: Sequence[object], cores: int = 1) -> Usage:
    pinned = ["taskset", "-c", ",".join(map(str, CORES[-cores:])), *map(str, command)]
    with tempfile.TemporaryFile("w+") as stdout, tempfile.TemporaryFile("w+") as stderr:
        start = time.perf_counter()
        process = subprocess.Popen(pinned, stdout=stdout, stderr=stderr)
        _, status, usage = os.wait4(process.pid, 0)
        wall_s, process.returncode = time.perf_counter() - start, status
        stdout.seek(0)
        stderr.seek(0)
        if status:
            sys.exit(f"{' '.join(pinned)} failed:\n{stderr.read()}")
        return Usage(stdout.read(), wall_s, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def built_bench(name: str, *cargo_flags: str) -> str:
    """Builds one of the benchmarks that are written in Rust, and returns its path."""
    command = ["cargo", "bench", "--locked", "--quiet", "--no-run", "--message-format=json"]
    command += ["--package=brink-mec", f"--bench={name}", *cargo_flags]
    lines = subprocess.check_output(command, cwd=ROOT, text=True).splitlines()
    built = (message for message in map(json.loads, lines) if message.get("executable"))
    return str(next(m["executable"] for m in built if m["target"]["name"] == name))


def flags(settings: dict[str, object]) -> list[str]:
    return [f"--set={key}={json.dumps(value)}" for key, value in settings.items()]


@contextmanager
def experiment(text: str) -> Iterator[tuple[Path, Path]]:
    """An experiment file and a folder for its output, on the disk that holds the checkout."""
    with tempfile.TemporaryDirectory(dir=ROOT / "target") as folder:
        file = Path(folder, "bench.toml")
        file.write_text(text)
        yield file, Path(folder, "out")


def train(
    text: str, settings: dict[str, object], *more: object, cores: int = 1, binary: Path = BRINK
) -> tuple[Usage, list[dict[str, str]]]:
    """Runs `brink train`, and returns what it took and the rows of results.csv."""
    with experiment(text) as (file, out):
        usage = measure([binary, "train", file, "--out", out, *flags(settings), *more], cores)
        with (out / "results.csv").open() as results:
            return usage, list(csv.DictReader(results))


def baseline(
    platform: str = "cpu", cores: int = 1, /, *more: str, tf32: bool = False, **options: object
) -> dict[str, float]:
    """Runs the JAX baseline on the cores that `train` uses, by default in full single precision."""
    precision = "tensorfloat32" if tf32 else "highest"
    variables = ["env", f"JAX_PLATFORMS={platform}", f"JAX_DEFAULT_MATMUL_PRECISION={precision}"]
    arguments = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
    script = ROOT / "bench/jax_mr_mappo.py"
    usage = measure([*variables, *more, sys.executable, script, *arguments], cores)
    figures: dict[str, float] = json.loads(usage.stdout)
    return figures | {"peak_mb": usage.peak_mb}


def row(*cells: object) -> None:
    shown = (f"{cell:.3g}" if isinstance(cell, float) and cell < 1000 else cell for cell in cells)
    print("|", " | ".join(f"{c:.0f}" if isinstance(c, float) else str(c) for c in shown), "|")
    sys.stdout.flush()


def header(*names: str) -> None:
    print()
    row(*names)
    print("|---" * len(names) + "|")
